use std::ffi::{OsStr, OsString};
use std::marker::PhantomData;
use std::sync::Arc;

use crate::error::{c_string, Result};
use crate::{raw, Input, Type};

/// A copy of a tensor, and the function that gives it to pb.
#[derive(Debug)]
struct Given {
    setter: raw::TensorSetter,
    name: String,
    kind: Type,
    sizes: Vec<i64>,
    bytes: Vec<u8>,
}

/// Keys and values, as pb's manual lists them. A key that a call does not know is its error.
///
/// ```
/// let options = pb::Options::new().with("device", "cpu").with("threads", "2");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options {
    settings: Vec<(String, OsString)>,
    tensors: Vec<Arc<Given>>,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a setting. Keys such as `target` may be given several times.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.settings.push((key.to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Fixes an input's value, for importing.
    #[must_use]
    pub fn with_constant(self, input: &str, value: Input) -> Self {
        self.with_tensor(raw::pb_options_set_constant, input, value)
    }

    /// Adds a typical value of an input, for compiling with `quantize`. The first value of each
    /// input makes the first sample, and so on.
    #[must_use]
    pub fn with_sample(self, input: &str, value: Input) -> Self {
        self.with_tensor(raw::pb_options_add_sample, input, value)
    }

    /// Gives a weight, for loading or binding.
    #[must_use]
    pub fn with_weight(self, name: &str, value: Input) -> Self {
        self.with_tensor(raw::pb_options_set_weight, name, value)
    }

    fn with_tensor(mut self, setter: raw::TensorSetter, name: &str, value: Input) -> Self {
        let (name, kind, sizes) = (name.to_owned(), value.kind, value.sizes());
        self.tensors.push(Arc::new(Given {
            setter,
            name,
            kind,
            sizes,
            bytes: value.bytes().into(),
        }));
        self
    }

    #[cfg(feature = "compiler")]
    pub(crate) fn has(&self, key: &str) -> bool {
        self.settings.iter().any(|(given, _)| given == key)
    }

    pub(crate) fn to_raw(&self) -> Result<RawOptions<'_>> {
        // SAFETY: it takes nothing, and never gives null.
        let options = RawOptions(unsafe { raw::pb_options_create() }, PhantomData);
        for (key, value) in &self.settings {
            let (key, value) = (c_string(key)?, c_string(value)?);
            // SAFETY: pb copies both strings.
            unsafe { raw::pb_options_set(options.0, key.as_ptr(), value.as_ptr()) };
        }
        for Given { setter, name, kind, sizes, bytes } in self.tensors.iter().map(Arc::as_ref) {
            let (name, shape, data) = (c_string(name)?, sizes.as_ptr(), bytes.as_ptr().cast());
            // SAFETY: pb copies the name and the shape, and the result borrows the bytes.
            unsafe {
                setter(
                    options.0,
                    name.as_ptr(),
                    *kind as i32,
                    shape,
                    sizes.len(),
                    data,
                    bytes.len(),
                )
            };
        }
        Ok(options)
    }
}

pub(crate) struct RawOptions<'a>(pub raw::Handle, PhantomData<&'a Options>);

impl Drop for RawOptions<'_> {
    fn drop(&mut self) {
        // SAFETY: this is the one owner.
        unsafe { raw::pb_options_free(self.0) }
    }
}
