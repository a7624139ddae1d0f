"""PyTorch's symbolic numbers: Python's operators on them, and the expressions that it keeps."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from pb import ops
from pb._library import unsupported
from pb.graph import Graph
from pb.value import Size, Value

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def as_value(graph: Graph, item: Any) -> Value:
    """Python's floats are f64 here, as they are to PyTorch."""
    return graph.constant(item, "f64" if isinstance(item, float) else None)


def _to_integer(rounding: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: (rounding(x) if x.type == "f64" else x).astype("i64")


def _of_float(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: function(x.astype("f64"))


_OPERATORS = "add sub mul neg abs floordiv mod pow eq ne lt le gt ge and_ or_ xor lshift rshift"
_FUNCTIONS = "sqrt cos cosh sin sinh tan tanh asin acos atan log2"
ON_NUMBERS: dict[Callable[..., Any], Callable[..., Value]] = {
    **{getattr(operator, name): getattr(operator, name) for name in _OPERATORS.split()},
    **{getattr(torch, f"_sym_{x}"): _of_float(getattr(ops, x)) for x in _FUNCTIONS.split()},
    operator.pos: lambda x: x,
    operator.truediv: lambda a, b: a.astype("f64") / b.astype("f64"),
    torch.sym_max: ops.max,
    torch.sym_min: ops.min,
    torch.sym_sum: ops.sum,
    torch.sym_not: operator.invert,
    torch.sym_ite: ops.where,
    torch.sym_float: lambda x: x.astype("f64"),
    torch.sym_int: lambda x: x.astype("i64"),
    math.trunc: lambda x: x.astype("i64"),
    math.floor: _to_integer(ops.floor),
    math.ceil: _to_integer(ops.ceil),
    round: _to_integer(ops.round),
}
_DIVISIONS = (operator.floordiv, operator.mod, operator.truediv)
_GROWING = (operator.add, operator.sub, operator.mul, operator.pow, operator.lshift, torch.sym_sum)


def known_number(scalar: Value) -> Any:
    known = scalar.known() if scalar.type == "i64" else None
    return known[0] if known else scalar


def _guard_overflow(graph: Graph, function: Callable[..., Any], numbers: Sequence[Any]) -> None:
    """Python's integers have no limit."""
    wide = [graph.constant(number, "f64") for number in numbers]
    estimate = (
        wide[0] * 2.0 ** wide[1] if function is operator.lshift else ON_NUMBERS[function](*wide)
    )
    graph.check(abs(estimate) < 2.0**63, "an integer does not fit in 64 bits")


def on_numbers(graph: Graph, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    arguments = [each for each in arguments if each is not None]  # as round's digits may be
    numbers = arguments[0] if isinstance(arguments[0], list | tuple) else arguments
    if all(isinstance(number, int | float) for number in numbers):
        return function(*arguments)
    if function is round and len(numbers) > 1:
        raise unsupported("rounding a symbolic number to some digits is not supported")
    values = [as_value(graph, number) for number in numbers]
    if function is torch.sym_ite:
        return known_number(ops.where(*values))
    types = {value.type for value in values}
    if len(types) > 1 or not types <= {"f64", "i64", "bool"}:
        type = "f64" if any("f" in type for type in types) else "i64"
        values = [value.astype(type) for value in values]
    if function in _DIVISIONS:
        graph.check(values[1] != 0, "a number is divided by zero")
    result = known_number(ON_NUMBERS[function](*values))
    if function in _GROWING and isinstance(result, Value) and result.type == "i64":
        _guard_overflow(graph, function, numbers)
    return result


# By the name of a class of SymPy's or of PyTorch's.
_EXPRESSIONS: dict[str, Callable[..., Any]] = {
    name: function
    for names, function in {
        "Add": operator.add,
        "Mul": operator.mul,
        "Pow PowByNatural FloatPow": operator.pow,
        "FloorDiv CleanDiv": operator.floordiv,
        "Mod PythonMod": operator.mod,
        "IntTrueDiv FloatTrueDiv": operator.truediv,
        "Abs": operator.abs,
        "Identity": operator.pos,
        "Max": torch.sym_max,
        "Min": torch.sym_min,
        "ToFloat": torch.sym_float,
        "TruncToInt": math.trunc,
        "FloorToInt floor": math.floor,
        "CeilToInt ceiling": math.ceil,
        "RoundToInt": round,
        "Equality": operator.eq,
        "Unequality": operator.ne,
        "StrictLessThan": operator.lt,
        "LessThan": operator.le,
        "StrictGreaterThan": operator.gt,
        "GreaterThan": operator.ge,
        "And BitwiseFn_bitwise_and": operator.and_,
        "Or BitwiseFn_bitwise_or": operator.or_,
        "Not": torch.sym_not,
        "Where": torch.sym_ite,
        **{f"OpaqueUnaryFn_{x}": getattr(torch, f"_sym_{x}") for x in _FUNCTIONS.split()},
    }.items()
    for name in names.split()
}
_FOLDED = {"Add", "Mul", "Max", "Min", "And", "Or"}

# Calls one of Python's functions on numbers, or on what stands for them.
Apply = Callable[[Callable[..., Any], Sequence[Any]], Any]


def evaluate(expression: Any, bindings: Mapping[Any, Any], apply: Apply) -> Any:
    """One of SymPy's expressions, on what its symbols stand for."""
    if not expression.free_symbols:
        kind = bool if expression.is_Boolean else int if expression.is_Integer else float
        return kind(expression)
    if expression in bindings:
        return bindings[expression]
    name = type(expression).__name__
    if name == "Piecewise":
        pairs = [[evaluate(x, bindings, apply) for x in pair] for pair in expression.args]
        result = pairs[-1][0]
        for value, condition in reversed(pairs[:-1]):
            result = apply(torch.sym_ite, [condition, value, result])
        return result
    if name not in _EXPRESSIONS:
        raise unsupported(f"pb cannot work out the symbolic number {expression}")
    operands = [evaluate(operand, bindings, apply) for operand in expression.args]
    if name in _FOLDED:
        return functools.reduce(lambda *pair: apply(_EXPRESSIONS[name], pair), operands)
    return apply(_EXPRESSIONS[name], operands)


def expression_of(number: Any) -> Any:
    """None for a plain number, and for a symbolic one that has turned out to be fixed."""
    is_open = isinstance(number, SYMBOLIC) and number.node.expr.free_symbols
    return number.node.expr if is_open else None


class Symbols(dict[Any, Any]):
    """What each of a trace's symbols stands for in a graph."""

    def __init__(self, graph: Graph, known: Mapping[Any, Any] | None = None) -> None:
        super().__init__(known or {})
        self.graph = graph

    def learn(self, fake: Any, actual: Any) -> None:
        """Binds the symbols that a traced number, or a traced tensor's sizes, consist of."""
        if actual is None:
            return
        if isinstance(fake, torch.Tensor):
            for size, value in zip(fake.shape, actual.shape, strict=True):
                self.learn(size, value)
        elif getattr(symbol := expression_of(fake), "is_Symbol", False):
            self.setdefault(symbol, actual)

    def evaluate(self, expression: Any) -> Any:
        return evaluate(expression, self, functools.partial(on_numbers, self.graph))

    def size(self, number: Any) -> Size:
        expression = expression_of(number)
        size = int(number) if expression is None else self.evaluate(expression)
        return size.size() if isinstance(size, Value) else size

    def sizes(self, numbers: Sequence[Any]) -> list[Size]:
        return [self.size(number) for number in numbers]


def is_number(node: Node) -> bool:
    return isinstance(node.meta.get("val"), (*SYMBOLIC, int, float))


def _gives_a_size(node: Node) -> bool:
    """Whether a number, or one that follows from it, decides the shape of a tensor."""

    def takes_sizes(user: Node) -> bool:
        name = str(user.target)
        schema = str(getattr(user.target, "_schema", ""))
        return "arange" in name or ("SymInt" in schema and "select" not in name)

    return any(_gives_a_size(user) if is_number(user) else takes_sizes(user) for user in node.users)


def read_if_size(node: Node, number: Value) -> Any:
    """A node's number. Where a shape needs it and no formula gives it, the run reads it."""
    if number.type != "i64" or number.known() or not _gives_a_size(node):
        return known_number(number)
    if statically_known_true(node.meta["val"] >= 0):
        return ops.read_size(number).size()
    above, below = ops.max(number, 0), ops.max(-number, 0)
    return ops.read_size(above).size() - ops.read_size(below, typical=1).size()
