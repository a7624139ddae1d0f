"""Compiling on another thread, so that this one can show progress and take Ctrl-C."""

import sys
import threading
from collections.abc import Callable, Mapping
from concurrent import futures
from typing import Any

from . import _nvrtc
from ._library import Progress, fetch_handle, lib
from ._options import options_of
from .graph import Graph

_QUIET_SECONDS = 1.0  # a compilation that is over by then shows nothing
_REDRAW_SECONDS = 0.1


def _show_until_done(program: futures.Future[int], status: Callable[[], str]) -> None:
    try:
        while futures.wait([program], _REDRAW_SECONDS).not_done:
            print(f"\rpb: {status()}\x1b[K", end="", file=sys.stderr, flush=True)
    finally:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def compile_graph(graph: Graph, options: Mapping[str, Any], progress: bool | None) -> int:
    """Gives the handle of the program."""
    if any(word in str(options.get("target")) for word in ("cuda", "portable")):
        _nvrtc.preload()
    if progress is None:
        progress = sys.stderr is not None and sys.stderr.isatty()
    program: futures.Future[int] = futures.Future()
    status, is_cancelled = "starting", False

    def report(user: int, stage: bytes, done: int, total: int) -> int:
        nonlocal status
        status = f"{stage.decode()} {done}/{total}"
        return is_cancelled

    def run() -> None:
        try:
            with options_of(options) as handle:
                callback = Progress(report)
                lib.pb_options_set_progress(handle, callback, None)
                compiled = fetch_handle(lib.pb_compile, graph._handle, handle)
            program.set_result(compiled)
        except BaseException as failure:
            program.set_exception(failure)

    threading.Thread(target=run, name="pb compile").start()
    try:
        if futures.wait([program], _QUIET_SECONDS if progress else None).not_done:
            _show_until_done(program, lambda: status)
    except BaseException:
        is_cancelled = True
        if not program.exception():  # which waits for it
            lib.pb_program_free(program.result())
        raise
    return program.result()
