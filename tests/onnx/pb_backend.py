"""pb as an `onnx.backend`: `pb_backend.prepare(model).run(inputs)`.

A model is compiled at its first run. Where pb says that an input determines a shape or an axis,
that input is bound as a constant, and the model is compiled again when its value changes. No other
input is ever bound.
"""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep

from engines import DEVICE, Engine, Refusal, Tensors

NEEDS_CONSTANTS = "depends on the input"


class PreparedModel(BackendRep):
    def __init__(self, model: onnx.ModelProto | Path) -> None:
        if isinstance(model, Path):
            self.path = model
        else:
            self.folder = tempfile.TemporaryDirectory()
            self.path = Path(self.folder.name) / "model.onnx"
            onnx.save(model, self.path)
        graph = onnx.load(self.path, load_external_data=False).graph
        weights = {tensor.name for tensor in graph.initializer}
        self.inputs = [port for port in graph.input if port.name not in weights]
        self.bound: list[str] = []
        self.compiled_for: object = None

    def compile(self, given: Tensors) -> None:
        constants = {name: given[name] for name in self.bound}
        settings = [
            ("shape", f"{port.name}={'x'.join(map(str, given[port.name].shape))}")
            for port in self.inputs
            if not port.type.tensor_type.HasField("shape")
        ]
        wanted = settings, [(name, x.shape, x.tobytes()) for name, x in constants.items()]
        if wanted != self.compiled_for:
            self.engine = Engine(self.path, settings, constants)
            self.compiled_for = wanted

    def run(self, inputs: Sequence[Any] | Mapping[str, Any], **_: Any) -> tuple[np.ndarray, ...]:
        if not isinstance(inputs, Mapping):
            inputs = {port.name: value for port, value in zip(self.inputs, inputs, strict=True)}
        given = {name: np.asarray(value) for name, value in inputs.items()}
        while True:
            try:
                self.compile(given)
                return tuple(self.engine.run(given))
            except Refusal as refusal:
                named = str(refusal).partition(NEEDS_CONSTANTS)[2]
                needed = [name for name in given if f"'{name}'" in named and name not in self.bound]
                if not needed:
                    raise
                self.bound += needed


class PbBackend(Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto | Path, device: str = "CPU", **_: Any) -> PreparedModel:
        return PreparedModel(model)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.lower().partition(":")[0] == DEVICE.partition(":")[0]


prepare = PbBackend.prepare
run_model = PbBackend.run_model
supports_device = PbBackend.supports_device
