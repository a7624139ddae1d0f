"""The functions that are formulas, and their slopes, against PyTorch's in float64."""

import numpy as np
import pytest
import torch

import pb
from pb import ops

NAMES = {np.float32: "f32", np.float64: "f64"}
MOST_EPSILONS = 6  # of relative error, which in float64 includes the reference's own

_small = np.linspace(-1, 1, 4001)[1:-1]
_near_one = 1 - np.geomspace(2e-16, 0.1, 999)
_positive = np.geomspace(1e-44, 1e38, 4001)
# Each with its name in PyTorch, and its arguments.
FUNCTIONS = {
    "log2": ("log2", [_positive, -_positive, 1 + _small]),
    "log10": ("log10", [_positive, -_positive, 1 + _small]),
    "sinh": ("sinh", [_small**9, 89 * _small]),
    "asinh": ("asinh", [_positive, 3 * _small]),
    "acosh": ("acosh", [1 + _positive]),
    "atanh": ("atanh", [_small**9, _near_one]),
    "tan": ("tan", [9 * _small, _positive]),
    "erfc": ("erfc", [np.arange(-400, 1700) / 64]),  # whose squares are exact
    "erf_inv": ("erfinv", [_small, _small**9, _near_one]),
}


def with_slope(function, x):
    graph = pb.Graph()
    source = graph.input("x", NAMES[x.dtype.type], x.shape)
    y = function(source)
    graph.output("y", y)
    graph.output("slope", graph.gradients(y, [source])[0])
    return pb.compile(graph)(x)


def reference(function, x):
    source = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    y = function(source)
    return y.detach().numpy(), torch.autograd.grad(y.sum(), source)[0].numpy()


@pytest.mark.parametrize("dtype", NAMES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_within_a_few_last_places(name, dtype):
    twin, parts = FUNCTIONS[name]
    x = np.concatenate([*parts, [0, 1, -1, np.inf, -np.inf, np.nan]]).astype(dtype)
    y, slope = with_slope(getattr(ops, name), x)
    exact, exact_slope = reference(getattr(torch, twin), x)
    limits = np.finfo(dtype)
    bounds = MOST_EPSILONS * limits.eps, MOST_EPSILONS * limits.smallest_subnormal
    np.testing.assert_allclose(y, exact, *bounds)
    is_plain = (abs(exact_slope) > 1e-3) & (abs(exact_slope) < 10) & np.isfinite(exact)
    np.testing.assert_allclose(slope[is_plain], exact_slope[is_plain], rtol=1000 * limits.eps)


@pytest.mark.parametrize("shape, axis", [((1, 3), 0), ((3, 7), 1), ((65, 5), 0), ((2, 4099), 1)])
def test_a_running_log_sum_exp_keeps_every_prefix_in_range(shape, axis):
    x = np.random.default_rng(0).standard_normal(shape).cumsum(axis) * 50
    got = with_slope(lambda source: ops.log_cum_sum_exp(source, axis=axis), x)
    exact = reference(lambda source: source.logcumsumexp(axis), x)
    np.testing.assert_allclose(got, exact, rtol=1e-9, atol=1e-12)


def test_a_running_log_sum_exp_takes_any_length():
    graph = pb.Graph()
    source = graph.input("x", "f64", [graph.dim("n", 0, 20, 200)])
    graph.output("y", ops.log_cum_sum_exp(source))
    program = pb.compile(graph)
    for length in 0, 1, 9, 200:
        x = np.random.default_rng(length).standard_normal(length) * 9
        np.testing.assert_allclose(program(x), np.logaddexp.accumulate(x), rtol=1e-12)
