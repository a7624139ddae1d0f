"""ATen's pointwise ops. Operands are promoted to the type that PyTorch gives the result."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch

from pb import ops
from pb._library import unsupported
from pb._types import bit_count, is_float, type_name
from pb.frontends.executable import CallGraph
from pb.value import Value

from .call import ATEN, Call


def _unary(build: Callable[[Value], Value]) -> Callable[..., Value]:
    return lambda call, x, /: build(call.cast(x))


def _binary(build: Callable[..., Value], for_bools: Any = None) -> Callable[..., Value]:
    def translate(call: Call, a: Any, b: Any, /) -> Value:
        return (for_bools if for_bools and call.type == "bool" else build)(*call.promoted(a, b))

    return translate


def _check_divisor(call: Call, divisor: Value) -> None:
    """On a GPU, PyTorch lets an integer be divided by zero."""
    if not is_float(divisor.type) and call.result.device.type == "cpu":
        call.graph.check(divisor != 0, "an integer is divided by zero")


def _dividing(divide: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    def translate(call: Call, a: Any, b: Any, /) -> Value:
        a, b = call.promoted(a, b)
        _check_divisor(call, b)
        return divide(a, b)

    return translate


def _for_floats(build: Callable[[Value], Value]) -> Callable[..., Value]:
    """Rounding leaves an integer as it is."""
    return lambda call, x, /: build(x) if is_float(x.type) else x


def _comparing(compare: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    def translate(call: Call, a: Any, b: Any, /) -> Value:
        fakes = [call.fake(0), call.fake(1)]
        numbers = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}
        common = type_name(torch.result_type(*(numbers.get(type(x), x) for x in fakes)))
        common = "u8" if common == "bool" else common
        return compare(call.cast(a, common), call.cast(b, common))

    return translate


def _logical(combine: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, a, b, /: combine(call.cast(a, "bool"), call.cast(b, "bool"))


_SAME_NAMES = """acos acosh asin asinh atan atanh cos cosh erf erfc exp expm1 log log1p log2 log10
    neg reciprocal relu sigmoid sin sinh sqrt tan tanh mish"""
ATEN.update({name: _unary(getattr(ops, name)) for name in _SAME_NAMES.split()})
ATEN.update({name: _for_floats(getattr(ops, name)) for name in ("ceil", "floor", "trunc")})
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
ATEN.update({name: _comparing(getattr(operator, name)) for name in _COMPARISONS})
ATEN.update(
    {
        "round.default": _for_floats(ops.round),
        "abs": _unary(lambda x: x if x.type == "bool" else abs(x)),
        "sign": _unary(lambda x: x if x.type == "bool" else ops.where(x == x, ops.sign(x), 0)),
        "erfinv": _unary(ops.erf_inv),
        "silu": _unary(ops.swish),
        "hardswish": _unary(ops.hard_swish),
        "hardsigmoid": _unary(lambda x: ops.hard_sigmoid(x, alpha=1 / 6)),
        "rsqrt": _unary(lambda x: 1 / ops.sqrt(x)),
        "exp2": _unary(lambda x: 2.0**x),
        "bitwise_not": _unary(operator.invert),
        "atan2": _binary(ops.atan2),
        "mul": _binary(ops.mul, operator.and_),
        "maximum": _binary(ops.max, operator.or_),
        "minimum": _binary(ops.min, operator.and_),
        "remainder": _dividing(ops.mod),
        "fmod": _dividing(lambda a, b: ops.mod(a, b, fmod=1)),
        "floor_divide": _dividing(ops.floor_div),
        "bitwise_and": _binary(operator.and_),
        "bitwise_or": _binary(operator.or_),
        "bitwise_xor": _binary(operator.xor),
        "logical_and": _logical(operator.and_),
        "logical_or": _logical(operator.or_),
        "logical_xor": _logical(operator.xor),
        "logical_not": lambda call, x, /: ~call.cast(x, "bool"),
        "isnan": lambda call, x, /: x != x,
        "isinf": lambda call, x, /: ops.is_inf(x) if is_float(x.type) else call.full(x.shape, 0),
        "gelu": lambda call, x, /, approximate: ops.gelu(x, approximate=approximate),
    }
)
ATEN("bitwise_left_shift", "__lshift__")(_binary(operator.lshift))
ATEN("bitwise_right_shift", "__rshift__")(_binary(operator.rshift))


def _has_sign_bit(x: Value) -> Value:
    if is_float(x.type):
        x = ops.bit_cast(x, to=f"i{bit_count(x.type)}")
    return x.astype("i8" if x.type == "bool" else x.type) < 0


ATEN["signbit"] = lambda call, x, /: _has_sign_bit(x)


@ATEN("copysign")
def _copy_sign(call: Call, x: Any, sign: Any, /) -> Value:
    magnitude = abs(call.cast(x))
    return ops.where(_has_sign_bit(call.cast(sign)), -magnitude, magnitude)


@ATEN("prims.fma")
def _multiply_add(call: Call, a: Any, b: Any, c: Any, /) -> Value:
    a, b, c = call.promoted(a, b, c)
    return a * b + c


@ATEN("where.self")
def _where(call: Call, mask: Value, a: Any, b: Any, /) -> Value:
    return ops.where(call.cast(mask, "bool"), call.cast(a), call.cast(b))


@ATEN("pow")
def _power(call: Call, base: Any, exponent: Any, /) -> Value:
    """PyTorch takes a square root for the number 0.5, which differs from a power at -inf and -0."""
    if call.type == "bool":
        return call.cast(base) | ~call.cast(exponent)
    if isinstance(exponent, float) and abs(exponent) == 0.5:
        root = ops.sqrt(call.cast(base))
        return root if exponent > 0 else 1 / root
    return ops.pow(*call.promoted(base, exponent))


def _summing(combine: Callable[..., Value], for_bools: Any) -> Callable[..., Value]:
    def translate(call: Call, a: Any, b: Any, /, alpha: Any = 1) -> Value:
        if isinstance(alpha, int | float) and alpha == 1:
            return _binary(combine, for_bools)(call, a, b)
        a, b, alpha = call.promoted(a, b, alpha)
        return for_bools(a, b & alpha) if call.type == "bool" else combine(a, b * alpha)

    return translate


ATEN["add"] = _summing(ops.add, operator.or_)
ATEN["sub"] = _summing(ops.sub, operator.xor)


@ATEN("div")
def _divide(call: Call, a: Any, b: Any, /, rounding_mode: str | None = None) -> Value:
    a, b = call.promoted(a, b)
    _check_divisor(call, b)
    if rounding_mode == "floor":
        return a // b
    return ops.trunc(a / b) if rounding_mode and is_float(a.type) else ops.div(a, b)


@ATEN("clamp")
def _clamp(call: Call, x: Value, /, min: Any, max: Any) -> Value:
    type = "u8" if call.type == "bool" else call.type
    x = call.cast(x, type)
    x = x if min is None else ops.max(x, call.cast(min, type))
    return x if max is None else ops.min(x, call.cast(max, type))


ATEN["hardtanh"] = lambda call, x, /, min_val, max_val: _clamp(call, x, min_val, max_val)


@ATEN("leaky_relu")
def _leaky_relu(call: Call, x: Value, /, negative_slope: Any) -> Value:
    x, slope = call.promoted(x, negative_slope)
    return ops.where(x > 0, x, x * slope)


@ATEN("elu")
def _elu(call: Call, x: Value, /, alpha: Any, scale: Any, input_scale: Any) -> Value:
    x, alpha, scale, input_scale = call.promoted(x, alpha, scale, input_scale)
    return ops.where(x > 0, x * scale, ops.expm1(x * input_scale) * (alpha * scale))


@ATEN("native_dropout")
def _dropout(call: Call, x: Value, /, p: Any, train: bool | None) -> list[Value]:
    if train is False or (isinstance(p, int | float) and p == 0):
        return [x, call.full(x.shape, True, "bool")]
    if not isinstance(call.graph, CallGraph):
        raise unsupported("dropout is on: call model.eval()")
    # PyTorch's own generator draws the key, so seeding it and restoring its state work as usual.
    draw = functools.partial(torch.randint, 2**62, (), device=call.fake(0).device)
    return call.graph.op("dropout", [x, call.cast(p, "f64"), None, call.graph.random_key(draw)], 2)
