"""ATen's reductions, scans and products."""

import math
from typing import Any

from pb import ops
from pb._types import is_float
from pb.frontends.formulas import Build, as_number, for_type, widened
from pb.value import Value

from .call import ATEN, Call


def _axes(x: Value, axes: Any) -> list[int]:
    """None, and also an empty list, stand for all."""
    listed = [axes] if isinstance(axes, int) else axes
    return list(listed if listed and x.rank else range(x.rank))


@ATEN.family({"sum": Value.sum, "mean": Value.mean, "prod": Value.prod})
def _reduce(build: Build, call: Call, x: Value, /, dim: Any = None, keepdim: bool = False) -> Value:
    return for_type(build, call.type)(call.cast(x), _axes(x, dim), keepdim)


ATEN["prims.sum"] = lambda call, x, /, dims: call.cast(x).sum(dims if x.rank else [])


def require_elements(call: Call, x: Value, dim: Any) -> None:
    count = call.cast(math.prod(x.shape[axis] for axis in _axes(x, dim)), "i64")
    call.graph.check(count > 0, "an extreme is taken of no elements")


@ATEN.family({"amax": Value.max, "max.default": Value.max})
@ATEN.family({"amin": Value.min, "min.default": Value.min})
def _extreme(find: Build, call: Call, x: Value, /, dim: Any = None, keepdim: bool = False) -> Value:
    require_elements(call, x, dim)
    return find(x, _axes(x, dim), keepdim)


@ATEN.family({"any": Value.max, "all": Value.min})
def _holds(reduce: Build, call: Call, x: Value, /, dim: Any = None, keepdim: bool = False) -> Value:
    """Here an empty list is no axis at all."""
    return reduce(x.astype("bool"), [] if dim == [] else _axes(x, dim), keepdim)


@ATEN("var_mean.correction", "var.correction")
def _var_mean(call: Call, x: Value, /, dim: Any, correction: Any, keepdim: bool) -> list[Value]:
    x, axes = widened(x), _axes(x, dim)
    mean = x.mean(axes, keepdims=True)
    count = x.operand(math.prod(x.shape[axis] for axis in axes))
    freedom = ops.max(count - call.cast(1 if correction is None else correction, x.type), 0)
    variance = ((x - mean) ** 2).sum(axes, keepdim) / freedom
    return [variance, mean.reshape(variance.shape)]


@ATEN.family({"argmax": ops.arg_max, "argmin": ops.arg_min})
def _position(find: Build, call: Call, x: Value, /, dim: int | None, keepdim: bool) -> Value:
    require_elements(call, x, dim)
    x = as_number(x)
    if dim is not None and x.rank:
        return find(x, axis=dim, keepdims=keepdim)
    return find(x.reshape([-1]), keepdims=0).reshape([1] * x.rank if keepdim else [])


@ATEN.family({"max.dim": ("amax", "argmax"), "min.dim": ("amin", "argmin")})
def _with_position(rows: Any, call: Call, x: Value, /, dim: int, keepdim: bool) -> list[Value]:
    return [ATEN[row](call, x, dim, keepdim) for row in rows]


@ATEN.family({"cumsum": ops.cum_sum, "cumprod": ops.cum_prod, "logcumsumexp": ops.log_cum_sum_exp})
@ATEN.family({"_softmax": ops.softmax, "_log_softmax": ops.log_softmax})
def _along_axis(build: Build, call: Call, x: Value, /, dim: int) -> Value:
    """A tensor without axes counts as one of a single element."""
    return build(call.cast(x if x.rank else x[None]), axis=dim).reshape(x.shape)


@ATEN.family({"cummax": ops.cum_max, "cummin": ops.cum_min})
def _running_extreme(build: Build, call: Call, x: Value, /, dim: int) -> list[Value]:
    """Of equal elements, and of NaNs, it is the position of the latest."""
    rows = as_number(x if x.rank else x[None]).moveaxis(dim, -1)
    extremes = build(rows, -1)
    is_new = (rows == extremes) | (rows != rows)
    places = ops.cum_max(ops.where(is_new, call.graph.positions(rows.shape[-1]), 0), -1)
    return [each.moveaxis(-1, dim).reshape(x.shape) for each in (extremes, places)]


@ATEN("hash_tensor")
def _hash(call: Call, x: Value, /, dim: Any, keepdim: bool) -> Value:
    """The exclusive or of the elements as 64 bits: for each bit, the parity of its sum."""
    words = ops.bit_cast(x.astype("f64" if is_float(x.type) else "i64"), to="u64")
    places, axes = list(range(64)), [axis % x.rank for axis in _axes(x, dim)]
    return (((words[..., None] >> places).sum(axes, keepdim) & 1) << places).sum(-1)


# ---- Products ----

ATEN("mm", "bmm", "matmul")(lambda call, a, b, /: call.cast(a) @ call.cast(b))


@ATEN("addmm")
def _addmm(call: Call, bias: Value, a: Value, b: Value, /, beta: Any, alpha: Any) -> Value:
    """With a beta of 0, not even a NaN of the bias counts."""
    a, b, bias = map(call.cast, (a, b, bias))
    if is_float(call.type) and isinstance(alpha, int | float) and isinstance(beta, int | float):
        return ops.gemm(a, b, None if beta == 0 else bias, alpha=alpha, beta=beta)
    product, bias, alpha, beta = call.promoted(a @ b, bias, alpha, beta)
    return product * alpha + ops.where(beta == 0, beta, bias * beta)


@ATEN("linear")
def _linear(call: Call, x: Value, /, weight: Value, bias: Value | None) -> Value:
    product = call.cast(x) @ call.cast(weight).T
    return product if bias is None else product + call.cast(bias)
