"""Two ways to run an ONNX file in pb: compiled, through libpb.so, or on the reference interpreter.

PB_BUILD names the build folder. PB_TEST_TARGET is a target such as "cuda", or "interpreter";
PB_TEST_DEVICE is a device such as "cuda:0", where it does not follow from the target.
"""

import ctypes
import functools
import json
import os
import subprocess
import tempfile
import weakref
from collections.abc import Iterable, Mapping
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx

BUILD = Path(os.environ.get("PB_BUILD", Path(__file__).parents[2] / "build"))
MODELS = Path(os.environ.get("PB_MODELS", BUILD / "models"))
TARGET = os.environ.get("PB_TEST_TARGET", "cpu")
DEVICE = os.environ.get("PB_TEST_DEVICE", "cuda:0" if TARGET.startswith("cuda") else "cpu")

# In the order of pb's numbers, from 1.
TYPES = [
    np.dtype(name)
    for name in (
        "f4",
        "f2",
        ml_dtypes.bfloat16,
        "f8",
        "?",
        "i1",
        "i2",
        "i4",
        "i8",
        "u1",
        "u2",
        "u4",
        "u8",
    )
]
INTERNAL = 10
INPUT, OUTPUT = 0, 1
TOO_SMALL = 11

Tensors = Mapping[str, np.ndarray]
Settings = Iterable[tuple[str, str]]


class Refusal(Exception):
    """An error that pb reports on purpose. A defect that it reports is a RuntimeError."""


def failure(code: int, message: str) -> Exception:
    return Refusal(message) if 0 < code < INTERNAL else RuntimeError(f"{code}: {message}")


class Buffer(ctypes.Structure):
    """Both pb_bytes and pb_buffer."""

    _fields_ = (("data", c_void_p), ("size", c_size_t))


HANDLE = ERROR = c_void_p
SHAPE = [POINTER(c_int64), c_size_t]
BUFFERS = [POINTER(Buffer), c_size_t]
TENSOR = [HANDLE, c_int32, c_int32, c_int32]

# Each function's result, then its parameters.
SIGNATURES: dict[str, list[Any]] = {
    "pb_error_code": [c_int32, ERROR],
    "pb_error_message": [c_char_p, ERROR],
    "pb_error_free": [None, ERROR],
    "pb_string_free": [None, c_char_p],
    "pb_options_create": [HANDLE],
    "pb_options_free": [None, HANDLE],
    "pb_options_set": [None, HANDLE, c_char_p, c_char_p],
    "pb_options_set_constant": [None, HANDLE, c_char_p, c_int32, *SHAPE, c_void_p, c_size_t],
    "pb_graph_create": [HANDLE],
    "pb_graph_free": [None, HANDLE],
    "pb_import": [None, HANDLE, c_char_p, HANDLE],
    "pb_compile": [ERROR, HANDLE, HANDLE, POINTER(HANDLE)],
    "pb_program_free": [None, HANDLE],
    "pb_program_describe": [ERROR, HANDLE, POINTER(c_char_p)],
    "pb_tensor_count": [c_int32, HANDLE, c_int32, c_int32],
    "pb_tensor_name": [c_char_p, *TENSOR],
    "pb_tensor_type": [c_int32, *TENSOR],
    "pb_tensor_rank": [c_size_t, *TENSOR],
    "pb_context_create": [ERROR, HANDLE, HANDLE, POINTER(HANDLE)],
    "pb_context_free": [None, HANDLE],
    "pb_set_shape": [ERROR, HANDLE, c_int32, c_int32, *SHAPE],
    "pb_get_shape": [ERROR, *TENSOR, *SHAPE],
    "pb_run": [ERROR, HANDLE, c_int32, *BUFFERS, *BUFFERS],
    "pb_variables_reset": [ERROR, HANDLE],
}


@functools.cache
def library() -> Any:
    pb = ctypes.CDLL(str(BUILD / "libpb.so"))
    for name, (result, *parameters) in SIGNATURES.items():
        function = getattr(pb, name)
        function.restype, function.argtypes = result, parameters
    return pb


def require(error: int | None) -> None:
    if error:
        pb = library()
        code, message = pb.pb_error_code(error), pb.pb_error_message(error)
        pb.pb_error_free(error)
        raise failure(code, message.decode(errors="replace"))


def shape_of(array: np.ndarray) -> tuple[Any, int]:
    return (c_int64 * array.ndim)(*array.shape), array.ndim


def buffers_of(arrays: list[np.ndarray]) -> tuple[Any, int]:
    buffers = (Buffer(array.ctypes.data, array.nbytes) for array in arrays)
    return (Buffer * len(arrays))(*buffers), len(arrays)


class Options:
    def __init__(self, settings: Settings, constants: Tensors | None = None) -> None:
        pb = library()
        self._as_parameter_ = HANDLE(pb.pb_options_create())
        weakref.finalize(self, pb.pb_options_free, self._as_parameter_)
        for key, value in settings:
            pb.pb_options_set(self, key.encode(), value.encode())
        for name, given in (constants or {}).items():
            array = np.asarray(given, order="C")
            kind = TYPES.index(array.dtype) + 1
            elements = array.ctypes.data, array.nbytes
            pb.pb_options_set_constant(self, name.encode(), kind, *shape_of(array), *elements)


class Compiled:
    # Kept until the next one exists: a GPU with no context left would have to be started again.
    latest: "Compiled | None" = None

    def __init__(
        self, model: Path, settings: Settings = (), constants: Tensors | None = None
    ) -> None:
        pb = library()
        self.program, self.context = HANDLE(), HANDLE()
        weakref.finalize(self, pb.pb_program_free, self.program)
        weakref.finalize(self, pb.pb_context_free, self.context)
        graph = pb.pb_graph_create()
        pb.pb_import(graph, os.fsencode(model), Options(settings, constants))
        error = pb.pb_compile(graph, Options([("target", TARGET)]), byref(self.program))
        pb.pb_graph_free(graph)
        require(error)
        require(
            pb.pb_context_create(self.program, Options([("device", DEVICE)]), byref(self.context))
        )
        Compiled.latest = self

    def launches(self) -> int | None:
        text = c_char_p()
        require(library().pb_program_describe(self.program, byref(text)))
        description = json.loads(text.value or "")
        library().pb_string_free(text)
        return int(description["targets"][0]["launches"])

    def reset(self) -> None:
        require(library().pb_variables_reset(self.context))

    def output_shape(self, number: int) -> tuple[int, ...]:
        rank = library().pb_tensor_rank(self.program, 0, OUTPUT, number)
        shape = (c_int64 * rank)()
        require(library().pb_get_shape(self.context, 0, OUTPUT, number, shape, rank))
        return tuple(shape)

    def make_outputs(self) -> list[np.ndarray]:
        outputs = []
        for number in range(library().pb_tensor_count(self.program, 0, OUTPUT)):
            kind = TYPES[library().pb_tensor_type(self.program, 0, OUTPUT, number) - 1]
            size = int(np.prod(self.output_shape(number))) * kind.itemsize
            # An element that no kernel writes must not pass for a zero.
            outputs.append(np.full(size, 0xA5, np.uint8).view(kind))
        return outputs

    def run(self, given: Tensors) -> list[np.ndarray]:
        pb = library()
        inputs = []
        for number in range(pb.pb_tensor_count(self.program, 0, INPUT)):
            name = pb.pb_tensor_name(self.program, 0, INPUT, number).decode()
            inputs.append(np.asarray(given[name], order="C"))
            require(pb.pb_set_shape(self.context, 0, number, *shape_of(inputs[-1])))
        while True:
            outputs = self.make_outputs()
            error = pb.pb_run(self.context, 0, *buffers_of(inputs), *buffers_of(outputs))
            if pb.pb_error_code(error) != TOO_SMALL:
                break
            pb.pb_error_free(error)
        require(error)
        shapes = [self.output_shape(number) for number in range(len(outputs))]
        return [
            flat[: int(np.prod(shape))].reshape(shape)
            for flat, shape in zip(outputs, shapes, strict=True)
        ]


class Interpreted:
    """It imports the model anew for each run, and so keeps no state."""

    def __init__(
        self, model: Path, settings: Settings = (), constants: Tensors | None = None
    ) -> None:
        self.model, self.constants = model, dict(constants or {})
        self.options = [word for setting in settings for word in ("option", *setting)]

    def launches(self) -> int | None:
        return None

    def run(self, given: Tensors) -> list[np.ndarray]:
        with tempfile.TemporaryDirectory() as folder:
            command = [str(BUILD / "tests/onnx_interpret"), str(self.model), folder, *self.options]
            for number, (name, array) in enumerate({**given, **self.constants}.items()):
                path = f"{folder}/{number}.pb"
                onnx.save_tensor(onnx.numpy_helper.from_array(np.asarray(array)), path)
                command += ["constant" if name in self.constants else "input", name, path]
            result = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if result.returncode != 0:
                raise failure(result.returncode, result.stderr.strip())
            outputs = []
            for number, line in enumerate(result.stdout.splitlines()):
                kind, *shape = map(int, line.split())
                outputs.append(np.fromfile(f"{folder}/{number}", TYPES[kind - 1]).reshape(shape))
            return outputs


Engine: type[Compiled] | type[Interpreted] = Interpreted if TARGET == "interpreter" else Compiled
