"""Walks the graph of a concrete function, and builds the same in pb."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from pb._library import Error
from pb.frontends import located, refuse_unsupported
from pb.frontends.complex_numbers import Complex
from pb.frontends.table import Table, check_shape
from pb.graph import Graph
from pb.value import Value

from . import (  # noqa: F401  # for their rules
    arithmetic,
    assertions,
    complex,
    control,
    diagonals,
    gradients,
    images,
    indexing,
    layers,
    linalg,
    lists,
    random,
    shapes,
    special,
    variables,
)
from .call import COMPLEX, OPS, Call, line_of
from .functions import called_by, function_named


def _read_by(op: Any) -> Sequence[Any]:
    """An assertion's further inputs only word its message."""
    return [op.inputs[0]] if op.type == "Assert" else list(op.inputs)


def _needed(function: Any) -> list[Any]:
    """The ops on which a result or an effect depends. TensorFlow runs no others either."""
    waiting = [x.op for x in function.outputs] + list(function.control_outputs)
    waiting += [op for op in function.get_operations() if op.op_def.is_stateful]
    names = set()
    while waiting:
        op = waiting.pop()
        if op.name not in names:
            names.add(op.name)
            waiting += [*(x.op for x in _read_by(op)), *op.control_inputs]
    names -= {x.op.name for x in function.inputs}
    ordered: dict[str, Any] = {}

    def place(op: Any) -> None:
        """A gradient gives an earlier loop further inputs, which must come before it."""
        if op.name in names and op.name not in ordered:
            for x in _read_by(op):
                place(x.op)
            ordered[op.name] = op

    for op in function.get_operations():
        place(op)
    return list(ordered.values())


def _table_for(op: Any) -> Table:
    return COMPLEX if any(x.dtype.is_complex for x in (*_read_by(op), *op.outputs)) else OPS


def _unsupported_uses(function: Any) -> Iterator[tuple[str, str]]:
    for op in _needed(function):
        if op.type not in (table := _table_for(op)):
            yield op.type + (", of complex numbers" if table is COMPLEX else ""), line_of(op)
        for inner in called_by(op):
            yield from _unsupported_uses(inner)


def check_supported(function: Any) -> None:
    refuse_unsupported("TensorFlow", _unsupported_uses(function))


def _plain(attribute: Any) -> Any:
    """An AttrValue as Python's data. A function is its name."""

    def convert(kind: str, given: Any) -> Any:
        if kind == "s":
            return given.decode(errors="replace")
        return given.name if kind == "func" else given

    if (kind := attribute.WhichOneof("value")) != "list":
        return kind and convert(kind, getattr(attribute, kind))
    return [convert(field.name, x) for field, items in attribute.list.ListFields() for x in items]


def _attributes(op: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that are given, and the defaults.

    Left out are the types and counts of inputs and results, which those have themselves, and the
    notes for TensorFlow's optimiser, which are no part of the op's definition.
    """
    definition, given = op.op_def, op.node_def.attr
    arguments = [*definition.input_arg, *definition.output_arg]
    implied = {name for x in arguments for name in (x.type_attr, x.number_attr, x.type_list_attr)}
    declared = [x for x in definition.attr if x.name not in implied]
    return (
        {x.name: _plain(given[x.name]) for x in declared if x.name in given},
        {x.name: _plain(x.default_value) for x in declared if x.HasField("default_value")},
    )


def _build(call: Call, inputs: Sequence[Any]) -> list[Any]:
    op, table = call.op, _table_for(call.op)
    made = table.apply(table[op.type], op.type, (call, *inputs), *_attributes(op))
    results = made if isinstance(made, list) else [made]
    for number, (result, tensor) in enumerate(zip(results, op.outputs, strict=False)):
        if isinstance(result, Value | Complex):
            typed = results[number] = result.astype(tensor.dtype.real_dtype)
            if tensor.shape.rank is not None:
                check_shape(
                    typed.real if isinstance(typed, Complex) else typed, tensor.shape.as_list()
                )
    return results


def apply(
    graph: Graph, function: Any, arguments: Sequence[Any], is_trial: bool = False
) -> list[Any]:
    """Ops are in the order of the user's program, which is right for variables too."""
    known = {x.name: given for x, given in zip(function.inputs, arguments, strict=True)}
    callee = functools.cache(functools.partial(function_named, function))
    random_keys: dict[tuple[int, int], Value] = {}

    def build_function(name: str, given: Sequence[Any], is_trial: bool) -> list[Any]:
        return apply(graph, callee(name), given, is_trial)

    for op in _needed(function):
        graph.label(op.name)
        try:
            inputs = [known[x.name] for x in _read_by(op)]
            results = _build(Call(graph, op, build_function, is_trial, random_keys), inputs)
        except Error as error:
            raise located(error, op.type, line_of(op)) from None
        known.update((x.name, value) for x, value in zip(op.outputs, results, strict=False))
    return [known[x.name] for x in function.outputs]
