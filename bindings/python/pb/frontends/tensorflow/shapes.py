"""TensorFlow's ops that make tensors, or move their elements."""

import functools
import itertools
import math
from typing import Any, cast

import numpy as np
import tensorflow as tf

from pb import ops
from pb._arrays import inverse_order
from pb._types import is_float
from pb.frontends import constant_or_weight
from pb.frontends.formulas import flat_positions, flipped, untransposed
from pb.value import Size, Value

from .call import OPS, Call, integer, integers


def _shape(call: Call, x: Value) -> Value:
    return call.graph.sizes(x.shape).astype(call.type)


def _widths(call: Call, pairs: Value) -> list[Size]:
    """All those before the axes, and then all those after."""
    call.check(pairs >= 0, "a width is negative")
    return pairs.T.sizes()


def _pad(call: Call, x: Value, widths: Value, fill: Value | None = None, /) -> Value:
    return ops.pad(x, _widths(call, widths), fill) if x.rank else x


OPS.update(
    {
        "Shape": _shape,
        "ShapeN": lambda call, *inputs: [_shape(call, x) for x in inputs],
        "VariableShape": lambda call, variable: _shape(call, variable.value),
        "Size": lambda call, x: call.graph.constant(math.prod(x.shape), call.type),
        "Rank": lambda call, x: call.graph.constant(x.rank, "i32"),
        "Fill": lambda call, shape, number: number.broadcast_to(shape.sizes()),
        "OnesLike": lambda call, x: call.graph.full(x.shape, 1, x.type),
        "Reshape": lambda call, x, shape: x.reshape(shape.sizes()),
        "Transpose": lambda call, x, order: x.transpose(integers(order)),
        "ConjugateTranspose": lambda call, x, order: x.transpose(integers(order)),
        "Empty": lambda call, shape, init: call.graph.full(shape.sizes(), 0, call.type),
        "ExpandDims": lambda call, x, axis: x.unsqueeze(integer(axis)),
        "Squeeze": lambda call, x, squeeze_dims: ops.squeeze(x, squeeze_dims or None),
        "Tile": lambda call, x, counts: ops.tile(x, counts.sizes()),
        "ConcatV2": lambda call, *inputs: ops.concat(inputs[:-1], axis=integer(inputs[-1])),
        "ReverseV2": lambda call, x, axes: flipped(x, integers(axes)),
        "Pad": _pad,
        "PadV2": _pad,
        "Where": lambda call, x: ops.non_zero(x).T,
    }
)


@OPS("Const")
def _constant(call: Call, value: Any) -> Value:
    call.type  # noqa: B018 - it refuses strings and the like
    name = f"{call.op.graph.name}/{call.op.name}"
    return constant_or_weight(call.graph, name, np.asarray(tf.make_ndarray(value)))


@OPS("Range")
def _range(call: Call, start: Value, limit: Value, step: Value) -> Value:
    is_towards = ((step > 0) & (start <= limit)) | ((step < 0) & (start >= limit))
    call.check(is_towards, "the step leads away from the limit")
    if is_float(start.type):  # TensorFlow counts the elements in their own type, rounding and all
        count = ops.ceil(abs((limit - start) / step)).astype("i64").known()
        if count:
            return start + call.graph.positions(count[0]).astype(start.type) * step
    return ops.range(start, limit, step)


@OPS("BroadcastTo")
def _broadcast(call: Call, x: Value, shape: Value) -> Value:
    y = x.broadcast_to(shape.sizes())
    for size, wanted in zip(y.shape, shape.sizes(), strict=True):
        call.check_equal(size, wanted, "a tensor does not broadcast to the shape")
    return y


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
def _pack(call: Call, *inputs: Value, axis: int) -> Value:
    return ops.concat([x.unsqueeze(axis) for x in inputs], axis=axis)


@OPS("Unpack")
def _unpack(call: Call, x: Value, axis: int) -> list[Value]:
    count = len(call.op.outputs)
    call.check_equal(x.shape[axis], count, f"the axis does not have {count} elements")
    return [x.take(i, axis) for i in range(count)]


@OPS("Split")
def _split(call: Call, axis: Value, x: Value) -> list[Value]:
    count = len(call.op.outputs)
    call.check_equal(x.shape[integer(axis)] % count, 0, f"the axis has no {count} equal parts")
    return ops.split(x, axis=integer(axis), num_outputs=count)


@OPS("SplitV")
def _split_by_sizes(call: Call, x: Value, sizes: Value, axis: Value) -> list[Value]:
    rest = x.shape[integer(axis)] - sum(size for size in sizes.sizes() if size != -1)
    listed = [rest if size == -1 else size for size in sizes.sizes()]
    return ops.split(x, listed, axis=integer(axis))


@OPS("MirrorPad")
def _mirror(call: Call, x: Value, widths: Value, mode: str) -> Value:
    listed = _widths(call, widths)
    room = call.graph.sizes([*x.shape, *x.shape]) - int(mode == "REFLECT")
    call.check(call.graph.sizes(listed) <= ops.max(room, 0), "a width exceeds its axis")
    if mode == "REFLECT":
        return ops.pad(x, listed, mode="reflect") if x.rank else x
    for axis in range(x.rank):
        before, after = listed[axis :: x.rank]
        mirrored = flipped(x, [axis])
        start = mirrored.slice(axis, x.shape[axis] - before, None)
        x = ops.concat(start, x, mirrored.slice(axis, 0, after), axis=axis)
    return x


@OPS("Slice")
def _slice(call: Call, x: Value, starts: Value, sizes: Value) -> Value:
    counts = [
        x.shape[axis] - starts[axis].size() if size == -1 else size
        for axis, size in enumerate(sizes.sizes())
    ]
    last_starts = call.graph.sizes(x.shape) - call.graph.sizes(counts)
    starts = starts.astype("i64")
    call.check((starts >= 0) & (starts <= last_starts), "the slice reaches outside the tensor")
    return ops.dynamic_slice(x, starts, counts)


@OPS("StridedSlice")
def _strided_slice(
    call: Call,
    x: Value,
    starts: Value,
    ends: Value,
    steps: Value,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Value:
    def bound(place: int, given: Value, number: int) -> Size:
        """A constant may share its vector with an index that is data."""
        if given.known() is None:
            constants = tf.get_static_value(call.op.inputs[place], partial=True)
            if constants is not None and constants[number] is not None:
                return int(constants[number])
        return given[number].size()

    def key(number: int) -> Any:
        bit = 1 << number
        if (ellipsis_mask | new_axis_mask) & bit:
            return ... if ellipsis_mask & bit else None
        if shrink_axis_mask & bit:
            return starts[number]  # it may be data
        start = None if begin_mask & bit else bound(1, starts, number)
        return slice(
            start, None if end_mask & bit else bound(2, ends, number), steps[number].size()
        )

    return x[tuple(map(key, range(len(steps.sizes()))))]


@OPS("TensorStridedSliceUpdate")
@functools.wraps(_strided_slice)
def _update_slice(call: Call, x: Value, *inputs: Value, **masks: int) -> Value:
    places = _strided_slice(call, flat_positions(call.graph, x.shape), *inputs[:3], **masks)
    updates = inputs[3].broadcast_to(places.shape)
    return ops.scatter_nd(x.reshape([-1]), places[..., None], updates).reshape(x.shape)


@OPS("Roll")
def _roll(call: Call, x: Value, shifts: Value, axes: Value) -> Value:
    for number, axis in enumerate(integers(axes)):
        sources = call.graph.positions(x.shape[axis]) - shifts.reshape([-1])[number].astype("i64")
        x = x.take(sources % x.shape[axis], axis)
    return x


@OPS("ReverseSequence")
def _reverse_sequence(call: Call, x: Value, lengths: Value, seq_dim: int, batch_dim: int) -> Value:
    call.check_indices(lengths, [x.shape[seq_dim] + 1])
    order = [batch_dim % x.rank, seq_dim % x.rank]
    order += [axis for axis in range(x.rank) if axis not in order]
    y = ops.reverse_sequence(x.transpose(order), lengths.astype("i64"), batch_axis=0, time_axis=1)
    return untransposed(y, order)


@OPS("InvertPermutation")
def _inverse(call: Call, order: Value) -> Value:
    if order.known() is not None:
        return call.graph.sizes(inverse_order(integers(order)))
    places = call.graph.positions(order.shape[0])
    ordered, inverse = ops.top_k(order, order.shape, largest=0)
    call.check(ordered.astype("i64") == places, "the input is no permutation")
    return cast(Value, inverse)


@OPS("ListDiff")
def _difference(call: Call, x: Value, others: Value) -> list[Value]:
    """Gradients use it on axes, which must stay known."""
    listed, dropped = x.known(), others.known()
    if listed is not None and dropped is not None:
        places = call.graph.sizes([i for i, each in enumerate(listed) if each not in dropped])
    else:
        places = ops.non_zero((x[:, None] != others).min(1))[0]
    return [x.take(places), places]


@OPS("MatrixBandPart")
def _band(call: Call, x: Value, below: Value, above: Value) -> Value:
    rows, columns = map(call.graph.positions, x.shape[-2:])
    depth, below, above = rows[:, None] - columns, below.astype("i64"), above.astype("i64")
    call.check((below <= x.shape[-2]) & (above <= x.shape[-1]), "the band exceeds the matrix")
    return ops.where(((below < 0) | (depth <= below)) & ((above < 0) | (-depth <= above)), x, 0)


@OPS("SpaceToBatchND")
def _space_to_batch(call: Call, x: Value, blocks: Value, widths: Value) -> Value:
    sizes = integers(blocks)
    count = len(sizes)
    x = ops.pad(x, _widths(call, widths), None, range(1, count + 1))
    coarse = [n // size for n, size in zip(x.shape[1:], sizes, strict=False)]
    rest = x.shape[count + 1 :]
    y = x.reshape([x.shape[0], *itertools.chain(*zip(coarse, sizes, strict=True)), *rest])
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
    return ops.pad(y, [-width for width in _widths(call, crops)], None, range(1, count + 1))
