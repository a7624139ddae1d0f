use std::collections::BTreeMap;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::Arc;

use crate::error::{c_string, check, owned, Result};
use crate::{raw, Context, Options, Type};

/// An input, an output or a variable.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Port {
    /// As the model has it.
    pub name: String,
    /// The type of its elements.
    pub element_type: Type,
    /// Its number of axes.
    pub rank: usize,
}

/// An entry point.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// `main`, unless the graph named it.
    pub name: String,
    /// In the order in which a run takes them.
    pub inputs: Vec<Port>,
    /// In the order in which a run gives them.
    pub outputs: Vec<Port>,
}

#[derive(Debug)]
struct Shared {
    handle: raw::Handle,
    entries: Vec<Entry>,
    variables: Vec<Port>,
}

// SAFETY: a pb_program is immutable, and pb counts its references atomically.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: this is the one owner.
        unsafe { raw::pb_program_free(self.handle) }
    }
}

impl Shared {
    fn ports(&self, entry: i32, role: i32) -> Result<Vec<Port>> {
        // SAFETY: the program is live, and each number is below its count.
        let port = |tensor| unsafe {
            Ok(Port {
                name: owned(raw::pb_tensor_name(self.handle, entry, role, tensor)),
                element_type: Type::of(raw::pb_tensor_type(self.handle, entry, role, tensor))?,
                rank: raw::pb_tensor_rank(self.handle, entry, role, tensor),
            })
        };
        // SAFETY: the program is live.
        (0..unsafe { raw::pb_tensor_count(self.handle, entry, role) }).map(port).collect()
    }
}

/// Compiled code with its weights. It is immutable, and a clone shares it.
#[derive(Clone, Debug)]
pub struct Program(Arc<Shared>);

impl Program {
    /// # Safety
    /// `make` writes a program that the caller owns, or returns an error that it owns.
    pub(crate) unsafe fn made_by(
        options: &Options,
        make: impl FnOnce(raw::Handle, *mut raw::Handle) -> raw::Error,
    ) -> Result<Self> {
        let mut shared = Shared { handle: null_mut(), entries: vec![], variables: vec![] };
        // SAFETY: as the caller promises; and each entry point's number is below the count.
        unsafe {
            check(make(options.to_raw()?.0, &mut shared.handle))?;
            for number in 0..raw::pb_entry_count(shared.handle) {
                shared.entries.push(Entry {
                    name: owned(raw::pb_entry_name(shared.handle, number)),
                    inputs: shared.ports(number, raw::INPUT)?,
                    outputs: shared.ports(number, raw::OUTPUT)?,
                });
            }
        }
        shared.variables = shared.ports(0, raw::VARIABLE)?;
        Ok(Self(Arc::new(shared)))
    }

    /// Loads an artifact from a file.
    ///
    /// # Safety
    /// An artifact holds native code, which its contexts run: trust it as you would a shared
    /// library. With the option `map`, the file must not be written or cut while the program lives.
    pub unsafe fn load(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let path = c_string(path.as_ref())?;
        // SAFETY: the path outlives the call.
        unsafe { Self::made_by(options, |options, to| raw::pb_load(path.as_ptr(), options, to)) }
    }

    /// Loads an artifact from memory. [`include_program!`](crate::include_program) needs no copy.
    ///
    /// # Safety
    /// As for [`Program::load`]. With `map`, the bytes must outlive the program and its contexts.
    pub unsafe fn from_bytes(artifact: &[u8], options: &Options) -> Result<Self> {
        let (data, size) = (artifact.as_ptr(), artifact.len());
        // SAFETY: the bytes outlive the call.
        unsafe {
            Self::made_by(options, |options, to| raw::pb_load_memory(data, size, options, to))
        }
    }

    /// A new program, with the weights that the options give, or name files of under `weights`.
    pub fn bind(&self, options: &Options) -> Result<Self> {
        // SAFETY: the program is live.
        unsafe {
            Self::made_by(options, |options, to| raw::pb_program_bind(self.raw(), options, to))
        }
    }

    /// Replaces the file atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        // SAFETY: the program and the path are live.
        unsafe { check(raw::pb_save(self.raw(), c_string(path.as_ref())?.as_ptr())) }
    }

    /// The artifact that [`Program::save`] would write.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut artifact = raw::Memory { data: null_mut(), size: 0 };
        // SAFETY: on success pb hands over that many bytes.
        unsafe {
            check(raw::pb_save_memory(self.raw(), &mut artifact))?;
            let bytes = std::slice::from_raw_parts(artifact.data.cast(), artifact.size).to_vec();
            raw::pb_buffer_free(artifact);
            Ok(bytes)
        }
    }

    /// A summary as JSON: dimensions, shapes, targets and kernels.
    pub fn describe(&self) -> Result<String> {
        let mut json = null_mut();
        // SAFETY: on success pb hands over a string.
        unsafe {
            check(raw::pb_program_describe(self.raw(), &mut json))?;
            let text = owned(json);
            raw::pb_string_free(json);
            Ok(text)
        }
    }

    /// What the model says of itself, such as ONNX's `metadata_props`.
    pub fn metadata(&self) -> BTreeMap<String, String> {
        // SAFETY: the program is live, and each key is one of its strings.
        unsafe {
            (0..)
                .map(|number| raw::pb_metadata_key(self.raw(), number))
                .take_while(|key| !key.is_null())
                .map(|key| (owned(key), owned(raw::pb_metadata_value(self.raw(), key))))
                .collect()
        }
    }

    /// A run names an entry point by its place here.
    pub fn entries(&self) -> &[Entry] {
        &self.0.entries
    }

    /// The state that each context keeps.
    pub fn variables(&self) -> &[Port] {
        &self.0.variables
    }

    /// Binds the program to a device. The options are `device` and `threads`.
    pub fn context(&self, options: &Options) -> Result<Context> {
        Context::new(self, options)
    }

    pub(crate) fn raw(&self) -> raw::Handle {
        self.0.handle
    }
}

/// Loads an artifact that is included in the executable, and uses its weights where they are.
///
/// The path is as for `include_bytes!`. Like [`Program::load`], it needs an `unsafe` block.
#[macro_export]
macro_rules! include_program {
    ($path:expr) => {{
        #[repr(C, align(64))]
        struct Aligned<T: ?Sized>(T);
        static ARTIFACT: &Aligned<[u8]> = &Aligned(*include_bytes!($path));
        $crate::Program::from_bytes(&ARTIFACT.0, &$crate::Options::new().with("map", "on"))
    }};
}
