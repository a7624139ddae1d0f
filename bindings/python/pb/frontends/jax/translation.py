"""Walks a jaxpr, and builds the same in pb."""

import ast
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from ... import ops
from ..._library import Error
from ..._types import type_name
from ...graph import Graph
from ...value import Size, Value
from .. import constant_or_weight, located, refuse_unsupported, user_line
from . import arithmetic, control, indexing, windows
from .call import PRIMITIVES, Call

__all__ = ["arithmetic", "control", "indexing", "windows"]

_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_FUNCTIONS = {
    "floordiv": ops.floor_div,
    "mod": lambda a, b: a - a // b * b,
    "max": ops.max,
    "min": ops.min,
}


def _is_jaxpr(item: Any) -> bool:
    return hasattr(item, "eqns")


def _open(jaxpr: Any) -> Any:
    return getattr(jaxpr, "jaxpr", jaxpr)


def _all_jaxprs(outermost: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Each with the equations around it. A scatter's is left out: its primitive says all."""
    waiting: list[tuple[Any, list[Any]]] = [(outermost, [])]
    while waiting:
        jaxpr, around = waiting.pop()
        yield jaxpr, around
        for equation in jaxpr.eqns:
            for key, given in equation.params.items():
                listed = given if isinstance(given, tuple) else [given]
                inner = (x for x in listed if _is_jaxpr(x) and key != "update_jaxpr")
                waiting += [(x, [*around, equation]) for x in inner]


def constants_of(closed: Any) -> Iterator[Any]:
    for jaxpr, _ in _all_jaxprs(closed):
        yield from getattr(jaxpr, "consts", ())
        operands = (x for equation in jaxpr.eqns for x in equation.invars)
        yield from (x.val for x in operands if isinstance(x, core.Literal))


def _line_of(*equations: Any) -> str:
    tracebacks = filter(None, (equation.source_info.traceback for equation in equations))
    frames = (frame for traceback in tracebacks for frame in reversed(traceback.frames))
    return user_line((frame.file_name, frame.line_num) for frame in frames)


def check_supported(closed: Any) -> None:
    uses = (
        (equation.primitive.name, _line_of(*around, equation))
        for jaxpr, around in _all_jaxprs(closed)
        for equation in jaxpr.eqns
        if equation.primitive.name not in PRIMITIVES
    )
    refuse_unsupported("JAX", uses)


class Translation:
    def __init__(self, graph: Graph, sizes: Mapping[str, Size], constants: dict[int, Value]):
        """`constants` are by the id of their arrays."""
        self.graph, self.sizes, self.constants = graph, sizes, constants

    def _evaluate(self, node: Any) -> Any:
        """JAX's only public form of a symbolic size is its text, which is nearly Python."""
        match node:
            case ast.Constant(number):
                return number
            case ast.Name(name):
                return self.sizes[name]
            case ast.UnaryOp(ast.USub(), operand):
                return -self._evaluate(operand)
            case ast.BinOp(base, ast.Pow(), ast.Constant(int(exponent))):
                return np.prod([self._evaluate(base)] * exponent)
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](self._evaluate(left), self._evaluate(right))
            case ast.Call(ast.Name(name), operands):
                values = (self.graph.constant(self._evaluate(x), "i64") for x in operands)
                return _FUNCTIONS[name](*values).size()
        raise Error(f"cannot read the symbolic size {ast.unparse(node)}")

    def _parameter(self, given: Any) -> Any:
        if jax.export.is_symbolic_dim(given):
            return self._evaluate(ast.parse(str(given).replace("^", "**"), mode="eval").body)
        if type(given) in (tuple, list):
            return [self._parameter(each) for each in given]
        return int(given) if isinstance(given, np.integer) else given

    def _constant(self, array: Any, aval: Any) -> Value:
        if id(array) in self.constants:
            return self.constants[id(array)]
        converted = np.asarray(array).astype(aval.dtype)
        value = constant_or_weight(self.graph, f"constant{len(self.constants)}", converted)
        if converted.ndim > 0:
            self.constants[id(array)] = value
        return value

    def _build(self, equation: Any, operands: Sequence[Value]) -> Sequence[Value]:
        name, scope = equation.primitive.name, str(equation.source_info.name_stack)
        self.graph.label(f"{scope}/{name}" if scope else None)
        avals = [result.aval for result in equation.outvars]
        results = [(type_name(aval.dtype), self._parameter(aval.shape)) for aval in avals]
        parameters = {key: self._parameter(given) for key, given in equation.params.items()}
        made = PRIMITIVES[name](Call(self.graph, results, self.apply), *operands, **parameters)
        listed = [made] if isinstance(made, Value) else made
        return [value.astype(type) for value, (type, _) in zip(listed, results, strict=True)]

    def apply(self, jaxpr: Any, inputs: Sequence[Value]) -> list[Value]:
        known = dict(zip(_open(jaxpr).invars, inputs, strict=True))
        for variable, array in zip(
            _open(jaxpr).constvars, getattr(jaxpr, "consts", ()), strict=True
        ):
            known[variable] = self._constant(array, variable.aval)

        def read(x: Any) -> Value:
            return self._constant(x.val, x.aval) if isinstance(x, core.Literal) else known[x]

        for equation in jaxpr.eqns:
            try:
                made = self._build(equation, [read(x) for x in equation.invars])
            except Error as error:
                raise located(error, equation.primitive.name, _line_of(equation)) from None
            known.update(zip(equation.outvars, made, strict=True))
        return [read(x) for x in _open(jaxpr).outvars]
