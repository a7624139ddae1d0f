"""ONNX's own node tests: a seeded sample of them, or all with PB_TEST_ALL=1."""

import os
import random
import re
from pathlib import Path

import pytest

import folders
import node_cases
import pb_backend
from engines import Refusal

SAMPLE_SIZE = 150


def expected_failures():
    """Patterns of names, each with its reason."""
    lines = (Path(__file__).parent / "expected_failures.txt").read_text().splitlines()
    return dict(line.split(maxsplit=1) for line in lines if line and not line.startswith("#"))


def chosen_cases():
    cases = node_cases.all_cases()
    if os.environ.get("PB_TEST_ALL") != "1":
        cases = sorted(random.Random(0).sample(cases, SAMPLE_SIZE))
    failures = expected_failures()
    for case in cases:
        reasons = [why for pattern, why in failures.items() if re.fullmatch(pattern, case.name)]
        # Only an error counts as an expected failure: a wrong answer never does.
        marks = [pytest.mark.xfail(reason=why, raises=Refusal, strict=True) for why in reasons]
        yield pytest.param(case, id=case.name, marks=marks)


@pytest.mark.parametrize("case", list(chosen_cases()))
def test_node(case, record_property):
    record_property("onnx_runtime_passes", folders.notes(case)["onnx_runtime_passes"])
    model = pb_backend.prepare(case / "model.onnx")
    folders.check(case, model.run)
    record_property("launches", model.engine.launches())
    record_property("bound_inputs", len(model.bound))
