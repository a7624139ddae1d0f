"""Test cases in ONNX's layout: model.onnx, data.json, and test_data_set_N/{input,output}_N.pb."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

Run = Callable[[list[np.ndarray]], Sequence[np.ndarray]]


def notes(case: Path) -> dict[str, Any]:
    return dict(json.loads((case / "data.json").read_text()))


def read_tensors(data_set: Path, role: str) -> list[np.ndarray]:
    count = len(list(data_set.glob(f"{role}_*.pb")))
    paths = [data_set / f"{role}_{number}.pb" for number in range(count)]
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def write_data_set(case: Path, number: int, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    data_set = case / f"test_data_set_{number}"
    data_set.mkdir()
    for role, values in (("input", inputs), ("output", outputs)):
        for position, value in enumerate(values):
            is_proto = isinstance(value, onnx.TensorProto)
            tensor = value if is_proto else onnx.numpy_helper.from_array(np.asarray(value))
            onnx.save_tensor(tensor, data_set / f"{role}_{position}.pb")


@contextlib.contextmanager
def finished_as(path: Path) -> Iterator[Path]:
    """A folder to fill, which gets its name only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = Path(tempfile.mkdtemp(dir=path.parent))
    try:
        yield unfinished
        if not path.exists():  # another process may have been quicker
            unfinished.rename(path)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)


def assert_same(
    actual: Sequence[np.ndarray], expected: Sequence[np.ndarray], rtol: float, atol: float
) -> None:
    """Types, shapes and integers must be equal."""
    assert [(x.dtype, x.shape) for x in actual] == [(x.dtype, x.shape) for x in expected]
    for number, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        if theirs.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs, err_msg=f"output {number}")
        else:
            # ONNX's own runner allows two steps of bfloat16, which are coarser than its tolerance.
            relative = max(rtol, 2**-6) if theirs.dtype.name == "bfloat16" else rtol
            wide = ours.astype(np.float64), theirs.astype(np.float64)
            np.testing.assert_allclose(*wide, relative, atol, err_msg=f"output {number}")


def check(case: Path, run: Run) -> None:
    tolerances = notes(case)
    data_sets = sorted(case.glob("test_data_set_*"))
    assert data_sets
    for data_set in data_sets:
        actual = run(read_tensors(data_set, "input"))
        assert_same(
            actual, read_tensors(data_set, "output"), tolerances["rtol"], tolerances["atol"]
        )


def onnx_runtime(model: Path) -> Any:
    """A session of the peer that pb is compared with."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def peer(case: Path) -> Run:
    session = onnx_runtime(case / "model.onnx")
    names = [port.name for port in session.get_inputs()]
    return lambda inputs: list(session.run(None, dict(zip(names, inputs, strict=True))))
