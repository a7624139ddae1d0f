"""A user's function on nested arguments, seen as a function from tensors to tensors."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pb._arrays import LIBRARIES, NUMPY, without_mask
from pb._library import Error, unsupported

from . import Frontend, NamedAxes, Trace
from .reach import Reach


class _State(threading.local):
    def __init__(self) -> None:
        self.depth = 0  # PyTorch 2.11's Dynamo would read the class's attribute, if it had one

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *exception: object) -> None:
        self.depth -= 1


# While one function is traced, those that it calls are traced with it.
tracing = _State()


class _Tensor:
    """Marks the place of a tensor among leaves."""


def split_leaves(frontend: Frontend, leaves: Sequence[Any]) -> tuple[list[Any], tuple[Any, ...]]:
    """The tensors, and all the leaves with marks in their places."""
    tensors, fixed = [], []
    for leaf in leaves:
        if isinstance(leaf, np.ndarray | np.generic):
            leaf = frontend.adopt(without_mask(leaf))
        if frontend.is_tensor(leaf):
            tensors.append(leaf)
            leaf = _Tensor
        elif LIBRARIES[leaf.__class__] is not NUMPY:
            raise Error(f"a {type(leaf).__name__} is no dense tensor of the function's framework")
        fixed.append(leaf)
    return tensors, tuple(fixed)


def _merged(fixed: Sequence[Any], tensors: Sequence[Any]) -> list[Any]:
    remaining = iter(tensors)
    return [next(remaining) if leaf is _Tensor else leaf for leaf in fixed]


class Flattened:
    """One way of calling a function: all but the tensors among its arguments is fixed."""

    def __init__(
        self, frontend: Frontend, function: Callable[..., Any], structure: Any, fixed: Sequence[Any]
    ) -> None:
        self.frontend, self.function = frontend, function
        self.structure, self.fixed = structure, fixed
        self.reach = Reach([function, *fixed], frontend.is_tensor)

    def arguments(self, tensors: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        positional, named = self.frontend.unflatten(self.structure, _merged(self.fixed, tensors))
        return positional, named

    def held_tensors(self) -> dict[int, Any]:
        """By their ids, those inside arguments of the user's own classes, but for models."""
        return Reach((x for x in self.fixed if not callable(x)), self.frontend.is_tensor).tensors

    def _call(self, *tensors: Any) -> list[Any]:
        positional, named = self.arguments(tensors)
        before = self.held_tensors()
        result = self.function(*positional, **named)
        if self.held_tensors().keys() - before.keys():
            raise unsupported(
                "the function stores a tensor in an argument, such as a cache, which a trace "
                "cannot do again; for PyTorch, use pb.jit without freeze=True"
            )
        leaves, self._result_structure = self.frontend.flatten(result)
        self._is_bare = self.frontend.is_tensor(result)
        results, self._result_leaves = split_leaves(self.frontend, leaves)
        return results

    def trace(self, inputs: Sequence[Any], axes: Sequence[NamedAxes]) -> Trace:
        with tracing:
            return self.frontend.trace(self._call, inputs, axes, self.reach)

    def result(self, tensors: Sequence[Any]) -> Any:
        """What the traced function returns, around these tensors."""
        if self._is_bare:
            return tensors[0]
        leaves = _merged(self._result_leaves, tensors)
        return self.frontend.unflatten(self._result_structure, leaves)
