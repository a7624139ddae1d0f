"""An engine is one way of running a case: pb, or one of its peers."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Setup:
    """What all engines share."""

    device: str  # "cpu" or "cuda"
    threads: int
    build: Path  # holds pb and libpb.so


class Engine(ABC):
    """Its constructor compiles, so that `run` does nothing but run."""

    compile_seconds: float | None = None

    @abstractmethod
    def run(self) -> None:
        """On a GPU, this only queues the work."""

    @abstractmethod
    def output(self) -> np.ndarray:
        """Runs once more, and gives the output with its axes in the workload's order."""

    def wait_until_alone(self) -> None:
        """Returns once the work of stopped processes has left the device. On a CPU, it has."""
        return

    def time(self, runs: int) -> float:
        """The seconds that a batch of back-to-back runs takes."""
        start = time.perf_counter()
        for _ in range(runs):
            self.run()
        return time.perf_counter() - start
