"""What a translation of a JAX primitive is given, and the table that they are in.

A translation takes the call, the operands, and the primitive's parameters by name.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._types import is_float, numpy_type
from ...graph import Graph
from ...value import Size, Value
from .. import Table

PRIMITIVES = Table()


class Call(NamedTuple):
    graph: Graph
    results: list[tuple[str, list[Size]]]  # the type and shape of each
    apply: Callable[[Any, Sequence[Value]], list[Value]]  # builds an inner jaxpr

    @property
    def type(self) -> str:
        return self.results[0][0]

    @property
    def shape(self) -> list[Size]:
        return self.results[0][1]


def identity_of(combiner: str, x: Value) -> Value:
    """What add, mul, max or min leaves any element as it is with."""
    if combiner in ("add", "mul"):
        return x.operand(int(combiner == "mul"))
    if is_float(x.type) or x.type == "bool":
        low, high = (-math.inf, math.inf) if is_float(x.type) else (False, True)
    else:
        limits = np.iinfo(numpy_type(x.type))
        low, high = limits.min, limits.max
    return x.operand(low if combiner == "max" else high)


def undone(x: Value, order: Sequence[int]) -> Value:
    """Axis k of x becomes axis order[k]."""
    return x.transpose(sorted(range(len(order)), key=order.__getitem__))
