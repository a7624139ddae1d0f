"""Compiled programs: compiling, saving, loading and calling them."""

from __future__ import annotations

import ctypes
import functools
import json
import os
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _forking
from ._arrays import View, call_on
from ._compiling import compile_graph
from ._interface import Entry, Interface
from ._library import Buffer, Error, check, encode, fetch_handle, fetch_text, lib
from ._options import options_of
from .context import Context, Variables
from .generator import Generator, generate_all
from .graph import Graph, Model

_IMPORT_OPTIONS = (
    "model_format",
    "data_folder",
    "map",
    "shape",
    "dim",
    "layout",
    "state",
    "constant",
    "ops",
    "trainable",
    "output",
    "seed",
    "kv_cache",
)


def place_of(views: Sequence[View]) -> str:
    """The first GPU that one of them is on, or else the CPU."""
    for view in views:
        if view[1][2] != "cpu":
            return view[1][2]
    return "cpu"


class Program:
    """Compiled code with its weights, from pb.compile or pb.load. Calling it runs it.

    It runs on the GPU that its inputs are on, and otherwise on its own `device`. Threads that call
    it at once get a context each, unless it has variables: then they take turns in one.
    """

    def __init__(self, handle: int, device: str = "auto", threads: int | None = None) -> None:
        self._handle = handle
        weakref.finalize(self, lib.pb_program_free, handle).atexit = False
        description = self.describe()
        self._interface = Interface(description)
        self.dimensions: list[dict[str, Any]] = description["dimensions"]
        self.quantization: str | None = description.get("quantization")  # a report of its error
        self.entries = self._interface.entries
        self.inputs, self.outputs = self.entries[0].inputs, self.entries[0].outputs
        self._device, self._threads = device, threads
        self._pools: dict[str, list[Context]] = {}  # by the device of the inputs
        self._idle_generators: list[Generator] = []

    def context(self, device: str | None = None, threads: int | None = None) -> Context:
        """A new context, with its own workspace and variables."""
        threads = self._threads if threads is None else threads
        return Context(self._handle, self._interface, device or self._device, threads)

    def _context_for(self, place: str) -> Context:
        """For inputs that are at `place`. It is idle, unless threads must take turns in it."""
        for context in self._pools.get(place, ()):
            if not context._lock.locked() or self._interface.variables:
                return context
        if self._interface.variables:
            return self._share_variables(place)
        context = self.context(None if place == "cpu" else place)
        self._pools.setdefault(place, []).append(context)
        return context

    def _share_variables(self, place: str) -> Context:
        with _forking.creating:
            if not self._pools:
                context = self.context(None if place == "cpu" else place)
            else:
                (context,) = next(iter(self._pools.values()))
                if place not in ("cpu", context.device):
                    raise Error(
                        f"the variables are on {context.device}, but an input is on {place}"
                    )
            self._pools[place] = [context]
        return context

    def _run(self, entry: Entry, arrays: Sequence[Any], views: Sequence[View]) -> list[Any]:
        return self._context_for(place_of(views))._run(entry, arrays, views)

    def _call(self, entry: Entry, inputs: Sequence[Any], named: Mapping[str, Any]) -> Any:
        return call_on(self._run, entry, entry.arrange(inputs, named))

    def __call__(self, /, *inputs: Any, **named_inputs: Any) -> Any:
        """Runs the first entry point. One output comes back bare, and several as a tuple."""
        return self._call(self.entries[0], inputs, named_inputs)

    def __getitem__(self, name: str) -> Callable[..., Any]:
        """An entry point, to be called as the program is."""
        entry = self._interface.entry(name)
        return lambda *inputs, **named_inputs: self._call(entry, inputs, named_inputs)

    @property
    def variables(self) -> Variables:
        """Those that calling the program uses."""
        return self._context_for("cpu").variables

    def generator(self, **options: Any) -> Generator:
        """For a language model: a batch that sequences join and leave, with a cache of its own.

        `options` are cache_tokens, chunk_tokens and sequences, and a context's device and threads.
        """
        return Generator(
            self._handle, {"device": self._device, "threads": self._threads, **options}
        )

    def generate(
        self,
        prompts: Iterable[Iterable[int]],
        max_tokens: int = 64,
        temperature: float = 0,
        top_k: int = 0,
        top_p: float = 1,
        seed: int = 0,
    ) -> list[list[int]]:
        """Continues each prompt, and gives its new token ids, up to and including an end token."""
        try:
            generator = self._idle_generators.pop()
        except IndexError:
            generator = self.generator()
        made = generate_all(generator, prompts, max_tokens, temperature, top_k, top_p, seed)
        self._idle_generators.append(generator)  # after a failure it is dropped, with its sequences
        return made

    def wait(self) -> None:
        """Waits for calls that are queued on a GPU, and raises any error of theirs."""
        for pool in list(self._pools.values()):
            for context in pool:
                if context.device != "cpu":
                    context.wait()

    def save(self, path: str | os.PathLike[str]) -> None:
        check(lib.pb_save(self._handle, encode(path)))

    def to_bytes(self) -> bytes:
        """The artifact that `save` would write."""
        artifact = Buffer()
        check(lib.pb_save_memory(self._handle, ctypes.byref(artifact)))
        try:
            return bytes((ctypes.c_char * artifact.size).from_address(artifact.data))
        finally:
            lib.pb_buffer_free(artifact)

    def __reduce__(self) -> tuple[Any, ...]:
        """A program pickles as its artifact, so its variables start afresh."""
        restore = functools.partial(load, device=self._device, threads=self._threads)
        return restore, (self.to_bytes(),)

    def bind(self, weights: Any, **options: Any) -> Program:
        """A new program with other weights: arrays by name, or a safetensors file."""
        with options_of({"weights": weights, **options}) as handle:
            bound = fetch_handle(lib.pb_program_bind, self._handle, handle)
        return Program(bound, self._device, self._threads)

    @property
    def metadata(self) -> dict[str, str]:
        """What the model says of itself, such as ONNX's metadata_props."""
        return dict(self.describe().get("metadata", {}))

    def describe(self) -> Any:
        """Its dimensions, entry points, weights, targets and kernels."""
        return json.loads(fetch_text(lib.pb_program_describe, self._handle))


def _by_name(graph: Graph, samples: Iterable[Any]) -> list[Mapping[str, Any]]:
    description = json.loads(graph.describe("json"))
    names = [each["name"] for each in description["entries"][0]["inputs"]]
    reads_prompts = "pb.architecture" in description.get("metadata", {})
    named = []
    for sample in samples:
        if reads_prompts and not isinstance(sample, Mapping):
            sample = {"tokens": np.asarray(sample)}
        elif not isinstance(sample, Mapping):
            arrays = sample if isinstance(sample, tuple | list) else (sample,)
            if len(arrays) != len(names):
                raise Error(f"a sample has {len(arrays)} arrays, but the inputs are {names}")
            sample = dict(zip(names, arrays, strict=True))
        named.append(sample)
    return named


def compile(
    model: Graph | Model,
    *,
    device: str = "auto",
    threads: int | None = None,
    progress: bool | None = None,
    samples: Iterable[Any] = (),
    **options: Any,
) -> Program:
    """Compiles a graph, or a model in ONNX or pb's text form: a file, bytes or a ModelProto.
    A language model may be a Hugging Face folder or a GGUF file.

    `options` are pb's own, for importing and compiling: target="cuda", dim={"batch": (1, 8, 64)}.
    `device` and `threads` are for calling the program. By default, progress shows on a terminal.
    Each of `samples` is a typical call, for `quantize`: an array, a tuple of them or a dict.
    A language model's is a list of token ids.
    """
    if not isinstance(model, Graph):
        path, model = model, Graph()
        model.add_model(path, **{key: options.pop(key, None) for key in _IMPORT_OPTIONS})
    if samples := list(samples):
        options["samples"] = _by_name(model, samples)
    return Program(compile_graph(model, options, progress), device, threads)


def load(
    source: str | os.PathLike[str] | bytes,
    *,
    device: str = "auto",
    threads: int | None = None,
    **options: Any,
) -> Program:
    """Loads an artifact from a file or from bytes. It holds native code, so trust it as such."""
    if isinstance(source, bytes) and options.get("map"):
        raise Error("only a file can be mapped")
    with options_of({"threads": threads, **options}) as handle:
        if isinstance(source, bytes):
            loaded = fetch_handle(lib.pb_load_memory, source, len(source), handle)
        else:
            loaded = fetch_handle(lib.pb_load, encode(source), handle)
    return Program(loaded, device, threads)


def devices() -> Any:
    """This machine's devices, with the reason for each kind that cannot be used."""
    return json.loads(fetch_text(lib.pb_devices_describe))
