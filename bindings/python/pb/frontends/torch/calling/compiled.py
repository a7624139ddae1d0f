"""One pure graph of ATen ops, as AOTAutograd calls it: with a list of tensors and numbers.

It is compiled when it is first called, for the layouts that its tensors really have. Where some op
needs to know a symbolic number, such as a window's size, it is compiled for each set of values.
"""

import weakref
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad
from torch.fx import GraphModule

from pb._arrays import Order, View
from pb._library import Code, Error, unsupported
from pb._variants import Variants
from pb.frontends.complex_numbers import Complex
from pb.frontends.executable import CallGraph, Change, Executable
from pb.frontends.torch.capturing.amendments import drop_offset_assertions
from pb.frontends.torch.capturing.factors import raise_if_not_factored
from pb.frontends.torch.rules import translation
from pb.frontends.torch.rules.complex import is_complex
from pb.frontends.torch.rules.numbers import as_value
from pb.frontends.torch.rules.storage import order_of

from . import epilogue
from .aliasing import write_back
from .inputs import AxisRange, Inputs

_ABOUT_THE_GRAPH = Code.INVALID, Code.UNSUPPORTED, Code.LIMIT


class Variant(NamedTuple):
    executable: Executable
    ranges: list[AxisRange]

    def takes(self, tensors: Sequence[Any]) -> bool:
        return all(tensors[place].shape[axis] in sizes for place, axis, sizes in self.ranges)


def new_cache() -> Variants[Variant]:
    return Variants(lambda variant: variant.executable.program)


def _forget(cache: "weakref.ref[Variants[Variant]]", key: Any) -> None:
    if variants := cache():
        variants.drop(key)


def _refuse_tangents(given: Sequence[Any]) -> None:
    tensors = (each for each in given if isinstance(each, torch.Tensor))
    if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
        raise unsupported("pb cannot take a dual tensor: call torch.func.jvp inside the function")


def _order_in_memory(fake: Any) -> Order:
    """A complex result is computed as pairs, which are innermost."""
    order = order_of(fake)
    return (*order, len(order)) if order and is_complex(fake) else order


class CompiledGraph:
    def __init__(
        self,
        module: GraphModule,
        options: Mapping[str, Any],
        variants: Variants[Variant],
        metadata: Any = None,
        is_inference: bool = False,
        frozen: Collection[int] = (),
    ) -> None:
        """`variants` may be shared with other graphs. The next two are as for epilogue.split."""
        self._boxed_call = True  # on the instance, so that Dynamo's wrappers copy it
        drop_offset_assertions(module)
        self._module, self._epilogue, self._changed = epilogue.split(module, metadata, is_inference)
        translation.check_supported(self._module)
        self._options, self._variants, self._frozen = options, variants, frozen
        self._inputs = Inputs(self._module, frozen, self._changed, is_specialized=False)
        graph = self._module.graph
        self._results = [node.meta["val"] for node in graph.output_node().args[0]]
        self._made_count = len(self._results) - len(self._changed)
        self._computes = self._results or any(node.op == "call_function" for node in graph.nodes)
        self._elsewhere = [
            (place, fake.device)
            for place, fake in enumerate(self._results[: self._made_count])
            if isinstance(fake, torch.Tensor) and fake.device != self._inputs.device
        ]

    def _compile(
        self, inputs: Inputs, given: Sequence[Any], tensors: Sequence[Any], views: Sequence[View]
    ) -> Variant:
        graph = CallGraph()
        arguments, ranges = inputs.declare(graph, given, tensors)
        results = translation.translate(graph, self._module, arguments)
        outputs = [x.pairs() if isinstance(x, Complex) else as_value(graph, x) for x in results]
        orders = [_order_in_memory(fake) for fake in self._results[: self._made_count]]
        changes = list(map(Change, inputs.changed_places, outputs[self._made_count :]))
        del outputs[self._made_count :]
        if not self._results:  # it only checks, but a program needs an output
            outputs, orders = [graph.full([0], 0)], [None]
        return Variant(Executable(graph, outputs, orders, views, self._options, changes), ranges)

    def _compute(self, given: Sequence[Any]) -> list[Any]:
        inputs = self._inputs
        tensors, frozen = inputs.tensors(given), inputs.pick_frozen(given)
        views, layouts = inputs.layouts.views(tensors)
        # Models share their graphs, but not their frozen tensors.
        key = (inputs, layouts, *inputs.key_of_numbers(given), *map(id, frozen))
        variant = self._variants.get(key)
        if not variant or (variant.ranges and not variant.takes(tensors)):
            try:
                variant = self._compile(inputs, given, tensors, views)
            except Error as error:
                if not inputs.is_symbolic or error.code not in _ABOUT_THE_GRAPH:
                    raise
                self._inputs = Inputs(
                    self._module, self._frozen, self._changed, is_specialized=True
                )
                return self._compute(given)
            self._variants.add(key, variant)
            for tensor in frozen:
                weakref.finalize(tensor, _forget, weakref.ref(self._variants), key)
        try:
            outputs = variant.executable(tensors, views)
        except BaseException as error:
            # The run may have made changes, which AOTAutograd will not count.
            torch.autograd.graph.increment_version([given[number] for number in self._changed])
            raise_if_not_factored(error)
            raise
        if self._changed:
            for number, place in zip(self._changed, inputs.changed_places, strict=True):
                write_back(given[number], views[place])
        return outputs

    def __call__(self, given: list[Any]) -> list[Any]:
        if forward_ad._current_level >= 0:
            _refuse_tangents(given)
        outputs = self._compute(given) if self._computes else []
        for place, device in self._elsewhere:
            outputs[place] = outputs[place].to(device)
        results = self._epilogue(given, outputs)
        given.clear()
        return results
