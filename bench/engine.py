"""An engine is one way of running a case: pb, or one of its peers."""

import importlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import timing


@dataclass(frozen=True)
class Setup:
    """What all engines share."""

    device: str  # "cpu" or "cuda"
    threads: int
    build: Path  # holds pb and libpb.so


class Engine(ABC):
    """Its constructor compiles, so that `run` does nothing but run."""

    compile_seconds: float | None = None
    result: Any  # of the last run

    @abstractmethod
    def run(self) -> None:
        """On a GPU, this only queues the work."""

    def output(self) -> np.ndarray:
        """Runs once more, and gives the output with its axes in the workload's order."""
        self.run()
        return np.asarray(self.result)

    def wait_until_alone(self) -> None:
        """Returns once the work of stopped processes has left the device. On a CPU, it has."""
        return

    def time(self, runs: int) -> float:
        """The seconds that a batch of back-to-back runs takes."""
        return timing.on_host_clock(self.run)(runs)


def engines_for(device: str) -> Any:
    """cpu_engines.py or cuda_engines.py, which is imported only now since PyTorch takes seconds."""
    return importlib.import_module(f"{device}_engines")
