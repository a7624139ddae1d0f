"""pb and its peers on an NVIDIA GPU.

pb and PyTorch get tensors of the same types and layouts, already on the device, and are timed by
events on one stream. Each of PyTorch's runs is the replay of a CUDA graph, so none pays for Python.
"""

import functools
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch._inductor.config

import export
import timing
import workloads
from case import Case
from engine import Engine, Setup
from sessions import BoundRun, open_case

CHANNELS_LAST = (0, 2, 3, 1)
CHANNELS_FIRST = (0, 3, 1, 2)  # undoes it

# Convolutional networks take and give their images channels-last, as cuDNN prefers.
CONVOLUTIONAL = ("resnet", "mobilenet", "vit", "conv")

# An idle GPU answers a tiny launch well within this, and a shared one within milliseconds.
QUICK_LAUNCH_SECONDS = 0.0008
QUICK_LAUNCHES = 5  # in a row


def is_channels_last(case: Case, rank: int) -> bool:
    return rank == len(CHANNELS_LAST) and case.workload.startswith(CONVOLUTIONAL)


def wait_until_alone() -> None:
    """What a stopped process has queued still runs, and each launch waits for its turn."""
    quick = 0
    while quick < QUICK_LAUNCHES:
        time.sleep(0.001)
        start = time.perf_counter()
        torch.zeros(1, device="cuda").item()
        quick = quick + 1 if time.perf_counter() - start < QUICK_LAUNCH_SECONDS else 0


class OnGpu(Engine):
    def wait_until_alone(self) -> None:
        wait_until_alone()


class OnStream(OnGpu):
    def __init__(self) -> None:
        self.stream = torch.cuda.Stream()
        torch.cuda.set_stream(self.stream)

    def wait(self) -> None:
        torch.cuda.synchronize()

    def output(self) -> np.ndarray:
        torch.cuda.set_stream(self.stream)
        self.result.fill_(float("nan"))
        self.run()
        self.wait()
        return self.result.cpu().numpy()

    def time(self, runs: int) -> float:
        torch.cuda.set_stream(self.stream)
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        self.run()  # keeps the GPU busy while the batch's first run is queued
        start.record()
        for _ in range(runs):
            self.run()
        end.record()
        self.wait()
        return start.elapsed_time(end) / 1e3


class Pb(OnStream):
    def __init__(
        self, case: Case, setup: Setup, name: str = "pb", flags: Sequence[str] = ()
    ) -> None:
        super().__init__()
        major, minor = torch.cuda.get_device_capability()
        flags = ["--target", f"cuda:sm_{major}{minor}", *flags]
        order = ",".join(map(str, CHANNELS_LAST))
        self.inputs = []
        for port, array in case.load("input").items():
            tensor = torch.from_numpy(array).cuda()
            if is_channels_last(case, array.ndim):
                flags += ["--layout", f"{port}={order}"]
                tensor = tensor.permute(CHANNELS_LAST).contiguous()
            self.inputs.append(tensor)
        shape = np.load(case.tensor("reference"), mmap_mode="r").shape
        if is_channels_last(case, len(shape)):
            flags += ["--layout", f"output={order}"]

        self.context, self.compile_seconds = open_case(case, setup, name, flags)
        self.bound = BoundRun(self.context, self.inputs, self.stream.cuda_stream)
        (self.result,) = self.bound.outputs
        if is_channels_last(case, len(shape)):
            self.result = self.result.permute(CHANNELS_FIRST)
        torch.cuda.synchronize()

    def run(self) -> None:
        self.bound.enqueue()

    def wait(self) -> None:
        self.context.wait()
        super().wait()


class Replayed(OnStream):
    """A function of PyTorch tensors, as a CUDA graph."""

    def __init__(self, function: Callable[[], Any]) -> None:
        torch.cuda.synchronize()  # its tensors may have been made on another stream
        super().__init__()
        self.function = function  # the graph holds only addresses
        start = time.perf_counter()
        for _ in range(3):  # compiling, tuning and allocating must be over before the capture
            function()
        self.wait()
        self.compile_seconds = time.perf_counter() - start
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=self.stream):
            self.result = function()

    def run(self) -> None:
        self.graph.replay()


class Torch(Replayed):
    """Eager if `mode` is None, and otherwise compiled in that mode with frozen weights."""

    def __init__(self, case: Case, setup: Setup, mode: str | None) -> None:
        torch.backends.cudnn.benchmark = True
        torch._inductor.config.freezing = True
        module, self.inputs = export.build(case, "cuda")
        if is_channels_last(case, self.inputs[0].ndim):
            module = module.to(memory_format=torch.channels_last)
            self.inputs = (self.inputs[0].contiguous(memory_format=torch.channels_last),)
        compiled = torch.compile(module, mode=mode) if mode else module
        super().__init__(functools.partial(compiled, *self.inputs))
        self.compile_seconds = self.compile_seconds if mode else None


class Xla(OnGpu):
    """The image pipelines under jax.jit. Its stream is its own, so the host's clock times it."""

    def __init__(self, case: Case, setup: Setup) -> None:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax

        taps = workloads.Unsharp().taps.numpy()

        def unsharp(x: Any) -> Any:
            blur = x
            for shape in (1, 1, 1, -1), (1, 1, -1, 1):
                blur = jax.lax.conv(blur, taps.reshape(shape), (1, 1), "VALID", precision="highest")
            centre = x[..., 2:-2, 2:-2]
            return jax.numpy.where(abs(centre - blur) < 0.001, centre, centre * 4 - blur * 3)

        self.function = jax.jit({"harris": workloads.harris, "unsharp": unsharp}[case.workload])
        self.image = jax.device_put(case.load("input")["input0"], jax.devices("gpu")[0])
        self.compile_seconds = self.time(1)

    def run(self) -> None:
        self.result = self.function(self.image)

    def time(self, runs: int) -> float:
        return timing.on_host_clock(self.run, lambda: self.result.block_until_ready())(runs)


ENGINES: dict[str, Callable[[Case, Setup], Engine]] = {
    "pb": Pb,
    "tuned": functools.partial(Pb, name="tuned", flags=["--tune"]),
    "baseline": functools.partial(Pb, name="baseline"),
    "eager": functools.partial(Torch, mode=None),
    "compile": functools.partial(Torch, mode="default"),
    "autotune": functools.partial(Torch, mode="max-autotune-no-cudagraphs"),
    "xla": Xla,
}
