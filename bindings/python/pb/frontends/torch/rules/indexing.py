"""ATen's gathers and scatters."""

from typing import Any

from pb import ops
from pb._library import unsupported
from pb.frontends.formulas import untransposed
from pb.value import Value

from .call import ATEN, Call

_REDUCTIONS = {"sum": "add", "add": "add", "prod": "mul", "multiply": "mul"}
_REDUCTIONS |= {"amax": "max", "amin": "min"}


def from_the_start(indices: Value) -> Value:
    """Indices for an op that, unlike pb's, rejects negative ones: those go out of range."""
    wide = indices.astype("i64")
    return ops.where(wide < 0, wide.operand(2**63 - 1), wide)


ATEN["embedding"] = lambda call, table, indices, /: table.take(from_the_start(indices))
ATEN["nonzero"] = lambda call, x, /: ops.non_zero(_with_an_axis(x)).T[:, : x.rank]


def _with_an_axis(x: Value) -> Value:
    return x if x.rank else x[None]


@ATEN("index_select")
def _index_select(call: Call, x: Value, /, dim: int, index: Value) -> Value:
    taken = _with_an_axis(x).take(from_the_start(index).reshape([-1]), dim)
    return taken if x.rank else taken.reshape(())


def put_along(x: Value, axis: int, positions: Value, part: Value) -> Value:
    """x, with the slices of `part` along an axis at those positions."""
    moved = ops.scatter_nd(x.moveaxis(axis, 0), positions[:, None], part.moveaxis(axis, 0))
    return moved.moveaxis(0, axis)


@ATEN("index_copy")
def _index_copy(call: Call, x: Value, /, dim: int, index: Value, source: Value) -> Value:
    whole, positions = _with_an_axis(x), from_the_start(index).reshape([-1])
    return put_along(whole, dim % whole.rank, positions, _with_an_axis(source)).reshape(x.shape)


@ATEN("gather")
def _gather(call: Call, x: Value, /, dim: int, index: Value) -> Value:
    if 0 in index.shape:
        return call.full(index.shape, 0)
    indices = _with_an_axis(from_the_start(index))
    return ops.gather_elements(_with_an_axis(x), indices, axis=dim).reshape(index.shape)


@ATEN("scatter")
def _scatter(
    call: Call,
    x: Value,
    /,
    dim: int,
    index: Value,
    src: Any = None,
    value: Any = None,
    reduce: str | None = None,
) -> Value:
    if 0 in index.shape:
        return x
    indices = _with_an_axis(from_the_start(index))
    updates = call.cast(value if src is None else src)
    if updates.rank == 0:
        updates = updates.broadcast_to(indices.shape)
    updates = updates[tuple(slice(size) for size in indices.shape)]
    how = _REDUCTIONS[reduce] if reduce else "none"
    how = {"add": "max", "mul": "min"}.get(how, how) if x.type == "bool" else how
    scattered = ops.scatter_elements(_with_an_axis(x), indices, updates, axis=dim, reduction=how)
    return scattered.reshape(x.shape)


ATEN["scatter_add"] = lambda call, x, /, dim, index, src: _scatter(
    call, x, dim, index, src, reduce="add"
)


@ATEN("scatter_reduce")
def _scatter_reduce(
    call: Call, x: Value, /, dim: int, index: Value, src: Value, reduce: str, include_self: bool
) -> Value:
    if not include_self:  # what is hit starts from nothing, or from any update that is idempotent
        x = _scatter(call, x, dim, index, {"sum": 0, "mean": 0, "prod": 1}.get(reduce, src))
    if reduce != "mean":
        return _scatter(call, x, dim, index, src, reduce=reduce)
    counts = _scatter(call, call.full(x.shape, int(include_self)), dim, index, 1, reduce="add")
    total = _scatter(call, x, dim, index, src, reduce="add")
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
        if not axes or len(listed) > x.rank:
            raise unsupported("indexing a tensor without axes, or by a mask without any")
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


@ATEN("index", "_unsafe_index")
def _index(call: Call, x: Value, /, indices: list[Value | None]) -> Value:
    selection = _Selection(x, indices)
    return selection.gathered.transpose(selection.result_order)


@ATEN("index_put", "_unsafe_index_put")
def _index_put(
    call: Call, x: Value, /, indices: list[Any], values: Value, accumulate: bool
) -> Value:
    updates, mask = call.cast(values), indices[0]
    is_one_number = all(size == 1 for size in updates.shape)
    if len(indices) == 1 and mask.type == "bool" and is_one_number:
        mask, number = mask.unsqueeze(*range(mask.rank, x.rank)), updates.reshape(())
        if accumulate:
            number = x | number if x.type == "bool" else x + number
        return ops.where(mask, number, x)
    selection = _Selection(x, indices)
    shape = selection.gathered.transpose(selection.result_order).shape
    updates = updates.squeeze(*range(updates.rank - len(shape))).broadcast_to(shape)
    scattered = ops.scatter_nd(
        x.transpose(selection.order),
        selection.tuples,
        untransposed(updates, selection.result_order),
        reduction=("max" if x.type == "bool" else "add") if accumulate else "none",
    )
    return untransposed(scattered, selection.order)


@ATEN("masked_scatter")
def _masked_scatter(call: Call, x: Value, /, mask: Value, source: Value) -> Value:
    shape = ops.where(mask, x, x).shape
    flat, x = (each.broadcast_to(shape).reshape([-1]) for each in (mask, x))
    padded = ops.concat(call.full([1], 0), source.reshape([-1]), axis=0)  # for no element so far
    return ops.where(flat, padded.take(ops.cum_sum(flat.astype("i64"), 0)), x).reshape(shape)
