"""The backward ops that core ATen leaves whole, in terms of forward ones."""

import functools
import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pb.frontends.torch.rules.call import spread

from .registry import decomposes

aten = torch.ops.aten

# ---- Convolution and pooling ----


def _spread_back(grad: Tensor, w: Tensor, shape: Any, window: Any, groups: int) -> Tensor:
    """The transpose of the convolution that took a tensor of `shape` to `grad`. A padding cannot be
    symbolic, so for a symbolic size it is the most that any size needs, and the rest is cut off."""
    unread = [
        (size + 2 * pad - dilation * (taps - 1) - 1) % stride
        for size, taps, stride, pad, dilation in zip(shape[2:], w.shape[2:], *window, strict=True)
    ]
    extra = [
        n if isinstance(n, int) else step - 1 for n, step in zip(unread, window[0], strict=True)
    ]
    padded = aten.convolution(grad, w, None, *window, True, extra, groups)
    return padded[(..., *map(slice, shape[2:]))]


def _correlate(x: Tensor, grad: Tensor, taps: Any, window: Any, groups: int) -> Tensor:
    """A convolution over the batch, in which strides and dilations change places."""
    strides, pads, dilations = window
    images = x.unflatten(1, (groups, -1)).transpose(0, 2).flatten(1, 2)  # [C / G, G * N, ...]
    zeros = [0] * len(taps)
    sums = aten.convolution(
        images, grad.transpose(0, 1), None, dilations, pads, strides, False, zeros, groups
    )
    return sums[(..., *map(slice, taps))].transpose(0, 1)


@decomposes(aten.convolution_backward.default)
def _convolution(
    grad: Tensor,
    x: Tensor,
    w: Tensor,
    /,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    groups: int,
    output_mask: Any,
) -> Any:
    rank = w.ndim - 2
    window = [spread(sizes, rank) for sizes in (stride, padding, dilation)]
    if transposed:
        of_x = aten.convolution(grad, w, None, *window, False, [0] * rank, groups)
        of_x = of_x[(..., *map(slice, x.shape[2:]))]
        of_w = _correlate(grad, x, w.shape[2:], window, groups)
    else:
        of_x = _spread_back(grad, w, x.shape, window, groups)
        of_w = _correlate(x, grad, w.shape[2:], window, groups)
    results = of_x, of_w, grad.sum([0, *range(2, grad.ndim)])
    return tuple(x if wanted else None for x, wanted in zip(results, output_mask, strict=True))


def _max_pool(rank: int, grad: Tensor, x: Tensor, /, indices: Tensor) -> Tensor:
    flat = torch.zeros_like(x).flatten(-rank)
    return flat.scatter_add(-1, indices.flatten(-rank), grad.flatten(-rank)).view(x.shape)


for _rank in 2, 3:
    for _name in "max_pool{}d_with_indices", "adaptive_max_pool{}d", "fractional_max_pool{}d":
        _op = getattr(aten, f"{_name.format(_rank)}_backward").default
        decomposes(_op)(functools.partial(_max_pool, _rank))


@decomposes(aten.avg_pool2d_backward.default)
def _average_pool(
    grad: Tensor,
    x: Tensor,
    /,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Any:
    """The usual case is a convolution. A rule has the others."""
    if ceil_mode or divisor_override or x.ndim != 4:
        return NotImplemented
    sizes, channels = spread(kernel_size, 2), x.shape[1]
    window = spread(stride or sizes, 2), spread(padding, 2), [1, 1]
    grad = grad / math.prod(sizes)
    if not count_include_pad:
        grad = grad / functional.avg_pool2d(torch.ones_like(x[:1, :1]), sizes, *window[:2])
    return _spread_back(grad, x.new_ones(channels, 1, *sizes), x.shape, window, channels)


# ---- Attention ----


def _attention(
    given: tuple[Tensor, ...], mask: Any, lead: Any, scale: Any
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The gradients of q, k, v and the scores. The weights are computed again.

    Unless `lead` is None, a query sees the keys up to that many past its own position.
    """
    grad, q, k, v, y = given
    wide, group = torch.promote_types(q.dtype, torch.float32), q.shape[1] // k.shape[1]
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    k, v = (x.repeat_interleave(group, 1) for x in (k, v))
    scores = q.to(wide) @ k.to(wide).mT * scale  # rounding these would change the weights
    if lead is not None:
        visible = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).tril(lead)
        scores = scores.masked_fill(~visible, -math.inf)
    scores = scores if mask is None else scores + mask
    weights = torch.softmax(scores, -1)
    if mask is not None or lead:  # a row may be all hidden
        weights = weights.masked_fill(scores.amax(-1, keepdim=True) == -math.inf, 0)
    of_weights = grad.to(wide) @ v.to(wide).mT
    of_scores = weights * (of_weights - (grad.to(wide) * y).sum(-1, keepdim=True))
    scaled = (of_scores * scale).to(q.dtype)
    of_k, of_v = scaled.mT @ q, weights.to(q.dtype).mT @ grad
    return scaled @ k, *(x.unflatten(1, (-1, group)).sum(2) for x in (of_k, of_v)), of_scores


@decomposes(
    aten._scaled_dot_product_flash_attention_for_cpu_backward.default,
    aten._scaled_dot_product_cudnn_attention_backward.default,
    aten._scaled_dot_product_efficient_attention_backward.default,
)
def _masked_attention(
    grad: Tensor,
    /,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    is_causal: bool,
    scale: Any,
    attn_mask: Any = None,
    attn_bias: Any = None,
    grad_input_mask: Any = None,
) -> Any:
    mask = attn_bias if attn_mask is None else attn_mask
    given = grad, query, key, value, out
    *results, of_scores = _attention(given, mask, 0 if is_causal else None, scale)
    if grad_input_mask is None:
        return tuple(results)
    of_mask = of_scores.sum_to_size(mask.shape).to(mask.dtype) if grad_input_mask[3] else None
    return *results, of_mask


@decomposes(aten._scaled_dot_product_flash_attention_backward.default)
def _flash_attention(
    grad: Tensor, q: Tensor, k: Tensor, v: Tensor, y: Tensor, /, is_causal: bool, scale: Any
) -> Any:
    lead = k.shape[-2] - q.shape[-2] if is_causal else None
    return _attention((grad, q, k, v, y), None, lead, scale)[:3]
