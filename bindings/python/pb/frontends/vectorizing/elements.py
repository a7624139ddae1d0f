"""Running a function of numbers on stand-ins, which record its steps on a tape.

That is quick enough to do in every call, so a function is never out of date: whatever it reads, by
whatever way, is read again. Only a tape with other steps needs another kernel.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pb import ops
from pb._arrays import without_mask
from pb._library import Error, unsupported
from pb._types import numpy_type, type_name
from pb.frontends.formulas import Build
from pb.frontends.reach import names_in
from pb.value import Value

from .ufuncs import COMPARISONS, builder_of

Array = np.ndarray[Any, Any]


class Step(NamedTuple):
    build: Build | None  # None for the next of the tape's arrays
    sources: tuple[int, ...]  # earlier steps
    dtype: np.dtype[Any]


class Tape:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.arrays: list[Array] = []  # the operands, and then tables and numbers

    def add(self, build: Build | None, sources: Sequence[Element], dtype: Any) -> Element:
        self.steps.append(Step(build, tuple([x.place for x in sources]), dtype))
        return Element(self, len(self.steps) - 1, dtype)

    def read(self, array: Array) -> Element:
        self.arrays.append(array)
        return self.add(None, (), numpy_type(type_name(array.dtype)))

    def element(self, item: Any, dtype: Any) -> Element:
        """An element or a number, as an element of that type."""
        if not isinstance(item, Element):
            number = np.array(without_mask(item), dtype)
            if number.ndim > 0:
                raise Error("a vectorized function can only look an array up, as in table[i]")
            return self.read(number)
        if item.tape is not self:
            raise Error("a vectorized function uses a value that is left from another call")
        return item if item.dtype == dtype else self.add(ops.identity, [item], dtype)

    def replay(self, arrays: Sequence[Value]) -> list[Value]:
        """The value of each step, given those of the tape's arrays."""
        remaining = iter(arrays)
        values: list[Value] = []
        for build, sources, dtype in self.steps:
            value = build(*(values[i] for i in sources)) if build else next(remaining)
            values.append(value.astype(dtype))
        return values


def kind_of(item: Any) -> Any:
    """What takes part in promotion, where Python's numbers count for less than NumPy's."""
    return item.dtype if isinstance(item, Element) else item


def _tape_of(items: Sequence[Any]) -> Tape | None:
    return next((item.tape for item in items if isinstance(item, Element)), None)


@functools.cache
def _loop_of(ufunc: np.ufunc, *kinds: Any) -> tuple[Build, tuple[np.dtype[Any], ...]]:
    """With the types of the operands and the result. A kind is a type of pb's, or of Python's."""
    build = builder_of(ufunc)
    given = (numpy_type(kind) if isinstance(kind, str) else kind for kind in kinds)
    return build, ufunc.resolve_dtypes((*given, None))


def _loop_kind(item: Any, is_compared: bool) -> Any:
    """An integer compares by its value, even with one of a type that cannot hold it."""
    if type(item) is int and is_compared:
        return "i64" if item < 2**63 else "u64"
    return type(item) if type(item) in (int, float) else type_name(np.result_type(kind_of(item)))


class Element(np.lib.mixins.NDArrayOperatorsMixin):
    """What a vectorized function gets in place of a number. It promotes as NumPy's numbers do."""

    def __init__(self, tape: Tape, place: int, dtype: np.dtype[Any]) -> None:
        self.tape, self.place, self.dtype = tape, place, dtype

    def astype(self, dtype: Any) -> Element:
        return self.tape.element(self, np.dtype(dtype))

    def __bool__(self) -> bool:
        raise Error("a vectorized function cannot branch on a value: use pb.where, & and |")

    def __float__(self) -> float:
        raise Error("a vectorized function cannot use the module math: use NumPy's functions")

    def __array__(self, *arguments: Any, **options: Any) -> Any:
        raise Error("a table must have a name of its own outside the function, as in table[i]")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *items: Any, **options: Any) -> Element:
        if method != "__call__" or options:
            raise unsupported(f"a vectorized function cannot use {ufunc.__name__} in this way")
        is_compared = ufunc in COMPARISONS and not all(_fits(x, self.dtype) for x in items)
        build, dtypes = _loop_of(ufunc, *[_loop_kind(x, is_compared) for x in items])
        return self.tape.add(build, list(map(self.tape.element, items, dtypes)), dtypes[-1])

    def __array_function__(self, function: Any, kinds: Any, items: Any, options: Any) -> Any:
        build, count = _FUNCTIONS.get(function, (None, 0))
        if not build or options or len(items) != count:
            raise unsupported(f"a vectorized function cannot use {function.__name__} in this way")
        return build(*items)


# A number never changes: `x += 1` makes a new one.
_IN_PLACE = "add sub mul truediv floordiv mod pow lshift rshift and or xor"
for _name in _IN_PLACE.split():
    setattr(Element, f"__i{_name}__", getattr(Element, f"__{_name}__"))


def _fits(item: Any, dtype: np.dtype[Any]) -> bool:
    if type(item) is not int or dtype.kind not in "iu":
        return True
    limits = np.iinfo(dtype)
    return limits.min <= item <= limits.max


def where(condition: Any, a: Any, b: Any) -> Any:
    """`a` where the condition holds, else `b`: in a vectorized function, in a graph, or at once."""
    items = condition, a, b
    if any(isinstance(item, Value) for item in items):
        return ops.where(*items)
    tape = _tape_of(items)
    if tape is None:
        return np.where(*items)
    dtype = np.result_type(kind_of(a), kind_of(b))
    sources = tape.element(condition, np.dtype(bool)), *(tape.element(x, dtype) for x in (a, b))
    return tape.add(ops.where, sources, dtype)


def _clip(x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _gather(table: Value, *indices: Value) -> Value:
    zero = sum(index * 0 for index in indices)  # of their common shape
    return ops.gather_nd(table, ops.concat([(x + zero).unsqueeze(-1) for x in indices], axis=-1))


class _Table(Array):
    """A view of an array that the function names, since NumPy refuses an unknown index."""

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        tape = _tape_of(keys)
        if tape is None:
            return super().__getitem__(key)
        if len(keys) != self.ndim:
            raise Error(f"a table of {self.ndim} axes needs as many indices, as in t[i, j]")
        if any((x if isinstance(x, Element) else np.array(x)).dtype.kind not in "iu" for x in keys):
            raise Error("a table's indices must be integers; use astype")
        table = tape.read(np.asarray(self))
        indices = [tape.element(x, np.dtype(np.int64)) for x in keys]
        return tape.add(_gather, [table, *indices], table.dtype)


# NumPy's functions that are no universal ones, with the number of arguments that each takes here.
_FUNCTIONS: dict[Any, tuple[Any, int]] = {
    np.where: (where, 3),
    np.clip: (_clip, 3),
}


def _is_table(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.ndim > 0


def with_tables(function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy of the function that sees a _Table for each array that it names."""
    if not isinstance(function, types.FunctionType):
        return function

    def wrapped(item: Any) -> Any:
        return without_mask(item).view(_Table) if _is_table(item) else item

    def wrapped_cell(cell: types.CellType) -> types.CellType:
        is_table = cell != types.CellType() and _is_table(cell.cell_contents)
        return types.CellType(wrapped(cell.cell_contents)) if is_table else cell

    scope = function.__globals__
    named = (name for name in names_in(function.__code__) if _is_table(scope.get(name)))
    tables = {name: wrapped(scope[name]) for name in named}
    copy = types.FunctionType(
        function.__code__,
        scope | tables if tables else scope,
        function.__name__,
        tuple(map(wrapped, function.__defaults__ or ())),
        tuple(map(wrapped_cell, function.__closure__ or ())),
    )
    copy.__kwdefaults__ = {name: wrapped(x) for name, x in (function.__kwdefaults__ or {}).items()}
    return copy
