"""A graph's tensors and symbolic sizes, with Python's operators."""

from __future__ import annotations

import ctypes
import math
import numbers
import re
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ._arrays import host_view
from ._library import Error, SizeFromDataError, encode, error_at, lib, sizes_array
from ._options import tensor_arguments
from ._types import BY_NUMBER, TYPES, is_float, numpy_type, type_name

Size: TypeAlias = "int | Dim"
Axes: TypeAlias = "int | Sequence[int] | None"

LARGEST = 2**63 - 1
_SYMBOLIC = -(2**62)  # PB_SYMBOLIC: below it are ids, and the one number -2**63


class _FreeText(str):
    """An attribute whose blanks and commas are its own."""


def _attribute_text(value: object) -> str:
    if isinstance(value, _FreeText):
        return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'
    if isinstance(value, list | tuple):
        return ",".join(map(_attribute_text, value))
    if isinstance(value, numbers.Integral | np.bool_):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, Dim):
        raise Error("an attribute cannot be a symbolic size")
    return "".join(value.split()) if isinstance(value, str) else type_name(value)


class GraphBase:
    """The part of a Graph through which its values compute: constants, and ops by name."""

    def __init__(self) -> None:
        self._handle = lib.pb_graph_create()
        weakref.finalize(self, lib.pb_graph_free, self._handle)

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        result = function(self._handle, *arguments)
        if error := lib.pb_graph_error(self._handle):
            raise error_at(error)
        return result

    def _own(self, item: Value | Dim) -> int:
        if item.graph is not self:
            raise Error("a value or size of one graph is used in another")
        return item.id

    def _ids(self, values: Sequence[Value | None]) -> ctypes.Array[ctypes.c_int32]:
        return (ctypes.c_int32 * len(values))(*(0 if x is None else self._own(x) for x in values))

    def _sizes(self, sizes: Iterable[Size]) -> tuple[object, int]:
        def number(size: Size) -> int:
            if isinstance(size, Dim):
                return self._own(size)
            return max(min(size.__index__(), LARGEST), _SYMBOLIC)

        listed = [number(size) for size in sizes]
        return sizes_array(listed), len(listed)

    def constant(self, data: Any, type: Any = None) -> Value:
        """An array, a number or a symbolic size, as a value. Python's floats are f32 by default."""
        type = None if type is None else type_name(type)
        if isinstance(data, Dim):
            data = self.sizes([data]).reshape(())
        elif type and is_float(type) and isinstance(data, int | float):
            data = Value(self, self._call(lib.pb_scalar, TYPES[type].number, data))
        elif not isinstance(data, Value):
            if not hasattr(data, "shape"):
                data = np.array(data)
                type = type or ("f32" if data.dtype.kind == "f" else None)
                data = data.astype(numpy_type(type)) if type and type != "bf16" else data
            view = host_view(data)
            data = Value(self, self._call(lib.pb_literal, *tensor_arguments(view)))
        return data.astype(type) if type else data

    def sizes(self, sizes: Iterable[Size]) -> Value:
        """An i64 vector, for inputs that give a shape or axes."""
        return Value(self, self._call(lib.pb_dims, *self._sizes(sizes)))

    def full(self, shape: Sequence[Size], value: Any, type: Any = None) -> Value:
        return self.constant(value, type).broadcast_to(shape)

    def positions(self, count: Size) -> Value:
        """0, 1, ... up to `count`, as i64."""
        return self.op("range", [self.constant(n, "i64") for n in (0, count, 1)])[0]

    def op(
        self, name: str, inputs: Sequence[Value | None], results: int = 1, **attributes: object
    ) -> list[Value]:
        """Adds any op by name. The functions of pb.ops are the convenient way."""
        if isinstance(message := attributes.get("message"), str):
            attributes["message"] = _FreeText(message)
        given = ((key, value) for key, value in attributes.items() if value is not None)
        text = " ".join(f"{key}={_attribute_text(value)}" for key, value in given)
        made = (ctypes.c_int32 * results)()
        listed = self._ids(inputs), len(inputs)
        self._call(lib.pb_op, encode(name), *listed, encode(text), made, results)
        return [Value(self, id) for id in made]

    def check(self, condition: Value | bool, message: str) -> None:
        """Fails the run with the message, unless every element of the condition is true."""
        self.op("require", [self.constant(condition, "bool")], message=message)


def _size_operator(name: str, reflected: bool = False) -> Callable[[Dim, Size], Size]:
    def apply(self: Dim, other: Size) -> Size:
        if not isinstance(other, int | Dim):
            return NotImplemented
        operands = [self.graph.constant(size, "i64") for size in (self, other)]
        return self.graph.op(name, operands[::-1] if reflected else operands)[0].size()

    return apply


class Dim:
    """A size that is chosen at run time. Equal expressions compare as equal."""

    __slots__ = ("graph", "id")

    def __init__(self, graph: GraphBase, id: int) -> None:
        self.graph, self.id = graph, id

    @staticmethod
    def of(graph: GraphBase, number: int) -> Size:
        return Dim(graph, number) if number < _SYMBOLIC else number

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and (self.graph, self.id) == (other.graph, other.id)

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"size{_SYMBOLIC - self.id}"

    def __neg__(self) -> Size:
        return 0 - self

    __add__ = __radd__ = _size_operator("add")
    __mul__ = __rmul__ = _size_operator("mul")
    __sub__, __rsub__ = _size_operator("sub"), _size_operator("sub", True)
    __floordiv__, __rfloordiv__ = _size_operator("floor_div"), _size_operator("floor_div", True)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self


def _operator(
    name: str, for_bools: str | None = None, reflected: bool = False, **attributes: object
) -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        operands = [self, self.operand(other)]
        op = for_bools if for_bools and self.type == "bool" else name
        return self.graph.op(op, operands[::-1] if reflected else operands, 1, **attributes)[0]

    return apply


def _reduction(name: str) -> Callable[..., Value]:
    def reduce(self: Value, axes: Axes = None, keepdims: bool = False) -> Value:
        listed = range(self.rank) if axes is None else [axes] if isinstance(axes, int) else axes
        return self._op(name, self.graph.sizes(listed), keepdims=keepdims, noop_with_empty_axes=1)

    return reduce


class Value:
    """A tensor in a graph. Operands broadcast as in NumPy, and must have one type.

    A Python number takes the type of its partner. pb.ops has the ops that are not methods here.
    """

    __slots__ = ("graph", "id")
    __array_ufunc__ = None  # so that an array on the left defers to the reflected operator

    def __init__(self, graph: GraphBase, id: int) -> None:
        self.graph, self.id = graph, id

    @property
    def type(self) -> str:
        return BY_NUMBER[lib.pb_value_type(self.graph._handle, self.id)]

    @property
    def rank(self) -> int:
        return int(lib.pb_value_rank(self.graph._handle, self.id))

    @property
    def shape(self) -> tuple[Size, ...]:
        sizes = (lib.pb_value_dim(self.graph._handle, self.id, i) for i in range(self.rank))
        return tuple(Dim.of(self.graph, size) for size in sizes)

    def __repr__(self) -> str:
        return f"<pb.Value {self.type}{list(self.shape)}>"

    def __bool__(self) -> bool:
        raise Error("a value is not known until the program runs: use where, or Graph.if_else")

    def __hash__(self) -> int:
        return self.id

    def known(self) -> list[Size] | None:
        """The integers that it holds, if they are constants or follow from shapes alone."""
        shape = [size for size in self.shape if isinstance(size, int)]
        count = math.prod(shape)
        if len(shape) < self.rank or count > 256:
            return None
        sizes = (ctypes.c_int64 * count)()
        is_known = self.graph._call(lib.pb_value_known, self.id, sizes, count)
        return [Dim.of(self.graph, size) for size in sizes] if is_known else None

    def sizes(self) -> list[Size]:
        """As known(), where they must be."""
        known = self.known()
        if known is None:
            raise SizeFromDataError(f"{self} is used as a size or an axis, but depends on the data")
        return known

    def size(self) -> Size:
        (size,) = self.sizes()
        return size

    def operand(self, other: Any) -> Value:
        """`other` as a value. A number, a size or a list takes this value's type."""
        if isinstance(other, float) and not is_float(self.type):
            raise Error(f"{other} is not of the type {self.type}; use astype")
        is_typeless = isinstance(other, int | float | Dim | list | tuple)
        return self.graph.constant(other, self.type if is_typeless else None)

    def _op(self, name: str, *others: Value | None, **attributes: object) -> Value:
        return self.graph.op(name, [self, *others], 1, **attributes)[0]

    # ---- Operators ----

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("floor_div"), _operator("floor_div", reflected=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)
    __and__ = __rand__ = _operator("bitwise_and", "and")
    __or__ = __ror__ = _operator("bitwise_or", "or")
    __xor__ = __rxor__ = _operator("bitwise_xor", "xor")
    __lshift__ = _operator("bit_shift", direction="LEFT")
    __rshift__ = _operator("bit_shift", direction="RIGHT")
    __lt__, __le__ = _operator("less"), _operator("less_or_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_or_equal")
    __eq__ = _operator("equal")  # type: ignore[assignment]

    def __ne__(self, other: Any) -> Value:  # type: ignore[override]
        return ~self._op("equal", self.operand(other))

    def __truediv__(self, other: Any) -> Value:
        if not is_float(self.type):
            raise Error(f"/ needs floats, not {self.type}; use // or astype")
        return self._op("div", self.operand(other))

    def __rtruediv__(self, other: Any) -> Value:
        return self.operand(other) / self

    def __neg__(self) -> Value:
        return self._op("neg")

    def __abs__(self) -> Value:
        return self._op("abs")

    def __invert__(self) -> Value:
        return self._op("not" if self.type == "bool" else "bitwise_not")

    # ---- Types, shapes and reductions ----

    def astype(self, type: Any) -> Value:
        return self if type_name(type) == self.type else self._op("cast", to=type_name(type))

    def reshape(self, shape: Sequence[Size]) -> Value:
        return self._op("reshape", self.graph.sizes(shape), allowzero=1)

    def broadcast_to(self, shape: Sequence[Size]) -> Value:
        return self._op("expand", self.graph.sizes(shape))

    def transpose(self, order: Sequence[int] | None = None) -> Value:
        """Axis k of the result is axis order[k]. By default they are reversed."""
        axes = None if order is None else [axis % self.rank for axis in order]
        return self._op("transpose", perm=axes) if self.rank > 1 else self

    @property
    def T(self) -> Value:
        return self.transpose()

    def moveaxis(self, source: int, destination: int) -> Value:
        order = [axis for axis in range(self.rank) if axis != source % self.rank]
        order.insert(destination % self.rank, source % self.rank)
        return self.transpose(order)

    def unsqueeze(self, *axes: int) -> Value:
        return self._op("unsqueeze", self.graph.sizes(axes)) if axes else self

    def squeeze(self, *axes: int) -> Value:
        return self._op("squeeze", self.graph.sizes(axes)) if axes else self

    sum, mean, prod = _reduction("reduce_sum"), _reduction("reduce_mean"), _reduction("reduce_prod")
    max, min = _reduction("reduce_max"), _reduction("reduce_min")

    # ---- Indexing ----

    def slice(
        self, axis: int, start: Size | None, end: Size | None, step: Size | None = None
    ) -> Value:
        """x[start:end:step] along one axis."""
        is_backward = isinstance(step, int) and step < 0
        start = (-1 if is_backward else 0) if start is None else start
        end = (-LARGEST if is_backward else LARGEST) if end is None else end
        if is_backward and (isinstance(start, Dim) or start < -1):
            # The op moves a start that lies before the axis onto it, where Python finds nothing.
            is_before = self.graph.constant(start + self.shape[axis], "i64") < 0
            ends = (self.graph.sizes([size]) for size in (0, end))
            end = self.graph.op("where", [is_before, *ends])[0].size()
        bounds = start, end, axis, 1 if step is None else step
        return self._op("slice", *(self.graph.sizes([bound]) for bound in bounds))

    def take(self, indices: Any, axis: int = 0) -> Value:
        return self._op("gather", self.graph.constant(indices), axis=axis)

    def with_row(self, position: Size | Value, row: Value) -> Value:
        """A copy in which x[position] is `row`."""
        indices = self.graph.constant(position, "i64").reshape([1])
        return self._op("scatter_nd", indices, row)

    def __getitem__(self, key: Any) -> Value:
        """As in NumPy, except that each array of indices picks along its own axis alone."""
        keys = key if isinstance(key, tuple) else (key,)
        used = sum(item is not None and item is not ... for item in keys)
        result, axis = self, 0
        for item in keys:
            if item is ...:
                axis += self.rank - used
                continue
            if item is None:
                picked = result.unsqueeze(axis)
            elif isinstance(item, slice):
                picked = result.slice(axis, item.start, item.stop, item.step)
            else:
                picked = result.take(item, axis)
            axis += picked.rank - result.rank + (item is not None)
            result = picked
        return result

    __iter__ = None  # or Python would index it without end
