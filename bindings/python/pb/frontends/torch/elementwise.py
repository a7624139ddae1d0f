"""ATen's pointwise ops. Operands are promoted to the type that PyTorch gives the result."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from ... import ops
from ..._executable import CallGraph
from ..._library import unsupported
from ..._types import is_float, type_name
from ...value import Value
from .call import ATEN, Call


def _promoting(build: Callable[..., Value], for_bools: Any = None) -> Callable[..., Value]:
    return lambda call, *items: (for_bools if for_bools and call.type == "bool" else build)(
        *call.promoted(*items)
    )


def _for_floats(build: Callable[[Value], Value]) -> Callable[..., Value]:
    """Rounding leaves an integer as it is."""
    return lambda call, x: build(x) if is_float(x.type) else x


def _comparing(compare: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    def translate(call: Call, a: Any, b: Any) -> Value:
        fakes = [call.fake(0), call.fake(1)]
        numbers = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}
        common = type_name(torch.result_type(*(numbers.get(type(x), x) for x in fakes)))
        common = "u8" if common == "bool" else common
        return compare(call.cast(a, common), call.cast(b, common))

    return translate


def _logical(combine: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, *items: combine(*(call.cast(item, "bool") for item in items))


_SAME_NAMES = """abs acos acosh asin asinh atan atan2 atanh cos cosh erf erfc exp expm1 log log1p
    neg reciprocal relu sigmoid sign sin sinh sqrt tan tanh mish"""
ATEN.update({name: _promoting(getattr(ops, name)) for name in _SAME_NAMES.split()})
ATEN.update({name: _for_floats(getattr(ops, name)) for name in ("ceil", "floor", "trunc")})
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
ATEN.update({name: _comparing(getattr(operator, name)) for name in _COMPARISONS})
ATEN.update(
    {
        "round.default": _for_floats(ops.round),
        "erfinv": _promoting(ops.erf_inv),
        "silu": _promoting(ops.swish),
        "hardswish": _promoting(ops.hard_swish),
        "hardsigmoid": _promoting(lambda x: ops.hard_sigmoid(x, alpha=1 / 6)),
        "rsqrt": _promoting(lambda x: 1 / ops.sqrt(x)),
        "exp2": _promoting(lambda x: 2.0**x),
        "log2": _promoting(lambda x: ops.log(x) / math.log(2)),
        "log10": _promoting(lambda x: ops.log(x) / math.log(10)),
        "mul": _promoting(ops.mul, operator.and_),
        "pow": _promoting(ops.pow),
        "maximum": _promoting(ops.max, operator.or_),
        "minimum": _promoting(ops.min, operator.and_),
        "remainder": _promoting(ops.mod),
        "fmod": _promoting(lambda a, b: ops.mod(a, b, fmod=1)),
        "floor_divide": _promoting(ops.floor_div),
        "bitwise_and": _promoting(operator.and_),
        "bitwise_or": _promoting(operator.or_),
        "bitwise_xor": _promoting(operator.xor),
        "bitwise_not": _promoting(operator.invert),
        "logical_and": _logical(operator.and_),
        "logical_or": _logical(operator.or_),
        "logical_xor": _logical(operator.xor),
        "logical_not": _logical(operator.invert),
        "isnan": lambda call, x: x != x,
        "isinf": lambda call, x: ops.is_inf(x) if is_float(x.type) else call.full(x.shape, False),
        "where.self": lambda call, mask, a, b: ops.where(mask, call.cast(a), call.cast(b)),
        "gelu": lambda call, x, approximate: ops.gelu(x, approximate=approximate),
        "leaky_relu": lambda call, x, slope: ops.leaky_relu(x, alpha=slope),
    }
)
ATEN("bitwise_left_shift", "__lshift__")(_promoting(operator.lshift))
ATEN("bitwise_right_shift", "__rshift__")(_promoting(operator.rshift))


def _summing(combine: Callable[..., Value], for_bools: Any) -> Callable[..., Value]:
    def translate(call: Call, a: Any, b: Any, factor: Any = 1) -> Value:
        if isinstance(factor, int | float) and factor == 1:
            return _promoting(combine, for_bools)(call, a, b)
        a, b, factor = call.promoted(a, b, factor)
        return combine(a, b * factor)

    return translate


ATEN["add"] = _summing(ops.add, operator.or_)
ATEN["sub"] = _summing(ops.sub, operator.xor)


@ATEN("div")
def _divide(call: Call, a: Any, b: Any, rounding: str | None = None) -> Value:
    a, b = call.promoted(a, b)
    if rounding == "floor":
        return a // b
    return ops.trunc(a / b) if rounding and is_float(a.type) else ops.div(a, b)


@ATEN("clamp", "hardtanh")
def _clamp(call: Call, x: Value, low: Any, high: Any) -> Value:
    x = call.cast(x)
    x = x if low is None else ops.max(x, call.cast(low))
    return x if high is None else ops.min(x, call.cast(high))


@ATEN("elu")
def _elu(call: Call, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    return ops.where(x > 0, x * scale, ops.expm1(x * input_scale) * (alpha * scale))


@ATEN("native_dropout")
def _dropout(call: Call, x: Value, share: float, is_training: bool | None) -> list[Value]:
    if is_training is False or share == 0:
        return [x, call.full(x.shape, True, "bool")]
    if not isinstance(call.graph, CallGraph):
        raise unsupported("dropout is on: call model.eval()")
    # PyTorch's own generator draws the key, so seeding it and restoring its state work as usual.
    draw = functools.partial(torch.randint, 2**62, (), device=call.fake(0).device)
    ratio = call.graph.constant(share, "f64")
    return call.graph.op("dropout", [x, ratio, None, call.graph.random_key(draw)], 2)
