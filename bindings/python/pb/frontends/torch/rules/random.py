"""ATen's random ops. Their distributions are PyTorch's, but their numbers are pb's own."""

import functools
import math
from collections.abc import Sequence
from typing import Any, cast

import torch

from pb import ops
from pb._types import is_float
from pb.frontends.formulas import is_finite, widened
from pb.frontends.random_numbers import KeyedGraph, joined, random_order
from pb.value import Size, Value

from .call import ATEN, Call, size_of

# Up to this many integers, 32 bits modulo their number are as even as PyTorch's own.
_MOST_FROM_ONE_WORD = 2**28


def _key(call: Call) -> Value:
    """The generator is that of the result's device, unless no input brings the program there."""
    fakes = (node.meta.get("val") for node in call.node.graph.find_nodes(op="placeholder"))
    is_there = any(getattr(fake, "device", None) == call.result.device for fake in fakes)
    device = call.result.device if is_there else "cpu"
    draw = functools.partial(torch.randint, 2**62, (), device=device)
    return cast(KeyedGraph, call.graph).random_key(draw)


def _wide_type(*types: str) -> str:
    return "f64" if "f64" in types else "f32"


def _uniform(call: Call, type: str, shape: Sequence[Size] | None = None) -> Value:
    return ops.random_uniform(
        _key(call), call.shape if shape is None else shape, dtype=type, seed=0
    )


def _exponential(call: Call, type: str, shape: Sequence[Size] | None = None) -> Value:
    """It is never 0: half a step stands in for that."""
    least = 2.0 ** (-54 if type == "f64" else -25)
    return ops.max(-ops.log1p(-_uniform(call, type, shape)), least)


def _reals(call: Call, *items: Any) -> list[Value]:
    return [call.cast(item, _wide_type(call.type)) for item in items]


# ---- Reals ----

ATEN("rand", "rand_like")(lambda call, size_or_like, /: _uniform(call, call.type))


@ATEN("uniform")
def _between(call: Call, like: Value, low: Any, high: Any, /) -> Value:
    """What would round to the upper limit becomes the lower one."""
    low, high = _reals(call, low, high)
    call.graph.check(low <= high, "uniform_ needs from <= to")
    drawn = (low + (high - low) * _uniform(call, low.type)).astype(call.type)
    return ops.where(drawn == high.astype(call.type), low.astype(call.type), drawn)


@ATEN("normal")
def _normal(call: Call, mean: Any, std: Any, /, size: Any = None) -> Value:
    mean, std = _reals(call, mean, std)
    call.graph.check(std >= 0, "normal needs std >= 0")
    return mean + std * ops.random_normal(_key(call), call.shape, dtype=mean.type, seed=0)


ATEN("randn", "randn_like")(lambda call, size_or_like, /: _normal(call, 0, 1))
ATEN["normal_functional"] = lambda call, like, /, mean, std: _normal(call, mean, std)
ATEN["log_normal"] = lambda call, like, /, mean, std: ops.exp(_normal(call, mean, std))


@ATEN("exponential")
def _waiting_time(call: Call, like: Value, /, lambd: Any) -> Value:
    (rate,) = _reals(call, lambd)
    call.graph.check(rate > 0, "exponential_ needs lambda > 0")
    drawn = _exponential(call, rate.type) / rate
    return ops.max(drawn, 2.0**-24) if call.type == "f16" else drawn  # which would round to 0


@ATEN("cauchy")
def _cauchy(call: Call, like: Value, /, median: Any, sigma: Any) -> Value:
    median, sigma = _reals(call, median, sigma)
    call.graph.check(sigma > 0, "cauchy_ needs sigma > 0")
    return median + sigma * ops.tan(math.pi * (_uniform(call, sigma.type) - 0.5))


@ATEN("_standard_gamma")
def _gamma(call: Call, concentration: Value, /) -> Value:
    drawn = ops.random_gamma(_key(call), concentration, seed=0)
    return ops.max(drawn, torch.finfo(call.result.dtype).tiny)


@ATEN("_standard_gamma_grad")
def _gamma_slope(call: Call, concentration: Value, drawn: Value, /) -> Value:
    """How a draw moves with the concentration, if its quantile stays."""
    a, x = concentration.astype("f64"), drawn.astype("f64")
    density = ops.exp((a - 1) * ops.log(x) - x - ops.lgamma(a))
    return cast(Value, -ops.incomplete_gamma(a, x, results=2)[1] / density)


@ATEN("_sample_dirichlet")
def _dirichlet(call: Call, concentrations: Value, /) -> Value:
    gammas = ops.random_gamma(_key(call), concentrations.astype("f64"), seed=0)
    gammas, limits = ops.max(gammas, torch.finfo(torch.double).tiny), torch.finfo(call.result.dtype)
    return ops.clip(gammas / gammas.sum(-1, keepdims=True), limits.tiny, 1 - limits.eps / 2)


# ---- Integers ----


def _integers(call: Call, low: Any, high: Any) -> Value:
    def word() -> Value:
        return ops.random_bits(_key(call), call.shape, seed=0)

    is_fixed = isinstance(low, int) and isinstance(high, int)
    start, last = call.cast(low, "i64"), call.cast(high - 1, "i64")
    call.graph.check(start <= last, "the range of a random integer is empty")
    if is_fixed and high - low <= _MOST_FROM_ONE_WORD:
        return start + (word() % max(high - low, 1)).astype("i64")
    return start + (joined(word(), word()) % ((last - start).astype("u64") + 1)).astype("i64")


def _end_of(dtype: torch.dtype) -> int:
    """Just beyond the integers that the type has without a gap."""
    if dtype.is_floating_point:
        return int(2 / torch.finfo(dtype).eps) + 1
    return 2 if dtype == torch.bool else min(torch.iinfo(dtype).max + 1, 2**63)


ATEN("randint")(lambda call, /, high, size, low=0: _integers(call, low, high))
ATEN("randint_like")(lambda call, like, /, high, low=0: _integers(call, low, high))
ATEN["random.to"] = lambda call, like, /, to: _integers(call, 0, to)


@ATEN("random.default")
def _any_integers(call: Call, like: Value, /) -> Value:
    return _integers(call, 0, _end_of(call.result.dtype))


ATEN["randperm"] = lambda call, n, /: random_order(_key(call), size_of(n))


@ATEN("bernoulli")
def _bernoulli(call: Call, x: Value, /, p: Any = None) -> Value:
    given = x if p is None else p
    is_tensor = isinstance(given, Value) and is_float(given.type)
    chance = widened(given) if is_tensor else call.cast(given, _wide_type(call.type))
    call.graph.check((chance >= 0) & (chance <= 1), "bernoulli needs 0 <= p <= 1")
    return _uniform(call, chance.type) < chance


@ATEN("geometric")
def _geometric(call: Call, like: Value, /, p: Any) -> Value:
    (chance,) = _reals(call, p)
    call.graph.check((chance > 0) & (chance < 1), "geometric_ needs 0 < p < 1")
    return ops.ceil(_exponential(call, chance.type) / -ops.log1p(-chance))


@ATEN("poisson")
def _poisson(call: Call, rate: Value, /) -> Value:
    call.graph.check(rate >= 0, "a Poisson rate is negative or NaN")
    return ops.random_poisson(_key(call), rate, seed=0)


@ATEN("binomial")
def _binomial(call: Call, count: Value, probability: Value, /) -> Value:
    count, probability = ops.max(count, 0), ops.clip(probability, 0, 1)
    return ops.random_binomial(_key(call), count, probability, seed=0)


@ATEN("multinomial")
def _multinomial(call: Call, weights: Value, /, num_samples: Any, replacement: bool) -> Value:
    """Without replacement the classes run a race, each with a time that its weight shortens."""
    count, message = size_of(num_samples), "a probability is infinite, NaN or negative"
    call.graph.check(is_finite(weights) & (weights >= 0), message)
    call.graph.check(weights.max(-1) > 0, "the probabilities of a multinomial add up to 0")
    if not replacement and count != 1:
        speeds = widened(weights) / _exponential(call, _wide_type(weights.type), weights.shape)
        return cast(Value, ops.top_k(speeds, [count])[1])
    sums = ops.cum_sum(weights.astype("f64"), -1)
    return ops.search_sorted(sums, _uniform(call, "f64") * sums[..., -1:], side="right")


# torch.distributions validates its arguments with this.
ATEN["_is_all_true"] = lambda call, x, /: x.min()

# ---- Layers ----


@ATEN("native_dropout")
def _dropout(call: Call, x: Value, /, p: Any, train: bool | None) -> list[Value]:
    if train is False or (isinstance(p, int | float) and p == 0):
        return [x, call.full(x.shape, True, "bool")]
    return call.graph.op("dropout", [x, call.cast(p, "f64"), None, _key(call)], 2, seed=0)


@ATEN("rrelu_with_noise_functional")
def _random_leaky_relu(
    call: Call, x: Value, noise: Value, /, lower: Any, upper: Any, training: bool
) -> list[Value]:
    if not training:
        return [ops.where(x > 0, x, x * ((lower + upper) / 2)), noise]
    slopes = ops.where(x <= 0, _between(call, x, lower, upper), 1)
    return [x * slopes, slopes]
