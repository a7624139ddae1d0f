"""Times pb and ONNX Runtime on one thread and on several, with checked results."""

import argparse
import functools
import sys
from typing import Any

import numpy as np

import check
import libpb
import suite
from case import Case
from engine import Setup
from flags import parse_with_shared_flags, positive, write_json
from report import Table
from sessions import PbSession, Run, onnx_runtime, time_in_turns


def measure(case: Case, arguments: argparse.Namespace) -> list[float]:
    """pb's milliseconds on one thread and on all, and then ONNX Runtime's."""
    libpb.command(arguments.build, "compile", case.model, "-o", case.artifact(tuned=False))
    program, inputs = libpb.Program(arguments.build, case.artifact(tuned=False)), case.load("input")
    counts = (1, arguments.threads)
    runs: list[Run] = []
    for threads in counts:
        session = PbSession(program, Setup("cpu", threads, arguments.build), [np.float32])
        session.bind(inputs)
        session.run()
        if complaint := check.score(case.folder, *session.results()).complaint(check.FLOAT32_LIMIT):
            sys.exit(f"{case.workload}: {complaint}")
        runs.append(session.run)
    runs += [functools.partial(onnx_runtime(case.model, n).run, None, inputs) for n in counts]
    return time_in_turns(runs, arguments.rounds)


def main() -> None:
    import export

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=suite.WORKLOADS, metavar="WORKLOAD")
    parser.add_argument("--rounds", type=positive, default=8, help="turns that each is timed in")
    arguments = parse_with_shared_flags(parser, needs=["pb", "libpb.so"], devices=["cpu"])

    times = ["1, ms", f"{arguments.threads}, ms"]
    titles = [f"{engine} on {time}" for engine in ("pb", "onnxruntime") for time in times]
    table = Table(["workload", *titles, "pb's gain", "onnxruntime's gain"])
    print(table.header(), flush=True)
    rows: list[dict[str, Any]] = []
    for workload in arguments.workloads:
        case = Case(workload, "f32", arguments.models)
        export.export(case)
        ms = measure(case, arguments)
        gains = [f"{ms[0] / ms[1]:.2f}", f"{ms[2] / ms[3]:.2f}"]
        print(table.line([workload, *(f"{time:.4g}" for time in ms), *gains]), flush=True)
        rows.append({"workload": workload, "pb_ms": ms[:2], "onnxruntime_ms": ms[2:]})
        write_json(arguments, rows)


if __name__ == "__main__":
    main()
