"""Models of one node, to compare with ONNX Runtime."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import folders
from engines import Compiled, Interpreted

MICROSOFT, ML = "com.microsoft", "ai.onnx.ml"
RANDOM = np.random.default_rng(0)


def start_again() -> None:
    """So that a module's cases do not depend on the modules before it."""
    RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state


def floats(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


def positive(*shape: int) -> np.ndarray:
    return np.asarray(RANDOM.uniform(0.01, 0.05, shape), np.float32)


def integers(kind: Any, low: int, high: int, *shape: int) -> np.ndarray:
    return np.asarray(RANDOM.integers(low, high, shape), kind)


@dataclass
class Fixed:
    """An initializer, where a bare array is an input."""

    array: np.ndarray


class Node:
    """`outputs` is their number, or their names. A tolerance is both relative and absolute."""

    def __init__(
        self,
        op: str,
        *inputs: np.ndarray | Fixed | None,
        outputs: int | list[str] = 1,
        opset: int = 21,
        tolerance: float = 2e-5,
        **attributes: Any,
    ) -> None:
        self.domain, _, self.op = op.rpartition(".")
        self.inputs, self.opset, self.tolerance = inputs, opset, tolerance
        self.outputs = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
        self.attributes = attributes

    @property
    def given(self) -> dict[str, np.ndarray]:
        return {
            f"x{i}": np.asarray(x)
            for i, x in enumerate(self.inputs)
            if x is not None and not isinstance(x, Fixed)
        }

    def save(self, folder: Path, *, is_symbolic: bool = False) -> Path:
        """If it is symbolic, so are the first input's rows."""
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.inputs)]
        node = onnx.helper.make_node(
            self.op, names, self.outputs, domain=self.domain, **self.attributes
        )
        ports = [
            onnx.helper.make_tensor_value_info(
                name,
                onnx.helper.np_dtype_to_tensor_dtype(x.dtype),
                ["batch", *x.shape[1:]] if is_symbolic and name == "x0" else x.shape,
            )
            for name, x in self.given.items()
        ]
        results = [onnx.helper.make_empty_tensor_value_info(name) for name in self.outputs if name]
        if "scores" in self.outputs:  # whose type ONNX Runtime cannot infer
            results[-1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        weights = [
            onnx.numpy_helper.from_array(np.asarray(x.array), name)
            for name, x in zip(names, self.inputs, strict=True)
            if isinstance(x, Fixed)
        ]
        versions = {"": self.opset, MICROSOFT: 1, ML: 5 if self.op == "TreeEnsemble" else 4}
        model = onnx.helper.make_model(
            onnx.helper.make_graph([node], "model", ports, results, weights),
            ir_version=10,
            opset_imports=[onnx.helper.make_opsetid(*each) for each in versions.items()],
        )
        onnx.save(model, folder / "node.onnx")
        return folder / "node.onnx"

    def expected(self, folder: Path) -> list[np.ndarray]:
        return list(folders.onnx_runtime(self.save(folder)).run(None, self.given))

    def check(self, folder: Path, expected: list[np.ndarray] | None = None) -> None:
        """On the interpreter, which is quick enough for every variant of an op."""
        expected = expected or self.expected(folder)
        actual = Interpreted(self.save(folder)).run(self.given)
        folders.assert_same(actual, expected, self.tolerance, self.tolerance)

    def check_compiled(self, folder: Path) -> Compiled:
        expected = self.expected(folder)
        engine = Compiled(self.save(folder, is_symbolic=True))
        folders.assert_same(engine.run(self.given), expected, self.tolerance, self.tolerance)
        return engine
