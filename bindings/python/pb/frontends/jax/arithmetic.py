"""JAX's pointwise primitives, reductions and products."""

import operator
import string
from collections.abc import Callable
from typing import Any

from ... import ops
from ..._library import unsupported
from ..._types import TYPES
from ...value import Value
from .call import PRIMITIVES, Call


def _plain(build: Callable[..., Any], for_bools: Any = None) -> Callable[..., Any]:
    """For a primitive whose parameters do not matter to pb."""
    return lambda call, *operands, **_: (
        for_bools if for_bools and operands[0].type == "bool" else build
    )(*operands)


def _ordering(compare: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    return _plain(compare, lambda a, b: compare(a.astype("u8"), b.astype("u8")))


def _shift_right(kind: str) -> Callable[..., Value]:
    """pb shifts signed integers arithmetically, and unsigned ones logically."""
    return _plain(lambda x, n: x.astype(kind + x.type[1:]) >> n.astype(kind + x.type[1:]))


_SAME_NAMES = """abs acos acosh add asin asinh atan atan2 atanh ceil cos cosh div erf erf_inv erfc
    exp expm1 floor log log1p neg sign sin sinh sqrt sub tan tanh"""
PRIMITIVES.update({name: _plain(getattr(ops, name)) for name in _SAME_NAMES.split()})
PRIMITIVES.update({name: _ordering(getattr(operator, name)) for name in ["lt", "le", "gt", "ge"]})
PRIMITIVES.update({f"{name}_to": PRIMITIVES[name] for name in ("lt", "le")})
PRIMITIVES.update(
    {
        "add_any": _plain(ops.add, operator.or_),
        "mul": lambda call, a, b, **_: a.astype(call.type) * b.astype(call.type),
        "max": _plain(ops.max, operator.or_),
        "min": _plain(ops.min, operator.and_),
        "pow": _plain(lambda x, y: x ** y.astype(x.type)),
        "rem": _plain(lambda a, b: ops.mod(a, b, fmod=1)),
        "square": _plain(lambda x: x * x),
        "rsqrt": _plain(lambda x: 1 / ops.sqrt(x)),
        "cbrt": _plain(lambda x: ops.sign(x) * abs(x) ** (1 / 3)),
        "exp2": _plain(lambda x: 2.0**x),
        "logistic": _plain(ops.sigmoid),
        "is_finite": _plain(lambda x: ~(ops.is_nan(x) | ops.is_inf(x))),
        "clamp": _plain(lambda low, x, high: ops.min(ops.max(x, low), high)),
        "eq": _plain(operator.eq),
        "eq_to": _plain(operator.eq),
        "ne": _plain(operator.ne),
        "and": _plain(operator.and_),
        "or": _plain(operator.or_),
        "xor": _plain(operator.xor),
        "not": _plain(operator.invert),
        "shift_left": _plain(operator.lshift),
        "shift_right_logical": _shift_right("u"),
        "shift_right_arithmetic": _shift_right("i"),
        "integer_pow": lambda call, x, y: x**y,
        "dim_as_value": lambda call, dim: call.graph.constant(dim),
    }
)
PRIMITIVES("convert_element_type", "copy", "copy_p", "stop_gradient", "name", "device_put")(
    _plain(lambda *operands: operands)
)
PRIMITIVES("optimization_barrier", "sharding_constraint", "reshard")(PRIMITIVES["copy"])


@PRIMITIVES("round")
def _round(call: Call, x: Value, rounding_method: Any) -> Value:
    if rounding_method.name == "TO_NEAREST_EVEN":
        return ops.round(x)
    return ops.where(abs(x - ops.trunc(x)) == 0.5, x + 0.5 * ops.sign(x), ops.round(x))


@PRIMITIVES("bitcast_convert_type")
def _bitcast(call: Call, x: Value, **_: Any) -> Value:
    if TYPES[x.type].size != TYPES[call.type].size:
        raise unsupported("a bitcast between types of different widths is not supported")
    return ops.bit_cast(x, to=call.type)


@PRIMITIVES("reduce_precision")
def _reduce_precision(call: Call, x: Value, exponent_bits: int, mantissa_bits: int) -> Value:
    known = {(5, 10): "f16", (8, 7): "bf16", (8, 23): "f32", (11, 52): "f64"}
    if (exponent_bits, mantissa_bits) not in known:
        raise unsupported("precision can be reduced only to that of one of pb's types")
    return x.astype(known[exponent_bits, mantissa_bits])


@PRIMITIVES("select_n")
def _select(call: Call, which: Value, *cases: Value) -> Value:
    result = cases[0]
    for number, case in enumerate(cases[1:], 1):
        result = ops.where(which if which.type == "bool" else which == number, case, result)
    return result


# ---- Reductions, scans and sorts ----


def _reducing(reduce: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, x, axes, **_: reduce(x, axes)


def _reducing_bools(reduce: Callable[..., Value]) -> Callable[..., Value]:
    def translate(call: Call, x: Value, axes: list[int], **_: Any) -> Value:
        if x.type != "bool":
            raise unsupported("a bitwise reduction of integers is not supported")
        return reduce(x, axes)

    return translate


def _position_of(find: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, x, axes, **_: find(
        x.astype("u8") if x.type == "bool" else x, axis=axes[0], keepdims=0
    )


def _running(scan: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, x, axis, reverse: scan(x, axis, reverse=reverse)


PRIMITIVES.update(
    {
        "reduce_sum": _reducing(Value.sum),
        "reduce_prod": _reducing(Value.prod),
        "reduce_max": _reducing(Value.max),
        "reduce_min": _reducing(Value.min),
        "reduce_or": _reducing_bools(Value.max),
        "reduce_and": _reducing_bools(Value.min),
        "argmax": _position_of(ops.arg_max),
        "argmin": _position_of(ops.arg_min),
        "cumsum": _running(ops.cum_sum),
        "cumprod": _running(ops.cum_prod),
        "cummax": _running(ops.cum_max),
        "cummin": _running(ops.cum_min),
        "top_k": lambda call, x, k, axis=-1, **_: ops.top_k(x, [k], axis=axis),
    }
)


@PRIMITIVES("cumlogsumexp")
def _running_log_sum_exp(call: Call, x: Value, axis: int, reverse: bool) -> Value:
    step = -1 if reverse else 1
    return ops.log_cum_sum_exp(x.slice(axis, None, None, step), axis=axis).slice(
        axis, None, None, step
    )


@PRIMITIVES("sort")
def _sort(call: Call, *operands: Value, dimension: int, num_keys: int, **_: Any) -> list[Value]:
    """Stable sorts, from the least significant key to the most."""
    moved = list(operands)
    for number in reversed(range(num_keys)):
        key = moved[number].astype("u8") if moved[number].type == "bool" else moved[number]
        order = ops.top_k(key, [key.shape[dimension]], axis=dimension, largest=0)[1]
        moved = [ops.gather_elements(x, order, axis=dimension) for x in moved]
    return moved


@PRIMITIVES("dot_general")
def _dot(call: Call, a: Value, b: Value, dimension_numbers: Any, **_: Any) -> Value:
    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers
    left = string.ascii_lowercase[: a.rank]
    shared = dict(zip(b_summed + b_batch, a_summed + a_batch, strict=True))
    right = [left[shared[i]] if i in shared else string.ascii_uppercase[i] for i in range(b.rank)]
    result = [left[axis] for axis in a_batch] + [letter for letter in left if letter not in right]
    result += [letter for letter in right if letter.isupper()]
    type = "i32" if call.type == "bool" else call.type
    equation = f"{left},{''.join(right)}->{''.join(result)}"
    return ops.einsum(a.astype(type), b.astype(type), equation=equation)
