"""--dump shows the result of each step."""

import re
from pathlib import Path

MODEL = """
m (float[4, 3] x) => (float[4, 2] y)
<float[3, 2] w = {1, -2, 3, -4, 5, 6}> {
    product = MatMul(x, w)
    positive = Relu(product)
    y = Softmax(positive)
}"""

BRANCH = """
m (float[4, 3] x, int64[2] k, bool c) => (float[2, 3] y) {
    y = If(c) <then_branch = t() => (float[2, 3] a) { a = Gather(x, k) },
               else_branch = e() => (float[2, 3] b) { g = Gather(x, k) b = Exp(g) }>
}"""


def dumped(name):
    (path,) = Path("dump").glob(f"cpu-*/{name}")
    return path.read_text()


def test_a_temporary_can_be_followed_from_layout_to_memory(pb, save_model):
    pb("compile", save_model(MODEL), "-o", "m.pbart", "--dump", "dump")
    assert re.search(r"w = weight f32\[3, 2\] .*  # prepared from weights", dumped("layout.txt"))
    stored = r"(v\d+ = max .*  # f32\[4, 2\]), computed in plan 0, written to (temporary\d+)"
    line, temporary = re.search(stored, dumped("fusion-0.txt")).groups()
    assert f"{line}, if stored, as f32 with axes in the order 0, 1\n" in dumped("layout.txt")
    assert any(f"{line}\n" in graph.read_text() for graph in Path("dump").glob("*.txt"))

    contract, softmax = dumped("schedule-0.txt").split("plan 1: reduce")
    assert "result0 = sum over inner of input0[3*row0 + inner0] * constant" in contract
    assert f"{temporary}[2*row0 + column0] = max(result0, 0)" in contract
    assert f"result0 = max over inner of {temporary}[2*row0 + inner0]" in softmax

    assert re.search(rf"{temporary}: 256 bytes at offset \d+, from step", dumped("memory-0.txt"))
    assert "step 1: launch, after step 0" in dumped("memory-0.txt")


def test_control_flow_and_checked_indices_are_shown(pb, save_model):
    pb("compile", save_model(BRANCH), "-o", "m.pbart", "--dump", "dump")
    schedule = dumped("schedule-0.txt")
    assert re.search(r"branch on temporary\d+: the next 1, or the 1 after", schedule)
    assert "= input1[row0], checked to be below 4" in schedule
    assert re.search(r"computed in plan \d+, written to output0", dumped("fusion-0.txt"))
