"""ATen's ops that make tensors, or only move their elements."""

import math
from typing import Any

from ... import ops
from ..._arrays import memory_order
from ..._library import unsupported
from ...value import Size, Value
from .call import ATEN, Call, size_of

# ---- New tensors ----

ATEN.update(
    {
        "full": lambda call, shape, number, *_: call.full(shape, number),
        "full_like": lambda call, x, number, *_: call.full(x.shape, number),
        "fill": lambda call, x, number: call.full(x.shape, number),
        "scalar_tensor": lambda call, number, *_: call.cast(number),
        "copy": lambda call, x, source, _: call.full(x.shape, source),
        "view.dtype": lambda call, x, _: ops.bit_cast(x, to=call.type),
    }
)
ATEN("empty", "empty_strided", "empty_permuted")(lambda call, shape, *_: call.full(shape, 0))
ATEN("alias", "clone", "detach", "lift_fresh_copy", "_to_copy", "prims.convert_element_type")(
    lambda call, x, *_: x
)

# pb checks shapes and indices for itself. Assertions about other data are dropped.
ATEN("_assert_scalar", "_assert_tensor_metadata", "sym_constrain_range_for_size")(lambda *_: None)
ATEN("sym_constrain_range", "_assert_async")(lambda *_: None)


@ATEN("arange")
def _arange(call: Call, *arguments: Any) -> Value:
    numbers = arguments[:-4]  # the rest give the type and the device
    start, end, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    if any(isinstance(number, float) for number in numbers):
        count = call.node.meta["val"].shape[0]
        count = count if isinstance(count, int) else size_of(end) - int(start)
        start, step = call.cast(start, "f64"), call.cast(step, "f64")
        return call.graph.positions(count).astype("f64") * step + start
    return ops.range(*(call.cast(number, "i64") for number in (start, end, step)))


@ATEN("prims.iota")
def _iota(call: Call, count: Any, start: Any, step: Any, *_: Any) -> Value:
    return call.graph.positions(size_of(count)) * step + start


# ---- Views ----


@ATEN("view", "_unsafe_view", "reshape")
def _reshape(call: Call, x: Value, shape: Any) -> Value:
    return x.reshape(size_of(shape))


@ATEN("expand")
def _expand(call: Call, x: Value, shape: Any, implicit: bool) -> Value:
    return x.broadcast_to([1 if size == -1 else size for size in size_of(shape)])


@ATEN("squeeze")
def _squeeze(call: Call, x: Value, axes: Any = None) -> Value:
    listed = range(x.rank) if axes is None else [axes] if isinstance(axes, int) else axes
    return x.squeeze(*(axis for axis in listed if x.rank and x.shape[axis] == 1))


@ATEN("flip")
def _flip(call: Call, x: Value, axes: list[int]) -> Value:
    for axis in axes if x.rank else ():
        x = x.slice(axis, None, None, -1)
    return x


@ATEN("repeat")
def _repeat(call: Call, x: Value, counts: list[Any]) -> Value:
    return ops.tile(x.unsqueeze(*range(len(counts) - x.rank)), size_of(counts))


@ATEN("unfold")
def _unfold(call: Call, x: Value, axis: int, size: int, step: int) -> Value:
    x = x.moveaxis(axis, -1)
    ones = [1] * (x.rank - 1)
    windows = ops.windows(x, [*ones, size], strides=[*ones, step])
    return windows.squeeze(*range(x.rank, 2 * x.rank - 1)).moveaxis(-2, axis % x.rank)


@ATEN("diagonal")
def _diagonal(call: Call, x: Value, offset: int, first: int, second: int) -> Value:
    first, second = first % x.rank, second % x.rank
    x = x.transpose([*(i for i in range(x.rank) if i not in (first, second)), first, second])
    x = x.slice(-1 if offset >= 0 else -2, abs(offset), None)
    count = ops.min(*(call.cast(size, "i64") for size in x.shape[-2:])).size()
    return ops.einsum(x.slice(-1, 0, count).slice(-2, 0, count), equation="...ii->...i")


@ATEN("as_strided")
def _as_strided(call: Call, x: Value, shape: Any, strides: Any, offset: Any) -> Value:
    fake = call.fake(0)
    numbers = [*fake.shape, *fake.stride(), fake.storage_offset()]
    is_fixed = all(isinstance(number, int) for number in numbers)
    order = memory_order(fake.shape, fake.stride()) if is_fixed else None
    if order is None:
        raise unsupported("as_strided needs a dense tensor of a fixed shape")
    positions = call.cast(0 if offset is None else offset - fake.storage_offset(), "i64")
    for size, stride in zip(size_of(shape), strides, strict=True):
        positions = positions.unsqueeze(-1) + call.graph.positions(size) * stride
    return x.transpose(order).reshape([-1]).take(positions)


ATEN.update(
    {
        "permute": lambda call, x, order: x.transpose(order),
        "unsqueeze": lambda call, x, axis: x.unsqueeze(axis),
        "select": lambda call, x, axis, position: x.take(call.cast(position, "i64"), axis),
        "slice": lambda call, x, axis, *bounds: x.slice(axis, *size_of(bounds)),
        "tril": lambda call, x, diagonal: ops.trilu(x, diagonal, upper=0),
        "triu": lambda call, x, diagonal: ops.trilu(x, diagonal, upper=1),
    }
)

# ---- Cutting, joining and padding ----


@ATEN("split_with_sizes")
def _split(call: Call, x: Value, sizes: list[Any], axis: int) -> list[Value]:
    return ops.split(x, size_of(sizes), axis=axis)


@ATEN("cat")
def _cat(call: Call, pieces: list[Value], axis: int) -> Value:
    kept = [x for x in pieces if x.shape != (0,)]  # those join tensors of any rank
    return ops.concat([call.cast(x) for x in kept or pieces], axis=axis)


def _padded(x: Value, widths: list[Any], mode: str, fill: Value | None = None) -> Value:
    """`widths` are pairs, from the last axis backwards."""
    axes = [-1 - i for i in range(len(widths) // 2)]
    sizes: list[Size] = size_of(widths[::2] + widths[1::2])
    return ops.pad(x, sizes, fill, axes, mode=mode) if axes else x


ATEN["constant_pad_nd"] = lambda call, x, widths, fill: _padded(
    x, widths, "constant", call.cast(fill)
)
for _kind, _mode in ("reflection", "reflect"), ("replication", "edge"):
    ATEN(*(f"{_kind}_pad{rank}d" for rank in (1, 2, 3)))(
        lambda call, x, widths, mode=_mode: _padded(x, widths, mode)
    )


@ATEN("slice_scatter")
def _slice_scatter(call: Call, x: Value, part: Value, axis: int, *bounds: Any) -> Value:
    start, end, step = size_of(bounds)
    part, axis = call.cast(part), axis % x.rank
    if step != 1:
        positions = call.graph.positions(x.shape[axis]).slice(0, start, end, step)
        moved = ops.scatter_nd(x.moveaxis(axis, 0), positions[:, None], part.moveaxis(axis, 0))
        return moved.moveaxis(0, axis)
    before = x.slice(axis, 0, start or 0)
    after = x.slice(axis, before.shape[axis] + part.shape[axis], None)
    return ops.concat(before, part, after, axis=axis)


@ATEN("select_scatter")
def _select_scatter(call: Call, x: Value, part: Value, axis: int, position: Any) -> Value:
    axis %= x.rank
    position = size_of(position) % x.shape[axis]
    is_chosen = call.graph.positions(x.shape[axis]) == position
    return ops.where(is_chosen.unsqueeze(*range(1, x.rank - axis)), part.unsqueeze(axis), x)


@ATEN("col2im")
def _col2im(
    call: Call, x: Value, shape: Any, window: Any, dilations: Any, pads: Any, strides: Any
) -> Value:
    batched = x if x.rank == 3 else x[None]
    y = ops.col2im(batched, shape, window, dilations=dilations, pads=pads * 2, strides=strides)
    return y.reshape([*x.shape[:-2], x.shape[-2] // math.prod(window), *shape])
