"""The option `fallback`: PyTorch runs the ops that pb lacks, and pb what lies between them."""

import itertools
import operator
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import Graph, GraphModule, Node

from pb.frontends.torch.rules.numbers import expression_of
from pb.frontends.torch.rules.translation import unsupported_uses

from .compiled import CompiledGraph

# Compiles a pure graph, given the places of its frozen inputs. The result takes a list.
Compile = Callable[[GraphModule, Collection[int]], CompiledGraph]

_announced: set[str] = set()


def _announce(names: Collection[str]) -> None:
    if new := sorted(set(names) - _announced):
        _announced.update(new)
        message = f"pb leaves these ops to PyTorch: {'; '.join(new)}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)


def _with_results(nodes: Sequence[Node]) -> list[Node]:
    """The calls in order, each followed by the nodes that pick from its results."""

    def with_picks(node: Node) -> list[Node]:
        picks = (user for user in node.users if user.target is operator.getitem)
        return [node, *itertools.chain.from_iterable(map(with_picks, picks))]

    calls = (x for x in nodes if x.op == "call_function" and x.target is not operator.getitem)
    return [each for call in calls for each in with_picks(call)]


def _is_symbol(node: Node) -> bool:
    return getattr(expression_of(node.meta.get("val")), "is_Symbol", False)


def _extracted(
    module: GraphModule, nodes: Sequence[Node], symbols: Sequence[Node]
) -> tuple[GraphModule, list[Node], list[Node]]:
    """A run of nodes as a graph, its inputs and its results. Its sizes may use any of `symbols`."""
    inside, graph = set(nodes), Graph()
    read = dict.fromkeys(x for node in nodes for x in node.all_input_nodes if x not in inside)
    inputs = list(dict.fromkeys([*symbols, *(x for x in read if x.op != "get_attr")]))
    copies = {node: graph.placeholder(node.name) for node in inputs}
    for node, placeholder in copies.items():
        placeholder.meta = dict(node.meta)
    for node in *(x for x in read if x.op == "get_attr"), *nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    results = [node for node in nodes if not inside.issuperset(node.users)]
    graph.output([copies[node] for node in results])
    return GraphModule(module, graph), inputs, results


def in_parts(
    module: GraphModule, compile: Compile, frozen: Collection[int]
) -> Callable[[list[Any]], Any] | None:
    """What runs a pure graph on a list of inputs, or None if pb lacks none of its ops."""
    lacking = {node: list(unsupported_uses(module, node)) for node in module.graph.nodes}
    if not any(lacking.values()):
        return None
    _announce([name for uses in lacking.values() for name, _ in uses])

    def is_left(node: Node) -> bool:
        return is_left(node.args[0]) if node.target is operator.getitem else bool(lacking[node])

    graph, placeholders = Graph(), module.graph.find_nodes(op="placeholder")
    weights = {placeholders[place] for place in frozen}
    leaves = [*placeholders, *module.graph.find_nodes(op="get_attr")]
    copies = {node: graph.node_copy(node) for node in leaves}
    for is_pytorchs, run in itertools.groupby(_with_results(module.graph.nodes), is_left):
        if is_pytorchs:
            for node in run:
                copies[node] = graph.node_copy(node, copies.__getitem__)
            continue
        part, inputs, results = _extracted(module, list(run), [*filter(_is_symbol, copies)])
        compiled = compile(part, {i for i, node in enumerate(inputs) if node in weights})
        outputs = graph.call_function(compiled.__call__, ([copies[node] for node in inputs],))
        for place, node in enumerate(results):
            copies[node] = graph.call_function(operator.getitem, (outputs, place))
    graph.node_copy(module.graph.output_node(), copies.__getitem__)
    return make_boxed_func(GraphModule(module, graph).forward)
