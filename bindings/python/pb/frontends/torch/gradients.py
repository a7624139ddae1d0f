"""The backward ops that core ATen leaves whole, in terms of forward ones."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .call import spread

aten = torch.ops.aten

DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {}


def _rule(*overloads: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(rule: Callable[..., Any]) -> Callable[..., Any]:
        DECOMPOSITIONS.update(dict.fromkeys(overloads, rule))
        return rule

    return register


# ---- Convolution and pooling ----


def _spread_back(grad: Tensor, w: Tensor, shape: Any, window: Any, groups: int) -> Tensor:
    """The transpose of the convolution that took a tensor of `shape` to `grad`."""
    extra = [
        size + 2 * pad - dilation * (taps - 1) - 1 - (count - 1) * stride
        for size, count, taps, stride, pad, dilation in zip(
            shape[2:], grad.shape[2:], w.shape[2:], *window, strict=True
        )
    ]
    return aten.convolution(grad, w, None, *window, True, extra, groups)


def _correlate(x: Tensor, grad: Tensor, taps: Any, window: Any, groups: int) -> Tensor:
    """A convolution over the batch, in which strides and dilations change places."""
    strides, pads, dilations = window
    images = x.unflatten(1, (groups, -1)).transpose(0, 2).flatten(1, 2)  # [C / G, G * N, ...]
    zeros = [0] * len(taps)
    sums = aten.convolution(
        images, grad.transpose(0, 1), None, dilations, pads, strides, False, zeros, groups
    )
    return sums[(..., *map(slice, taps))].transpose(0, 1)


@_rule(aten.convolution_backward.default)
def _convolution(grad: Tensor, x: Tensor, w: Tensor, bias_shape: Any, *settings: Any) -> Any:
    *given, is_transposed, _, groups, wanted = settings
    rank = w.ndim - 2
    window = [spread(sizes, rank) for sizes in given]
    if is_transposed:
        of_x = aten.convolution(grad, w, None, *window, False, [0] * rank, groups)
        of_x = of_x[(..., *map(slice, x.shape[2:]))]
        of_w = _correlate(grad, x, w.shape[2:], window, groups)
    else:
        of_x = _spread_back(grad, w, x.shape, window, groups)
        of_w = _correlate(x, grad, w.shape[2:], window, groups)
    results = of_x, of_w, grad.sum([0, *range(2, grad.ndim)])
    return tuple(x if is_wanted else None for x, is_wanted in zip(results, wanted, strict=True))


@_rule(aten.max_pool2d_with_indices_backward.default)
def _max_pool(grad: Tensor, x: Tensor, *settings: Any) -> Tensor:
    places = settings[-1].flatten(-2)
    return torch.zeros_like(x).flatten(-2).scatter_add(-1, places, grad.flatten(-2)).view(x.shape)


@_rule(aten.avg_pool2d_backward.default)
def _average_pool(grad: Tensor, x: Tensor, sizes: Any, strides: Any, pads: Any, *rest: Any) -> Any:
    rounds_up, counts_padding, divisor = rest
    if rounds_up or x.ndim != 4:
        return NotImplemented
    sizes, channels = spread(sizes, 2), x.shape[1]
    window = spread(strides or sizes, 2), spread(pads, 2), [1, 1]
    grad = grad / (divisor or math.prod(sizes))
    if not counts_padding and not divisor:
        grad = grad / functional.avg_pool2d(torch.ones_like(x[:1, :1]), sizes, *window[:2])
    return _spread_back(grad, x.new_ones(channels, 1, *sizes), x.shape, window, channels)


@_rule(aten._adaptive_avg_pool2d_backward.default)
def _adaptive_average_pool(grad: Tensor, x: Tensor) -> Tensor:
    def shares(axis: int) -> Tensor:
        identity = torch.eye(x.shape[axis], dtype=x.dtype, device=x.device)
        return aten._adaptive_avg_pool2d(identity[None], [grad.shape[axis], x.shape[axis]])[0]

    return shares(-2).mT @ grad @ shares(-1)


# ---- Attention ----


def _attention(
    given: tuple[Any, ...], mask: Any, is_causal: bool, scale: Any
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The gradients of q, k, v and the scores. The weights are computed again."""
    grad, q, k, v, y = given[:5]
    wide, group = torch.promote_types(q.dtype, torch.float32), q.shape[1] // k.shape[1]
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    k, v = (x.repeat_interleave(group, 1) for x in (k, v))
    scores = (q @ k.mT).to(wide) * scale
    if is_causal:
        visible = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).tril()
        scores = scores.masked_fill(~visible, -math.inf)
    weights = torch.softmax(scores if mask is None else scores + mask, -1)
    weights = weights if mask is None else torch.nan_to_num(weights)  # a row may be all hidden
    of_scores = weights * (grad @ v.mT - (grad * y).sum(-1, keepdim=True, dtype=wide))
    scaled = (of_scores * scale).to(q.dtype)
    of_k, of_v = scaled.mT @ q, weights.to(q.dtype).mT @ grad
    return scaled @ k, *(x.unflatten(1, (-1, group)).sum(2) for x in (of_k, of_v)), of_scores


@_rule(aten._scaled_dot_product_flash_attention_for_cpu_backward.default)
def _cpu_attention(*given: Any, attn_mask: Any = None, scale: Any = None) -> Any:
    return _attention(given, attn_mask, given[7], scale)[:3]


@_rule(aten._scaled_dot_product_flash_attention_backward.default)
def _flash_attention(*given: Any, scale: Any = None) -> Any:
    return _attention(given, None, given[11], scale)[:3]


@_rule(aten._scaled_dot_product_cudnn_attention_backward.default)
def _cudnn_attention(*given: Any, scale: Any = None) -> Any:
    return _attention(given, given[8], given[14], scale)[:3]


@_rule(aten._scaled_dot_product_efficient_attention_backward.default)
def _efficient_attention(*given: Any, scale: Any = None) -> Any:
    grad, q, k, v, mask, y = given[:6]
    is_causal = len(given) > 11 and given[11]
    *results, of_scores = _attention((grad, q, k, v, y), mask, is_causal, scale)
    return *results, of_scores.sum_to_size(mask.shape).to(mask.dtype) if given[10][3] else None
