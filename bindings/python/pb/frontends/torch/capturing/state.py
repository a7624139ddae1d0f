"""State that a function keeps in Python's objects, which a trace cannot carry to the next call."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch._subclasses import FakeTensor

from pb.frontends.reach import Reach


def _items(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container


class State:
    """Parameters and buffers are left to torch.export, which knows how to assign them."""

    def __init__(self, root: torch.nn.Module, reach: Reach) -> None:
        registered = set(map(id, (*root.parameters(), *root.buffers())))
        tables = {id(x) for part in root.modules() for x in (part._parameters, part._buffers)}
        registered |= tables
        self._tensors = {key: x for key, x in reach.tensors.items() if key not in registered}
        others = (x for key, x in reach.objects.items() if key not in registered)
        self._containers = [x for x in others if x.__class__ in (dict, list)]
        self._links = reach.links_to(self._tensors.values())
        self.replaced: set[int] = set()  # the ids of tensors that have lost their places
        self.has_stored = False  # a traced tensor

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Notes what the traced function does to it, and undoes that."""
        targets = [link.follow() for link in self._links]
        copies = [copy.copy(container) for container in self._containers]
        try:
            yield
        finally:
            for link, target in zip(self._links, targets, strict=True):
                if link.follow() is not target:
                    lost = Reach([link.target], torch.is_tensor).tensors
                    self.replaced |= lost.keys() & self._tensors.keys()
                    with contextlib.suppress(IndexError):  # a list has become shorter
                        link.point_at(target)
            for container, before in zip(self._containers, copies, strict=True):
                self._take_out_traced(container, before)

    def _take_out_traced(self, container: Any, before: Any) -> None:
        old = set(map(id, _items(before)))
        added = Reach((x for x in _items(container) if id(x) not in old), torch.is_tensor).tensors
        if any(isinstance(tensor, FakeTensor) for tensor in added.values()):
            self.has_stored = True
            container.clear()
            (container.update if isinstance(container, dict) else container.extend)(before)
