"""embedding_bag, in terms of simpler ops, whose gradients autograd then knows.

The rows of a 2-D input are reduced as they are gathered. Bags that offsets mark are scattered.
"""

import inspect
import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


class _EqualBags:
    """Its tensors are [bags, members, columns]."""

    def reduce(self, x: Tensor, how: str, nothing: float) -> Tensor:
        return getattr(x, how)(1)

    def spread(self, x: Tensor) -> Tensor:
        return x[:, None]


class _MarkedBags:
    """Its tensors are [the members of all bags, columns]."""

    def __init__(self, indices: Tensor, offsets: Tensor, has_end: bool) -> None:
        length = indices.shape[0]
        ends = torch.cat([offsets[1:], offsets.new_full([1], length)])
        is_valid = (offsets[:1] == 0).all() & (offsets <= ends).all()
        torch._assert_async(is_valid, "offsets must rise from 0 to at most the input's length")
        if has_end:
            torch._assert_async(offsets[-1] == length, "the last offset must be the input's length")
        self._count = offsets.shape[0] - int(has_end)
        later = offsets[1:].long()
        starts = later.new_zeros(length + 1).scatter_add(0, later, torch.ones_like(later))
        self._owners = starts[:length].cumsum(0)

    def reduce(self, x: Tensor, how: str, nothing: float) -> Tensor:
        """An empty bag gets `nothing`, which changes no result."""
        start = x.new_full([self._count, x.shape[1]], nothing)
        return start.scatter_reduce(0, self._owners[:, None].expand_as(x), x, how)

    def spread(self, x: Tensor) -> Tensor:
        return x[self._owners]


def _greatest(
    bags: _EqualBags | _MarkedBags, table: Tensor, indices: Tensor, rows: Tensor, is_kept: Tensor
) -> Tensor:
    """As in PyTorch, the first of equal members has the gradient, and only a first NaN counts."""
    end = indices.numel()
    places = torch.arange(end, device=indices.device).reshape(is_kept.shape)
    listed = functional.pad(indices.flatten().long(), [0, 1])

    first = bags.reduce(places.where(is_kept, end), "amin", end)
    keys = rows.detach().where(is_kept & ~rows.isnan(), -math.inf)
    peak = bags.reduce(keys, "amax", -math.inf)
    if rows.requires_grad:
        is_peak = is_kept & (keys == bags.spread(peak))
        peak = table.gather(0, listed[bags.reduce(places.where(is_peak, end), "amin", end)])
    leading = table[listed[first[:, 0]]]
    return leading.where(leading.isnan(), peak).where(first < end, 0)


def embedding_bag(*positional: Any, **named: Any) -> Tensor:
    expected = functional.embedding_bag(*positional, **named)  # which checks the arguments
    bound = inspect.signature(functional.embedding_bag).bind(*positional, **named)
    bound.apply_defaults()
    given = bound.arguments
    indices, table, mode, padding = (given[x] for x in ("input", "weight", "mode", "padding_idx"))
    if indices.numel() == 0 or expected.numel() == 0:
        return table[:0].sum(0).expand(expected.shape).contiguous()

    bags = (
        _EqualBags()
        if indices.ndim == 2
        else _MarkedBags(indices, given["offsets"], given["include_last_offset"])
    )
    by_frequency, is_sparse = given["scale_grad_by_freq"], given["sparse"]
    rows = functional.embedding(indices, table, scale_grad_by_freq=by_frequency, sparse=is_sparse)
    is_kept = torch.ones_like(indices, dtype=torch.bool)[..., None]
    if padding is not None:
        is_kept = indices[..., None] != padding % table.shape[0]
    if mode == "max":
        return _greatest(bags, table, indices, rows, is_kept)
    rows = rows.to(torch.promote_types(table.dtype, torch.float32))
    if given["per_sample_weights"] is not None:
        rows = rows * given["per_sample_weights"][..., None]
    total = bags.reduce(rows.where(is_kept, 0), "sum", 0)
    if mode == "mean":
        total = total / bags.reduce(is_kept.int(), "sum", 0).clamp(min=1)
    return total.to(table.dtype)
