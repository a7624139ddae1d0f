"""Times the zoo of real models in pb and in ONNX Runtime, with checked results.

tests/onnx/zoo.py exports the models, as folders in the layout of ONNX's test cases. Both engines
get the sizes of a folder's first data set as fixed ones.
"""

import argparse
import functools
import statistics
import sys
from pathlib import Path
from typing import Any

import numpy as np

import check
import libpb
import onnx
from engine import Setup
from flags import parse_with_shared_flags, positive, write_json
from report import Table
from sessions import PbSession, Run, onnx_runtime, time_in_turns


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


def measure(case: Path, arguments: argparse.Namespace) -> dict[str, Any]:
    inputs, sizes = read_inputs(case)
    artifact = arguments.models / "zoo.pbart"
    flags = [word for name, size in sizes.items() for word in ("--dim", f"{name}={size}")]
    libpb.command(arguments.build, "compile", case / "model.onnx", "-o", artifact, *flags)
    peer = onnx_runtime(case / "model.onnx", arguments.threads, sizes)
    references = peer.run(None, inputs)

    setup = Setup("cpu", arguments.threads, arguments.build)
    types = [reference.dtype for reference in references]
    session = PbSession(libpb.Program(arguments.build, artifact), setup, types)
    session.bind(inputs)
    session.run()
    error = float(np.max(list(map(check.relative_error, session.results(), references))))
    runs: list[Run] = [session.run, functools.partial(peer.run, None, inputs)]
    ours, theirs = time_in_turns(runs, arguments.rounds)
    ratio = theirs / ours if error <= check.FLOAT32_LIMIT else None
    return {"model": case.name, "ms": [ours, theirs], "ratio": ratio, "error": error}


def main() -> int:
    parser = argparse.ArgumentParser(description="Times the zoo beside ONNX Runtime.")
    parser.add_argument("cases", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--rounds", type=positive, default=4, help="turns that each is timed in")
    arguments = parse_with_shared_flags(parser, needs=["pb", "libpb.so"], devices=["cpu"])
    arguments.models.mkdir(parents=True, exist_ok=True)

    table = Table(["model", "pb, ms", "onnxruntime, ms", "ratio", "error"])
    print(table.header(), flush=True)
    rows = []
    for case in arguments.cases:
        rows.append(row := measure(case, arguments))
        ratio = f"{row['ratio']:.2f}" if row["ratio"] else "wrong"
        times = [f"{time:.4g}" for time in row["ms"]]
        print(table.line([case.name, *times, ratio, f"{row['error']:.1e}"]), flush=True)
        write_json(arguments, rows)
    if not all(row["ratio"] for row in rows):
        return 1
    mean = statistics.geometric_mean(row["ratio"] for row in rows)
    print(table.line(["geometric mean", "", "", f"{mean:.2f}", ""]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
