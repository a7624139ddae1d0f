"""Several threads call one MiniLM at mixed lengths, each as soon as its last answer has come.

pb has a context for each caller, and ONNX Runtime one session for all. Each engine is tried with
every processor for a call, and with each caller's share of them.
"""

import argparse
import itertools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import check
import minilm
from flags import parse_with_shared_flags, positive
from minilm import Tensors
from report import Table
from sessions import onnx_runtime

Caller = Callable[[Tensors], np.ndarray]

SHORTEST, LONGEST = 8, 256  # tokens; lengths between them are even on a logarithmic scale
REQUESTS = 64
ROUND_SECONDS = 1
REST_SECONDS = 0.1  # for the last engine's threads to stop spinning


def pb_caller(program: Any, threads: int) -> Caller:
    context = program.context("cpu", threads)
    return lambda request: context(*request.values())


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
    import pb

    model, count = encoder.case.model, arguments.callers
    program = pb.compile(model, dim=encoder.dims(*minilm.RANGE))
    engines = {}
    for threads in sorted({arguments.threads, max(arguments.threads // count, 1)}):
        engines[f"pb, {threads}"] = [pb_caller(program, threads) for _ in range(count)]
        engines[f"onnxruntime, {threads}"] = [peer_caller(model, threads)] * count
    return engines


def main() -> None:
    parser = argparse.ArgumentParser(description="Times MiniLM under several calling threads.")
    parser.add_argument("--model", type=Path, help="default: an export with random weights")
    parser.add_argument("--callers", type=positive, default=8)
    arguments = parse_with_shared_flags(parser, rounds=3, devices=["cpu"])

    encoder = minilm.Encoder(arguments)
    lengths = np.random.default_rng(0).permutation(np.geomspace(SHORTEST, LONGEST, REQUESTS))
    requests = [encoder.draw_inputs((1, round(n)), seed) for seed, n in enumerate(lengths)]
    engines = make_engines(arguments, encoder)
    references = [encoder.reference(request) for request in requests]
    for name, callers in engines.items():  # this warms them up too
        for caller, request, reference in zip(itertools.cycle(callers), requests, references):
            check.require_close(f"{name}, at {reference.shape}", caller(request), reference)

    rounds = [[serve(each, requests) for each in engines.values()] for _ in range(arguments.rounds)]
    table = Table(["engine, threads", "calls a second", "median, ms", "p99, ms"], arguments)
    for name, served in zip(engines, zip(*rounds, strict=True), strict=True):
        latencies = 1e3 * np.concatenate([calls for calls, _ in served])
        rate = len(latencies) / sum(seconds for _, seconds in served)
        median, slow = np.percentile(latencies, [50, 99])
        record = {"engine": name, "per_second": rate, "median_ms": median, "p99_ms": slow}
        table.add([name, f"{rate:.0f}", f"{median:.3g}", f"{slow:.3g}"], record)


if __name__ == "__main__":
    main()
