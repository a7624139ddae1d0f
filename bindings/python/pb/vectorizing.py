"""pb.vectorize: a function of scalars, as one fused kernel over NumPy arrays."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import ops
from ._library import Error, unsupported
from ._types import numpy_type
from .graph import Graph
from .program import Program, compile
from .value import Size, Value

_MOST_ELEMENTS = 2**48

# NumPy's universal functions that are an op of another name, and those that are no single op.
_OP_NAMES = {
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "floor_divide": "floor_div",
    "remainder": "mod",
    "power": "pow",
    "negative": "neg",
    "positive": "identity",
    "absolute": "abs",
    "rint": "round",
    "maximum": "max",
    "minimum": "min",
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "arctan2": "atan2",
    "isnan": "is_nan",
    "isinf": "is_inf",
    "less_equal": "less_or_equal",
    "greater_equal": "greater_or_equal",
}
_UFUNCS: dict[str, Callable[..., Value]] = {
    "square": lambda x: x * x,
    "not_equal": operator.ne,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "logical_and": lambda a, b: a.astype("bool") & b.astype("bool"),
    "logical_or": lambda a, b: a.astype("bool") | b.astype("bool"),
    "logical_not": lambda x: ~x.astype("bool"),
}


def _as_value(graph: Graph, item: Any, dtype: Any) -> Value:
    if isinstance(item, Element):
        return item.value.astype(dtype)
    if np.ndim(item) > 0:
        raise Error("a vectorized function can only look an array up, as in table[i]")
    return graph.constant(np.array(item, dtype))


def _graph_of(items: Sequence[Any]) -> Graph | None:
    return next((item.value.graph for item in items if isinstance(item, Element)), None)


class Element(np.lib.mixins.NDArrayOperatorsMixin):
    """What a vectorized function gets in place of a number. It promotes as NumPy's numbers do."""

    def __init__(self, value: Value) -> None:
        self.value = value
        self.dtype = numpy_type(value.type)

    def astype(self, dtype: Any) -> Element:
        return Element(self.value.astype(np.dtype(dtype)))

    def __bool__(self) -> bool:
        raise Error("a vectorized function cannot branch on a value: use pb.where, & and |")

    def __float__(self) -> float:
        raise Error("a vectorized function cannot use the module math: use NumPy's functions")

    def __array__(self, *arguments: Any, **options: Any) -> Any:
        raise Error("index a table with np.take(table, i), or name it outside the function")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *items: Any, **options: Any) -> Element:
        name = ufunc.__name__
        options.pop("out", None)  # as in x += 1, which for a number makes a new one
        build = _UFUNCS.get(name) or getattr(ops, _OP_NAMES.get(name, name), None)
        if not build or method != "__call__" or options:
            raise unsupported(f"a vectorized function cannot use numpy.{name} in this way")
        kinds = [type(x) if type(x) in (int, float) else np.result_type(_kind(x)) for x in items]
        dtypes = ufunc.resolve_dtypes((*kinds, None))
        graph = self.value.graph
        return Element(build(*map(_as_value, itertools.repeat(graph), items, dtypes)))

    def __array_function__(self, function: Any, kinds: Any, items: Any, options: Any) -> Any:
        known: dict[Any, Callable[..., Any]] = {
            np.where: where,
            np.take: lambda table, index: _Table(np.ravel(table))[index],
            np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
        }
        if function not in known:
            raise unsupported(f"a vectorized function cannot use numpy.{function.__name__}")
        return known[function](*items, **options)


def _kind(item: Any) -> Any:
    return item.dtype if isinstance(item, Element) else item


def where(condition: Any, a: Any, b: Any) -> Any:
    """`a` where the condition holds, else `b`: in a vectorized function, in a graph, or at once."""
    items = condition, a, b
    if any(isinstance(item, Value) for item in items):
        return ops.where(*items)
    graph = _graph_of(items)
    if graph is None:
        return np.where(*items)
    dtype = np.result_type(_kind(a), _kind(b))
    chosen = _as_value(graph, a, dtype), _as_value(graph, b, dtype)
    return Element(ops.where(_as_value(graph, condition, np.bool_), *chosen))


class _Table:
    """Stands in for an array that the function names, since NumPy refuses an unknown index."""

    def __init__(self, array: np.ndarray[Any, Any]) -> None:
        self.array = array

    def __getattr__(self, name: str) -> Any:
        return getattr(self.array, name)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        graph = _graph_of(keys)
        if graph is None:
            return self.array[key]
        if len(keys) != self.array.ndim:
            raise Error(f"a table of {self.array.ndim} axes needs as many indices, as in t[i, j]")
        indices = [x.value if isinstance(x, Element) else graph.constant(x) for x in keys]
        if any("i" not in index.type and "u" not in index.type for index in indices):
            raise Error("a table's indices must be integers; use astype")
        zero = sum(index.astype("i64") * 0 for index in indices)  # of their common shape
        tuples = ops.concat([(x.astype("i64") + zero).unsqueeze(-1) for x in indices], axis=-1)
        return Element(ops.gather_nd(graph.constant(self.array), tuples))


def _with_tables(function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy of the function that sees a _Table for each array outside it."""
    if not isinstance(function, types.FunctionType):
        return function

    def wrapped(item: Any) -> Any:
        return _Table(item) if isinstance(item, np.ndarray) and item.ndim > 0 else item

    copy = types.FunctionType(
        function.__code__,
        {name: wrapped(item) for name, item in function.__globals__.items()},
        function.__name__,
        tuple(map(wrapped, function.__defaults__ or ())),
        tuple(types.CellType(wrapped(cell.cell_contents)) for cell in function.__closure__ or ()),
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


# For each axis of a kernel, which of its operands run along it.
Pattern = tuple[tuple[bool, ...], ...]


def _merge_axes(shapes: Sequence[tuple[int, ...]]) -> tuple[Pattern, list[int]]:
    """Neighbouring axes that broadcast alike become one, so that a kernel serves many shapes."""
    whole = np.broadcast_shapes(*shapes)
    padded = [(1,) * (len(whole) - len(shape)) + shape for shape in shapes]
    axes = [(tuple(s[axis] != 1 for s in padded), n) for axis, n in enumerate(whole) if n != 1]
    runs = [(key, math.prod(n for _, n in run)) for key, run in itertools.groupby(axes, _first)]
    return tuple(map(_first, runs)), [size for _, size in runs]


def _first(pair: tuple[Any, Any]) -> Any:
    return pair[0]


def _operand_shape(pattern: Pattern, sizes: Sequence[Size], number: int) -> list[Any]:
    return [size if runs[number] else 1 for runs, size in zip(pattern, sizes, strict=True)]


class Vectorized:
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._options = function, options
        self._programs: dict[object, Program] = {}

    def _compile(self, dtypes: Sequence[Any], pattern: Pattern, sizes: list[int]) -> Program:
        graph = Graph()
        bound = round(_MOST_ELEMENTS ** (1 / max(len(sizes), 1)))
        dims = [graph.dim(f"axis{i}", 0, n, max(n, bound)) for i, n in enumerate(sizes)]
        inputs = [
            Element(graph.input(str(i), dtype, _operand_shape(pattern, dims, i)))
            for i, dtype in enumerate(dtypes)
        ]
        results = _with_tables(self._function)(*inputs)
        for number, result in enumerate(results if isinstance(results, tuple) else [results]):
            value = _as_value(graph, result, np.result_type(_kind(result)))
            graph.output(f"result{number}", value.broadcast_to(dims))
        return compile(graph, **self._options)

    def __call__(self, *operands: Any) -> Any:
        if any(isinstance(operand, Element) for operand in operands):
            return _with_tables(self._function)(*operands)
        arrays = [np.asarray(operand) for operand in operands]
        shapes = [array.shape for array in arrays]
        pattern, sizes = _merge_axes(shapes)
        key = tuple(array.dtype for array in arrays), pattern
        program = self._programs.get(key)
        bounds = [each["maximum"] for each in program.dimensions] if program else []
        if not program or any(map(int.__gt__, sizes, bounds)):
            program = self._programs[key] = self._compile(*key, sizes)
        results = program(
            *(array.reshape(_operand_shape(pattern, sizes, i)) for i, array in enumerate(arrays))
        )
        shape = np.broadcast_shapes(*shapes)
        if isinstance(results, tuple):
            return tuple(result.reshape(shape) for result in results)
        return results.reshape(shape)


def vectorize(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Turns a function of numbers into one of arrays that broadcast, run as one kernel.

    It may use arithmetic, NumPy's universal functions, pb.where, and look-ups in arrays that it
    names, which are copied when it is first called. `options` are those of pb.compile.
    """
    if function is None:
        return functools.partial(vectorize, **options)
    return Vectorized(function, options)
