"""TensorFlow's pointwise ops, reductions and products."""

import operator
from collections.abc import Callable
from typing import Any

from ... import ops
from ..._types import is_float
from ...value import Value
from .call import OPS, Call, integer, integers

_PLAIN: dict[str, Callable[..., Value]] = {
    "AddV2": ops.add,
    "AddN": ops.sum,
    "RealDiv": ops.div,
    "TruncateDiv": lambda a, b: ops.trunc(a / b) if is_float(a.type) else ops.div(a, b),
    "FloorDiv": ops.floor_div,
    "FloorMod": ops.mod,
    "TruncateMod": lambda a, b: ops.mod(a, b, fmod=1),
    "DivNoNan": lambda a, b: ops.where(b == 0, 0, a / b),
    "MulNoNan": lambda a, b: ops.where(b == 0, 0, a * b),
    "Xlogy": lambda a, b: ops.where(a == 0, 0, a * ops.log(b)),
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
    "Relu6": lambda x: ops.clip(x, 0, 6),
    "IsNan": ops.is_nan,
    "IsInf": ops.is_inf,
    "IsFinite": lambda x: ~(ops.is_nan(x) | ops.is_inf(x)),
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
    "LeftShift": operator.lshift,
    "RightShift": operator.rshift,
    "SelectV2": ops.where,
    "Select": lambda mask, a, b: ops.where(mask.unsqueeze(*range(mask.rank, a.rank)), a, b),
    "LogSoftmax": ops.log_softmax,
    "L2Loss": lambda x: (x * x).sum() / 2,
    "ReluGrad": lambda grad, x: ops.where(x > 0, grad, 0),
    "Relu6Grad": lambda grad, x: ops.where((x > 0) & (x < 6), grad, 0),
    "TanhGrad": lambda y, grad: grad * (1 - y * y),
    "SigmoidGrad": lambda y, grad: grad * y * (1 - y),
    "SqrtGrad": lambda y, grad: grad * 0.5 / y,
    "RsqrtGrad": lambda y, grad: grad * -0.5 * y**3,
}
_SAME_NAMES = """Abs Acos Acosh Add Asin Asinh Atan Atan2 Atanh Ceil Cos Cosh Div Elu Equal Erf Erfc
    Exp Expm1 Floor Greater Less Log Log1p Mul Neg Pow Reciprocal Relu Selu Sigmoid Sign Sin Sinh
    Softmax Softplus Softsign Sqrt Sub Tan Tanh"""
_PLAIN |= {name: getattr(ops, name.lower()) for name in _SAME_NAMES.split()}


def _plain(build: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, *inputs: build(*inputs)


def _reducing(reduce: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, x, axes: reduce(x, integers(axes), call.get("keep_dims"))


def _position_of(find: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, x, axis: find(x, axis=integer(axis), keepdims=0).astype(call.type)


def _running(scan: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, x, axis: scan(
        x, axis, exclusive=call.get("exclusive"), reverse=call.get("reverse")
    )


def _product(*attributes: str) -> Callable[..., Value]:
    def translate(call: Call, *operands: Value) -> Value:
        a, b = (
            x.moveaxis(-1, -2) if call.get(name) else x
            for x, name in zip(operands, attributes, strict=True)
        )
        return a.astype(call.type) @ b.astype(call.type)

    return translate


OPS.update({name: _plain(build) for name, build in _PLAIN.items()})
OPS["Cast"] = lambda call, x: x.astype(call.type)
OPS["Bitcast"] = lambda call, x: ops.bit_cast(x, to=call.type)
OPS["LeakyRelu"] = lambda call, x: ops.leaky_relu(x, alpha=call.get("alpha"))
OPS.update(
    {
        "Sum": _reducing(Value.sum),
        "Mean": _reducing(Value.mean),
        "Prod": _reducing(Value.prod),
        "Max": _reducing(Value.max),
        "Min": _reducing(Value.min),
        "Any": _reducing(Value.max),
        "All": _reducing(Value.min),
        "ArgMax": _position_of(ops.arg_max),
        "ArgMin": _position_of(ops.arg_min),
        "Cumsum": _running(ops.cum_sum),
        "Cumprod": _running(ops.cum_prod),
        "MatMul": _product("transpose_a", "transpose_b"),
        "Einsum": lambda call, *inputs: ops.einsum(inputs, equation=call.get("equation")),
    }
)
OPS("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")(_product("adj_x", "adj_y"))


@OPS("TopKV2")
def _top_k(call: Call, x: Value, k: Value) -> list[Any]:
    values, indices = ops.top_k(x, [k.size()])
    return [values, indices.astype(call.op.outputs[1].dtype)]


@OPS("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(call: Call, x: Value, shares: Value) -> list[Value]:
    return [-(shares * ops.log_softmax(x)).sum(-1), ops.softmax(x) - shares]


@OPS("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(call: Call, x: Value, labels: Value) -> list[Value]:
    is_label = call.graph.positions(x.shape[-1]) == labels.astype("i64")[:, None]
    loss = -ops.gather_elements(ops.log_softmax(x), labels[:, None], axis=1)[:, 0]
    return [loss, ops.softmax(x) - is_label.astype(x.type)]
