"""TensorFlow's ops that gather or scatter. An index out of range fails, as on TensorFlow's CPU."""

import math
from typing import Any

import tensorflow as tf

from pb import ops
from pb._library import unsupported
from pb._types import is_float, numpy_type
from pb.value import Value

from .call import OPS, Call, integer, integers


def _batched_take(call: Call, x: Value, indices: Value, axis: int, batch_rank: int) -> Value:
    batch_rank += indices.rank if batch_rank < 0 else 0
    call.check_indices(indices, [x.shape[axis]])
    if batch_rank == 0:
        return x.take(indices, axis)
    y = ops.gather_nd(x.moveaxis(axis, batch_rank), indices[..., None], batch_dims=batch_rank)
    between = range(indices.rank, indices.rank + axis - batch_rank)  # the axes before `axis`
    picked = range(batch_rank, indices.rank)
    return y.transpose([*range(batch_rank), *between, *picked, *range(between.stop, y.rank)])


@OPS("GatherV2")
def _gather(call: Call, x: Value, indices: Value, axis: Value, batch_dims: int) -> Value:
    return _batched_take(call, x, indices, integer(axis) % x.rank, batch_dims)


@OPS("ResourceGather")
def _gather_from_variable(call: Call, variable: Any, indices: Value, batch_dims: int) -> Value:
    axis = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    return _batched_take(call, variable.value, indices, axis, axis)


def _check_tuples(call: Call, x: Value, tuples: Value, policy: str) -> None:
    if policy not in ("", "DEFAULT", "ERROR"):
        raise unsupported(f"bad_indices_policy={policy!r} is not supported")
    call.check_indices(tuples, x.shape[: integer(call.size(tuples.shape[-1]))])


@OPS("GatherNd")
def _gather_by_tuples(call: Call, x: Value, tuples: Value, bad_indices_policy: str = "") -> Value:
    _check_tuples(call, x, tuples, bad_indices_policy)
    return ops.gather_nd(x, tuples)


@OPS.family({f"TensorScatter{name}": name for name in ("Update", "Add", "Sub", "Max", "Min")})
def scatter(
    how: str, call: Call, x: Value, tuples: Value, updates: Value, bad_indices_policy: str = ""
) -> Value:
    _check_tuples(call, x, tuples, bad_indices_policy)
    reduction = {"Update": "none", "Sub": "add"}.get(how, how.lower())
    return ops.scatter_nd(x, tuples, -updates if how == "Sub" else updates, reduction=reduction)


@OPS("ScatterNd")
def _scatter_into_zeros(
    call: Call, tuples: Value, updates: Value, shape: Value, bad_indices_policy: str = ""
) -> Value:
    zeros = call.graph.full(shape.sizes(), 0, updates.type)
    return scatter("Add", call, zeros, tuples, updates, bad_indices_policy)


@OPS("SparseToDense")
def _to_dense(call: Call, tuples: Value, shape: Value, updates: Value, fill: Value) -> Value:
    tuples = tuples.reshape([-1, len(shape.sizes())])
    updates = updates.broadcast_to(tuples.shape[:1])
    return scatter("Update", call, fill.broadcast_to(shape.sizes()), tuples, updates)


@OPS("DynamicStitch", "ParallelDynamicStitch")
def _stitch(call: Call, *inputs: Value) -> Value:
    """It is a gather, so that shapes which gradients stitch together stay known."""
    places, parts = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    row = parts[0].shape[places[0].rank :]
    pairs = zip(parts, places, strict=True)
    rows = ops.concat([x.reshape([math.prod(at.shape), *row]) for x, at in pairs], axis=0)
    listed = integers(ops.concat([at.reshape([-1]) for at in places], axis=0))
    sources = {place: number for number, place in enumerate(listed)}
    if sorted(sources) != list(range(len(sources))):
        raise unsupported("a stitch must fill each row of its result")
    return rows.take(call.graph.sizes([sources[place] for place in sorted(sources)]))


@OPS("DynamicPartition")
def _partition(call: Call, x: Value, parts: Value) -> list[Value]:
    call.check_indices(parts, [len(call.op.outputs)])
    rows, flat = x.reshape([math.prod(parts.shape), *x.shape[parts.rank :]]), parts.reshape([-1])
    return [ops.compress(rows, flat == number, axis=0) for number in range(len(call.op.outputs))]


# ---- Segments and bins ----

_COMBINERS = {"Sum": "add", "Prod": "mul", "Max": "max", "Min": "min"}


@OPS.family({f"UnsortedSegment{name}": how for name, how in _COMBINERS.items()})
def _combine_segments(how: str, call: Call, x: Value, segments: Value, count: Value) -> Value:
    """A negative segment is dropped."""
    call.check(segments.astype("i64") < count.size(), "a segment is out of range")
    limits = tf.as_dtype(numpy_type(x.type))
    number = {"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[how]
    neutral = x.operand(float(number) if is_float(x.type) else int(number))
    initial = neutral.broadcast_to([count.size(), *x.shape[segments.rank :]])
    is_kept = (segments >= 0).unsqueeze(*range(segments.rank, x.rank))
    indices = ops.max(segments, 0)[..., None]
    return ops.scatter_nd(initial, indices, ops.where(is_kept, x, neutral), reduction=how)


@OPS("Bincount", "DenseBincount")
def _count_bins(
    call: Call, bins: Value, count: Value, weights: Value, binary_output: bool = False
) -> Value:
    """A bin beyond the count is dropped. DenseBincount counts each row of a matrix by itself."""
    call.check(bins >= 0, "a bin is negative")
    size, bins = count.size(), bins.astype("i64")
    rows = bins.shape[:1] if call.op.type == "DenseBincount" and bins.rank == 2 else ()
    starts = call.graph.positions(rows[0])[:, None] * size if rows else 0
    segments = ops.where(bins < size, bins + starts, -1)
    is_plain = binary_output or 0 in weights.shape
    terms = call.graph.full(bins.shape, 1, weights.type) if is_plain else weights
    sums = _combine_segments("add", call, terms, segments, call.size(math.prod(rows) * size))
    return (ops.min(sums, 1) if binary_output else sums).reshape([*rows, size])


@OPS("HistogramFixedWidth")
def _histogram(call: Call, x: Value, limits: Value, count: Value) -> Value:
    call.check(limits[0] < limits[1], "the range of a histogram is empty")
    step = (limits[1] - limits[0]).astype("f64") / count.astype("f64")
    bins = ((ops.max(x, limits[0]) - limits[0]).astype("f64") / step).astype("i64")
    return ops.bin_count(ops.min(bins, count.size() - 1).reshape([-1]), count.size())


@OPS.family({"LowerBound": "left", "UpperBound": "right"})
def _search(side: str, call: Call, ordered: Value, x: Value) -> Value:
    return ops.search_sorted(ordered, x, side=side)


@OPS("Bucketize")
def _bucket(call: Call, x: Value, boundaries: list[float]) -> Value:
    x = x if x.type == "f64" else x.astype("f32")
    return ops.search_sorted(x.operand(boundaries), x, side="right")


@OPS("Unique", "UniqueWithCounts")
def _unique(call: Call, x: Value) -> list[Value]:
    """To TensorFlow each NaN is distinct, which pb cannot follow."""
    call.check(x == x, "tf.unique of NaN is not supported")
    distinct, _, inverse, counts = ops.unique(x, sorted=0)
    return [distinct, inverse, counts]


@OPS("UnravelIndex")
def _unravel(call: Call, places: Value, shape: Value) -> Value:
    call.check_indices(places, [math.prod(shape.sizes())])
    strides = ops.cum_prod(shape, 0, exclusive=1, reverse=1)
    return (places[..., None] // strides % shape).moveaxis(-1, 0)


@OPS("OneHot")
def _one_hot(call: Call, indices: Value, depth: Value, on: Value, off: Value, axis: int) -> Value:
    call.check(depth >= 0, "the depth is negative")
    is_hot = indices.astype("i64")[..., None] == call.graph.positions(depth.size())
    return ops.where(is_hot, on, off).moveaxis(-1, axis)
