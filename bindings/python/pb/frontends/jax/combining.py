"""JAX's reductions by a function of the user's, which is a jaxpr on scalars.

They are written in JAX, whose vmap makes that function one of arrays.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from pb._library import unsupported
from pb.value import Value

from .call import PRIMITIVES, Call

_MOST_TAPS = 4096  # each is a step of one kernel
Arrays = Sequence[Any]
Combine = Callable[[Arrays, Arrays], Arrays]


def _on_arrays(jaxpr: Any, constants: Arrays) -> Combine:
    def on_scalars(*scalars: Any) -> Any:
        return jax.core.eval_jaxpr(getattr(jaxpr, "jaxpr", jaxpr), constants, *scalars)

    def combine(left: Arrays, right: Arrays) -> Arrays:
        function = on_scalars
        for _ in left[0].shape:
            function = jax.vmap(function)
        combined: Arrays = function(*left, *right)
        return combined

    return combine


def _folded(combine: Combine, arrays: Arrays, initial: Arrays, axes: Sequence[int]) -> Arrays:
    """Neighbours are combined in pairs, and so are the results, which keeps the order."""
    shape = arrays[0].shape
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    count, sizes = math.prod(shape[axis] for axis in axes), [shape[axis] for axis in kept]
    rows: Arrays = [lax.reshape(x, (count, *sizes), (*axes, *kept)) for x in arrays]
    total: Arrays = [lax.broadcast(x, sizes) for x in initial]
    if not isinstance(count, int):
        return lax.scan(lambda a, row: (list(combine(a, row)), None), total, rows)[0]
    odd_ones = []
    while count > 0:
        if count % 2:
            odd_ones.append([x[count - 1] for x in rows])
        count //= 2
        rows = combine(*([x[first : 2 * count : 2] for x in rows] for first in (0, 1)))
    for row in reversed(odd_ones):
        total = combine(total, row)
    return total


@PRIMITIVES("reduce")
def _reduce(call: Call, *operands: Value, jaxpr: Any, dimensions: Any) -> list[Value]:
    combine, count = _on_arrays(jaxpr, getattr(jaxpr, "consts", ())), len(call.results)
    return call.decompose(lambda *x: _folded(combine, x[:count], x[count:], dimensions), *operands)


@PRIMITIVES.family({f"reduce_{name}": name for name in ("and", "or", "xor")})
def _reduce_bits(name: str, call: Call, x: Value, axes: list[int]) -> Any:
    if x.type == "bool" and name == "xor":
        return x.astype("u32").sum(axes) & 1
    if x.type == "bool":
        return x.min(axes) if name == "and" else x.max(axes)

    def reduce(x: Any) -> Arrays:
        zero, on_bits = np.zeros((), x.dtype), getattr(lax, f"bitwise_{name}")
        initial = ~zero if name == "and" else zero
        return _folded(lambda a, b: [on_bits(*a, *b)], [x], [initial], axes)

    return call.decompose(reduce, x)


@PRIMITIVES("reduce_window")
def _reduce_window(
    call: Call,
    *operands: Value,
    jaxpr: Any,
    consts: Any,
    window_dimensions: Any,
    window_strides: Any,
    padding: Any,
    base_dilation: Any,
    window_dilation: Any,
) -> list[Value]:
    """Padding and the holes of a dilation hold the initial value."""
    sizes = [*window_dimensions, *(width for pair in padding for width in pair)]
    if (
        not all(isinstance(size, int) for size in sizes)
        or math.prod(window_dimensions) > _MOST_TAPS
    ):
        raise unsupported("with a function of its own, a window must be small and of a fixed size")
    combine, count = _on_arrays(jaxpr, consts), len(call.results)
    shape = call.equation.outvars[0].aval.shape
    widths = [(*pair, factor - 1) for pair, factor in zip(padding, base_dilation, strict=True)]

    def reduce(*given: Any) -> Arrays:
        total: Arrays = [lax.broadcast(x, shape) for x in given[count:]]
        padded = [lax.pad(x, fill, widths) for x, fill in zip(given, given[count:], strict=False)]
        for tap in np.ndindex(*window_dimensions) if 0 not in shape else ():
            starts = [int(start) for start in np.multiply(tap, window_dilation)]
            triples = zip(starts, shape, window_strides, strict=True)
            ends = [start + (size - 1) * stride + 1 for start, size, stride in triples]
            total = combine(total, [lax.slice(x, starts, ends, window_strides) for x in padded])
        return total

    return call.decompose(reduce, *operands)
