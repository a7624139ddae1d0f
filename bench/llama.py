"""Times a decoding step of Llama through torch.compile, beside Inductor. See bench/README.md."""

import argparse
import dataclasses
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import llama_step
from case import Case
from check import Score, relative_error
from engine import Setup
from flags import CORES, parse_with_shared_flags, positive
from report import Result, Row, Table
from run import ROUND_TIMEOUT
from worker import Pool, WorkerError

_SIZES = [
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
]
# For each device: the model whose shape it takes, that shape, and the precision.
MODELS = {
    "cpu": ("smollm2-135m", (49152, 576, 1536, 30, 9, 3), "f32"),
    "cuda": ("llama-3.2-1b", (128256, 2048, 8192, 16, 32, 8), "bf16"),
}
PEERS = {"cpu": ["compile", "eager"], "cuda": ["compile", "reduce-overhead", "eager"]}
# A GPU's steps are queued back to back, or the host reads each one's token before the next.
WAYS = {"cpu": ["awaited"], "cuda": ["queued", "awaited"]}


def hold(engines: list[str], pool: Pool, arguments: argparse.Namespace) -> list[Row]:
    setup = Setup(arguments.device, arguments.threads, arguments.build)
    model, sizes, precision = MODELS[setup.device]
    shape = dict(zip(_SIZES, sizes, strict=True))
    shape["num_hidden_layers"] = arguments.layers or shape["num_hidden_layers"]
    logs = arguments.models / "logs"
    logs.mkdir(parents=True, exist_ok=True)
    workers = {name: pool.start(logs / f"{model}-{name}.log") for name in ["reference", *engines]}

    def call(name: str, *given: Any, timeout: float = arguments.timeout) -> Any:
        return workers[name].call("apply", *given, setup, timeout=timeout)

    def prepare(name: str) -> Result:
        try:
            output, seconds = call(name, llama_step.prepare, name, shape)
        except WorkerError as error:
            return Result(complaint=str(error))
        reference, decoy = references.result()
        nearest_wrong = min(relative_error(decoy, reference), 1)  # which zeros score
        return Result([], Score(relative_error(output, reference), nearest_wrong), seconds)

    def row_of(way: str) -> Row:
        results = {name: dataclasses.replace(x, samples=[]) for name, x in prepared.items()}
        for name in engines * arguments.rounds:
            if not results[name].complaint:
                try:
                    with pool.alone(workers[name]):
                        samples = call(name, llama_step.time_round, way, timeout=ROUND_TIMEOUT)
                    results[name].samples += samples
                except WorkerError as error:
                    results[name].complaint = str(error)
        return Row(Case(f"{model}/{way}", precision, arguments.models), results)

    with ThreadPoolExecutor(arguments.jobs) as threads:
        references = threads.submit(call, "reference", llama_step.references, shape)
        prepared = dict(zip(engines, threads.map(prepare, engines), strict=True))
    return [row_of(way) for way in WAYS[setup.device]]


def main() -> int:
    parser = argparse.ArgumentParser(description="Times a decoding step of Llama.")
    add = parser.add_argument
    add("--layers", type=positive, help="default: all that the model has")
    add("--jobs", type=positive, default=CORES, help="engines that compile at once")
    add("--timeout", type=positive, default=600, help="seconds to prepare one")
    arguments = parse_with_shared_flags(parser, rounds=8)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers end too
    engines = ["pb", *PEERS[arguments.device]]
    with Pool() as pool:
        rows = hold(engines, pool, arguments)
    table = Table(Row.titles(engines), arguments)
    for row in rows:
        table.add(row.cells(engines), row.as_json())
    complaints = [complaint for row in rows for complaint in row.complaints()]
    for complaint in complaints:
        print(complaint, file=sys.stderr)
    return bool(complaints)


if __name__ == "__main__":
    sys.exit(main())
