"""JAX's primitives that make tensors, move their elements, gather or scatter."""

from collections.abc import Callable, Sequence
from typing import Any

from ... import ops
from ..._library import unsupported
from ...value import Size, Value
from .call import PRIMITIVES, Call, identity_of, undone

PRIMITIVES.update(
    {
        "squeeze": lambda call, x, **_: x.reshape(call.shape),
        "transpose": lambda call, x, permutation: x.transpose(permutation),
        "tile": lambda call, x, reps: ops.tile(x, reps),
        "concatenate": lambda call, *pieces, dimension: ops.concat(pieces, axis=dimension),
        "stack": lambda call, *xs, axis: ops.concat([x.unsqueeze(axis) for x in xs], axis=axis),
        "unstack": lambda call, x, axis: [x.take(i, axis) for i in range(len(call.results))],
        "split": lambda call, x, sizes, axis: ops.split(x, sizes, axis=axis),
    }
)
PRIMITIVES("empty", "empty2")(lambda call, **_: call.graph.full(call.shape, 0, call.type))


@PRIMITIVES("broadcast_in_dim")
def _broadcast(call: Call, x: Value, broadcast_dimensions: Any, **_: Any) -> Value:
    added = (axis for axis in range(len(call.shape)) if axis not in broadcast_dimensions)
    return x.unsqueeze(*added).broadcast_to(call.shape)


@PRIMITIVES("iota")
def _iota(call: Call, dimension: int, **_: Any) -> Value:
    positions = call.graph.positions(call.shape[dimension])
    return _broadcast(call, positions, [dimension])


@PRIMITIVES("reshape")
def _reshape(call: Call, x: Value, dimensions: Any, **_: Any) -> Value:
    return (x if dimensions is None else x.transpose(dimensions)).reshape(call.shape)


@PRIMITIVES("rev")
def _reverse(call: Call, x: Value, dimensions: Any) -> Value:
    return x[tuple(slice(None, None, -1 if i in dimensions else 1) for i in range(x.rank))]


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


def _starts(call: Call, starts: Sequence[Value]) -> Value:
    return ops.concat([call.graph.sizes([]), *(x.astype("i64")[None] for x in starts)], axis=0)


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
        leading = [*indexed, *batched]
        self.order = leading + [axis for axis in range(x.rank) if axis not in leading]
        shape = [*batch, *(sizes[axis] for axis in leading)]

        def along(axis: int) -> Value:
            return graph.positions(shape[axis]).unsqueeze(*range(1, len(shape) - axis))

        coordinates = []
        self.is_inside = graph.full(batch, True)
        for number, axis in enumerate(indexed):
            start, last = indices[..., number].astype("i64"), x.shape[axis] - sizes[axis]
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


def _drops(mode: Any) -> bool:
    return bool(mode.name == "FILL_OR_DROP")


@PRIMITIVES("gather")
def _gather(call: Call, x: Value, indices: Value, **parameters: Any) -> Value:
    windows = _Windows(x, indices, parameters["slice_sizes"], parameters["dimension_numbers"])
    y = ops.gather_nd(x.transpose(windows.order)[tuple(windows.rest)], windows.tuples)
    if _drops(parameters["mode"]):
        y = ops.where(windows.is_inside, y, call.graph.constant(parameters["fill_value"], x.type))
    return undone(y.squeeze(*windows.dropped), windows.layout)


def _scattering(combiner: str, negates: bool = False) -> Callable[..., Value]:
    def translate(call: Call, x: Value, indices: Value, updates: Value, **parameters: Any) -> Value:
        numbers = parameters["dimension_numbers"]
        if combiner == "none" and parameters.get("update_jaxpr") is not None:
            raise unsupported("a scatter with a function of its own is not supported")
        extents = iter(updates.shape[axis] for axis in numbers.update_window_dims)
        collapsed = *numbers.inserted_window_dims, *numbers.operand_batching_dims
        sizes = [1 if axis in collapsed else next(extents) for axis in range(x.rank)]
        windows = _Windows(x, indices, sizes, numbers)
        if any(sizes[i] != x.shape[i] for i in windows.order[windows.tuples.shape[-1] :]):
            raise unsupported("a scatter into part of an axis that it does not index")
        updates = (-updates if negates else updates).transpose(windows.layout)
        updates, tuples = updates.unsqueeze(*windows.dropped), windows.tuples
        y = x.transpose(windows.order)
        rows = y.shape[0]
        if parameters["mode"].name != "CLIP" and combiner != "none":
            updates = ops.where(windows.is_inside, updates, identity_of(combiner, x))
        elif _drops(parameters["mode"]):  # what is dropped goes to a spare row
            y = ops.pad(y, [0, 1], None, [0])
            spare = call.graph.sizes([rows] + [0] * (tuples.shape[-1] - 1))
            is_inside = windows.is_inside.reshape(
                [*indices.shape[:-1], *[1] * (tuples.rank - indices.rank + 1)]
            )
            tuples = ops.where(is_inside, tuples, spare)
        return undone(ops.scatter_nd(y, tuples, updates, reduction=combiner)[:rows], windows.order)

    return translate


PRIMITIVES.update({f"scatter-{name}": _scattering(name) for name in ("add", "mul", "max", "min")})
PRIMITIVES.update({"scatter": _scattering("none"), "scatter-sub": _scattering("add", True)})
