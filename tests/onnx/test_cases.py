"""The kinds of fault that cases/README.md lists."""

from pathlib import Path

import pytest

import folders
import pb_backend

CASES = sorted(path for path in (Path(__file__).parent / "cases").iterdir() if path.is_dir())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    folders.check(case, pb_backend.prepare(case / "model.onnx").run)
