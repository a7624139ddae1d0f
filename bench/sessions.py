"""pb and ONNX Runtime on any ONNX file, on the CPU and in this process."""

import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import libpb
from engine import Setup

Tensors = Mapping[str, np.ndarray]  # in the model's order
Run = Callable[[], object]

ROUND_SECONDS = 0.25
WARM_UP_SECONDS = 0.05  # the engine before has had the caches, and its threads may still spin


class PbSession:
    """One context. All outputs are of the given types."""

    def __init__(self, program: libpb.Program, setup: Setup, types: Sequence[DTypeLike]) -> None:
        self.context, self.types = libpb.Context(program, setup), types

    def bind(self, inputs: Tensors) -> None:
        self.inputs = [np.ascontiguousarray(array) for array in inputs.values()]
        for number, array in enumerate(inputs.values()):
            self.context.set_shape(number, array.shape)
        shapes = map(self.context.output_shape, range(len(self.types)))
        self.outputs = list(map(np.empty, shapes, self.types))
        memory = [(array.ctypes.data, array.nbytes) for array in self.inputs + self.outputs]
        self.context.bind(memory[: len(inputs)], *memory[len(inputs) :], stream=None)

    def run(self) -> None:
        self.context.enqueue()
        self.context.wait()

    def results(self) -> list[np.ndarray]:
        """Of the last run. A size that depends on the data may be less than its buffer's."""
        shapes = map(self.context.output_shape, range(len(self.types)))
        return [
            array.ravel()[: int(np.prod(shape))].reshape(shape)
            for array, shape in zip(self.outputs, shapes, strict=True)
        ]


def onnx_runtime(model: Path, threads: int, sizes: Mapping[str, int] | None = None) -> Any:
    """`sizes` fixes symbolic dimensions."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    for name, size in (sizes or {}).items():
        options.add_free_dimension_override_by_name(name, size)
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def time_runs(run: Run, seconds: float) -> list[float]:
    """The milliseconds of each run, of at least one."""
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while not samples or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        samples.append(1e3 * (time.perf_counter() - start))
    return samples


def time_in_turns(runs: Sequence[Run], rounds: int) -> list[float]:
    """The median milliseconds of each."""
    samples: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        for run, own in zip(runs, samples, strict=True):
            time_runs(run, WARM_UP_SECONDS)
            own += time_runs(run, ROUND_SECONDS)
    return [statistics.median(own) for own in samples]
