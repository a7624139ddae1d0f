"""A function for each row of the op table: `ops.conv(x, w, strides=(2, 2))`.

Inputs come in order or by name, and attributes by name. An op gives its first result, unless it
has several that matter or `results=N` asks for a list. A name that Python reserves ends in an
underscore: `ops.and_`. `help` shows each op's inputs and attributes.
"""

import json
import keyword
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._library import Error, fetch_text, lib
from .value import Dim, GraphBase, Value

# Inputs for which a Python integer is an i64, and not of the other inputs' type.
_COUNTING = {
    "degree",
    "indices",
    "starts",
    "lengths",
    "positions",
    "diagonal",
    "labels",
    "most_per_class",
}


def _graph_of(name: str, items: Sequence[Any]) -> GraphBase:
    for item in items:
        for part in item if isinstance(item, list | tuple) else [item]:
            if isinstance(part, Value | Dim):
                return part.graph
    raise Error(f"no input of {name} belongs to a graph; make one with Graph.constant")


def _as_values(graph: GraphBase, items: Sequence[Any], kinds: Sequence[Any]) -> list[Value | None]:
    typed = (
        item
        for item, kind in zip(items, kinds, strict=False)
        if isinstance(item, Value) and kind["name"] != "condition"
    )
    like = next(typed, None)

    def convert(item: Any, kind: Any) -> Value | None:
        if item is None or isinstance(item, Value):
            return item
        if not kind["known"] and kind["name"] not in _COUNTING:
            return graph.constant(item) if like is None else like.operand(item)
        is_list = isinstance(item, list | tuple | range)
        if is_list and all(isinstance(size, int | np.integer | Dim) for size in item):
            return graph.sizes(item)
        return graph.constant(item)

    return [convert(item, kind) for item, kind in zip(items, kinds, strict=False)]


def _result_count(row: Any, items: Sequence[Any], attributes: dict[str, Any]) -> int | None:
    """None for one bare result."""
    if not row["several"]:
        return None
    if not row["results"][0].endswith("..."):
        return len(row["results"])
    if isinstance(items[-1], list | tuple):
        return len(items[-1])
    if "num_outputs" not in attributes:
        raise Error(f"{row['name']} needs a list of sizes, num_outputs or results")
    return int(attributes["num_outputs"])


def _function(row: Any) -> Callable[..., Any]:
    name, kinds = row["name"], row["inputs"]

    def apply(*inputs: Any, results: int | None = None, **attributes: Any) -> Any:
        if row["takes_list"]:
            is_wrapped = len(inputs) == 1 and isinstance(inputs[0], list | tuple)
            items = list(inputs[0] if is_wrapped else inputs)
            roles = [{"name": "", "known": False}] * len(items)
        else:
            if len(inputs) > len(kinds):
                raise Error(f"{name} takes at most {len(kinds)} inputs; name its attributes")
            items = [*inputs, *(attributes.pop(k["name"], None) for k in kinds[len(inputs) :])]
            roles = kinds
        graph = _graph_of(name, items)
        count = results or _result_count(row, items, attributes)
        made = graph.op(name, _as_values(graph, items, roles), count or 1, **attributes)
        return made if count else made[0]

    inputs = [kind["name"] + ("=None" if kind["optional"] else "") for kind in kinds] or ["*inputs"]
    apply.__name__ = apply.__qualname__ = name + "_" * keyword.iskeyword(name)
    apply.__doc__ = (
        f"{name}({', '.join(inputs)}) -> {', '.join(row['results'])}\n\n{row['summary']}.\n\n"
        f"Attributes: {' '.join(row['attributes']) or 'none'}"
    )
    return apply


_FUNCTIONS = {f.__name__: f for f in map(_function, json.loads(fetch_text(lib.pb_ops_describe)))}


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in _FUNCTIONS:
        raise AttributeError(f"pb has no op '{name}'")
    return _FUNCTIONS[name]


def __dir__() -> list[str]:
    return list(_FUNCTIONS)
