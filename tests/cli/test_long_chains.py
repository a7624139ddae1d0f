"""Small stages whose source would multiply with each one, if fusion took them all."""

import re
from pathlib import Path

import pytest

STAGE_COUNT = 30
MOST_SOURCE_BYTES = 200_000  # the prelude alone is about 55,000

CONSTANTS = """
    int64[1] zero = {0}, int64[1] two = {2}, int64[1] last = {2}, int64[1] less_two = {-2},
    int64[1] end = {14}, int64[6] sides = {0, 0, 1, 0, 0, 1}, int64[6] shift = {0, 0, 1, 0, 0, -1},
    int64[3] shape = {4, 10, 12}, int64[12] order = {7, 2, 9, 0, 4, 11, 1, 6, 3, 10, 5, 8},
    float start = {0}, float limit = {480}, float one = {1}"""
NEIGHBOURS = """
    L = Slice(P, zero, less_two, last)
    R = Slice(P, two, end, last)
    Y = Mean(L, X, R)"""
SHUFFLE = "T = Transpose(X) S = Reshape(T, shape)"

# Each takes X to Y.
STAGES = {
    "padding": f"P = Pad(X, sides) {NEIGHBOURS}",
    "concatenation": f"P = Concat<axis = 2>(edge, X, edge) {NEIGHBOURS}",
    "gather": "G = Gather<axis = 2>(X, order) Y = Mean(X, G)",
    "shuffle": f"{SHUFFLE} Y = Sin(S)",
    "two fills": f"{SHUFFLE} P = Pad(S, shift, one) Y = Pad(P, shift)",
}
STARTS = {
    "input": "x0 = Identity(x)",
    "product": "x0 = MatMul(x, matrix)",
    "coordinates": "range = Range(start, limit, one) x0 = Reshape(range, shape)",
}


def numbered(stage, number):
    ends = {"X": f"x{number}", "Y": f"x{number + 1}"}
    return re.sub(r"\b[A-Z]\b", lambda name: ends.get(name[0], f"{name[0]}{number}"), stage)


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("stage", STAGES)
def test_kernels_stay_short(pb, save_model, stage, start):
    stages = "\n".join(numbered(STAGES[stage], number) for number in range(STAGE_COUNT))
    save_model(f"""
        chain (float[4, 10, 12] x, float[4, 10, 1] edge, float[12, 12] matrix)
        => (float[4, 10, 12] y) <{CONSTANTS}> {{
            {STARTS[start]} {stages} y = Add(x, x{STAGE_COUNT})
        }}""")
    pb("compile", "model.onnx", "-o", "m.pbart", "--dump", "dump")
    assert max(source.stat().st_size for source in Path("dump").rglob("*.c")) < MOST_SOURCE_BYTES
    assert "match the reference" in pb("check", "model.onnx").stdout
