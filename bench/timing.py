"""The benchmark's one timing loop.

Engines are timed in turns, round after round, so that a machine's slow moments fall on all of them
alike. A round warms one engine up, and then times batches of back-to-back runs.
"""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

Run = Callable[[], object]
Timer = Callable[[int], float]  # makes a batch of that many runs, and gives its seconds

# Of a round. Another engine has just had the caches and the clocks, and its threads may still spin.
WARM_UP_SHARE = 0.2


class Pace(NamedTuple):
    round_seconds: float
    batch_seconds: float  # enough for the clock, and for a batch's start and end not to count


PACES = {"cpu": Pace(0.25, 0.001), "cuda": Pace(0.06, 0.005)}
# On the host's clock, a GPU's batch starts with the GPU idle and ends with a wait for it.
GPU_FROM_HOST = Pace(0.25, 0.05)


def on_host_clock(run: Run, wait: Run = lambda: None) -> Timer:
    """`wait` returns once the runs that are queued have ended."""

    def time_batch(runs: int) -> float:
        start = time.perf_counter()
        for _ in range(runs):
            run()
        wait()
        return time.perf_counter() - start

    return time_batch


class Sampler:
    """One engine's rounds. The size of a batch is found while it warms up."""

    def __init__(self, timer: Timer, pace: Pace) -> None:
        self.timer, self.pace, self.runs = timer, pace, 1

    def round(self) -> list[float]:
        """The milliseconds of a run in each batch, of at least one."""
        start = time.perf_counter()
        while time.perf_counter() < start + WARM_UP_SHARE * self.pace.round_seconds:
            if self.timer(self.runs) < self.pace.batch_seconds:
                self.runs *= 2
        samples: list[float] = []
        while not samples or time.perf_counter() < start + self.pace.round_seconds:
            samples.append(1e3 * self.timer(self.runs) / self.runs)
        return samples


def in_turns(timers: Mapping[str, Timer], rounds: int, pace: Pace) -> dict[str, list[float]]:
    """The samples of engines that share this process."""
    samplers = {name: Sampler(timer, pace) for name, timer in timers.items()}
    samples: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(rounds):
        for name, sampler in samplers.items():
            samples[name] += sampler.round()
    return samples


def medians(timers: Mapping[str, Timer], rounds: int, pace: Pace) -> dict[str, float]:
    return {name: statistics.median(own) for name, own in in_turns(timers, rounds, pace).items()}


def host_medians(runs: Mapping[str, Run], rounds: int, wait: Run | None = None) -> dict[str, float]:
    """By the host's clock. `wait` is for runs that are queued on a GPU."""
    timers = {name: on_host_clock(run, wait or (lambda: None)) for name, run in runs.items()}
    return medians(timers, rounds, GPU_FROM_HOST if wait else PACES["cpu"])
