use std::ffi::{CStr, CString};
use std::fmt;

use crate::raw;

/// The kinds of failure, as pb.h numbers them.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Code {
    /// A wrong argument, shape, type, option or index.
    Invalid = 1,
    /// Valid, but beyond what pb does.
    Unsupported,
    /// On the host or on a device.
    OutOfMemory,
    /// A file cannot be read or written.
    Io,
    /// A file is cut, altered or of another format.
    Corrupt,
    /// A compiler, driver or device is missing.
    Unavailable,
    /// A driver reported a failure.
    Device,
    /// One of the documented limits is exceeded.
    Limit,
    /// The caller stopped it.
    Cancelled,
    /// A defect in pb, or a kind that is newer than this crate.
    Internal,
    /// An output whose size depends on the data does not fit the memory that was given for it.
    TooSmall,
}

/// A failure, with a message that names its cause.
#[derive(Clone, Debug)]
pub struct Error {
    code: Code,
    message: String,
}

/// The result of a call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Which kind of failure it is.
    pub fn code(&self) -> Code {
        self.code
    }

    pub(crate) fn new(code: Code, message: String) -> Self {
        Self { code, message }
    }

    pub(crate) fn invalid(message: String) -> Self {
        Self::new(Code::Invalid, message)
    }

    /// # Safety
    /// `error` is a live pb_error.
    pub(crate) unsafe fn copied(error: raw::Error) -> Self {
        use Code::*;
        #[rustfmt::skip]
        let codes = [
            Invalid, Unsupported, OutOfMemory, Io, Corrupt, Unavailable, Device, Limit, Cancelled,
            TooSmall,
        ];
        // SAFETY: the message lives as long as the error.
        let (number, message) =
            unsafe { (raw::pb_error_code(error), owned(raw::pb_error_message(error))) };
        Self::new(
            codes.into_iter().find(|&code| code as i32 == number).unwrap_or(Internal),
            message,
        )
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// # Safety
/// `error` is null, or a pb_error that the caller owns.
pub(crate) unsafe fn check(error: raw::Error) -> Result<()> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: it is live until it is freed here.
    unsafe {
        let copy = Error::copied(error);
        raw::pb_error_free(error);
        Err(copy)
    }
}

/// # Safety
/// `text` is a live C string.
pub(crate) unsafe fn owned(text: raw::Text) -> String {
    // SAFETY: as the caller promises.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

pub(crate) fn c_string(text: impl AsRef<std::ffi::OsStr>) -> Result<CString> {
    let text = text.as_ref();
    CString::new(text.as_encoded_bytes())
        .map_err(|_| Error::invalid(format!("{text:?} holds a NUL character")))
}
