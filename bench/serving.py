"""Several threads call one MiniLM at mixed lengths, each as soon as its last answer has come.

pb has a context for each caller, and ONNX Runtime one session for all. Each engine is tried with
every processor for a call, and with each caller's share of them.
"""

import argparse
import itertools
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import check
import libpb
import minilm
from engine import Setup
from flags import parse_with_shared_flags, positive, write_json
from report import Table
from sessions import PbSession, Tensors, onnx_runtime

Caller = Callable[[Tensors], np.ndarray]

SHORTEST, LONGEST = 8, 256  # tokens; lengths between them are even on a logarithmic scale
REQUESTS = 64
ROUND_SECONDS = 1
REST_SECONDS = 0.1  # for the last engine's threads to stop spinning


def pb_caller(program: libpb.Program, setup: Setup) -> Caller:
    session = PbSession(program, setup, [np.float32])

    def call(request: Tensors) -> np.ndarray:
        session.bind(request)
        session.run()
        return session.outputs[0]

    return call


def peer_caller(model: Path, threads: int) -> Caller:
    session = onnx_runtime(model, threads)
    return lambda request: session.run(None, request)[0]


def serve(callers: list[Caller], requests: list[Tensors]) -> tuple[list[float], float]:
    """Gives each call's seconds, and the round's."""

    def keep_calling(number: int) -> list[float]:
        first = number * len(requests) // len(callers)
        waiting = itertools.cycle(requests[first:] + requests[:first])
        latencies = []
        while (now := time.perf_counter()) < start + ROUND_SECONDS:
            callers[number](next(waiting))
            latencies.append(time.perf_counter() - now)
        return latencies

    time.sleep(REST_SECONDS)
    start = time.perf_counter()
    with ThreadPoolExecutor(len(callers)) as pool:
        latencies = list(itertools.chain(*pool.map(keep_calling, range(len(callers)))))
    return latencies, time.perf_counter() - start


def make_engines(arguments: argparse.Namespace, encoder: minilm.Encoder) -> dict[str, list[Caller]]:
    artifact = encoder.compile(["--target", "cpu"], *minilm.RANGE)
    program = libpb.Program(arguments.build, artifact)
    engines = {}
    for threads in sorted({arguments.threads, max(arguments.threads // arguments.callers, 1)}):
        setup = Setup("cpu", threads, arguments.build)
        engines[f"pb, {threads}"] = [pb_caller(program, setup) for _ in range(arguments.callers)]
        engines[f"onnxruntime, {threads}"] = [
            peer_caller(encoder.model, threads)
        ] * arguments.callers
    return engines


def main() -> None:
    parser = argparse.ArgumentParser(description="Times MiniLM under several calling threads.")
    parser.add_argument("--model", type=Path, help="default: an export with random weights")
    parser.add_argument("--callers", type=positive, default=8)
    parser.add_argument("--rounds", type=positive, default=3, help="turns that each is timed in")
    arguments = parse_with_shared_flags(parser, needs=["pb", "libpb.so"], devices=["cpu"])

    encoder = minilm.Encoder(arguments)
    lengths = np.random.default_rng(0).permutation(np.geomspace(SHORTEST, LONGEST, REQUESTS))
    requests = [encoder.draw_inputs((1, round(n)), seed) for seed, n in enumerate(lengths)]
    engines = make_engines(arguments, encoder)
    references = [encoder.reference(request) for request in requests]
    for name, callers in engines.items():  # this warms them up too
        for caller, request, reference in zip(itertools.cycle(callers), requests, references):
            if not check.relative_error(caller(request), reference) <= check.FLOAT32_LIMIT:
                sys.exit(f"{name}: wrong at the shape {reference.shape}")

    rounds = [[serve(each, requests) for each in engines.values()] for _ in range(arguments.rounds)]
    table = Table(["engine, threads", "calls a second", "median, ms", "p99, ms"])
    print(table.header())
    rows: list[dict[str, Any]] = []
    for name, served in zip(engines, zip(*rounds, strict=True), strict=True):
        latencies = 1e3 * np.concatenate([calls for calls, _ in served])
        rate = len(latencies) / sum(seconds for _, seconds in served)
        median, slow = np.percentile(latencies, [50, 99])
        print(table.line([name, f"{rate:.0f}", f"{median:.3g}", f"{slow:.3g}"]))
        rows.append({"engine": name, "per_second": rate, "median_ms": median, "p99_ms": slow})
    write_json(arguments, rows)


if __name__ == "__main__":
    main()
