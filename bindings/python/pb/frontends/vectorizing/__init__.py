"""pb.vectorize: a function of scalars, as one fused kernel over NumPy arrays."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pb._arrays import without_mask
from pb._variants import Variants
from pb.graph import Graph
from pb.program import Program, compile
from pb.value import Size

from .elements import Element, Tape, kind_of, where, with_tables

__all__ = ["Vectorized", "vectorize", "where"]

_MOST_ELEMENTS = 2**48

# For each axis of a kernel, which of its operands run along it.
Pattern = tuple[tuple[bool, ...], ...]


def _merge_axes(shapes: Sequence[tuple[int, ...]]) -> tuple[Pattern, list[int]]:
    """Neighbouring axes that broadcast alike become one, so that a kernel serves many shapes."""
    whole = np.broadcast_shapes(*shapes)
    padded = [(1,) * (len(whole) - len(shape)) + shape for shape in shapes]
    axes = [(tuple(s[axis] != 1 for s in padded), n) for axis, n in enumerate(whole) if n != 1]
    grouped = itertools.groupby(axes, operator.itemgetter(0))
    runs = [(key, math.prod(n for _, n in run)) for key, run in grouped]
    return tuple(key for key, _ in runs), [size for _, size in runs]


def _operand_shape(pattern: Pattern, sizes: Sequence[Size], number: int) -> list[Any]:
    return [size if runs[number] else 1 for runs, size in zip(pattern, sizes, strict=True)]


class _Kernel(NamedTuple):
    program: Program
    bounds: list[int]  # of the sizes of its axes
    constants: dict[int, bytes]  # the numbers that are in its code, by their places among arrays


class Vectorized:
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._options = function, options
        self._kernels: Variants[_Kernel] = Variants(operator.attrgetter("program"))

    @property
    def programs(self) -> list[Program]:
        """Those that are compiled and still cached."""
        return self._kernels.programs

    def _kernel_for(
        self, tape: Tape, results: Sequence[int], pattern: Pattern, sizes: list[int], count: int
    ) -> _Kernel:
        """A number is part of the code, as in x**2, until it is seen to change."""
        read = dict(enumerate(tape.arrays[count:], count))
        key = *tape.steps, *results, pattern, *[array.shape for array in read.values()]
        kernel = self._kernels.get(key)
        if kernel:
            constants = {i: x for i, x in kernel.constants.items() if read[i].tobytes() == x}
            if constants == kernel.constants and all(map(operator.le, sizes, kernel.bounds)):
                return kernel
        else:
            constants = {i: array.tobytes() for i, array in read.items() if array.ndim == 0}

        graph = Graph()
        bounds = [max(n, round(_MOST_ELEMENTS ** (1 / len(sizes)))) for n in sizes]
        dims = [graph.dim(f"axis{i}", 0, n, bounds[i]) for i, n in enumerate(sizes)]
        leaves = []
        for i, x in enumerate(tape.arrays):
            shape = _operand_shape(pattern, dims, i) if i < count else x.shape
            leaf = graph.constant(x) if i in constants else graph.input(str(i), x.dtype, shape)
            leaves.append(leaf)
        values = tape.replay(leaves)
        for number, place in enumerate(results):
            graph.output(f"result{number}", values[place].broadcast_to(dims))
        kernel = _Kernel(compile(graph, **self._options), bounds, constants)
        self._kernels.add(key, kernel)
        return kernel

    def __call__(self, *operands: Any) -> Any:
        function = with_tables(self._function)
        if any(isinstance(operand, Element) for operand in operands):
            return function(*operands)
        tape = Tape()
        # Python's numbers stay what they are, for they promote otherwise than arrays do.
        given = [
            x if type(x) in (int, float) else tape.read(np.asarray(without_mask(x)))
            for x in operands
        ]
        shapes = [array.shape for array in tape.arrays]
        returned = function(*given)
        listed = returned if isinstance(returned, tuple) else (returned,)
        results = [tape.element(x, np.result_type(kind_of(x))).place for x in listed]

        pattern, sizes = _merge_axes(shapes)
        kernel = self._kernel_for(tape, results, pattern, sizes, len(shapes))
        inputs = [
            array.reshape(_operand_shape(pattern, sizes, i)) if i < len(shapes) else array
            for i, array in enumerate(tape.arrays)
            if i not in kernel.constants
        ]
        outputs, shape = kernel.program(*inputs), np.broadcast_shapes(*shapes)
        shaped = [x.reshape(shape) for x in (outputs if len(results) > 1 else [outputs])]
        return tuple(shaped) if isinstance(returned, tuple) else shaped[0]


def vectorize(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Turns a function of numbers into one of arrays that broadcast, run as one kernel.

    It may use arithmetic, NumPy's universal functions, pb.where, and look-ups in arrays that it
    names. Those, and all else that it reads, are read again in each call. `options`
    are those of pb.compile.
    """
    if function is None:
        return functools.partial(vectorize, **options)
    return Vectorized(function, options)
