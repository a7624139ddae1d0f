"""A case: one workload at one precision, and the folder that holds its export."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Case:
    workload: str
    precision: str  # "f32", "f16" or "bf16"
    models: Path
    other_model: Path | None = None  # in place of the export, such as its quantised form
    has_int4_weights: bool = False  # its matrices are floats that 4 bits hold exactly

    @property
    def folder(self) -> Path:
        suffix = "-int4" if self.has_int4_weights else ""
        return self.models / f"{self.workload}-{self.precision}{suffix}"

    @property
    def model(self) -> Path:
        """Its inputs are input0, input1, ..., and then any state; its first output is "output"."""
        return self.other_model or self.folder / "model.onnx"

    def artifact(self, engine: str) -> Path:
        return self.folder / f"{engine}.pbart"

    def tensor(self, name: str) -> Path:
        """The file of an input, of "reference", or of "decoy": another input's reference."""
        return self.folder / f"{name}.npy"

    def names(self, kind: str) -> list[str]:
        """The model's inputs of one kind, "input" or "state", in order."""
        count = len(list(self.folder.glob(f"{kind}*.npy")))
        return [f"{kind}{number}" for number in range(count)]

    def load(self, kind: str) -> dict[str, np.ndarray]:
        return {name: np.load(self.tensor(name)) for name in self.names(kind)}
