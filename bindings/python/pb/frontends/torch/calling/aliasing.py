"""Inputs that share memory, or whose place in it matters.

A graph that changes an input, or addresses storage, is right only for inputs that lie as the traced
ones did. Dynamo's guards cover neither an offset nor an overlap that the traced call did not have,
and AOTAutograd misplaces the views that it returns of inputs that overlap. For such inputs the
graph is lowered again, as a function of the one tensor that they are all views of.
"""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.fx import GraphModule, Node

from pb._arrays import View
from pb._library import unsupported
from pb._variants import Variants

from .inputs import picker

Group = tuple[int, ...]  # places among a call's inputs

# An allocator gives the same few addresses again and again.
_MOST_KEPT_ARRANGEMENTS = 64


def _extent(tensor: Tensor) -> tuple[int, int]:
    """The address of its first byte, and the one past its last."""
    pairs = zip(tensor.shape, tensor.stride(), strict=True)
    length = 1 + sum((size - 1) * stride for size, stride in pairs) if tensor.numel() else 0
    return tensor.data_ptr(), tensor.data_ptr() + length * tensor.element_size()


def _overlapping(spans: Sequence[tuple[int, int, int]]) -> Iterator[Group]:
    """The places of those (start, end, place) that overlap others, a group for each chain."""
    groups: list[list[int]] = []
    reach = 0
    for start, end, place in sorted(span for span in spans if span[1] > span[0]):
        if start >= reach:
            groups.append([])
        groups[-1].append(place)
        reach = max(reach, end)
    return (tuple(sorted(group)) for group in groups if len(group) > 1)


def _have_own_storages(tensors: Sequence[Tensor]) -> bool:
    """The usual case, which this tells with no loop in Python."""
    storages = [*map(Tensor.untyped_storage, tensors)]
    starts = [*map(UntypedStorage.data_ptr, storages)]
    ends = sorted(map(operator.add, starts, map(UntypedStorage.nbytes, storages)))
    return all(map(operator.le, ends, sorted(starts)[1:]))


def _sharing(given: Sequence[Any], changed: Collection[int]) -> list[Group]:
    """The groups of tensors in one storage, of which at least one is changed."""
    storages = ((x.untyped_storage(), i) for i, x in enumerate(given) if isinstance(x, Tensor))
    spans = [(x.data_ptr(), x.data_ptr() + x.nbytes(), i) for x, i in storages]
    return sorted(group for group in _overlapping(spans) if any(i in changed for i in group))


def _chains(given: Sequence[Any], group: Group) -> Iterator[Group]:
    return _overlapping([(*_extent(given[i]), i) for i in group])


def write_back(tensor: Tensor, view: View) -> None:
    """Completes a change that a run has made to a tensor's view, which may be of a copy."""
    if view[2] is not tensor and view[0] != tensor.data_ptr():
        tensor.detach().copy_(view[2])


def overlap_test(tensors: Sequence[Tensor]) -> Callable[..., bool]:
    """Tells from the addresses of tensors with these shapes and strides whether any two overlap."""
    lengths = [end - start for start, end in map(_extent, tensors)]

    @functools.lru_cache(_MOST_KEPT_ARRANGEMENTS)
    def any_overlap(*starts: int) -> bool:
        pairs = enumerate(zip(starts, lengths, strict=True))
        return any(_overlapping([(start, start + length, i) for i, (start, length) in pairs]))

    return any_overlap


def refuse_overlaps(tensors: Sequence[Tensor], changed: Collection[int]) -> None:
    chains = (chain for group in _sharing(tensors, changed) for chain in _chains(tensors, group))
    if any(place in changed for place in itertools.chain.from_iterable(chains)):
        raise unsupported("a frozen function cannot change a tensor that overlaps another")


def _entangled(given: Sequence[Any], changed: Collection[int]) -> list[Group]:
    """AOTAutograd keeps tensors of one storage apart if they are contiguous and do not overlap."""
    return [
        group
        for group in _sharing(given, changed)
        if not all(given[i].is_contiguous() for i in group) or any(_chains(given, group))
    ]


def _base_of(tensors: Sequence[Tensor]) -> Tensor:
    first = tensors[0]
    if any(x.dtype != first.dtype or not torch._C._is_alias_of(x, first) for x in tensors):
        raise unsupported("a changed tensor shares memory with one that is not a view like it")
    if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
        base = first if first._base is None else first._base
        if any(x is not base and x._base is not base for x in tensors):
            raise unsupported("a changed tensor shares memory, but not its gradient, with another")
        return base
    length = first.untyped_storage().nbytes() // first.element_size()
    return first.detach().as_strided([length], [1], 0)


def _specialized(module: GraphModule, given: Sequence[Any], groups: Sequence[Group]) -> GraphModule:
    """It takes the tensors that are in no group, and then a base for each group."""
    graph = torch.fx.Graph()
    inputs = module.graph.find_nodes(op="placeholder")
    copies: dict[Node, Any] = dict(zip(inputs, given, strict=True))
    for place in _ungrouped(given, groups):
        copies[inputs[place]] = graph.placeholder(f"input{place}")
    bases = [graph.placeholder(f"base{number}") for number in range(len(groups))]
    for base, group in zip(bases, groups, strict=True):
        for place in group:
            x = given[place]
            layout = tuple(x.shape), x.stride(), x.storage_offset()
            copies[inputs[place]] = graph.call_method("as_strided", (base, *layout))
    for node in module.graph.nodes:
        if node.op != "placeholder":
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].meta = {"stack_trace": node.meta.get("stack_trace")}
    return GraphModule(module, graph)


def _ungrouped(given: Sequence[Any], groups: Sequence[Group]) -> list[int]:
    grouped = set(itertools.chain.from_iterable(groups))
    return [i for i, x in enumerate(given) if isinstance(x, Tensor) and i not in grouped]


def _kind(x: Any) -> Hashable:
    return (x.shape, x.stride(), x.storage_offset()) if isinstance(x, Tensor) else x


def offsets_of(given: Sequence[Any]) -> list[Any]:
    return [x.storage_offset() for x in given if isinstance(x, Tensor)]


@dataclasses.dataclass(eq=False)
class ByArrangement:
    """Calls the general function where it is right, and otherwise one for these very inputs."""

    module: GraphModule
    general: Callable[..., Any] | None
    changed: Collection[int]
    offsets: Sequence[Any] | None  # that `general` needs, if any
    # It is also told which of the call's inputs its first ones are.
    lower: Callable[[GraphModule, Sequence[Tensor], Sequence[int]], Callable[..., Any]]

    def __post_init__(self) -> None:
        # Their programs are in the cache of the graph that they all come from.
        self._others: Variants[Callable[..., Any]] = Variants(lambda function: None)
        self._pick_tensors: Callable[[Sequence[Any]], Sequence[Tensor]] | None = None

    def _may_share(self, given: Sequence[Any]) -> bool:
        if not self._pick_tensors:
            # Most tensors stay where they are, and addresses that come in order are quick to sort.
            places = sorted(_ungrouped(given, ()), key=lambda place: given[place].data_ptr())
            self._pick_tensors = picker(places)
        return not _have_own_storages(self._pick_tensors(given))

    def call(self, *given: Any) -> Any:
        groups = _entangled(given, self.changed) if self.changed and self._may_share(given) else []
        is_placed = self.offsets is None or self.offsets == offsets_of(given)
        if self.general and is_placed and not groups:
            return self.general(*given)
        places = _ungrouped(given, groups)
        bases = [_base_of([given[i] for i in group]) for group in groups]
        tensors = [*(given[i] for i in places), *bases]
        key = (*groups, *map(_kind, [*given, *bases]))
        if not (function := self._others.get(key)):
            function = self.lower(_specialized(self.module, given, groups), tensors, places)
            self._others.add(key, function)
        return function(*tensors)
