"""Generating tokens with a language model. The library does the batching; text is the caller's."""

from __future__ import annotations

import ctypes
import operator
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from . import _forking
from ._library import Error, check, error_at, fetch_handle, lib
from ._options import options_of

_ENDINGS = (None, "end_token", "max_tokens", "failed")  # of pb_ending
_LARGEST_ID = 2**31 - 1


class _Sampling(ctypes.Structure):
    _fields_ = (
        ("max_tokens", ctypes.c_int64),
        ("temperature", ctypes.c_float),
        ("top_k", ctypes.c_int32),
        ("top_p", ctypes.c_float),
        ("seed", ctypes.c_uint64),
    )


class _Token(ctypes.Structure):
    _fields_ = (
        ("sequence", ctypes.c_int64),
        ("id", ctypes.c_int32),
        ("ending", ctypes.c_int32),
        ("error", ctypes.c_void_p),
    )


class Token(NamedTuple):
    """A sequence's next token. With an `ending` the sequence has left: by an "end_token", at its
    "max_tokens", or because it "failed", and then there is an `error` and no token."""

    sequence: int
    id: int
    ending: str | None
    error: Error | None


def _saturated(number: int, most: int) -> int:
    """ctypes would wrap it around."""
    return max(-1, min(operator.index(number), most))


class Generator:
    """A batch that sequences join and leave between steps, from Program.generator.

    Iterating over it gives tokens as they come, until no sequence is left. Threads take turns.
    """

    def __init__(self, program: int, options: Mapping[str, Any]) -> None:
        with options_of(options) as handle:
            self._handle = fetch_handle(lib.pb_generator_create, program, handle)
        self._finalizer = weakref.finalize(self, lib.pb_generator_free, self._handle)
        self._finalizer.atexit = False
        self.device: str = lib.pb_generator_device(self._handle).decode()
        self._lock: Any = threading.Lock()  # a fork puts others in its place
        _forking.watch(self)

    def add(
        self,
        prompt: Iterable[int],
        max_tokens: int = 64,
        temperature: float = 0,
        top_k: int = 0,
        top_p: float = 1,
        seed: int = 0,
    ) -> int:
        """Adds a sequence, and gives the number that its tokens will carry."""
        if isinstance(prompt, str | bytes) or not isinstance(prompt, Iterable):
            raise Error(f"a prompt is a list of token ids, not {prompt!r:.60}")
        ids = [operator.index(id) for id in prompt]
        if wild := [id for id in ids if abs(id) > _LARGEST_ID]:
            raise Error(f"the prompt has the token {wild[0]}, outside the vocabulary")
        counts = _saturated(max_tokens, 2**63 - 1), _saturated(top_k, _LARGEST_ID)
        sampling = _Sampling(counts[0], temperature, counts[1], top_p, operator.index(seed))
        number = ctypes.c_int64()
        listed = (ctypes.c_int32 * len(ids))(*ids), len(ids)
        with self._lock:
            check(
                lib.pb_generator_add(
                    self._handle, *listed, ctypes.byref(sampling), ctypes.byref(number)
                )
            )
        return number.value

    def remove(self, sequence: int) -> None:
        """Drops a sequence, unless it has left already."""
        with self._lock:
            lib.pb_generator_remove(self._handle, sequence)

    def __len__(self) -> int:
        """How many sequences are running or waiting."""
        with self._lock:
            return int(lib.pb_generator_count(self._handle))

    def step(self) -> list[Token]:
        """Runs the model once. A sequence gives no token while its prompt is being read."""
        tokens, count = ctypes.POINTER(_Token)(), ctypes.c_size_t()
        with self._lock:
            check(lib.pb_generator_step(self._handle, ctypes.byref(tokens), ctypes.byref(count)))
            return [
                Token(x.sequence, x.id, _ENDINGS[x.ending], x.error and error_at(x.error))
                for x in tokens[: count.value]
            ]

    def __iter__(self) -> Iterator[Token]:
        while len(self) > 0:
            yield from self.step()


def generate_all(
    generator: Generator, prompts: Iterable[Iterable[int]], max_tokens: int, *sampling: Any
) -> list[list[int]]:
    """Runs the prompts to their ends, in a generator that is idle."""
    if max_tokens == 0:
        return [[] for _ in prompts]
    made: dict[int, list[int]] = {generator.add(x, max_tokens, *sampling): [] for x in prompts}
    for token in generator:
        if token.error:
            raise token.error
        made[token.sequence].append(token.id)
    return list(made.values())
