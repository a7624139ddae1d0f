import math
import types

import numpy as np
import pytest

import edges
import pb
from agreement import assert_close
from pb import _variants

CURVE = np.linspace(0, 1, 256, dtype=np.float32) ** 2
GRID = np.arange(12).reshape(3, 4)
MASKED = np.ma.masked_less(CURVE, 1)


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
    (program,) = fast.programs
    labels = {kernel["label"] for kernel in program.describe()["targets"][0]["kernels"]}
    assert len(labels) <= len(program.outputs)


def test_types_promote_as_in_numpy():
    def mix(a, b):
        return a / 2 + b, a * 2, np.clip(a, 1, 2) > b

    for a, b in (np.arange(4, dtype=np.int8), np.float32(1)), (np.ones((2, 1)), np.arange(3)):
        assert_close(pb.vectorize(mix)(a, b), np.broadcast_arrays(*mix(a, b)))


def test_a_python_number_promotes_as_an_argument_too():
    scale = pb.vectorize(lambda x, gain: (x * gain,))
    for x, gain in (np.ones(3, np.float32), 0.5), (np.ones(3, np.uint8), 2):
        assert_close(scale(x, gain), [x * gain])


def test_all_that_it_reads_is_as_it_is_now(monkeypatch):
    curve, settings, bias = np.float32([0, 1, 2]), types.SimpleNamespace(gain=1.0), 0

    def function(i):
        return (curve[i] * settings.gain + bias) / curve.max() + (GRID * 2)[1][i]

    fast, i = pb.vectorize(function), np.array([1, 2])
    assert_close([fast(i)], [function(i)])
    programs = set()
    for step in range(3, 7):
        curve[:] = curve + step
        assert_close([fast(i)], [function(i)])
        curve, settings.gain, bias = curve[::-1] * 2, step / 2, step
        monkeypatch.setitem(globals(), "GRID", GRID + 1)
        assert_close([fast(i)], [function(i)])
        programs.update(fast.programs)
    assert len(programs) == 1


def test_it_keeps_a_bounded_number_of_kernels(monkeypatch):
    monkeypatch.setattr(_variants, "MOST_VARIANTS", 2)
    double = pb.vectorize(lambda x: x + x)
    assert [double(np.ones((), type)) for type in "fdi"] == [2, 2, 2]
    assert len(double.programs) == 2


ON_EDGES = """
    a + b; a * b; a // b; a % b; abs(a); np.maximum(a, b); np.floor(a); np.isfinite(a)
    a < b; a == b; a > -1; a < 300; a * np.float32(2)
    np.logical_xor(a, b); np.clip(a, 1, None); pb.where(a, b, 0.5)
"""


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "types", edges.types("float32,float32 uint64,int64 bool,bool", "int32,int32 uint8,int8")
)
def test_values_at_the_edges(types):
    a, b = (edges.pairs(type)[0][:, 0] for type in types.split(","))
    functions = edges.expressions(ON_EDGES, {"np": np, "pb": pb}, "ab")

    def compiler(function):
        return pb.vectorize(lambda a, b: tuple(function(a, b)))

    arguments = np.broadcast_arrays(a[:, None], b)
    edges.check_elements(functions, arguments, compiler, lambda f: f, lambda x: [x])


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x if x > 0 else 0, "pb.where"),
        (lambda x: math.exp(x), "NumPy's functions"),
        (lambda x: CURVE[x * 999], "out of range"),
        (lambda x: 2 ** (x - 1), "exponent is negative"),
        (lambda x: np.add(x, 1, out=x), "add in this way"),
        (lambda x: np.matmul(x, x), "matmul"),
        (lambda x: np.arange(3)[x], "a name of its own"),
        (lambda x, table=MASKED: table[x], "masked"),
    ],
)
def test_mistakes_are_explained(function, words):
    with pytest.raises(pb.Error, match=words):
        pb.vectorize(function)(np.arange(3))
