"""Writes out the node tests of the installed `onnx` package that have plain numeric tensors.

The package computes them when it is imported, which is slow, so they are kept under PB_MODELS. The
notes of each say whether ONNX Runtime passes it.
"""

import json
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import onnx

import folders
from engines import MODELS, TYPES

PLAIN_TYPES = {onnx.helper.np_dtype_to_tensor_dtype(dtype) for dtype in TYPES}


def is_plain(model: onnx.ModelProto) -> bool:
    ports = [*model.graph.input, *model.graph.output]
    return all(port.type.tensor_type.elem_type in PLAIN_TYPES for port in ports)


def passes_onnx_runtime(case: Path) -> bool:
    try:
        folders.check(case, folders.peer(case))
    except Exception:
        return False
    return True


def write_case(case: Path, test: Any) -> None:
    case.mkdir()
    onnx.save(test.model, case / "model.onnx")
    for number, (inputs, outputs) in enumerate(test.data_sets):
        folders.write_data_set(case, number, inputs, outputs)
    notes = {"rtol": test.rtol, "atol": test.atol}
    (case / "data.json").write_text(json.dumps(notes))
    notes["onnx_runtime_passes"] = passes_onnx_runtime(case)
    (case / "data.json").write_text(json.dumps(notes))


def all_cases() -> list[Path]:
    folder = MODELS / f"onnx-{version('onnx')}-onnxruntime-{version('onnxruntime')}"
    if not folder.exists():
        from onnx.backend.test.loader import load_model_tests

        with folders.finished_as(folder) as unfinished, warnings.catch_warnings(action="ignore"):
            for test in load_model_tests(kind="node"):
                if is_plain(test.model):
                    write_case(unfinished / test.name.removeprefix("test_"), test)
    return sorted(folder.iterdir())
