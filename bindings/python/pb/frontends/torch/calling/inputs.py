"""How the tensors and numbers that AOTAutograd passes to a graph become a program's inputs.

Symbolic sizes and numbers stay symbolic, unless the graph is specialised on their values.
"""

import operator
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

import sympy
import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from pb._library import unsupported
from pb.frontends.executable import CallGraph
from pb.frontends.torch.rules.complex import as_pairs
from pb.frontends.torch.rules.numbers import expression_of
from pb.value import Size

from .layouts import Layouts

# A symbolic size is compiled for up to this many times its first value, and again beyond that.
_HEADROOM = 16
_LEAST_MAXIMUM = 1024
# A larger integer is taken to be data, such as a seed, and no size.
_LARGEST_SIZE = 2**31


class AxisRange(NamedTuple):
    place: int  # among the program's inputs
    axis: int
    sizes: range


def _most(size: int) -> int:
    return max(_HEADROOM * size, _LEAST_MAXIMUM)


def picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    return operator.itemgetter(*places) if len(places) > 1 else lambda x: [x[i] for i in places]


def _without_shapes(kinds: Sequence[Any]) -> Hashable:
    """Dynamo's guards fix the sizes that are not symbolic."""
    return tuple((type, device, order) for (type, _, device), order, _ in kinds)


def _symbols_in_shapes(module: GraphModule) -> set[Any]:
    fakes = tree_leaves([node.meta.get("val") for node in module.graph.nodes])
    sizes = (size for fake in fakes if isinstance(fake, torch.Tensor) for size in fake.shape)
    return {s for size in sizes for s in getattr(expression_of(size), "free_symbols", ())}


def _holds_a_float(node: Node) -> bool:
    """Dynamo gives one of Python's floats as a tensor on the host."""
    fakes = (user.meta.get("val") for user in node.users)
    return any(isinstance(x, torch.SymFloat) and x.node.hint is not None for x in fakes)


def _sign(number: Any) -> int:
    """Of an integer that can be a size, or the negative of one; 0 for any other number."""
    is_size = number.__class__ is int and abs(number) < _LARGEST_SIZE
    return (-1 if number < 0 else 1) if is_size else 0


def _carrier(number: Any, device: torch.device) -> torch.Tensor:
    """A size comes as that of an empty tensor, so that the host knows it."""
    if _sign(number):
        return torch.empty((abs(number), 0), dtype=torch.uint8, device=device)
    type = torch.float64 if isinstance(number, float) else None
    return torch.full((), number, dtype=type, device=device)


class Inputs:
    """A program takes the live tensors, and then a carrier for each number that is needed and is
    no size of theirs. With neither it takes an empty tensor, since results are made like an input.
    """

    def __init__(
        self,
        module: GraphModule,
        frozen: Collection[int],
        changed: Collection[int],
        is_specialized: bool,
    ) -> None:
        self.is_specialized = is_specialized
        self._nodes = module.graph.find_nodes(op="placeholder")
        fakes = self._fakes = [node.meta.get("val") for node in self._nodes]
        used = {i for i, node in enumerate(self._nodes) if node.users or i in changed}
        tensors = [i for i in sorted(used) if isinstance(fakes[i], torch.Tensor)]
        self._frozen = [i for i in tensors if i in frozen]
        self._live = [i for i in tensors if i not in frozen]
        self._has_complex = any(fakes[i].is_complex() for i in self._live)
        self.changed_places = [self._live.index(i) for i in changed]  # among the program's inputs
        self._floats = [i for i in self._live if _holds_a_float(self._nodes[i])]
        self._numbers = [i for i, fake in enumerate(fakes) if expression_of(fake) is not None]
        traced = (node.meta.get("val") for node in module.graph.nodes)
        self._integers = {expression_of(x) for x in traced if isinstance(x, torch.SymInt)} - {None}

        sizes = {expression_of(size) for i in self._live for size in fakes[i].shape} - {None}
        in_shapes = _symbols_in_shapes(module)
        needed = (i for i in self._numbers if i in used or expression_of(fakes[i]) in in_shapes)
        carried = [i for i in needed if expression_of(fakes[i]) not in sizes]
        self._carried = [] if is_specialized else carried
        self.is_symbolic = not is_specialized and bool(sizes or self._numbers or self._floats)
        self._pick_live, self.pick_frozen = picker(self._live), picker(self._frozen)
        self.layouts = Layouts(_without_shapes if self.is_symbolic else tuple)

        results = (node.meta["val"] for node in module.graph.output_node().args[0])
        placed = (*results, *(fakes[i] for i in tensors))
        devices = [fake.device for fake in placed if isinstance(fake, torch.Tensor)]
        self.device = next((x for x in devices if x.type != "cpu"), torch.device("cpu"))
        # A run that read one of these on the host would have to wait for the GPU.
        self._host_scalars = [
            place
            for place, i in enumerate(self._live)
            if fakes[i].ndim == 0 and fakes[i].device != self.device and not fakes[i].is_complex()
        ]

    def tensors(self, given: Sequence[Any]) -> Sequence[Any]:
        tensors = self._pick_live(given)
        if self._has_complex:
            tensors = [*map(as_pairs, tensors)]
        if self._host_scalars or self._carried:
            tensors = [*tensors, *(_carrier(given[i], self.device) for i in self._carried)]
            for place in self._host_scalars:
                scalar = tensors[place]
                tensors[place] = scalar.new_full((), scalar.item(), device=self.device)
        return tensors or [_carrier(0, self.device)]

    def key_of_numbers(self, given: Sequence[Any]) -> Sequence[Hashable]:
        """What a program depends on, besides the key of its tensors' layouts."""
        if self.is_specialized:
            numbers = [*(given[i] for i in self._numbers), *(given[i].item() for i in self._floats)]
            return [*map(repr, numbers)]
        return [_sign(given[i]) for i in self._carried]

    def _refuse_overflow(self, given: Sequence[Any]) -> None:
        """Python's integers have no limit, and arithmetic on a graph's sizes is not checked."""
        ends = {
            expression_of(self._fakes[i]): sympy.Integer(_sign(given[i]) * _most(abs(given[i])))
            for i in self._carried
            if _sign(given[i])
        }
        for integer in self._integers:
            if integer.free_symbols <= ends.keys() and abs(integer.xreplace(ends)) >= 2**62:
                raise unsupported(f"{integer} may not fit in 64 bits")

    def declare(
        self, graph: CallGraph, given: Sequence[Any], tensors: Sequence[Any]
    ) -> tuple[list[Any], list[AxisRange]]:
        """The graph's arguments, and the sizes that they hold for."""
        dims: dict[Any, Size] = {}
        ranges = []

        def size_at(place: int, axis: int, traced: Any) -> Size:
            size, expression = tensors[place].shape[axis], expression_of(traced)
            if expression is None or self.is_specialized:
                return int(size)
            if expression not in dims:
                sizes = range(min(size, 1), _most(size) + 1)
                ranges.append(AxisRange(place, axis, sizes))
                dims[expression] = graph.dim(str(expression), sizes[0], size, sizes[-1])
            return dims[expression]

        arguments = [None if isinstance(each, torch.Tensor) else each for each in given]
        for place, i in enumerate(self._live):
            shape = [size_at(place, axis, size) for axis, size in enumerate(self._fakes[i].shape)]
            shape += [2] if self._fakes[i].is_complex() else []
            arguments[i] = graph.declare(self._nodes[i].name, tensors[place], shape)
        for i in self._frozen:
            arguments[i] = graph.weight(self._nodes[i].name, as_pairs(given[i]))
        if self.is_specialized:
            for i in self._floats:
                arguments[i] = graph.constant(given[i])
        else:
            for i in self._numbers:
                arguments[i] = dims.get(expression_of(self._fakes[i]))
        for place, i in enumerate(self._carried, len(self._live)):
            shape = [size_at(place, 0, self._fakes[i]), 0] if _sign(given[i]) else []
            carrier = graph.declare(self._nodes[i].name, tensors[place], shape)
            arguments[i] = shape[0] * _sign(given[i]) if shape else carrier
        self._refuse_overflow(given)
        if not (self._live or self._carried):
            graph.declare("device", tensors[0])
        return arguments, ranges
