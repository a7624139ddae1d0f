"""Walks an FX graph of ATen ops, and builds the same in pb."""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

from pb._library import Code, Error, unsupported
from pb._types import type_name
from pb.frontends import located, refuse_unsupported, user_line
from pb.frontends.complex_numbers import Complex
from pb.frontends.executable import CallGraph
from pb.frontends.table import Table
from pb.graph import Graph
from pb.value import Value

from .call import ATEN, COMPLEX, Call, apply_rule, bodies_of
from .complex import TYPES, constant, involves_complex, is_complex
from .control import CONTROL
from .numbers import ON_NUMBERS, Symbols, as_value, expression_of, on_numbers, read_if_size


def row_of(target: Any, table: Table = ATEN) -> Callable[..., Any] | None:
    if isinstance(target, torch._ops.HigherOrderOperator) and table is ATEN:
        return CONTROL.get(target.name())
    if not isinstance(target, torch._ops.OpOverload):
        return None
    overload = str(target).removeprefix("aten.")
    return table.get(overload) or table.get(overload.rpartition(".")[0])


def _row_for(node: Node) -> Callable[..., Any] | None:
    return row_of(node.target, COMPLEX if involves_complex(node) else ATEN)


def _line_of(node: Node) -> str:
    if line := node.meta.get("custom", {}).get("line"):
        return str(line)
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    return user_line((path, int(line)) for path, line in frames)


def _name_of(node: Node) -> str:
    """An op that changes its arguments, or has effects, is an argument of a wrapper."""
    return str(next((x for x in node.args if isinstance(x, torch._ops.OpOverload)), node.target))


# The ops whose first tensor must have one of some types.
_FLOATS = {torch.float16, torch.bfloat16, torch.float32, torch.float64}
_ONLY_TYPES = {
    **{f"aten.{name}": _FLOATS for name in ("convolution", "avg_pool2d", "avg_pool3d")},
    "torchvision.nms": {torch.float32},
}


def unsupported_uses(module: GraphModule, node: Node) -> Iterator[tuple[str, str]]:
    """What pb lacks for a node, or for its branches and bodies, each with the user's line."""
    if node.op != "call_function":
        return
    if not (node.target is operator.getitem or node.target in ON_NUMBERS or _row_for(node)):
        kind = ", of complex numbers" if involves_complex(node) else ""
        yield f"{_name_of(node)}{kind}", _line_of(node)
        return
    if types := _ONLY_TYPES.get(str(node.target).rpartition(".")[0]):
        dtype = node.all_input_nodes[0].meta["val"].dtype
        if dtype not in types and not dtype.is_complex:
            yield f"{node.target}, of {dtype}", _line_of(node)
    for fake in tree_leaves([each.meta.get("val") for each in (node, *node.all_input_nodes)]):
        if isinstance(fake, torch.Tensor) and (
            fake.layout != torch.strided or (fake.is_complex() and fake.dtype not in TYPES)
        ):
            yield f"{node.target}, of {fake.dtype} and {fake.layout}", _line_of(node)
    for body in bodies_of(module, node):
        yield from (use for inner in body.graph.nodes for use in unsupported_uses(body, inner))


def check_supported(module: GraphModule) -> None:
    uses = (use for node in module.graph.nodes for use in unsupported_uses(module, node))
    remedy = "With the option fallback=True, torch.compile leaves such ops to PyTorch"
    refuse_unsupported("PyTorch", uses, remedy)


def _fixed_size(size: Any) -> int | None:
    """PyTorch broadcasts and squeezes a symbolic size that its guards hold at 1."""
    if expression_of(size) is None:
        return int(size)
    return 1 if size.node.hint == 1 and statically_known_true(size == 1) else None


def _conformed(result: Any, fake: Any) -> Any:
    """A translation may give further results, in a wider type, and leave a fixed size symbolic."""
    if isinstance(result, list) and isinstance(fake, torch.Tensor):
        result = result[0]
    if isinstance(result, list | tuple):
        return [_conformed(*pair) for pair in zip(result, fake, strict=False)]
    if isinstance(result, Complex):
        return result.astype(fake.dtype.to_real()).each(lambda part: _conformed(part, fake))
    if not (isinstance(result, Value) and isinstance(fake, torch.Tensor)):
        return result
    pairs = list(zip(result.shape, map(_fixed_size, fake.shape), strict=False))
    if result.rank != fake.ndim or any(isinstance(a, int) and b not in (a, None) for a, b in pairs):
        message = f"internal error: the result is {result}, but PyTorch's is {list(fake.shape)}"
        raise Error(message, Code.INTERNAL)
    shape = tuple(ours if theirs is None else theirs for ours, theirs in pairs)
    result = result if shape == result.shape else result.reshape(shape)
    return result.astype(type_name(fake.dtype.to_real()))


def _on_numbers(call: Call, numbers: Sequence[Any]) -> Any:
    """An artifact cannot be compiled for each value of a size such as int(0.6 * height)."""
    number = on_numbers(call.graph, call.node.target, numbers)
    if not isinstance(number, Value) or isinstance(call.graph, CallGraph):
        return number
    size = read_if_size(call.node, number)
    if size is not number:
        call.symbols.setdefault(expression_of(call.result), size)
    return size


def _apply(call: Call, positional: Any, named: Any) -> Any:
    node, graph, fake = call.node, call.graph, call.node.meta.get("val")
    if node.target is operator.getitem:
        results, number = positional
        if number >= len(results) or results[number] is NotImplemented:
            raise unsupported(f"result {number} of {node.args[0].target} is not supported")
        return results[number]
    row = _row_for(node)
    if row is None:
        return _on_numbers(call, positional)
    if isinstance(node.target, torch._ops.OpOverload):
        return _conformed(apply_rule(row, node.target, [call], *positional, **named), fake)
    if named:
        raise unsupported(f"{node.target} with {', '.join(named)} is not supported")

    def build(body: GraphModule, arguments: Sequence[Any]) -> list[Value]:
        results = translate(graph, body, arguments, Symbols(graph, call.symbols))
        return [as_value(graph, result) for result in results]

    return _conformed(row(call, build, *positional), fake)


def _label_of(node: Node) -> str:
    stack = list((node.meta.get("nn_module_stack") or {}).values())
    path = re.sub(r"^reached\.\d+\.?|^L\['\w+'\]\.?", "", stack[-1][0]) if stack else ""
    return f"{path}/{node.name}" if path else str(node.name)


def translate(
    graph: Graph, module: GraphModule, arguments: Sequence[Any], symbols: Symbols | None = None
) -> list[Any]:
    """A complex argument may be given as pairs. A complex result is a Complex."""
    symbols = Symbols(graph) if symbols is None else symbols
    values = dict(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
    for node, value in values.items():
        if isinstance(value, Value) and is_complex(node.meta.get("val")):
            values[node] = Complex.of_pairs(value)
        symbols.learn(node.meta.get("val"), values[node])
    for node in module.graph.nodes:
        if node.op == "get_attr":
            item = operator.attrgetter(node.target)(module)
            values[node] = constant(graph, item) if isinstance(item, torch.Tensor) else item
        elif node.op == "call_function":
            graph.label(_label_of(node))
            given = torch.fx.map_arg((node.args, node.kwargs), values.__getitem__)
            try:
                values[node] = _apply(Call(symbols, values, node), *given)
            except Error as error:
                raise located(error, str(node.target), _line_of(node)) from None
            symbols.learn(node.meta.get("val"), values[node])
    results = torch.fx.map_arg(module.graph.output_node().args[0], values.__getitem__)
    return list(results) if isinstance(results, list | tuple) else [results]
