"""Times pb beside its peers, checks every result, and prints the table. See bench/README.md.

A workload's engines compile at the same time, each in its own process. They are then checked, and
timed in turns.
"""

import argparse
import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed

import shapes
import suite
from case import Case
from engine import Setup
from flags import CORES, build_folder, parse_with_shared_flags, positive
from report import Result, Row, Table, summary
from worker import Pool, Worker, WorkerError

ROUND_TIMEOUT = 30  # seconds; all else waits for a round, so a hung kernel must not hold it long
CORES_PER_WORKLOAD = 4  # one for each of its engines
FROM_PYTORCH = {"eager", "compile", "autotune"}  # these need not wait for the export


class Contest:
    """One workload's engines."""

    def __init__(self, workload: str, pool: Pool, arguments: argparse.Namespace) -> None:
        precision = suite.precision(workload, arguments.device)
        self.case = Case(workload, precision, arguments.models)
        self.pool, self.arguments = pool, arguments
        engines = [name for name in arguments.engines if suite.competes(name, workload)]
        self.results = {name: Result() for name in engines}
        self.workers: dict[str, Worker] = {}

    @contextlib.contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        try:
            yield
        except WorkerError as error:
            self.results[name].complaint = str(error)

    def prepare(self) -> None:
        arguments, timeout = self.arguments, self.arguments.timeout

        def start(name: str) -> None:
            worker, result = self.workers[name], self.results[name]
            build = arguments.baseline if name == "baseline" else arguments.build
            engine, _, threads = name.partition(":")
            with self.blaming(name):
                if name == "pb":  # its worker makes the export first
                    exported.result()
                setup = Setup(arguments.device, int(threads or arguments.threads), build)
                worker.call("load", setup, timeout=timeout)
                if engine not in FROM_PYTORCH:
                    exported.result()
                # Tuning compares times, so it needs the machine to itself.
                with self.pool.alone(worker) if name == "tuned" else contextlib.nullcontext():
                    seconds = worker.call("start", engine, self.case, timeout=timeout)
                result.compile_seconds = seconds
                exported.result()
                result.score = worker.call("score", timeout=timeout)

        with ThreadPoolExecutor(len(self.workers) + 1) as threads:
            exported = threads.submit(self.workers["pb"].call, "export", self.case, timeout=timeout)
            list(threads.map(start, self.workers))

    def time_round(self) -> None:
        for name, worker in self.workers.items():
            result = self.results[name]
            if not result.complaint:
                with self.blaming(name), self.pool.alone(worker):
                    result.samples += worker.call("time_round", timeout=ROUND_TIMEOUT)

    def hold(self) -> Row:
        logs = self.case.models / "logs"
        logs.mkdir(parents=True, exist_ok=True)
        for name in self.results:
            self.workers[name] = self.pool.start(logs / f"{self.case.folder.name}-{name}.log")
        self.prepare()
        for _ in range(self.arguments.rounds):
            self.time_round()
        for worker in self.workers.values():
            self.pool.stop(worker)
        return Row(self.case, self.results)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Times pb beside its peers.")
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help="default: all that the device has")
    add("--shapes", action="store_true", help="the single layers of shapes.py")
    beside = parser.add_mutually_exclusive_group().add_argument
    beside("--peers", metavar="A,B", help=f"default: all of {suite.PEERS}. A:1 is A on one thread")
    beside("--baseline", type=build_folder, metavar="BUILD", help="another pb, as the only peer")
    add("--quick", action="store_true", help="only the peer that is quickest to start")
    add("--tune", action="store_true", help="also time pb as compiled with --tune")
    add("--jobs", type=positive, help="workloads that are prepared at once")
    add("--timeout", type=positive, default=300, help="seconds for an export or a compilation")
    arguments = parse_with_shared_flags(parser, rounds=8)

    known_peers = suite.PEERS[arguments.device]
    if arguments.peers is None:
        arguments.peers = known_peers[:1] if arguments.quick else known_peers
    else:
        arguments.peers = [peer for peer in arguments.peers.split(",") if peer]
    named = arguments.workloads + (shapes.NAMES if arguments.shapes else [])
    arguments.workloads = list(dict.fromkeys(named or suite.ROWS[arguments.device]))
    if arguments.device == "cpu":
        known_peers = [*known_peers, *(f"{name}:1" for name in ["pb", *known_peers])]
    for given, known in (arguments.peers, known_peers), (arguments.workloads, suite.WORKLOADS):
        for name in set(given) - set(known):
            parser.error(f"{name} is not one of {', '.join(known)}")
    peers = ["baseline"] if arguments.baseline else arguments.peers
    arguments.engines = ["pb", *(["tuned"] if arguments.tune else []), *peers]
    arguments.jobs = arguments.jobs or max(CORES // CORES_PER_WORKLOAD, 1)
    return arguments


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers end too
    if arguments.device == "cuda":  # the workers only compile on the processors, many at once
        for name in "TORCHINDUCTOR_COMPILE_THREADS", "OMP_NUM_THREADS":
            os.environ.setdefault(name, str(max(CORES // arguments.jobs, 1)))
    table = Table(Row.titles(arguments.engines), arguments)
    rows = []
    with ThreadPoolExecutor(arguments.jobs) as threads, Pool() as pool:
        contests = [Contest(workload, pool, arguments) for workload in arguments.workloads]
        for finished in as_completed([threads.submit(contest.hold) for contest in contests]):
            rows.append(finished.result())
            table.add(rows[-1].cells(arguments.engines), rows[-1].as_json())
            for complaint in rows[-1].complaints():
                print(complaint, file=sys.stderr, flush=True)
    if any(row.complaints() for row in rows):
        return 1
    print(summary(rows))
    return 0


if __name__ == "__main__":
    sys.exit(main())
