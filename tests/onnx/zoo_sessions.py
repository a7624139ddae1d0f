"""One way to run a model in pb, through its Python package, and in ONNX Runtime."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

import folders


class Session(Protocol):
    inputs: list[str]

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """Inputs that the model does not take are ignored."""

    def reset(self) -> None: ...


Open = Callable[[Path], Session]


class PbSession:
    def __init__(self, model: Path, threads: int = 0, **options: Any) -> None:
        import pb

        program = pb.compile(model, progress=False, **options)
        self.context = program.context("cpu", threads)
        self.inputs = [port.name for port in program.inputs]
        self.outputs = [port.name for port in program.outputs]

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> dict[str, Any]:
        outputs = self.context(*[inputs[name] for name in self.inputs])
        return dict(zip(self.outputs, outputs if len(self.outputs) > 1 else [outputs], strict=True))

    def reset(self) -> None:
        self.context.variables.reset()


class PeerSession:
    def __init__(self, session: Any) -> None:
        self.session = session
        self.inputs = [port.name for port in session.get_inputs()]
        self.outputs = [port.name for port in session.get_outputs()]

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> dict[str, Any]:
        outputs = self.session.run(None, {name: inputs[name] for name in self.inputs})
        return dict(zip(self.outputs, outputs, strict=True))

    def reset(self) -> None:
        """ONNX Runtime keeps no state."""


def peer(model: Path) -> Session:
    return PeerSession(folders.onnx_runtime(model))
