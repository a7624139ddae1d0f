"""Finds the memory of a graph's tensors, of which a model has hundreds.

Asking each for its type, shape and strides can take longer than the model takes on a GPU. Most
calls are like the one before, which PyTorch's own guard tells in one call. Only the addresses are
then new.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from torch import Tensor
from torch._C._dynamo.guards import TensorGuards

from pb._arrays import Signature, View
from pb.frontends.executable import ordered_views

_WIDEST_ELEMENT = 8  # in bytes


class _Known(NamedTuple):
    guards: TensorGuards
    signatures: list[Signature]
    key: Hashable


def _are_aligned(addresses: Sequence[int]) -> bool:
    """A tensor that has no memory has the address 0."""
    return all(addresses) and math.gcd(*addresses) % _WIDEST_ELEMENT == 0


class Layouts:
    def __init__(self, key_of: Callable[[Sequence[Any]], Hashable]) -> None:
        """`key_of` takes the kinds that ordered_views gives."""
        self._key_of = key_of
        self._latest: _Known | None = None

    def views(self, tensors: Sequence[Tensor]) -> tuple[list[View], Hashable]:
        """The ordered views, and the key of their kinds."""
        known = self._latest
        if known and known.guards.check(*tensors):
            addresses = [*map(Tensor.data_ptr, tensors)]
            if _are_aligned(addresses):
                return [*zip(addresses, known.signatures, tensors, strict=True)], known.key
        views, kinds = ordered_views(tensors)
        key = frozenset([self._key_of(kinds)])  # which, unlike a tuple, remembers its hash
        addresses = [view[0] for view in views]
        if _are_aligned(addresses) and addresses == [*map(Tensor.data_ptr, tensors)]:
            guards = TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)
            self._latest = _Known(guards, [view[1] for view in views], key)
        return views, key
