"""TensorFlow's lists and optional values: what tf.TensorArray is made of, and what keeps the
intermediate results of a loop or a branch for its gradient."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from pb import ops
from pb._library import unsupported
from pb._types import type_name
from pb.value import Size, Value

from .call import OPS, Call


@dataclasses.dataclass(frozen=True, eq=False)
class TensorList:
    """The elements are the first rows of `stack`, which is None until their shape is known."""

    length: Value  # an i64 scalar
    capacity: Size | None  # the stack's rows; None if nothing limits them yet
    stack: Value | None = None
    is_zeros: bool = False
    only_row: tuple[Value, Value] | None = None  # a position and a row, if all others are zeros
    pushed: Value | None = None  # the last element, if it was just appended

    def holding(self, stack: Value) -> TensorList:
        return TensorList(self.length, stack.shape[0], stack)

    def rows(self) -> Value:
        if self.stack is None:
            raise unsupported(
                "a TensorArray is read before it is written; give it an element_shape"
            )
        return self.stack


@dataclasses.dataclass(frozen=True, eq=False)
class Repeated:
    """A list of one element many times, as when a loop keeps a weight or a shape for its gradient.

    It needs no stack, and a shape stays known.
    """

    length: Value
    element: Value | Known


@dataclasses.dataclass(frozen=True)
class Known:
    """Integers that do not depend on data, apart from the branch or loop that they were made in."""

    sizes: tuple[Size, ...]
    shape: tuple[Size, ...]
    type: str

    @staticmethod
    def of(x: Value) -> Known | None:
        sizes = x.known() if x.type in ("i32", "i64") and x.rank <= 1 else None
        return None if sizes is None else Known(tuple(sizes), x.shape, x.type)

    def value(self, call: Call) -> Value:
        return call.graph.sizes(self.sizes).reshape(self.shape).astype(self.type)


def _of_stack(call: Call, stack: Value) -> TensorList:
    return TensorList(call.size(stack.shape[0]), stack.shape[0], stack)


def _shaped(call: Call, listed: TensorList, shape: Sequence[Size] | None, type: str) -> TensorList:
    """With a stack of zeros, if it has none yet and the shape is whole."""
    if listed.stack is not None or listed.capacity is None or shape is None or -1 in shape:
        return listed
    return dataclasses.replace(listed, stack=call.graph.full([listed.capacity, *shape], 0, type))


def _for_reading(call: Call, listed: TensorList, shape: Value) -> Value:
    """An element that was never written is zeros."""
    return _shaped(call, listed, shape.known(), call.type).rows()


def _elements(listed: TensorList, stack: Value) -> Value:
    known = listed.length.known()
    if known:
        return stack[: known[0]]
    return ops.compress(stack, stack.graph.positions(stack.shape[0]) < listed.length, axis=0)


def _from_start(stack: Value, position: Value) -> Value:
    """A negative position goes out of range. A check would cost a launch in each turn of a loop."""
    return ops.where(position < 0, stack.shape[0], position)


# ---- Making lists ----


@OPS("TensorListReserve")
def _reserve(call: Call, shape: Value, length: Value, element_dtype: int) -> TensorList:
    blank = TensorList(length.astype("i64"), length.size(), is_zeros=True)
    return _shaped(call, blank, shape.known(), type_name(tf.as_dtype(element_dtype)))


@OPS("EmptyTensorList")
def _empty(call: Call, shape: Value, most: Value) -> TensorList:
    known = most.known()
    return TensorList(call.size(0), known[0] if known and known != [-1] else None)


OPS["TensorListFromTensor"] = lambda call, x, shape: _of_stack(call, x)


@OPS("TensorListScatterV2")
def _scatter(call: Call, x: Value, positions: Value, shape: Value, length: Value) -> TensorList:
    count = positions.max().size() + 1 if length.known() == [-1] else length.size()
    zeros = call.graph.full([count, *x.shape[1:]], 0, x.type)
    return _scatter_into(call, _of_stack(call, zeros), x, positions)


# ---- Writing ----


def _grown(call: Call, listed: TensorList, length: Value) -> TensorList:
    """It can grow to a known length, or into the room that a loop has made for it."""
    if listed.capacity is None:
        raise unsupported("a TensorArray that grows needs a loop over a range, or else a size")
    longer, stack = ops.max(listed.length, length), listed.stack
    if known := longer.known():
        capacity = ops.max(call.size(listed.capacity), known[0]).size()
        stack = (
            None if stack is None else ops.pad(stack, [0, capacity - listed.capacity], None, [0])
        )
        return TensorList(longer, capacity, stack)
    call.check(length <= listed.capacity, "a TensorArray cannot grow so far in pb: give it a size")
    is_full = listed.length.known() == [listed.capacity]
    return listed if is_full else TensorList(longer, listed.capacity, stack)


@OPS("TensorListSetItem")
def _set_item(
    call: Call,
    listed: TensorList,
    position: Value,
    row: Value,
    resize_if_index_out_of_bounds: bool = False,
) -> TensorList:
    if resize_if_index_out_of_bounds:
        listed = _grown(call, listed, position.astype("i64") + 1)
    stack = _shaped(call, listed, row.shape, row.type).rows()
    position = _from_start(stack, position)
    written = listed.holding(stack.with_row(position, row))
    return dataclasses.replace(written, only_row=(position, row) if listed.is_zeros else None)


@OPS("TensorListResize")
def _resize(call: Call, listed: TensorList, length: Value) -> TensorList:
    length = length.astype("i64")
    grown = _grown(call, listed, length)
    if (stack := grown.stack) is not None:
        is_kept = call.graph.positions(stack.shape[0]) < length
        stack = ops.where(is_kept.unsqueeze(*range(1, stack.rank)), stack, stack.operand(0))
    return TensorList(length, grown.capacity, stack)


@OPS("TensorListScatterIntoExistingList")
def _scatter_into(call: Call, listed: TensorList, x: Value, positions: Value) -> TensorList:
    stack = _shaped(call, listed, x.shape[1:], x.type).rows()
    call.check_indices(positions, stack.shape[:1])
    return listed.holding(ops.scatter_nd(stack, positions[:, None], x))


@OPS("TensorListPushBack")
def _push(call: Call, listed: TensorList | Repeated, row: Value) -> TensorList | Repeated:
    if not isinstance(row, Value):
        raise unsupported(
            "a list of lists, as the gradient of nested loops makes, is not supported"
        )
    if isinstance(listed, Repeated):
        element = listed.element
        if not (element.id == row.id if isinstance(element, Value) else element == Known.of(row)):
            raise unsupported("a shape changes from one turn of a loop to the next")
        return Repeated(listed.length + 1, element)
    if listed.capacity is None:
        raise unsupported("a loop that is differentiated needs maximum_iterations here")
    stack = _shaped(call, listed, row.shape, row.type).rows().with_row(listed.length, row)
    return TensorList(listed.length + 1, listed.capacity, stack, pushed=row)


@OPS("ZerosLike")
def _zeros_like(call: Call, listed: Value | TensorList) -> Value | TensorList:
    if isinstance(listed, Value):
        return call.graph.full(listed.shape, 0, listed.type)
    blank, like = TensorList(listed.length, listed.capacity, is_zeros=True), listed.stack
    return blank if like is None else _shaped(call, blank, like.shape[1:], like.type)


def _add(a: TensorList, b: TensorList) -> TensorList:
    """The gradient of reading a row is a list with that row alone. Adding it costs only the row."""
    if a.stack is None or b.stack is None:
        return b if a.stack is None else a
    for dense, sparse in (a, b), (b, a):
        if sparse.only_row:
            position, row = sparse.only_row
            return a.holding(ops.scatter_nd(dense.rows(), position[None], row, reduction="add"))
    return a.holding(a.stack + b.stack)


@OPS("AddN")
def _sum(call: Call, *items: Any) -> Any:
    return ops.sum(items) if isinstance(items[0], Value) else functools.reduce(_add, items)


# ---- Reading ----

OPS["TensorListLength"] = lambda call, listed: listed.length


@OPS("TensorListElementShape")
def _element_shape(call: Call, listed: TensorList) -> Value:
    return call.size(-1) if listed.stack is None else call.graph.sizes(listed.stack.shape[1:])


@OPS("TensorListGetItem")
def _get_item(call: Call, listed: TensorList, position: Value, shape: Value) -> Value:
    stack = _for_reading(call, listed, shape)
    return stack[_from_start(stack, position)]


@OPS("TensorListGather")
def _gather(call: Call, listed: TensorList, positions: Value, shape: Value) -> Value:
    stack = _for_reading(call, listed, shape)
    return stack[_from_start(stack, positions)]


@OPS("TensorListPopBack")
def _pop(call: Call, listed: TensorList | Repeated, shape: Value) -> list[object]:
    last = listed.length - 1
    if isinstance(listed, Repeated):
        element = listed.element
        return [
            Repeated(last, element),
            element.value(call) if isinstance(element, Known) else element,
        ]
    return [TensorList(last, listed.capacity, listed.stack), listed.rows()[last]]


@OPS("TensorListStack")
def _stack(call: Call, listed: TensorList, shape: Value, num_elements: int) -> Value:
    if num_elements != -1:
        call.check(listed.length == num_elements, f"a list's length is not {num_elements}")
        listed = dataclasses.replace(listed, length=call.size(num_elements))
    return _elements(listed, _for_reading(call, listed, shape))


@OPS("TensorListConcatV2")
def _concat(call: Call, listed: TensorList, shape: Value, leading_sizes: Value) -> list[Value]:
    stack = _elements(listed, _for_reading(call, listed, shape))
    count, size, *rest = stack.shape
    return [stack.reshape([count * size, *rest]), call.graph.full([count], size, "i64")]


@OPS("TensorListSplit")
def _split(call: Call, x: Value, shape: Value, lengths: Value) -> TensorList:
    if len(set(sizes := lengths.sizes())) != 1:
        raise unsupported("the elements of a TensorArray must have one shape")
    return _of_stack(call, x.reshape([len(sizes), sizes[0], *x.shape[1:]]))


# ---- Optional values: a list of values, which is None if there are none ----


@dataclasses.dataclass(frozen=True, eq=False)
class Optional:
    items: Sequence[object] | None


OPS["OptionalFromValue"] = lambda call, *items: Optional(items)
OPS["OptionalNone"] = lambda call: Optional(None)


@OPS("OptionalGetValue")
def _get_value(call: Call, optional: Optional) -> list[object]:
    if optional.items is None:
        raise unsupported("an optional value is read that no branch gives")
    return list(optional.items)
