"""Tracing with jax.make_jaxpr, for pb.jit and pb.export."""

from collections.abc import Hashable, Sequence
from typing import Any

import jax

from ..._reach import Reach
from ...graph import Graph
from ...value import Value
from .. import Captured, FlatFunction, Frontend, NamedAxes, Trace, Translated
from .translation import Translation, check_supported, constants_of


class JaxTrace(Trace):
    def __init__(
        self, function: FlatFunction, inputs: Sequence[Any], axes: Sequence[NamedAxes], reach: Reach
    ) -> None:
        # The user's names are not JAX's to parse.
        names = dict.fromkeys(name for named in axes for name in named.values())
        symbols = {name: f"d{number}" for number, name in enumerate(names)}
        self.places = {
            symbols[name]: (i, axis) for i, named in enumerate(axes) for axis, name in named.items()
        }
        scope = jax.export.SymbolicScope()

        def abstract(x: Any, named: NamedAxes) -> Any:
            sizes = [symbols[named[i]] if i in named else str(n) for i, n in enumerate(x.shape)]
            shape = jax.export.symbolic_shape(", ".join(sizes), scope=scope) if named else x.shape
            return jax.ShapeDtypeStruct(shape, x.dtype, weak_type=x.weak_type)

        self.closed = jax.make_jaxpr(function)(*map(abstract, inputs, axes))
        check_supported(self.closed)
        self.input_count = len(inputs)
        reached = {id(x): x for x in constants_of(self.closed) if id(x) in reach.objects}
        self.captured = [
            Captured(reach.name_of(x, f"captured{number}"), x)
            for number, x in enumerate(reached.values())
            if isinstance(x, jax.Array)
        ]

    def translate(self, graph: Graph, tensors: Sequence[Value]) -> Translated:
        inputs, captured = tensors[: self.input_count], tensors[self.input_count :]
        sizes = {name: inputs[i].shape[axis] for name, (i, axis) in self.places.items()}
        constants = {id(x.tensor): value for x, value in zip(self.captured, captured, strict=True)}
        outputs = Translation(graph, sizes, constants).apply(self.closed, inputs)
        return Translated(outputs, [None] * len(outputs))


class JaxFrontend(Frontend):
    tensor_classes = (jax.Array,)

    def __init__(self) -> None:
        self._concrete = type(jax.numpy.zeros(()))

    def is_tensor(self, item: Any) -> bool:
        return item.__class__ is self._concrete or isinstance(item, jax.Array)  # that is slow

    def flatten(self, tree: Any) -> tuple[list[Any], Hashable]:
        return jax.tree_util.tree_flatten(tree)

    def unflatten(self, structure: Any, leaves: Sequence[Any]) -> Any:
        return structure.unflatten(leaves)

    def adopt(self, array: Any) -> Any:
        return jax.numpy.asarray(array)

    def trace(
        self, function: FlatFunction, inputs: Sequence[Any], axes: Sequence[NamedAxes], reach: Reach
    ) -> Trace:
        return JaxTrace(function, inputs, axes, reach)

    def mode(self) -> Hashable:
        return jax.enable_x64.value
