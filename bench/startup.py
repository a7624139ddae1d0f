"""What a model costs before its first result: compiling, loading, and the memory of each.

A first result is timed in a fresh process, with the files in the page cache. The clock starts once
Python has imported the engine, so it leaves out ONNX Runtime's far larger library.
"""

import argparse
import importlib
import json
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import check
import suite
from case import Case
from flags import parse_with_shared_flags
from report import Table
from sessions import command, cost_of, onnx_runtime

MEGABYTE = 1e6
LOADS: dict[str, Any] = {"pb": {}, "mapped": {"map": "on", "check_weights": "off"}}
COLUMNS = {
    "weights": "weights, MB",
    "compile_seconds": "compile, s",
    "compile_peak": "its peak, MB",
    "pb": "first result, ms",
    "mapped": "mapped, ms",
    "onnxruntime": "onnxruntime, ms",
    "needed": "packed + workspace, MB",
    "run_peak": "run's peak, MB",
}


def first_result(engine: str, case: Case, threads: int) -> float:
    """Its milliseconds."""
    import pb

    importlib.import_module("onnxruntime")
    inputs = case.load("input")
    start = time.perf_counter()
    if engine in LOADS:
        context = pb.load(case.artifact("pb"), **LOADS[engine]).context("cpu", threads)
        output = context(**inputs)
    else:
        session = onnx_runtime(case.model, threads)
        output = session.run(None, inputs)[0]
    seconds = time.perf_counter() - start
    check.require_right(engine, case.folder, output)
    return 1e3 * seconds


def measure(case: Case, arguments: argparse.Namespace) -> dict[str, float]:
    pb, artifact = arguments.build / "pb", case.artifact("pb")
    row = {"weights": sum(f.stat().st_size for f in case.folder.glob("model.onnx*")) / MEGABYTE}
    cost = cost_of(pb, "compile", case.model, "-o", artifact, PB_CACHE="off")
    row["compile_seconds"], row["compile_peak"] = cost
    times: dict[str, list[float]] = {engine: [] for engine in [*LOADS, "onnxruntime"]}
    for engine in list(times) * arguments.rounds:
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
            times[engine].append(
                fresh.submit(first_result, engine, case, arguments.threads).result()
            )
    row |= {engine: statistics.median(own) for engine, own in times.items()}

    held = json.loads(command(pb, "inspect", artifact, "--json").stdout)
    row["needed"] = (held["weight_bytes"] + held["targets"][0]["workspace_bytes"]) / MEGABYTE
    flags = ["--threads", arguments.threads, "--output-dir", case.folder]
    flags += [f"--input={name}={case.tensor(name)}" for name in case.names("input")]
    _, row["run_peak"] = cost_of(pb, "run", artifact, *flags)
    return row


def main() -> None:
    import export  # here, so that the fresh processes do without PyTorch

    parser = argparse.ArgumentParser(description="Times compiling and the first result.")
    parser.add_argument("workloads", nargs="+", choices=suite.WORKLOADS, metavar="WORKLOAD")
    arguments = parse_with_shared_flags(parser, rounds=3, devices=["cpu"])

    table = Table(["workload", *COLUMNS.values()], arguments)
    for workload in arguments.workloads:
        case = Case(workload, "f32", arguments.models)
        export.export(case)
        row = measure(case, arguments)
        table.add(
            [workload, *(f"{row[key]:.1f}" for key in COLUMNS)], {"workload": workload, **row}
        )


if __name__ == "__main__":
    main()
