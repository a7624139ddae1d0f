"""Times the zoo of real models in pb and in ONNX Runtime, with checked results.

A name is one of the applications of published models in tests/onnx/zoo_published.py; with no
argument, all are timed. They are called as users call them, from Python, and pb compiles each with
an empty cache. A folder is one that tests/onnx/zoo.py has exported, in the layout of ONNX's test
cases. Both engines get the sizes of its first data set as fixed ones.
"""

import argparse
import os
import statistics
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

import check
import timing
from flags import parse_with_shared_flags
from report import Table
from sessions import BoundRun, onnx_runtime


class Contest(NamedTuple):
    ours: timing.Run
    theirs: timing.Run
    error: float
    limit: float
    compile_seconds: float


def cpu_seconds() -> float:
    """Of this process, and of the compilers that it has waited for."""
    return sum(os.times()[:4])


def read_inputs(case: Path) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """The tensors, and the size that they give each symbolic dimension."""
    inputs, sizes = {}, {}
    ports = onnx.load(case / "model.onnx", load_external_data=False).graph.input
    for number, port in enumerate(ports):
        tensor = onnx.load_tensor(case / "test_data_set_0" / f"input_{number}.pb")
        inputs[port.name] = onnx.numpy_helper.to_array(tensor)
        for axis, size in zip(port.type.tensor_type.shape.dim, tensor.dims, strict=True):
            if axis.dim_param:
                sizes[axis.dim_param] = size
    return inputs, sizes


def exported(case: Path, threads: int) -> Contest:
    import pb

    inputs, sizes = read_inputs(case)
    model = case / "model.onnx"
    peer = onnx_runtime(model, threads, sizes)
    start = cpu_seconds()
    context = pb.compile(model, dim=sizes, cache="off").context("cpu", threads)
    seconds = cpu_seconds() - start
    bound = BoundRun(context, list(inputs.values()))
    bound.run()
    results = context(*inputs.values())
    results = results if isinstance(results, tuple) else (results,)
    error = float(np.max(list(map(check.relative_error, results, peer.run(None, inputs)))))
    return Contest(bound.run, lambda: peer.run(None, inputs), error, check.FLOAT32_LIMIT, seconds)


def published(application: Any, threads: int) -> Contest:
    from zoo_sessions import PbSession, PeerSession

    seconds = []

    def compiled(model: Path) -> PbSession:
        start = cpu_seconds()
        session = PbSession(model, threads, cache="off", **application.options)
        seconds.append(cpu_seconds() - start)
        return session

    ours = application.start(compiled)
    theirs = application.start(lambda model: PeerSession(onnx_runtime(model, threads)))
    error = application.error(ours(), theirs())
    return Contest(ours, theirs, error, application.limit, max(seconds))


def main() -> int:
    parser = argparse.ArgumentParser(description="Times the zoo beside ONNX Runtime.")
    parser.add_argument("cases", nargs="*", metavar="NAME|FOLDER")
    arguments = parse_with_shared_flags(parser, rounds=4, devices=["cpu"])
    os.environ.setdefault("PB_MODELS", str(arguments.models))
    sys.path.append(str(Path(__file__).parents[1] / "tests/onnx"))
    from zoo_published import APPLICATIONS

    for case in arguments.cases:
        if case not in APPLICATIONS and not Path(case).is_dir():
            parser.error(f"{case} is neither a folder nor one of {', '.join(APPLICATIONS)}")

    titles = ["model", "pb, ms", "onnxruntime, ms", "ratio", "error", "compile, CPU s"]
    table = Table(titles, arguments, width=22)
    for case in arguments.cases or APPLICATIONS:
        if case in APPLICATIONS:
            contest = published(APPLICATIONS[case], arguments.threads)
        else:
            contest = exported(Path(case), arguments.threads)
        runs = {"pb": contest.ours, "peer": contest.theirs}
        ours, theirs = timing.host_medians(runs, arguments.rounds).values()
        ratio = theirs / ours if contest.error <= contest.limit else None
        name, error, seconds = Path(case).name, contest.error, contest.compile_seconds
        cells = [name, f"{ours:.4g}", f"{theirs:.4g}", f"{ratio:.2f}" if ratio else "wrong"]
        row = {"model": name, "ms": [ours, theirs], "ratio": ratio, "error": error}
        table.add([*cells, f"{error:.1e}", f"{seconds:.1f}"], row | {"compile_seconds": seconds})
    ratios = [row["ratio"] for row in table.records]
    if not all(ratios):
        return 1
    table.show(["geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}", "", ""])
    return 0


if __name__ == "__main__":
    sys.exit(main())
