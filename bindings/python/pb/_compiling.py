"""Compiling on another thread, so that this one can show progress and take Ctrl-C."""

import ctypes
import sys
import threading
from collections.abc import Mapping
from typing import Any

from . import _nvrtc
from ._library import Progress, check, lib
from ._options import options_of
from .graph import Graph

_QUIET_SECONDS = 1.0  # a compilation that is over by then shows nothing
_REDRAW_SECONDS = 0.1


class _Compilation(threading.Thread):
    def __init__(self, graph: Graph, options: Mapping[str, Any]) -> None:
        super().__init__(name="pb compile")
        self.graph, self.options = graph, options
        self.status = "starting"
        self.is_cancelled = False
        self.program = ctypes.c_void_p()
        self.failure: Exception | None = None
        self.done = threading.Event()

    def report(self, user: int, stage: bytes, done: int, total: int) -> int:
        self.status = f"{stage.decode()} {done}/{total}"
        return self.is_cancelled

    def run(self) -> None:
        try:
            with options_of(self.options) as options:
                callback = Progress(self.report)
                lib.pb_options_set_progress(options, callback, None)
                check(lib.pb_compile(self.graph._handle, options, ctypes.byref(self.program)))
        except Exception as failure:
            self.failure = failure
        finally:
            self.done.set()


def _watch(compilation: _Compilation, shows_progress: bool) -> None:
    if compilation.done.wait(_QUIET_SECONDS if shows_progress else None):
        return
    try:
        while not compilation.done.wait(_REDRAW_SECONDS):
            print(f"\rpb: {compilation.status}\x1b[K", end="", file=sys.stderr, flush=True)
    finally:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def compile_graph(graph: Graph, options: Mapping[str, Any], progress: bool | None) -> int:
    """Gives the handle of the program."""
    if any(word in str(options.get("target")) for word in ("cuda", "portable")):
        _nvrtc.preload()
    if progress is None:
        progress = sys.stderr is not None and sys.stderr.isatty()
    compilation = _Compilation(graph, options)
    compilation.start()
    try:
        _watch(compilation, progress)
    except BaseException:
        compilation.is_cancelled = True
        compilation.done.wait()
        lib.pb_program_free(compilation.program)
        raise
    if compilation.failure:
        raise compilation.failure
    return compilation.program.value or 0
