"""A bounded cache of what has been compiled for one function."""

import itertools
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from ._library import lib
from .program import Program

Variant = TypeVar("Variant")

# Enough for the batch sizes or buckets of a server. Each frozen variant has a copy of the weights.
MOST_VARIANTS = 32


def _is_captured(program: Program) -> bool:
    contexts = (context for pool in program._pools.values() for context in pool)
    return any(lib.pb_captured_runs(context._handle) for context in contexts)


class Variants(Generic[Variant]):
    """It drops the variant that has gone unused for the longest. A caller's CUDA graph may replay
    a program at any time, so one that has been captured lasts as long as the cache."""

    def __init__(self, program_of: Callable[[Variant], Program | None]) -> None:
        """`program_of` gives the program that a variant owns, if it does."""
        self._program_of = program_of
        self._entries: dict[Hashable, tuple[Variant, list[int]]] = {}  # with the time of last use
        self._captured: list[Program] = []
        self._clock = itertools.count()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Variant | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry[1][0] = next(self._clock)
        return entry[0]

    def add(self, key: Hashable, variant: Variant) -> None:
        """This raises any error that a dropped variant's queued calls have had."""
        with self._lock:
            is_full = key not in self._entries and len(self._entries) >= MOST_VARIANTS
            stale = min(self._entries.items(), key=lambda item: item[1][1])[0] if is_full else key
            dropped = self.drop(stale)
            self._entries[key] = variant, [next(self._clock)]
        if dropped:
            dropped.wait()

    def drop(self, key: Hashable) -> Program | None:
        entry = self._entries.pop(key, None)
        program = self._program_of(entry[0]) if entry else None
        if program and _is_captured(program):
            self._captured.append(program)
        return program

    def clear(self, keeps_captured: bool) -> None:
        self._captured = list(filter(_is_captured, self.programs)) if keeps_captured else []
        self._entries = {}

    @property
    def programs(self) -> list[Program]:
        listed = [self._program_of(variant) for variant, _ in list(self._entries.values())]
        return [*filter(None, listed), *self._captured]
