"""Questions about the graphs of TensorFlow's functions: what they call, and what they change."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import function_def_to_graph

from pb._library import Error

_READERS = {"ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape"}
_IDENTITIES = {"Identity", "IdentityN"}
_LOOPS = {"While", "StatelessWhile"}


def function_named(owner: Any, name: str) -> Any:
    """The graph that a function was traced into has the user's lines. A loaded one is rebuilt."""
    found = None
    while owner is not None and not (found := owner._get_function(name)):
        owner = getattr(owner, "outer_graph", None)
    if found is None:
        raise Error(f"the function '{name}' is missing")
    return getattr(found, "graph", None) or function_def_to_graph.function_def_to_graph(
        found.cached_definition
    )


def called_by(op: Any) -> Iterator[Any]:
    for attribute in op.node_def.attr.values():
        for function in [attribute.func, *attribute.list.func]:
            if function.name:
                yield function_named(op.graph, function.name)


def origin_of(tensor: Any) -> Any:
    """The tensor that it is a copy of. A loop hands a variable on as it is."""
    while tensor.op.type in _IDENTITIES or (
        tensor.op.type in _LOOPS and tensor.dtype == tf.resource
    ):
        tensor = tensor.op.inputs[tensor.value_index]
    return tensor


def input_number(function: Any, tensor: Any) -> int | None:
    """Which of the function's inputs it is a copy of."""
    name = origin_of(tensor).name
    return next((i for i, given in enumerate(function.inputs) if given.name == name), None)


def assigned_by(op: Any) -> set[int]:
    """The numbers of the op's inputs that are variables which it may assign to."""
    handles = {number for number, x in enumerate(op.inputs) if x.dtype == tf.resource}
    if not handles or op.type in _READERS | _IDENTITIES:
        return set()
    functions = list(called_by(op))
    # A branch has its condition before the inputs of its functions.
    inner = (i + len(op.inputs) - len(f.inputs) for f in functions for i in assigned_inputs(f))
    return set(inner) if functions else handles


def assigned_inputs(function: Any) -> set[int]:
    """The same for a function."""
    operations = function.get_operations()
    names = {origin_of(op.inputs[i]).name for op in operations for i in assigned_by(op)}
    return {number for number, tensor in enumerate(function.inputs) if tensor.name in names}


def changed_by_turn(body: Any) -> set[int]:
    """The numbers of the inputs of a loop's body that it does not hand on as they are."""
    pairs = enumerate(zip(body.inputs, body.outputs, strict=True))
    return {number for number, (old, new) in pairs if origin_of(new).name != old.name}


def comparisons_in(condition: Any) -> Iterator[Any]:
    """The ops `a < b` and `a <= b` that hold wherever the condition does."""
    op = origin_of(condition).op
    if op.type in ("Less", "LessEqual"):
        yield op
    for part in op.inputs if op.type == "LogicalAnd" else ():
        yield from comparisons_in(part)
