"""Each engine lives in a process of its own, and this module holds both ends of the connection.

Engines thus compile in parallel, and one that crashes or hangs spoils only its own result. While
one is timed, all the others are stopped by a signal, with whatever they have started: neither a
compiler nor a pool's spinning threads can then take its cores or its GPU.
"""

import contextlib
import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import check
import timing
from case import Case
from engine import Setup, engines_for
from sessions import use_build

POLL_SECONDS = 0.5


class Service:
    """The calls that a worker answers."""

    def export(self, case: Case) -> None:
        importlib.import_module("export").export(case)

    def load(self, setup: Setup) -> None:
        self.setup = setup
        use_build(setup.build)
        self.engines = engines_for(setup.device).ENGINES

    def start(self, name: str, case: Case) -> float | None:
        self.case, self.engine = case, self.engines[name](case, self.setup)
        self.sampler = timing.Sampler(self.engine.time, timing.PACES[self.setup.device])
        return self.engine.compile_seconds

    def apply(self, function: Callable[..., Any], *arguments: object) -> Any:
        return function(*arguments)

    def score(self) -> check.Score:
        return check.score(self.case.folder, self.engine.output())

    def time_round(self) -> list[float]:
        self.engine.wait_until_alone()
        return self.sampler.round()


def serve(connection: Connection) -> None:
    service = Service()
    while True:
        method, arguments = connection.recv()
        try:
            connection.send((getattr(service, method)(*arguments), None))
        except Exception as error:
            traceback.print_exc()
            connection.send((None, f"{type(error).__name__}: {error}"))


class WorkerError(Exception):
    pass


class Worker:
    def __init__(self, log: Path) -> None:
        self.log = log
        self.is_paused = False
        self.connection, theirs = multiprocessing.Pipe()
        with theirs, log.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-X", "faulthandler", __file__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )

    def signal(self, number: int) -> None:
        if self.process.returncode is None:  # afterwards its number may be another's
            os.killpg(self.process.pid, number)

    def pause(self, paused: bool) -> None:
        self.is_paused = paused
        self.signal(signal.SIGSTOP if paused else signal.SIGCONT)

    def answers_within(self, seconds: float) -> bool:
        """Time that it spends paused does not count."""
        while seconds > 0:
            if self.connection.poll(POLL_SECONDS):
                return True
            seconds -= 0 if self.is_paused else POLL_SECONDS
        return False

    def call(self, method: str, *arguments: object, timeout: float) -> Any:
        try:
            self.connection.send((method, arguments))
            if not self.answers_within(timeout):
                self.signal(signal.SIGKILL)
                raise WorkerError(f"{method} took over {timeout:.0f} s")
            result, failure = self.connection.recv()
        except (EOFError, OSError):
            last_words = self.log.read_text(errors="replace").strip()[-1000:]
            raise WorkerError(f"its process died in {method}\n{last_words}") from None
        if failure:
            raise WorkerError(failure)
        return result


class Pool:
    """All the workers. Leaving its `with` block kills those that remain."""

    def __init__(self) -> None:
        self.workers: set[Worker] = set()
        self.is_open = True
        self.lock = threading.Lock()  # held while one worker is timed

    def start(self, log: Path) -> Worker:
        with self.lock:
            if not self.is_open:
                raise WorkerError("the benchmark was interrupted")
            worker = Worker(log)
            self.workers.add(worker)
            return worker

    def stop(self, worker: Worker) -> None:
        with self.lock:
            worker.signal(signal.SIGKILL)
            worker.process.wait()
            self.workers.discard(worker)

    @contextlib.contextmanager
    def alone(self, worker: Worker) -> Iterator[None]:
        with self.lock:
            others = self.workers - {worker}
            for other in others:
                other.pause(True)
            try:
                yield
            finally:
                for other in others:
                    other.pause(False)

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self.is_open = False
        for worker in list(self.workers):
            self.stop(worker)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
