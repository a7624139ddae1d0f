"""Forking while other threads are running programs.

A child has only the thread that forked, so a run on any other would stay half done there, with its
lock held. A fork therefore waits for the runs on the CPU to end, and holds new ones back. A context
that is still busy after that is abandoned in the child, where using it is an error.
"""

import os
import threading
import time
import weakref
from typing import Any, Protocol

from ._library import Error


class _Context(Protocol):
    """What a fork needs of a pb.Context."""

    device: str
    _lock: Any
    _finalizer: Any


_PATIENCE_SECONDS = 5.0  # a run may never end, or may be waiting for the thread that forks

_contexts: set[weakref.ref[_Context]] = set()
_forking = threading.Lock()
# Each with its own lock, and whether the fork has that.
_held: list[tuple[_Context, Any, bool]] = []

# Held while a program makes the one context that has its variables.
creating = threading.Lock()


class _HeldBack:
    """Stands in for a lock during a fork. Python's locks are not fair, so a thread that makes call
    after call could otherwise keep the fork waiting."""

    def __init__(self, lock: Any) -> None:
        self._lock = lock
        self.locked = lock.locked

    def __enter__(self) -> None:
        with _forking:
            pass
        self._lock.__enter__()

    def __exit__(self, *exception: object) -> None:
        self._lock.__exit__(*exception)


class _Abandoned:
    def locked(self) -> bool:
        return True

    def __enter__(self) -> None:
        raise Error(
            "this context was in the middle of a run when the process was forked, so its state is "
            "lost; make a new one, or load the program again"
        )

    def __exit__(self, *exception: object) -> None:
        pass


def watch(context: _Context) -> None:
    _contexts.add(weakref.ref(context, _contexts.discard))


def _living() -> list[_Context]:
    return [context for reference in _contexts.copy() if (context := reference())]


def _before() -> None:
    _forking.acquire()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for context in _living():
        if context.device == "cpu" and not isinstance(context._lock, _Abandoned):
            lock, context._lock = context._lock, _HeldBack(context._lock)
            is_taken = False
            try:
                is_taken = lock.acquire(timeout=max(deadline - time.monotonic(), 0))
            finally:
                _held.append((context, lock, is_taken))


def _after() -> None:
    while _held:
        context, lock, is_taken = _held.pop()
        context._lock = lock
        if is_taken:
            lock.release()
    _forking.release()


def _after_in_child() -> None:
    global creating
    creating = threading.Lock()
    _after()
    for context in _living():
        if context._lock.locked():
            context._lock = _Abandoned()
            context._finalizer.detach()


os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_after_in_child)
