"""ATen's convolutions, pooling and norms."""

import math
from typing import Any

from pb import ops
from pb._library import unsupported
from pb._types import is_float
from pb.frontends.formulas import widened
from pb.value import Size, Value

from .call import ATEN, Call, size_of, spread

_RANKS = 1, 2, 3

# ---- Convolution and pooling ----


@ATEN("convolution")
def _convolution(
    call: Call,
    x: Value,
    /,
    weight: Value,
    bias: Value | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Value:
    rank = weight.rank - 2
    window = {
        "strides": spread(stride, rank),
        "pads": spread(padding, rank) * 2,
        "dilations": spread(dilation, rank),
        "group": groups,
    }
    if transposed:
        extra = spread(output_padding, rank)
        return ops.conv_transpose(x, weight, bias, output_padding=extra, **window)
    return ops.conv(x, weight, bias, **window)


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
) -> Value:
    if not is_float(x.type):
        raise unsupported("average pooling of integers is not supported")
    window = _window(rank, kernel_size, stride, padding, ceil_mode)
    y = ops.average_pool(_batched(x, rank), count_include_pad=count_include_pad, **window)
    return _unbatched(y, x)


def _bins(call: Call, length: Size, count: Size) -> tuple[Value, Value]:
    """Where each of `count` bins along an axis starts, and where it ends."""
    bins = call.graph.positions(count)
    return bins * length // count, ((bins + 1) * length + (count - 1)) // count


def _sum_bins(call: Call, x: Value, count: Size) -> Value:
    """Along the last axis. The bins may overlap, and differ in length."""
    length = x.shape[-1]
    starts, ends = _bins(call, length, count)
    places = starts[:, None] + call.graph.positions((length + count - 2) // count + 1)
    return ops.where(places < ends[:, None], x.take(ops.min(places, length - 1), -1), 0).sum(-1)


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


# ---- Norms ----


def _or_full(call: Call, value: Value | None, shape: Any, number: int, type: str) -> Value:
    return call.full(shape, number, type) if value is None else value.astype(type)


def _widest(x: Value, *others: Value | None) -> Value:
    """A 16-bit input may come with parameters of float32."""
    return x.astype("f32") if any(y is not None and y.type != x.type for y in others) else x


@ATEN("_native_batch_norm_legit_no_training")
def _batch_norm(
    call: Call, x: Value, /, weight: Any, bias: Any, running_mean: Any, running_var: Any, eps: float
) -> list[Value]:
    shape, type = running_mean.shape, running_mean.type
    scale, bias = _or_full(call, weight, shape, 1, type), _or_full(call, bias, shape, 0, type)
    y = ops.batch_normalization(x, scale, bias, running_mean, running_var, epsilon=eps)
    count = call.symbols.size(call.node.meta["val"][1].shape[0])  # on a CPU, 0
    return [y, running_mean[:count], 1 / ops.sqrt(running_var[:count] + eps)]


@ATEN("native_layer_norm")
def _layer_norm(
    call: Call, x: Value, /, normalized_shape: Any, weight: Any, bias: Any, eps: float
) -> Any:
    x = _widest(x, weight, bias)
    scale = _or_full(call, weight, normalized_shape, 1, x.type)
    bias = None if bias is None else bias.astype(x.type)
    wide = "f64" if x.type == "f64" else "f32"
    return ops.layer_normalization(
        x, scale, bias, results=3, axis=-len(normalized_shape), epsilon=eps, stash_type=wide
    )


@ATEN("_fused_rms_norm")
def _rms_norm(
    call: Call, x: Value, /, normalized_shape: Any, weight: Any, eps: float | None
) -> list[Value]:
    x = widened(x)
    if eps is None:
        eps = 2.0**-52 if x.type == "f64" else 2.0**-23
    axes = list(range(-len(normalized_shape), 0))
    inverse = 1 / ops.sqrt((x * x).mean(axes, keepdims=True) + eps)
    return [x * inverse if weight is None else x * inverse * weight.astype(x.type), inverse]


@ATEN("native_group_norm")
def _group_norm(
    call: Call, x: Value, /, weight: Any, bias: Any, N: Any, C: Any, group: int, eps: float
) -> list[Value]:
    x, wide = _widest(x, weight, bias), "f64" if x.type == "f64" else "f32"
    scale, bias = _or_full(call, weight, [C], 1, x.type), _or_full(call, bias, [C], 0, x.type)
    y = ops.group_normalization(x, scale, bias, num_groups=group, epsilon=eps, stash_type=wide)
    grouped = x.astype(wide).reshape([size_of(N), group, math.prod(x.shape[1:]) // group])
    mean = grouped.mean(2, keepdims=True)
    return [y, mean[..., 0], 1 / ops.sqrt(((grouped - mean) ** 2).mean(2) + eps)]
