"""libpb.so, the prototypes of pb.h, and its errors as exceptions."""

import ctypes
import enum
import os
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

NATIVE_FOLDER = Path(__file__).parent / "native"

Body = CFUNCTYPE(None, c_void_p, c_void_p, POINTER(c_int32), POINTER(c_int32))
Progress = CFUNCTYPE(c_int32, c_void_p, c_char_p, c_int64, c_int64)


class Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))


# Handles, errors and arrays are all plain addresses. The first letter is the result's.
_LETTERS = {
    "v": None,
    "p": c_void_p,
    "s": c_char_p,
    "i": c_int32,
    "l": c_int64,
    "z": c_size_t,
    "d": c_double,
    "B": Body,
    "P": Progress,
    "M": Buffer,
}
PROTOTYPES = {
    "pb_version": "s",
    "pb_error_code": "ip",
    "pb_error_message": "sp",
    "pb_error_free": "vp",
    "pb_string_free": "vp",
    "pb_options_create": "p",
    "pb_options_free": "vp",
    "pb_options_set": "vpss",
    "pb_options_set_progress": "vpPp",
    "pb_options_set_weight": "vpsipzpz",
    "pb_options_add_sample": "vpsipzpz",
    "pb_options_set_constant": "vpsipzpz",
    "pb_graph_create": "p",
    "pb_graph_free": "vp",
    "pb_graph_error": "pp",
    "pb_graph_label": "vps",
    "pb_graph_entry": "vps",
    "pb_graph_dim": "lpslll",
    "pb_graph_describe": "ppsp",
    "pb_input": "ipsipz",
    "pb_output": "vpsi",
    "pb_weight": "ipsipzpz",
    "pb_literal": "ipipzpz",
    "pb_scalar": "ipid",
    "pb_dims": "ippz",
    "pb_folded_weight": "ipsipzpz",
    "pb_variable": "ipsipzpz",
    "pb_assign": "vpii",
    "pb_op": "ipspzspz",
    "pb_define_ops": "vps",
    "pb_ops_describe": "pp",
    "pb_if": "vpiBBppz",
    "pb_loop": "vpipBppz",
    "pb_gradients": "vpippz",
    "pb_minimize": "vpiipzp",
    "pb_find_variable": "ips",
    "pb_value_type": "ipi",
    "pb_value_rank": "zpi",
    "pb_value_dim": "lpiz",
    "pb_value_known": "ipipz",
    "pb_import": "vpsp",
    "pb_import_memory": "vppzp",
    "pb_import_call": "vpsppzpz",
    "pb_compile": "pppp",
    "pb_save": "pps",
    "pb_save_memory": "ppp",
    "pb_buffer_free": "vM",
    "pb_load": "pspp",
    "pb_load_memory": "ppzpp",
    "pb_program_bind": "pppp",
    "pb_program_free": "vp",
    "pb_program_describe": "ppp",
    "pb_devices_describe": "pp",
    "pb_context_create": "pppp",
    "pb_context_free": "vp",
    "pb_context_device": "sp",
    "pb_context_passed_over": "sp",
    "pb_set_shape": "ppiipz",
    "pb_get_shape": "ppiiipz",
    "pb_get_size": "ppiiip",
    "pb_run": "ppipzpz",
    "pb_enqueue": "ppipzpzp",
    "pb_wait": "pp",
    "pb_captured_runs": "lp",
    "pb_profile": "ppipzpzp",
    "pb_cancel": "vp",
    "pb_set_progress": "vpPp",
    "pb_variable_read": "ppipz",
    "pb_variable_write": "ppipz",
    "pb_variables_reset": "pp",
    "pb_variables_save": "pps",
    "pb_variables_load": "pps",
    "pb_generator_create": "pppp",
    "pb_generator_free": "vp",
    "pb_generator_device": "sp",
    "pb_generator_add": "pppzpp",
    "pb_generator_remove": "vpl",
    "pb_generator_count": "zp",
    "pb_generator_step": "pppp",
}


def _open() -> Any:
    path = os.environ.get("PB_LIBRARY") or str(NATIVE_FOLDER / "libpb.so")
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        raise ImportError(
            f"cannot load pb's library ({error}); install the package with pip, "
            "or set PB_LIBRARY to the path of libpb.so"
        ) from None
    for name, letters in PROTOTYPES.items():
        function = getattr(library, name)
        function.restype, *function_arguments = (_LETTERS[letter] for letter in letters)
        function.argtypes = function_arguments
    return library


lib = _open()


UNBOUNDED = 1 << 40  # as the maximum of a dimension: none


class Code(enum.IntEnum):
    """The kinds of failure, as pb.h numbers them."""

    INVALID = 1
    UNSUPPORTED = 2
    OUT_OF_MEMORY = 3
    IO = 4
    CORRUPT = 5
    UNAVAILABLE = 6
    DEVICE = 7
    LIMIT = 8
    CANCELLED = 9
    INTERNAL = 10
    TOO_SMALL = 11


class Error(RuntimeError):
    """A failure of pb's. `code` tells the kinds apart."""

    __module__ = "pb"

    def __init__(self, message: str, code: Code = Code.INVALID) -> None:
        super().__init__(message)
        self.code = code


class SizeFromDataError(Error):
    """A size or an axis is not known until the program runs."""


def unsupported(message: str) -> Error:
    return Error(message, Code.UNSUPPORTED)


def error_at(address: int) -> Error:
    message = lib.pb_error_message(address).decode(errors="replace")
    return Error(message, Code(lib.pb_error_code(address)))


def check(address: int | None) -> None:
    """Raises the error that a call has handed over, if it did."""
    if address:
        error = error_at(address)
        lib.pb_error_free(address)
        raise error


def encode(text: "str | os.PathLike[str]") -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise Error(f"{text!r:.200} holds a NUL character")
    return encoded


def fetch_handle(function: Callable[..., int | None], *arguments: object) -> int:
    """Calls a function whose last parameter is the place for a pointer, and gives that."""
    handle = c_void_p()
    check(function(*arguments, ctypes.byref(handle)))
    return handle.value or 0


def fetch_text(function: Callable[..., int | None], *arguments: object) -> str:
    address = fetch_handle(function, *arguments)
    try:
        return ctypes.string_at(address).decode(errors="replace")
    finally:
        lib.pb_string_free(address)


def sizes_array(sizes: "list[int] | tuple[int, ...]") -> "ctypes.Array[c_int64]":
    return (c_int64 * len(sizes))(*sizes)
