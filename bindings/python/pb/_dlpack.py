"""Reading a DLPack capsule. It is never consumed, so dropping it lets go of the memory."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from typing import Any, NamedTuple

from ._library import unsupported
from ._types import TYPES


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", c_int32),
        ("device_number", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

_TYPE_NAMES = {(row.dlpack_code, 8 * row.size, 1): name for name, row in TYPES.items()}
_HOST_MEMORY = {1, 3, 11}  # plain, or pinned by either vendor

# For each kind of GPU: its name in pb, and how DLPack names its default stream.
_GPUS = {2: ("cuda", 1), 10: ("hip", 0)}


class Described(NamedTuple):
    address: int
    type: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in elements; None if they are row-major
    device: str


def capsule_of(array: Any) -> object:
    """On a GPU, the array is then ready for work on the default stream."""
    kind = int(array.__dlpack_device__()[0])
    stream = _GPUS[kind][1] if kind in _GPUS else None
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # the producer is older than version 1
        return array.__dlpack__(stream=stream)


def describe(capsule: object) -> Described:
    name = _name_of(capsule)
    address = _pointer_of(capsule, name)
    if name == b"dltensor":
        tensor = _Tensor.from_address(address)
    elif name == b"dltensor_versioned" and _Versioned.from_address(address).major == 1:
        tensor = _Versioned.from_address(address).tensor
    else:
        raise unsupported("the array's DLPack capsule is of an unknown version")

    kind = tensor.device_type
    if kind not in _HOST_MEMORY and kind not in _GPUS:
        raise unsupported(f"pb has no back end for DLPack's device type {kind}")
    element = tensor.code, tensor.bits, tensor.lanes
    if element not in _TYPE_NAMES:
        raise unsupported(f"pb has no type for DLPack's (code, bits, lanes) of {element}")
    return Described(
        (tensor.data or 0) + tensor.byte_offset,
        _TYPE_NAMES[element],
        tuple(tensor.shape[: tensor.rank]),
        tuple(tensor.strides[: tensor.rank]) if tensor.strides else None,
        f"{_GPUS[kind][0]}:{tensor.device_number}" if kind in _GPUS else "cpu",
    )
