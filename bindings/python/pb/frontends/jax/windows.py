"""JAX's convolution and pooling."""

import math
from collections.abc import Callable
from typing import Any

from ... import ops
from ..._library import unsupported
from ...value import Value
from .call import PRIMITIVES, Call, identity_of, undone


def _widths(padding: Any) -> list[Any]:
    return [before for before, _ in padding] + [after for _, after in padding]


@PRIMITIVES("conv_general_dilated")
def _convolution(
    call: Call, x: Value, w: Value, dimension_numbers: Any, **parameters: Any
) -> Value:
    x = x.astype(call.type).transpose(dimension_numbers.lhs_spec)
    w = w.astype(call.type).transpose(dimension_numbers.rhs_spec)
    groups = parameters["feature_group_count"]
    if (parts := parameters["batch_group_count"]) > 1:  # each part of the batch is a group
        batch, channels, *image = x.shape
        x = x.reshape([parts, batch // parts, channels, *image]).moveaxis(0, 1)
        x, groups = x.reshape([batch // parts, parts * channels, *image]), parts
    if any(factor > 1 for factor in parameters["lhs_dilation"]):
        x = ops.dilate(x, factors=[1, 1, *parameters["lhs_dilation"]])
    pads = _widths(parameters["padding"])
    if not all(isinstance(width, int) and width >= 0 for width in pads):
        x, pads = ops.pad(x, pads, None, range(2, x.rank)), [0] * len(pads)
    steps = {"strides": parameters["window_strides"], "dilations": parameters["rhs_dilation"]}
    return undone(ops.conv(x, w, pads=pads, group=groups, **steps), dimension_numbers.out_spec)


def _windows(x: Value, fill: Value, parameters: Any) -> Value:
    if any(factor > 1 for factor in parameters.get("base_dilation", ())):
        x = ops.dilate(x, fill, factors=parameters["base_dilation"])
    return ops.windows(
        ops.pad(x, _widths(parameters["padding"]), fill),
        parameters["window_dimensions"],
        strides=parameters["window_strides"],
        dilations=parameters.get("window_dilation"),
    )


def _pooling(combiner: str, reduce: Callable[..., Value]) -> Callable[..., Value]:
    return lambda call, x, **parameters: reduce(
        _windows(x, identity_of(combiner, x), parameters), range(x.rank, 2 * x.rank)
    )


PRIMITIVES["reduce_window_sum"] = _pooling("add", Value.sum)
PRIMITIVES["reduce_window_max"] = _pooling("max", Value.max)
PRIMITIVES["reduce_window_min"] = _pooling("min", Value.min)


@PRIMITIVES("select_and_scatter_add")
def _pooling_gradient(call: Call, grad: Value, x: Value, select_prim: Any, **window: Any) -> Value:
    """Each window's element of `grad` goes to the first place of its extreme."""
    if select_prim.name not in ("ge", "le"):
        raise unsupported(f"selecting by {select_prim.name} is not supported")
    combiner, find = ("max", ops.arg_max) if select_prim.name == "ge" else ("min", ops.arg_min)
    count = math.prod(x.shape)
    flat = [*grad.shape, math.prod(window["window_dimensions"])]
    places = call.graph.positions(count).reshape(x.shape)
    chosen = find(_windows(x, identity_of(combiner, x), window).reshape(flat), axis=-1)
    places = ops.gather_elements(
        _windows(places, places.operand(0), window).reshape(flat), chosen, axis=-1
    )
    sums = ops.scatter_nd(call.graph.full([count], 0, x.type), places, grad, reduction="add")
    return sums.reshape(x.shape)
