"""Times PyTorch functions under pb.jit beside PyTorch itself, for everyday.py and sweep.py.

A workload's engines share a process, and take turns in it while all other processes are stopped.
"""

import argparse
import copy
import fnmatch
import functools
import importlib
import queue
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import torch

import cuda_engines
import timing
from case import Case
from check import Score
from engine import Setup
from flags import CORES, parse_with_shared_flags, positive
from report import Result, Row
from sessions import use_build
from worker import Pool, WorkerError

ROUND_TIMEOUT = 60  # seconds; all else waits meanwhile


class Call(torch.nn.Module):
    """A function of some modules, and then of its inputs."""

    def __init__(self, function: Callable[..., Any], *modules: torch.nn.Module) -> None:
        super().__init__()
        self.function, self.parts = function, torch.nn.ModuleList(modules)

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(*self.parts, *inputs)


Made = tuple[torch.nn.Module, Sequence[torch.Tensor]]  # random, and on the default device
Input = tuple[int, ...] | Callable[[], torch.Tensor]  # a shape stands for normal numbers


def of(function: Callable[..., Any], *inputs: Input) -> Callable[[], Made]:
    return lambda: (Call(function), [x() if callable(x) else torch.randn(x) for x in inputs])


class Workload(NamedTuple):
    make: Callable[[], Made]
    is_half: bool = False  # it is then cast to float16
    waits: bool = False  # for a size that depends on data, so that no CUDA graph can hold it


def _cast(inputs: Sequence[torch.Tensor], type: torch.dtype) -> list[torch.Tensor]:
    return [x.to(type, copy=True) if x.is_floating_point() else x.clone() for x in inputs]


def _distance(output: torch.Tensor, reference: torch.Tensor) -> float:
    if output.shape != reference.shape:
        return float("inf")
    return float((output.double() - reference).norm() / reference.norm())


class _Judge:
    """Holds the reference, which is one precision higher, and scores outputs as check.py does."""

    def __init__(self, workload: Workload, module: torch.nn.Module, inputs: Sequence[Any]) -> None:
        type = torch.float32 if workload.is_half else torch.float64
        precise = copy.deepcopy(module).to(type)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            self.reference = precise(*_cast(inputs, type)).double()
            decoy = precise(*_cast(workload.make()[1], type))
        self.nearest_wrong = min(_distance(decoy, self.reference), 1)  # which zeros score

    def score(self, output: torch.Tensor) -> Score:
        return Score(_distance(output, self.reference), self.nearest_wrong)


def _gpu_timer(run: timing.Run, waits: bool) -> timing.Timer:
    if waits:
        return timing.on_host_clock(run, torch.cuda.synchronize)
    return cuda_engines.Replayed(run).time


class _Duel:
    """One workload's engines, compiled and checked."""

    def __init__(self, workload: Workload, engines: Sequence[str], setup: Setup) -> None:
        import pb

        torch.manual_seed(0)
        with torch.device(setup.device):
            module, inputs = workload.make()
            module.eval()
            if workload.is_half:
                module, inputs = module.half(), _cast(inputs, torch.float16)
            judge = _Judge(workload, module, inputs)
        compilers: dict[str, Callable[[Any], Any]] = {
            "pb": functools.partial(pb.jit, freeze=True, threads=setup.threads),
            "eager": lambda same: same,
            "compile": lambda given: torch.compile(copy.deepcopy(given)),
        }
        self.results, self.timers = {name: Result() for name in engines}, {}
        for name, result in self.results.items():
            run = functools.partial(compilers[name](module), *inputs)
            start = time.perf_counter()
            output = run()
            result.compile_seconds = time.perf_counter() - start
            # In float32 a peer runs as people run it, though it may then round to TF32.
            result.score = judge.score(output) if name == "pb" or workload.is_half else None
            is_gpu = setup.device == "cuda"
            self.timers[name] = (
                _gpu_timer(run, workload.waits) if is_gpu else timing.on_host_clock(run)
            )


_current: list[_Duel] = []  # a worker's


def prepare(table: str, name: str, engines: Sequence[str], setup: Setup) -> bool:
    """Gives whether the workload is in float16."""
    use_build(setup.build)
    torch.set_grad_enabled(False)
    torch.set_num_threads(setup.threads)
    torch.backends.cudnn.benchmark = True
    torch._inductor.config.freezing = True
    workload: Workload = importlib.import_module(table).workloads(setup.device)[name]
    _current.clear()
    torch.compiler.reset()
    _current.append(_Duel(workload, engines, setup))
    return workload.is_half


def measure(device: str, rounds: int, pace: timing.Pace) -> dict[str, Result]:
    duel = _current.pop()
    if device == "cuda":
        cuda_engines.wait_until_alone()
    for name, samples in timing.in_turns(duel.timers, rounds, pace).items():
        duel.results[name].samples = samples
    return duel.results


def hold(
    table: str, engines: Sequence[str], pace: timing.Pace, arguments: argparse.Namespace
) -> Iterator[Row]:
    """The rows of `arguments.workloads`, as they end. `table` is the module that defines them."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers end too
    setup = Setup(arguments.device, arguments.threads, arguments.build)
    logs = arguments.models / "logs"
    logs.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(arguments.jobs) as threads, Pool() as pool:
        idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for number in range(arguments.jobs):
            idle.put(pool.start(logs / f"{table}-{number}.log"))

        def row_of(name: str) -> Row:
            worker, is_half = idle.get(), False
            try:
                timeout = arguments.timeout
                is_half = worker.call(
                    "apply", prepare, table, name, engines, setup, timeout=timeout
                )
                with pool.alone(worker):
                    given = measure, setup.device, arguments.rounds, pace
                    results = worker.call("apply", *given, timeout=ROUND_TIMEOUT)
            except WorkerError as error:  # which may have left its GPU context unusable
                results = {"pb": Result(complaint=str(error))}
                pool.stop(worker)
                worker = pool.start(worker.log)
            idle.put(worker)
            return Row(Case(name, "f16" if is_half else "f32", arguments.models), results)

        yield from threads.map(row_of, arguments.workloads)


def parse_arguments(parser: argparse.ArgumentParser, table: str, rounds: int) -> argparse.Namespace:
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help="shell patterns; default: all")
    add("--jobs", type=positive, default=CORES, help="workloads that are prepared at once")
    add("--timeout", type=positive, default=300, help="seconds to prepare one")
    arguments = parse_with_shared_flags(parser, rounds)
    known = list(importlib.import_module(table).workloads(arguments.device))
    patterns = arguments.workloads or ["*"]
    for pattern in patterns:
        if not fnmatch.filter(known, pattern):
            parser.error(f"no workload matches {pattern}")
    arguments.workloads = [
        name for name in known if any(fnmatch.fnmatch(name, p) for p in patterns)
    ]
    return arguments
