"""What a program takes and gives: its entry points, their tensors, and its variables."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._library import Error
from ._types import is_float, numpy_type

_PYTHON_DATA = frozenset((bool, int, float, list, tuple))


class Tensor(NamedTuple):
    """An input, an output or a variable. A symbolic size is its formula."""

    name: str
    type: str
    shape: tuple[int | str, ...]

    def coerce(self, array: Any) -> Any:
        """Python's numbers and lists have no type of their own, so they take this one's."""
        if type(array) not in _PYTHON_DATA:
            return array
        converted = np.array(array, numpy_type(self.type))
        if not is_float(self.type) and not np.array_equal(converted, np.array(array)):
            raise Error(f"'{self.name}' is of the type {self.type}, which cannot hold {array}")
        return converted


class Entry(NamedTuple):
    number: int
    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    has_loop: bool = False

    def arrange(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
        """A call's arrays, in the order of the inputs."""
        if named or len(inputs) != len(self.inputs):
            rest = [tensor.name for tensor in self.inputs[len(inputs) :]]
            if len(inputs) > len(self.inputs) or set(named) != set(rest):
                raise Error(
                    f"'{self.name}' takes {[tensor.name for tensor in self.inputs]}, but is given "
                    f"{len(inputs)} in order and {list(named)} by name"
                )
            inputs = [*inputs, *(named[name] for name in rest)]
        for array in inputs:
            if array.__class__ in _PYTHON_DATA:
                return [tensor.coerce(x) for tensor, x in zip(self.inputs, inputs, strict=True)]
        return inputs


class Interface:
    def __init__(self, description: Any) -> None:
        def tensors(listed: Any) -> tuple[Tensor, ...]:
            return tuple(Tensor(x["name"], x["type"], tuple(x["shape"])) for x in listed)

        self.variables = tensors(description["variables"])
        self.entries = tuple(
            Entry(number, x["name"], tensors(x["inputs"]), tensors(x["outputs"]), x["has_loop"])
            for number, x in enumerate(description["entries"])
        )

    def entry(self, key: str | int) -> Entry:
        for entry in self.entries:
            if key in (entry.number, entry.name):
                return entry
        names = [entry.name for entry in self.entries]
        raise Error(f"there is no entry point {key!r}; the program has {names}")
