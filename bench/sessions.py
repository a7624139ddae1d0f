"""Reaching a build of pb, through its command and the Python package, and ONNX Runtime."""

import functools
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from case import Case
from engine import Setup

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def use_build(build: Path) -> None:
    """Has `import pb` give this tree's package on that build's library. It must come first."""
    os.environ["PB_LIBRARY"] = str(build / "libpb.so")
    sys.path.insert(0, str(Path(__file__).parents[1] / "bindings/python"))


def command(*words: object, **environment: str) -> subprocess.CompletedProcess[str]:
    """Runs a program. If it fails, the error has what it said."""
    line = list(map(str, words))
    result = subprocess.run(line, env=os.environ | environment, capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(result.stderr.strip() or f"{line} ended with {result.returncode}")
    return result


def with_peak(*words: object, **environment: str) -> tuple[str, float]:
    """What a program prints, and its peak megabytes. GNU time starts it, because the peak of a
    child of this process would never be below this process's own size."""
    result = command("time", "--format=%M", *words, **environment)
    return result.stdout, int(result.stderr.split()[-1]) * 1024 / 1e6


def cost_of(*words: object, **environment: str) -> tuple[float, float]:
    """A program's seconds, and its peak megabytes."""
    start = time.perf_counter()
    _, megabytes = with_peak(*words, **environment)
    return time.perf_counter() - start, megabytes


def open_case(case: Case, setup: Setup, name: str, flags: Sequence[str]) -> tuple[Any, float]:
    """A pb.Context with the case's state, and the seconds that compiling its artifact took."""
    import pb

    artifact = case.artifact(name)
    states = [f"--state={state}=next_{state}" for state in case.names("state")]
    hidden = {} if "--tune" in flags else {"CUDA_VISIBLE_DEVICES": ""}  # only tuning sees a GPU
    start = time.perf_counter()
    command(setup.build / "pb", "compile", case.model, "-o", artifact, *states, *flags, **hidden)
    seconds = time.perf_counter() - start
    device = "cuda:0" if setup.device == "cuda" else "cpu"
    context = pb.load(artifact).context(device, setup.threads)
    for state, array in case.load("state").items():
        context.variables[state] = array
    return context, seconds


class BoundRun:
    """A context's run on tensors that stay in place, as the peers' do.

    Calling a context finds its inputs' memory and makes new outputs each time. This takes those
    steps of the package's once, which leaves one call of the library to be timed.
    """

    def __init__(self, context: Any, inputs: Sequence[Any], stream: int | None = None) -> None:
        from pb._arrays import view_of
        from pb._library import check, lib

        self.context, self.views = context, [view_of(array) for array in inputs]
        self.plan = context._plan(context._interface.entry(0), inputs, self.views)
        self.outputs = self.plan.bind(self.views)
        self._check = check
        self._enqueue = functools.partial(lib.pb_enqueue, *self.plan.arguments, stream)

    def enqueue(self) -> None:
        self._check(self._enqueue())

    def run(self) -> None:
        self.enqueue()
        self.context.wait()


def onnx_runtime(model: Path, threads: int, sizes: Mapping[str, int] | None = None) -> Any:
    """`sizes` fixes symbolic dimensions. With 0 threads, it chooses."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    for name, size in (sizes or {}).items():
        options.add_free_dimension_override_by_name(name, size)
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
