"""What a model costs before its first result: compiling, loading, and the memory of each.

A first result is timed in a fresh process, with the files in the page cache. The clock starts once
Python has imported the engine, so it leaves out ONNX Runtime's far larger library.
"""

import argparse
import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import check
import libpb
import suite
from case import Case
from engine import Setup
from flags import parse_with_shared_flags, positive, write_json
from report import Table
from sessions import PbSession, onnx_runtime

MEGABYTE = 1e6
LOADS = {"pb": {}, "mapped": {"map": "on", "check_weights": "off"}}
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


def in_fresh_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        return pool.submit(function, *arguments).result()


def export(case: Case) -> None:
    importlib.import_module("export").export(case)


def first_result(engine: str, case: Case, setup: Setup) -> float:
    """Its milliseconds."""
    inputs = case.load("input")
    importlib.import_module("onnxruntime")
    start = time.perf_counter()
    if engine in LOADS:
        program = libpb.Program(setup.build, case.artifact(tuned=False), **LOADS[engine])
        session = PbSession(program, setup, [np.float32])
        session.bind(inputs)
        session.run()
        outputs = session.outputs
    else:
        peer = onnx_runtime(case.model, setup.threads)
        outputs = peer.run(None, inputs)
    seconds = time.perf_counter() - start
    if complaint := check.score(case.folder, outputs[0]).complaint(check.FLOAT32_LIMIT):
        raise RuntimeError(f"{engine}: {complaint}")
    return 1e3 * seconds


def cost_of_command(setup: Setup, *words: object) -> tuple[float, float]:
    """Its seconds, and its peak in megabytes. The peak is never below this process's own size."""
    line = [str(word) for word in (setup.build / "pb", *words)]
    silent = [(os.POSIX_SPAWN_OPEN, sys.stdout.fileno(), os.devnull, os.O_WRONLY, 0)]
    start = time.perf_counter()
    child = os.posix_spawn(line[0], line, os.environ | {"PB_CACHE": "off"}, file_actions=silent)
    _, status, usage = os.wait4(child, 0)
    if status != 0:
        sys.exit(f"{line} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / MEGABYTE


def measure(case: Case, setup: Setup, rounds: int) -> dict[str, float]:
    artifact = case.artifact(tuned=False)
    row = {"weights": sum(f.stat().st_size for f in case.folder.glob("model.onnx*")) / MEGABYTE}
    row["compile_seconds"], row["compile_peak"] = cost_of_command(
        setup, "compile", case.model, "-o", artifact
    )
    engines = [*LOADS, "onnxruntime"]
    times = [
        [in_fresh_process(first_result, e, case, setup) for e in engines] for _ in range(rounds)
    ]
    row |= zip(engines, map(statistics.median, zip(*times, strict=True)), strict=True)

    held = json.loads(libpb.command(setup.build, "inspect", artifact, "--json"))
    row["needed"] = (held["weight_bytes"] + held["targets"][0]["workspace_bytes"]) / MEGABYTE
    flags = ["--threads", setup.threads, "--output-dir", case.folder]
    for name in case.names("input"):
        flags += ["--input", f"{name}={case.tensor(name)}"]
    _, row["run_peak"] = cost_of_command(setup, "run", artifact, *flags)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description="Times compiling and the first result.")
    parser.add_argument("workloads", nargs="+", choices=suite.WORKLOADS, metavar="WORKLOAD")
    parser.add_argument("--rounds", type=positive, default=3, help="first results of each engine")
    arguments = parse_with_shared_flags(parser, needs=["pb", "libpb.so"], devices=["cpu"])
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"

    table = Table(["workload", *COLUMNS.values()])
    print(table.header(), flush=True)
    rows: list[dict[str, Any]] = []
    for workload in arguments.workloads:
        case = Case(workload, "f32", arguments.models)
        in_fresh_process(export, case)  # PyTorch would make this process larger than pb's
        row = measure(case, Setup("cpu", arguments.threads, arguments.build), arguments.rounds)
        print(table.line([workload, *(f"{row[key]:.1f}" for key in COLUMNS)]), flush=True)
        rows.append({"workload": workload, **row})
        write_json(arguments, rows)


if __name__ == "__main__":
    main()
