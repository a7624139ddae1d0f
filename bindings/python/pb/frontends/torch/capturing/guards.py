"""What a trace has assumed about its symbolic sizes, as checks of the run."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sympy

from pb.frontends import NamedAxes
from pb.frontends.torch.rules.numbers import Symbols, as_value, expression_of
from pb.graph import Graph
from pb.value import Value


class Guard(NamedTuple):
    condition: Any  # one of SymPy's
    place: str


def _place_of(guard: Any) -> str:
    frame = guard.sloc.framework_loc
    return f"{frame.filename}:{frame.lineno}" if hasattr(frame, "lineno") else str(frame)


class Guards:
    def __init__(self, fakes: Sequence[Any], axes: Sequence[NamedAxes]) -> None:
        """`fakes` are the traced inputs. Tracing must be over."""
        self.names: dict[Any, str] = {}  # of each symbol's dimension
        self.guards: list[Guard] = []
        self._sizes = []
        for number, (fake, named) in enumerate(zip(fakes, axes, strict=True)):
            for axis, name in named.items():
                symbol = fake.shape[axis].node._expr  # before it was found equal to anything
                self.names[symbol] = name
                self._sizes.append((symbol, number, axis))
                environment = fake.shape[axis].node.shape_env
        if self.names:
            self.guards = [Guard(each.expr, _place_of(each)) for each in environment.guards]
            for symbol, number, axis in self._sizes:
                size = fakes[number].shape[axis]
                traced = int(size) if expression_of(size) is None else expression_of(size)
                self.guards.append(Guard(sympy.Eq(symbol, traced), "its inputs"))

    def symbols(self, graph: Graph, inputs: Sequence[Value]) -> Symbols:
        return Symbols(graph, {s: inputs[i].shape[axis] for s, i, axis in self._sizes})

    def broken_by(self, sizes: Mapping[str, int]) -> list[Guard]:
        values = {symbol: sympy.Integer(sizes[name]) for symbol, name in self.names.items()}

        def holds(guard: Guard) -> bool:
            try:
                return guard.condition.xreplace(values) is not sympy.false
            except ZeroDivisionError:
                return False

        return [guard for guard in self.guards if not holds(guard)]

    def message(self, guard: Guard) -> str:
        names = {symbol: sympy.Symbol(name) for symbol, name in self.names.items()}
        with sympy.evaluate(False):
            condition = guard.condition.xreplace(names)
        return f"the trace holds only where {condition}, because of {guard.place}"

    def conditions(self, graph: Graph, inputs: Sequence[Value]) -> list[tuple[Value, str]]:
        symbols = self.symbols(graph, inputs)
        return [
            (as_value(graph, symbols.evaluate(guard.condition)), self.message(guard))
            for guard in self.guards
            if guard.condition is not sympy.true
        ]
