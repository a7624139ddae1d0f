"""JAX's pointwise primitives."""

import enum
import importlib
import math
import operator
from typing import Any

import jax

from pb import ops
from pb._library import unsupported
from pb._types import bit_count, is_float, numpy_type
from pb.frontends.formulas import (
    Build,
    as_number,
    for_type,
    is_finite,
    power,
    reinterpreted,
    widened,
)
from pb.value import Value

from .call import PRIMITIVES, Call


def in_total_order(x: Value) -> Value:
    """Numbers that compare as IEEE 754's total order has x: -NaN < -inf, -0 < 0 and inf < NaN."""
    if not is_float(x.type):
        return as_number(x)
    width = bit_count(x.type)
    bits = ops.bit_cast(x, to=f"i{width}")
    return ops.where(bits < 0, bits ^ (2 ** (width - 1) - 1), bits)


@PRIMITIVES.family({name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")})
def _compare(compare: Build, call: Call, a: Value, b: Value) -> Value:
    return compare(as_number(a), as_number(b))


@PRIMITIVES.family({"lt_to": operator.lt, "le_to": operator.le, "eq_to": operator.eq})
def _compare_totally(compare: Build, call: Call, a: Value, b: Value) -> Value:
    return compare(in_total_order(a), in_total_order(b))


@PRIMITIVES.family({"shift_right_logical": "u", "shift_right_arithmetic": "i"})
def _shift_right(kind: str, call: Call, x: Value, count: Value) -> Value:
    """pb shifts signed integers arithmetically, and unsigned ones logically."""
    return x.astype(kind + x.type[1:]) >> count.astype(kind + x.type[1:])


def _is_never_zero(divisor: Value) -> bool:
    """Then a quotient of sizes stays a size."""
    return all(isinstance(n, int) and n != 0 for n in divisor.known() or [0])


def _divide(a: Value, b: Value) -> Value:
    """XLA sets every bit of an integer's quotient by zero."""
    if is_float(a.type) or _is_never_zero(b):
        return ops.div(a, b)
    return ops.where(b == 0, ~a.operand(0), ops.div(a, b))


def _remainder(a: Value, b: Value) -> Value:
    """XLA gives the dividend for an integer's remainder by zero."""
    remainder = ops.mod(a, b, fmod=1)
    return remainder if is_float(a.type) or _is_never_zero(b) else ops.where(b == 0, a, remainder)


def _cube_root(x: Value) -> Value:
    """A third is no float, so a step of Newton's method follows the power."""
    size = abs(widened(x))
    guess = size ** (1 / 3)
    root = guess + (size / (guess * guess) - guess) / 3
    root = ops.where(x < 0, -root, root).astype(x.type)
    return ops.where((x == 0) | ops.is_inf(x), x, root)


def _high_product(a: Value, b: Value) -> Value:
    width = bit_count(a.type)
    if width < 64:
        wide = f"{a.type[0]}{2 * width}"
        return a.astype(wide) * b.astype(wide) >> width
    # As in long multiplication, with digits of 32 bits of which only the upper one has a sign.
    (a_low, a_high), (b_low, b_high) = ((x & 0xFFFFFFFF, x >> 32) for x in (a, b))
    carried = ((a_low * b_low).astype("u64") >> 32).astype(a.type)
    first = a_high * b_low + carried
    second = a_low * b_high + (first & 0xFFFFFFFF)
    return a_high * b_high + (first >> 32) + (second >> 32)


@PRIMITIVES("polynomial")
def _polynomial(call: Call, x: Value, *coefficients: Value) -> Value:
    """The coefficients start with the constant term."""
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total.broadcast_to(call.shape)


_EXACT: dict[str, Build] = {
    **{name: getattr(ops, name) for name in ("abs", "add", "atan2", "ceil", "floor", "neg", "sub")},
    "add_any": ops.add,
    "div": _divide,
    "rem": _remainder,
    "max": ops.max,
    "min": ops.min,
    "sign": lambda x: ops.where(x == 0, x, ops.sign(x)),  # a zero keeps its sign
    "pow": lambda x, y: power(x, y.astype(x.type)),
    "square": lambda x: x * x,
    "one_minus_square": lambda x: (1 + x) * (1 - x),
    "fmuladd": lambda a, b, c: a * b + c,
    "is_finite": is_finite,
    "clamp": lambda low, x, high: ops.min(ops.max(x, low), high),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "shift_left": operator.lshift,
    "population_count": ops.population_count,
    "clz": ops.count_leading_zeros,
    "nextafter": ops.next_after,
    "mulhi": _high_product,
}
_SAME_NAMES = """acos acosh asin asinh atan atanh cos cosh erf erf_inv erfc exp expm1 log log1p
    log2 sin sinh sqrt tan tanh"""
_APPROXIMATE: dict[str, Build] = {
    **{name: getattr(ops, name) for name in _SAME_NAMES.split()},
    "rsqrt": lambda x: 1 / ops.sqrt(x),
    "cbrt": _cube_root,
    "exp2": lambda x: 2.0**x,
    "logistic": ops.sigmoid,
}


@PRIMITIVES.family(_EXACT)
def _exact(build: Build, call: Call, *operands: Value) -> Value:
    return for_type(build, operands[0].type)(*operands)


@PRIMITIVES.family(_APPROXIMATE)
def _approximate(build: Build, call: Call, x: Value, accuracy: Any = None) -> Value:
    """pb has one implementation of each function, which serves any mode but promises no bound."""
    if accuracy is not None and not isinstance(accuracy, enum.Enum):
        raise unsupported("an accuracy that is given as a tolerance is not supported")
    return build(x)


@PRIMITIVES.family(dict.fromkeys(["sinpi", "cospi", "tanpi", "asinpi", "acospi"], "trig"))
@PRIMITIVES.family({"atanpi": "trig", "atan2pi": "trig", "exp2m1": "exp_log", "log2p1": "exp_log"})
def _defined_in_jax(module: str, call: Call, *operands: Value) -> list[Value]:
    """That module of JAX's has a formula for it, in f32 and f64."""
    formulas = importlib.import_module(f"jax._src.lax.{module}")
    formula = getattr(formulas, f"_{call.equation.primitive.name}_impl")
    wide = numpy_type("f64" if call.type == "f64" else "f32")

    def on_wide(*arrays: Any) -> Any:
        return formula(*(x.astype(wide) for x in jax.numpy.broadcast_arrays(*arrays)))

    return call.decompose(on_wide, *operands)


PRIMITIVES["mul"] = lambda call, a, b: a.astype(call.type) * b.astype(call.type)
PRIMITIVES["bitcast_convert_type"] = lambda call, x: reinterpreted(x, call.type)
PRIMITIVES["integer_pow"] = lambda call, x, y: x**y
PRIMITIVES["dim_as_value"] = lambda call, dim: call.graph.constant(dim)
PRIMITIVES("convert_element_type", "copy", "stage", "stop_gradient", "name", "device_put")(
    lambda call, *operands: operands
)
PRIMITIVES("optimization_barrier", "sharding_constraint", "reshard")(PRIMITIVES["copy"])


@PRIMITIVES("round")
def _round(call: Call, x: Value, rounding_method: Any) -> Value:
    if rounding_method.name == "TO_NEAREST_EVEN":
        return ops.round(x)
    return ops.where(abs(x - ops.trunc(x)) == 0.5, x + 0.5 * ops.sign(x), ops.round(x))


@PRIMITIVES("reduce_precision")
def _reduce_precision(call: Call, x: Value, exponent_bits: int, mantissa_bits: int) -> Value:
    """Unlike a cast, it has no subnormal numbers where it narrows the exponent."""
    own, rounded = jax.numpy.finfo(numpy_type(x.type)), x
    if (dropped := own.nmant - mantissa_bits) > 0:
        bits = ops.bit_cast(x, to=f"u{own.bits}")
        to_even = ((bits >> dropped) & 1) + (2 ** (dropped - 1) - 1)
        rounded = ops.bit_cast((bits + to_even) >> dropped << dropped, to=x.type)
    if exponent_bits < own.nexp:
        bias = 2 ** (exponent_bits - 1) - 1
        rounded = ops.where(abs(rounded) >= 2.0 ** (bias + 1), rounded * math.inf, rounded)
        rounded = ops.where(abs(rounded) < 2.0 ** (1 - bias), rounded * 0, rounded)
    return ops.where(ops.is_nan(x), x, rounded)


@PRIMITIVES("select_n")
def _select(call: Call, which: Value, *cases: Value) -> Value:
    result = cases[0]
    for number, case in enumerate(cases[1:], 1):
        result = ops.where(which if which.type == "bool" else which >= number, case, result)
    return result
