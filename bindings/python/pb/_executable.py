"""A translated function, compiled to be called on a framework's tensors where they lie."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._arrays import LIBRARIES, Order, View
from .graph import Graph
from .program import compile
from .value import Size, Value


def ordered_views(tensors: Sequence[Any]) -> tuple[list[View], list[object]]:
    """The views, and for each what a compilation for it depends on."""
    views: list[View] = []
    kinds: list[object] = []
    for tensor in tensors:
        view, order = LIBRARIES[tensor.__class__].ordered_view(tensor)
        views.append(view)
        kinds.append((view[1], order))
    return views, kinds


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def declare(graph: Graph, name: str, tensor: Any, shape: Sequence[Size] | None = None) -> Value:
    """An input that takes the tensor's ordered view, seen with the tensor's own axes."""
    (_, (type, _, _), _), order = LIBRARIES[tensor.__class__].ordered_view(tensor)
    shape = [int(size) for size in tensor.shape] if shape is None else shape
    if order is None:
        return graph.input(name, type, shape)
    return graph.input(name, type, [shape[axis] for axis in order]).transpose(_inverse(order))


class CallGraph(Graph):
    """The graph of an Executable, which can ask the framework for a new random key in each call."""

    draw_key: Callable[[], Any] | None = None

    def random_key(self, draw: Callable[[], Any]) -> Value:
        if not self.draw_key:
            self.draw_key, self._key = draw, self.input("random key", "i64", [])
        return self._key


class Executable:
    def __init__(
        self,
        graph: CallGraph,
        outputs: Sequence[Value],
        orders: Sequence[Order],
        views: Sequence[View],
        options: Mapping[str, Any],
    ) -> None:
        """By default, the target is the device of the `views`."""
        for number, (value, order) in enumerate(zip(outputs, orders, strict=True)):
            graph.output(f"output{number}", value.transpose(order) if order else value)
        device = next((view[1][2] for view in views if view[1][2] != "cpu"), "cpu")
        target = options.get("target") or device.partition(":")[0]
        self.program = compile(graph, **{**options, "target": target})
        self._entry, self._draw_key = self.program.entries[0], graph.draw_key
        self._reordered = [(i, _inverse(order)) for i, order in enumerate(orders) if order]

    def __call__(self, tensors: Sequence[Any], views: Sequence[View]) -> list[Any]:
        if self._draw_key:
            key = self._draw_key()
            tensors, views = [*tensors, key], [*views, *ordered_views([key])[0]]
        outputs = self.program._run(self._entry, tensors, views)
        for number, order in self._reordered:
            outputs[number] = outputs[number].permute(order)
        return outputs
