"""A MiniLM with a symbolic batch and length: the user's file, or an export with random weights."""

import argparse
from pathlib import Path

import numpy as np

from case import Case
from sessions import onnx_runtime

Size = tuple[int, int]  # batch, length
Tensors = dict[str, np.ndarray]  # in the model's order

TYPICAL, LARGEST = (1, 128), (32, 512)
RANGE = (1, 1), TYPICAL, LARGEST
WIDTH, LAYERS, VOCABULARY = 384, 6, 30522


def export(path: Path) -> None:
    import torch

    import workloads

    class AnyLength(workloads.Encoder):
        def forward(self, ids: torch.Tensor) -> torch.Tensor:
            return self.layers(self.norm(self.words(ids) + self.positions[: ids.shape[1]]))

    torch.manual_seed(0)
    module = AnyLength(WIDTH, LAYERS).eval()
    module.positions = torch.nn.Parameter(torch.randn(LARGEST[1], WIDTH))
    batch = torch.export.Dim("batch", max=LARGEST[0])
    length = torch.export.Dim("length", max=LARGEST[1])
    ids = torch.zeros(2, 9, dtype=torch.int64)  # the exporter would take a size of 1 as fixed
    options = {"dynamic_shapes": [{0: batch, 1: length}], "opset_version": 20, "verbose": False}
    torch.onnx.export(module, (ids,), **options).save(path)


class Encoder:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.case = Case("dynamic", "f32", arguments.models, arguments.model)
        self.case.folder.mkdir(parents=True, exist_ok=True)
        if not arguments.model:
            export(self.case.model)
        self.session = onnx_runtime(self.case.model, threads=0)
        self.inputs = self.session.get_inputs()

    def dims(self, *sizes: Size) -> list[str]:
        """The values of the option dim, for one size or the smallest, typical and largest."""
        axes = enumerate(self.inputs[0].shape)
        return [f"{name}={':'.join(str(size[axis]) for size in sizes)}" for axis, name in axes]

    def draw_inputs(self, size: Size, seed: int) -> Tensors:
        ids = np.random.default_rng(seed).integers(VOCABULARY, size=size)
        fixed = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return {port.name: fixed.get(port.name, ids) for port in self.inputs}

    def reference(self, inputs: Tensors) -> np.ndarray:
        return self.session.run(None, inputs)[0]
