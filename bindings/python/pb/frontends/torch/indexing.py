"""ATen's gathers and scatters."""

import functools
from typing import Any

from ... import ops
from ..._library import unsupported
from ...value import Value
from .call import ATEN, Call

_REDUCTIONS = {"sum": "add", "add": "add", "prod": "mul", "multiply": "mul"}
_REDUCTIONS |= {"amax": "max", "amin": "min"}

ATEN["embedding"] = lambda call, table, indices, *_: table.take(indices)
ATEN["nonzero"] = lambda call, x: ops.non_zero(x).T


@ATEN("index_select")
def _index_select(call: Call, x: Value, axis: int, indices: Value) -> Value:
    return x.take(indices.reshape([-1]), axis) if x.rank else x


@ATEN("gather")
def _gather(call: Call, x: Value, axis: int, indices: Value, is_sparse: bool) -> Value:
    if x.rank == 0 or indices.rank == 0:
        return x.reshape([-1]).take(indices)
    return ops.gather_elements(x, indices, axis=axis)


def _scatter(call: Call, x: Value, axis: int, indices: Value, source: Any, reduction: str) -> Value:
    updates = call.cast(source)
    if updates.rank == 0:
        updates = updates.broadcast_to(indices.shape)
    updates = updates[tuple(slice(size) for size in indices.shape)]
    return ops.scatter_elements(x, indices, updates, axis=axis, reduction=reduction)


ATEN["scatter"] = lambda call, x, axis, indices, source, how=None: _scatter(
    call, x, axis, indices, source, _REDUCTIONS[how] if how else "none"
)
ATEN["scatter_add"] = functools.partial(_scatter, reduction="add")


@ATEN("scatter_reduce")
def _scatter_reduce(
    call: Call, x: Value, axis: int, indices: Value, source: Value, how: str, with_self: bool
) -> Value:
    if not with_self:  # what is hit starts from nothing, or from any update that is idempotent
        start = {"sum": 0, "mean": 0, "prod": 1}.get(how, source)
        x = _scatter(call, x, axis, indices, start, "none")
    if how != "mean":
        return _scatter(call, x, axis, indices, source, _REDUCTIONS[how])
    counts = _scatter(call, call.full(x.shape, int(with_self)), axis, indices, 1, "add")
    total = _scatter(call, x, axis, indices, source, "add")
    return (ops.div if "f" in x.type else ops.floor_div)(total, ops.max(counts, 1))


class _Selection:
    """NumPy's advanced indexing, as a gather_nd of the tensor with the indexed axes first."""

    def __init__(self, x: Value, keys: list[Value | None]) -> None:
        listed: list[Value | None] = []
        for key in keys:
            if key is not None and key.type in ("bool", "u8"):
                coordinates = ops.non_zero(key)
                listed += [coordinates[axis] for axis in range(key.rank)]
            else:
                listed.append(key)
        axes = [axis for axis, key in enumerate(listed) if key is not None]
        self.order = axes + [axis for axis in range(x.rank) if axis not in axes]
        indices = [key.astype("i64") for key in listed if key is not None]
        shape = ops.sum(indices).shape
        self.tuples = ops.concat([i.broadcast_to(shape).unsqueeze(-1) for i in indices], axis=-1)

        # Neighbouring indexed axes give way to the indices' own; others put those in front.
        before = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
        own = list(range(len(shape)))
        others = [len(shape) + i for i in range(x.rank - len(axes))]
        self.result_order = others[:before] + own + others[before:]
        self.gathered = ops.gather_nd(x.transpose(self.order), self.tuples)


def _undone(x: Value, order: list[int]) -> Value:
    return x.transpose(sorted(range(len(order)), key=order.__getitem__))


@ATEN("index", "_unsafe_index")
def _index(call: Call, x: Value, keys: list[Value | None]) -> Value:
    selection = _Selection(x, keys)
    return selection.gathered.transpose(selection.result_order)


@ATEN("index_put", "_unsafe_index_put")
def _index_put(call: Call, x: Value, keys: list[Any], updates: Value, adds: bool) -> Value:
    updates, mask = call.cast(updates), keys[0]
    is_one_number = all(size == 1 for size in updates.shape)
    if len(keys) == 1 and mask.type == "bool" and is_one_number:
        mask, number = mask.unsqueeze(*range(mask.rank, x.rank)), updates.reshape(())
        return ops.where(mask, x + number if adds else number, x)
    selection = _Selection(x, keys)
    shape = selection.gathered.transpose(selection.result_order).shape
    updates = updates.squeeze(*range(updates.rank - len(shape))).broadcast_to(shape)
    scattered = ops.scatter_nd(
        x.transpose(selection.order),
        selection.tuples,
        _undone(updates, selection.result_order),
        reduction="add" if adds else "none",
    )
    return _undone(scattered, selection.order)


@ATEN("masked_scatter")
def _masked_scatter(call: Call, x: Value, mask: Value, source: Value) -> Value:
    flat = mask.broadcast_to(x.shape).reshape([-1])
    places = ops.max(ops.cum_sum(flat.astype("i64"), 0) - 1, 0)
    return ops.where(flat, source.reshape([-1]).take(places), x.reshape([-1])).reshape(x.shape)


@ATEN("torchvision.nms")
def _nms(call: Call, boxes: Value, scores: Value, threshold: float) -> Value:
    if boxes.type != "f32":
        raise unsupported("nms needs float32 boxes")
    most = call.graph.sizes([boxes.shape[0]])
    return ops.non_max_suppression(boxes[None], scores[None, None], most, threshold)[:, 2]
