"""JAX's primitives that make tensors, move their elements, gather or scatter."""

from collections.abc import Sequence
from typing import Any

from pb import ops
from pb._library import unsupported
from pb._types import is_float
from pb.frontends.formulas import flipped, untransposed
from pb.value import Size, Value

from .call import PRIMITIVES, Call, identity_of

PRIMITIVES.update(
    {
        "squeeze": lambda call, x: x.reshape(call.shape),
        "transpose": lambda call, x, permutation: x.transpose(permutation),
        "rev": lambda call, x, dimensions: flipped(x, dimensions),
        "tile": lambda call, x, reps: ops.tile(x, reps),
        "concatenate": lambda call, *pieces, dimension: ops.concat(pieces, axis=dimension),
        "stack": lambda call, *xs, axis: ops.concat([x.unsqueeze(axis) for x in xs], axis=axis),
        "unstack": lambda call, x, axis: [x.take(i, axis) for i in range(len(call.results))],
        "split": lambda call, x, sizes, axis: ops.split(x, sizes, axis=axis),
    }
)
PRIMITIVES("empty", "empty2")(lambda call: call.graph.full(call.shape, 0, call.type))


@PRIMITIVES("broadcast_in_dim")
def _broadcast(call: Call, x: Value, broadcast_dimensions: Any) -> Value:
    added = (axis for axis in range(len(call.shape)) if axis not in broadcast_dimensions)
    return x.unsqueeze(*added).broadcast_to(call.shape)


@PRIMITIVES("iota")
def _iota(call: Call, dimension: int) -> Value:
    positions = call.graph.positions(call.shape[dimension])
    return _broadcast(call, positions, [dimension])


@PRIMITIVES("reshape")
def _reshape(call: Call, x: Value, dimensions: Any) -> Value:
    return (x if dimensions is None else x.transpose(dimensions)).reshape(call.shape)


@PRIMITIVES("slice")
def _slice(call: Call, x: Value, start_indices: Any, limit_indices: Any, strides: Any) -> Value:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.rank))]


@PRIMITIVES("pad")
def _pad(call: Call, x: Value, fill: Value, padding_config: Any) -> Value:
    if x.rank == 0:
        return x
    before, after, between = zip(*padding_config, strict=True)
    x = ops.dilate(x, fill, factors=[gap + 1 for gap in between]) if any(between) else x
    return ops.pad(x, [*before, *after], fill)


def _as_index(x: Value) -> Value:
    return (ops.min(x, 2**63 - 1) if x.type == "u64" else x).astype("i64")


def _starts(call: Call, starts: Sequence[Value]) -> Value:
    return ops.concat([call.graph.sizes([]), *(_as_index(x)[None] for x in starts)], axis=0)


@PRIMITIVES("dynamic_slice")
def _dynamic_slice(call: Call, x: Value, *starts: Value, slice_sizes: Any) -> Value:
    return ops.dynamic_slice(x, _starts(call, starts), slice_sizes)


@PRIMITIVES("dynamic_update_slice")
def _dynamic_update_slice(call: Call, x: Value, update: Value, *starts: Value) -> Value:
    return ops.dynamic_update_slice(x, update, _starts(call, starts))


class _Windows:
    """XLA's gather and scatter, as index tuples for the operand with its indexed axes first.

    Those pick [batch..., the windows' axes in that order...]. `layout` says which axis of XLA's own
    result, or updates, each is once the windows' collapsed axes are dropped.
    """

    def __init__(self, x: Value, indices: Value, sizes: Sequence[Size], numbers: Any) -> None:
        window_axes, collapsed, indexed, batched, batch_axes = numbers
        graph, batch = x.graph, indices.shape[:-1]
        if not indexed:  # every window starts at 0, which any axis that is no batch axis can say
            indexed = [next(axis for axis in range(x.rank) if axis not in batched)]
            indices = graph.full([*batch, 1], 0, "i64")
        for size, limit in zip(sizes, x.shape, strict=True):
            if not isinstance(room := limit - size, int):
                graph.check(graph.constant(room) >= 0, "a window is larger than its axis")
        leading = [*indexed, *batched]
        self.order = leading + [axis for axis in range(x.rank) if axis not in leading]
        shape = [*batch, *(sizes[axis] for axis in leading)]

        def along(axis: int) -> Value:
            return graph.positions(shape[axis]).unsqueeze(*range(1, len(shape) - axis))

        coordinates = []
        self.is_inside = graph.full(batch, True)
        for number, axis in enumerate(indexed):
            start, last = _as_index(indices[..., number]), x.shape[axis] - sizes[axis]
            self.is_inside &= (start >= 0) & (start <= last)
            start = ops.clip(start, 0, last).unsqueeze(*range(len(batch), len(shape)))
            coordinates.append(start + along(len(batch) + number))
        coordinates += map(along, batch_axes)
        self.is_inside = self.is_inside.unsqueeze(*range(len(batch), len(batch) + x.rank))
        parts = [part.broadcast_to(shape)[..., None] for part in coordinates]
        self.tuples = ops.concat(parts, axis=-1)
        self.rest = [slice(None)] * len(leading) + [
            slice(sizes[axis]) for axis in self.order[len(leading) :]
        ]

        kept = [axis for axis in range(x.rank) if axis not in (*collapsed, *batched)]
        self.dropped = [len(batch) + i for i, axis in enumerate(self.order) if axis not in kept]
        self.layout = [axis for axis in range(len(batch) + len(kept)) if axis not in window_axes]
        self.layout += [window_axes[kept.index(axis)] for axis in self.order if axis in kept]


def _mode_name(mode: Any) -> str:
    if mode.name not in ("CLIP", "FILL_OR_DROP", "PROMISE_IN_BOUNDS"):
        raise unsupported(f"indexing with mode={mode.name} is not supported")
    return str(mode.name)


@PRIMITIVES("gather")
def _gather(
    call: Call,
    x: Value,
    indices: Value,
    dimension_numbers: Any,
    slice_sizes: Any,
    mode: Any,
    fill_value: Any,
) -> Value:
    """XLA clips the indices that break a promise."""
    if x.rank == 0:
        return x.broadcast_to(call.shape)
    windows = _Windows(x, indices, slice_sizes, dimension_numbers)
    y = ops.gather_nd(x.transpose(windows.order)[tuple(windows.rest)], windows.tuples)
    if _mode_name(mode) == "FILL_OR_DROP":
        y = ops.where(windows.is_inside, y, call.graph.constant(fill_value, x.type))
    return untransposed(y.squeeze(*windows.dropped), windows.layout)


@PRIMITIVES.family({f"scatter-{name}": name for name in ("add", "sub", "mul", "max", "min")})
def _scatter(
    combiner: str,
    call: Call,
    x: Value,
    indices: Value,
    updates: Value,
    dimension_numbers: Any,
    mode: Any,
) -> Value:
    """XLA drops the updates that break a promise."""
    if combiner == "sub":
        combiner, updates = "add", -updates
    numbers = dimension_numbers
    if x.rank == 0:
        numbers = numbers._replace(inserted_window_dims=(0,))
        return _scatter(combiner, call, x[None], indices, updates, numbers, mode)[0]
    extents = iter(updates.shape[axis] for axis in numbers.update_window_dims)
    collapsed = *numbers.inserted_window_dims, *numbers.operand_batching_dims
    sizes = [1 if axis in collapsed else next(extents) for axis in range(x.rank)]
    indexed = numbers.scatter_dims_to_operand_dims
    others = (
        axis for axis in range(x.rank) if axis not in (*indexed, *numbers.operand_batching_dims)
    )
    if partial := [axis for axis in others if sizes[axis] != x.shape[axis]]:  # those start at 0
        indices = ops.pad(indices, [0, len(partial)], None, [-1])
        numbers = numbers._replace(scatter_dims_to_operand_dims=(*indexed, *partial))
    windows = _Windows(x, indices, sizes, numbers)
    updates, tuples = updates.transpose(windows.layout).unsqueeze(*windows.dropped), windows.tuples
    y = x.transpose(windows.order)
    rows, drops = y.shape[0], _mode_name(mode) != "CLIP"
    if drops and combiner != "none":
        is_float_sum = combiner == "add" and is_float(x.type)  # adding 0 would change a -0
        neutral = x.operand(-0.0) if is_float_sum else identity_of(combiner, x)
        updates = ops.where(windows.is_inside, updates, neutral)
    elif drops:  # what is dropped goes to a spare row
        y = ops.pad(y, [0, 1], None, [0])
        spare = x.graph.sizes([rows] + [0] * (tuples.shape[-1] - 1))
        shape = [*indices.shape[:-1], *[1] * (tuples.rank - indices.rank + 1)]
        tuples = ops.where(windows.is_inside.reshape(shape), tuples, spare)
    y = ops.scatter_nd(y, tuples, updates, reduction=combiner)
    return untransposed(y[:rows], windows.order)


@PRIMITIVES("scatter")
def _replace(
    call: Call,
    x: Value,
    indices: Value,
    updates: Value,
    dimension_numbers: Any,
    mode: Any,
    update_jaxpr: Any,
    update_consts: Any,
) -> Value:
    if update_jaxpr is not None or update_consts:
        raise unsupported("a scatter with a function of its own is not supported")
    return _scatter("none", call, x, indices, updates, dimension_numbers, mode)
