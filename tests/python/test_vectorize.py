import math

import numpy as np
import pytest

import pb
from agreement import assert_close

CURVE = np.linspace(0, 1, 256, dtype=np.float32) ** 2
GRID = np.arange(12).reshape(3, 4)


def shade(pixel, gain):
    level = CURVE[pixel] * gain
    level += np.sqrt(level)
    return pb.where((level > 0.5) & (pixel != 200), 1, level), GRID[pixel % 3, 2] // 2


def test_it_matches_numpy_in_one_kernel_for_all_sizes():
    fast = pb.vectorize(shade)
    for shape in (5, 7), (300, 2), (0, 4):
        pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        gain = np.linspace(0, 2, shape[1], dtype=np.float32)
        assert_close(fast(pixels, gain), shade(pixels, gain))
    (program,) = fast._programs.values()
    labels = {kernel["label"] for kernel in program.describe()["targets"][0]["kernels"]}
    assert len(labels) <= len(program.outputs)


def test_types_promote_as_in_numpy():
    def mix(a, b):
        return a / 2 + b, a * 2, np.clip(a, 1, 2) > b

    for a, b in (np.arange(4, dtype=np.int8), np.float32(1)), (np.ones((2, 1)), np.arange(3)):
        assert_close(pb.vectorize(mix)(a, b), np.broadcast_arrays(*mix(a, b)))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x if x > 0 else 0, "pb.where"),
        (lambda x: math.exp(x), "NumPy's functions"),
        (lambda x: CURVE[x * 999], "out of range"),
    ],
)
def test_mistakes_are_explained(function, words):
    with pytest.raises(pb.Error, match=words):
        pb.vectorize(function)(np.arange(3))
