"""ATen's searches, counts and selections, many of whose results have a size that is data."""

import math
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from pb import ops
from pb._library import unsupported
from pb._types import is_float
from pb.frontends.formulas import as_number, pulled_back, widened
from pb.value import Size, Value

from .call import ATEN, Call, size_of
from .indexing import from_the_start

# ---- Searching ----


@ATEN("searchsorted")
def _search(
    call: Call, rows: Value, x: Any, /, right: bool, side: Any = None, sorter: Any = None
) -> Value:
    if sorter is not None:
        rows = ops.gather_elements(rows, from_the_start(sorter), axis=-1)
    rows, x = (as_number(call.cast(each, call.common_type(0, 1))) for each in (rows, x))
    return ops.search_sorted(rows, x, side="right" if right else side or "left")


ATEN["bucketize"] = lambda call, x, boundaries, /, right: _search(call, boundaries, x, right)


def _owners(call: Call, ends: Value, count: Size) -> Value:
    """For each of `count` positions, which of the runs with these ends holds it."""
    positions = call.graph.positions(count).broadcast_to([*ends.shape[:-1], count])
    return ops.search_sorted(ends, positions, side="right")


def _ends(lengths: Value) -> Value:
    lengths.graph.check(lengths >= 0, "a count is negative")
    return ops.cum_sum(lengths.astype("i64"), -1)


@ATEN("repeat_interleave.Tensor")
def _repeat_positions(call: Call, repeats: Value, /, output_size: Any) -> Value:
    total = repeats.astype("i64").sum()
    count = ops.read_size(total).size() if output_size is None else size_of(output_size)
    call.graph.check(total == count, "output_size is not the sum of the repeats")
    return _owners(call, _ends(repeats), count)


# ---- Selecting by a mask ----


@ATEN("masked_select")
def _masked_select(call: Call, x: Value, /, mask: Value) -> Value:
    shape = ops.where(mask, x, x).shape
    return ops.compress(*(each.broadcast_to(shape).reshape([-1]) for each in (x, mask)))


def _first_selected(call: Call, x: Value, mask: Value, count: Size, fill: Any) -> Value:
    """The first `count` rows of x where the mask holds, and `fill` once there are no more."""
    padded = ops.concat(x, call.full([1, *x.shape[1:]], fill, x.type), axis=0)
    return padded.take(_owners(call, ops.cum_sum(mask.astype("i64"), 0), count))


@ATEN("masked_scatter_backward")
def _masked_scatter_backward(call: Call, gradient: Value, /, mask: Value, sizes: Any) -> Value:
    shape, sizes = ops.where(mask, gradient, gradient).shape, size_of(sizes)
    gradient, mask = (each.broadcast_to(shape).reshape([-1]) for each in (gradient, mask))
    return _first_selected(call, gradient, mask, math.prod(sizes), 0).reshape(sizes)


@ATEN("nonzero_static")
def _nonzero_static(call: Call, x: Value, /, size: Any, fill_value: int) -> Value:
    if x.rank == 0 or 0 in x.shape:
        return call.full([size, x.rank], fill_value)
    mask = x.astype("bool").reshape([-1])
    flat = _first_selected(call, call.graph.positions(mask.shape[0]), mask, size_of(size), -1)
    strides = call.graph.sizes(math.prod(x.shape[axis + 1 :]) for axis in range(x.rank))
    return ops.where(flat[:, None] < 0, fill_value, flat[:, None] // strides % ops.shape(x))


# ---- Distinct elements ----


def _runs(call: Call, x: Value, axis: int) -> list[Value]:
    """Of the runs of equal slices: a slice of each, each slice's run, and their lengths. To PyTorch
    no two NaNs are equal."""
    slices, positions = x.moveaxis(axis, 0), call.graph.positions(x.shape[axis])
    differs = (slices != slices.take(ops.max(positions - 1, 0))).max(range(1, x.rank))
    is_start = differs | (positions == 0)
    firsts, runs = ops.compress(x, is_start, axis=axis), ops.cum_sum(is_start.astype("i64"), 0) - 1
    return [firsts, runs, ops.bin_count(runs, firsts.shape[axis])]


def _as_asked(call: Call, results: list[Value]) -> list[Value]:
    """A result that was not asked for is empty."""

    def is_empty(fake: Any) -> bool:
        return fake.ndim == 1 and statically_known_true(fake.shape[0] == 0)

    fakes = call.node.meta["val"]
    used = (fakes[item.args[1]] for item in call.node.users if item.args[1] > 0 and item.users)
    if any(fake.dtype != torch.int64 for fake in used):
        raise unsupported("this version of PyTorch traces a wrong type for an inverse or counts")
    pairs = zip(results, fakes, strict=False)
    return [call.full([0], 0, x.type) if is_empty(fake) else x for x, fake in pairs]


@ATEN("unique_consecutive", "unique_dim_consecutive")
def _unique_consecutive(call: Call, x: Value, /, dim: int | None) -> list[Value]:
    if dim == -1 and call.node.meta["val"][0].ndim != x.rank:
        raise unsupported(f"PyTorch traces a wrong shape for dim=-1 here; give dim={x.rank - 1}")
    if dim is not None and x.rank:
        return _as_asked(call, _runs(call, x, dim))
    firsts, runs, lengths = _runs(call, x.reshape([-1]), 0)
    return _as_asked(call, [firsts, runs.reshape(x.shape), lengths])


@ATEN("_unique", "_unique2")
def _unique(call: Call, x: Value, /) -> list[Value]:
    flat = as_number(x).reshape([-1])
    ordered, order = ops.top_k(flat, flat.shape, largest=False)
    firsts, runs, lengths = _runs(call, ordered, 0)
    inverse = ops.scatter_elements(call.full(flat.shape, 0, "i64"), order, runs)
    return _as_asked(call, [firsts, inverse.reshape(x.shape), lengths])


@ATEN("unique_dim")
def _unique_slices(call: Call, x: Value, /, dim: int) -> list[Value]:
    call.graph.check(x == x, "the distinct slices of a tensor with a NaN are not defined")
    firsts, _, inverse, counts = ops.unique(x, axis=dim)
    return _as_asked(call, [firsts, inverse, counts])


# ---- Counting ----


@ATEN("bincount")
def _bincount(call: Call, x: Value, /, weights: Value | None, minlength: Any) -> Value:
    x = x.astype("i64")
    call.graph.check(x >= 0, "bincount takes no negative numbers")
    count = ops.read_size(ops.max(x.max() + 1, call.cast(minlength, "i64"))).size()
    return ops.bin_count(x, count, None if weights is None else call.cast(weights))


@ATEN("histc")
def _histogram(call: Call, x: Value, /, bins: int, min: Any, max: Any) -> Value:
    x = widened(x) if is_float(x.type) else x.astype("i64")
    low, high = (call.cast(end, call.type).astype(x.type) for end in (min, max))
    follows_data = (low == high) & (ops.size(x) > 0)
    low, high = ops.where(follows_data, x.min(), low), ops.where(follows_data, x.max(), high)
    margin = (low == high).astype(x.type)
    low, high = low - margin, high + margin
    is_finite = (low - low == 0) & (high - high == 0)
    call.graph.check(is_finite & (low <= high), "the range of a histogram is empty or not finite")
    places = ops.min(ops.div((x - low) * bins, high - low).astype("i64"), bins - 1)
    return ops.bin_count(ops.where((x >= low) & (x <= high), places, -1), bins)


# ---- Reducing segments ----


class _Segments:
    """What lies in none of them belongs to a spare one, at the end."""

    def __init__(self, call: Call, x: Value, lengths: Any, offsets: Any, axis: int) -> None:
        self._call, self._axis, length = call, axis % x.rank, x.shape[axis]
        if offsets is None:
            ends = _ends(lengths)
            call.graph.check(lengths.astype("i64").sum(-1) == length, "the lengths miss the size")
            owners = _owners(call, ends, length)
        else:
            ends = offsets.astype("i64")[..., 1:]
            is_before = call.graph.positions(length) < offsets.astype("i64")[..., :1]
            owners = ops.where(is_before, ends.shape[-1], _owners(call, ends, length))
        self._count = ends.shape[-1]
        self._owners = owners.unsqueeze(*range(owners.rank, x.rank)).broadcast_to(x.shape)

    def reduce(self, x: Value, how: str, initial: Any) -> Value:
        shape = [self._count + 1 if i == self._axis else n for i, n in enumerate(x.shape)]
        start = self._call.full(shape, initial, x.type)
        totals = ops.scatter_elements(start, self._owners, x, axis=self._axis, reduction=how)
        return totals.slice(self._axis, 0, self._count)

    def spread(self, y: Value) -> Value:
        padded = ops.pad(y, [0, 1], None, [self._axis])
        return ops.gather_elements(padded, self._owners, axis=self._axis)


# For each reduction: that of the scatter, and what it starts from.
_COMBINERS = {"sum": ("add", 0), "mean": ("add", 0), "prod": ("mul", 1)}
_COMBINERS_OF_EXTREMES = {"max": ("max", -math.inf), "min": ("min", math.inf)}


def _reduced(segments: _Segments, x: Value, reduce: str, initial: Any) -> Value:
    how, nothing = (_COMBINERS | _COMBINERS_OF_EXTREMES)[reduce.removeprefix("a")]
    totals = segments.reduce(widened(x), how, nothing if initial is None else initial)
    if reduce != "mean":
        return totals
    counts = segments.reduce(totals.operand(1).broadcast_to(x.shape), "add", 0)
    return totals / (counts if initial is None else ops.max(counts, 1))


@ATEN("segment_reduce")
def _segment_reduce(
    call: Call, x: Value, /, reduce: str, lengths: Any, offsets: Any, axis: int, initial: Any
) -> Value:
    return _reduced(_Segments(call, x, lengths, offsets, axis), x, reduce, initial)


@ATEN("_segment_reduce_backward")
def _segment_reduce_backward(
    call: Call,
    gradient: Value,
    output: Value,
    x: Value,
    /,
    reduce: str,
    lengths: Any,
    offsets: Any,
    axis: int,
    initial: Any,
) -> Value:
    """Tied extremes share a positive gradient, but each gets the whole of a negative one."""
    segments = _Segments(call, x, lengths, offsets, axis)
    if reduce in _COMBINERS:
        return pulled_back(lambda x: _reduced(segments, x, reduce, initial), [x], gradient)[0]
    is_extreme = (x == segments.spread(output)) | ops.is_nan(x)
    ties = segments.reduce(is_extreme.astype(x.type), "add", 0)
    shares = ops.where(gradient > 0, gradient / ties, gradient)
    return ops.where(is_extreme, segments.spread(shares), 0)
