"""Building graphs: leaves, entry points, training and control flow. value.py adds the ops."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

from ._arrays import host_view
from ._library import UNBOUNDED, Body, Error, encode, fetch_text, lib
from ._options import options_of, tensor_arguments
from ._types import TYPES, type_name
from .value import LARGEST, Dim, GraphBase, Size, Value

Results = Sequence[Value]
Build = Callable[..., Results]


@runtime_checkable
class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...


Model = str | os.PathLike[str] | bytes | bytearray | memoryview | _Message


class Graph(GraphBase):
    """A computation under construction. After an error it cannot be used any more."""

    # ---- Leaves ----

    def dim(self, name: str, minimum: int, typical: int, maximum: int = UNBOUNDED) -> Size:
        """A size that each run chooses. Kernels are tuned for the typical one."""
        return Dim.of(self, self._call(lib.pb_graph_dim, encode(name), minimum, typical, maximum))

    def input(self, name: str, type: Any, shape: Sequence[Size]) -> Value:
        number = TYPES[type_name(type)].number
        return Value(self, self._call(lib.pb_input, encode(name), number, *self._sizes(shape)))

    def weight(self, name: str, array: Any) -> Value:
        """A named constant, which is copied."""
        view = host_view(array)
        return Value(self, self._call(lib.pb_weight, encode(name), *tensor_arguments(view)))

    def folded_weight(self, name: str, array: Any) -> Value:
        """A constant that is built into the code. Binding refuses weights that change it."""
        view = host_view(array)
        return Value(self, self._call(lib.pb_folded_weight, encode(name), *tensor_arguments(view)))

    def variable(self, name: str, initial: Any) -> Value:
        """State that a context keeps. The value is what it holds at the start of a run."""
        view = host_view(initial)
        return Value(self, self._call(lib.pb_variable, encode(name), *tensor_arguments(view)))

    # ---- Structure ----

    def output(self, name: str, value: Value) -> None:
        self._call(lib.pb_output, encode(name), self._own(value))

    def assign(self, variable: Value, value: Value) -> None:
        """Sets what a variable holds after the current entry point has run."""
        self._call(lib.pb_assign, self._own(variable), self._own(value))

    def entry(self, name: str) -> None:
        """Starts an entry point: later inputs, outputs and assignments belong to it."""
        self._call(lib.pb_graph_entry, encode(name))

    def label(self, label: str | None) -> None:
        """Names the layer that later ops belong to, for errors and profiles."""
        self._call(lib.pb_graph_label, encode(label) if label else None)

    def define_ops(self, text: str) -> None:
        """Defines further ops, for `op` and for ONNX models, by expressions or kernel source."""
        self._call(lib.pb_define_ops, encode(text))

    def add_model(self, path: Model, **options: Any) -> None:
        """Adds an ONNX model or pb's text form, with its inputs and outputs as the graph's own.

        `path` is a file, the bytes of one, or an onnx.ModelProto.
        """
        model = path.SerializeToString() if isinstance(path, _Message) else path
        with options_of(options) as handle:
            if not isinstance(model, bytes | bytearray | memoryview):
                self._call(lib.pb_import, encode(model), handle)
            elif options.get("map"):
                raise Error("only a file can be mapped")
            else:
                contents = bytes(model)
                self._call(lib.pb_import_memory, contents, len(contents), handle)

    def call_model(
        self,
        path: str | os.PathLike[str],
        inputs: Sequence[Value],
        results: int = 1,
        **options: Any,
    ) -> list[Value]:
        """Applies an ONNX model to values of this graph."""
        made = (ctypes.c_int32 * results)()
        listed = self._ids(inputs), len(inputs)
        with options_of(options) as handle:
            self._call(lib.pb_import_call, encode(path), handle, *listed, made, results)
        return [Value(self, id) for id in made]

    def describe(self, format: str = "text") -> str:
        """The graph as "text", "json" or "dot"."""
        return fetch_text(lib.pb_graph_describe, self._handle, encode(format))

    # ---- Training ----

    def gradients(self, result: Value, sources: Sequence[Value]) -> list[Value]:
        """The gradient of the sum of `result` for each source: an input, weight or variable."""
        made = (ctypes.c_int32 * len(sources))()
        self._call(lib.pb_gradients, self._own(result), self._ids(sources), made, len(sources))
        return [Value(self, id) for id in made]

    def minimize(
        self, loss: Value, rate: Value | float, variables: Sequence[Value] = (), **options: Any
    ) -> None:
        """Makes the entry point a step of training, by default of all the variables behind `loss`.

        The options are such as optimizer="adam" and clip_norm=1.
        """
        rate = rate if isinstance(rate, Value) else self.constant(rate, "f64")
        values = self._own(loss), self._own(rate), self._ids(variables), len(variables)
        with options_of(options) as handle:
            self._call(lib.pb_minimize, *values, handle)

    def find_variable(self, name: str) -> Value:
        if not (id := self._call(lib.pb_find_variable, encode(name))):
            raise Error(f"the graph has no variable '{name}'")
        return Value(self, id)

    # ---- Control flow ----

    def _control(
        self, function: Any, leading: list[Any], bodies: list[Build], taken: int, count: int
    ) -> list[Value]:
        """Calls pb_if or pb_loop. Each body takes `taken` values, and gives `count`."""
        raised: list[BaseException] = []  # an exception cannot pass through C, so it waits here

        def call(build: Build, user: int, graph: int, arguments: Any, results: Any) -> None:
            try:
                made = build(*(Value(self, arguments[i]) for i in range(taken)))
                if len(made) != count:
                    raise Error(f"a body gives {len(made)} results in place of {count}")
                for i, value in enumerate(made):
                    results[i] = self._own(value)
            except BaseException as exception:
                raised.append(exception)

        callbacks = [Body(functools.partial(call, build)) for build in bodies]
        ids = (ctypes.c_int32 * count)()
        try:
            self._call(function, *leading, *callbacks, None, ids, count)
        except Error:
            if not raised:
                raise
        if raised:
            raise raised[0]
        return [Value(self, id) for id in ids]

    def if_else(
        self,
        condition: Value,
        then: Callable[[], Results],
        otherwise: Callable[[], Results],
        results: int = 1,
    ) -> list[Value]:
        """Each function is called once, now, and gives that many values of the same types."""
        return self._control(lib.pb_if, [self._own(condition)], [then, otherwise], 0, results)

    def _loop(self, trips: Value, initial: Results, body: Build) -> list[Value]:
        leading = [self._own(trips), self._ids(initial)]
        return self._control(lib.pb_loop, leading, [body], len(initial) + 1, len(initial))[1:]

    def repeat(self, count: Size | Value, body: Build, initial: Results) -> list[Value]:
        """Carries values through `count` turns of body(turn, *values)."""
        return self._loop(
            self.constant(count, "i64"),
            [self.constant(True), *initial],
            lambda goes_on, *carried: [goes_on, *body(carried[-1], *carried[:-1])],
        )

    def while_loop(
        self, condition: Callable[..., Value], body: Build, initial: Results
    ) -> list[Value]:
        """Carries values through body(*values) while condition(*values) holds."""

        def with_condition(values: Results) -> Results:
            return [condition(*values).reshape(()), *values]

        return self._loop(
            self.constant(LARGEST, "i64"),
            with_condition(initial),
            lambda _, *carried: with_condition(body(*carried[:-1])),
        )

    def scan(
        self,
        length: Size,
        body: Callable[[Results, Results], tuple[Results, Results]],
        initial: Results,
        sequences: Results,
        stacks: Results,
        reverse: bool = False,
    ) -> tuple[list[Value], list[Value]]:
        """A loop along the first axis of `sequences` and `stacks`.

        body(carried, rows) gives the next carried values, and a row for each stack. The results
        are the last carried values and the filled stacks.
        """
        split = len(initial)

        def turn(count: Value, *state: Value) -> Results:
            at = length - 1 - count if reverse else count
            carried, rows = body(state[:split], [sequence[at] for sequence in sequences])
            filled = [stack.with_row(at, x) for stack, x in zip(state[split:], rows, strict=True)]
            return [*carried, *filled]

        final = self.repeat(length, turn, [*initial, *stacks]) if length != 0 else initial
        return list(final[:split]), list(final[split:] or stacks)
