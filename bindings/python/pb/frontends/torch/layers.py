"""ATen's layers: convolution, pooling, norms, resizing, attention and recurrence."""

import math
from collections.abc import Callable
from typing import Any

import torch

from ... import ops
from ..._library import unsupported
from ...value import Value
from .call import ATEN, Call, size_of, spread

# ---- Convolution and pooling ----


@ATEN("convolution")
def _convolution(call: Call, x: Value, w: Value, bias: Any, *settings: Any) -> Value:
    strides, pads, dilations, is_transposed, extra, group = settings
    rank = w.rank - 2
    window = {
        "strides": spread(strides, rank),
        "pads": spread(pads, rank) * 2,
        "dilations": spread(dilations, rank),
        "group": group,
    }
    if is_transposed:
        return ops.conv_transpose(x, w, bias, output_padding=spread(extra, rank), **window)
    return ops.conv(x, w, bias, **window)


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


def _max_pool(rank: int) -> Callable[..., list[Value]]:
    def translate(call: Call, x: Value, *settings: Any) -> list[Value]:
        sizes, strides, pads, dilations, rounds_up = settings
        window = _window(rank, sizes, strides, pads, rounds_up)
        y, places = ops.max_pool(
            _batched(x, rank), results=2, dilations=spread(dilations, rank), **window
        )
        return [_unbatched(y, x), _unbatched(places % math.prod(x.shape[-rank:]), x)]

    return translate


def _average_pool(rank: int) -> Callable[..., Value]:
    def translate(call: Call, x: Value, *settings: Any) -> Value:
        if any(settings[5:]):
            raise unsupported("average pooling with divisor_override is not supported")
        window = _window(rank, *settings[:4])
        y = ops.average_pool(_batched(x, rank), count_include_pad=settings[4], **window)
        return _unbatched(y, x)

    return translate


def _adaptive_average_pool(call: Call, x: Value, sizes: list[Any]) -> Value:
    """One axis at a time, as a product with the matrix of its bins where those are uneven."""
    first = x.rank - len(sizes)
    if all(size == 1 for size in sizes):
        return x.mean(range(first, x.rank), keepdims=True)
    for axis, count in enumerate(size_of(sizes), first):
        length = x.shape[axis]
        if length % count == 0:
            shape = [*x.shape[:axis], count, length // count, *x.shape[axis + 1 :]]
            x = x.reshape(shape).mean(axis + 1)
            continue
        bins, places = call.graph.positions(count), call.graph.positions(length)[:, None]
        starts, ends = bins * length // count, ((bins + 1) * length + (count - 1)) // count
        shares = ((starts <= places) & (places < ends)).astype(x.type)
        shares = shares / (ends - starts).astype(x.type)
        x = (x.moveaxis(axis, -1) @ shares).moveaxis(-1, axis)
    return x


for _rank in 1, 2, 3:
    ATEN[f"max_pool{_rank}d_with_indices"] = _max_pool(_rank)
    ATEN[f"avg_pool{_rank}d"] = _average_pool(_rank)
    ATEN(f"adaptive_avg_pool{_rank}d", f"_adaptive_avg_pool{_rank}d")(_adaptive_average_pool)

# ---- Norms ----


def _or_full(call: Call, value: Value | None, shape: Any, number: int, like: Value) -> Value:
    return call.full(shape, number, like.type) if value is None else value.astype(like.type)


@ATEN("_native_batch_norm_legit_no_training")
def _batch_norm(call: Call, x: Value, scale: Any, bias: Any, *rest: Any) -> list[Value]:
    mean, variance, _, epsilon = rest
    scale, bias = (
        _or_full(call, scale, mean.shape, 1, mean),
        _or_full(call, bias, mean.shape, 0, mean),
    )
    return [
        ops.batch_normalization(x, scale, bias, mean, variance, epsilon=epsilon),
        mean[:0],
        mean[:0],
    ]


@ATEN("native_layer_norm")
def _layer_norm(call: Call, x: Value, shape: Any, scale: Any, bias: Any, epsilon: float) -> Any:
    scale = _or_full(call, scale, shape, 1, x)
    bias = None if bias is None else bias.astype(x.type)
    wide = "f64" if x.type == "f64" else "f32"
    return ops.layer_normalization(
        x, scale, bias, results=3, axis=-len(shape), epsilon=epsilon, stash_type=wide
    )


@ATEN("native_group_norm")
def _group_norm(call: Call, x: Value, scale: Any, bias: Any, *sizes: Any) -> list[Value]:
    batch, channels, _, groups, epsilon = sizes
    wide = "f64" if x.type == "f64" else "f32"
    scale, bias = _or_full(call, scale, [channels], 1, x), _or_full(call, bias, [channels], 0, x)
    y = ops.group_normalization(x, scale, bias, num_groups=groups, epsilon=epsilon, stash_type=wide)
    grouped = x.astype(wide).reshape([size_of(batch), groups, -1])
    mean = grouped.mean(2, keepdims=True)
    return [y, mean[..., 0], 1 / ops.sqrt(((grouped - mean) ** 2).mean(2) + epsilon)]


# ---- Resampling ----


def _resize(mode: str, rank: int, **fixed: Any) -> Callable[..., Value]:
    """Serves both overloads: one has a list of scales, and the other an argument for each."""

    def translate(call: Call, x: Value, sizes: Any, *rest: Any) -> Value:
        settings = {"coordinate_transformation_mode": "half_pixel", **fixed}
        if mode != "nearest":
            aligns, *others = rest
            rest = tuple(others)
            settings |= {"coordinate_transformation_mode": "align_corners"} if aligns else {}
        scales = rest[0] if isinstance(rest[0], list) else rest
        axes = list(range(-rank, 0))
        if all(scales):
            return ops.resize(x, scales=list(map(float, scales)), mode=mode, axes=axes, **settings)
        return ops.resize(x, sizes=size_of(sizes), mode=mode, axes=axes, **settings)

    return translate


for _rank, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    ATEN[f"upsample_{_linear}{_rank}d"] = _resize("linear", _rank)
    ATEN[f"upsample_nearest{_rank}d"] = _resize(
        "nearest", _rank, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    )
    ATEN[f"_upsample_nearest_exact{_rank}d"] = _resize(
        "nearest", _rank, nearest_mode="round_prefer_ceil"
    )
ATEN["upsample_bicubic2d"] = _resize("cubic", 2)
ATEN["_upsample_bilinear2d_aa"] = _resize("linear", 2, antialias=1, exclude_outside=1)
ATEN["_upsample_bicubic2d_aa"] = _resize(
    "cubic", 2, antialias=1, exclude_outside=1, cubic_coeff_a=-0.5
)


@ATEN("grid_sampler_2d", "grid_sampler_3d")
def _grid_sample(call: Call, x: Value, grid: Value, mode: int, padding: int, aligns: bool) -> Value:
    return ops.grid_sample(
        x,
        grid,
        mode=("linear", "nearest", "cubic")[mode],
        padding_mode=("zeros", "border", "reflection")[padding],
        align_corners=aligns,
    )


# ---- Attention ----


def _attend(
    q: Value, k: Value, v: Value, mask: Any, dropout: float, is_causal: bool, scale: Any
) -> list[Value]:
    """The result, and the logarithm of each softmax's divisor, which only a backward pass reads."""
    if dropout > 0:
        raise unsupported(
            "fused attention's dropout is on: call model.eval(), or train under "
            "torch.nn.attention.sdpa_kernel(SDPBackend.MATH)"
        )
    shape = [*q.shape[:-1], v.shape[-1]]

    def with_four_axes(x: Value) -> Value:
        if x.rank <= 4:
            return x.unsqueeze(*range(4 - x.rank))
        return x.broadcast_to([*q.shape[:-3], *x.shape[-3:]]).reshape([-1, *x.shape[-3:]])

    q4, k4, v4 = map(with_four_axes, (q, k, v))
    if mask is not None:
        mask = with_four_axes(mask if mask.type == "bool" else mask.astype(q.type))
    y, _, _, scores = ops.attention(
        q4, k4, v4, mask, results=4, is_causal=is_causal, scale=scale, qk_matmul_output_mode=2
    )
    wide = scores if scores.type == "f64" else scores.astype("f32")
    return [y.reshape(shape), ops.reduce_log_sum_exp(wide, [-1], keepdims=0).reshape(shape[:-1])]


ATEN["scaled_dot_product_attention"] = lambda call, *given: _attend(*given[:7])[0]


@ATEN("_scaled_dot_product_flash_attention_for_cpu")
def _cpu_attention(call: Call, q: Value, k: Value, v: Value, *settings: Any) -> list[Value]:
    dropout, is_causal, mask, scale = settings
    return _attend(q, k, v, mask, dropout, is_causal, scale)


def _with_unused_results(call: Call, results: list[Value]) -> list[Any]:
    """A GPU's attentions also give their random state and the like, to their backward passes."""
    fakes = call.node.meta["val"]
    logarithms, length = results[1], results[1].shape[-1]
    if fakes[1].ndim > logarithms.rank:
        logarithms = logarithms[..., None]
    elif "efficient" in str(call.node.target):  # its rows are padded
        logarithms = ops.pad(logarithms, [0, -length % 32], None, [-1])
    unused = [
        call.full([int(n) for n in x.shape], 0, "i64") if isinstance(x, torch.Tensor) else 0
        for x in fakes[2:]
    ]
    return [results[0], logarithms, *unused]


@ATEN("_scaled_dot_product_flash_attention")
def _flash_attention(call: Call, q: Value, k: Value, v: Value, *settings: Any) -> list[Any]:
    dropout, is_causal, _, scale = settings
    return _with_unused_results(call, _attend(q, k, v, None, dropout, is_causal, scale))


@ATEN("_scaled_dot_product_efficient_attention", "_scaled_dot_product_cudnn_attention")
def _masked_attention(call: Call, q: Value, k: Value, v: Value, *settings: Any) -> list[Any]:
    mask, _, dropout, is_causal, *_, scale = settings
    return _with_unused_results(call, _attend(q, k, v, mask, dropout, is_causal, scale))
