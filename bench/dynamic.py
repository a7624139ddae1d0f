"""Times MiniLM with a symbolic batch and length beside static artifacts, size by size.

One symbolic artifact has a range for each dimension, and the other none. The three artifacts of a
size are checked as in check.py, against ONNX Runtime, and then timed in turns.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import check
import timing
from engine import Setup, engines_for
from flags import parse_with_shared_flags
from minilm import LARGEST, RANGE, TYPICAL, Encoder, Size
from report import PEER_ERROR_FACTOR, Result, Table, figure

SIZES = TYPICAL, (1, 7), (3, 129), LARGEST

# Well above what 16 bits do to this model. It binds the static artifact, which sets the limit.
STATIC_LIMITS = {"cpu": check.FLOAT32_LIMIT, "cuda": 1e-2}
PRECISIONS = {"cpu": "f32", "cuda": "f16"}


def write_case(encoder: Encoder, size: Size) -> None:
    inputs, others = (encoder.draw_inputs(size, seed) for seed in range(2))
    arrays = {f"input{number}": array for number, array in enumerate(inputs.values())}
    arrays |= {"reference": encoder.reference(inputs), "decoy": encoder.reference(others)}
    for name, array in arrays.items():
        np.save(encoder.case.tensor(name), array)


def measure(encoder: Encoder, size: Size, arguments: argparse.Namespace) -> dict[str, Result]:
    write_case(encoder, size)
    device, case = arguments.device, encoder.case
    setup, limit = Setup(device, arguments.threads, arguments.build), STATIC_LIMITS[device]
    results, timers = {}, {}
    kinds = {"static": encoder.dims(size), "ranged": encoder.dims(*RANGE), "unbounded": []}
    for name, dims in kinds.items():
        flags = [f"--precision={PRECISIONS[device]}", *(f"--dim={dim}" for dim in dims)]
        engine = engines_for(device).Pb(case, setup, name, flags)
        score = check.score(case.folder, engine.output())
        results[name] = Result(score=score, complaint=score.complaint(limit))
        timers[name] = engine.time
        if name == "static" and device == "cuda":
            limit = PEER_ERROR_FACTOR * score.error
    for name, samples in timing.in_turns(timers, arguments.rounds, timing.PACES[device]).items():
        results[name].samples = samples
    return results


def parse_size(text: str) -> Size:
    batch, length = map(int, text.split("x"))
    return batch, length


def main() -> int:
    parser = argparse.ArgumentParser(description="Times symbolic shapes beside static ones.")
    parser.add_argument("sizes", nargs="*", type=parse_size, metavar="BATCHxLENGTH")
    parser.add_argument("--model", type=Path, help="default: an export with random weights")
    arguments = parse_with_shared_flags(parser, rounds=3)
    encoder = Encoder(arguments)
    table = Table(["size", "static, ms", "with ranges", "with none", "error"], arguments)
    for size in arguments.sizes or SIZES:
        results = measure(encoder, size, arguments)
        static, *symbolic = results.values()
        complaint = next(filter(None, (each.complaint for each in results.values())), None)
        slowdowns = [None if complaint else each.median_ms / static.median_ms for each in symbolic]
        cells = [figure(each, ".2f") for each in slowdowns] + [figure(symbolic[-1].error, ".1e")]
        engines = {name: each.as_json() for name, each in results.items()}
        record = {"size": size, "slowdowns": slowdowns, "engines": engines}
        table.add(["{}x{}".format(*size), static.cell(), *cells], record)
        if complaint:
            print(f"{size}: {complaint}", file=sys.stderr)
    return 0 if all(record["slowdowns"][0] for record in table.records) else 1


if __name__ == "__main__":
    sys.exit(main())
