"""Walks an FX graph of ATen ops, and builds the same in pb."""

import functools
import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.fx import GraphModule, Node

from ... import ops
from ..._arrays import Order, memory_order
from ..._library import Error, unsupported
from ..._types import type_name
from ...graph import Graph
from ...value import Value
from .. import located, refuse_unsupported, user_line
from . import elementwise, gradients, indexing, layers, recurrent, reductions, shapes
from .call import ATEN, Call, as_value

__all__ = ["as_value", "elementwise", "indexing", "layers", "recurrent", "reductions", "shapes"]

# Beyond core ATen's own, PyTorch breaks these down to ops that the table has.
_DECOMPOSED = [
    "_adaptive_avg_pool2d",
    "_batch_norm_no_update",
    "_batch_norm_with_update_functional",
    "_native_batch_norm_legit",
    "_native_batch_norm_legit_functional",
    "_softmax_backward_data",
    "_log_softmax_backward_data",
    "batch_norm_backward",
    "diagonal_scatter",
    "embedding_dense_backward",
    "linalg_vector_norm",
    "native_batch_norm",
    "native_batch_norm_backward",
    "native_group_norm_backward",
    "native_layer_norm_backward",
    "reflection_pad2d_backward",
    "upsample_nearest2d_backward",
]

# ---- Symbolic numbers ----

_OPERATORS = "add sub mul neg floordiv mod pow eq ne lt le gt ge and_ or_"
_ON_NUMBERS: dict[Callable[..., Any], Callable[..., Value]] = {
    **{getattr(operator, name): getattr(operator, name) for name in _OPERATORS.split()},
    operator.truediv: lambda a, b: a.astype("f64") / b.astype("f64"),
    torch.sym_max: ops.max,
    torch.sym_min: ops.min,
    torch.sym_not: operator.invert,
    torch.sym_float: lambda x: x.astype("f64"),
    torch.sym_int: lambda x: x.astype("i64"),
    torch._sym_sqrt: lambda x: ops.sqrt(x.astype("f64")),
    math.trunc: lambda x: x.astype("i64"),
    math.floor: lambda x: ops.floor(x.astype("f64")).astype("i64"),
    math.ceil: lambda x: ops.ceil(x.astype("f64")).astype("i64"),
}


def _on_numbers(graph: Graph, function: Callable[..., Any], numbers: Sequence[Any]) -> Any:
    if all(isinstance(number, int | float) for number in numbers):
        return function(*numbers)
    values = [as_value(graph, number) for number in numbers]
    if len({value.type for value in values}) > 1:
        type = "f64" if any("f" in value.type for value in values) else "i64"
        values = [value.astype(type) for value in values]
    result = _ON_NUMBERS[function](*values)
    known = result.known() if result.type == "i64" else None
    return known[0] if known else result


# ---- Control flow ----


def _cond(call: Call, condition: Any, then: Any, otherwise: Any, operands: Sequence[Any]) -> Any:
    graph = call.graph

    def branch(module: GraphModule) -> Callable[[], list[Value]]:
        return lambda: [as_value(graph, x) for x in translate(graph, module, operands)]

    count = len(then.graph.output_node().args[0])
    return graph.if_else(call.cast(condition, "bool"), branch(then), branch(otherwise), count)


def _while_loop(call: Call, condition: Any, body: Any, initial: Any, others: Any) -> Any:
    graph = call.graph

    def apply(module: GraphModule, *carried: Value) -> list[Value]:
        return [as_value(graph, x) for x in translate(graph, module, [*carried, *others])]

    return graph.while_loop(
        lambda *carried: apply(condition, *carried)[0],
        functools.partial(apply, body),
        [as_value(graph, x) for x in initial],
    )


def _scan(call: Call, body: Any, initial: Any, sequences: Any, others: Any) -> Any:
    graph, length = call.graph, sequences[0].shape[0]

    def step(carried: Sequence[Value], rows: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        results = translate(graph, body, [*carried, *rows, *others])
        return results[: len(initial)], results[len(initial) :]

    rows = step(initial, [graph.full(x.shape[1:], 0, x.type) for x in sequences])[1]  # for shapes
    stacks = [graph.full([length, *row.shape], 0, row.type) for row in rows]
    carried, filled = graph.scan(length, step, initial, sequences, stacks)
    return [*carried, *filled]


_CONTROL: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "scan": _scan,
    "map_impl": lambda call, body, sequences, others: _scan(call, body, [], sequences, others),
}

# ---- The walk ----


def _row_of(target: Any) -> Callable[..., Any] | None:
    if isinstance(target, torch._ops.HigherOrderOperator):
        return _CONTROL.get(target.name())
    if not isinstance(target, torch._ops.OpOverload):
        return None
    overload = str(target).removeprefix("aten.")
    return ATEN.get(overload) or ATEN.get(overload.rpartition(".")[0])


def _line_of(node: Node) -> str:
    if line := node.meta.get("custom", {}).get("line"):
        return str(line)
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    return user_line((path, int(line)) for path, line in frames)


def _unsupported_uses(module: GraphModule) -> Iterator[tuple[str, str]]:
    for part in module.modules():
        for node in part.graph.nodes if isinstance(part, GraphModule) else ():
            is_builtin = node.target is operator.getitem or node.target in _ON_NUMBERS
            if node.op == "call_function" and not (is_builtin or _row_of(node.target)):
                yield str(node.target), _line_of(node)


def check_supported(module: GraphModule) -> None:
    refuse_unsupported("PyTorch", _unsupported_uses(module))


def _in_schema_order(target: Any, positional: Sequence[Any], named: Any) -> list[Any]:
    rest = target._schema.arguments[len(positional) :]
    return [*positional, *(named.get(each.name, each.default_value) for each in rest)]


def _conformed(result: Any, fake: Any) -> Any:
    """A translation may leave its result in a wider type."""
    if isinstance(result, list | tuple):
        return [_conformed(*pair) for pair in zip(result, fake, strict=False)]
    is_tensor = isinstance(result, Value) and isinstance(fake, torch.Tensor)
    return result.astype(type_name(fake.dtype)) if is_tensor else result


def _apply(graph: Graph, node: Node, positional: Any, named: Any) -> Any:
    target = node.target
    if target is operator.getitem:
        if positional[1] >= len(positional[0]):
            raise unsupported(f"result {positional[1]} of {node.args[0].target} is not supported")
        return positional[0][positional[1]]
    row = _row_of(target)
    if row is None:
        return _on_numbers(graph, target, positional)
    if isinstance(target, torch._ops.OpOverload):
        positional = _in_schema_order(target, positional, named)
    return _conformed(row(Call(graph, node), *positional), node.meta.get("val"))


def _label_of(node: Node) -> str:
    stack = list((node.meta.get("nn_module_stack") or {}).values())
    path = re.sub(r"^reached\.\d+\.?|^L\['self'\]\.?", "", stack[-1][0]) if stack else ""
    return f"{path}/{node.name}" if path else str(node.name)


def translate(graph: Graph, module: GraphModule, arguments: Sequence[Any]) -> list[Any]:
    known: dict[Node, Any] = dict(
        zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True)
    )
    for node in module.graph.nodes:
        if node.op == "get_attr":
            item = operator.attrgetter(node.target)(module)
            known[node] = graph.constant(item) if isinstance(item, torch.Tensor) else item
        elif node.op == "call_function":
            graph.label(_label_of(node))
            given = torch.fx.map_arg((node.args, node.kwargs), known.__getitem__)
            try:
                known[node] = _apply(graph, node, *given)
            except Error as error:
                raise located(error, str(node.target), _line_of(node)) from None
    results = torch.fx.map_arg(module.graph.output_node().args[0], known.__getitem__)
    return list(results) if isinstance(results, list | tuple) else [results]


def order_of(fake: Any) -> Order:
    """How PyTorch would lay a result out, where that is dense but not row-major."""
    if not isinstance(fake, torch.Tensor):
        return None
    numbers = [
        n.node.hint if isinstance(n, torch.SymInt) else n for n in fake.shape + fake.stride()
    ]
    if None in numbers:
        return None
    order = memory_order(numbers[: fake.ndim], numbers[fake.ndim :])
    return order if order and list(order) != sorted(order) else None


# ---- What PyTorch breaks down before pb sees it ----


def _without_rows(table: Any) -> dict[Any, Any]:
    return {op: rule for op, rule in table.items() if not _row_of(op)}


@functools.cache
def autograd_decompositions() -> dict[Any, Any]:
    extra = get_decompositions([getattr(torch.ops.aten, name) for name in _DECOMPOSED])
    return _without_rows({**core_aten_decompositions(), **extra}) | gradients.DECOMPOSITIONS


def export_decompositions() -> dict[Any, Any]:
    return _without_rows(torch.export.default_decompositions()) | autograd_decompositions()


ATEN["sym_size"] = lambda call, x, axis: x.shape[axis]
ATEN["sym_numel"] = lambda call, x: math.prod(x.shape)
ATEN["_local_scalar_dense"] = lambda call, x: (x.known() or [x.reshape(())])[0]
