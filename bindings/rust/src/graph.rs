//! Building graphs. pb checks every id and copies all that it is given, and accepts a null graph,
//! so the calls here ask only that the graph and their strings and slices be live.

use std::any::Any;
use std::cell::OnceCell;
use std::ffi::{c_void, CString, OsStr};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use crate::error::{c_string, Error, Result};
use crate::{raw, Input, Options, Program, Type};

/// One entry of a shape: a number, or a size that each run chooses.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[repr(transparent)]
pub struct Dim(i64);

impl From<i64> for Dim {
    fn from(size: i64) -> Self {
        Self(size)
    }
}

/// A tensor in a graph. It has the arithmetic operators, with another value or with a number.
#[derive(Clone, Copy, Debug)]
pub struct Value<'g> {
    graph: &'g Graph,
    id: i32,
}

/// A computation under construction, with a method for each op.
///
/// It keeps its first error, which [`Graph::compile`] reports, so building needs no checks.
#[derive(Debug)]
pub struct Graph {
    handle: raw::Handle,
    misuse: OnceCell<Error>, // what pb itself cannot see
}

// SAFETY: a pb_graph belongs to no thread. It is not Sync, so one thread builds it at a time.
unsafe impl Send for Graph {}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: this is the one owner.
        unsafe { raw::pb_graph_free(self.handle) }
    }
}

impl Default for Graph {
    fn default() -> Self {
        Self::new()
    }
}

/// Calls a function of pb's on the graph.
macro_rules! call {
    ($graph:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: see the top of this file.
        unsafe { raw::$function($graph.handle, $($argument),*) }
    };
}

type Build<'a> = &'a mut dyn FnMut(*const i32) -> Vec<i32>;

/// The bodies of a branch or a loop. A panic cannot pass through C, so it waits here.
struct Bodies<'a, const N: usize> {
    builds: [Build<'a>; N],
    panic: Option<Box<dyn Any + Send>>,
}

unsafe extern "C" fn body<const N: usize, const WHICH: usize>(
    user: *mut c_void,
    _graph: raw::Handle,
    arguments: *const i32,
    results: *mut i32,
) {
    // SAFETY: `user` is the caller's Bodies, which nothing else uses meanwhile.
    let bodies = unsafe { &mut *user.cast::<Bodies<N>>() };
    match panic::catch_unwind(AssertUnwindSafe(|| bodies.builds[WHICH](arguments))) {
        // SAFETY: a body gives as many ids as pb was told of.
        Ok(ids) => unsafe { results.copy_from(ids.as_ptr(), ids.len()) },
        Err(payload) => bodies.panic = Some(payload),
    }
}

impl<const N: usize> Bodies<'_, N> {
    fn lend(mut self, to: impl FnOnce(*mut c_void)) {
        to(std::ptr::from_mut(&mut self).cast());
        if let Some(payload) = self.panic {
            panic::resume_unwind(payload);
        }
    }
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        // SAFETY: it takes nothing.
        Self { handle: unsafe { raw::pb_graph_create() }, misuse: OnceCell::new() }
    }

    fn keep<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.misuse.get_or_init(|| error)).ok()
    }

    fn text(&self, text: impl AsRef<OsStr>) -> CString {
        self.keep(c_string(text)).unwrap_or_default()
    }

    fn id(&self, value: Value) -> i32 {
        if !std::ptr::eq(self, value.graph) {
            self.keep::<()>(Err(Error::invalid("a value of one graph is used in another".into())));
        }
        value.id
    }

    fn ids(&self, values: &[Value]) -> Vec<i32> {
        values.iter().map(|&value| self.id(value)).collect()
    }

    fn value(&self, id: i32) -> Value<'_> {
        Value { graph: self, id }
    }

    /// Its first error so far.
    pub fn check(&self) -> Result<()> {
        let error = call!(self, pb_graph_error());
        match self.misuse.get() {
            Some(misuse) => Err(misuse.clone()),
            None if error.is_null() => Ok(()),
            // SAFETY: the graph owns the error.
            None => Err(unsafe { Error::copied(error) }),
        }
    }

    /// Compiles it, with options such as `target` and `precision`.
    pub fn compile(&self, options: &Options) -> Result<Program> {
        self.check()?;
        // SAFETY: the graph is live.
        unsafe {
            Program::made_by(options, |options, to| raw::pb_compile(self.handle, options, to))
        }
    }

    /// The options for a file that is taken only as data, and is copied.
    fn as_data(&self, options: &Options) -> Option<Options> {
        if let Some(key) = ["model_format", "ops", "map"].into_iter().find(|key| options.has(key)) {
            let refusal = format!("the option '{key}' needs the unsafe Graph::import_trusted");
            return self.keep(Err(Error::invalid(refusal)));
        }
        Some(options.clone().with("model_format", "onnx"))
    }

    /// Adds an ONNX model, with its inputs and outputs as the graph's own.
    pub fn import(&self, path: impl AsRef<Path>, options: &Options) {
        if let Some(options) = self.as_data(options) {
            // SAFETY: the file can hold no code, and is not mapped.
            unsafe { self.import_trusted(path, &options) }
        }
    }

    /// Like [`Graph::import`], for a model in memory.
    pub fn import_bytes(&self, model: &[u8], options: &Options) {
        let Some(options) = self.as_data(options) else { return };
        let Some(raw_options) = self.keep(options.to_raw()) else { return };
        call!(self, pb_import_memory(model.as_ptr().cast(), model.len(), raw_options.0));
    }

    /// Like [`Graph::import`], but also takes pb's text form, and the options `model_format`, `ops`
    /// and `map`.
    ///
    /// # Safety
    /// The text form and a file of ops can hold native code: trust them as you would a shared
    /// library. With `map`, the model's files must not be written or cut while the graph lives.
    pub unsafe fn import_trusted(&self, path: impl AsRef<Path>, options: &Options) {
        if let Some(options) = self.keep(options.to_raw()) {
            call!(self, pb_import(self.text(path.as_ref()).as_ptr(), options.0));
        }
    }

    /// Applies an ONNX model to values of this graph, and gives its outputs.
    pub fn call_model<const N: usize>(
        &self,
        path: impl AsRef<Path>,
        inputs: &[Value],
        options: &Options,
    ) -> [Value<'_>; N] {
        let (path, ids, mut made) = (self.text(path.as_ref()), self.ids(inputs), [0; N]);
        let options = self.as_data(options);
        if let Some(options) = options.as_ref().and_then(|options| self.keep(options.to_raw())) {
            let (path, results) = (path.as_ptr(), made.as_mut_ptr());
            call!(self, pb_import_call(path, options.0, ids.as_ptr(), ids.len(), results, N));
        }
        made.map(|id| self.value(id))
    }

    /// Defines further ops, for [`Graph::op`] and for ONNX models.
    ///
    /// # Safety
    /// pb cannot check a kernel from source, which must keep within its tensors at all the sizes
    /// that it is applied to. Ops that are index expressions are always safe.
    pub unsafe fn define_ops(&self, text: &str) {
        call!(self, pb_define_ops(self.text(text).as_ptr()));
    }

    /// Names the layer that later calls belong to, for errors and profiles.
    pub fn label(&self, label: &str) {
        call!(self, pb_graph_label(self.text(label).as_ptr()));
    }

    /// Starts an entry point: later inputs, outputs and assignments belong to it.
    pub fn entry(&self, name: &str) {
        call!(self, pb_graph_entry(self.text(name).as_ptr()));
    }

    /// A size that each run chooses. Kernels are tuned for the typical one.
    pub fn dim(&self, name: &str, minimum: i64, typical: i64, maximum: i64) -> Dim {
        Dim(call!(self, pb_graph_dim(self.text(name).as_ptr(), minimum, typical, maximum)))
    }

    /// A tensor that each run supplies.
    pub fn input(&self, name: &str, element_type: Type, shape: &[Dim]) -> Value<'_> {
        let (name, kind) = (self.text(name), element_type as i32);
        self.value(call!(self, pb_input(name.as_ptr(), kind, shape.as_ptr().cast(), shape.len())))
    }

    /// Makes a value a result of the current entry point.
    pub fn output(&self, name: &str, value: Value) {
        call!(self, pb_output(self.text(name).as_ptr(), self.id(value)));
    }

    /// A named constant.
    pub fn weight(&self, name: &str, tensor: Input) -> Value<'_> {
        let (name, sizes, Input { kind, data, size, .. }) =
            (self.text(name), tensor.sizes(), tensor);
        let (name, shape) = (name.as_ptr(), sizes.as_ptr());
        self.value(call!(self, pb_weight(name, kind as i32, shape, sizes.len(), data, size)))
    }

    /// State that a context keeps. The value is what it holds at the start of a run.
    pub fn variable(&self, name: &str, first: Input) -> Value<'_> {
        let (name, sizes, Input { kind, data, size, .. }) = (self.text(name), first.sizes(), first);
        let (name, shape) = (name.as_ptr(), sizes.as_ptr());
        self.value(call!(self, pb_variable(name, kind as i32, shape, sizes.len(), data, size)))
    }

    /// Sets what a variable holds after the current entry point has run.
    pub fn assign(&self, variable: Value, value: Value) {
        call!(self, pb_assign(self.id(variable), self.id(value)));
    }

    /// An unnamed constant.
    pub fn literal(&self, tensor: Input) -> Value<'_> {
        let (sizes, Input { kind, data, size, .. }) = (tensor.sizes(), tensor);
        self.value(call!(self, pb_literal(kind as i32, sizes.as_ptr(), sizes.len(), data, size)))
    }

    /// A number of any type.
    pub fn scalar(&self, element_type: Type, number: f64) -> Value<'_> {
        self.value(call!(self, pb_scalar(element_type as i32, number)))
    }

    /// An i64 vector, for inputs that give a shape or axes.
    pub fn dims(&self, dims: &[Dim]) -> Value<'_> {
        self.value(call!(self, pb_dims(dims.as_ptr().cast(), dims.len())))
    }

    /// Adds any op by name, and gives its first `N` results. `attributes` is text such as `axis=1`.
    pub fn op<'g, const N: usize>(
        &'g self,
        name: &str,
        inputs: impl IntoIterator<Item = Option<Value<'g>>>,
        attributes: &str,
    ) -> [Value<'g>; N] {
        let ids: Vec<_> = inputs.into_iter().map(|x| x.map_or(0, |x| self.id(x))).collect();
        let (name, attributes, mut made) = (self.text(name), self.text(attributes), [0; N]);
        let (name, attributes) = (name.as_ptr(), attributes.as_ptr());
        call!(self, pb_op(name, ids.as_ptr(), ids.len(), attributes, made.as_mut_ptr(), N));
        made.map(|id| self.value(id))
    }

    /// The gradient of the sum of `result` with respect to each input, weight or variable.
    pub fn gradients(&self, result: Value, sources: &[Value]) -> Vec<Value<'_>> {
        let (ids, mut made) = (self.ids(sources), vec![0; sources.len()]);
        call!(self, pb_gradients(self.id(result), ids.as_ptr(), made.as_mut_ptr(), ids.len()));
        made.into_iter().map(|id| self.value(id)).collect()
    }

    /// Makes the current entry point a step of training, which lowers the sum of `loss`. With no
    /// `variables` it assigns all that the loss depends on. The options choose the optimizer.
    pub fn minimize(&self, loss: Value, rate: Value, variables: &[Value], options: &Options) {
        let (loss, rate, ids) = (self.id(loss), self.id(rate), self.ids(variables));
        if let Some(options) = self.keep(options.to_raw()) {
            call!(self, pb_minimize(loss, rate, ids.as_ptr(), ids.len(), options.0));
        }
    }

    /// A branch. Each closure is called once, now, and gives values of the same types and shapes.
    pub fn if_else<'g, const N: usize>(
        &'g self,
        condition: Value<'g>,
        mut then: impl FnMut() -> [Value<'g>; N],
        mut otherwise: impl FnMut() -> [Value<'g>; N],
    ) -> [Value<'g>; N] {
        let mut first = |_| then().map(|x| self.id(x)).to_vec();
        let mut second = |_| otherwise().map(|x| self.id(x)).to_vec();
        let (condition, mut made) = (self.id(condition), [0; N]);
        Bodies { builds: [&mut first, &mut second], panic: None }.lend(|user| {
            call!(self, pb_if(condition, body::<2, 0>, body::<2, 1>, user, made.as_mut_ptr(), N));
        });
        made.map(|id| self.value(id))
    }

    /// A loop of at most `trips` turns, which goes on while the first carried value, a bool, is
    /// true. `turn` is called once, now, with the carried values and the counter.
    pub fn repeat<'g, const N: usize>(
        &'g self,
        trips: Value<'g>,
        initial: [Value<'g>; N],
        mut turn: impl FnMut([Value<'g>; N], Value<'g>) -> [Value<'g>; N],
    ) -> [Value<'g>; N] {
        let mut build = |arguments: *const i32| {
            // SAFETY: pb passes the N carried values and then the counter.
            let argument = |i| self.value(unsafe { *arguments.add(i) });
            turn(std::array::from_fn(argument), argument(N)).map(|x| self.id(x)).to_vec()
        };
        let (trips, ids, mut made) = (self.id(trips), initial.map(|x| self.id(x)), [0; N]);
        Bodies { builds: [&mut build], panic: None }.lend(|user| {
            call!(self, pb_loop(trips, ids.as_ptr(), body::<1, 0>, user, made.as_mut_ptr(), N));
        });
        made.map(|id| self.value(id))
    }
}

include!(concat!(env!("OUT_DIR"), "/ops.rs"));

impl<'g> Value<'g> {
    /// `None` once the graph has an error.
    pub fn element_type(self) -> Option<Type> {
        Type::of(call!(self.graph, pb_value_type(self.id))).ok()
    }

    /// Its size along each axis.
    pub fn shape(self) -> Vec<Dim> {
        let rank = call!(self.graph, pb_value_rank(self.id));
        (0..rank).map(|axis| Dim(call!(self.graph, pb_value_dim(self.id, axis)))).collect()
    }

    fn number(self, number: f64) -> Value<'g> {
        self.graph.scalar(self.element_type().unwrap_or(Type::F32), number)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $op:ident,)*) => {$(
        impl<'g> std::ops::$operator for Value<'g> {
            type Output = Value<'g>;
            fn $method(self, other: Self) -> Self {
                self.graph.$op(self, other)
            }
        }
        impl<'g> std::ops::$operator<f64> for Value<'g> {
            type Output = Value<'g>;
            fn $method(self, other: f64) -> Self {
                self.graph.$op(self, self.number(other))
            }
        }
        impl<'g> std::ops::$operator<Value<'g>> for f64 {
            type Output = Value<'g>;
            fn $method(self, other: Value<'g>) -> Value<'g> {
                other.graph.$op(other.number(self), other)
            }
        }
    )*};
}

operators! { Add add add, Sub sub sub, Mul mul mul, Div div div, }

impl std::ops::Neg for Value<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.graph.neg(self)
    }
}
