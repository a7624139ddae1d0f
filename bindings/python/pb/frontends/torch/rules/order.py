"""ATen's sorts, and the elements that they select."""

import math
from typing import Any

from pb import ops
from pb._types import bit_count, is_float
from pb.frontends.formulas import as_number
from pb.value import Value

from .call import ATEN, Call, size_of
from .reductions import require_elements


@ATEN("topk")
def _top_k(call: Call, x: Value, /, k: Any, dim: int, largest: bool) -> list[Value]:
    if x.rank == 0:
        return [x, call.cast(0, "i64")]
    return ops.top_k(as_number(x), [size_of(k)], axis=dim, largest=largest)


@ATEN("sort")
def _sort(call: Call, x: Value, /, dim: int, descending: bool) -> list[Value]:
    return _top_k(call, x, x.shape[dim] if x.rank else 1, dim, descending)


def _ranked(call: Call, x: Value, rank: Any, dim: int, keepdim: bool) -> list[Value]:
    """The element that sorts to a rank, and its position. The compiler makes a selection of it."""
    if x.rank == 0:
        return [x, call.cast(0, "i64")]
    place = (slice(None),) * (dim % x.rank) + (rank,)
    found = [each[place] for each in _sort(call, x, dim=dim, descending=False)]
    return [ops.unsqueeze(each, [dim]) for each in found] if keepdim else found


@ATEN("kthvalue")
def _kth_value(call: Call, x: Value, /, k: Any, dim: int, keepdim: bool) -> list[Value]:
    length = x.shape[dim] if x.rank else 1
    rank = size_of(k) - 1
    is_valid = (call.cast(rank, "i64") >= 0) & (call.cast(length - rank, "i64") > 0)
    call.graph.check(is_valid, "k is out of range")
    return _ranked(call, x, rank, dim, keepdim)


@ATEN("median.dim")
def _median_along(call: Call, x: Value, /, dim: int, keepdim: bool) -> list[Value]:
    """The lower of two in the middle; but the first NaN, if there is one."""
    require_elements(call, x, dim)
    middle = _ranked(call, x, (x.shape[dim] - 1) // 2 if x.rank else 0, dim, keepdim)
    if not is_float(x.type):
        return middle
    greatest = [ATEN[row](call, x, dim, keepdim) for row in ("amax", "argmax")]
    return [
        ops.where(ops.is_nan(greatest[0]), *pair) for pair in zip(greatest, middle, strict=True)
    ]


@ATEN("nanmedian.dim")
def _median_of_numbers(call: Call, x: Value, /, dim: int, keepdim: bool) -> list[Value]:
    """NaNs sort last."""
    if x.rank == 0 or not is_float(x.type):
        return _median_along(call, x, dim, keepdim)
    require_elements(call, x, dim)
    rank = ops.max((x == x).astype("i64").sum(dim, keepdims=True) - 1, 0) // 2
    found = (ops.gather_elements(each, rank, axis=dim) for each in _sort(call, x, dim, False))
    return [each if keepdim else each.squeeze(dim) for each in found]


@ATEN.family({"median.default": _median_along, "nanmedian.default": _median_of_numbers})
def _median(along: Any, call: Call, x: Value, /) -> Value:
    nothing = call.cast(math.nan if is_float(x.type) else -(2 ** (bit_count(x.type) - 1)), x.type)
    if 0 in [size for size in x.shape if isinstance(size, int)]:
        return nothing
    x = x.reshape([-1])
    if not isinstance(x.shape[0], int):
        x = ops.pad(x, ops.max(call.graph.sizes([0, 1 - x.shape[0]]), 0), nothing)
    return along(call, x, dim=0, keepdim=False)[0]


@ATEN("mode")
def _mode(call: Call, x: Value, /, dim: int, keepdim: bool) -> list[Value]:
    if x.rank == 0:
        return [x, call.cast(0, "i64")]
    return ops.mode(as_number(x), axis=dim, keepdims=keepdim)
