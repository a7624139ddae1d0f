"""Walks the graph of a concrete function, and builds the same in pb."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from tensorflow.python.framework import function_def_to_graph

from ..._library import Error
from ...graph import Graph
from .. import located, refuse_unsupported, user_line
from . import arithmetic, control, layers, shapes
from .call import OPS, Call

__all__ = ["arithmetic", "control", "layers", "shapes"]

_ASSIGNMENTS = {"AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"}


def _function(owner: Any, name: str) -> Any:
    """The graph that a function was traced into has the user's lines. A loaded one is rebuilt."""
    found = None
    while owner is not None and not (found := owner._get_function(name)):
        owner = getattr(owner, "outer_graph", None)
    if found is None:
        raise Error(f"the function '{name}' is missing")
    return getattr(found, "graph", None) or function_def_to_graph.function_def_to_graph(
        found.cached_definition
    )


def _called_by(op: Any) -> Iterator[Any]:
    for attribute in op.node_def.attr.values():
        for function in [attribute.func, *attribute.list.func]:
            if function.name:
                yield _function(op.graph, function.name)


def _line_of(op: Any) -> str:
    return user_line((frame.filename, frame.lineno) for frame in op.traceback or ())


def _unsupported_uses(function: Any) -> Iterator[tuple[str, str]]:
    for op in function.get_operations():
        if op.type not in OPS and op.type != "Placeholder":
            yield op.type, _line_of(op)
        for inner in _called_by(op):
            yield from _unsupported_uses(inner)


def check_supported(function: Any) -> None:
    refuse_unsupported("TensorFlow", _unsupported_uses(function))


def assigned_inputs(function: Any) -> set[int]:
    """The numbers of the function's inputs that are variables which it assigns to."""
    assigned = set()
    for op in function.get_operations():
        if op.type in _ASSIGNMENTS:
            assigned.add(op.inputs[0].name)
        elif op.type.endswith("PartitionedCall"):
            assigned.update(op.inputs[i].name for i in assigned_inputs(next(_called_by(op))))
    return {number for number, tensor in enumerate(function.inputs) if tensor.name in assigned}


def apply(graph: Graph, function: Any, arguments: Sequence[Any]) -> list[Any]:
    """Ops are in the order of the user's program, which is right for variables too."""
    known = {x.name: given for x, given in zip(function.inputs, arguments, strict=True)}

    @functools.cache
    def callee(name: str) -> Any:
        return _function(function, name)

    def call_function(name: str, given: Sequence[Any]) -> list[Any]:
        return apply(graph, callee(name), given)

    for op in function.get_operations():
        if op.type == "Placeholder":
            continue
        graph.label(op.name)
        try:
            made = OPS[op.type](Call(graph, op, call_function), *(known[x.name] for x in op.inputs))
        except Error as error:
            raise located(error, op.type, _line_of(op)) from None
        listed = made if isinstance(made, list) else [made]
        known.update((x.name, value) for x, value in zip(op.outputs, listed, strict=False))
    return [known[x.name] for x in function.outputs]
