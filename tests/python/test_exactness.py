"""Results of graphs that must be exact, and not only close."""

import numpy as np
import pytest

import pb
from pb import ops


@pytest.mark.parametrize("dtype, name", [(np.float32, "f32"), (np.float64, "f64")])
@pytest.mark.parametrize("base", [2, 10])
def test_a_logarithm_is_whole_at_each_power(dtype, name, base):
    limits = np.log2([np.finfo(dtype).tiny, np.finfo(dtype).max / 2]) / np.log2(base)
    exponents = np.arange(int(limits[0]), int(limits[1]) + 1)
    powers = np.array([2.0 ** int(n) if base == 2 else float(f"1e{n}") for n in exponents], dtype)
    graph = pb.Graph()
    graph.output("y", (ops.log2 if base == 2 else ops.log10)(graph.input("x", name, powers.shape)))
    np.testing.assert_array_equal(pb.compile(graph)(powers), exponents)


def test_the_gradient_of_a_sixteen_bit_maximum_finds_it():
    random = np.random.default_rng(0)
    x, gain = (random.standard_normal(shape).astype(np.float16) for shape in [(6, 10), 10])
    graph = pb.Graph()
    source = graph.input("x", "f16", x.shape)
    peaks = (source * graph.input("gain", "f16", gain.shape) + source).max(1)
    graph.output("slope", graph.gradients(peaks, [source])[0])
    is_peak = np.arange(10) == (x * gain + x).argmax(1)[:, None]
    np.testing.assert_allclose(pb.compile(graph)(x, gain), is_peak * (gain + 1), rtol=1e-3)
