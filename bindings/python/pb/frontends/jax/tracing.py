"""Tracing with jax.jit, for pb.jit and pb.export."""

import contextlib
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import jax
import jax.export
from jax._src.array import ArrayImpl
from jax._src.config import debug_infs, debug_nans, trace_context
from jax._src.lax.lax import _convert_element_type

from pb import ops
from pb._types import is_float
from pb.frontends import (
    Captured,
    Compiled,
    Compiler,
    FlatFunction,
    Frontend,
    NamedAxes,
    Trace,
    Translated,
)
from pb.frontends.complex_numbers import refuse_complex_results
from pb.frontends.reach import Reach
from pb.graph import Graph
from pb.value import Size, Value

from .call import is_key
from .calling import FlaxModules, flatten, unflatten
from .sizes import evaluate, recording_inequalities
from .translation import Translation, constants_of, trace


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
        self.names = {symbol: name for name, symbol in symbols.items()}
        scope = jax.export.SymbolicScope()

        def abstract(x: Any, named: NamedAxes) -> Any:
            sizes = [symbols[named[i]] if i in named else str(n) for i, n in enumerate(x.shape)]
            shape = jax.export.symbolic_shape(", ".join(sizes), scope=scope) if named else x.shape
            return jax.ShapeDtypeStruct(shape, x.dtype, weak_type=x.weak_type)

        recording: Any = recording_inequalities(scope) if symbols else contextlib.nullcontext({})
        with recording as self.nonzero_sizes:
            self.closed = trace(function, list(map(abstract, inputs, axes)))
        self.input_count = len(inputs)
        reached = {id(x): x for x in constants_of(self.closed) if id(x) in reach.objects}
        self.captured = [
            Captured(reach.name_of(x, f"captured{number}").removesuffix("._base_array"), x)
            for number, x in enumerate(reached.values())
            if isinstance(x, jax.Array)
        ]

    def _check_sizes(self, graph: Graph, sizes: Mapping[str, Size]) -> None:
        for symbol, size in sizes.items():
            message = f"JAX traced the function for '{self.names[symbol]}' of at least 1"
            graph.check(graph.constant(size, "i64") >= 1, message)
        for size, line in self.nonzero_sizes.values():
            message = f"the test of a size at {line} has another result than JAX traced it with"
            graph.check(graph.constant(evaluate(size, graph, sizes), "i64") != 0, message)

    def translate(self, graph: Graph, tensors: Sequence[Value]) -> Translated:
        inputs, captured = tensors[: self.input_count], tensors[self.input_count :]
        sizes = {name: inputs[i].shape[axis] for name, (i, axis) in self.places.items()}
        self._check_sizes(graph, sizes)
        constants = {id(x.tensor): value for x, value in zip(self.captured, captured, strict=True)}
        outputs = Translation(graph, sizes, constants).apply(self.closed, inputs)
        refuse_complex_results(outputs)
        for output in filter(lambda x: is_float(x.type), outputs):
            if jax.config.jax_debug_nans:
                graph.check(~ops.is_nan(output), "a result holds NaN, and jax_debug_nans is set")
            if jax.config.jax_debug_infs:
                graph.check(~ops.is_inf(output), "a result is infinite, and jax_debug_infs is set")
        return Translated(outputs, [None] * len(outputs))

    def finisher(self) -> Callable[[Sequence[Any], list[Any]], list[Any]] | None:
        """A weakly typed result promotes as a Python number does. No public function makes one."""
        weak = {i for i, aval in enumerate(self.closed.out_avals) if aval.weak_type}

        def weaken(tensors: Sequence[Any], outputs: list[Any]) -> list[Any]:
            return [
                _convert_element_type(x, x.dtype, weak_type=True) if i in weak else x
                for i, x in enumerate(outputs)
            ]

        return weaken if weak else None


_weak_type = operator.attrgetter("aval.weak_type")


class JaxFrontend(Frontend):
    tensor_classes = (jax.Array,)
    trace = JaxTrace
    flatten = staticmethod(flatten)
    unflatten = staticmethod(unflatten)
    adopt = staticmethod(jax.numpy.asarray)

    def is_tensor(self, item: Any) -> bool:
        """Keys are none, but hold one. The first test is the quick one."""
        return item.__class__ is ArrayImpl or (isinstance(item, jax.Array) and not is_key(item))

    def jit(self, function: Any, compiler: Compiler, freeze: bool, options: Any) -> Compiled:
        return FlaxModules(function, compiler, freeze)

    def mode(self, inputs: Sequence[Any]) -> Hashable:
        """trace_context, which has no public name, is all the settings that jax.jit depends on."""
        return trace_context(), debug_nans.value, debug_infs.value, *map(_weak_type, inputs)
