"""A case: one workload at one precision, and the folder that holds its export."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Case:
    workload: str
    precision: str  # "f32" or "f16"
    models: Path

    @property
    def folder(self) -> Path:
        return self.models / f"{self.workload}-{self.precision}"

    @property
    def model(self) -> Path:
        """Its inputs are input0, input1, ..., and then any state; its first output is "output"."""
        return self.folder / "model.onnx"

    def tensor(self, name: str) -> Path:
        """The file of an input, of "reference", or of "decoy": another input's reference."""
        return self.folder / f"{name}.npy"

    def load(self, kind: str) -> dict[str, np.ndarray]:
        """The tensors of one kind, "input" or "state", by name and in order."""
        count = len(list(self.folder.glob(f"{kind}*.npy")))
        names = [f"{kind}{number}" for number in range(count)]
        return {name: np.load(self.tensor(name)) for name in names}
