"""Running a program on one device."""

from __future__ import annotations

import ctypes
import functools
import json
import math
import os
import re
import threading
import warnings
import weakref
from array import array as word_array
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _forking
from ._arrays import LIBRARIES, NUMPY, Maker, Shape, Signature, View, byte_size, call_on, view_of
from ._interface import Entry, Interface, Tensor
from ._library import (
    Code,
    Error,
    check,
    encode,
    fetch_handle,
    fetch_text,
    lib,
    sizes_array,
    unsupported,
)
from ._options import options_of
from ._signals import SignalWatch
from ._types import numpy_type

_OUTPUT, _VARIABLE = 1, 2  # of pb_role
_MOST_KEPT_PLANS = 256

# Pairs of an input and the output that is written over it, by their numbers. Such a result is None.
Updates = tuple[tuple[int, int], ...]


def leading_array(arrays: Sequence[Any], views: Sequence[View]) -> Any:
    """Results are made like this: the first array on a GPU, else the first of a framework."""
    on_gpus = (array for array, view in zip(arrays, views, strict=False) if view[1][2] != "cpu")
    foreign = (array for array in arrays if LIBRARIES[array.__class__] is not NUMPY)
    return next(on_gpus, next(foreign, None))


def _at_input(words: Any, place: int) -> tuple[None, int]:
    return None, words[2 * place]


def _current_shape(handle: int, entry: int, role: int, number: int, tensor: Tensor) -> Shape:
    sizes = (ctypes.c_int64 * len(tensor.shape))()
    check(lib.pb_get_shape(handle, entry, role, number, sizes, len(sizes)))
    return tuple(sizes)


class _Plan:
    """All that the runs of an entry point have in common while their inputs are alike."""

    def __init__(
        self,
        handle: int,
        entry: Entry,
        signatures: Sequence[Signature],
        like: Any,
        updates: Updates,
    ) -> None:
        self.handle, self.entry, self.signatures = handle, entry, signatures
        for tensor, (type, _, _) in zip(entry.inputs, signatures, strict=True):
            if type != tensor.type:
                raise Error(
                    f"the input '{tensor.name}' must be {numpy_type(tensor.type)}, but is "
                    f"{numpy_type(type)}; convert it"
                )
        self.give_shapes()
        self.has_fixed_outputs = all(isinstance(n, int) for x in entry.outputs for n in x.shape)

        self.library, self.updates = LIBRARIES[like.__class__], updates
        device = next((device for _, _, device in signatures if device != "cpu"), None)
        self.is_on_gpu = device is not None
        stays_there = device and all(each[2] == device for each in signatures)
        self.find_stream = self.library.stream_finder(device) if device else None
        self.must_wait = not (stays_there and self.find_stream)

        # The pb_bytes and then the pb_buffers, as pairs of words.
        sizes = [*map(byte_size, signatures), *[0] * len(entry.outputs)]
        self.words = word_array("Q", [word for size in sizes for word in (0, size)])
        first, _ = self.words.buffer_info()
        outputs = first + 2 * len(signatures) * self.words.itemsize
        self.arguments = (
            ctypes.c_void_p(handle),
            ctypes.c_int32(entry.number),
            ctypes.c_void_p(first),
            ctypes.c_size_t(len(signatures)),
            ctypes.c_void_p(outputs),
            ctypes.c_size_t(len(entry.outputs)),
        )
        self.plan_outputs(like)

    def plan_outputs(self, like: Any) -> None:
        size = ctypes.c_size_t()
        for number in range(len(self.entry.outputs)):
            check(
                lib.pb_get_size(self.handle, self.entry.number, _OUTPUT, number, ctypes.byref(size))
            )
            self.words[2 * (len(self.signatures) + number) + 1] = size.value
        self.bounds = self.output_shapes()
        self.makers: list[Maker] = [
            self.library.maker(tensor.type, shape, like)
            for tensor, shape in zip(self.entry.outputs, self.bounds, strict=True)
        ]
        for place, number in self.updates:
            self.makers[number] = functools.partial(_at_input, self.words, place)

    def enlarge(self, outputs: Sequence[Any]) -> None:
        """After a run for which these outputs were too small."""
        self.plan_outputs(next(output for output in outputs if output is not None))

    def give_shapes(self) -> None:
        for number, (_, shape, _) in enumerate(self.signatures):
            sizes = sizes_array(shape), len(shape)
            check(lib.pb_set_shape(self.handle, self.entry.number, number, *sizes))

    def output_shapes(self) -> list[Shape]:
        return [
            _current_shape(self.handle, self.entry.number, _OUTPUT, number, tensor)
            for number, tensor in enumerate(self.entry.outputs)
        ]

    def bind(self, views: Sequence[View]) -> list[Any]:
        """Makes the outputs, and puts all addresses in place."""
        words, place, outputs = self.words, 0, []
        for view in views:
            words[place] = view[0]
            place += 2
        for make in self.makers:
            output, words[place] = make()
            outputs.append(output)
            place += 2
        return outputs

    def run(self, views: Sequence[View]) -> list[Any]:
        outputs = self.bind(views)
        if not self.is_on_gpu:
            error = lib.pb_run(*self.arguments)
        elif self.must_wait or not self.find_stream:
            error = self.enqueue_and_wait()
        else:
            error = lib.pb_enqueue(*self.arguments, self.find_stream())
        if error:
            if lib.pb_error_code(error) != Code.TOO_SMALL:
                check(error)
            lib.pb_error_free(error)
            self.enlarge(outputs)
            return _Plan.run(self, views)
        return outputs if self.has_fixed_outputs else self.cut(outputs)

    def enqueue_and_wait(self) -> Any:
        captured = lib.pb_captured_runs(self.handle)
        error = lib.pb_enqueue(*self.arguments, self.find_stream() if self.find_stream else None)
        if not error and lib.pb_captured_runs(self.handle) != captured:
            raise unsupported(
                "to be captured in a graph, a call needs all its inputs on the GPU: a replay would "
                "read host memory that is gone by then"
            )
        late_error = lib.pb_wait(self.handle)
        lib.pb_error_free(late_error if error else None)
        return error or late_error

    def cut(self, outputs: list[Any]) -> list[Any]:
        """An output whose size depends on the data was made larger."""
        return [
            output if shape == bound else self.library.leading(output, math.prod(shape), shape)
            for output, shape, bound in zip(outputs, self.output_shapes(), self.bounds, strict=True)
        ]


class _LoopingPlan(_Plan):
    """A run with a loop may never end, so it has to take Ctrl-C."""

    def __init__(self, watch: SignalWatch, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.watch = watch

    def run(self, views: Sequence[View]) -> list[Any]:
        with self.watch:
            return super().run(views)


class Variables(Mapping[str, Any]):
    """A context's variables by name. Reading one gives a copy, as a NumPy array."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._tensors = {x.name: (i, x) for i, x in enumerate(context._interface.variables)}

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __getitem__(self, name: str) -> np.ndarray[Any, Any]:
        number, tensor = self._tensors[name]
        handle = self._context._handle
        with self._context._lock:
            shape = _current_shape(handle, 0, _VARIABLE, number, tensor)
            array = np.empty(shape, numpy_type(tensor.type))
            check(lib.pb_variable_read(handle, number, array.ctypes.data, array.nbytes))
        return array

    def __setitem__(self, name: str, array: Any) -> None:
        number, tensor = self._tensors[name]
        address, signature, _ = view = view_of(tensor.coerce(array))
        shape = tuple(  # an axis that grows takes any size
            given if isinstance(own, str) else own
            for own, given in zip(tensor.shape, signature[1], strict=False)
        )
        if signature[:2] != (tensor.type, shape) or len(shape) != len(tensor.shape):
            raise Error(
                f"the variable '{name}' is {tensor.type}{list(tensor.shape)}, "
                f"not {signature[0]}{list(signature[1])}"
            )
        self._context._call(lib.pb_variable_write, number, address, byte_size(signature))
        del view

    def reset(self) -> None:
        self._context._call(lib.pb_variables_reset)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes them all as a safetensors file."""
        self._context._call(lib.pb_variables_save, encode(path))

    def load(self, path: str | os.PathLike[str]) -> None:
        self._context._call(lib.pb_variables_load, encode(path))


class Context:
    """A program on one device, with a workspace and variables of its own, from Program.context.

    Calling it runs the first entry point. Calls from several threads take turns.
    """

    def __init__(
        self, program: int, interface: Interface, device: str, threads: int | None
    ) -> None:
        with options_of({"device": device, "threads": threads}) as options:
            self._handle = fetch_handle(lib.pb_context_create, program, options)
        # At exit, another thread may still be running, and a driver may be gone already.
        self._finalizer = weakref.finalize(self, lib.pb_context_free, self._handle)
        self._finalizer.atexit = False
        self.device: str = lib.pb_context_device(self._handle).decode()
        self.passed_over: str = lib.pb_context_passed_over(self._handle).decode()
        self._interface = interface
        self._lock: Any = threading.Lock()  # a fork puts others in its place
        self._plans: dict[object, _Plan] = {}
        self._latest: _Plan | None = None
        _forking.watch(self)
        # A machine that has no GPU at all gives no numbered device, and needs no warning.
        if self.device == "cpu" and re.search(r"(^|; )[a-z]+:\d+: ", self.passed_over):
            message = f"pb runs on the CPU, after passing over {self.passed_over}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    @functools.cached_property
    def _signal_watch(self) -> SignalWatch:
        return SignalWatch(self._handle)

    @property
    def variables(self) -> Variables:
        return Variables(self)

    def _call(self, function: Any, *arguments: object) -> None:
        with self._lock:
            check(function(self._handle, *arguments))

    def _plan(
        self, entry: Entry, arrays: Sequence[Any], views: Sequence[View], updates: Updates = ()
    ) -> _Plan:
        signatures = [view[1] for view in views]
        key = (entry.number, updates, *signatures, *[array.__class__ for array in arrays])
        plan = self._plans.get(key)
        if plan is not self._latest or plan is None:
            self._latest = None
            if plan:
                plan.give_shapes()
            else:
                if len(self._plans) >= _MOST_KEPT_PLANS:
                    self._plans.clear()
                parts = self._handle, entry, signatures, leading_array(arrays, views), updates
                plan = _LoopingPlan(self._signal_watch, *parts) if entry.has_loop else _Plan(*parts)
            self._latest = self._plans[key] = plan
        return plan

    def _run(self, entry: Entry, arrays: Sequence[Any], views: Sequence[View]) -> list[Any]:
        with self._lock:
            return self._plan(entry, arrays, views).run(views)

    def run(self, entry: str | int, /, *inputs: Any, **named_inputs: Any) -> Any:
        """Runs an entry point. One output comes back bare, and several as a tuple."""
        found = self._interface.entry(entry)
        return call_on(self._run, found, found.arrange(inputs, named_inputs))

    def __call__(self, /, *inputs: Any, **named_inputs: Any) -> Any:
        return self.run(0, *inputs, **named_inputs)

    def profile(self, entry: str | int, /, *inputs: Any, **named_inputs: Any) -> Any:
        """Runs an entry point, and gives each launch's layers, time, bytes and operations."""
        found = self._interface.entry(entry)
        arrays = found.arrange(inputs, named_inputs)
        views = [view_of(array) for array in arrays]
        with self._lock:
            plan = self._plan(found, arrays, views)
            while True:
                outputs = plan.bind(views)
                try:
                    with self._signal_watch:
                        return json.loads(fetch_text(lib.pb_profile, *plan.arguments))
                except Error as error:
                    if error.code != Code.TOO_SMALL:
                        raise
                plan.enlarge(outputs)

    def wait(self) -> None:
        """Waits for runs that are queued on a GPU, and raises any error of theirs."""
        self._call(lib.pb_wait)

    def cancel(self) -> None:
        """Stops the run that another thread has in progress."""
        lib.pb_cancel(self._handle)
