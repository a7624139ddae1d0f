"""Letting Ctrl-C, or any signal's handler, stop a run that is in a loop.

Python runs handlers only on the main thread, and only while that thread is in Python. So a long
loop calls back now and then, and an exception that a handler raises cancels the run.
"""

import ctypes
import threading
from collections.abc import Iterator

from ._library import Progress, lib


def _handle_signals(raised: list[BaseException]) -> Iterator[bool]:
    """Each step says whether to cancel. A plain function would not do: a pending handler runs as
    the function is entered, before any `try`, and ctypes would swallow its exception."""
    while True:
        try:
            while True:
                yield bool(raised)
                ctypes.pythonapi.PyErr_CheckSignals()
        except GeneratorExit:
            return
        except BaseException as exception:
            raised.append(exception)


class SignalWatch:
    """It is entered around each run of one context, with that context's lock held."""

    def __init__(self, handle: int) -> None:
        self._handle = handle
        self._raised: list[BaseException] = []
        steps = _handle_signals(self._raised)
        next(steps)
        # The callback's arguments are not needed, and C lets a function ignore them.
        self._callback = ctypes.cast(ctypes.CFUNCTYPE(ctypes.c_int32)(steps.__next__), Progress)
        self._is_on = False

    def __enter__(self) -> None:
        """Other threads are never called back: a daemon's run may outlast the interpreter."""
        is_main = threading.get_ident() == threading.main_thread().ident
        if is_main != self._is_on:
            lib.pb_set_progress(self._handle, self._callback if is_main else Progress(), None)
            self._is_on = is_main

    def __exit__(self, *exception: object) -> None:
        """Raises what has cancelled the run, if a handler did."""
        if self._raised:
            cause = self._raised[0]
            self._raised.clear()
            raise cause from None
