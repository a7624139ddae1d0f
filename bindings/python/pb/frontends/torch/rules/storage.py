"""The ATen ops that address a tensor's storage, and so depend on its layout.

A value of pb has no layout. The trace says where PyTorch would put each element of the tensor that
owns the storage, so the storage is put together from that tensor.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from pb import ops
from pb._arrays import Order, memory_order
from pb._library import unsupported
from pb.value import Size, Value

from .call import ATEN, Call, all_nodes, size_of

aten = torch.ops.aten


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return node.target is aten._unsafe_view.default or getattr(node.target, "is_view", False)


def owner_of(node: Node) -> Node:
    """The tensor that a view, or a view of views, looks into."""
    while is_view(node):
        node = node.args[0]
    return node


def uses_storage(module: torch.fx.GraphModule) -> bool:
    return any("as_strided" in str(node.target) for node in all_nodes(module))


def _hint(number: Any) -> int:
    """Its value in the traced call. Any size above 1 will do for one that depends on data."""
    if not isinstance(number, torch.SymInt):
        return int(number)
    if number.node.hint is not None:
        return int(number.node.hint)
    return int(number.node.expr.subs(dict.fromkeys(number.node.expr.free_symbols, 8)))


def dense_order(fake: torch.Tensor) -> Order:
    """A traced tensor's axes from the outermost to the innermost, or None if it is not dense."""
    shape, strides = [*map(_hint, fake.shape)], [*map(_hint, fake.stride())]
    return tuple(range(fake.ndim)) if 0 in shape else memory_order(shape, strides)


def order_of(fake: Any) -> Order:
    """How PyTorch would lay a result out, where that is dense but not row-major."""
    order = dense_order(fake) if isinstance(fake, torch.Tensor) else None
    return order if order and list(order) != sorted(order) else None


def _positions(call: Call, shape: Sequence[Size], strides: Sequence[Size], offset: Size) -> Value:
    positions = call.cast(offset, "i64")
    for size, stride in zip(shape, strides, strict=True):
        positions = positions.unsqueeze(-1) + call.graph.positions(size) * stride
    return positions


class _Storage:
    """That of a call's first operand, from the first element of its owner to the last."""

    def __init__(self, call: Call) -> None:
        self._call, self._viewed = call, call.fake(0)
        node = owner_of(call.node.args[0])
        self._owner = node.meta["val"]
        value = call.values[node]
        if self._owner.dtype != self._viewed.dtype or self._viewed.is_neg():
            raise unsupported("as_strided of a tensor that is viewed as another type")
        self._is_filled: Value | None = None
        if (order := dense_order(self._owner)) is not None:
            self.elements = value.transpose(order).reshape([-1])
            return
        strides = call.symbols.sizes(self._owner.stride())
        length = 1 + sum((n - 1) * step for n, step in zip(value.shape, strides, strict=True))
        places = _positions(call, value.shape, strides, 0)[..., None]
        self.elements = ops.scatter_nd(call.full([length], 0, value.type), places, value)
        filled = call.full(value.shape, True, "bool")
        self._is_filled = ops.scatter_nd(call.full([length], False, "bool"), places, filled)

    def own_places(self) -> Value:
        sizes = self._call.symbols.sizes
        return self.places(sizes(self._viewed.shape), sizes(self._viewed.stride()), None)

    def places(self, shape: Any, strides: Any, offset: Any) -> Value:
        """Only the owner's elements are known, so the run fails on any other."""
        call, start = self._call, self._owner.storage_offset()
        if offset is None:
            first = call.symbols.size(self._viewed.storage_offset() - start)
        else:
            first = size_of(offset) - call.symbols.size(start)
        shape, strides = size_of(shape), size_of(strides)
        last = first + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
        places = _positions(call, shape, strides, first)
        is_inside = (call.cast(first, "i64") >= 0) & (
            call.cast(last, "i64") < self.elements.shape[0]
        )
        message = "as_strided reaches memory outside the tensor that pb is given; pass its base"
        call.graph.check(is_inside | (ops.size(places) == 0), message)
        if self._is_filled is not None:
            call.graph.check(self._is_filled.take(places), message)
        return places


@ATEN("as_strided")
def _as_strided(call: Call, x: Value, /, size: Any, stride: Any, storage_offset: Any) -> Value:
    storage = _Storage(call)
    return storage.elements.take(storage.places(size, stride, storage_offset))


@ATEN("as_strided_scatter")
def _as_strided_scatter(
    call: Call, x: Value, /, src: Value, size: Any, stride: Any, storage_offset: Any
) -> Value:
    storage = _Storage(call)
    places = storage.places(size, stride, storage_offset)
    updated = ops.scatter_nd(storage.elements, places[..., None], call.cast(src))
    return updated.take(storage.own_places())
