"""Element types. In Python, as in pb's messages, each is its name, such as "f32"."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ._library import Error, unsupported


class Type(NamedTuple):
    number: int  # in pb.h
    size: int
    numpy_name: str  # which the frameworks use too
    dlpack_code: int


TYPES = {
    "f32": Type(1, 4, "float32", 2),
    "f16": Type(2, 2, "float16", 2),
    "bf16": Type(3, 2, "bfloat16", 4),
    "f64": Type(4, 8, "float64", 2),
    "bool": Type(5, 1, "bool", 6),
    "i8": Type(6, 1, "int8", 0),
    "i16": Type(7, 2, "int16", 0),
    "i32": Type(8, 4, "int32", 0),
    "i64": Type(9, 8, "int64", 0),
    "u8": Type(10, 1, "uint8", 1),
    "u16": Type(11, 2, "uint16", 1),
    "u32": Type(12, 4, "uint32", 1),
    "u64": Type(13, 8, "uint64", 1),
}
BY_NUMBER = {row.number: name for name, row in TYPES.items()}
_BY_NUMPY_NAME = {row.numpy_name: name for name, row in TYPES.items()}


@functools.cache
def type_name(dtype: Any) -> str:
    """Takes one of pb's names, or a type of NumPy's or of a framework's."""
    if isinstance(dtype, str) and dtype in TYPES:
        return dtype
    try:
        name = np.dtype(getattr(dtype, "as_numpy_dtype", dtype)).name
    except TypeError:
        name = str(dtype).removeprefix("torch.")
    if name not in _BY_NUMPY_NAME:
        raise unsupported(f"pb has no type for {name}; it has {', '.join(TYPES)}")
    return _BY_NUMPY_NAME[name]


@functools.cache
def numpy_type(name: str) -> np.dtype[Any]:
    if name != "bf16":
        return np.dtype(TYPES[name].numpy_name)
    try:
        import ml_dtypes
    except ImportError:
        raise Error("NumPy has no bf16 of its own: install ml_dtypes") from None
    return np.dtype(ml_dtypes.bfloat16)


def is_float(name: str) -> bool:
    return "f" in name


def bit_count(name: str) -> int:
    return 8 * TYPES[name].size
