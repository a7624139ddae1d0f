"""pb.jit: compiling a framework's function when it is called."""

from __future__ import annotations

import functools
import threading
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._arrays import View
from ._executable import CallGraph, Executable, declare, ordered_views
from ._library import Error
from ._tracing import Flattened, choose_frontend, split_leaves, tracing
from .frontends import Frontend
from .program import Program

# The frameworks trace through global state.
_compiling = threading.RLock()


class _Variant:
    """The function for one structure of arguments, with tensors of one kind each."""

    def __init__(
        self, flattened: Flattened, inputs: Sequence[Any], freeze: bool, options: Mapping[str, Any]
    ) -> None:
        self.flattened, self.frontend = flattened, flattened.frontend
        self.freeze, self.options = freeze, options
        self.trace = flattened.trace(inputs, [{}] * len(inputs))
        self.is_live = [not freeze or each.is_assigned for each in self.trace.captured]
        pairs = zip(self.trace.captured, self.is_live, strict=True)
        self.live = [each.tensor for each, is_live in pairs if is_live]
        self.live_kinds = ordered_views(self.live)[1]
        self.watch = flattened.reach.watch(self.live)
        del flattened.reach
        self.executable: Executable | None = None
        self.with_gradient: Callable[..., Sequence[Any]] | None = None

    def _compile(self, inputs: Sequence[Any], views: Sequence[View]) -> Executable:
        graph = CallGraph()
        values = [declare(graph, f"input{i}", tensor) for i, tensor in enumerate(inputs)]
        for each, is_live in zip(self.trace.captured, self.is_live, strict=True):
            name = f"{len(values)} {each.name}"
            values.append(
                declare(graph, name, each.tensor) if is_live else graph.weight(name, each.tensor)
            )
        translated = self.trace.translate(graph, values)
        self.output_count, self.assigned = len(translated.outputs), list(translated.assignments)
        outputs = [*translated.outputs, *translated.assignments.values()]
        orders = translated.orders + [None] * len(self.assigned)
        return Executable(graph, outputs, orders, views, self.options)

    def run(self, inputs: Sequence[Any], views: list[View]) -> Sequence[Any] | None:
        """None if what the function captures has changed too much for this variant."""
        tensors = inputs
        if self.live:
            live_views, kinds = ordered_views(self.live)
            if kinds != self.live_kinds or not self.watch.holds():
                return None
            tensors, views = [*inputs, *self.live], views + live_views
        if not self.freeze and self.frontend.needs_gradient(tensors):
            self.with_gradient = self.with_gradient or self.trace.with_gradient(self.options)
            return self.with_gradient(*tensors)
        if self.executable is None:
            with _compiling:
                self.executable = self.executable or self._compile(inputs, views)
        outputs = self.executable(tensors, views)
        if not tensors:
            outputs = [self.frontend.adopt(output) for output in outputs]
        if self.assigned:
            targets = [*inputs, *(each.tensor for each in self.trace.captured)]
            for number, contents in zip(self.assigned, outputs[self.output_count :], strict=True):
                self.frontend.assign(targets[number], contents)
        return outputs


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
        self._frontend: Frontend | None = None
        self._variants: dict[object, _Variant] = {}

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        if tracing.depth:
            return self._function(*positional, **named)
        frontend = self._frontend
        if frontend is None:
            given = [*positional, *named.values()]
            frontend = self._frontend = choose_frontend(self._function, given, self._framework)

        inputs: Sequence[Any] = positional
        nesting: object = None
        if named or not all(map(frontend.is_tensor, positional)):
            leaves, structure = frontend.flatten((positional, named))
            inputs, fixed = split_leaves(frontend, leaves)
            nesting = structure, fixed, tuple(map(type, fixed))  # 1, 1.0 and True are equal
        views, kinds = ordered_views(inputs)
        key = (nesting, frontend.mode(), *kinds)
        try:
            variant = self._variants.get(key)
        except TypeError as error:
            raise Error(f"an argument that is no tensor must be hashable: {error}") from None

        outputs = variant.run(inputs, views) if variant else None
        if variant is None or outputs is None:
            leaves, structure = frontend.flatten((positional, named))
            fixed = split_leaves(frontend, leaves)[1]
            with _compiling:
                flattened = Flattened(frontend, self._function, structure, fixed)
                variant = _Variant(flattened, inputs, self._freeze, self._options)
            outputs = variant.run(inputs, views)
            if outputs is None:
                raise Error("the function replaces a tensor that it captures; assign in place")
            self._variants[key] = variant
        return variant.flattened.result(outputs)

    @property
    def programs(self) -> list[Program]:
        """One for each kind of arguments that has been seen without a need for gradients."""
        executables = [variant.executable for variant in self._variants.values()]
        return [executable.program for executable in executables if executable]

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
    """Compiles a PyTorch, JAX or TensorFlow function or model, once for each shape and type.

    The tensors that it captures, such as a model's parameters, are read on each call. With
    `freeze` they are copied once, and folded and packed as weights. `options` are those of
    pb.compile; the default target is the device that the arguments are on.
    """
    if function is None:
        return functools.partial(jit, framework=framework, freeze=freeze, **options)
    return Jitted(function, framework, freeze, options)
