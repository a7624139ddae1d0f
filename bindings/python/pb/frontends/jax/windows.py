"""JAX's convolution and pooling."""

import math
from typing import Any

from pb import ops
from pb._library import unsupported
from pb._types import bit_count, is_float
from pb.frontends.formulas import Build, as_number, flat_positions, untransposed
from pb.value import Value

from .call import PRIMITIVES, Call, identity_of
from .reductions import as_factors


def _widths(padding: Any) -> list[Any]:
    return [before for before, _ in padding] + [after for _, after in padding]


@PRIMITIVES("conv_general_dilated")
def _convolution(
    call: Call,
    x: Value,
    w: Value,
    dimension_numbers: Any,
    window_strides: Any,
    padding: Any,
    lhs_dilation: Any,
    rhs_dilation: Any,
    feature_group_count: int,
    batch_group_count: int,
    precision: Any,
) -> Value:
    if 0 in call.shape:
        return call.graph.full(call.shape, 0, call.type)
    convolve = ops.conv if is_float(call.type) or is_float(x.type) else ops.conv_integer
    if convolve is ops.conv:
        x, w = as_factors(call, x, w, precision)
    elif max(bit_count(x.type), bit_count(w.type)) > 8 or bit_count(call.type) > 32:
        raise unsupported("a convolution of integers must have operands of 8 bits, and sums of 32")
    x, w = x.transpose(dimension_numbers.lhs_spec), w.transpose(dimension_numbers.rhs_spec)
    groups = feature_group_count
    if (parts := batch_group_count) > 1:  # each part of the batch is a group
        batch, channels, *image = x.shape
        x = x.reshape([parts, batch // parts, channels, *image]).moveaxis(0, 1)
        x, groups = x.reshape([batch // parts, parts * channels, *image]), parts
    if any(factor > 1 for factor in lhs_dilation):
        x = ops.dilate(x, factors=[1, 1, *lhs_dilation])
    pads = _widths(padding)
    if not all(isinstance(width, int) and width >= 0 for width in pads):
        x, pads = ops.pad(x, pads, None, range(2, x.rank)), [0] * len(pads)
    steps = {"strides": window_strides, "dilations": rhs_dilation}
    y = convolve(x, w, pads=pads, group=groups, **steps)
    return untransposed(y, dimension_numbers.out_spec)


def _windows(x: Value, fill: Value, sizes: Any, padding: Any, spacing: Any, **steps: Any) -> Value:
    if any(factor > 1 for factor in spacing):
        x = ops.dilate(x, fill, factors=spacing)
    return ops.windows(ops.pad(x, _widths(padding), fill), sizes, **steps)


def _search_of(select_prim: Any) -> tuple[str, Build]:
    if select_prim.name not in ("ge", "le"):
        raise unsupported(f"selecting by {select_prim.name} is not supported")
    return ("max", ops.arg_max) if select_prim.name == "ge" else ("min", ops.arg_min)


@PRIMITIVES.family({f"reduce_window_{name}": name for name in ("sum", "max", "min")})
def _pool(
    reduction: str,
    call: Call,
    x: Value,
    window_dimensions: Any,
    window_strides: Any,
    padding: Any,
    base_dilation: Any,
    window_dilation: Any,
) -> Value:
    if x.rank == 0:
        return x
    fill = identity_of("add" if reduction == "sum" else reduction, x)
    steps = {"strides": window_strides, "dilations": window_dilation}
    windows = _windows(x, fill, window_dimensions, padding, base_dilation, **steps)
    return getattr(windows, reduction)(range(x.rank, 2 * x.rank))


@PRIMITIVES("select_and_gather_add")
def _pooling_tangent(
    call: Call,
    tangent: Value,
    x: Value,
    select_prim: Any,
    window_dimensions: Any,
    window_strides: Any,
    padding: Any,
    base_dilation: Any,
    window_dilation: Any,
) -> Value:
    """The element of `tangent` at the first place of each window's extreme."""
    combiner, find = _search_of(select_prim)
    steps = {"strides": window_strides, "dilations": window_dilation}

    def windows_of(y: Value, fill: Value) -> Value:
        windows = _windows(y, fill, window_dimensions, padding, base_dilation, **steps)
        return windows.reshape([*call.shape, math.prod(window_dimensions)])

    places = find(windows_of(x, identity_of(combiner, x)), axis=-1)
    return ops.gather_elements(windows_of(tangent, tangent.operand(0)), places, axis=-1)[..., 0]


@PRIMITIVES("select_and_scatter_add")
def _pooling_gradient(
    call: Call,
    grad: Value,
    x: Value,
    select_prim: Any,
    window_dimensions: Any,
    window_strides: Any,
    padding: Any,
) -> Value:
    """Each window's element of `grad` goes to the first place of its extreme, even in padding."""
    combiner, find = _search_of(select_prim)

    def windows_of(y: Value) -> Value:
        windows = ops.windows(y, window_dimensions, strides=window_strides)
        return windows.reshape([*grad.shape, math.prod(window_dimensions)])

    x = as_number(ops.pad(x, _widths(padding), identity_of(combiner, x)))
    count, grad = math.prod(x.shape), as_number(grad)
    places = windows_of(flat_positions(call.graph, x.shape))
    chosen = ops.gather_elements(places, find(windows_of(x), axis=-1), axis=-1)
    sums = ops.scatter_nd(call.graph.full([count], 0, x.type), chosen, grad, reduction="add")
    return ops.pad(sums.reshape(x.shape), [-width for width in _widths(padding)])
