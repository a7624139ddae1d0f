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
from typing import Any

import numpy as np

import check
import libpb
from flags import CORES, parse_with_shared_flags, positive, write_json
from minilm import LARGEST, RANGE, TYPICAL, Encoder, Size, size_text
from report import PEER_ERROR_FACTOR, Result, Table, figure

TARGET_SLOWDOWNS = {TYPICAL: 1.15, (1, 7): 1.3, (3, 129): 1.3, LARGEST: 1.3}

# Well above what 16 bits do to this model. It binds the static artifact, which sets the limit.
STATIC_LIMITS = {"cpu": check.FLOAT32_LIMIT, "cuda": 1e-2}
COMPILE_FLAGS = {"cpu": ["--target", "cpu"], "cuda": ["--target", "cuda", "--precision", "f16"]}


class Comparison:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.encoder = Encoder(arguments)
        self.folder = self.encoder.folder
        self.pb = functools.partial(libpb.command, arguments.build)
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
                report = json.loads(self.pb("bench", artifact, *flags, "--json"))
                result.samples.append(report["median_ms"])
        return results[static], results[dynamic]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Times symbolic shapes beside static ones.")
    parser.add_argument("--model", type=Path, help="default: an export with random weights")
    parser.add_argument("--rounds", type=positive, default=3, help="turns that each is timed in")
    return parse_with_shared_flags(parser, needs=["pb"])


def main() -> int:
    arguments = parse_arguments()
    comparison = Comparison(arguments)
    with ThreadPoolExecutor(CORES) as pool:
        dynamic_artifact = pool.submit(comparison.compile, *RANGE)
        static_artifacts = list(pool.map(comparison.compile, TARGET_SLOWDOWNS))

    table = Table(["size", "static, ms", "dynamic, ms", "slowdown", "target", "error"])
    print(table.header(), flush=True)
    rows: list[dict[str, Any]] = []
    for (size, target), artifact in zip(TARGET_SLOWDOWNS.items(), static_artifacts, strict=True):
        static, dynamic = comparison.measure(size, artifact, dynamic_artifact.result())
        complaint = static.complaint or dynamic.complaint
        slowdown = None if complaint else dynamic.median_ms / static.median_ms
        cells = [static.cell(), dynamic.cell(), figure(slowdown, ".2f"), figure(target, ".2f")]
        print(table.line([size_text(size), *cells, figure(dynamic.error, ".1e")]), flush=True)
        if complaint:
            print(f"{size_text(size)}: {complaint}", file=sys.stderr)
        engines = {"static": static.as_json(), "dynamic": dynamic.as_json()}
        rows.append({"size": size, "slowdown": slowdown, "target": target, "engines": engines})
        write_json(arguments, rows)
    return 0 if all(row["slowdown"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
