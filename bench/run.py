"""Times pb beside its peers, checks every result, and prints the table. See bench/README.md.

A workload's engines compile at the same time, each in its own process. They are then checked, and
timed in turns, round after round, so that a machine's slow moments fall on all of them alike.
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
from flags import CORES, parse_with_shared_flags, positive, write_json
from report import Result, Row, Table, summary
from worker import Pool, Worker, WorkerError

ROUND_SECONDS = {"cpu": 0.25, "cuda": 0.06}
ROUND_TIMEOUT = 30  # seconds; all else waits for a round, so a hung kernel must not hold it long
CORES_PER_WORKLOAD = 4  # one for each of its engines
FROM_PYTORCH = {"eager", "compile", "autotune"}  # these need not wait for the export


class Contest:
    """One workload's engines."""

    def __init__(self, workload: str, pool: Pool, arguments: argparse.Namespace) -> None:
        precision = suite.precision(workload, arguments.device)
        self.case = Case(workload, precision, arguments.models)
        self.setup = Setup(arguments.device, arguments.threads, arguments.build)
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
        timeout = self.arguments.timeout

        def start(name: str) -> None:
            worker, result = self.workers[name], self.results[name]
            with self.blaming(name):
                if name == "pb":  # its worker makes the export first
                    exported.result()
                worker.call("load", self.setup, timeout=timeout)
                if name not in FROM_PYTORCH:
                    exported.result()
                # Tuning compares times, so it needs the machine to itself.
                with self.pool.alone(worker) if name == "tuned" else contextlib.nullcontext():
                    result.compile_seconds = worker.call("start", name, self.case, timeout=timeout)
                exported.result()
                result.score = worker.call("score", timeout=timeout)

        with ThreadPoolExecutor(len(self.workers) + 1) as threads:
            exported = threads.submit(self.workers["pb"].call, "export", self.case, timeout=timeout)
            list(threads.map(start, self.workers))

    def time_round(self) -> None:
        seconds = ROUND_SECONDS[self.setup.device]
        for name, worker in self.workers.items():
            result = self.results[name]
            if not result.complaint:
                with self.blaming(name), self.pool.alone(worker):
                    result.samples += worker.call("time_round", seconds, timeout=ROUND_TIMEOUT)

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
        target = suite.RATIOS[self.setup.device].get(self.case.workload)
        return Row(self.case, target, self.results)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Times pb beside its peers.")
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help="default: all that the device has")
    add("--shapes", action="store_true", help="the single layers of shapes.py")
    add("--peers", metavar="A,B", help=f"default: all of {suite.PEERS}")
    add("--quick", action="store_true", help="only the peer that is quickest to start")
    add("--tune", action="store_true", help="also time pb as compiled with --tune")
    add("--rounds", type=positive, default=8, help="turns that each engine is timed in")
    add("--jobs", type=positive, help="workloads that are prepared at once")
    add("--timeout", type=positive, default=300, help="seconds for an export or a compilation")
    arguments = parse_with_shared_flags(parser, needs=["pb", "libpb.so"])

    known_peers = suite.PEERS[arguments.device]
    if arguments.peers is None:
        arguments.peers = known_peers[:1] if arguments.quick else known_peers
    else:
        arguments.peers = [peer for peer in arguments.peers.split(",") if peer]
    named = arguments.workloads + (shapes.NAMES if arguments.shapes else [])
    arguments.workloads = list(dict.fromkeys(named or suite.RATIOS[arguments.device]))
    for given, known in (arguments.peers, known_peers), (arguments.workloads, suite.WORKLOADS):
        for name in set(given) - set(known):
            parser.error(f"{name} is not one of {', '.join(known)}")
    arguments.engines = ["pb", *(["tuned"] if arguments.tune else []), *arguments.peers]
    arguments.jobs = arguments.jobs or max(CORES // CORES_PER_WORKLOAD, 1)
    return arguments


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers end too
    if arguments.device == "cuda":  # the workers only compile on the processors, many at once
        for name in "TORCHINDUCTOR_COMPILE_THREADS", "OMP_NUM_THREADS":
            os.environ.setdefault(name, str(max(CORES // arguments.jobs, 1)))
    table = Table(Row.titles(arguments.engines))
    print(table.header(), flush=True)
    rows = []
    with ThreadPoolExecutor(arguments.jobs) as threads, Pool() as pool:
        contests = [Contest(workload, pool, arguments) for workload in arguments.workloads]
        for finished in as_completed([threads.submit(contest.hold) for contest in contests]):
            rows.append(finished.result())
            print(table.line(rows[-1].cells(arguments.engines)), flush=True)
            for complaint in rows[-1].complaints():
                print(complaint, file=sys.stderr, flush=True)
            write_json(arguments, [row.as_json() for row in rows])
    if any(row.complaints() for row in rows):
        return 1
    print(summary(rows))
    return 0


if __name__ == "__main__":
    sys.exit(main())
