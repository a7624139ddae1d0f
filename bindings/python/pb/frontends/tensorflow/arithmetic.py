"""TensorFlow's pointwise ops, reductions and products."""

import math
import operator
from typing import Any

import tensorflow as tf

from pb import ops
from pb._types import bit_count, is_float, numpy_type
from pb.frontends.formulas import (
    Build,
    as_number,
    flipped,
    is_finite,
    power,
    reinterpreted,
    widened,
)
from pb.value import Value

from .call import OPS, Call, integer, integers

# The casts that TensorFlow can truncate, and how many bits of the mantissa each loses.
_TRUNCATED_BITS = {("f64", "f32"): 29, ("f64", "f16"): 42, ("f32", "f16"): 13, ("f32", "bf16"): 16}

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805

_PLAIN: dict[str, Build] = {
    "AddV2": ops.add,
    "DivNoNan": lambda a, b: ops.where(b == 0, 0, a / b),
    "MulNoNan": lambda a, b: ops.where(b == 0, 0, a * b),
    "Xlogy": lambda a, b: ops.where(a == 0, 0, a * ops.log(b)),
    "Xlog1py": lambda a, b: ops.where(a == 0, 0, a * ops.log1p(b)),
    "Xdivy": lambda a, b: ops.where(a == 0, 0, a / b),
    "NextAfter": ops.next_after,
    "PopulationCount": ops.population_count,
    "Conj": ops.identity,
    "Maximum": ops.max,
    "Minimum": ops.min,
    "ClipByValue": lambda x, low, high: ops.max(ops.min(x, high), low),
    "Square": lambda x: x * x,
    "SquaredDifference": lambda a, b: (a - b) * (a - b),
    "Rsqrt": lambda x: 1 / ops.sqrt(x),
    "Inv": ops.reciprocal,
    "Rint": ops.round,
    "Round": lambda x: ops.round(x) if is_float(x.type) else x,
    "Erfinv": ops.erf_inv,
    "Selu": lambda x: ops.selu(x, alpha=_SELU_ALPHA, gamma=_SELU_SCALE),
    "Relu6": lambda x: ops.clip(x, 0, 6),
    "IsNan": ops.is_nan,
    "IsInf": ops.is_inf,
    "IsFinite": is_finite,
    "NotEqual": operator.ne,
    "LessEqual": operator.le,
    "GreaterEqual": operator.ge,
    "LogicalAnd": operator.and_,
    "LogicalOr": operator.or_,
    "LogicalNot": operator.invert,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "Invert": operator.invert,
    "LeftShift": lambda x, n: x << ops.clip(n, 0, bit_count(x.type) - 1),
    "RightShift": lambda x, n: x >> ops.clip(n, 0, bit_count(x.type) - 1),
    "SelectV2": ops.where,
    "Select": lambda mask, a, b: ops.where(mask.unsqueeze(*range(mask.rank, a.rank)), a, b),
    "LogSoftmax": ops.log_softmax,
    "L2Loss": lambda x: (x * x).sum() / 2,
    "ReluGrad": lambda grad, x: grad * (x > 0).astype(grad.type),
    "Relu6Grad": lambda grad, x: grad * ((x > 0) & (x < 6)).astype(grad.type),
    "EluGrad": lambda grad, y: ops.where(y < 0, grad * (y + 1), grad),
    "SeluGrad": lambda grad, y: grad * ops.where(y < 0, y + _SELU_SCALE * _SELU_ALPHA, _SELU_SCALE),
    "SoftplusGrad": lambda grad, x: grad * ops.sigmoid(x),
    "SoftsignGrad": lambda grad, x: grad / (1 + abs(x)) ** 2,
    **dict.fromkeys(["ReciprocalGrad", "InvGrad"], lambda y, grad: -grad * y * y),
    "TanhGrad": lambda y, grad: grad * (1 - y * y),
    "SigmoidGrad": lambda y, grad: grad * y * (1 - y),
    "SqrtGrad": lambda y, grad: ops.where(grad == 0, 0, grad * 0.5 / y),
    "RsqrtGrad": lambda y, grad: ops.where(grad == 0, 0, grad * -0.5 * y**3),
}
_SAME_NAMES = """Abs Acos Acosh Add Asin Asinh Atan Atan2 Atanh Ceil Cos Cosh Elu Equal Erf Erfc
    Exp Expm1 Floor Greater Less Log Log1p Mul Neg Reciprocal Relu Sigmoid Sign Sin Sinh
    Softmax Softplus Softsign Sqrt Sub Tan Tanh"""
_PLAIN |= {name: getattr(ops, name.lower()) for name in _SAME_NAMES.split()}


@OPS.family(_PLAIN)
def _plain(build: Build, call: Call, *inputs: Value) -> Value:
    return build(*inputs)


def _quotient(a: Value, b: Value) -> Value:
    """Rounded to its type, which arithmetic on 16 bits is only when it is stored or cast."""
    return (widened(a) / widened(b)).astype(a.type)


_DIVISIONS: dict[str, Build] = {
    "Div": ops.div,
    "RealDiv": ops.div,
    "TruncateDiv": lambda a, b: ops.trunc(_quotient(a, b)) if is_float(a.type) else ops.div(a, b),
    "FloorDiv": lambda a, b: ops.floor(_quotient(a, b)) if is_float(a.type) else a // b,
    "FloorMod": ops.mod,
    **dict.fromkeys(["TruncateMod", "Mod"], lambda a, b: ops.mod(a, b, fmod=1)),
}


@OPS.family(_DIVISIONS)
def _divide(divide: Build, call: Call, a: Value, b: Value) -> Value:
    quotient = divide(a, b)
    if not is_float(b.type):
        call.check((b != 0).broadcast_to(quotient.shape), "an integer is divided by zero")
    return quotient


@OPS("Pow")
def _power(call: Call, base: Value, exponent: Value) -> Value:
    result = power(base, exponent)
    if not is_float(base.type):
        call.check((exponent >= 0).broadcast_to(result.shape), "an integer's exponent is negative")
    return result


@OPS("Cast")
def _cast(call: Call, x: Value, Truncate: bool) -> Value:
    if Truncate and (dropped := _TRUNCATED_BITS.get((x.type, call.type))):
        bits = ops.bit_cast(x, to=f"u{bit_count(x.type)}") >> dropped << dropped
        x = ops.where(ops.is_nan(x), x, ops.bit_cast(bits, to=x.type))
    return x.astype(call.type)


@OPS.family({name: getattr(Value, name.lower()) for name in ("Sum", "Mean", "Prod", "Max", "Min")})
@OPS.family({"Any": Value.max, "All": Value.min})
@OPS.family({"EuclideanNorm": lambda x, *how: ops.sqrt((widened(x) ** 2).sum(*how))})
def _reduce(reduce: Build, call: Call, x: Value, axes: Value, keep_dims: bool) -> Value:
    return reduce(x, integers(axes), keep_dims)


def as_candidates(x: Value, is_for_greatest: bool = True) -> Value:
    """TensorFlow's searches start from the worst finite number, and so pass over NaN."""
    if not is_float(x.type):
        return as_number(x)
    largest = float(tf.as_dtype(numpy_type(x.type)).max)
    if is_for_greatest:
        return ops.where(x > -largest, x, -largest)
    return ops.where(x < largest, x, largest)


@OPS.family({"ArgMax": ops.arg_max, "ArgMin": ops.arg_min})
def _position(find: Build, call: Call, x: Value, axis: Value) -> Value:
    return find(as_candidates(x, find is ops.arg_max), axis=integer(axis), keepdims=0)


@OPS.family({"Cumsum": ops.cum_sum, "Cumprod": ops.cum_prod})
def _scan(scan: Build, call: Call, x: Value, axis: Value, exclusive: bool, reverse: bool) -> Value:
    return scan(x, axis, exclusive=exclusive, reverse=reverse)


@OPS("CumulativeLogsumexp")
def _running_log_sum_exp(
    call: Call, x: Value, axis: Value, exclusive: bool, reverse: bool
) -> Value:
    along = integer(axis)
    axes = [along] if reverse else []
    y = ops.log_cum_sum_exp(flipped(x, axes), axis=along)
    if exclusive:
        y = ops.pad(y, [1, -1], -math.inf, [along])
    return flipped(y, axes)


@OPS("Cross")
def _cross(call: Call, a: Value, b: Value) -> Value:
    following, preceding = [1, 2, 0], [2, 0, 1]
    return a[..., following] * b[..., preceding] - a[..., preceding] * b[..., following]


@OPS("MatMul")
def _product(call: Call, a: Value, b: Value, transpose_a: bool, transpose_b: bool) -> Value:
    a, b = a.moveaxis(-1, -2) if transpose_a else a, b.moveaxis(-1, -2) if transpose_b else b
    return a.astype(call.type) @ b.astype(call.type)


@OPS("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def _batched_product(call: Call, a: Value, b: Value, adj_x: bool, adj_y: bool) -> Value:
    return _product(call, a, b, adj_x, adj_y)


OPS["Bitcast"] = lambda call, x: reinterpreted(x, call.type)
OPS["LeakyRelu"] = lambda call, x, alpha: ops.leaky_relu(x, alpha=alpha)
OPS["LeakyReluGrad"] = lambda call, grad, x, alpha: ops.where(x > 0, grad, grad * alpha)
OPS["ApproximateEqual"] = lambda call, a, b, tolerance: abs(a - b) < tolerance
OPS["Einsum"] = lambda call, *inputs, equation: ops.einsum(inputs, equation=equation)
OPS["TopKV2"] = lambda call, x, k: ops.top_k(x, [k.size()])


@OPS("NthElement")
def _nth(call: Call, x: Value, place: Value, reverse: bool) -> Any:
    return ops.top_k(x, [place.size() + 1], largest=reverse)[0][..., -1]


@OPS("InTopKV2")
def _is_in_top(call: Call, scores: Value, labels: Value, k: Value) -> Value:
    """A row with a score that is not finite, or a label out of range, gives false."""
    labels = labels.astype("i64")
    is_valid = (labels >= 0) & (labels < scores.shape[1])
    own = ops.gather_elements(scores, ops.where(is_valid, labels, 0)[:, None], axis=1)
    return is_valid & is_finite(scores).min(1) & ((scores > own).astype(k.type).sum(1) < k)


@OPS("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(call: Call, x: Value, shares: Value) -> list[Value]:
    return [-(shares * ops.log_softmax(x)).sum(-1), ops.softmax(x) - shares]


@OPS("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(call: Call, x: Value, labels: Value) -> list[Value]:
    call.check_indices(labels, [x.shape[-1]])
    is_label = call.graph.positions(x.shape[-1]) == labels.astype("i64")[:, None]
    loss = -ops.gather_elements(ops.log_softmax(x), labels[:, None], axis=1)[:, 0]
    return [loss, ops.softmax(x) - is_label.astype(x.type)]
