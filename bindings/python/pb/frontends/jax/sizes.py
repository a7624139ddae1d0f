"""JAX's symbolic sizes: their values, and what a trace has assumed of them."""

import ast
import contextlib
import math
import operator
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.export

from pb import ops
from pb._library import Error
from pb.graph import Graph
from pb.value import Size

_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_FUNCTIONS = {
    "floordiv": ops.floor_div,
    "mod": lambda a, b: a - a // b * b,
    "max": ops.max,
    "min": ops.min,
}


def evaluate(size: Any, graph: Graph, symbols: Mapping[str, Size]) -> Size:
    """JAX's only public form of a symbolic size is its text, which is nearly Python."""

    def value_of(node: ast.expr) -> Any:
        match node:
            case ast.Constant(number):
                return number
            case ast.Name(name):
                return symbols[name]
            case ast.UnaryOp(ast.USub(), operand):
                return -value_of(operand)
            case ast.BinOp(base, ast.Pow(), ast.Constant(int(exponent))):
                return math.prod([value_of(base)] * exponent)
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](value_of(left), value_of(right))
            case ast.Call(ast.Name(name), operands):
                values = (graph.constant(value_of(x), "i64") for x in operands)
                return _FUNCTIONS[name](*values).size()
        raise Error(f"cannot read the symbolic size {ast.unparse(node)}")

    evaluated: Size = value_of(ast.parse(str(size).replace("^", "**"), mode="eval").body)
    return evaluated


@contextlib.contextmanager
def recording_inequalities(scope: Any) -> Iterator[dict[str, tuple[Any, str]]]:
    """Gives the sizes of a scope that were taken not to be zero, each with its line of source.

    Where JAX cannot tell whether two sizes are equal it says that they are not, and it takes any
    symbolic size to be true. Its own code allows for that, but `if n % 4 == 0` in a model does not.
    JAX has no hook for this, so the methods of its class of sizes are replaced meanwhile.
    """
    kind: Any = type(jax.export.symbolic_shape("n", scope=scope)[0])
    equals = kind.__eq__
    recorded: dict[str, tuple[Any, str]] = {}

    def record(size: Any, other: Any) -> None:
        asker = sys._getframe(2)
        while asker.f_code.co_name == "__ne__" and asker.f_back:
            asker = asker.f_back
        package = asker.f_globals.get("__name__", "").partition(".")[0]
        if package in ("jax", "pb") or size.scope is not scope:
            return
        is_size = hasattr(other, "__index__") or getattr(other, "scope", None) is scope
        if is_size and jax.export.is_symbolic_dim(difference := size - other):
            line = f"{os.path.basename(asker.f_code.co_filename)}:{asker.f_lineno}"
            recorded.setdefault(str(difference), (difference, line))

    def is_equal(size: Any, other: Any) -> Any:
        record(size, other)
        return equals(size, other)

    def is_true(size: Any) -> bool:
        record(size, 0)
        return True

    kind.__eq__, kind.__bool__ = is_equal, is_true
    try:
        yield recorded
    finally:
        kind.__eq__ = equals
        del kind.__bool__
