"""TensorFlow's random ops. The stateless ones give the numbers that TensorFlow's CPU kernels give.

A stateful one is its stateless twin, on a key that TensorFlow's own generator draws for each call.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import cast

import tensorflow as tf

from pb import ops
from pb._library import unsupported
from pb._types import bit_count
from pb.frontends.formulas import flat_positions, is_finite, widened
from pb.frontends.random_numbers import (
    WORDS_PER_BLOCK,
    KeyedGraph,
    Philox,
    joined,
    random_order,
    words_of,
)
from pb.value import Size, Value

from .call import OPS, Call, Resource

_PHILOX, _AUTO_SELECT = 1, 3
_SCRAMBLING_KEY = 0x02461E29_3EC8F720
_RESERVED = 256  # of the stream, for each element that takes as many words as it needs
_MANTISSA_BITS = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}

# Of as many normal numbers, fewer than four lie within the truncation once in 10**19 times.
_CANDIDATES = 20

Sampler = Callable[..., Value]

# ---- Distributions ----


def _fractions(words: Sequence[Value], type: str) -> Value:
    """The last bits are the mantissa. An f64 takes two words, the high one first."""
    count = _MANTISSA_BITS[type]
    bits = joined(words[1], words[0]) if type == "f64" else words[0]
    signed, wide = ("i64", "f64") if type == "f64" else ("i32", "f32")
    return ((bits & (2**count - 1)).astype(signed).astype(wide) * 2.0**-count).astype(type)


def _words_for(type: str) -> int:
    return 2 if bit_count(type) == 64 else 1


def _normal_at(stream: Philox, positions: Value, type: str) -> Value:
    """Box and Muller's method, which makes two numbers of two fractions."""
    wide, count = "f64" if type == "f64" else "f32", _words_for(type)
    words = stream.words(positions // 2, 2 * count)
    radius = ops.sqrt(-2 * ops.log(ops.max(_fractions(words[:count], wide), 1e-7)))
    angle = 2 * math.pi * _fractions(words[count:], wide)
    return radius * ops.where(positions % 2 == 0, ops.sin(angle), ops.cos(angle))


def _uniform(call: Call, stream: Philox, shape: Sequence[Size]) -> Value:
    words = stream.words(flat_positions(call.graph, shape), _words_for(call.type))
    return _fractions(words, call.type)


def _normal(call: Call, stream: Philox, shape: Sequence[Size]) -> Value:
    return _normal_at(stream, flat_positions(call.graph, shape), call.type)


def _truncated_normal(call: Call, stream: Philox, shape: Sequence[Size]) -> Value:
    """Each group of elements has its own part of the stream, and takes the first that fit."""
    size, group = math.prod(shape), WORDS_PER_BLOCK // _words_for(call.type)
    starts = call.graph.positions((size + group - 1) // group) * (_RESERVED * group)
    positions = starts[:, None] // _words_for(call.type) + call.graph.positions(_CANDIDATES)
    candidates = _normal_at(stream, positions, call.type)
    fits = abs(candidates) < 2
    ranks = ops.where(fits, ops.cum_sum(fits.astype("i32"), 1) - 1, -1)
    is_taken = ranks[:, None] == call.graph.positions(group).astype("i32")[:, None]
    return ops.where(is_taken, candidates[:, None], 0).sum(-1).reshape([-1])[:size].reshape(shape)


def _bits(call: Call, stream: Philox, shape: Sequence[Size]) -> Value:
    return stream.integers(flat_positions(call.graph, shape), bit_count(call.type))


def _integers(call: Call, stream: Philox, shape: Sequence[Size], low: Value, high: Value) -> Value:
    call.check((low < high) | (call.size(math.prod(shape)) == 0), "minval must be below maxval")
    bits = _bits(call, stream, shape)
    return low + (bits % (high - low).astype(bits.type)).astype(low.type)


def _classes(call: Call, stream: Philox, logits: Value, count: Value) -> Value:
    """A logit that is not finite is never chosen."""
    logits = ops.where(is_finite(logits), logits.astype("f64"), -math.inf)
    weights = ops.where(is_finite(logits), ops.exp(logits - logits.max(1, keepdims=True)), 0)
    sums = ops.cum_sum(weights, 1)
    words = stream.words(flat_positions(call.graph, [logits.shape[0], count.size()]), 2)
    return ops.search_sorted(sums, _fractions(words, "f64") * sums[:, -1:], side="right")


_SAMPLERS: dict[str, Sampler] = {
    "RandomUniform": _uniform,
    "RandomNormal": _normal,
    "TruncatedNormal": _truncated_normal,
    "RandomUniformInt": _integers,
    "RandomUniformFullInt": _bits,
}

# ---- Stateless ops ----


def _seeded(call: Call, seed: Value) -> Philox:
    """A seed is scrambled, so that near ones give unrelated streams."""
    key, zero = call.graph.constant(_SCRAMBLING_KEY, "u64"), call.graph.constant(0, "u64")
    mixed = Philox(key, seed[0].astype("u64"), seed[1].astype("u64")).block()
    return Philox(joined(*mixed[:2]), zero, joined(*mixed[2:]))


def _stream(call: Call, key: Value, counter: Value, algorithm: Value) -> Philox:
    message = "pb has only the algorithm Philox, as TensorFlow has without XLA"
    if algorithm.known() not in (None, [_PHILOX], [_AUTO_SELECT]):
        raise unsupported(message)
    call.check((algorithm == _PHILOX) | (algorithm == _AUTO_SELECT), message)
    return Philox(key[0], counter[0], counter[1])


@OPS("StatelessRandomGetKeyCounter")
def _key_and_counter(call: Call, seed: Value) -> list[Value]:
    stream = _seeded(call, seed)
    return [stream.key[None], ops.concat(stream.low[None], stream.high[None], axis=0)]


OPS["StatelessRandomGetAlg"] = lambda call: call.graph.constant(_PHILOX, "i32")


@OPS.family({f"Stateless{name}": sample for name, sample in _SAMPLERS.items()})
def _from_seed(sample: Sampler, call: Call, shape: Value, seed: Value, *limits: Value) -> Value:
    return sample(call, _seeded(call, seed), shape.sizes(), *limits)


@OPS.family({f"Stateless{name}V2": sample for name, sample in _SAMPLERS.items()})
def _from_counter(sample: Sampler, call: Call, shape: Value, *inputs: Value) -> Value:
    return sample(call, _stream(call, *inputs[:3]), shape.sizes(), *inputs[3:])


@OPS("StatelessMultinomial")
def _stateless_classes(call: Call, logits: Value, count: Value, seed: Value) -> Value:
    return _classes(call, _seeded(call, seed), logits, count)


@OPS("StatelessShuffle")
def _stateless_shuffle(call: Call, x: Value, *generator: Value) -> Value:
    """Fisher and Yates's: each row in turn changes places with itself or a later one."""
    if x.rank == 0:
        return x
    count, places = x.shape[0], call.graph.positions(x.shape[0])
    words = _stream(call, *generator).integers(places, 32)
    partners = places + words.astype("i64") % (count - places)

    def swap(turn: Value, order: Value) -> list[Value]:
        pair = ops.concat(turn[None], partners[turn][None], axis=0)
        return [ops.scatter_nd(order, pair[:, None], order.take(pair[::-1]))]

    return x.take(call.graph.repeat(count, swap, [places])[0])


@OPS("RngReadAndSkip")
def _advance(call: Call, variable: Resource, algorithm: Value, count: Value) -> Value:
    """The state of a tf.random.Generator is the counter and then the key."""
    state = variable.value
    words = state.astype("u64")
    stream = _stream(call, words[2:], words, algorithm).after(count.astype("u64") * _RESERVED)
    counter = (half.astype(state.type).reshape([1]) for half in (stream.low, stream.high))
    variable.value = ops.concat(*counter, state[2:], axis=0)
    return state[:3]


# ---- Stateful ops ----


def _key(call: Call, seed: int, seed2: int) -> Value:
    """Ops of one function that have the same seeds draw the same numbers."""

    def new_key(name: str, own_seed: int | None) -> Value:
        draw = functools.partial(tf.random.uniform, [], 0, 2**62, tf.int64, own_seed)
        return cast(KeyedGraph, call.graph).random_key(draw, name)

    if not (seed or seed2):
        return new_key("random_key", None)
    if (seed, seed2) not in call.random_keys:
        seeded = words_of(new_key("seeded_random_key", 1))
        call.random_keys[seed, seed2] = joined(*ops.threefry(*seeded, *words_of(call.size(seed2))))
    return call.random_keys[seed, seed2]


def _new_stream(call: Call, seed: int, seed2: int) -> Philox:
    zero = call.graph.constant(0, "u64")
    return Philox(_key(call, seed, seed2), zero, zero)


@OPS.family({name: _SAMPLERS[name] for name in ("RandomUniform", "RandomUniformInt")})
@OPS.family({"RandomStandardNormal": _normal, "TruncatedNormal": _truncated_normal})
def _stateful(
    sample: Sampler, call: Call, shape: Value, *limits: Value, seed: int, seed2: int
) -> Value:
    return sample(call, _new_stream(call, seed, seed2), shape.sizes(), *limits)


@OPS("Multinomial")
def _stateful_classes(call: Call, logits: Value, count: Value, seed: int, seed2: int) -> Value:
    return _classes(call, _new_stream(call, seed, seed2), logits, count)


@OPS("RandomShuffle")
def _shuffle(call: Call, x: Value, seed: int, seed2: int) -> Value:
    return x.take(random_order(_key(call, seed, seed2), x.shape[0])) if x.rank else x


@OPS.family({"RandomGamma": ops.random_gamma, "RandomPoissonV2": ops.random_poisson})
def _for_each_parameter(
    sample: Sampler, call: Call, shape: Value, parameters: Value, seed: int, seed2: int
) -> Value:
    repeated = widened(parameters).broadcast_to([*shape.sizes(), *parameters.shape])
    return sample(_key(call, seed, seed2), repeated, seed=0)
