"""JAX's convolution and pooling."""

import math
from typing import Any

from pb import ops
from pb._library import unsupported
from pb.frontends.formulas import untransposed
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
    x, w = as_factors(call, x, w, precision)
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
    y = ops.conv(x, w, pads=pads, group=groups, **steps)
    return untransposed(y, dimension_numbers.out_spec)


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
    if any(factor > 1 for factor in base_dilation):
        x = ops.dilate(x, fill, factors=base_dilation)
    x = ops.pad(x, _widths(padding), fill)
    windows = ops.windows(x, window_dimensions, strides=window_strides, dilations=window_dilation)
    return getattr(windows, reduction)(range(x.rank, 2 * x.rank))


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
    if select_prim.name not in ("ge", "le"):
        raise unsupported(f"selecting by {select_prim.name} is not supported")
    combiner, find = ("max", ops.arg_max) if select_prim.name == "ge" else ("min", ops.arg_min)

    def windows_of(y: Value) -> Value:
        windows = ops.windows(y, window_dimensions, strides=window_strides)
        return windows.reshape([*grad.shape, math.prod(window_dimensions)])

    x = ops.pad(x, _widths(padding), identity_of(combiner, x))
    count = math.prod(x.shape)
    places = windows_of(call.graph.positions(count).reshape(x.shape))
    chosen = ops.gather_elements(places, find(windows_of(x), axis=-1), axis=-1)
    sums = ops.scatter_nd(call.graph.full([count], 0, x.type), chosen, grad, reduction="add")
    return ops.pad(sums.reshape(x.shape), [-width for width in _widths(padding)])
