"""A function's one trace, and the sizes for which it stands.

Libraries often test for a size of 1, to skip a mask or a broadcast, so a trace's guards exclude it.
The function is then traced again with that size fixed. If both traces translate to the very same
values there, the first serves that size too.
"""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import has_free_symbols, statically_known_true
from torch.multiprocessing.reductions import StorageWeakRef

from pb._library import UNBOUNDED, Error, unsupported
from pb._types import type_name
from pb.frontends import FlatFunction, NamedAxes, Trace, Translated
from pb.frontends.flattening import tracing
from pb.frontends.reach import Reach
from pb.frontends.torch.calling.aliasing import offsets_of, overlap_test, refuse_overlaps
from pb.frontends.torch.rules.storage import dense_order, uses_storage
from pb.graph import Graph
from pb.value import Size, Value

from .tracing import Exported


class _Corner(NamedTuple):
    """Sizes at which the trace is right in spite of its guards, if those of two others hold."""

    sizes: Mapping[str, int]
    traces: tuple[Exported, Exported]


class Snapshot(Trace):
    def __init__(
        self, function: FlatFunction, inputs: Sequence[Any], axes: Sequence[NamedAxes], reach: Reach
    ) -> None:
        self._function, self._inputs, self._axes, self._reach = function, inputs, axes, reach
        self._main = Exported(function, inputs, axes, reach)
        self.captured = self._main.captured
        pairs = zip(inputs, axes, strict=True)
        self._examples = {name: x.shape[axis] for x, named in pairs for axis, name in named.items()}
        self._ranges = dict.fromkeys(self._examples, range(UNBOUNDED + 1))
        self._corners: list[_Corner] = []
        self._tried: list[Mapping[str, int]] = []

    def check_range(self, name: str, minimum: int, maximum: int) -> None:
        self._ranges[name] = range(minimum, maximum + 1)
        for node, axes in zip(self._main.input_nodes, self._axes, strict=True):
            for size in (node.meta["val"].shape[axis] for axis in axes if axes[axis] == name):
                limits = self._main.traced.range_constraints.get(size.node.expr)
                if limits and (limits.lower > max(minimum, 2) or limits.upper < maximum):
                    raise Error(
                        f"the function's trace holds only for '{name}' from {limits.lower} to "
                        f"{limits.upper}, not from {minimum} to {maximum}"
                    )

    # ---- Sizes of 0 and 1 ----

    def _trace_at(self, sizes: Mapping[str, int]) -> tuple[Exported, Exported]:
        """The function, and the main trace as a function of its inputs and captured tensors."""
        inputs, axes = [], []
        for x, named in zip(self._inputs, self._axes, strict=True):
            shape = [sizes.get(named.get(axis, ""), size) for axis, size in enumerate(x.shape)]
            inputs.append(x.new_empty(shape) if named else x)
            axes.append({axis: name for axis, name in named.items() if name not in sizes})
        with tracing:
            own = Exported(self._function, inputs, axes, self._reach)
        state = [each.tensor for each in self.captured]
        nothing = Reach([], lambda item: False)
        return own, Exported(self._main.replay, inputs + state, axes + [{}] * len(state), nothing)

    def _agree(self, sizes: Mapping[str, int], own: Exported, replayed: Exported) -> bool:
        """A graph holds equal nodes once, so equal computations give the same value."""
        graph = Graph()
        dims: dict[str, Size] = {**sizes}
        for name, limits in self._ranges.items():
            if name not in sizes:
                dims[name] = graph.dim(name, limits[0], limits[0], limits[-1])
        values: dict[int, Value] = {}

        def declare(tensor: Any, key: int, axes: NamedAxes) -> Value:
            shape = [dims[axes[i]] if i in axes else n for i, n in enumerate(tensor.shape)]
            if key not in values:
                values[key] = graph.input(str(key), type_name(tensor.dtype), shape)
            return values[key]

        def outcome(trace: Exported, state: Sequence[Any]) -> tuple[list[int], dict[int, int]]:
            given = enumerate(zip(self._inputs, self._axes, strict=True))
            tensors = [declare(x, number, axes) for number, (x, axes) in given]
            tensors += [declare(each.tensor, id(each.tensor), {}) for each in state]
            translated = trace.translate(graph, tensors)
            assigned = {tensors[i].id: value.id for i, value in translated.assignments.items()}
            return [value.id for value in translated.outputs], assigned

        return outcome(own, own.captured) == outcome(replayed, self.captured + replayed.captured)

    def _find_corners(self, fixed: Mapping[str, int], traces: Sequence[Exported]) -> None:
        usual = {name: max(size, 2) for name, size in self._examples.items()}
        for name in (name for name in self._examples if name not in fixed):
            for size in filter(self._ranges[name].__contains__, (0, 1)):
                sizes = {**fixed, name: size}
                is_excluded = any(x.guards.broken_by(usual | sizes) for x in traces)
                if not is_excluded or sizes in self._tried:
                    continue
                self._tried.append(sizes)
                try:
                    pair = self._trace_at(sizes)
                    agree = self._agree(sizes, *pair)
                except Exception:  # the function rejects these sizes, and so will a run
                    continue
                self._corners += [_Corner(sizes, pair)] if agree else []
                self._find_corners(sizes, pair)

    def _check_guards(self, graph: Graph, tensors: Sequence[Value]) -> None:
        self._find_corners({}, [self._main])
        pairs = zip(tensors, self._axes, strict=False)
        dims = {name: x.shape[axis] for x, named in pairs for axis, name in named.items()}
        is_excused = graph.constant(False)
        for sizes, traces in self._corners:
            terms = [graph.constant(dims[name], "i64") == size for name, size in sizes.items()]
            terms += [x for trace in traces for x, _ in trace.guards.conditions(graph, tensors)]
            is_excused |= functools.reduce(operator.and_, terms)
        graph.label("sizes")
        for condition, message in self._main.guards.conditions(graph, tensors):
            graph.check(condition | is_excused, message)

    def translate(self, graph: Graph, tensors: Sequence[Value]) -> Translated:
        if self._examples:
            self._check_guards(graph, tensors)
        return self._main.translate(graph, tensors)

    # ---- Aliases ----

    def memory_guard(self, assigned: Sequence[int]) -> Callable[[Sequence[Any]], bool] | None:
        count = len(self._inputs)
        has_offsets = uses_storage(self._main.lowered.graph_module)
        offsets = offsets_of(self._inputs) if has_offsets else None
        live = [*range(count), *sorted(number for number in assigned if number >= count)]
        changed = set(map(live.index, assigned))
        examples = [*self._inputs, *(each.tensor for each in self.captured)]
        any_overlap = overlap_test([examples[i] for i in live])
        # The trace shows whether PyTorch allows a change only of a leaf that needed gradients then.
        is_recording = torch.is_grad_enabled()
        untried = [i for i in assigned if is_recording and not _is_tracked_leaf(examples[i])]

        def fits(tensors: Sequence[Any]) -> bool:
            for number in untried:
                if _is_tracked_leaf(tensors[number]):
                    return False
                if tensors[number].requires_grad:
                    raise unsupported(
                        "a frozen function cannot change a tensor that has a history for autograd"
                    )
            given = tensors if len(live) == len(tensors) else [tensors[i] for i in live]
            if changed and any_overlap(*map(torch.Tensor.data_ptr, given)):
                refuse_overlaps(given, changed)
            return offsets is None or offsets == offsets_of(tensors[:count])

        return fits if assigned or has_offsets else None

    def finisher(self) -> Callable[[Sequence[Any], Sequence[Any]], list[Any]] | None:
        """A result may be a view of an input, of an assigned tensor, or of a dense result."""
        main = self._main
        live = [each.is_assigned for each in self.captured]
        numbers = [
            i if is_live else None for i, is_live in enumerate([True] * main.input_count + live)
        ]
        nodes = main.traced.graph.find_nodes(op="placeholder")
        given = zip(main.arguments(main.traced, numbers, lambda tensor: None), nodes, strict=True)
        fakes = enumerate(node.meta["val"] for node in main.traced.graph.output_node().args[0])
        results = {place: fake for place, fake in fakes if not has_free_symbols(fake)}

        bases: dict[StorageWeakRef, tuple[bool, int, torch.Tensor]] = {}
        for number, node in given:
            if number is not None:
                bases[_storage_of(node.meta["val"])] = False, number, node.meta["val"]
        for number, fake in results.items():
            is_whole = fake.untyped_storage().nbytes() == fake.numel() * fake.element_size()
            if statically_known_true(is_whole) and dense_order(fake) is not None:
                bases.setdefault(_storage_of(fake), (True, number, fake))
        views = []
        for place, fake in results.items():
            is_result, number, base = bases.get(_storage_of(fake), (True, place, fake))
            if (is_result, number) != (True, place) and fake.dtype == base.dtype:
                offset = fake.storage_offset() - base.storage_offset()
                views.append((place, is_result, number, fake.shape, fake.stride(), offset))

        def arrange(tensors: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
            arranged = list(outputs)
            for place, is_result, number, shape, strides, offset in views:
                base = (outputs if is_result else tensors)[number].detach()
                arranged[place] = base.as_strided(shape, strides, base.storage_offset() + offset)
            return arranged

        return arrange if views else None


def _is_tracked_leaf(tensor: torch.Tensor) -> bool:
    return tensor.requires_grad and tensor.is_leaf


def _storage_of(fake: torch.Tensor) -> StorageWeakRef:
    return StorageWeakRef(fake.untyped_storage())
