"""As much of pb as the benchmark needs: the command to compile, and libpb.so to run."""

import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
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
    "pb_set_shape": (c_void_p, [c_void_p, c_int32, c_int32, POINTER(c_int64), c_size_t]),
    "pb_get_shape": (c_void_p, [*TENSOR, POINTER(c_int64), c_size_t]),
    "pb_variable_write": (c_void_p, [c_void_p, c_int32, c_void_p, c_size_t]),
    "pb_enqueue": (c_void_p, [c_void_p, c_int32, *BUFFERS, *BUFFERS, c_void_p]),
    "pb_wait": (c_void_p, [c_void_p]),
}


def buffers(tensors: Sequence[Memory]) -> tuple[Any, int]:
    return (Buffer * len(tensors))(*(Buffer(*memory) for memory in tensors)), len(tensors)


def command(build: Path, *words: object) -> str:
    """Gives what the pb command prints. If it fails, so does the benchmark."""
    line = [str(word) for word in (build / "pb", *words)]
    result = subprocess.run(line, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stderr.strip() or f"{line} ended with {result.returncode}")
    return result.stdout


def compile_case(case: Case, setup: Setup, tuned: bool, flags: list[str]) -> float:
    """Writes the case's artifact, and returns the seconds that took. Only tuning sees a GPU."""
    line = [str(setup.build / "pb"), "compile", str(case.model), "-o", str(case.artifact(tuned))]
    line += ["--tune"] if tuned else []
    for name in case.names("state"):
        line += ["--state", f"{name}=next_{name}"]
    environment = os.environ | ({} if tuned else {"CUDA_VISIBLE_DEVICES": ""})
    start = time.perf_counter()
    result = subprocess.run(line + flags, env=environment, capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(result.stderr.strip() or f"pb compile ended with {result.returncode}")
    return time.perf_counter() - start


class Program:
    """A loaded artifact. Neither it nor its contexts are ever freed: the process soon ends."""

    def __init__(self, build: Path, artifact: Path, **options: str) -> None:
        self.library = pb = ctypes.CDLL(str(build / "libpb.so"))
        for name, (result, parameters) in SIGNATURES.items():
            function = getattr(pb, name)
            function.restype, function.argtypes = result, parameters
        self.handle = c_void_p()
        self.require(pb.pb_load(os.fsencode(artifact), self.options(**options), byref(self.handle)))

    def options(self, **settings: str) -> int:
        options: int = self.library.pb_options_create()
        for key, value in settings.items():
            self.library.pb_options_set(options, key.encode(), value.encode())
        return options

    def require(self, error: int | None) -> None:
        if error:
            raise RuntimeError(self.library.pb_error_message(error).decode(errors="replace"))


class Context:
    def __init__(self, program: Program, setup: Setup) -> None:
        self.program, self.library, self.require = program.handle, program.library, program.require
        device = "cuda:0" if setup.device == "cuda" else "cpu"
        options = program.options(device=device, threads=str(setup.threads))
        self.handle = c_void_p()
        self.require(self.library.pb_context_create(self.program, options, byref(self.handle)))

    def write_variable(self, name: str, memory: Memory) -> None:
        number = self.library.pb_tensor_find(self.program, ENTRY, VARIABLE_ROLE, name.encode())
        self.require(self.library.pb_variable_write(self.handle, number, *memory))

    def set_shape(self, number: int, shape: Sequence[int]) -> None:
        sizes = (c_int64 * len(shape))(*shape)
        self.require(self.library.pb_set_shape(self.handle, ENTRY, number, sizes, len(shape)))

    def output_shape(self, number: int = 0) -> tuple[int, ...]:
        output = (ENTRY, OUTPUT_ROLE, number)
        rank = self.library.pb_tensor_rank(self.program, *output)
        shape = (c_int64 * rank)()
        self.require(self.library.pb_get_shape(self.handle, *output, shape, rank))
        return tuple(shape)

    def bind(self, inputs: list[Memory], *outputs: Memory, stream: int | None) -> None:
        """Gives the tensors of every later run. The caller keeps them alive."""
        self.arguments = (self.handle, ENTRY, *buffers(inputs), *buffers(outputs), stream)

    def enqueue(self) -> None:
        self.require(self.library.pb_enqueue(*self.arguments))

    def wait(self) -> None:
        self.require(self.library.pb_wait(self.handle))


def open_case(case: Case, setup: Setup, tuned: bool) -> Context:
    """The case's artifact, ready to run."""
    context = Context(Program(setup.build, case.artifact(tuned)), setup)
    for name, array in case.load("state").items():
        context.write_variable(name, (array.ctypes.data, array.nbytes))
    return context
