"""Tracing with tf.function, for pb.jit and pb.export."""

from collections.abc import Hashable, Sequence
from typing import Any

import tensorflow as tf

from ..._library import unsupported
from ..._reach import Reach
from ...graph import Graph
from ...value import Value
from .. import Captured, FlatFunction, Frontend, NamedAxes, Trace, Translated, constant_or_weight
from .call import Resource
from .translation import apply, assigned_inputs, check_supported


class _Structure:
    """A nest with its leaves blanked. It is compared by its text, as lists have no hash."""

    def __init__(self, tree: Any) -> None:
        self.tree = tf.nest.map_structure(lambda _: None, tree)
        self.text = repr(self.tree)

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Structure) and self.text == other.text


class TensorFlowTrace(Trace):
    def __init__(
        self, function: FlatFunction, inputs: Sequence[Any], axes: Sequence[NamedAxes], reach: Reach
    ) -> None:
        specs = [
            tf.TensorSpec([None if i in named else n for i, n in enumerate(x.shape)], x.dtype)
            for x, named in zip(inputs, axes, strict=True)
        ]
        self.input_count = len(inputs)
        self.concrete = tf.function(function).get_concrete_function(*specs)
        check_supported(self.concrete.graph)
        variables = {id(variable.handle): variable for variable in self.concrete.variables}
        assigned = assigned_inputs(self.concrete.graph)
        self.captured = []
        self.outer = []  # for each capture, whether it is among those; otherwise it is a constant
        for number, tensor in enumerate(self.concrete.captured_inputs, len(inputs)):
            if tensor.dtype == tf.resource and id(tensor) not in variables:
                raise unsupported("the function uses a resource that is no variable")
            tensor = variables.get(id(tensor), tensor)
            self.outer.append(isinstance(tensor, tf.Variable) or id(tensor) in reach.objects)
            if self.outer[-1]:
                name = reach.name_of(tensor, f"captured{number}").removesuffix("._value")
                self.captured.append(Captured(name, tensor, number in assigned))

    def translate(self, graph: Graph, tensors: Sequence[Value]) -> Translated:
        arguments: list[Any] = list(tensors[: self.input_count])
        remaining = iter(range(self.input_count, len(tensors)))
        resources: dict[Any, Any] = {}
        for tensor, is_outer in zip(self.concrete.captured_inputs, self.outer, strict=True):
            if not is_outer:
                name = f"constant{len(arguments)}"
                arguments.append(constant_or_weight(graph, name, tensor.numpy()))
            elif tensor.dtype == tf.resource:
                number = next(remaining)
                arguments.append(resources.setdefault(number, Resource(tensors[number])))
            else:
                arguments.append(tensors[next(remaining)])
        outputs = apply(graph, self.concrete.graph, arguments)
        assignments = {i: x.value for i, x in resources.items() if x.value is not tensors[i]}
        return Translated(outputs, [None] * len(outputs), assignments)


class TensorFlowFrontend(Frontend):
    tensor_classes = (tf.Tensor, tf.Variable)

    def flatten(self, tree: Any) -> tuple[list[Any], Hashable]:
        return tf.nest.flatten(tree), _Structure(tree)

    def unflatten(self, structure: Any, leaves: Sequence[Any]) -> Any:
        return tf.nest.pack_sequence_as(structure.tree, list(leaves))

    def adopt(self, array: Any) -> Any:
        return tf.constant(array)

    def trace(
        self, function: FlatFunction, inputs: Sequence[Any], axes: Sequence[NamedAxes], reach: Reach
    ) -> Trace:
        return TensorFlowTrace(function, inputs, axes, reach)

    def assign(self, tensor: Any, contents: Any) -> None:
        tensor.assign(contents)
