use std::path::Path;
use std::ptr::null_mut;
use std::sync::Arc;

use crate::error::{c_string, check, owned, Code, Error, Result};
use crate::{raw, Entry, Input, Options, Output, Port, Program, Tensor};

#[derive(Debug)]
struct Owned(raw::Handle);

// SAFETY: a pb_context belongs to no thread, on a GPU either.
unsafe impl Send for Owned {}
// SAFETY: only pb_cancel, which any thread may call, is reached without `&mut Context`; and the
// two texts about the device, which never change.
unsafe impl Sync for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: this is the one owner.
        unsafe { raw::pb_context_free(self.0) }
    }
}

/// A program on one device, with its workspace and variables. It can move between threads.
#[derive(Debug)]
pub struct Context {
    handle: Arc<Owned>,
    program: Program,
}

/// Stops a context's run from another thread.
#[derive(Clone, Debug)]
pub struct Canceller(Arc<Owned>);

impl Canceller {
    /// The run in progress, if any, fails before its next step.
    pub fn cancel(&self) {
        // SAFETY: the context is live.
        unsafe { raw::pb_cancel(self.0 .0) }
    }
}

fn entry_of(program: &Program, number: usize) -> Result<&Entry> {
    let missing = || Error::invalid(format!("there is no entry point {number}"));
    program.entries().get(number).ok_or_else(missing)
}

fn variable_of<'p>(program: &'p Program, name: &str) -> Result<(i32, &'p Port)> {
    let found = (0..).zip(program.variables()).find(|(_, port)| port.name == name);
    found.ok_or_else(|| Error::invalid(format!("there is no variable '{name}'")))
}

impl Context {
    pub(crate) fn new(program: &Program, options: &Options) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: the program and the options are live.
        unsafe { check(raw::pb_context_create(program.raw(), options.to_raw()?.0, &mut handle))? };
        Ok(Self { handle: Arc::new(Owned(handle)), program: program.clone() })
    }

    /// The device in use, such as `cuda:0`.
    pub fn device(&self) -> String {
        // SAFETY: the context owns the string.
        unsafe { owned(raw::pb_context_device(self.handle.0)) }
    }

    /// Why the device `auto` passed over others that the program has code for, if it did.
    pub fn passed_over(&self) -> Option<String> {
        // SAFETY: the context owns the string.
        let reasons = unsafe { owned(raw::pb_context_passed_over(self.handle.0)) };
        Some(reasons).filter(|reasons| !reasons.is_empty())
    }

    /// It keeps the context's memory alive.
    pub fn canceller(&self) -> Canceller {
        Canceller(self.handle.clone())
    }

    fn set_shapes(&mut self, entry: usize, inputs: &[Input]) -> Result<()> {
        let Entry { name, inputs: ports, .. } = entry_of(&self.program, entry)?;
        if inputs.len() != ports.len() {
            let (wanted, given) = (ports.len(), inputs.len());
            return Err(Error::invalid(format!("'{name}' takes {wanted} input(s), not {given}")));
        }
        for (number, (port, input)) in (0..).zip(ports.iter().zip(inputs)) {
            port.element_type.require(input.kind, &port.name)?;
            let sizes = input.sizes();
            let (shape, rank) = (sizes.as_ptr(), sizes.len());
            // SAFETY: the shape has that many sizes.
            unsafe { check(raw::pb_set_shape(self.handle.0, entry as i32, number, shape, rank))? };
        }
        Ok(())
    }

    fn shape(&mut self, entry: usize, role: i32, tensor: i32, port: &Port) -> Result<Vec<usize>> {
        let (mut sizes, rank) = (vec![0; port.rank], port.rank);
        let (handle, entry) = (self.handle.0, entry as i32);
        // SAFETY: there is room for that many sizes.
        unsafe { check(raw::pb_get_shape(handle, entry, role, tensor, sizes.as_mut_ptr(), rank))? };
        Ok(sizes.into_iter().map(|size| size as usize).collect())
    }

    fn size(&mut self, entry: usize, role: i32, tensor: i32) -> Result<usize> {
        let mut size = 0;
        // SAFETY: the context is live.
        unsafe { check(raw::pb_get_size(self.handle.0, entry as i32, role, tensor, &mut size))? };
        Ok(size)
    }

    fn run_as_shaped(
        &mut self,
        entry: usize,
        inputs: &[Input],
        outputs: &mut [Output],
    ) -> Result<()> {
        for (port, output) in entry_of(&self.program, entry)?.outputs.iter().zip(&*outputs) {
            port.element_type.require(output.kind, &port.name)?;
        }
        let from: Vec<_> = inputs.iter().map(Input::memory).collect();
        let to: Vec<_> = outputs.iter_mut().map(Output::memory).collect();
        let (handle, entry) = (self.handle.0, entry as i32);
        // SAFETY: pb checks the counts and sizes, and is done with the memory when it returns.
        let result = unsafe {
            check(raw::pb_run(handle, entry, from.as_ptr(), from.len(), to.as_ptr(), to.len()))
        };
        outputs.iter_mut().for_each(Output::make_valid);
        result
    }

    /// Runs an entry point, and gives its outputs.
    pub fn run(&mut self, entry: usize, inputs: &[Input]) -> Result<Vec<Tensor>> {
        self.set_shapes(entry, inputs)?;
        let program = self.program.clone();
        let ports = &entry_of(&program, entry)?.outputs;
        let mut tensors = loop {
            let mut tensors = Vec::new();
            for (number, port) in (0..).zip(ports) {
                let size = self.size(entry, raw::OUTPUT, number)?;
                tensors.push(Tensor::zeros(port.element_type, size)?);
            }
            let mut outputs: Vec<_> = tensors.iter_mut().map(Tensor::room).collect();
            match self.run_as_shaped(entry, inputs, &mut outputs) {
                Ok(()) => break tensors,
                Err(error) if error.code() == Code::TooSmall => continue,
                Err(error) => return Err(error),
            }
        };
        for (number, (port, tensor)) in (0..).zip(ports.iter().zip(&mut tensors)) {
            tensor.shape = self.shape(entry, raw::OUTPUT, number, port)?;
        }
        Ok(tensors)
    }

    /// Runs an entry point into the caller's memory.
    pub fn run_into(
        &mut self,
        entry: usize,
        inputs: &[Input],
        outputs: &mut [Output],
    ) -> Result<()> {
        self.set_shapes(entry, inputs)?;
        self.run_as_shaped(entry, inputs, outputs)
    }

    /// A copy of a variable.
    pub fn variable(&mut self, name: &str) -> Result<Tensor> {
        let program = self.program.clone();
        let (number, port) = variable_of(&program, name)?;
        let size = self.size(0, raw::VARIABLE, number)?;
        let mut tensor = Tensor::zeros(port.element_type, size)?;
        let mut room = tensor.room();
        // SAFETY: the tensor has at least that many bytes.
        unsafe { check(raw::pb_variable_read(self.handle.0, number, room.memory().data, size))? };
        room.make_valid();
        tensor.shape = self.shape(0, raw::VARIABLE, number, port)?;
        Ok(tensor)
    }

    /// Replaces a variable's elements.
    pub fn set_variable(&mut self, name: &str, contents: Input) -> Result<()> {
        let (number, port) = variable_of(&self.program, name)?;
        port.element_type.require(contents.kind, name)?;
        // SAFETY: pb checks the size.
        unsafe {
            check(raw::pb_variable_write(self.handle.0, number, contents.data, contents.size))
        }
    }

    /// Gives all variables their first values.
    pub fn reset_variables(&mut self) -> Result<()> {
        // SAFETY: the context is live.
        unsafe { check(raw::pb_variables_reset(self.handle.0)) }
    }

    /// Writes all variables as a safetensors file, which it replaces atomically.
    pub fn save_variables(&mut self, path: impl AsRef<Path>) -> Result<()> {
        // SAFETY: the context and the path are live.
        unsafe { check(raw::pb_variables_save(self.handle.0, c_string(path.as_ref())?.as_ptr())) }
    }

    /// The file must hold exactly the program's variables; any other changes none of them.
    pub fn load_variables(&mut self, path: impl AsRef<Path>) -> Result<()> {
        // SAFETY: the context and the path are live.
        unsafe { check(raw::pb_variables_load(self.handle.0, c_string(path.as_ref())?.as_ptr())) }
    }
}
