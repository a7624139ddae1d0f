"""Times the zoo of real models in pb and in ONNX Runtime, with checked results.

tests/onnx/zoo.py exports the models, as folders in the layout of ONNX's test cases. Both engines
get the sizes of a folder's first data set as fixed ones.
"""

import argparse
import statistics
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import check
import timing
from flags import parse_with_shared_flags
from report import Table
from sessions import BoundRun, onnx_runtime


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
    import pb

    inputs, sizes = read_inputs(case)
    model = case / "model.onnx"
    peer = onnx_runtime(model, arguments.threads, sizes)
    references = peer.run(None, inputs)

    context = pb.compile(model, dim=sizes).context("cpu", arguments.threads)
    bound = BoundRun(context, list(inputs.values()))
    bound.run()
    results = bound.plan.cut(bound.outputs)  # a size that depends on the data may be less
    error = float(np.max(list(map(check.relative_error, results, references))))
    runs: dict[str, timing.Run] = {"pb": bound.run, "peer": lambda: peer.run(None, inputs)}
    ours, theirs = timing.host_medians(runs, arguments.rounds).values()
    ratio = theirs / ours if error <= check.FLOAT32_LIMIT else None
    return {"model": case.name, "ms": [ours, theirs], "ratio": ratio, "error": error}


def main() -> int:
    parser = argparse.ArgumentParser(description="Times the zoo beside ONNX Runtime.")
    parser.add_argument("cases", nargs="+", type=Path, metavar="FOLDER")
    arguments = parse_with_shared_flags(parser, rounds=4, devices=["cpu"])

    table = Table(["model", "pb, ms", "onnxruntime, ms", "ratio", "error"], arguments)
    for case in arguments.cases:
        row = measure(case, arguments)
        ratio = f"{row['ratio']:.2f}" if row["ratio"] else "wrong"
        times = [f"{time:.4g}" for time in row["ms"]]
        table.add([case.name, *times, ratio, f"{row['error']:.1e}"], row)
    ratios = [row["ratio"] for row in table.records]
    if not all(ratios):
        return 1
    table.show(["geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}", ""])
    return 0


if __name__ == "__main__":
    sys.exit(main())
