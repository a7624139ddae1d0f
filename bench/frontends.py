"""Times the Python package: what a call costs, JAX and TensorFlow models beside XLA, and PyTorch
models beside the same ones from ONNX. Every result is checked first."""

import argparse
import functools
import statistics
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import check
import suite
import timing
from case import Case
from engine import Setup, engines_for
from flags import parse_with_shared_flags
from report import Table

Run = Callable[[], Any]


def calls(arguments: argparse.Namespace) -> Iterator[list[str]]:
    import jax
    import torch

    import pb

    def function(x: Any) -> Any:
        return x * 2 + 1

    ones = np.ones((4, 4), np.float32)
    tensor, array = torch.from_numpy(ones), jax.device_put(ones, jax.devices("cpu")[0])
    program, with_xla = pb.export(function, tensor), jax.jit(function)
    runs: dict[str, Run] = {
        "program, NumPy": functools.partial(program, ones),
        "program, PyTorch": functools.partial(program, tensor),
        "pb.jit, PyTorch": functools.partial(pb.jit(function), tensor),
        "pb.jit, JAX": functools.partial(pb.jit(function), array),
        "frozen, PyTorch": functools.partial(pb.jit(function, freeze=True), tensor),
        "jax.jit": lambda: with_xla(array).block_until_ready(),
    }
    try:
        import tensorflow as tf
    except ImportError:
        print("TensorFlow is not installed, and so is not timed", file=sys.stderr)
    else:
        runs["pb.jit, TensorFlow"] = functools.partial(pb.jit(function), tf.constant(ones))
        runs["tf.function"] = functools.partial(tf.function(function), tf.constant(ones))
    for name, run in runs.items():
        check.require_close(name, run(), function(ones))
    yield ["a call of", "median, µs", "least, µs"]
    timers = {name: timing.on_host_clock(run) for name, run in runs.items()}
    for name, times in timing.in_turns(timers, arguments.rounds, timing.PACES["cpu"]).items():
        yield [name, f"{1e3 * statistics.median(times):.1f}", f"{1e3 * min(times):.1f}"]


def xla(arguments: argparse.Namespace) -> Iterator[list[str]]:
    """To XLA too, captured JAX arrays are constants. It reads Keras's variables on each call."""
    import jax
    import tensorflow as tf

    import jax_models
    import keras_models
    import pb

    with_tensorflow = functools.partial(tf.function, jit_compile=True)
    models: dict[str, tuple[Callable[[], Any], Callable[..., Any]]] = {
        "flax-cnn": (jax_models.cnn, jax.jit),
        "flax-transformer": (jax_models.transformer, jax.jit),
        "keras-cnn": (keras_models.cnn, with_tensorflow),
        "keras-lstm": (keras_models.lstm, with_tensorflow),
    }
    yield ["model", "pb.jit, ms", "frozen, ms", "XLA, ms", "ratio", "frozen ratio"]
    ratios = []
    for name, (build, compile_with_xla) in models.items():
        function, x = build()
        compiled = pb.jit(function), pb.jit(function, freeze=True), compile_with_xla(function)
        runs = [lambda each=each, x=x: np.asarray(each(x)) for each in compiled]
        for run in runs[:2]:
            check.require_close(name, run(), runs[2]())
        named = dict(zip(("jit", "frozen", "xla"), runs, strict=True))
        *ours, theirs = timing.host_medians(named, arguments.rounds).values()
        ratios.append([theirs / spent for spent in ours])
        yield [name, *(f"{n:.3g}" for n in (*ours, theirs)), *(f"{n:.2f}" for n in ratios[-1])]
    means = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
    yield ["geometric mean", "", "", "", *(f"{mean:.2f}" for mean in means)]


def pytorch_runs(case: Case, setup: Setup) -> dict[str, Run]:
    """Frozen, on the tensors and in the layout that the ONNX model gets."""
    import torch

    import cuda_engines
    import export
    import pb
    from pb.frontends.torch import backend

    export.export(case)
    onnx = engines_for(setup.device).Pb(case, setup)
    module, inputs = export.build(case, setup.device)
    if setup.device == "cuda" and cuda_engines.is_channels_last(case, inputs[0].ndim):
        inputs = (inputs[0].contiguous(memory_format=torch.channels_last),)
    options: dict[str, Any] = {"freeze": True, "threads": setup.threads}
    torch._dynamo.reset()
    compiled = {
        "jit": pb.jit(module, **options),
        "compile": torch.compile(module, backend=backend.compile, options=options, fullgraph=True),
    }
    unguarded = options | {"guard_filter_fn": torch.compiler.skip_guard_on_all_nn_modules_unsafe}
    another = functools.partial(backend.compile)  # with the same one, Dynamo would reuse its guards
    compiled["unguarded"] = torch.compile(
        module, backend=another, options=unguarded, fullgraph=True
    )
    reference = np.load(case.tensor("reference"))
    limit = max(check.FLOAT32_LIMIT, 2 * check.relative_error(onnx.output(), reference))
    runs: dict[str, Run] = {name: functools.partial(f, *inputs) for name, f in compiled.items()}
    for name, run in runs.items():
        check.require_close(f"{case.workload}, {name}", run().cpu(), reference, limit)
    if setup.device == "cuda":  # without Dynamo's guards, as the benchmark's peers are timed
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=onnx.stream):
            runs["compile"]()
        graph.programs = compiled  # the graph holds only their addresses
        runs["replayed"] = graph.replay
    return {"onnx": onnx.run, **runs}


def pytorch(arguments: argparse.Namespace) -> Iterator[list[str]]:
    import torch

    setup = Setup(arguments.device, arguments.threads, arguments.build)
    is_gpu = setup.device == "cuda"
    yield ["workload", "ONNX, ms", "pb.jit", "torch.compile", "unguarded", *["replayed"] * is_gpu]
    wait = torch.cuda.synchronize if is_gpu else None
    for workload in arguments.workloads:
        case = Case(workload, suite.precision(workload, setup.device), arguments.models)
        runs = pytorch_runs(case, setup)
        first, *others = timing.host_medians(runs, arguments.rounds, wait).values()
        yield [workload, f"{first:.3g}", *(f"{spent / first:.2f}x" for spent in others)]


def main() -> None:
    tables = {"calls": calls, "xla": xla, "pytorch": pytorch}
    parser = argparse.ArgumentParser(description="Times the Python package.")
    parser.add_argument("table", choices=tables)
    usual = ["resnet50-b1", "bert-b1", "vit-b1"]
    parser.add_argument("workloads", nargs="*", default=usual, help="for the table pytorch")
    arguments = parse_with_shared_flags(parser, rounds=9)

    rows = tables[arguments.table](arguments)
    table = Table(next(rows), arguments)
    for row in rows:
        table.add(row)


if __name__ == "__main__":
    main()
