"""What pb.jit does around a JAX function: for keys, numbers that change and Flax's modules."""

import dataclasses
import functools
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
from jax._src.array import ArrayImpl

from pb._library import unsupported
from pb.frontends import Compiled, Compiler
from pb.program import Program

from .call import is_key

_CONCRETE = frozenset([ArrayImpl])  # isinstance(x, jax.Array) is slow


def flatten(tree: Any) -> tuple[list[Any], Hashable]:
    """An array of keys gives its words as the leaf, and its type to the structure."""
    leaves, structure = jax.tree_util.tree_flatten(tree)
    if _CONCRETE.issuperset(map(type, leaves)):
        return leaves, (structure, ())
    key_types = tuple(
        (i, x.dtype)
        for i, x in enumerate(leaves)
        if x.__class__ is not ArrayImpl and isinstance(x, jax.Array) and is_key(x)
    )
    for place, _ in key_types:
        leaves[place] = jax.random.key_data(leaves[place])
    return leaves, (structure, key_types)


def unflatten(structure: Any, leaves: Sequence[Any]) -> Any:
    nesting, key_types = structure
    listed = list(leaves)
    for place, dtype in key_types:
        if isinstance(listed[place], jax.Array):  # pb.export also arranges names this way
            listed[place] = jax.random.wrap_key_data(listed[place], impl=dtype._impl)
    return nesting.unflatten(listed)


class ChangingNumbers:
    """A Python number is a constant until it is seen to change, and then an input, as in jax.jit.

    It stays a constant if the function needs its value, as for a size or a branch.
    """

    def __init__(self, compiled: Compiled) -> None:
        self.compiled = compiled
        # All of these are by a number's place among the leaves of the arguments.
        self._first: dict[int, float] = {}
        self._changing: set[int] = set()
        self._constant: set[int] = set()

    def call(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        leaves, structure = jax.tree_util.tree_flatten((positional, named))
        if {int, float}.isdisjoint(map(type, leaves)):
            return self.compiled.call(positional, named)
        numbers = {i: x for i, x in enumerate(leaves) if type(x) in (int, float)}
        self._changing |= {i for i, x in numbers.items() if self._first.setdefault(i, x) != x}
        wanted = inputs = (numbers.keys() & self._changing) - self._constant
        while True:
            try:
                given = [jax.numpy.asarray(x) if i in inputs else x for i, x in enumerate(leaves)]
                result = self.compiled.call(*structure.unflatten(given))
            except Exception:  # a tracer in a number's place may cause any kind
                if not inputs:
                    raise
                floats = {i for i in inputs if type(numbers[i]) is float}
                inputs = floats if floats != inputs else set()
            else:
                self._constant |= wanted - inputs
                return result


# ---- Flax NNX ----


@functools.cache
def _stateful_classes(nnx: Any) -> tuple[type, ...]:
    """The base of modules, optimisers and metrics was called Object before Flax 0.11."""
    return nnx.Variable, nnx.Pytree if hasattr(nnx, "Pytree") else nnx.Object


def _is_stateful(item: Any) -> bool:
    nnx = sys.modules.get("flax.nnx")
    return nnx is not None and isinstance(item, _stateful_classes(nnx))


@dataclasses.dataclass(frozen=True)
class _Outline:
    """All of a call with modules that is no array."""

    structure: Any  # of the function's owner and its arguments, with each module as a leaf
    places: tuple[int, ...]  # of the modules among those leaves
    definition: Any  # Flax's, of the modules
    state_structure: Any


class FlaxModules:
    """Modules among the arguments, and one that is the function, are read anew in each call, and
    keep what it does to their state, as with nnx.jit."""

    def __init__(self, function: Callable[..., Any], compiler: Compiler, freeze: bool) -> None:
        owner = getattr(function, "__self__", function)
        self._function = function
        self._owner = owner if _is_stateful(owner) and not freeze else None
        self._on_arrays = compiler(function)
        self._plain = ChangingNumbers(self._on_arrays)
        # As a closure, so that what the function captures can be reached from it.
        self._pure = ChangingNumbers(compiler(lambda *given: self._on_state(function, *given)))

    @property
    def programs(self) -> list[Program]:
        return self._on_arrays.programs + self._pure.compiled.programs

    def _on_state(
        self, function: Any, outline: _Outline, state: Sequence[Any], leaves: list[Any]
    ) -> tuple[Any, dict[int, Any]]:
        """The result, and those arrays of the state that have changed."""
        nnx = sys.modules["flax.nnx"]
        modules = nnx.merge(outline.definition, outline.state_structure.unflatten(state))
        placed = dict(zip(outline.places, modules, strict=True))
        merged = [placed.get(i, leaf) for i, leaf in enumerate(leaves)]
        owner, positional, named = outline.structure.unflatten(merged)
        if owner is not None:
            function = owner if function is self._owner else function.__func__.__get__(owner)
        result = function(*positional, **named)

        definition, new_state = nnx.split(modules)
        after, state_structure = jax.tree_util.tree_flatten(new_state)
        if (definition, state_structure) != (outline.definition, outline.state_structure):
            raise unsupported("the function adds, removes or sets an attribute of a Flax module")
        changed = {i: new for i, new in enumerate(after) if new is not state[i]}
        return result, changed

    def call(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if self._owner is None and not named and _CONCRETE.issuperset(map(type, positional)):
            return self._on_arrays.call(positional, named)
        nnx = sys.modules.get("flax.nnx")
        if nnx is None:
            return self._plain.call(positional, named)
        tree = self._owner, positional, named
        leaves, structure = jax.tree_util.tree_flatten(tree, is_leaf=_is_stateful)
        modules = {i: leaf for i, leaf in enumerate(leaves) if _is_stateful(leaf)}
        if not modules:
            return self._plain.call(positional, named)

        listed = list(modules.values())
        definition, state = nnx.split(listed)
        arrays, state_structure = jax.tree_util.tree_flatten(state)
        outline = _Outline(structure, tuple(modules), definition, state_structure)
        others = [None if i in modules else leaf for i, leaf in enumerate(leaves)]
        result, changed = self._pure.call((outline, arrays, others), {})
        if changed:
            arrays = [changed.get(i, array) for i, array in enumerate(arrays)]
            nnx.update(listed, state_structure.unflatten(arrays))
        return result
