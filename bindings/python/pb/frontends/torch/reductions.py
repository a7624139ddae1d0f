"""ATen's reductions, scans, sorts and products."""

import math
from collections.abc import Callable
from typing import Any

from ... import ops
from ...value import Value
from .call import ATEN, Call, size_of


def _axes(x: Value, axes: Any) -> list[int]:
    """None, and also an empty list, stand for all."""
    listed = [axes] if isinstance(axes, int) else axes
    return list(listed if listed and x.rank else range(x.rank))


def _reducing(reduce: Callable[..., Value]) -> Callable[..., Value]:
    def translate(call: Call, x: Value, *arguments: Any) -> Value:
        axes, keeps = arguments[:2] if len(arguments) > 1 else (None, False)
        return reduce(call.cast(x), _axes(x, axes), keeps)

    return translate


ATEN("sum", "prims.sum")(_reducing(Value.sum))
ATEN("mean")(_reducing(Value.mean))
ATEN("prod")(_reducing(Value.prod))
ATEN("amax", "max.default")(_reducing(Value.max))
ATEN("amin", "min.default")(_reducing(Value.min))
ATEN("any")(_reducing(lambda x, *where: x.astype("bool").max(*where)))
ATEN("all")(_reducing(lambda x, *where: x.astype("bool").min(*where)))


@ATEN("var_mean.correction")
def _var_mean(call: Call, x: Value, axes: Any, correction: Any, keeps: bool) -> list[Value]:
    x, axes = x if x.type == "f64" else x.astype("f32"), _axes(x, axes)
    mean = x.mean(axes, keepdims=True)
    count = x.operand(math.prod(x.shape[axis] for axis in axes))
    freedom = ops.max(count - (1 if correction is None else correction), 0)
    variance = ((x - mean) ** 2).sum(axes, keeps) / freedom
    return [variance, mean.reshape(variance.shape)]


ATEN["var.correction"] = lambda *arguments: _var_mean(*arguments)[0]


def _position_of(find: Callable[..., Value]) -> Callable[..., Value]:
    def translate(call: Call, x: Value, axis: int | None, keeps: bool) -> Value:
        x = x.astype("u8") if x.type == "bool" else x
        if axis is not None and x.rank:
            return find(x, axis=axis, keepdims=keeps)
        return find(x.reshape([-1]), keepdims=0).reshape([1] * x.rank if keeps else [])

    return translate


ATEN["argmax"], ATEN["argmin"] = _position_of(ops.arg_max), _position_of(ops.arg_min)
ATEN["max.dim"] = lambda call, *given: [ATEN["amax"](call, *given), ATEN["argmax"](call, *given)]
ATEN["min.dim"] = lambda call, *given: [ATEN["amin"](call, *given), ATEN["argmin"](call, *given)]

ATEN["cumsum"] = lambda call, x, axis, _: ops.cum_sum(call.cast(x), axis) if x.rank else x
ATEN["cumprod"] = lambda call, x, axis, _: ops.cum_prod(call.cast(x), axis) if x.rank else x
ATEN["logcumsumexp"] = lambda call, x, axis: ops.log_cum_sum_exp(x, axis=axis)
ATEN["_softmax"] = lambda call, x, axis, _: ops.softmax(call.cast(x), axis=axis)
ATEN["_log_softmax"] = lambda call, x, axis, _: ops.log_softmax(call.cast(x), axis=axis)


@ATEN("topk")
def _top_k(call: Call, x: Value, k: Any, axis: int, largest: bool, *_: Any) -> list[Value]:
    x = x.astype("u8") if x.type == "bool" else x
    return ops.top_k(x, [size_of(k)], axis=axis, largest=largest)


@ATEN("sort")
def _sort(call: Call, x: Value, *arguments: Any) -> list[Value]:
    axis, descending = arguments[-2:]
    return _top_k(call, x, x.shape[axis], axis, descending)


# ---- Products ----

ATEN("mm", "bmm", "matmul")(lambda call, a, b, *_: call.cast(a) @ call.cast(b))


@ATEN("addmm")
def _addmm(call: Call, bias: Value, a: Value, b: Value, beta: Any, alpha: Any) -> Value:
    return ops.gemm(a, b, None if beta == 0 else bias, alpha=alpha, beta=beta)


@ATEN("linear")
def _linear(call: Call, x: Value, weight: Value, bias: Value | None) -> Value:
    product = call.cast(x) @ call.cast(weight).T
    return product if bias is None else product + call.cast(bias)
