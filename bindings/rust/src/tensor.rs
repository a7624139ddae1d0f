//! Typed memory: what goes into a run, and what comes out.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::mem::{size_of, size_of_val};

use crate::error::{Code, Error, Result};
use crate::raw;

/// An IEEE half-precision float, by its bits.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[repr(transparent)]
pub struct F16(pub u16);

/// A bfloat16, by its bits.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[repr(transparent)]
pub struct Bf16(pub u16);

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that is one of pb's element types.
pub trait Element: Copy + sealed::Sealed {
    /// Which one.
    const TYPE: Type;
}

macro_rules! types {
    ($($name:ident = $number:literal: $rust:ty,)*) => {
        /// An element type.
        #[derive(Clone, Copy, Debug, Eq, PartialEq)]
        #[non_exhaustive]
        pub enum Type {
            $(#[doc = concat!("`", stringify!($rust), "`")] $name = $number,)*
        }

        impl Type {
            pub(crate) fn of(number: i32) -> Result<Self> {
                match number {
                    $($number => Ok(Self::$name),)*
                    _ => Err(Error::new(Code::Unsupported, format!("type {number} is unknown here"))),
                }
            }
        }

        $(
            impl sealed::Sealed for $rust {}
            impl Element for $rust {
                const TYPE: Type = Type::$name;
            }
        )*
    };
}

types! {
    F32 = 1: f32, F16 = 2: F16, Bf16 = 3: Bf16, F64 = 4: f64, Bool = 5: bool,
    I8 = 6: i8, I16 = 7: i16, I32 = 8: i32, I64 = 9: i64,
    U8 = 10: u8, U16 = 11: u16, U32 = 12: u32, U64 = 13: u64,
}

impl Type {
    pub(crate) fn require(self, given: Type, what: &str) -> Result<()> {
        if self == given {
            return Ok(());
        }
        Err(Error::invalid(format!("{what} is {self:?}, not {given:?}")))
    }
}

/// Borrowed elements, dense and row-major, with their shape. pb checks that the two agree.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    pub(crate) kind: Type,
    pub(crate) data: *const c_void,
    pub(crate) size: usize,
    shape: &'a [usize],
}

impl<'a> Input<'a> {
    /// A scalar has the shape `&[]`.
    pub fn new<T: Element>(elements: &'a [T], shape: &'a [usize]) -> Self {
        Self { kind: T::TYPE, data: elements.as_ptr().cast(), size: size_of_val(elements), shape }
    }

    pub(crate) fn sizes(&self) -> Vec<i64> {
        self.shape.iter().map(|&size| size.try_into().unwrap_or(i64::MAX)).collect()
    }

    pub(crate) fn bytes(&self) -> &'a [u8] {
        // SAFETY: they are the borrowed elements, which have no padding.
        unsafe { std::slice::from_raw_parts(self.data.cast(), self.size) }
    }

    pub(crate) fn memory(&self) -> raw::Memory {
        raw::Memory { data: self.data.cast_mut(), size: self.size }
    }
}

/// Borrowed room for an output, which may be larger than needed.
#[derive(Debug)]
pub struct Output<'a> {
    pub(crate) kind: Type,
    data: *mut u8,
    size: usize,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> Output<'a> {
    /// After a failed run, the elements mean nothing.
    pub fn new<T: Element>(elements: &'a mut [T]) -> Self {
        let size = size_of_val(elements);
        Self { kind: T::TYPE, data: elements.as_mut_ptr().cast(), size, borrow: PhantomData }
    }

    pub(crate) fn memory(&mut self) -> raw::Memory {
        raw::Memory { data: self.data.cast(), size: self.size }
    }

    /// A failed run may leave any bytes, and Rust's bools must be 0 or 1.
    pub(crate) fn make_valid(&mut self) {
        if self.kind == Type::Bool {
            // SAFETY: the memory is borrowed mutably, and is seen here only as bytes.
            let bytes = unsafe { std::slice::from_raw_parts_mut(self.data, self.size) };
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
    }
}

/// Owned elements with their shape.
#[derive(Clone, Debug)]
pub struct Tensor {
    kind: Type,
    pub(crate) shape: Vec<usize>,
    words: Vec<u64>, // so that any element is aligned
}

impl Tensor {
    pub(crate) fn zeros(kind: Type, size: usize) -> Result<Self> {
        let (mut words, count) = (Vec::new(), size.div_ceil(size_of::<u64>()));
        words.try_reserve_exact(count).map_err(|_| {
            Error::new(Code::OutOfMemory, format!("out of memory: {size} bytes are needed"))
        })?;
        words.resize(count, 0);
        Ok(Self { kind, shape: vec![0], words })
    }

    pub(crate) fn room(&mut self) -> Output<'_> {
        Output { kind: self.kind, ..Output::new(&mut self.words) }
    }

    fn byte_size(&self) -> usize {
        // SAFETY: it only looks the number up.
        let bits = unsafe { raw::pb_type_bits(self.kind as i32) };
        let size = self.shape.iter().fold(bits as usize / 8, |size, &n| size.saturating_mul(n));
        size.min(size_of_val(&self.words[..]))
    }

    /// The type of its elements.
    pub fn element_type(&self) -> Type {
        self.kind
    }

    /// Its size along each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements, if they are of the type `T`.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.kind.require(T::TYPE, "the tensor")?;
        let count = self.byte_size() / size_of::<T>();
        // SAFETY: the words are initialised, aligned and long enough, and bools are made valid.
        Ok(unsafe { std::slice::from_raw_parts(self.words.as_ptr().cast(), count) })
    }

    /// The tensor as the input of another run.
    pub fn as_input(&self) -> Input<'_> {
        Input { kind: self.kind, size: self.byte_size(), ..Input::new(&self.words, &self.shape) }
    }
}
