"""Finds the ops that stand for changes in place to a tensor that outlasts the call.

Tracing turns `x[a:b] = y` into an op that makes a new x. As a concatenation or a choice, that fuses
with its neighbours, which is best for a temporary. As a scatter, pb can do it where x lies.
"""

from collections.abc import Iterable, Iterator

import torch
from torch.fx import Node

from .storage import is_view

aten = torch.ops.aten

_OF_REGIONS = aten.slice_scatter.default, aten.select_scatter.default, aten.diagonal_scatter.default


def _earlier_states(node: Node) -> Iterator[Node]:
    """The tensors, and the parts of tensors, that `node` is a changed form of."""
    name = getattr(node.target, "__name__", "").partition(".")[0]
    if name == "copy":
        yield node.args[1]
    elif is_view(node) or name == "clone" or "scatter" in name or name.startswith("index_"):
        yield from node.args[: 2 if node.target in _OF_REGIONS else 1]


def mark_changes(contents: Iterable[Node]) -> None:
    """`contents` are the new contents of such tensors."""
    pending = list(contents)
    while pending:
        node = pending.pop()
        if isinstance(node, Node) and not is_change(node):
            node.meta["is_change"] = True
            pending += _earlier_states(node)


def is_change(node: Node) -> bool:
    return "is_change" in node.meta
