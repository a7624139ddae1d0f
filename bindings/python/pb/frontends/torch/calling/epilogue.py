"""Parts a graph into what pb computes, and what PyTorch then makes of that at no cost.

AOTAutograd reads the strides and the offset of a result, and callers rely on its aliases. So pb
computes only tensors that own their memory. The epilogue takes the views of those and of the
inputs, and works out the numbers that follow from the inputs' sizes.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, Proxy

from pb.frontends.torch.rules.call import all_nodes, bodies_of
from pb.frontends.torch.rules.changes import mark_changes
from pb.frontends.torch.rules.numbers import evaluate, expression_of, is_number
from pb.frontends.torch.rules.storage import dense_order, is_view


def _restrided(x: Tensor, strides: Sequence[int]) -> Tensor:
    """The strides differ at most along axes of size 1. Autograd must not take this for a view."""
    return x.as_strided(x.shape, strides).detach()


def _from_pairs(pairs: Tensor) -> Tensor:
    """Only an empty tensor's strides can be odd."""
    return torch.view_as_complex(pairs if pairs.numel() else pairs.new_empty(pairs.shape)).detach()


def _spread_out(x: Tensor, strides: Sequence[int], offset: int) -> Tensor:
    """A trace may give strides under which different elements would share memory."""
    reach = 0
    for step, size in sorted(zip(strides, x.shape, strict=True)):
        if size > 1 and step <= reach:
            return x
        reach += max(size - 1, 0) * step
    return x.new_empty(offset + reach + 1).as_strided(x.shape, strides, offset).copy_(x).detach()


class _Builder:
    def __init__(self, module: GraphModule) -> None:
        self.graph = torch.fx.Graph()
        tracer = torch.fx.proxy.GraphAppendingTracer(self.graph)
        self.inputs, self._results = (
            Proxy(self.graph.placeholder(name), tracer) for name in ("inputs", "results")
        )
        self.computed: list[Node] = []
        self._made: dict[Node, Any] = {}
        self._places = {x: i for i, x in enumerate(module.graph.find_nodes(op="placeholder"))}
        self._symbols: dict[Any, tuple[Node, int | None]] = {}
        for node in self._places:
            fake = node.meta.get("val")
            numbers = enumerate(fake.shape) if isinstance(fake, Tensor) else [(None, fake)]
            for axis, number in numbers:
                self._symbols.setdefault(expression_of(number), (node, axis))
        self._viewed = {x.args[0] for x in module.graph.nodes if is_view(x)}

    def _number(self, number: Any) -> Any:
        """None if it depends on data."""
        expression = expression_of(number)
        if expression is None:
            return number.node.pytype(number.node.expr) if hasattr(number, "node") else number
        if not expression.free_symbols <= self._symbols.keys():
            return None
        bindings = {}
        for symbol in expression.free_symbols:
            node, axis = self._symbols[symbol]
            given = self.inputs[self._places[node]]
            bindings[symbol] = given if axis is None else given.size(axis)
        return evaluate(expression, bindings, lambda function, given: self._call(function, *given))

    def _call(self, function: Callable[..., Any], *arguments: Any, **named: Any) -> Proxy:
        return self.inputs.tracer.create_proxy("call_function", function, arguments, named)

    def _laid_out(self, result: Proxy, node: Node) -> Proxy:
        fake = node.meta["val"]
        if fake.is_complex():
            result = self._call(_from_pairs, result)
        strides = [self._number(stride) for stride in fake.stride()]
        offset = self._number(fake.storage_offset()) if node in self._viewed else 0
        if any(number is None for number in (*strides, offset)):
            return result.detach()
        if dense_order(fake) is None or not (isinstance(offset, int) and offset == 0):
            return self._call(_spread_out, result, strides, offset)
        row_major = [math.prod(fake.shape[axis + 1 :]) for axis in range(fake.ndim)]
        if list(map(str, fake.stride())) == list(map(str, row_major)):
            return result
        return self._call(_restrided, result, strides)

    def _view(self, node: Node, viewed: Proxy) -> Proxy:
        positional, named = torch.fx.map_arg((node.args[1:], node.kwargs), self.value_of)
        return self._call(node.target, viewed, *positional, **named)

    def view_of_input(self, node: Node, contents: Node, place: int) -> Proxy:
        """A view of an input's new contents, as that of the input, whose layout may be another."""
        if node is contents or not is_view(node):
            return self.inputs[place]
        return self._view(node, self.view_of_input(node.args[0], contents, place))

    def _make(self, node: Node) -> Any:
        if node in self._places:
            return self.inputs[self._places[node]]
        if is_view(node):
            return self._view(node, self.value_of(node.args[0]))
        if is_number(node) and (number := self._number(node.meta["val"])) is not None:
            return number
        result = self._results[len(self.computed)]
        self.computed.append(node)
        return result.item() if is_number(node) else self._laid_out(result, node)

    def value_of(self, node: Node) -> Any:
        if node not in self._made:
            self._made[node] = self._make(node)
        return self._made[node]


def _is_assertion(node: Node) -> bool:
    name = str(node.target)
    return node.op == "call_function" and ("assert" in name or "sym_constrain" in name)


def _has_assertion(module: GraphModule, node: Node) -> bool:
    """Its own, or in a branch or a loop's body."""
    inner = (x for body in bodies_of(module, node) for x in all_nodes(body))
    return _is_assertion(node) or any(map(_is_assertion, inner))


def _computing(module: GraphModule, results: Sequence[Node]) -> GraphModule:
    needed = set(results)
    for node in reversed(module.graph.nodes):
        if node in needed or node.op == "placeholder" or _has_assertion(module, node):
            needed.update([node, *node.all_input_nodes])
    graph = torch.fx.Graph()
    copies: dict[Node, Node] = {}
    for node in filter(needed.__contains__, module.graph.nodes):
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output([copies[node] for node in results])
    return GraphModule(module, graph)


def _views_of_changed_inputs(metadata: Any) -> Iterator[tuple[int, int, int]]:
    """The place of each among the results, that of the input's new contents, and the input's."""
    changed = list(metadata.mutated_inp_runtime_indices)
    for place, output in enumerate(metadata.output_info, len(changed)):
        if output.output_type.name in ("alias_of_input", "is_input") and output.base_idx in changed:
            yield place, changed.index(output.base_idx), output.base_idx


def _changed_in_place(metadata: Any, is_inference: bool) -> Iterator[tuple[int, int]]:
    """The place of an input's new contents among the results, and that of the input, if pb can
    write them. AOTAutograd then copies the input to itself, which only counts up its version."""
    for place, source in enumerate(metadata.mutated_inp_runtime_indices):
        known = metadata.input_info[source]
        has_history = known.requires_grad and not is_inference
        if known.mutates_data and not (known.mutates_metadata or has_history):
            yield place, source


def split(
    module: GraphModule, metadata: Any, is_inference: bool
) -> tuple[GraphModule, Callable[..., list[Any]], list[int]]:
    """The computation, of the same inputs; the epilogue, of those and its results; and the inputs
    that the computation's last results must be written to.

    `metadata` is AOTAutograd's for a forward graph, and None for a backward one. `is_inference`
    says that there is no backward one.
    """
    builder, nodes = _Builder(module), module.graph.output_node().args[0]
    pairs = _changed_in_place(metadata, is_inference) if metadata else ()
    changed = {place: i for place, i in pairs if not nodes[place].meta["val"].is_complex()}
    contents_of_changed = [nodes[place] for place in changed]
    mark_changes(contents_of_changed)
    views = {
        place: builder.view_of_input(nodes[place], nodes[contents], source)
        for place, contents, source in (_views_of_changed_inputs(metadata) if metadata else ())
    }
    views |= {place: builder.inputs[source] for place, source in changed.items()}
    results = [
        views[place] if place in views else torch.fx.map_arg(node, builder.value_of)
        for place, node in enumerate(nodes)
    ]
    builder.graph.output([x.node if isinstance(x, Proxy) else x for x in results])
    epilogue = GraphModule(torch.nn.Module(), builder.graph)
    computed = [*builder.computed, *contents_of_changed]
    return _computing(module, computed), epilogue.forward, list(changed.values())
