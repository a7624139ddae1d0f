"""What the rules of several frameworks need, and no single op of pb's does."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import cast

from pb import ops
from pb._arrays import inverse_order
from pb._types import bit_count, is_float
from pb.graph import Graph
from pb.value import Size, Value

Build = Callable[..., Value]


def for_type(build: Build, type: str) -> Build:
    """pb has no arithmetic on bools, so for those this gives the logic that stands for it."""
    on_bools: dict[Build, Build] = {
        **dict.fromkeys([ops.add, ops.max], operator.or_),
        **dict.fromkeys([ops.mul, ops.min], operator.and_),
        ops.sub: operator.xor,
        Value.sum: Value.max,
        Value.prod: Value.min,
    }
    return on_bools.get(build, build) if type == "bool" else build


def as_number(x: Value) -> Value:
    """pb neither orders bools nor adds them."""
    return x.astype("u8") if x.type == "bool" else x


def widened(x: Value) -> Value:
    """As a float of at least 32 bits."""
    return x if x.type == "f64" else x.astype("f32")


def is_finite(x: Value) -> Value:
    return ~(ops.is_nan(x) | ops.is_inf(x))


def flat_positions(graph: Graph, shape: Sequence[Size]) -> Value:
    """Each element's place in row-major order."""
    return graph.positions(math.prod(shape)).reshape(shape)


def flipped(x: Value, axes: Iterable[int]) -> Value:
    for axis in axes:
        x = x.slice(axis, None, None, -1)
    return x


def untransposed(x: Value, order: Sequence[int]) -> Value:
    """Axis k of x becomes axis order[k]."""
    return x.transpose(inverse_order(order))


def reinterpreted(x: Value, type: str) -> Value:
    """The same bits in another type. A last axis counts the narrower elements in a wider one."""
    old, new = bit_count(x.type), bit_count(type)
    if old == new:
        return ops.bit_cast(x, to=type)
    bits = ops.bit_cast(x, to=f"u{old}").astype(f"u{max(old, new)}")
    offsets = bits.operand(list(range(0, max(old, new), min(old, new))))
    moved = (bits << offsets).sum(-1) if old < new else bits[..., None] >> offsets
    return ops.bit_cast(moved.astype(f"u{new}"), to=type)


def power(base: Value, exponent: Value) -> Value:
    """As C's pow. pb takes a square root for a constant half, which differs at minus infinity."""
    if not is_float(base.type):
        return base**exponent
    return ops.where((exponent == 0.5) & (base == -math.inf), math.inf, base**exponent)


def pulled_back(function: Build, operands: Sequence[Value], gradient: Value) -> list[Value]:
    """A backward op, from its forward one: the gradients of the operands, given the result's."""
    apart: dict[int, Value] = {}
    for value in gradient, *operands:
        value = ops.stop_gradient(value)
        while value.id in apart:  # equal nodes are one, but each operand has its own gradient
            value = ops.stop_gradient(value)
        apart[value.id] = value
    weights, *sources = apart.values()
    graph = cast(Graph, gradient.graph)
    return graph.gradients(function(*sources).astype(weights.type) * weights, sources)
