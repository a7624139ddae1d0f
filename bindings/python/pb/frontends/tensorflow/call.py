"""What a translation of a TensorFlow op is given, and the table that they are in.

A translation takes the call, the op's inputs, and by name those of its attributes that it honours.
Any other attribute must have its default, or be listed here. An input is a value, a Resource, or
one of the lists or optionals of lists.py.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pb._library import Error
from pb._types import type_name
from pb.frontends import user_line
from pb.frontends.table import Table
from pb.graph import Graph
from pb.value import Size, Value

from .functions import function_named

_IRRELEVANT = {
    "it chooses how TensorFlow runs the op": """
        use_cudnn_on_gpu config config_proto executor_type parallel_iterations use_locking
        grad_a grad_b grad_x grad_y""",
    "it repeats what follows from the op's functions": "output_shapes",
    "it words an error": "summarize PreventGradient.message",
    "TensorFlow checks the indices whatever it says": "validate_indices",
    "pb refuses shapes that do not broadcast whatever it says": "incompatible_shape_error",
    "sorted results are right either way": "TopKV2.sorted",
    "a list's elements have the type that they were written with": "element_dtype",
}
OPS = Table(_IRRELEVANT)
COMPLEX = Table(_IRRELEVANT)  # for ops that take or give a complex tensor


@dataclasses.dataclass
class Resource:
    """A variable, with what it holds at this point of the function."""

    value: Value


def line_of(op: Any) -> str:
    return user_line((frame.filename, frame.lineno) for frame in op.traceback or ())


class Call(NamedTuple):
    graph: Graph
    op: Any
    build: Callable[[str, Sequence[Any], bool], list[Any]]
    is_trial: bool  # whether what is built will be dropped, so that it must check nothing
    random_keys: dict[tuple[int, int], Value]  # of the function's ops so far, by their seeds

    @property
    def type(self) -> str:
        """Of the first result."""
        return type_name(self.op.outputs[0].dtype.real_dtype)

    def function(self, name: str) -> Any:
        return function_named(self.op.graph, name)

    def apply(self, function: str, inputs: Sequence[Any], is_trial: bool = False) -> list[Any]:
        """Builds a function, by its name."""
        return self.build(function, inputs, is_trial or self.is_trial)

    def check(self, condition: Value | bool, message: str) -> None:
        """Fails the run where TensorFlow would."""
        if not self.is_trial and condition is not True:
            self.graph.check(condition, message)

    def size(self, size: Size) -> Value:
        return self.graph.constant(size, "i64")

    def check_equal(self, a: Size, b: Size, message: str) -> None:
        self.check(a == b or self.size(a) == b, message)

    def check_indices(self, indices: Value, limits: Sequence[Size]) -> None:
        """With one limit for all, or one for each of the last axis. TensorFlow has no negative."""
        wide, bounds = indices.astype("i64"), self.graph.sizes(limits)
        self.check((wide >= 0) & (wide < bounds), "an index is out of range")


def integers(value: Value) -> list[int]:
    """The elements of an input that gives axes or the like."""
    fixed = [size for size in value.sizes() if isinstance(size, int)]
    if len(fixed) != len(value.sizes()):
        raise Error("an axis or a count must not be symbolic here")
    return fixed


def integer(value: Value) -> int:
    return integers(value)[0]
