"""pb.export: compiling a framework's function ahead of time."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from pb._library import UNBOUNDED, Code, Error, unsupported
from pb._types import type_name
from pb.graph import Graph
from pb.program import Program, compile
from pb.value import Size, Value

from . import NamedAxes, Trace, choose
from .flattening import Flattened, split_leaves
from .random_numbers import Draw, KeyedGraph


class _ExportGraph(KeyedGraph):
    """An artifact has no framework to ask, so its random key is a variable that counts the runs."""

    def _declare_run_key(self, name: str, draw: Draw) -> Value:
        return self.variable(name, draw())

    def advance_keys(self) -> None:
        for key in self._run_keys.values():
            self.assign(key, key + 1)


class _Place(int):
    """Stands for a tensor, by its number, while a structure's leaves are being named."""


def _paths(tree: Any, path: tuple[str, ...]) -> Iterator[tuple[int, str]]:
    if isinstance(tree, _Place):
        yield int(tree), ".".join(path)
    elif isinstance(tree, Mapping):
        for key, branch in tree.items():
            yield from _paths(branch, (*path, str(key)))
    elif isinstance(tree, list | tuple):
        for key, branch in zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True):
            yield from _paths(branch, (*path, str(key)))


def _names(tree_of: Callable[[list[_Place]], Any], count: int, kind: str) -> list[str]:
    try:
        found = dict(_paths(tree_of([_Place(number) for number in range(count)]), ()))
    except (TypeError, ValueError, AttributeError):  # a class that insists on tensors
        found = {}
    names = [found.get(number, str(number)) for number in range(count)]
    return [f"{kind}{name}" if name[:1] in "0123456789" else name for name in names]


def _input_names(flattened: Flattened, count: int) -> list[str]:
    function = flattened.function
    method = getattr(function, "forward", None) or getattr(function, "call", None) or function

    def by_parameter(places: list[_Place]) -> Any:
        positional, named = flattened.arguments(places)
        return inspect.signature(method).bind(*positional, **named).arguments

    return _names(by_parameter, count, "input")


def _declare_dimensions(
    graph: Graph,
    trace: Trace,
    seen: Sequence[tuple[str, int]],
    ranges: Mapping[str, Sequence[int | None]],
) -> dict[str, Size]:
    examples = dict(seen)
    for name in set(ranges) - set(examples):
        raise Error(f"`dim` gives a range for '{name}', which `dynamic` does not use")
    for name, size in seen:
        if size != examples[name]:
            raise Error(f"the examples have both {size} and {examples[name]} for '{name}'")
    declared = {}
    for name, size in examples.items():
        if name not in ranges:
            declared[name] = graph.dim(name, 0, size)
            continue
        if len(ranges[name]) not in (2, 3):
            raise Error(f"the range of '{name}' must be like (1, 512), or like (1, 128, 512)")
        minimum, *typical, maximum = (UNBOUNDED if end is None else end for end in ranges[name])
        trace.check_range(name, minimum, maximum)
        declared[name] = graph.dim(name, minimum, typical[0] if typical else size, maximum)
    return declared


def _named_axes(
    dynamic: Mapping[str, NamedAxes], names: Sequence[str], inputs: Sequence[Any]
) -> list[NamedAxes]:
    for name in set(dynamic) - set(names):
        raise Error(f"`dynamic` names '{name}', but the inputs are {list(names)}")
    axes = []
    for name, tensor in zip(names, inputs, strict=True):
        given, rank = dynamic.get(name, {}), len(tensor.shape)
        if any(not -rank <= axis < rank for axis in given):
            raise Error(f"`dynamic` gives '{name}' the axes {list(given)}, but it has {rank}")
        axes.append({axis % rank: dimension for axis, dimension in given.items()})
    return list(axes)


def export(
    function: Callable[..., Any],
    example_args: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    example_kwargs: Mapping[str, Any] | None = None,
    dynamic: Mapping[str, NamedAxes] | None = None,
    dim: Mapping[str, Sequence[int | None]] | None = None,
    framework: str | None = None,
    samples: Iterable[Any] = (),
    **options: Any,
) -> Program:
    """Compiles a PyTorch, JAX or TensorFlow function or model, and saves it at `path`.

    Inputs are named after its parameters. What it captures becomes weights, or variables where it
    assigns to them. dynamic={"ids": {1: "length"}} makes an axis symbolic, and
    dim={"length": (1, 512)} limits its range. `options` are those of pb.compile. Each of `samples`,
    for `quantize`, is like `example_args`.
    """
    if path is not None and not os.access(os.path.dirname(path) or ".", os.W_OK):
        raise Error(f"cannot write '{path}': its folder is missing or read-only", Code.IO)
    positional = example_args if isinstance(example_args, tuple) else (example_args,)
    named = dict(example_kwargs or {})
    frontend = choose(function, [*positional, *named.values()], framework)
    leaves, structure = frontend.flatten((positional, named))
    inputs, fixed = split_leaves(frontend, leaves)
    flattened = Flattened(frontend, function, structure, fixed)
    names = _input_names(flattened, len(inputs))
    axes = _named_axes(dynamic or {}, names, inputs)
    trace = flattened.trace(inputs, axes)

    graph = _ExportGraph()
    pairs = list(zip(inputs, axes, strict=True))
    seen = [(name, int(x.shape[axis])) for x, given in pairs for axis, name in given.items()]
    sizes = _declare_dimensions(graph, trace, seen, dim or {})
    values = []
    for name, (x, given) in zip(names, pairs, strict=True):
        shape = [sizes[given[i]] if i in given else int(n) for i, n in enumerate(x.shape)]
        values.append(graph.input(name, type_name(x.dtype), shape))
    for each in trace.captured:
        declare = graph.variable if each.is_assigned else graph.weight
        values.append(declare(each.name, each.tensor))

    translated = trace.translate(graph, values)
    for number, contents in translated.assignments.items():
        if number < len(inputs):
            raise unsupported(f"the function changes its input '{names[number]}'; return a copy")
        graph.assign(values[number], contents)
    graph.advance_keys()
    outputs = translated.outputs
    for name, value in zip(_names(flattened.result, len(outputs), "output"), outputs, strict=True):
        graph.output(name, value)
    calls = ((each if isinstance(each, tuple) else (each,), named) for each in samples)
    tensors = [split_leaves(frontend, frontend.flatten(call)[0])[0] for call in calls]
    program = compile(graph, samples=tensors, **options)
    if path is not None:
        program.save(path)
    return program
