"""The special functions' kernels against SciPy, over their whole domains."""

import functools

import numpy as np
import pytest
from scipy import special

import pb
from agreement import IS_FULL_RUN
from pb import ops

COUNT = 2000
random = np.random.default_rng(0)


def spread(low, high):
    """Evenly in the logarithm."""
    return np.exp(random.uniform(np.log(low), np.log(high), COUNT))


def either_sign(x):
    return x * random.choice([-1, 1], COUNT)


def anywhere(high):
    return np.where(random.random(COUNT) < 0.2, spread(1e-30, 1), spread(0.01, high))


def op(name, **attributes):
    return functools.partial(getattr(ops, name), **attributes)


def wave(x, y):
    """Near its roots, an oscillating function is accurate only beside its amplitude."""
    return np.maximum(abs(y), np.where(abs(x) > 0.5, abs(x) ** -0.5, 0))


def near_roots(x, y):
    """Of lgamma. At the positive ones it is SciPy that loses digits."""
    return np.maximum(abs(y), np.where(x < 0, 1 + np.log1p(abs(x)), 0.1))


def exponential(*given):
    """An error in an exponent's last place grows with that exponent."""
    return abs(given[-1]) * (1 + abs(np.log(abs(given[-1]))))


def tail(*given):
    return exponential(*given) * (1 + np.sqrt(given[0]))


def near_mean(a):
    return np.where(random.random(COUNT) < 0.5, abs(a + random.normal(0, 2 * a**0.5)), anywhere(99))


A = spread(1e-3, 1e5)
SHAPES = spread(0.01, 1e3), spread(0.01, 1e3)
QUANTILES = np.clip(np.where(A < 1, random.random(COUNT), random.beta(*SHAPES)), 1e-9, 1 - 1e-6)
ORDERS = random.integers(0, 7, COUNT).astype(float)
# The op, SciPy's function, the arguments, and what an error is measured against.
CASES = {
    "erfcx": (ops.erfcx, special.erfcx, [np.maximum(either_sign(anywhere(1e6)), -3)], exponential),
    "ndtr": (ops.ndtr, special.ndtr, [either_sign(anywhere(12))], exponential),
    "log_ndtr": (
        ops.log_ndtr,
        special.log_ndtr,
        [np.minimum(either_sign(anywhere(1e9)), 12)],
        exponential,
    ),
    "ndtri": (ops.ndtri, special.ndtri, [np.minimum(anywhere(1), 0.999)], None),
    "lgamma": (ops.lgamma, special.gammaln, [either_sign(anywhere(1e4))], near_roots),
    "digamma": (ops.digamma, special.digamma, [anywhere(1e9)], lambda x, y: abs(y) + 0.01),
    "polygamma": (ops.polygamma, special.polygamma, [ORDERS + 1, spread(0.01, 1e4)], None),
    "zeta": (ops.zeta, special.zeta, [1 + spread(0.01, 9), spread(0.01, 1e3)], exponential),
    "lower gamma": (ops.incomplete_gamma, special.gammainc, [A, near_mean(A)], tail),
    "upper gamma": (op("incomplete_gamma", upper=1), special.gammaincc, [A, near_mean(A)], tail),
    "beta": (
        ops.incomplete_beta,
        special.betainc,
        [*SHAPES, QUANTILES],
        lambda a, b, x, y: tail(a + b + b**-2, y),
    ),
    "airy": (
        ops.airy_ai,
        lambda x: special.airy(x)[0],
        [either_sign(anywhere(20))],
        lambda x, y: wave(np.minimum(x, 0), y) * (3 + abs(x) ** 1.75),
    ),
}
for order in 0, 1:
    for letter in "jy":
        CASES[f"{letter}{order}"] = (
            op(f"bessel_{letter}", order=order),
            functools.partial(getattr(special, f"{letter}v"), order),
            [either_sign(anywhere(1e4)) if letter == "j" else anywhere(1e4)],
            wave,
        )
    for name in f"i{order}", f"i{order}e", f"k{order}", f"k{order}e":
        x = anywhere(1e9 if "e" in name else 80)
        build = op(f"bessel_{name[0]}", order=order, scaled="e" in name)
        CASES[name] = (build, getattr(special, name), [either_sign(x) if "i" in name else x], None)
if not IS_FULL_RUN:
    CASES = {name: CASES[name] for name in ("ndtri", "lgamma", "k1e")}


def computed(builds, arguments):
    """All in one program, which is quick."""
    graph = pb.Graph()
    for number, (build, given) in enumerate(zip(builds, arguments, strict=True)):
        inputs = [graph.input(f"x{number}.{i}", x.dtype, x.shape) for i, x in enumerate(given)]
        graph.output(f"y{number}", build(*inputs))
    return pb.compile(graph)(*(x for given in arguments for x in given))


@pytest.mark.parametrize("type", ["f32", "f64"] if IS_FULL_RUN else ["f32"])
def test_errors_are_a_few_roundings_and_edges_are_exact(type):
    limits = np.finfo({"f32": np.float32, "f64": np.float64}[type])
    edges = [0, 1, -1, -2, np.inf, np.nan]
    arguments = [
        [np.append(x, edges if len(case[2]) == 1 else []).astype(limits.dtype) for x in case[2]]
        for case in CASES.values()
    ]
    results = computed([case[0] for case in CASES.values()], arguments)
    worst = {}
    for (name, case), given, ours in zip(CASES.items(), arguments, results, strict=True):
        wide = [x.astype(np.float64) for x in given]
        with np.errstate(all="ignore"):
            exact = case[1](*wide)
            scale = case[3](*wide, exact) if case[3] else abs(exact)
            errors = abs(ours - exact) / (np.nan_to_num(scale) * limits.eps + limits.tiny)
        is_limit = np.isinf(wide[0]) & np.isnan(exact)  # where SciPy gives up
        is_same = (ours == exact) | np.isnan(ours) & np.isnan(exact) | is_limit
        errors = np.nan_to_num(np.where(is_same, 0, errors), nan=np.inf)
        worst[name] = float(errors.max()), [float(x[errors.argmax()]) for x in given]
    assert not {name: found for name, found in worst.items() if found[0] > 16}
