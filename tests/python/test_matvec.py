"""The CPU's method for one row times a large matrix. tests/cpu has it on each processor."""

import numpy as np
import pytest

import pb

DEPTH, COLUMNS = 136, 16_405  # enough for a task on each core of a large machine


@pytest.mark.parametrize("is_weight", [True, False])
def test_a_kernel_that_is_tuned_for_one_row_takes_more(is_weight, tmp_path):
    random = np.random.default_rng(0)
    w = random.standard_normal((COLUMNS, DEPTH), np.float32)
    graph = pb.Graph()
    x = graph.input("x", "f32", [graph.dim("rows", 0, 1, 2), DEPTH])
    matrix = graph.weight("w", w) if is_weight else graph.input("w", "f32", w.shape)
    graph.output("y", pb.ops.matmul(x, pb.ops.transpose(matrix)))
    program = pb.compile(graph, target="cpu", dump=tmp_path)
    assert ": matvec" in next(tmp_path.glob("*/launches-0.txt")).read_text()
    for rows in range(3):
        x = random.standard_normal((rows, DEPTH), np.float32)
        y = program(x) if is_weight else program(x, w)
        np.testing.assert_allclose(y, x.astype("f8") @ w.T, rtol=0, atol=1e-4)
