"""Walks a jaxpr, and builds the same in pb."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.export
import numpy as np
from jax._src.interpreters import mlir
from jax.extend import core

from pb._library import Error
from pb._types import type_name
from pb.frontends import constant_or_weight, located, refuse_unsupported, user_line
from pb.frontends.complex_numbers import Complex
from pb.frontends.table import Table, check_shape
from pb.graph import Graph
from pb.value import Size, Value

from . import (  # noqa: F401  # for their rules
    arithmetic,
    combining,
    complex,
    control,
    indexing,
    linalg,
    random,
    reductions,
    special,
    windows,
)
from .call import COMPLEX, KEYS, PRIMITIVES, Call, is_complex, is_key
from .sizes import evaluate


def _open(jaxpr: Any) -> Any:
    return getattr(jaxpr, "jaxpr", jaxpr)


def _arrays_of(jaxpr: Any) -> dict[Any, Any]:
    """Its constants, by their variables."""
    return dict(zip(_open(jaxpr).constvars, getattr(jaxpr, "consts", ()), strict=True))


def _needed(jaxpr: Any) -> list[Any]:
    """The equations on which a result or an effect depends. XLA runs no others either."""
    used = set(map(id, _open(jaxpr).outvars))
    needed = []
    for equation in reversed(jaxpr.eqns):
        if equation.effects or not used.isdisjoint(map(id, equation.outvars)):
            used.update(map(id, equation.invars))
            needed.append(equation)
    return needed[::-1]


def _all_jaxprs(outermost: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Each with the equations around it. A scatter's is left out: its primitive says all."""
    waiting: list[tuple[Any, list[Any]]] = [(outermost, [])]
    while waiting:
        jaxpr, around = waiting.pop()
        yield jaxpr, around
        for equation in _needed(jaxpr):
            for key, given in equation.params.items():
                listed = given if isinstance(given, tuple) else [given]
                inner = (x for x in listed if hasattr(x, "eqns") and key != "update_jaxpr")
                waiting += [(x, [*around, equation]) for x in inner]


def _stored(constant: Any) -> Any:
    """The array that holds a constant. For keys, that is their words."""
    return getattr(constant, "_base_array", constant)


def constants_of(closed: Any) -> Iterator[Any]:
    for jaxpr, _ in _all_jaxprs(closed):
        arrays = _arrays_of(jaxpr)
        operands = [x for equation in _needed(jaxpr) for x in equation.invars]
        for x in [*operands, *_open(jaxpr).outvars]:
            if isinstance(x, core.Literal):
                yield _stored(x.val)
            elif x in arrays:
                yield _stored(arrays[x])


def _line_of(*equations: Any) -> str:
    tracebacks = filter(None, (equation.source_info.traceback for equation in equations))
    frames = (frame for traceback in tracebacks for frame in reversed(traceback.frames))
    return user_line((frame.file_name, frame.line_num) for frame in frames)


def _as_stored(aval: Any) -> Any:
    return jax.eval_shape(jax.random.key_data, aval) if is_key(aval) else aval


def _type_of(aval: Any) -> str:
    """Of its parts, if it is complex."""
    return type_name(np.finfo(aval.dtype).dtype if is_complex(aval) else aval.dtype)


def _table_for(equation: Any) -> Table:
    involved = [x.aval for x in (*equation.invars, *equation.outvars)]
    if any(map(is_complex, involved)):
        return COMPLEX
    return KEYS if any(map(is_key, involved)) else PRIMITIVES


def _name_of(equation: Any) -> str:
    table = _table_for(equation)
    kind = ", of complex numbers" if table is COMPLEX else ", of keys" if table is KEYS else ""
    return f"{equation.primitive.name}{kind}"


def _definition_of(primitive: Any) -> Any:
    """The JAX code that it stands for, if its rule for XLA is mlir.lower_fun of that. Many of JAX's
    own are defined so, and most that libraries add."""
    entry = mlir._lowerings.get(primitive)
    rule = inspect.unwrap(getattr(entry, "rule", entry))
    if getattr(rule, "__qualname__", "").startswith("lower_fun."):
        return inspect.getclosurevars(rule).nonlocals.get("fun")
    return None


def _check_supported(closed: Any) -> None:
    uses = (
        (_name_of(equation), _line_of(*around, equation))
        for jaxpr, around in _all_jaxprs(closed)
        for equation in _needed(jaxpr)
        if equation.primitive.name not in _table_for(equation)
        and not _definition_of(equation.primitive)
    )
    refuse_unsupported("JAX", uses)


def trace(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """The jaxpr, all of which pb can translate."""
    traced = jax.jit(function).trace(*arguments)
    # Since JAX 0.8, a trace may hold primitives that stand for several others.
    closed = getattr(traced, "lojax", traced).jaxpr
    _check_supported(closed)
    return closed


class Translation:
    def __init__(self, graph: Graph, sizes: Mapping[str, Size], constants: dict[int, Value]):
        """`constants` are by the id of their arrays."""
        self.graph, self.sizes, self.constants = graph, sizes, constants
        self._decompositions: list[Any] = []  # kept, so that their arrays' ids are not used again

    def _parameter(self, given: Any) -> Any:
        if jax.export.is_symbolic_dim(given):
            return evaluate(given, self.graph, self.sizes)
        if type(given) in (tuple, list):
            return [self._parameter(each) for each in given]
        return int(given) if isinstance(given, np.integer) else given

    def _constant(self, array: Any, aval: Any) -> Any:
        array, aval = _stored(array), _as_stored(aval)
        value = self.constants.get(id(array))
        if value is None:
            converted = np.asarray(array).astype(aval.dtype)
            stored = (
                np.stack([converted.real, converted.imag], -1) if is_complex(aval) else converted
            )
            value = constant_or_weight(self.graph, f"constant{len(self.constants)}", stored)
            if converted.ndim > 0:
                self.constants[id(array)] = value
        return Complex.of_pairs(value) if is_complex(aval) else value

    def _decompose(
        self, equation: Any, function: Callable[..., Any], *operands: Any
    ) -> list[Value]:
        closed = trace(function, [x.aval for x in equation.invars])
        self._decompositions.append(closed)
        return self.apply(closed, operands)

    def _build(self, equation: Any, operands: Sequence[Value]) -> Sequence[Value]:
        name, scope = equation.primitive.name, str(equation.source_info.name_stack)
        self.graph.label(f"{scope}/{name}" if scope else None)
        table, decompose = _table_for(equation), functools.partial(self._decompose, equation)
        if name not in table:
            definition = _definition_of(equation.primitive)
            return decompose(functools.partial(definition, **equation.params), *operands)
        avals = [_as_stored(result.aval) for result in equation.outvars]
        results = [(_type_of(aval), self._parameter(aval.shape)) for aval in avals]
        parameters = {key: self._parameter(given) for key, given in equation.params.items()}
        leading = Call(self.graph, results, self.apply, equation, decompose), *operands
        made = table.apply(table[name], name, leading, parameters, {})
        listed: Any = [made] if isinstance(made, Value | Complex) else made
        typed = [value.astype(type) for value, (type, _) in zip(listed, results, strict=True)]
        for value, (_, shape) in zip(typed, results, strict=True):
            check_shape(value.real if isinstance(value, Complex) else value, shape)
        return typed

    def apply(self, jaxpr: Any, inputs: Sequence[Value]) -> list[Value]:
        known = dict(zip(_open(jaxpr).invars, inputs, strict=True))
        arrays = _arrays_of(jaxpr)

        def read(x: Any) -> Any:
            if isinstance(x, core.Literal):
                return self._constant(x.val, x.aval)
            return known[x] if x in known else self._constant(arrays[x], x.aval)

        for equation in _needed(jaxpr):
            try:
                made = self._build(equation, [read(x) for x in equation.invars])
            except Error as error:
                raise located(error, equation.primitive.name, _line_of(equation)) from None
            known.update(zip(equation.outvars, made, strict=True))
        return [read(x) for x in _open(jaxpr).outvars]
