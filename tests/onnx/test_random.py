"""Random ops: their distributions, and which of their numbers repeat."""

import numpy as np
import pytest

from engines import Compiled, Interpreted, Refusal
from single_nodes import Node

COUNT = 4000
ERROR = 4 / COUNT**0.5  # four deviations of a mean, for draws whose own deviation is 1
LIKE = np.zeros((2, COUNT // 2), np.float64)


def drawn(node, folder):
    return Interpreted(node.save(folder)).run(node.given)


# The node, and its result's type, mean and deviation.
MOMENTS = {
    "normal": (Node("RandomNormal", shape=[COUNT], mean=3.0, scale=2.0), "f4", 3, 2),
    "normal like": (Node("RandomNormalLike", LIKE), "f8", 0, 1),
    "uniform": (Node("RandomUniform", shape=[COUNT], dtype=10), "f2", 0.5, 12**-0.5),
    "uniform like": (Node("RandomUniformLike", LIKE, low=-2.0, high=4.0, dtype=1), "f4", 1, 3**0.5),
    "bernoulli": (Node("Bernoulli", LIKE + 0.2, dtype=9), "?", 0.2, 0.4),
    "dropout": (Node("Dropout", LIKE + 1, np.float32(0.2), np.True_), "f8", 1, 0.5),
}


@pytest.mark.parametrize("name", MOMENTS)
def test_moments(name, tmp_path):
    node, kind, mean, deviation = MOMENTS[name]
    (y,) = drawn(node, tmp_path)
    assert (y.dtype, y.size) == (np.dtype(kind), COUNT)
    moments = y.mean(dtype="f8"), y.std(dtype="f8")
    np.testing.assert_allclose(moments, (mean, deviation), 0, ERROR * deviation)


def test_multinomial_follows_the_softmax(tmp_path):
    logits = np.float32([[0, -np.inf, np.log(3)], [1e9, 1e9, 0]])
    (y,) = drawn(Node("Multinomial", logits, sample_size=COUNT, dtype=7), tmp_path)
    shares = np.stack([np.bincount(row, minlength=3) for row in y]) / COUNT
    np.testing.assert_allclose(shares, [[0.25, 0, 0.75], [0.5, 0.5, 0]], ERROR * 2)


def test_numbers_differ_between_runs_nodes_iterations_and_seeds(save):
    path = save(
        21,
        """(int64 trips) => (float[4] a, float[4] b, float[4] c, float[4] d, float[?, 4] rows) {
            a = RandomUniform<shape = [4]>()
            b = RandomUniform<shape = [4]>()
            c = RandomUniform<shape = [4], seed = 0.0>()
            d = RandomUniform<shape = [4], seed = 0.0>()
            rows = Loop<body = body (int64 i, bool on) => (bool next, float[4] row) {
                next = Identity(on)
                row = RandomUniform<shape = [4]>()
            }>(trips, "")
        }""",
    )

    def run(engine):
        a, b, c, d, rows = engine.run({"trips": np.int64(3)})
        np.testing.assert_array_equal(c, d)
        return np.vstack([a, b, c, rows])

    engine = Compiled(path)
    first, second, seeded = run(engine), run(engine), run(Compiled(path, [("seed", "1")]))
    assert len(np.unique([first, second, seeded])) == 3 * first.size
    engine.reset()
    np.testing.assert_array_equal(run(engine), first)
    with pytest.raises(Refusal, match="'seed' must be a whole number"):
        Compiled(path, [("seed", "x")])
