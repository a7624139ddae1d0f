"""What a function can reach: that tells its framework, and names the tensors that it captures.

A JAX array never changes, so a program updates one by putting another in its place. The links that
lead to a captured tensor tell whether it is still the one to read.
"""

import collections
import functools
import operator
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

_MOST_OBJECTS = 200_000
_OPAQUE = (type, types.ModuleType, str, bytes, int, float, type(None))

# Parts of a path that say nothing, so that names come out as in a PyTorch state_dict.
_UNNAMED = {"__dict__", "__self__", "cell_contents", "_modules", "_parameters", "_buffers"}


class Link(NamedTuple):
    get: Callable[[Any, Any], Any]
    holder: Any
    key: Any
    target: Any
    name: str

    def follow(self) -> Any:
        """Where it leads now; None if nowhere."""
        try:
            return self.get(self.holder, self.key)
        except (LookupError, AttributeError, ValueError):
            return None

    def point_at(self, target: Any) -> None:
        (setattr if self.get is getattr else operator.setitem)(self.holder, self.key, target)


def names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in(constant)


def _is_installed(function: types.FunctionType) -> bool:
    return "-packages/" in function.__code__.co_filename


def _links_of(item: Any) -> Iterator[Link]:
    def entries(holder: Any, keys: Iterable[Any]) -> Iterator[Link]:
        return (Link(operator.getitem, holder, key, holder[key], str(key)) for key in keys)

    def attributes(holder: Any, names: Iterable[str], label: str = "") -> Iterator[Link]:
        for name in names:
            try:
                yield Link(getattr, holder, name, getattr(holder, name), label or name)
            except (AttributeError, ValueError):  # an empty slot or cell
                continue

    if isinstance(item, dict):
        yield from entries(item, list(item))
    elif isinstance(item, list | tuple):
        yield from entries(item, range(len(item)))
    elif isinstance(item, types.FunctionType):
        for name, cell in zip(item.__code__.co_freevars, item.__closure__ or (), strict=True):
            yield from attributes(cell, ["cell_contents"], name)
        yield from attributes(item, ["__defaults__", "__kwdefaults__"])
        if not _is_installed(item):  # a library's globals lead everywhere
            named = dict.fromkeys(names_in(item.__code__))
            yield from entries(item.__globals__, [n for n in named if n in item.__globals__])
    elif isinstance(item, types.MethodType):  # it never changes, but gives new objects each time
        yield from attributes(item, ["__self__", "__func__"])
    elif isinstance(item, functools.partial):
        yield from attributes(item, ["func", "args", "keywords"])
    else:
        slots = (vars(base).get("__slots__", ()) for base in type(item).__mro__)
        names = [name for listed in slots if not isinstance(listed, str) for name in listed]
        yield from attributes(item, ["__dict__", *(n for n in names if not n.startswith("__"))])


class Links:
    def __init__(self, links: list[Link]) -> None:
        self._groups: list[tuple[Any, ...]] = [
            (get, *zip(*(link[1:4] for link in links if link.get is get), strict=True))
            for get in {link.get for link in links}
        ]

    def hold(self) -> bool:
        try:
            for get, holders, keys, targets in self._groups:
                if not all(map(operator.is_, map(get, holders, keys), targets)):
                    return False
        except (LookupError, AttributeError, ValueError):
            return False
        return True


class Reach:
    """The objects that can be reached from some roots, nearest first. It stops at tensors."""

    def __init__(self, roots: Iterable[Any], is_tensor: Callable[[Any], object]) -> None:
        self.objects = {id(root): root for root in roots if not isinstance(root, _OPAQUE)}
        self._paths: dict[int, tuple[str, ...]] = dict.fromkeys(self.objects, ())
        self._into: dict[int, list[tuple[int, Link]]] = collections.defaultdict(list)
        waiting = collections.deque(self.objects.values())
        while waiting and len(self.objects) < _MOST_OBJECTS:
            item = waiting.popleft()
            for link in () if is_tensor(item) else _links_of(item):
                if isinstance(link.target, _OPAQUE):
                    continue
                self._into[id(link.target)].append((id(item), link))
                if id(link.target) not in self.objects:
                    self.objects[id(link.target)] = link.target
                    part = () if link.name in _UNNAMED else (link.name,)
                    self._paths[id(link.target)] = self._paths[id(item)] + part
                    waiting.append(link.target)
        self.tensors = {key: item for key, item in self.objects.items() if is_tensor(item)}

    def name_of(self, tensor: Any, otherwise: str) -> str:
        return ".".join(self._paths.get(id(tensor), ())) or otherwise

    def links_to(self, tensors: Iterable[Any]) -> list[Link]:
        waiting = [id(tensor) for tensor in tensors]
        seen, links = set(waiting), []
        while waiting:
            for source, link in self._into.get(waiting.pop(), ()):
                if link.key != "__dict__":
                    links.append(link)
                if source not in seen:
                    seen.add(source)
                    waiting.append(source)
        return links
