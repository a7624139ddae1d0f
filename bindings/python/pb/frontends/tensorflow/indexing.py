"""TensorFlow's ops that gather or scatter. An index out of range fails, as on TensorFlow's CPU."""

from typing import Any

from pb import ops
from pb._library import unsupported
from pb.value import Value

from .call import OPS, Call, integer


def _batched_take(call: Call, x: Value, indices: Value, axis: int, batch_rank: int) -> Value:
    batch_rank += indices.rank if batch_rank < 0 else 0
    call.check_indices(indices, [x.shape[axis]])
    if batch_rank == 0:
        return x.take(indices, axis)
    if batch_rank != axis:
        raise unsupported("a gather's axis must follow its batch axes")
    return ops.gather_nd(x, indices[..., None], batch_dims=batch_rank)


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


@OPS.family({f"TensorScatter{name}": name.lower() for name in ("Add", "Max", "Min")})
@OPS.family({"TensorScatterUpdate": "none"})
def _scatter(
    how: str, call: Call, x: Value, tuples: Value, updates: Value, bad_indices_policy: str = ""
) -> Value:
    _check_tuples(call, x, tuples, bad_indices_policy)
    return ops.scatter_nd(x, tuples, updates, reduction=how)


@OPS("ScatterNd")
def _scatter_into_zeros(
    call: Call, tuples: Value, updates: Value, shape: Value, bad_indices_policy: str = ""
) -> Value:
    zeros = call.graph.full(shape.sizes(), 0, updates.type)
    return _scatter("add", call, zeros, tuples, updates, bad_indices_policy)


@OPS("UnsortedSegmentSum")
def _segment_sum(call: Call, x: Value, segments: Value, count: Value) -> Value:
    """A negative segment is dropped."""
    call.check(segments.astype("i64") < count.size(), "a segment is out of range")
    zeros = call.graph.full([count.size(), *x.shape[segments.rank :]], 0, x.type)
    is_kept = (segments >= 0).unsqueeze(*range(segments.rank, x.rank))
    indices = ops.max(segments, 0)[..., None]
    return ops.scatter_nd(zeros, indices, ops.where(is_kept, x, 0), reduction="add")


@OPS("OneHot")
def _one_hot(call: Call, indices: Value, depth: Value, on: Value, off: Value, axis: int) -> Value:
    call.check(depth >= 0, "the depth is negative")
    is_hot = indices.astype("i64")[..., None] == call.graph.positions(depth.size())
    return ops.where(is_hot, on, off).moveaxis(-1, axis)
