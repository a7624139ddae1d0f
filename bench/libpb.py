"""As much of pb as the benchmark needs: the command to compile, and libpb.so to run."""

import ctypes
import os
import subprocess
import time
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

from case import Case
from engine import Setup

ENTRY, OUTPUT_ROLE, VARIABLE_ROLE = 0, 1, 2

Memory = tuple[int, int]  # an address, and a size in bytes


class Buffer(ctypes.Structure):
    """Both pb_bytes and pb_buffer."""

    _fields_ = (("data", c_void_p), ("size", c_size_t))


# Each function's result, then its parameters.
TENSOR = [c_void_p, c_int32, c_int32, c_int32]
BUFFERS = [POINTER(Buffer), c_size_t]
SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "pb_error_message": (c_char_p, [c_void_p]),
    "pb_options_create": (c_void_p, []),
    "pb_options_set": (None, [c_void_p, c_char_p, c_char_p]),
    "pb_load": (c_void_p, [c_char_p, c_void_p, POINTER(c_void_p)]),
    "pb_tensor_find": (c_int32, [c_void_p, c_int32, c_int32, c_char_p]),
    "pb_tensor_rank": (c_size_t, TENSOR),
    "pb_context_create": (c_void_p, [c_void_p, c_void_p, POINTER(c_void_p)]),
    "pb_get_shape": (c_void_p, [*TENSOR, POINTER(c_int64), c_size_t]),
    "pb_variable_write": (c_void_p, [c_void_p, c_int32, c_void_p, c_size_t]),
    "pb_enqueue": (c_void_p, [c_void_p, c_int32, *BUFFERS, *BUFFERS, c_void_p]),
    "pb_wait": (c_void_p, [c_void_p]),
}


def compile_case(case: Case, setup: Setup, tuned: bool, flags: list[str]) -> float:
    """Writes the case's artifact, and returns the seconds that took. Only tuning sees a GPU."""
    command = [str(setup.build / "pb"), "compile", str(case.model), "-o", str(case.artifact(tuned))]
    command += ["--tune"] if tuned else []
    for name in case.names("state"):
        command += ["--state", f"{name}=next_{name}"]
    environment = os.environ | ({} if tuned else {"CUDA_VISIBLE_DEVICES": ""})
    start = time.perf_counter()
    result = subprocess.run(command + flags, env=environment, capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(result.stderr.strip() or f"pb compile ended with {result.returncode}")
    return time.perf_counter() - start


class Context:
    """The case's artifact, ready to run. It is never freed, as its process holds nothing else."""

    def __init__(self, case: Case, setup: Setup, tuned: bool) -> None:
        self.library = pb = ctypes.CDLL(str(setup.build / "libpb.so"))
        for name, (result, parameters) in SIGNATURES.items():
            function = getattr(pb, name)
            function.restype, function.argtypes = result, parameters

        options = pb.pb_options_create()
        pb.pb_options_set(options, b"device", b"cuda:0" if setup.device == "cuda" else b"cpu")
        pb.pb_options_set(options, b"threads", str(setup.threads).encode())
        self.program, self.handle = c_void_p(), c_void_p()
        self.require(pb.pb_load(os.fsencode(case.artifact(tuned)), None, byref(self.program)))
        self.require(pb.pb_context_create(self.program, options, byref(self.handle)))
        for name, array in case.load("state").items():
            number = pb.pb_tensor_find(self.program, ENTRY, VARIABLE_ROLE, name.encode())
            self.require(pb.pb_variable_write(self.handle, number, array.ctypes.data, array.nbytes))

    def require(self, error: int | None) -> None:
        if error:
            raise RuntimeError(self.library.pb_error_message(error).decode(errors="replace"))

    def output_shape(self) -> tuple[int, ...]:
        rank = self.library.pb_tensor_rank(self.program, ENTRY, OUTPUT_ROLE, 0)
        shape = (c_int64 * rank)()
        self.require(self.library.pb_get_shape(self.handle, ENTRY, OUTPUT_ROLE, 0, shape, rank))
        return tuple(shape)

    def bind(self, inputs: list[Memory], output: Memory, stream: int | None) -> None:
        """Gives the tensors of every later run. The caller keeps them alive."""
        buffers = (Buffer * len(inputs))(*(Buffer(*memory) for memory in inputs))
        outputs = (Buffer * 1)(Buffer(*output))
        self.arguments = (self.handle, ENTRY, buffers, len(inputs), outputs, 1, stream)

    def enqueue(self) -> None:
        self.require(self.library.pb_enqueue(*self.arguments))

    def wait(self) -> None:
        self.require(self.library.pb_wait(self.handle))
