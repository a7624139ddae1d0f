use std::ffi::{OsStr, OsString};

use crate::error::{c_string, Result};
use crate::raw;

/// Keys and values, as pb's manual lists them. A key that a call does not know is its error.
///
/// ```
/// let options = pb::Options::new().with("device", "cpu").with("threads", "2");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options(Vec<(String, OsString)>);

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a setting. Keys such as `target` may be given several times.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.push((key.to_owned(), value.as_ref().to_owned()));
        self
    }

    pub(crate) fn to_raw(&self) -> Result<RawOptions> {
        // SAFETY: it takes nothing, and never gives null.
        let options = RawOptions(unsafe { raw::pb_options_create() });
        for (key, value) in &self.0 {
            let (key, value) = (c_string(key)?, c_string(value)?);
            // SAFETY: pb copies both strings.
            unsafe { raw::pb_options_set(options.0, key.as_ptr(), value.as_ptr()) };
        }
        Ok(options)
    }
}

pub(crate) struct RawOptions(pub raw::Handle);

impl Drop for RawOptions {
    fn drop(&mut self) {
        // SAFETY: this is the one owner.
        unsafe { raw::pb_options_free(self.0) }
    }
}
