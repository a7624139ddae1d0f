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


class Comparison:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.encoder = Encoder(arguments)
        self.folder = self.encoder.folder
        self.pb = functools.partial(command, arguments.build / "pb")
        self.compile = functools.partial(self.encoder.compile, COMPILE_FLAGS[arguments.device])

    def write_case(self, size: Size) -> list[str]:
        """Writes the inputs and the references, and gives the flags for a run on them."""
        flags = ["--device", "cuda:0" if self.arguments.device == "cuda" else "cpu"]
        flags += ["--threads", str(self.arguments.threads)]
        inputs, others = (self.encoder.draw_inputs(size, seed) for seed in range(2))
        for number, (name, array) in enumerate(inputs.items()):
            np.save(self.folder / f"input{number}.npy", array)
            flags += ["--input", f"{name}={self.folder / f'input{number}.npy'}"]
        np.save(self.folder / "reference.npy", self.encoder.reference(inputs))
        np.save(self.folder / "decoy.npy", self.encoder.reference(others))
        return flags

    def measure(self, size: Size, static: Path, dynamic: Path) -> tuple[Result, Result]:
        flags = self.write_case(size)
        results = {static: Result(), dynamic: Result()}
        limit = STATIC_LIMITS[self.arguments.device]
        for artifact, result in results.items():
            self.pb("run", artifact, *flags, "--output-dir", self.folder)
            result.score = check.score(self.folder, np.load(self.folder / "0.npy"))
            result.judge(limit)
            if self.arguments.device == "cuda":
                limit = PEER_ERROR_FACTOR * result.score.error
        for _ in range(self.arguments.rounds):
            for artifact, result in results.items():
                report = json.loads(self.pb("bench", artifact, *flags, "--json").stdout)
                result.samples.append(report["median_ms"])
        return results[static], results[dynamic]


def main() -> int:
    parser = argparse.ArgumentParser(description="Times symbolic shapes beside static ones.")
    parser.add_argument("--model", type=Path, help="default: an export with random weights")
    arguments = parse_with_shared_flags(parser, rounds=3)
    comparison = Comparison(arguments)
    with ThreadPoolExecutor(CORES) as pool:
        dynamic_artifact = pool.submit(comparison.compile, *RANGE)
        static_artifacts = list(pool.map(comparison.compile, SIZES))

    table = Table(["size", "static, ms", "dynamic, ms", "slowdown", "error"], arguments)
    for size, artifact in zip(SIZES, static_artifacts, strict=True):
        static, dynamic = comparison.measure(size, artifact, dynamic_artifact.result())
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
