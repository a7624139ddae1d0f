"""Choosing a model's outputs, and reading its metadata."""

import json

import numpy as np
import onnx
import pytest

from engines import Interpreted, Refusal

MODEL = """(float[2] x, float[2] sum)
=> (float[2] part_a, float[2] part_b, float[2] odd, float[2] next) {
    inner = Add(x, x)
    part_a = Neg(inner)
    part_b = Abs(x)
    odd = local.Unknown(x)
    next = Add(sum, x)
}"""
X = np.float32([1, -2])


def test_outputs_are_chosen_by_name_or_pattern_or_from_inside(save):
    settings = [("output", name) for name in ("part_b", "inner", "part_*")]
    outputs = Interpreted(save(21, MODEL), settings).run({"x": X, "sum": X})
    np.testing.assert_array_equal(outputs, [abs(X), 2 * X, -2 * X])
    with pytest.raises(Refusal, match="no output or value 'part_c'; did you mean"):
        Interpreted(save(21, MODEL), [("output", "part_c")]).run({})


def test_an_artifact_keeps_its_state_and_metadata(pb, save, tmp_path):
    path = save(21, MODEL)
    model, metadata = onnx.load(path), {"rate": "16000", "names": "é" * 90 + "\nb"}
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    artifact = tmp_path / "m.pbart"
    pb("compile", path, "-o", artifact, "--output", "part_a", "--state", "sum=next")
    description = json.loads(pb("inspect", artifact, "--json").stdout)
    assert [each["name"] for each in description["entries"][0]["outputs"]] == ["part_a"]
    assert [each["name"] for each in description["variables"]] == ["sum"]
    assert description["metadata"] == metadata
    rows = [line.split(maxsplit=1) for line in pb("inspect", artifact).stdout.splitlines()]
    assert ["rate", "16000"] in rows
    assert ["names", "é" * 36 + "... (see --json)"] in rows
