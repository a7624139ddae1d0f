"""ONNX's own node tests: a seeded sample of them, or all with PB_TEST_ALL=1.

An expected failure is still checked, as expected_failures.txt says: none may be a wrong answer.
"""

import os
import random
import re
from pathlib import Path

import ml_dtypes
import pytest

import folders
import node_cases
import pb_backend
from engines import Refusal

SAMPLE_SIZE = 150
ROUNDING_STEPS = 4  # of the type's spacing at 1

LINES = (Path(__file__).parent / "expected_failures.txt").read_text().splitlines()
EXPECTED_FAILURES = [line.split(maxsplit=2) for line in LINES if line and line[0] != "#"]


def chosen_cases():
    cases = node_cases.all_cases()
    if os.environ.get("PB_TEST_ALL") == "1":
        return cases
    first_of_each_failure = (
        next(case for case in cases if re.fullmatch(pattern, case.name))
        for pattern, _, _ in EXPECTED_FAILURES
    )
    return sorted({*random.Random(0).sample(cases, SAMPLE_SIZE), *first_of_each_failure})


def passes(case, model):
    try:
        folders.check(case, model.run)
    except AssertionError:
        return False
    return True


def check_expected_failure(case, model, outcome):
    inputs = folders.read_tensors(case / "test_data_set_0", "input")
    expected = folders.read_tensors(case / "test_data_set_0", "output")
    rtol, atol = folders.notes(case)["rtol"], folders.notes(case)["atol"]
    if outcome == "refused":
        with pytest.raises(Refusal, match=r"unsupported|not supported"):
            model.run(inputs)
    elif outcome == "random":
        assert [(y.dtype, y.shape) for y in model.run(inputs)] == [
            (y.dtype, y.shape) for y in expected
        ]
    elif outcome == "rounding":
        step = float(ml_dtypes.finfo(expected[0].dtype).eps)
        folders.assert_same(model.run(inputs), expected, rtol, ROUNDING_STEPS * step)
    else:
        assert outcome == "disputed"
        folders.assert_same(model.run(inputs), folders.peer(case)(inputs), rtol, atol)


@pytest.mark.parametrize("case", chosen_cases(), ids=lambda case: case.name)
def test_node(case, record_property):
    record_property("onnx_runtime_passes", folders.notes(case)["onnx_runtime_passes"])
    model = pb_backend.prepare(case / "model.onnx")
    for pattern, outcome, reason in EXPECTED_FAILURES:
        if re.fullmatch(pattern, case.name) and not (outcome == "rounding" and passes(case, model)):
            check_expected_failure(case, model, outcome)
            pytest.xfail(reason)
    folders.check(case, model.run)
    record_property("launches", model.engine.launches())
    record_property("bound_inputs", len(model.bound))
