"""ATen's pointwise ops. Operands are promoted to the type that PyTorch gives the result."""

import functools
import math
import operator
from typing import Any

from pb import ops
from pb._types import bit_count, is_float
from pb.frontends.formulas import Build, for_type, is_finite, widened
from pb.value import Value

from .call import ATEN, Call

_SAME_NAMES = """acos acosh asin asinh atan atanh cos cosh erf erfc exp expm1 log log1p log2 log10
    neg reciprocal relu sigmoid sin sinh sqrt tan tanh mish"""
_UNARY: dict[str, Build] = {
    **{name: getattr(ops, name) for name in _SAME_NAMES.split()},
    "abs": lambda x: x if x.type == "bool" else abs(x),
    "sign": lambda x: x if x.type == "bool" else ops.where((x < 0) | (x > 0), ops.sign(x), 0),
    "erfinv": ops.erf_inv,
    "silu": ops.swish,
    "hardswish": ops.hard_swish,
    "hardsigmoid": lambda x: ops.hard_sigmoid(x, alpha=1 / 6),
    "rsqrt": lambda x: 1 / ops.sqrt(x),
    "exp2": lambda x: 2.0**x,
    "angle": lambda x: ops.where(x < 0, math.pi, ops.where(x == x, 0, x)),
    "bitwise_not": operator.invert,
}
_BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_BINARY: dict[str, Build] = {
    "atan2": ops.atan2,
    "mul": ops.mul,
    "nextafter": ops.next_after,
    "maximum": ops.max,
    "minimum": ops.min,
    **{f"bitwise_{name}": combine for name, combine in _BITWISE.items()},
    **dict.fromkeys(["bitwise_left_shift", "__lshift__"], operator.lshift),
    **dict.fromkeys(["bitwise_right_shift", "__rshift__"], operator.rshift),
}


@ATEN.family(_UNARY)
def _unary(build: Build, call: Call, x: Any, /) -> Value:
    return build(call.cast(x))


@ATEN.family(_BINARY)
def _binary(build: Build, call: Call, a: Any, b: Any, /) -> Value:
    return for_type(build, call.type)(*call.promoted(a, b))


@ATEN.family({"ceil": ops.ceil, "floor": ops.floor, "trunc": ops.trunc, "round.default": ops.round})
def _round(build: Build, call: Call, x: Value, /) -> Value:
    return build(x) if is_float(x.type) else x


@ATEN("round.decimals")
def _round_to_decimals(call: Call, x: Value, /, decimals: int) -> Value:
    x, scale = widened(x), 10.0 ** abs(decimals)
    return ops.round(x * scale) / scale if decimals >= 0 else ops.round(x / scale) * scale


@ATEN.family({name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")})
def _compare(compare: Build, call: Call, a: Any, b: Any, /) -> Value:
    common = call.common_type(0, 1)
    common = "u8" if common == "bool" else common
    return compare(call.cast(a, common), call.cast(b, common))


@ATEN.family({f"logical_{name}": combine for name, combine in _BITWISE.items()})
def _logical(combine: Build, call: Call, a: Any, b: Any, /) -> Value:
    return combine(call.cast(a, "bool"), call.cast(b, "bool"))


ATEN["logical_not"] = lambda call, x, /: ~call.cast(x, "bool")
ATEN["isnan"] = lambda call, x, /: x != x
ATEN["isinf"] = lambda call, x, /: ops.is_inf(x) if is_float(x.type) else call.full(x.shape, 0)
ATEN["gelu"] = lambda call, x, /, approximate: ops.gelu(x, approximate=approximate)
ATEN["signbit"] = lambda call, x, /: _has_sign_bit(x)


@ATEN("silu_backward")
def _silu_backward(call: Call, gradient: Value, x: Value, /) -> Value:
    """torch.export ignores PyTorch's decomposition of this op, and that of the next."""
    gradient, x = widened(gradient), widened(x)
    gate = ops.sigmoid(x)
    return gradient * gate * (1 + x * (1 - gate))


@ATEN("mish_backward")
def _mish_backward(call: Call, gradient: Value, x: Value, /) -> Value:
    gradient, x = widened(gradient), widened(x)
    gate = ops.tanh(ops.softplus(x))
    return gradient * (gate + x * ops.sigmoid(x) * (1 - gate * gate))


def _has_sign_bit(x: Value) -> Value:
    if is_float(x.type):
        x = ops.bit_cast(x, to=f"i{bit_count(x.type)}")
    return x.astype("i8" if x.type == "bool" else x.type) < 0


@ATEN("copysign")
def _copy_sign(call: Call, x: Any, sign: Any, /) -> Value:
    magnitude = abs(call.cast(x))
    return ops.where(_has_sign_bit(call.cast(sign)), -magnitude, magnitude)


@ATEN("hypot")
def _hypotenuse(call: Call, a: Any, b: Any, /) -> Value:
    """The squares of a and b may be out of range. An infinity wins even over NaN."""
    a, b = (abs(widened(call.cast(x))) for x in (a, b))
    long, short = ops.max(a, b), ops.min(a, b)
    ratio = ops.where(long == 0, 0, short / long)
    return ops.where(ops.is_inf(a) | ops.is_inf(b), math.inf, long * ops.sqrt(1 + ratio * ratio))


@ATEN("frexp")
def _split_exponent(call: Call, x: Value, /) -> list[Value]:
    """As float64, which is scaled up first if it is subnormal."""
    fraction_bits, bias, boost = 52, 1022, 64
    x = x.astype("f64")
    is_tiny = abs(x) < 2.0**-bias
    bits = ops.bit_cast(ops.where(is_tiny, x * 2.0**boost, x), to="i64")
    exponent = ((bits >> fraction_bits) & 0x7FF) - bias
    mantissa = ops.bit_cast(bits - (exponent << fraction_bits), to="f64")
    is_split = is_finite(x) & (x != 0)
    exponent -= is_tiny.astype("i64") * boost
    return [ops.where(is_split, mantissa, x), ops.where(is_split, exponent, 0)]


@ATEN("ldexp")
def _join_exponent(call: Call, x: Value, exponent: Value, /) -> Value:
    """An integer's power of two may be out of range where the product is not."""
    if is_float(exponent.type):
        return call.cast(x) * 2.0 ** call.cast(exponent)
    exponent = ops.clip(exponent.astype("f64"), -3000, 3000)
    third = ops.trunc(exponent / 3)
    return x.astype("f64") * 2.0**third * 2.0**third * 2.0 ** (exponent - 2 * third)


@ATEN("gcd")
def _greatest_common_divisor(call: Call, a: Value, b: Value, /) -> Value:
    def divide(a: Value, b: Value) -> list[Value]:
        return [ops.where(b == 0, a, b), ops.where(b == 0, b, a % ops.where(b == 0, 1, b))]

    pair = [abs(call.cast(x)).broadcast_to(call.shape) for x in (a, b)]
    return call.graph.while_loop(lambda a, b: (b != 0).max(), divide, pair)[0]


@ATEN("lcm")
def _least_common_multiple(call: Call, a: Value, b: Value, /) -> Value:
    divisor = _greatest_common_divisor(call, a, b)
    return abs(ops.div(call.cast(a), ops.where(divisor == 0, 1, divisor)) * call.cast(b))


@ATEN.family({"fmax": ops.max, "fmin": ops.min})
def _skipping_nan(extreme: Build, call: Call, a: Any, b: Any, /) -> Value:
    a, b = call.promoted(a, b)
    return ops.where(a != a, b, ops.where(b != b, a, for_type(extreme, call.type)(a, b)))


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


@ATEN.family({"add": ops.add, "sub": ops.sub})
def _sum(combine: Build, call: Call, a: Any, b: Any, /, alpha: Any = 1) -> Value:
    if isinstance(alpha, int | float) and alpha == 1:
        return _binary(combine, call, a, b)
    a, b, alpha = call.promoted(a, b, alpha)
    return for_type(combine, call.type)(a, for_type(ops.mul, call.type)(b, alpha))


@ATEN.family({"remainder": ops.mod, "floor_divide": ops.floor_div})
@ATEN.family({"fmod": functools.partial(ops.mod, fmod=1)})
def _checked_division(divide: Build, call: Call, a: Any, b: Any, /) -> Value:
    """On a GPU, PyTorch lets an integer be divided by zero."""
    a, b = call.promoted(a, b)
    if not is_float(b.type) and call.result.device.type == "cpu" and 0 not in a.shape:
        call.graph.check(b != 0, "an integer is divided by zero")
    return divide(a, b)


@ATEN("div")
def _divide(call: Call, a: Any, b: Any, /, rounding_mode: str | None = None) -> Value:
    quotient = _checked_division(ops.floor_div if rounding_mode == "floor" else ops.div, call, a, b)
    return ops.trunc(quotient) if rounding_mode == "trunc" and is_float(quotient.type) else quotient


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
