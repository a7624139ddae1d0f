"""Times pb and ONNX Runtime on one thread and on several, with checked results."""

import argparse

import check
import export
import suite
import timing
from case import Case
from cpu_engines import ENGINES
from engine import Setup
from flags import parse_with_shared_flags
from report import Table

NAMES = "pb", "onnxruntime"


def measure(case: Case, arguments: argparse.Namespace) -> list[float]:
    """pb's milliseconds on one thread and on all, and then ONNX Runtime's."""
    timers = {}
    for name in NAMES:
        for label, threads in ("one", 1), ("all", arguments.threads):
            engine = ENGINES[name](case, Setup("cpu", threads, arguments.build))
            check.require_right(f"{case.workload}, {name}", case.folder, engine.output())
            timers[f"{name} on {label}"] = engine.time
    return list(timing.medians(timers, arguments.rounds, timing.PACES["cpu"]).values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=suite.WORKLOADS, metavar="WORKLOAD")
    arguments = parse_with_shared_flags(parser, rounds=8, devices=["cpu"])

    titles = [f"{name} on {threads}, ms" for name in NAMES for threads in (1, arguments.threads)]
    table = Table(["workload", *titles, *(f"{name}'s gain" for name in NAMES)], arguments)
    for workload in arguments.workloads:
        case = Case(workload, "f32", arguments.models)
        export.export(case)
        ms = measure(case, arguments)
        gains = [f"{ms[0] / ms[1]:.2f}", f"{ms[2] / ms[3]:.2f}"]
        record = {"workload": workload, "pb_ms": ms[:2], "onnxruntime_ms": ms[2:]}
        table.add([workload, *(f"{time:.4g}" for time in ms), *gains], record)


if __name__ == "__main__":
    main()
