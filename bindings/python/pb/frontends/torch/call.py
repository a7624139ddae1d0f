"""What a translation of an ATen op is given, and the table that they are in.

A translation takes the call and then every argument of the op's schema, with tensors as values.
A symbolic number is a Dim, or a scalar value where it is a float or depends on data.
"""

from collections.abc import Sequence
from typing import Any

import torch

from ..._types import type_name
from ...graph import Graph
from ...value import Dim, Size, Value
from .. import Table

# By an op's name, such as "add", or by one overload's, such as "max.dim".
ATEN = Table()


def as_value(graph: Graph, item: Any) -> Value:
    """Python's floats are f64 here, as they are to PyTorch."""
    return graph.constant(item, "f64" if isinstance(item, float) else None)


def size_of(item: Any) -> Any:
    """A number, or a list of numbers, where a size is expected."""
    if isinstance(item, list | tuple):
        return [size_of(each) for each in item]
    return item.size() if isinstance(item, Value) else item


def spread(sizes: Any, count: int) -> list[Any]:
    """A size for each spatial axis, where one may stand for all."""
    listed = list(sizes) if isinstance(sizes, list | tuple) else [sizes]
    return listed * count if len(listed) == 1 else listed


class Call:
    def __init__(self, graph: Graph, node: torch.fx.Node) -> None:
        self.graph, self.node = graph, node

    @property
    def type(self) -> str:
        """Of the first result."""
        fake = self.node.meta["val"]
        return type_name((fake[0] if isinstance(fake, list | tuple) else fake).dtype)

    def fake(self, position: int) -> Any:
        argument = self.node.args[position]
        return argument.meta["val"] if isinstance(argument, torch.fx.Node) else argument

    def cast(self, item: Any, type: str | None = None) -> Value:
        """An operand in the result's type, or in another."""
        return self.graph.constant(item, type or self.type)

    def promoted(self, *items: Any, type: str | None = None) -> list[Value]:
        """Operands in one type. PyTorch never rounds a number to 16 bits, so one that would be
        rounded makes that type f32."""
        type = type or self.type
        if type in ("f16", "bf16") and any(map(self._rounds, items)):
            type = "f32"
        return [self.cast(item, type) for item in items]

    def _rounds(self, item: Any) -> bool:
        if isinstance(item, Value):
            return item.rank == 0 and item.type not in ("f16", "bf16")
        if isinstance(item, Dim):
            return True
        narrowed = (torch.tensor(item, dtype=kind) for kind in (torch.half, torch.bfloat16))
        return any(number.item() != item for number in narrowed)

    def full(self, shape: Sequence[Size], number: Any, type: str | None = None) -> Value:
        return self.cast(number, type).broadcast_to(size_of(list(shape)))
