"""pb.jit: compiling a framework's function when it is called."""

from __future__ import annotations

import dataclasses
import functools
import operator
import threading
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pb._arrays import View
from pb._library import Error
from pb._variants import Variants
from pb.program import Program

from . import Compiled, Frontend, choose
from .executable import CallGraph, Change, Executable, ordered_views
from .flattening import Flattened, split_leaves, tracing
from .reach import Links

# The frameworks trace through global state.
_compiling = threading.RLock()


class _Variant:
    """The function for one structure of arguments, with tensors of one kind each."""

    def __init__(
        self, owner: _Traced, flattened: Flattened, inputs: Sequence[Any], views: Sequence[View]
    ) -> None:
        self.flattened, self.frontend = flattened, flattened.frontend
        trace = flattened.trace(inputs, [{}] * len(inputs))
        self.captured = [each.tensor for each in trace.captured]
        self.finish = trace.finisher()
        graph = CallGraph()
        values = [graph.declare(f"input{i}", tensor) for i, tensor in enumerate(inputs)]
        given = flattened.held_tensors()
        self.live = []
        live_numbers = list(range(len(inputs)))  # among the inputs and then the captured tensors
        for each in trace.captured:
            name = f"{len(values)} {each.name}"
            if owner.freeze and not each.is_assigned and id(each.tensor) not in given:
                values.append(graph.weight(name, each.tensor))
            else:
                live_numbers.append(len(values))
                values.append(graph.declare(name, each.tensor))
                self.live.append(each.tensor)
        live_views, self.live_kinds = ordered_views(self.live)
        self.links = Links(flattened.reach.links_to(self.live))
        del flattened.reach

        translated = trace.translate(graph, values)
        self.fits = trace.memory_guard(list(translated.assignments))
        changes = [Change(live_numbers.index(i), x) for i, x in translated.assignments.items()]
        self.output_count, self.changed = len(translated.outputs), [x.place for x in changes]
        outputs, orders = translated.outputs, translated.orders
        if not self.frontend.changes_in_place:
            outputs, orders = (
                outputs + [x.contents for x in changes],
                orders + [None] * len(changes),
            )
            changes = []
        all_views = [*views, *live_views]
        self.executable = Executable(graph, outputs, orders, all_views, owner.options, changes)
        self.program = self.executable.program

    def run(self, inputs: Sequence[Any], views: list[View]) -> Sequence[Any] | None:
        """None if the function must be traced again, as when a captured tensor is replaced."""
        tensors = inputs
        if self.live:
            live_views, kinds = ordered_views(self.live)
            if kinds != self.live_kinds or not self.links.hold():
                return None
            tensors, views = [*inputs, *self.live], views + live_views
        if self.fits and not self.fits([*inputs, *self.captured] if self.captured else inputs):
            return None
        try:
            outputs = self.executable(tensors, views)
        finally:  # even a run that fails may have made changes
            if self.changed and self.frontend.changes_in_place:
                for place in self.changed:
                    self.frontend.finish_change(tensors[place], views[place])
        if not (tensors or self.executable.draws):
            outputs = [self.frontend.adopt(output) for output in outputs]
        if self.changed and not self.frontend.changes_in_place:
            for number, place in enumerate(self.changed, self.output_count):
                self.frontend.assign(tensors[place], outputs[number])
        return self.finish([*inputs, *self.captured], outputs) if self.finish else outputs


@dataclasses.dataclass(eq=False)
class _Traced:
    """A function that is traced once for each kind of arguments."""

    frontend: Frontend
    function: Callable[..., Any]
    freeze: bool
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        self._variants: Variants[_Variant] = Variants(operator.attrgetter("program"))

    @property
    def programs(self) -> list[Program]:
        return self._variants.programs

    def call(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        frontend = self.frontend
        inputs: Sequence[Any] = positional
        nesting: object = None
        if named or not all(map(frontend.is_tensor, positional)):
            leaves, structure = frontend.flatten((positional, named))
            inputs, fixed = split_leaves(frontend, leaves)
            nesting = structure, tuple(map(_identity, fixed))
        mode = frontend.mode(inputs)
        views, kinds = ordered_views(inputs)
        key = (nesting, mode, *kinds)
        try:
            variant = self._variants.get(key)
        except TypeError as error:
            raise Error(f"an argument that is no tensor must be hashable: {error}") from None

        outputs = variant.run(inputs, views) if variant else None
        if variant is None or outputs is None:
            leaves, structure = frontend.flatten((positional, named))
            fixed = split_leaves(frontend, leaves)[1]
            with _compiling:
                flattened = Flattened(frontend, self.function, structure, fixed)
                variant = _Variant(self, flattened, inputs, views)
            self._variants.add(key, variant)
            outputs = variant.run(inputs, views)
            if outputs is None:
                raise Error("the function replaces a tensor that it captures; assign in place")
        return variant.flattened.result(outputs)


def _identity(leaf: Any) -> object:
    """To Python, 1, 1.0 and True are equal, as are 0.0 and -0.0, and NaN is not even itself."""
    return leaf.hex() if leaf.__class__ is float else leaf, leaf.__class__


class Jitted:
    """What pb.jit returns. Call it as you would the function."""

    def __init__(
        self,
        function: Callable[..., Any],
        framework: str | None,
        freeze: bool,
        options: Mapping[str, Any],
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._framework = function, framework
        self._freeze, self._options = freeze, options
        self._compiled: Compiled | None = None

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        if tracing.depth:
            return self._function(*positional, **named)
        return (self._compiled or self._start([*positional, *named.values()])).call(
            positional, named
        )

    def _start(self, arguments: Sequence[Any]) -> Compiled:
        frontend = choose(self._function, arguments, self._framework)
        compiler = functools.partial(_Traced, frontend, freeze=self._freeze, options=self._options)
        self._compiled = frontend.jit(self._function, compiler, self._freeze, self._options)
        return self._compiled

    @property
    def programs(self) -> list[Program]:
        """Those that are compiled and still cached."""
        return self._compiled.programs if self._compiled else []

    def wait(self) -> None:
        """Waits for calls that are queued on a GPU, and raises any error of theirs."""
        for program in self.programs:
            program.wait()


def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    framework: str | None = None,
    freeze: bool = False,
    **options: Any,
) -> Any:
    """Compiles a PyTorch, JAX or TensorFlow function or model when it is called.

    The tensors that it captures, such as a model's parameters, are read on each call. With
    `freeze` they are copied once, and folded and packed as weights. `options` are those of
    pb.compile; the default target is the device that the arguments are on.
    """
    if function is None:
        return functools.partial(jit, framework=framework, freeze=freeze, **options)
    return Jitted(function, framework, freeze, options)
