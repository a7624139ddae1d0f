"""Times one MiniLM artifact with a symbolic batch and length beside static ones, size by size.

Everything goes through the pb command. The two artifacts of a size are checked as in check.py,
against ONNX Runtime, and then timed in turns.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import check
from flags import CORES, parse_with_shared_flags, positive, write_json
from report import PEER_ERROR_FACTOR, Result, Table, figure

Size = tuple[int, int]  # batch, length

SMALLEST, TYPICAL, LARGEST = (1, 1), (1, 128), (32, 512)
TARGET_SLOWDOWNS = {TYPICAL: 1.15, (1, 7): 1.3, (3, 129): 1.3, LARGEST: 1.3}
WIDTH, LAYERS, VOCABULARY = 384, 6, 30522

# Well above what 16 bits do to this model. It binds the static artifact, which sets the limit.
STATIC_LIMITS = {"cpu": check.FLOAT32_LIMIT, "cuda": 1e-2}
COMPILE_FLAGS = {"cpu": ["--target", "cpu"], "cuda": ["--target", "cuda", "--precision", "f16"]}
TIMEOUT_SECONDS = 300


def export_encoder(path: Path) -> None:
    import torch

    import workloads

    class AnyLength(workloads.Encoder):
        def forward(self, ids: torch.Tensor) -> torch.Tensor:
            return self.layers(self.norm(self.words(ids) + self.positions[: ids.shape[1]]))

    torch.manual_seed(0)
    module = AnyLength(WIDTH, LAYERS).eval()
    module.positions = torch.nn.Parameter(torch.randn(LARGEST[1], WIDTH))
    batch = torch.export.Dim("batch", max=LARGEST[0])
    length = torch.export.Dim("length", max=LARGEST[1])
    ids = torch.zeros(2, 9, dtype=torch.int64)  # the exporter would take a size of 1 as fixed
    options = {"dynamic_shapes": [{0: batch, 1: length}], "opset_version": 20, "verbose": False}
    torch.onnx.export(module, (ids,), **options).save(path)


def size_text(size: Size) -> str:
    return "x".join(map(str, size))


class Comparison:
    def __init__(self, arguments: argparse.Namespace) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        self.arguments = arguments
        self.folder = arguments.models / "dynamic"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.model = arguments.model or self.folder / "model.onnx"
        if not arguments.model:
            export_encoder(self.model)
        self.session = onnxruntime.InferenceSession(self.model, providers=["CPUExecutionProvider"])
        self.inputs = self.session.get_inputs()

    def pb(self, *words: object) -> str:
        command = [str(word) for word in (self.arguments.build / "pb", *words)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
        if result.returncode != 0:
            sys.exit(result.stderr.strip() or f"{command} ended with {result.returncode}")
        return result.stdout

    def compile(self, *sizes: Size) -> Path:
        """Takes one size, or the smallest, the typical and the largest."""
        artifact = self.folder / f"{'-'.join(map(size_text, sizes))}.pbart"
        flags = list(COMPILE_FLAGS[self.arguments.device])
        for axis, name in enumerate(self.inputs[0].shape):
            flags += ["--dim", f"{name}={':'.join(str(size[axis]) for size in sizes)}"]
        self.pb("compile", self.model, "-o", artifact, *flags)
        return artifact

    def draw_inputs(self, size: Size, seed: int) -> dict[str, np.ndarray]:
        ids = np.random.default_rng(seed).integers(VOCABULARY, size=size)
        fixed = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return {port.name: fixed.get(port.name, ids) for port in self.inputs}

    def write_case(self, size: Size) -> list[str]:
        """Writes the inputs and the references, and gives the flags for a run on them."""
        flags = ["--device", "cuda:0" if self.arguments.device == "cuda" else "cpu"]
        flags += ["--threads", str(self.arguments.threads)]
        for number, (name, array) in enumerate(self.draw_inputs(size, seed=0).items()):
            np.save(self.folder / f"input{number}.npy", array)
            flags += ["--input", f"{name}={self.folder / f'input{number}.npy'}"]
        for seed, name in enumerate(["reference.npy", "decoy.npy"]):
            np.save(self.folder / name, self.session.run(None, self.draw_inputs(size, seed))[0])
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
        dynamic_artifact = pool.submit(comparison.compile, SMALLEST, TYPICAL, LARGEST)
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
