"""ATen's pooling."""

import math
from collections.abc import Sequence
from typing import Any

from pb import ops
from pb._library import unsupported
from pb._types import is_float
from pb.frontends.formulas import pulled_back, widened
from pb.value import Size, Value

from .call import ATEN, Call, size_of, spread

_RANKS = 1, 2, 3

# ---- Windows of one size ----


def _window(rank: int, sizes: Any, strides: Any, pads: Any, rounds_up: bool) -> dict[str, Any]:
    return {
        "kernel_shape": spread(sizes, rank),
        "strides": spread(strides or sizes, rank),
        "pads": spread(pads, rank) * 2,
        "ceil_mode": rounds_up,
    }


def _batched(x: Value, rank: int) -> Value:
    return x if x.rank == rank + 2 else x[None]


def _unbatched(y: Value, x: Value) -> Value:
    return y if y.rank == x.rank else y[0]


@ATEN.family({f"max_pool{rank}d_with_indices": rank for rank in _RANKS})
def _max_pool(
    rank: int,
    call: Call,
    x: Value,
    /,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool,
) -> list[Value]:
    window = _window(rank, kernel_size, stride, padding, ceil_mode)
    window["dilations"] = spread(dilation, rank)
    y, places = ops.max_pool(_batched(x, rank), results=2, **window)
    return [_unbatched(y, x), _unbatched(places % math.prod(x.shape[-rank:]), x)]


@ATEN.family({f"avg_pool{rank}d": rank for rank in _RANKS})
def _average_pool(
    rank: int,
    call: Call,
    x: Value,
    /,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
) -> Value:
    if not is_float(x.type):
        raise unsupported("average pooling of integers is not supported")
    window = _window(rank, kernel_size, stride, padding, ceil_mode)
    y = ops.average_pool(_batched(x, rank), count_include_pad=count_include_pad, **window)
    if divisor_override:  # the mean of windows that are all whole, scaled
        sizes, strides, before = window["kernel_shape"], window["strides"], window["pads"][:rank]
        axes = zip(x.shape[-rank:], y.shape[2:], sizes, strides, before, strict=True)
        after = [(count - 1) * step + size - n - pad for n, count, size, step, pad in axes]
        padded = ops.pad(widened(_batched(x, rank)), before + after, None, range(-rank, 0))
        y = ops.average_pool(padded, kernel_shape=sizes, strides=strides)
        y *= math.prod(sizes) / divisor_override
    return _unbatched(y, x)


@ATEN.family({f"avg_pool{rank}d_backward": rank for rank in _RANKS})
def _average_pool_backward(
    rank: int,
    call: Call,
    gradient: Value,
    x: Value,
    /,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Value:
    window = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    return pulled_back(lambda x: _average_pool(rank, call, x, *window), [x], gradient)[0]


# ---- Adaptive and fractional windows ----


def _bins(call: Call, length: Size, count: Size) -> tuple[Value, Value]:
    """Where each of `count` bins along an axis starts, and where it ends."""
    bins = call.graph.positions(count)
    return bins * length // count, ((bins + 1) * length + (count - 1)) // count


def _bin_places(call: Call, length: Size, count: Size) -> tuple[Value, Value]:
    """As many places from each bin's start as the longest has, and each one's end."""
    starts, ends = _bins(call, length, count)
    return starts[:, None] + call.graph.positions((length + count - 2) // count + 1), ends[:, None]


def _sum_bins(call: Call, x: Value, count: Size) -> Value:
    """Along the last axis. The bins may overlap, and differ in length."""
    places, ends = _bin_places(call, x.shape[-1], count)
    return ops.where(places < ends, x.take(ops.min(places, x.shape[-1] - 1), -1), 0).sum(-1)


def _bin_lengths(call: Call, length: Size, count: Size, type: str) -> Value:
    starts, ends = _bins(call, length, count)
    return (ends - starts).astype(type)


@ATEN(*(f"{prefix}adaptive_avg_pool{rank}d" for prefix in ("", "_") for rank in _RANKS))
def _adaptive_average_pool(call: Call, x: Value, /, output_size: list[Any]) -> Value:
    first = x.rank - len(output_size)
    if all(size == 1 for size in size_of(output_size)):
        return x.mean(range(first, x.rank), keepdims=True)
    x = widened(x)
    for axis, count in enumerate(size_of(output_size), first):
        length = x.shape[axis]
        if count == 0 or length % count == 0:
            each = length // count if count != 0 else 0
            shape = [*x.shape[:axis], count, each, *x.shape[axis + 1 :]]
            x = x.reshape(shape).mean(axis + 1) if count != 0 else x.slice(axis, 0, 0)
        else:
            sums = _sum_bins(call, x.moveaxis(axis, -1), count)
            x = (sums / _bin_lengths(call, length, count, x.type)).moveaxis(-1, axis)
    return x


@ATEN.family({f"_adaptive_avg_pool{rank}d_backward": rank for rank in _RANKS})
def _adaptive_average_pool_backward(rank: int, call: Call, gradient: Value, x: Value, /) -> Value:
    """The bins that hold an element are themselves a bin, with the two sizes exchanged."""
    if 0 in (*gradient.shape, *x.shape):
        return call.full(x.shape, 0)
    gradient = widened(gradient)
    for axis in range(-rank, 0):
        lengths = _bin_lengths(call, x.shape[axis], gradient.shape[axis], gradient.type)
        shares = gradient.moveaxis(axis, -1) / lengths
        gradient = _sum_bins(call, shares, x.shape[axis]).moveaxis(-1, axis)
    return gradient


def _greatest(x: Value, windows: Sequence[Value]) -> list[Value]:
    """Each window's maximum, and its position in the image: the first, or that of the last NaN.
    For each spatial axis, `windows` has the places in it as [..., windows, their elements]."""
    rank = len(windows)
    images, flat = x.shape[:-rank], x.graph.constant(0, "i64")
    for axis, places in enumerate(windows):
        others = (i - 2 * rank for i in range(2 * rank) if i % rank != axis)
        flat = flat * x.shape[axis - rank] + places.unsqueeze(*others)
    counts, sizes = flat.shape[-2 * rank : -rank], flat.shape[-rank:]
    flat = flat.broadcast_to([*images, *counts, *sizes]).reshape(
        [*images, *counts, math.prod(sizes)]
    )
    pixels = x.reshape([*images, math.prod(x.shape[-rank:])])
    listed = flat.reshape([*images, math.prod(flat.shape[len(images) :])])
    elements = ops.gather_elements(pixels, listed, axis=-1).reshape(flat.shape)
    peaks = elements.max(-1, keepdims=True)
    first, last = (ops.arg_max(elements, axis=-1, select_last_index=x) for x in (False, True))
    best = ops.gather_elements(flat, ops.where(peaks == peaks, first, last), axis=-1)
    return [peaks[..., 0], best[..., 0]]


@ATEN("adaptive_max_pool2d", "adaptive_max_pool3d")
def _adaptive_max_pool(call: Call, x: Value, /, output_size: list[Any]) -> list[Value]:
    """A short bin repeats its last element."""
    if 0 in call.shape:
        return [call.full(call.shape, 0)] * 2
    axes = zip(x.shape[-len(output_size) :], size_of(output_size), strict=True)
    bins = (_bin_places(call, *axis) for axis in axes)
    return _greatest(x, [ops.min(places, ends - 1) for places, ends in bins])


@ATEN.family({"fractional_max_pool2d": (1, 0), "fractional_max_pool3d": (0, 1, 2)})
def _fractional_max_pool(
    order: Sequence[int],
    call: Call,
    x: Value,
    /,
    kernel_size: Any,
    output_size: Any,
    random_samples: Value,
) -> list[Value]:
    """`order` says which of a channel's random numbers each axis takes."""
    images, windows = _batched(x, len(order)), []
    for length, size, count, own in zip(
        images.shape[2:], kernel_size, output_size, order, strict=True
    ):
        sample, numbers = (
            random_samples[: images.shape[0], :, own, None],
            call.graph.positions(count),
        )
        step = sample.operand(length - size) / max(count - 1, 1)
        starts = ((numbers.astype(x.type) + sample) * step).astype("i64")
        starts = ops.where(
            numbers < count - 1, starts - (sample * step).astype("i64"), length - size
        )
        windows.append(starts[..., None] + call.graph.positions(size))
    return [_unbatched(each, x) for each in _greatest(images, windows)]
