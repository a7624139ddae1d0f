"""Tracing with tf.function, for pb.jit and pb.export."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import tensorflow as tf

from pb._arrays import LIBRARIES
from pb._library import unsupported
from pb.frontends import (
    Captured,
    FlatFunction,
    Frontend,
    NamedAxes,
    Trace,
    Translated,
    constant_or_weight,
)
from pb.frontends.complex_numbers import refuse_complex_results
from pb.frontends.reach import Reach
from pb.graph import Graph
from pb.value import Value

from .call import Resource
from .functions import assigned_inputs
from .translation import apply, check_supported

_LIBRARY = LIBRARIES[tf.Tensor]


@dataclasses.dataclass(frozen=True)
class _Structure:
    """A nest with its leaves blanked. It is compared by its text, as lists have no hash."""

    text: str
    tree: Any = dataclasses.field(compare=False)


class TensorFlowTrace(Trace):
    def __init__(
        self, function: FlatFunction, inputs: Sequence[Any], axes: Sequence[NamedAxes], reach: Reach
    ) -> None:
        # A variable that is an argument stays one, so that it can be assigned to or differentiated.
        variable_inputs = {
            id(x.handle): number
            for number, x in enumerate(inputs)
            if isinstance(x, tf.Variable) and not axes[number]
        }

        def with_variables(*placeholders: Any) -> list[Any]:
            triples = zip(inputs, axes, placeholders, strict=True)
            return function(
                *(x if isinstance(x, tf.Variable) and not named else y for x, named, y in triples)
            )

        specs = [
            tf.TensorSpec([None if i in named else n for i, n in enumerate(x.shape)], x.dtype)
            for x, named in zip(inputs, axes, strict=True)
        ]
        self.input_count = len(inputs)
        self.concrete = tf.function(with_variables).get_concrete_function(*specs)
        check_supported(self.concrete.graph)
        variables = {id(variable.handle): variable for variable in self.concrete.variables}
        assigned = assigned_inputs(self.concrete.graph)
        self.captured = []
        # For each of TensorFlow's captures, its number among the tensors, or None for a constant.
        self.numbers: list[int | None] = []
        for place, tensor in enumerate(self.concrete.captured_inputs, len(inputs)):
            number = variable_inputs.get(id(tensor))
            if number is None and tensor.dtype == tf.resource and id(tensor) not in variables:
                raise unsupported("the function uses a resource that is no variable")
            tensor = variables.get(id(tensor), tensor)
            if number is None and (isinstance(tensor, tf.Variable) or id(tensor) in reach.objects):
                number = len(inputs) + len(self.captured)
                name = reach.name_of(tensor, f"captured{place}").removesuffix("._value")
                self.captured.append(Captured(name, tensor, place in assigned))
            self.numbers.append(number)

    def translate(self, graph: Graph, tensors: Sequence[Value]) -> Translated:
        arguments: list[Any] = list(tensors[: self.input_count])
        resources: dict[int, Resource] = {}
        for tensor, number in zip(self.concrete.captured_inputs, self.numbers, strict=True):
            if number is None:
                name = f"constant{len(arguments)}"
                arguments.append(constant_or_weight(graph, name, tensor.numpy()))
            elif tensor.dtype == tf.resource:
                arguments.append(resources.setdefault(number, Resource(tensors[number])))
            else:
                arguments.append(tensors[number])
        outputs = apply(graph, self.concrete.graph, arguments)
        refuse_complex_results(outputs)
        assignments = {i: x.value for i, x in resources.items() if x.value is not tensors[i]}
        for number, each in enumerate(self.captured, self.input_count):
            if number in assignments and not each.is_assigned:
                raise unsupported(f"'{each.name}' is assigned to through a copy of its handle")
        return Translated(outputs, [None] * len(outputs), assignments)

    def finisher(self) -> Callable[[Sequence[Any], list[Any]], list[Any]]:
        return _LIBRARY.forbid_derivatives


class TensorFlowFrontend(Frontend):
    tensor_classes = (tf.Tensor, tf.Variable)
    trace = TensorFlowTrace
    adopt = staticmethod(tf.constant)

    def flatten(self, tree: Any) -> tuple[list[Any], Hashable]:
        blank = tf.nest.map_structure(lambda _: None, tree)
        return tf.nest.flatten(tree), _Structure(repr(blank), blank)

    def unflatten(self, structure: Any, leaves: Sequence[Any]) -> Any:
        return tf.nest.pack_sequence_as(structure.tree, list(leaves))

    def mode(self, inputs: Sequence[Any]) -> Hashable:
        """A trace holds the variables that were its arguments, and so keeps their ids in use."""
        _LIBRARY.refuse_tracing()
        return tuple([None if isinstance(x, tf.Tensor) else id(x) for x in inputs])

    def assign(self, tensor: Any, contents: Any) -> None:
        tensor.assign(contents)
