"""A translated function, compiled to be called on a framework's tensors where they lie."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pb._arrays import LIBRARIES, Order, View, inverse_order
from pb.context import Context, _Plan
from pb.program import compile, place_of
from pb.value import Size, Value

from .random_numbers import Draw, KeyedGraph


def ordered_views(tensors: Sequence[Any]) -> tuple[list[View], list[Any]]:
    """The views, and for each what a compilation for it depends on."""
    views: list[View] = []
    kinds: list[Any] = []
    for tensor in tensors:
        library = LIBRARIES[tensor.__class__]
        view, order = library.ordered_view(tensor)
        views.append(view)
        kinds.append((view[1], order, None if view[2] is tensor else library.strides(tensor)))
    return views, kinds


class Change(NamedTuple):
    """New contents, which a call writes to the view of one of its tensors."""

    place: int
    contents: Value


class CallGraph(KeyedGraph):
    """The graph of an Executable, which asks the framework for new random keys in each call."""

    def __init__(self) -> None:
        super().__init__()
        self.declared: list[tuple[str, Value, Order]] = []
        self.draws: list[Draw] = []

    def declare(self, name: str, tensor: Any, shape: Sequence[Size] | None = None) -> Value:
        """An input that takes the tensor's ordered view, seen with the tensor's own axes."""
        (_, (type, _, _), _), order = LIBRARIES[tensor.__class__].ordered_view(tensor)
        shape = [int(size) for size in tensor.shape] if shape is None else shape
        value = self.input(name, type, shape if order is None else [shape[i] for i in order])
        self.declared.append((name, value, order))
        return value if order is None else value.transpose(inverse_order(order))

    def _declare_run_key(self, name: str, draw: Draw) -> Value:
        self.draws.append(draw)
        return self.input(name, "i64", [])


class Executable:
    def __init__(
        self,
        graph: CallGraph,
        outputs: Sequence[Value],
        orders: Sequence[Order],
        views: Sequence[View],
        options: Mapping[str, Any],
        changes: Sequence[Change] = (),
    ) -> None:
        """By default, the target is the device of the `views`."""
        for number, (value, order) in enumerate(zip(outputs, orders, strict=True)):
            graph.output(f"output{number}", value.transpose(order) if order else value)
        in_place = {}
        for place, contents in changes:
            name, declared, order = graph.declared[place]
            in_place[name] = f"changed{place}"
            laid_out = contents.transpose(order) if order else contents
            graph.output(in_place[name], laid_out.reshape(declared.shape))
        self._updates = tuple((x.place, i) for i, x in enumerate(changes, len(outputs)))
        target = options.get("target") or place_of(views).partition(":")[0]
        self.program = compile(graph, **{**options, "target": target, "in_place": in_place})
        self._entry, self.draws = self.program.entries[0], graph.draws
        # With fixed sizes all calls are alike, so they need not look for a context and a plan.
        self._usual: tuple[Context, _Plan] | None = None
        self._reordered = [(i, inverse_order(order)) for i, order in enumerate(orders) if order]

    def _run(self, tensors: Sequence[Any], views: Sequence[View]) -> list[Any]:
        context = self.program._context_for(place_of(views))
        with context._lock:
            plan = context._plan(self._entry, tensors, views, self._updates)
            if not self._usual and not self.program.dimensions:
                self._usual = context, plan
            return plan.run(views)

    def __call__(self, tensors: Sequence[Any], views: Sequence[View]) -> list[Any]:
        if self.draws:
            keys = [draw() for draw in self.draws]
            tensors, views = [*tensors, *keys], [*views, *ordered_views(keys)[0]]
        if self._usual and not (lock := self._usual[0]._lock).locked():
            with lock:
                outputs = self._usual[1].run(views)
        else:
            outputs = self._run(tensors, views)
        for number, order in self._reordered:
            outputs[number] = outputs[number].permute(order)
        return outputs
