"""What pb.jit and pb.export ask of a framework. Each has a package here, imported on first use."""

import abc
import dataclasses
import importlib
import inspect
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Protocol

from pb._arrays import Order, View
from pb._library import Error, unsupported
from pb.graph import Graph
from pb.program import Program
from pb.value import Value

from .reach import Reach
from .versions import require_supported

_PACKAGES = {
    "torch": "torch",
    "jax": "jax",
    "jaxlib": "jax",
    "flax": "jax",
    "tensorflow": "tensorflow",
}

# A tensor's symbolic axes, with the name of each one's dimension.
NamedAxes = Mapping[int, str]
FlatFunction = Callable[..., list[Any]]


@dataclasses.dataclass
class Captured:
    """A tensor that a function uses, but is not given."""

    name: str
    tensor: Any
    is_assigned: bool = False


@dataclasses.dataclass
class Translated:
    outputs: list[Value]
    orders: list[Order]  # in which the framework would lay them out
    # New contents, for tensors that are numbered among the inputs and then the captured ones.
    assignments: dict[int, Value] = dataclasses.field(default_factory=dict)


class Trace(abc.ABC):
    """A function in its framework's own IR."""

    captured: list[Captured]

    @abc.abstractmethod
    def translate(self, graph: Graph, tensors: Sequence[Value]) -> Translated:
        """`tensors` are the inputs and then the captured ones."""

    def check_range(self, name: str, minimum: int, maximum: int) -> None:
        """Fails if the trace does not hold for all those sizes of a dimension."""
        return

    def memory_guard(self, assigned: Sequence[int]) -> Callable[[Sequence[Any]], bool] | None:
        """Where it matters how the inputs and captured tensors lie in memory, what tells whether
        the trace holds for them. `assigned` are the numbers of those that it changes."""
        return None

    def finisher(self) -> Callable[[Sequence[Any], list[Any]], list[Any]] | None:
        """Where results have more to them than their elements, such as memory that they share, what
        gives them that. It takes the inputs and captured tensors, and the outputs."""
        return None


class Compiled(Protocol):
    """A function that compiles itself as it is called."""

    @property
    def programs(self) -> list[Program]: ...

    def call(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Any: ...


Compiler = Callable[[Callable[..., Any]], Compiled]


class Frontend:
    tensor_classes: tuple[type, ...]
    changes_in_place = False  # whether a run may write to a tensor that a function assigns to
    # Traces a function on its inputs, each with its symbolic axes. It is a subclass of Trace.
    trace: Callable[[FlatFunction, Sequence[Any], Sequence[NamedAxes], Reach], Trace]
    flatten: Callable[..., tuple[list[Any], Hashable]]  # a tree, to its leaves and its structure
    unflatten: Callable[..., Any]  # a structure and leaves, to a tree
    adopt: Callable[..., Any]  # a NumPy array, to one of the framework's tensors

    def is_tensor(self, item: Any) -> bool:
        return isinstance(item, self.tensor_classes)

    def mode(self, inputs: Sequence[Any]) -> Hashable:
        """Whatever changes a trace, besides the inputs' types, shapes and layouts."""
        return None

    def jit(self, function: Any, compiler: Compiler, freeze: bool, options: Any) -> Compiled:
        """The function as `compiler` traces it, unless the framework wraps or replaces that."""
        return compiler(function)

    def assign(self, tensor: Any, contents: Any) -> None:
        """Gives a tensor new contents, in a framework whose memory pb may not write."""
        raise NotImplementedError

    def finish_change(self, tensor: Any, view: View) -> None:
        """Follows a run that has written to the tensor's view."""
        raise NotImplementedError


def _package_of(item: Any) -> str | None:
    if inspect.isroutine(item):  # PyTorch 2.11's Dynamo fails on their classes
        return None
    packages = (base.__module__.partition(".")[0] for base in type(item).__mro__)
    return next((_PACKAGES[name] for name in packages if name in _PACKAGES), None)


def choose(function: Callable[..., Any], arguments: Iterable[Any], name: str | None) -> Frontend:
    """The named framework, or that of the nearest object with one, or the only one imported."""
    if not name:
        found = map(_package_of, Reach([*arguments, function], _package_of).tensors.values())
        imported = {name for name in _PACKAGES.values() if name in sys.modules}
        name = next(found, imported.pop() if len(imported) == 1 else None)
    if name is None:
        raise Error("pass one of the framework's tensors, or say which it is: framework='torch'")
    if name not in _PACKAGES.values():
        raise Error(f"the frameworks are torch, jax and tensorflow, not '{name}'")
    require_supported(name)
    return importlib.import_module(f"{__name__}.{name}").FRONTEND


def refuse_unsupported(framework: str, uses: Iterable[tuple[str, str]], remedy: str = "") -> None:
    """`uses` are the ops that have no translation, each with its line of the user's source."""
    most_lines = 3
    lines: dict[str, dict[str, None]] = {}
    for op, line in uses:
        lines.setdefault(op, {})[line] = None
    if lines:
        listed = (f"\n  {op}, at {'; '.join(list(at)[:most_lines])}" for op, at in lines.items())
        message = f"pb cannot compile these {framework} ops:{''.join(listed)}\n{remedy}"
        raise unsupported(message.rstrip())


def user_line(frames: Iterable[tuple[str, int]]) -> str:
    """The innermost frame, of those given outermost first, that is the user's, not a library's."""
    listed = [frame for frame in frames if not frame[0].startswith(("<frozen", _OWN_FOLDER))]
    own = [frame for frame in listed if "-packages/" not in frame[0] and frame[0][:1] != "<"]
    return "{}:{}".format(*(own or listed)[-1]) if listed else "an unknown line"


_OWN_FOLDER = __file__.rpartition("/frontends/")[0] + "/"


def constant_or_weight(graph: Graph, name: str, array: Any) -> Value:
    """A small constant may be folded into the code. A large one is packed, like any weight."""
    most_folded = 256
    if array.size <= most_folded:  # pb numbers these in order, which two traces agree on
        return graph.folded_weight("constant", array)
    return graph.weight(name, array)


def located(error: Error, op: str, line: str) -> Error:
    """The error with the op that was being translated, unless an inner op is named already."""
    is_located = "\n  in " in str(error)
    return error if is_located else type(error)(f"{error}\n  in {op}, at {line}", error.code)
