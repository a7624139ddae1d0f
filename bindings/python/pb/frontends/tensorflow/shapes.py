"""TensorFlow's ops that make tensors, move their elements, gather or scatter."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ... import ops
from ..._library import unsupported
from ...value import Size, Value
from .. import constant_or_weight
from .call import OPS, Call, integer, integers


def _shape(call: Call, x: Value) -> Value:
    return call.graph.sizes(x.shape).astype(call.type)


def _padding(call: Call, x: Value, widths: Value, fill: Value | None = None, **mode: str) -> Value:
    return ops.pad(x, widths.T.sizes(), fill, **mode)


def _scattering(reduction: str) -> Callable[..., Value]:
    return lambda call, x, indices, updates: ops.scatter_nd(
        x, indices, updates, reduction=reduction
    )


OPS.update(
    {
        "Shape": _shape,
        "ShapeN": lambda call, *inputs: [_shape(call, x) for x in inputs],
        "VariableShape": lambda call, variable: _shape(call, variable.value),
        "Size": lambda call, x: call.graph.constant(math.prod(x.shape), call.type),
        "Rank": lambda call, x: call.graph.constant(x.rank, "i32"),
        "Fill": lambda call, shape, number: number.broadcast_to(shape.sizes()),
        "ZerosLike": lambda call, x: call.graph.full(x.shape, 0, x.type),
        "OnesLike": lambda call, x: call.graph.full(x.shape, 1, x.type),
        "Range": lambda call, *bounds: ops.range(*bounds),
        "Reshape": lambda call, x, shape: x.reshape(shape.sizes()),
        "BroadcastTo": lambda call, x, shape: x.broadcast_to(shape.sizes()),
        "Transpose": lambda call, x, order: x.transpose(integers(order)),
        "ExpandDims": lambda call, x, axis: x.unsqueeze(integer(axis)),
        "Squeeze": lambda call, x: ops.squeeze(x, call.get("squeeze_dims") or None),
        "Tile": lambda call, x, counts: ops.tile(x, counts.sizes()),
        "ConcatV2": lambda call, *inputs: ops.concat(inputs[:-1], axis=integer(inputs[-1])),
        "Unpack": lambda call, x: [x.take(i, call.get("axis")) for i in range(call.get("num"))],
        "Pad": _padding,
        "PadV2": _padding,
        "GatherNd": lambda call, x, indices: ops.gather_nd(x, indices),
        "Where": lambda call, x: ops.non_zero(x).T,
        "TensorScatterUpdate": _scattering("none"),
        "TensorScatterAdd": _scattering("add"),
        "TensorScatterMax": _scattering("max"),
        "TensorScatterMin": _scattering("min"),
    }
)


@OPS("Const")
def _constant(call: Call) -> Value:
    call.type  # noqa: B018 - it refuses strings and the like
    name = f"{call.op.graph.name}/{call.op.name}"
    return constant_or_weight(call.graph, name, np.asarray(tf.make_ndarray(call.get("value"))))


@OPS("BroadcastArgs")
def _common_shape(call: Call, *shapes: Value) -> Value:
    return _shape(call, ops.sum([call.graph.full(shape.sizes(), 0) for shape in shapes]))


@OPS("BroadcastGradientArgs")
def _broadcast_axes(call: Call, *shapes: Value) -> list[Value]:
    rank = max(len(shape.sizes()) for shape in shapes)
    padded = [([1] * rank + shape.sizes())[len(shape.sizes()) :] for shape in shapes]
    axes = ([i for i, size in enumerate(sizes) if size == 1] for sizes in padded)
    return [call.graph.sizes(listed).astype(call.type) for listed in axes]


@OPS("Pack")
def _pack(call: Call, *inputs: Value) -> Value:
    return ops.concat([x.unsqueeze(call.get("axis")) for x in inputs], axis=call.get("axis"))


@OPS("Split")
def _split(call: Call, axis: Value, x: Value) -> list[Value]:
    return ops.split(x, axis=integer(axis), num_outputs=call.get("num_split"))


@OPS("SplitV")
def _split_by_sizes(call: Call, x: Value, sizes: Value, axis: Value) -> list[Value]:
    rest = x.shape[integer(axis)] - sum(size for size in sizes.sizes() if size != -1)
    listed = [rest if size == -1 else size for size in sizes.sizes()]
    return ops.split(x, listed, axis=integer(axis))


@OPS("ReverseV2")
def _reverse(call: Call, x: Value, axes: Value) -> Value:
    for axis in integers(axes):
        x = x.slice(axis, None, None, -1)
    return x


@OPS("MirrorPad")
def _mirror(call: Call, x: Value, widths: Value) -> Value:
    if call.get("mode") == "REFLECT":
        return _padding(call, x, widths, mode="reflect")
    for axis in range(x.rank):
        before, after = widths[axis].sizes()
        flipped = x.slice(axis, None, None, -1)
        start = flipped.slice(axis, x.shape[axis] - before, None)
        x = ops.concat(start, x, flipped.slice(axis, 0, after), axis=axis)
    return x


@OPS("Slice")
def _slice(call: Call, x: Value, starts: Value, sizes: Value) -> Value:
    counts = [
        x.shape[axis] - starts[axis].size() if size == -1 else size
        for axis, size in enumerate(sizes.sizes())
    ]
    return ops.dynamic_slice(x, starts, counts)


@OPS("StridedSlice")
def _strided_slice(call: Call, x: Value, starts: Value, ends: Value, steps: Value) -> Value:
    def key(number: int) -> Any:
        def has(mask: str) -> bool:
            return bool(call.get(f"{mask}_mask") >> number & 1)

        if has("ellipsis") or has("new_axis"):
            return ... if has("ellipsis") else None
        if has("shrink_axis"):
            return starts[number]  # it may be data
        start: Size | None = None if has("begin") else starts[number].size()
        return slice(start, None if has("end") else ends[number].size(), steps[number].size())

    return x[tuple(map(key, range(len(steps.sizes()))))]


@OPS("GatherV2")
def _gather(call: Call, x: Value, indices: Value, axis: Value) -> Value:
    return _batched_take(x, indices, integer(axis) % x.rank, call.get("batch_dims"))


@OPS("ResourceGather")
def _gather_from_variable(call: Call, variable: Any, indices: Value) -> Value:
    return _batched_take(variable.value, indices, call.get("batch_dims"), call.get("batch_dims"))


def _batched_take(x: Value, indices: Value, axis: int, batch_rank: int) -> Value:
    if batch_rank == 0:
        return x.take(indices, axis)
    if batch_rank != axis:
        raise unsupported("a gather's axis must follow its batch axes")
    return ops.gather_nd(x, indices[..., None], batch_dims=batch_rank)


@OPS("ScatterNd")
def _scatter(call: Call, indices: Value, updates: Value, shape: Value) -> Value:
    zeros = call.graph.full(shape.sizes(), 0, updates.type)
    return ops.scatter_nd(zeros, indices, updates, reduction="add")


@OPS("UnsortedSegmentSum")
def _segment_sum(call: Call, x: Value, segments: Value, count: Value) -> Value:
    zeros = call.graph.full([count.size(), *x.shape[segments.rank :]], 0, x.type)
    is_kept = (segments >= 0).unsqueeze(*range(segments.rank, x.rank))
    indices = ops.max(segments, 0)[..., None]
    return ops.scatter_nd(zeros, indices, ops.where(is_kept, x, 0), reduction="add")


@OPS("OneHot")
def _one_hot(call: Call, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    is_hot = indices.astype("i64")[..., None] == call.graph.positions(depth.size())
    return ops.where(is_hot, on, off).moveaxis(-1, call.get("axis"))


@OPS("MatrixBandPart")
def _band(call: Call, x: Value, below: Value, above: Value) -> Value:
    rows, columns = map(call.graph.positions, x.shape[-2:])
    depth, below, above = rows[:, None] - columns, below.astype("i64"), above.astype("i64")
    return ops.where(((below < 0) | (depth <= below)) & ((above < 0) | (-depth <= above)), x, 0)


@OPS("SpaceToBatchND")
def _space_to_batch(call: Call, x: Value, blocks: Value, widths: Value) -> Value:
    sizes = integers(blocks)
    count = len(sizes)
    x = ops.pad(x, widths.T.sizes(), None, range(1, count + 1))
    coarse, rest = (
        [n // size for n, size in zip(x.shape[1:], sizes, strict=False)],
        x.shape[count + 1 :],
    )
    y = x.reshape(
        [x.shape[0], *(n for pair in zip(coarse, sizes, strict=True) for n in pair), *rest]
    )
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, y.rank)]
    return y.transpose(order).reshape([x.shape[0] * math.prod(sizes), *coarse, *rest])


@OPS("BatchToSpaceND")
def _batch_to_space(call: Call, x: Value, blocks: Value, crops: Value) -> Value:
    sizes = integers(blocks)
    count, batch = len(sizes), x.shape[0] // math.prod(sizes)
    y = x.reshape([*sizes, batch, *x.shape[1:]])
    pairs = (axis for i in range(count) for axis in (count + 1 + i, i))
    fine = [n * size for n, size in zip(x.shape[1:], sizes, strict=False)]
    y = y.transpose([count, *pairs, *range(2 * count + 1, y.rank)])
    y = y.reshape([batch, *fine, *x.shape[count + 1 :]])
    return ops.pad(y, (-crops).T.sizes(), None, range(1, count + 1))
