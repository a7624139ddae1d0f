"""Times pb's generator on a language model, beside transformers. See bench/README.md."""

import argparse
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import batching_engines as engines
from batching_engines import Work
from engine import Setup
from flags import parse_with_shared_flags, positive
from report import Result, Table, figure
from run import ROUND_TIMEOUT
from sessions import cost_of
from worker import Pool, Worker, WorkerError

# Vocabulary, width, the MLP's width, layers, heads, heads of keys; and whether the head is tied.
SMALL = engines.Shape(128256, 2048, 8192, 16, 32, 8, True)  # Llama 3.2 1B
LARGE = engines.Shape(128256, 4096, 14336, 32, 32, 8, False)  # Llama 3.1 8B

# Of a token's logit below the best, in standard deviations. An unrelated token's is about 4.
REGRET_LIMIT = 0.02


class Contest(NamedTuple):
    """The ratio is the fastest peer's time over that of `own`."""

    work: Work
    own: str
    peers: tuple[str, ...]


MIXED_LENGTHS = tuple(np.random.default_rng(0).integers(64, 2048, 32).tolist())
CONTESTS = {
    "int4": Contest(Work((512,), 128), "pb int4", ("pb",)),
    "batch": Contest(Work(MIXED_LENGTHS, 32), "pb", ("compile", "compile, grouped")),
    "prompt": Contest(Work((2048,), 0), "pb", ("compile", "compile, grouped")),
}
COMPILING = "compile-8b"


class Entrant:
    """One engine in one contest."""

    def __init__(self, pool: Pool, contest: str, engine: str, arguments: argparse.Namespace):
        self.contest, self.engine, self.arguments = contest, engine, arguments
        self.setup = Setup(arguments.device, arguments.threads, arguments.build)
        self.worker = pool.start(arguments.models / "logs" / f"{contest}-{engine}.log")
        self.result = Result()

    def call(self, *given: Any, timeout: float) -> Any:
        try:
            return None if self.result.complaint else self.worker.call(*given, timeout=timeout)
        except WorkerError as error:
            self.result.complaint = str(error)

    def prepare(self, folder: Path, judge: Worker, lock: Any) -> None:
        work, timeout = CONTESTS[self.contest].work, self.arguments.timeout
        task = engines.prepare, self.engine, work, folder, self.setup
        if answers := self.call("apply", *task, timeout=timeout):
            with lock:
                judging = engines.score, work, answers, folder, self.setup
                self.result.score = judge.call("apply", *judging, timeout=timeout)
            self.result.judge(REGRET_LIMIT)

    def time_round(self, pool: Pool) -> None:
        with pool.alone(self.worker):
            samples = self.call("apply", engines.time_round, self.setup, timeout=ROUND_TIMEOUT)
        self.result.samples += samples or []


def show(name: str, results: dict[str, Result], table: Table) -> list[str]:
    """Gives the complaints."""
    contest = CONTESTS[name]
    sound = {key: result.median_ms for key, result in results.items() if not result.complaint}
    peers = [sound[key] for key in contest.peers if key in sound]
    ratio = min(peers) / sound[contest.own] if peers and contest.own in sound else None
    record = {"contest": name, "ratio": ratio, **{k: x.as_json() for k, x in results.items()}}
    table.add([name, "", "", figure(ratio, ".2f")], record)
    for key, result in results.items():
        table.show([key, result.cell(), figure(result.error, ".1e"), ""])
    return [f"{name}, {key}: {x.complaint}" for key, x in results.items() if x.complaint]


def hold(names: list[str], pool: Pool, arguments: argparse.Namespace) -> list[str]:
    setup = Setup(arguments.device, arguments.threads, arguments.build)
    folder = arguments.models / "llama-1b"
    judge = pool.start(arguments.models / "logs" / "reference.log")
    entrants = [
        Entrant(pool, name, engine, arguments)
        for name in names
        for engine in (CONTESTS[name].own, *CONTESTS[name].peers)
    ]
    shape = SMALL._replace(layers=arguments.layers or SMALL.layers)
    judge.call("apply", engines.write_checkpoint, shape, folder, setup, timeout=arguments.timeout)
    lock = threading.Lock()
    with ThreadPoolExecutor(len(entrants)) as threads:
        list(threads.map(lambda entrant: entrant.prepare(folder, judge, lock), entrants))
    for entrant in entrants * arguments.rounds:
        entrant.time_round(pool)

    table = Table(["contest, engine", "ms", "regret", "ratio"], arguments)
    complaints = []
    for name in names:
        complaints += show(name, {x.engine: x.result for x in entrants if x.contest == name}, table)
    return complaints


def compile_large(pool: Pool, arguments: argparse.Namespace) -> None:
    """With an empty kernel cache, and the checkpoint in the page cache."""
    setup = Setup(arguments.device, arguments.threads, arguments.build)
    folder = arguments.models / "llama-8b"
    shape = LARGE._replace(layers=arguments.layers or LARGE.layers)
    writer = pool.start(arguments.models / "logs" / "writer.log")
    writer.call("apply", engines.write_checkpoint, shape, folder, setup, timeout=arguments.timeout)
    weights = sum(path.stat().st_size for path in folder.glob("*.safetensors")) / 1e6
    words = "compile", folder, "-o", folder / "model.pbart"
    flags = engines.flags_for("pb", setup)
    seconds, megabytes = cost_of(setup.build / "pb", *words, *flags, PB_CACHE="off")
    shutil.rmtree(folder)
    print(f"{COMPILING}: {seconds:.1f} s, and {megabytes / weights:.2f} times its {weights:.0f} MB")


def main() -> int:
    known = [*CONTESTS, COMPILING]
    parser = argparse.ArgumentParser(description="Times generating with a language model.")
    parser.add_argument("contests", nargs="*", help=f"default: {', '.join(known)}")
    parser.add_argument("--layers", type=positive, help="default: all that the model has")
    parser.add_argument("--timeout", type=positive, default=600, help="seconds to prepare one")
    arguments = parse_with_shared_flags(parser, rounds=4)
    chosen = arguments.contests or known
    if set(chosen) - set(known):
        parser.error(f"the contests are {', '.join(known)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers end too
    (arguments.models / "logs").mkdir(parents=True, exist_ok=True)
    complaints = []
    if names := [name for name in chosen if name in CONTESTS]:
        with Pool() as pool:
            complaints = hold(names, pool, arguments)
    if COMPILING in chosen:
        with Pool() as pool:
            compile_large(pool, arguments)
    for complaint in complaints:
        print(complaint, file=sys.stderr)
    return bool(complaints)


if __name__ == "__main__":
    sys.exit(main())
