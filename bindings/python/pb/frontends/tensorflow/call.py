"""What a translation of a TensorFlow op is given, and the table that they are in.

A translation takes the call and the op's inputs. An input is a value, a Resource or a TensorList.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..._library import Error
from ..._types import type_name
from ...graph import Graph
from ...value import Size, Value
from .. import Table

OPS = Table()


@dataclasses.dataclass
class Resource:
    """A variable, with what it holds at this point of the function."""

    value: Value


class TensorList(NamedTuple):
    """Its elements are the rows of `stack`, which is None until their shape is known."""

    length: Size
    stack: Value | None


class Call(NamedTuple):
    graph: Graph
    op: Any
    apply: Callable[[str, Sequence[Any]], list[Any]]  # builds a function, by its name

    @property
    def type(self) -> str:
        """Of the first result."""
        return type_name(self.op.outputs[0].dtype)

    def get(self, attribute: str) -> Any:
        found = self.op.get_attr(attribute)
        return found.decode() if isinstance(found, bytes) else found


def integers(value: Value) -> list[int]:
    """The elements of an input that gives axes or the like."""
    fixed = [size for size in value.sizes() if isinstance(size, int)]
    if len(fixed) != len(value.sizes()):
        raise Error("an axis or a count must not be symbolic here")
    return fixed


def integer(value: Value) -> int:
    return integers(value)[0]
