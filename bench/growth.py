"""How the time and memory of importing and compiling grow with a model's nodes.

    python bench/growth.py [--target T] [--nodes 10000 100000] [FORM...]

Each form repeats a few kernels, so this times pb and not the C compiler.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_graph, make_model, make_node, make_tensor_value_info

from flags import parse_with_shared_flags, positive
from report import Table
from sessions import cost_of

WIDTH = 16


def chain(steps: int) -> Iterator[Any]:
    """Elementwise ops, each on the one before."""
    for i in range(steps):
        yield make_node(("Sin", "Neg")[i % 2], [f"x{i}"], [f"x{i + 1}"])


def layers(steps: int) -> Iterator[Any]:
    """Residual layers, each with weights of its own."""
    for i in range(steps // 4):
        yield make_node("MatMul", [f"x{i}", f"w{i}"], [f"a{i}"])
        yield make_node("Relu", [f"a{i}"], [f"b{i}"])
        yield make_node("Add", [f"b{i}", f"x{i}"], [f"c{i}"])
        yield make_node("Softmax", [f"c{i}"], [f"x{i + 1}"])


def skips(steps: int) -> Iterator[Any]:
    """Products whose results are all alive at once, and are then used from last to first."""
    count = steps // 3
    for i in range(count):
        yield make_node("MatMul", [f"w{i}", f"x{i}"], [f"x{i + 1}"])
    for i in range(count, 0, -1):
        yield make_node("Mul", [f"s{i + 1}" if i < count else "x0", f"x{i}"], [f"t{i}"])
        yield make_node("Softmax", [f"t{i}"], [f"s{i}"])


FORMS = {"chain": chain, "layers": layers, "skips": skips}


def write_model(form: str, count: int, path: Path) -> None:
    nodes, random = list(FORMS[form](count)), np.random.default_rng(0)
    names = [name for node in nodes for name in node.input if name[0] == "w"]
    weights = [
        onnx.numpy_helper.from_array(random.standard_normal((WIDTH, WIDTH), np.float32) / 4, name)
        for name in names
    ]
    x, y = (
        make_tensor_value_info(name, onnx.TensorProto.FLOAT, [WIDTH, WIDTH])
        for name in ("x0", nodes[-1].output[0])
    )
    onnx.save(make_model(make_graph(nodes, form, [x], [y], weights)), path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Times the compiling of ever larger models.")
    parser.add_argument("forms", nargs="*", metavar="FORM", help=", ".join(FORMS))
    parser.add_argument("--nodes", nargs="+", type=positive, default=[10_000, 100_000])
    parser.add_argument("--target", default="cpu")
    arguments = parse_with_shared_flags(parser, rounds=None)
    pb, target = arguments.build / "pb", f"--target={arguments.target}"
    table = Table(
        ["form", "nodes", "import, s", "import, MB", "compile, s", "compile, MB"], arguments
    )
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.onnx")
        for form in arguments.forms or FORMS:
            for count in arguments.nodes:
                write_model(form, count, model)
                reading = cost_of(pb, "inspect", model)
                whole = cost_of(pb, "compile", model, "-o", os.devnull, target)
                table.add([form, f"{count:,}", *(f"{n:.2f}" for n in (*reading, *whole))])


if __name__ == "__main__":
    main()
