"""ATen's ops that make tensors, or only move their elements."""

import math
from typing import Any

from pb import ops
from pb._types import bit_count, is_float
from pb.frontends.formulas import as_number, flipped, pulled_back, untransposed
from pb.value import Dim, Size, Value

from .call import ATEN, Call, size_of, spread
from .changes import is_change
from .indexing import put_along
from .numbers import read_if_size

ATEN["sym_size.int"] = lambda call, x, /, dim: x.shape[dim]
ATEN["sym_numel"] = lambda call, x, /: math.prod(x.shape)
ATEN["sym_stride.int"] = lambda call, x, /, dim: call.symbols.size(call.fake(0).stride(dim))
ATEN["sym_storage_offset"] = lambda call, x, /: call.symbols.size(call.fake(0).storage_offset())


@ATEN("_local_scalar_dense")
def _item(call: Call, x: Value, /) -> Any:
    type = "f64" if is_float(x.type) else "bool" if x.type == "bool" else "i64"
    number = x.reshape(()).astype(type)
    return read_if_size(call.node, number)


# ---- New tensors ----

ATEN.update(
    {
        "full": lambda call, /, size, fill_value: call.full(size, fill_value),
        "full_like": lambda call, x, /, fill_value: call.full(x.shape, fill_value),
        "fill": lambda call, x, /, value: call.full(x.shape, value),
        "scalar_tensor": lambda call, number, /: call.cast(number),
    }
)
ATEN("empty", "empty_strided", "empty_permuted", "_efficientzerotensor")(
    lambda call, /, size: call.full(size, 0)
)
ATEN["new_empty_strided"] = lambda call, x, /, size: call.full(size, 0)
ATEN("alias", "clone", "detach", "lift_fresh_copy", "prims.copy_strided")(lambda call, x, /: x)


@ATEN("_to_copy", "prims.convert_element_type")
def _convert(call: Call, x: Value, /) -> Value:
    """A float wraps into a narrow integer, where pb's cast would saturate."""
    wraps = is_float(x.type) and call.type in ("u8", "i8", "i16", "u16", "u32")
    return call.cast(x.astype("i64" if call.type == "u32" else "i32") if wraps else x)


@ATEN("copy")
def _copy(call: Call, x: Value, /, src: Any) -> Value:
    source = _convert(call, src) if isinstance(src, Value) else call.cast(src)
    return source.squeeze(*range(source.rank - x.rank)).broadcast_to(x.shape)


@ATEN("view.dtype")
def _reinterpret(call: Call, x: Value, /) -> Value:
    """A type of another width splits or joins neighbours, of which the first is the lowest."""
    old, new = bit_count(x.type), bit_count(call.type)
    bits = x.astype("u8") if x.type == "bool" else ops.bit_cast(x, to=f"u{old}")
    shifts = [i * min(old, new) for i in range(max(old, new) // min(old, new))]
    if old > new:
        parts = (bits[..., None] >> shifts).astype(f"u{new}")
        bits = parts.reshape([*x.shape[:-1], x.shape[-1] * len(shifts)])
    elif old < new:
        parts = bits.reshape([*x.shape[:-1], x.shape[-1] // len(shifts), len(shifts)])
        bits = (parts.astype(f"u{new}") << shifts).sum(-1)
    return bits if call.type == "bool" else ops.bit_cast(bits, to=call.type)


@ATEN("arange")
def _arange(call: Call, /, end: Any, start: Any = 0, step: Any = 1) -> Value:
    if all(isinstance(number, int | Dim) for number in (start, end, step)):
        return ops.range(*(call.cast(number, "i64") for number in (start, end, step)))
    type = "f64" if is_float(call.type) else "i64"
    positions = call.graph.positions(call.shape[0]).astype(type)
    return positions * call.cast(step, type) + call.cast(start, type)


@ATEN("prims.iota")
def _iota(call: Call, length: Any, /, start: Any, step: Any) -> Value:
    return call.graph.positions(size_of(length)) * step + start


# ---- Views ----


@ATEN("view", "_unsafe_view", "reshape")
def _reshape(call: Call, x: Value, shape: Any, /) -> Value:
    return x.reshape(size_of(shape))


@ATEN("expand")
def _expand(call: Call, x: Value, /, size: Any) -> Value:
    return x.broadcast_to([1 if each == -1 else each for each in size_of(size)])


@ATEN("squeeze")
def _squeeze(call: Call, x: Value, /, dim: Any = None) -> Value:
    listed = range(x.rank) if dim is None else [dim] if isinstance(dim, int) else dim
    sizes = {axis: x.shape[axis] for axis in listed if x.rank}
    for size in sizes.values():
        if isinstance(size, Dim):
            message = "a size of 1 would be squeezed, and the trace kept its axis"
            call.graph.check(call.cast(size, "i64") != 1, message)
    kept = x.rank - call.result.ndim == 0
    return x if kept else x.squeeze(*(axis for axis, size in sizes.items() if size == 1))


@ATEN("repeat")
def _repeat(call: Call, x: Value, /, repeats: list[Any]) -> Value:
    return ops.tile(x.unsqueeze(*range(len(repeats) - x.rank)), size_of(repeats)) if repeats else x


@ATEN("unfold")
def _unfold(call: Call, x: Value, /, dimension: int, size: Any, step: int) -> Value:
    if x.rank == 0 or size == 0:
        return x.reshape([1])[:size] if x.rank == 0 else call.full(call.shape, 0)
    x = x.moveaxis(dimension, -1)
    ones = [1] * (x.rank - 1)
    windows = ops.windows(x, [*ones, size_of(size)], strides=[*ones, step])
    return windows.squeeze(*range(x.rank, 2 * x.rank - 1)).moveaxis(-2, dimension % x.rank)


@ATEN("diagonal")
def _diagonal(call: Call, x: Value, /, offset: int, dim1: int, dim2: int) -> Value:
    first, second = dim1 % x.rank, dim2 % x.rank
    x = x.transpose([*(i for i in range(x.rank) if i not in (first, second)), first, second])
    x = x.slice(-1 if offset >= 0 else -2, abs(offset), None)
    count = ops.min(*(call.cast(size, "i64") for size in x.shape[-2:])).size()
    square = x.slice(-1, 0, count).slice(-2, 0, count)
    return ops.einsum(as_number(square), equation="...ii->...i")


@ATEN("slice")
def _slice(call: Call, x: Value, /, dim: int, start: Any, end: Any, step: Any) -> Value:
    return x.slice(dim, *size_of([start, end, step]))


ATEN.update(
    {
        "permute": lambda call, x, /, dims: x.transpose(dims) if x.rank else x,
        "flip": lambda call, x, /, dims: flipped(x, dims) if x.rank else x,
        "unsqueeze": lambda call, x, /, dim: x.unsqueeze(dim),
        "select": lambda call, x, /, dim, index: x.take(call.cast(index, "i64"), dim),
        "tril": lambda call, x, /, diagonal: ops.trilu(x, diagonal, upper=0),
        "triu": lambda call, x, /, diagonal: ops.trilu(x, diagonal, upper=1),
    }
)

# ---- Cutting, joining and padding ----


@ATEN("split_with_sizes")
def _split(call: Call, x: Value, /, split_sizes: list[Any], dim: int) -> list[Value]:
    return ops.split(x, size_of(split_sizes), axis=dim) if split_sizes else []


@ATEN("cat")
def _cat(call: Call, pieces: list[Value], /, dim: int) -> Value:
    kept = [x for x in pieces if x.shape != (0,)]  # those join tensors of any rank
    return ops.concat([call.cast(x) for x in kept], axis=dim) if kept else call.cast(pieces[0])


def _padded(x: Value, widths: list[Any], mode: str, fill: Value | None = None) -> Value:
    """`widths` are pairs, from the last axis backwards."""
    axes = [-1 - i for i in range(len(widths) // 2)]
    sizes: list[Size] = size_of([*widths[::2], *widths[1::2]])
    return ops.pad(x, sizes, fill, axes, mode=mode) if axes else x


@ATEN("constant_pad_nd")
def _pad(call: Call, x: Value, /, pad: list[Any], value: Any) -> Value:
    return _padded(x, pad, "constant", call.cast(value))


@ATEN.family({f"reflection_pad{rank}d": "reflect" for rank in (1, 2, 3)})
@ATEN.family({f"replication_pad{rank}d": "edge" for rank in (1, 2, 3)})
def _extend(mode: str, call: Call, x: Value, /, padding: list[Any]) -> Value:
    """PyTorch extends the whole tensor before it crops, where pb's pad would crop first."""
    crops = [ops.min(call.cast(width, "i64"), 0).size() for width in padding]
    widths = [n - crop for n, crop in zip(size_of(padding), crops, strict=True)]
    extended = _padded(x, widths, mode)
    return _padded(extended, crops, "constant") if set(crops) != {0} else extended


@ATEN(*(f"replication_pad{rank}d_backward" for rank in (1, 2, 3)))
def _extend_backward(call: Call, gradient: Value, x: Value, /, padding: list[Any]) -> Value:
    return pulled_back(lambda x: _extend("edge", call, x, padding), [x], gradient)[0]


@ATEN("slice_scatter")
def _slice_scatter(
    call: Call, x: Value, /, src: Value, dim: int, start: Any, end: Any, step: Any
) -> Value:
    start, end, step = size_of([start, end, step])
    part, axis = call.cast(src), dim % x.rank
    if step != 1 or (is_change(call.node) and part.shape != x.shape):
        return put_along(
            x, axis, call.graph.positions(x.shape[axis]).slice(0, start, end, step), part
        )
    before = x.slice(axis, 0, start or 0)
    after = x.slice(axis, before.shape[axis] + part.shape[axis], None)
    return ops.concat(before, part, after, axis=axis).reshape(x.shape)


@ATEN("select_scatter")
def _select_scatter(call: Call, x: Value, /, src: Value, dim: int, index: Any) -> Value:
    axis = dim % x.rank
    position, length = call.cast(index, "i64"), x.shape[axis]
    if is_change(call.node):
        return put_along(x, axis, position[None], call.cast(src).unsqueeze(axis))
    call.graph.check((position >= -length) & (position < length), "an index is out of range")
    positions = call.graph.positions(length)
    is_chosen = (positions == position) | (positions - length == position)
    part = call.cast(src).unsqueeze(axis)
    return ops.where(is_chosen.unsqueeze(*range(1, x.rank - axis)), part, x)


@ATEN("diagonal_scatter")
def _diagonal_scatter(
    call: Call, x: Value, /, src: Value, offset: int, dim1: int, dim2: int
) -> Value:
    def along(axis: int) -> Value:
        return call.graph.positions(x.shape[axis]).unsqueeze(*range(1, x.rank - axis))

    first, second = dim1 % x.rank, dim2 % x.rank
    if 0 in src.shape:
        return x
    order = [*(i for i in range(x.rank) if i not in (first, second)), second, first]
    if is_change(call.node):
        steps, order = call.graph.positions(src.shape[-1])[:, None], [first, second, *order[:-2]]
        pairs = ops.concat(steps + max(-offset, 0), steps + max(offset, 0), axis=1)
        line = call.cast(src).moveaxis(-1, 0)
        return untransposed(ops.scatter_nd(x.transpose(order), pairs, line), order)
    places = ops.min(call.graph.positions(x.shape[first]) + min(offset, 0), src.shape[-1] - 1)
    line = call.cast(src).take(ops.max(places, 0), -1)[..., None].moveaxis(-1, -2)
    line = untransposed(line, order)
    return ops.where(along(second) - along(first) == offset, line, x)


@ATEN("col2im")
def _col2im(
    call: Call,
    x: Value,
    /,
    output_size: Any,
    kernel_size: Any,
    dilation: Any,
    padding: Any,
    stride: Any,
) -> Value:
    shape, window = spread(size_of(output_size), 2), spread(kernel_size, 2)
    settings = {"dilations": spread(dilation, 2), "strides": spread(stride, 2)}
    batched = x if x.rank == 3 else x[None]
    y = ops.col2im(batched, shape, window, pads=spread(padding, 2) * 2, **settings)
    return y.reshape([*x.shape[:-2], x.shape[-2] // math.prod(window), *shape])
