"""Times one MiniLM artifact with a symbolic batch and length beside static ones, size by size.

Everything goes through the pb command. The two artifacts of a size are checked as in check.py,
against ONNX Runtime, and then timed in turns.
"""

import argparse
import functools
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import check
from flags import CORES, parse_with_shared_flags
from minilm import LARGEST, RANGE, TYPICAL, Encoder, Size, size_text
from report import PEER_ERROR_FACTOR, Result, Table, figure
from sessions import command

SIZES = TYPICAL, (1, 7), (3, 129), LARGEST

# Well above what 16 bits do to this model. It binds the static artifact, which sets the limit.
STATIC_LIMITS = {"cpu": check.FLOAT32_LIMIT, "cuda": 1e-2}
COMPILE_FLAGS = {"cpu": ["--target", "cpu"], "cuda": ["--target", "cuda", "--precision", "f16"]}


def write_case(encoder: Encoder, size: Size) -> list[str]:
    """Writes the inputs and the references, and gives the flags that name the inputs."""
    folder = encoder.folder
    inputs, others = (encoder.draw_inputs(size, seed) for seed in range(2))
    paths = {name: folder / f"input{number}.npy" for number, name in enumerate(inputs)}
    for name, array in inputs.items():
        np.save(paths[name], array)
    np.save(folder / "reference.npy", encoder.reference(inputs))
    np.save(folder / "decoy.npy", encoder.reference(others))
    return [f"--input={name}={path}" for name, path in paths.items()]


def measure(
    encoder: Encoder, size: Size, artifacts: list[Path], arguments: argparse.Namespace
) -> list[Result]:
    """The static artifact comes first."""
    pb, folder, is_gpu = arguments.build / "pb", encoder.folder, arguments.device == "cuda"
    flags = ["--device", "cuda:0" if is_gpu else "cpu", "--threads", arguments.threads]
    flags += write_case(encoder, size)
    results = {artifact: Result() for artifact in artifacts}
    limit = STATIC_LIMITS[arguments.device]
    for artifact, result in results.items():
        command(pb, "run", artifact, *flags, "--output-dir", folder)
        result.score = check.score(folder, np.load(folder / "0.npy"))
        result.judge(limit)
        limit = PEER_ERROR_FACTOR * result.score.error if is_gpu else limit
    for artifact in artifacts * arguments.rounds:
        report = json.loads(command(pb, "bench", artifact, *flags, "--json").stdout)
        results[artifact].samples.append(report["median_ms"])
    return list(results.values())


def main() -> int:
    parser = argparse.ArgumentParser(description="Times symbolic shapes beside static ones.")
    parser.add_argument("--model", type=Path, help="default: an export with random weights")
    arguments = parse_with_shared_flags(parser, rounds=3)
    encoder = Encoder(arguments)
    compile = functools.partial(encoder.compile, COMPILE_FLAGS[arguments.device])
    with ThreadPoolExecutor(CORES) as pool:
        dynamic_artifact = pool.submit(compile, *RANGE)
        static_artifacts = list(pool.map(compile, SIZES))

    table = Table(["size", "static, ms", "dynamic, ms", "slowdown", "error"], arguments)
    for size, artifact in zip(SIZES, static_artifacts, strict=True):
        static, dynamic = measure(encoder, size, [artifact, dynamic_artifact.result()], arguments)
        complaint = static.complaint or dynamic.complaint
        slowdown = None if complaint else dynamic.median_ms / static.median_ms
        figures = figure(slowdown, ".2f"), figure(dynamic.error, ".1e")
        engines = {"static": static.as_json(), "dynamic": dynamic.as_json()}
        record = {"size": size, "slowdown": slowdown, "engines": engines}
        table.add([size_text(size), static.cell(), dynamic.cell(), *figures], record)
        if complaint:
            print(f"{size_text(size)}: {complaint}", file=sys.stderr)
    return 0 if all(record["slowdown"] for record in table.records) else 1


if __name__ == "__main__":
    sys.exit(main())
