"""Lower precisions and quantisation, each beside what it should beat.

    python bench/precisions.py [--device cuda] [CONTEST...]

An engine's error is against the float32 reference. Its limit is what the format's rounding
explains, and must be less than the error of a wrong answer. Rounding to 4 bits would explain almost
any error, so those workloads have weights that 4 bits hold exactly.
"""

import argparse
import functools
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch

import check
import export
import timing
from case import Case
from cpu_engines import OnnxRuntime, Pb
from engine import Engine, Setup, engines_for
from flags import parse_with_shared_flags
from report import Table

Maker = Callable[[Case, Setup], Engine]


@dataclass(frozen=True)
class Contest:
    """The ratio is the fastest peer's time over that of the first of `own`."""

    workload: str
    precision: str
    limit: float
    own: dict[str, Maker]
    peers: dict[str, Maker]
    has_int4_weights: bool = False


def pb_with(*words: str) -> Maker:
    def make(case: Case, setup: Setup) -> Engine:
        calibrates = words[-1:] in (("int8",), ("fp8",))
        samples = [f"--sample={name}={case.tensor(name)}" for name in case.names("input")]
        flags = [*words, *(samples if calibrates else [])]
        return engines_for(setup.device).Pb(case, setup, flags=flags)

    return make


@functools.cache
def quantized_by_onnx_runtime(case: Case, form: str) -> Path:
    """With u8 activations and per-channel i8 weights, as its manual advises for x86."""
    from onnxruntime import quantization

    class Sample(quantization.CalibrationDataReader):
        samples = iter([case.load("input")])

        def get_next(self) -> Any:
            return next(self.samples, None)

    path, prepared = case.folder / f"{form}.onnx", case.folder / "prepared.onnx"
    if not path.exists():
        quantization.quant_pre_process(case.model, prepared, skip_symbolic_shape=True)
        if form == "dynamic":
            quantization.quantize_dynamic(prepared, path, per_channel=True)
        else:
            settings = {"per_channel": True, "activation_type": quantization.QuantType.QUInt8}
            layout = quantization.QuantFormat[form]
            quantization.quantize_static(prepared, path, Sample(), layout, **settings)
    return path


def on_its_model(engine: Maker, form: str) -> Maker:
    def make(case: Case, setup: Setup) -> Engine:
        return engine(replace(case, other_model=quantized_by_onnx_runtime(case, form)), setup)

    return make


def cublas(case: Case, setup: Setup, allows_tf32: bool = False) -> Engine:
    torch.backends.cuda.matmul.allow_tf32 = allows_tf32
    try:
        return engines_for("cuda").Torch(case, setup, None)
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def in_bytes(workload: str, forms: Sequence[str]) -> Contest:
    own = {"pb": pb_with("--quantize", "int8")}
    own |= {f"pb, {form} file": on_its_model(Pb, form) for form in forms}
    peers = {f"onnxruntime {form}": on_its_model(OnnxRuntime, form) for form in forms}
    return Contest(workload, "f32", 0.05, own, peers)


def in_bf16(workload: str) -> Contest:
    own = {"pb": pb_with("--precision", "bf16"), "pb f32": pb_with()}
    return Contest(workload, "f32", 0.02, own, {"onnxruntime f32": OnnxRuntime})


def beside_f16(workload: str, mode: str, limit: float) -> Contest:
    own = {"pb": pb_with("--quantize", mode)}
    return Contest(workload, "f16", limit, own, {"pb f16": pb_with()})


def in_int4(workload: str) -> Contest:
    own = {"pb": pb_with("--quantize", "int4-weights")}
    peers = {"pb f32": pb_with(), "pb f16": pb_with("--precision", "f16")}
    return Contest(workload, "f32", check.FLOAT32_LIMIT, own, peers, has_int4_weights=True)


CONTESTS = {
    "cpu": {
        "minilm-int8": in_bytes("minilm-b1", ["dynamic", "QDQ"]),
        "resnet50-int8": in_bytes("resnet50-b1", ["QDQ", "QOperator"]),
        "minilm-bf16": in_bf16("minilm-b1"),
        "resnet50-bf16": in_bf16("resnet50-b1"),
        "row-int4": in_int4("linear-resnet-head"),
    },
    "cuda": {
        "matmul-tf32": Contest(
            "matmul-4096",
            "f32",
            1e-3,
            {"pb": pb_with("--precision", "tf32")},
            {"cuBLAS tf32": functools.partial(cublas, allows_tf32=True)},
        ),
        "matmul-f32": Contest(
            "matmul-4096", "f32", 1e-4, {"pb": pb_with()}, {"cuBLAS f32": cublas}
        ),
        "linear-int8": beside_f16("linear-4096", "int8", 0.02),
        "linear-fp8": beside_f16("linear-4096", "fp8", 0.05),
        "decode-int4": replace(
            beside_f16("decode-1b", "int4-weights", 0.01), has_int4_weights=True
        ),
    },
}


def hold(name: str, case: Case, table: Table, arguments: argparse.Namespace) -> None:
    setup = Setup(arguments.device, arguments.threads, arguments.build)
    contest = CONTESTS[setup.device][name]
    engines = {key: make(case, setup) for key, make in (contest.own | contest.peers).items()}
    scores = {key: check.score(case.folder, engine.output()) for key, engine in engines.items()}
    timers = {key: engine.time for key, engine in engines.items()}
    times = timing.medians(timers, arguments.rounds, timing.PACES[setup.device])
    ratio = min(times[key] for key in contest.peers) / times["pb"]
    complaint = scores["pb"].complaint(contest.limit)
    record = {"contest": name, "ratio": ratio, "milliseconds": times, "complaint": complaint}
    table.add([name, "", "", complaint or f"{ratio:.2f}"], record)
    for key in engines:
        table.show([key, f"{times[key]:.4g}", f"{scores[key].error:.1e}", ""])


def main() -> int:
    parser = argparse.ArgumentParser(description="Times lower precisions and quantisation.")
    parser.add_argument("contests", nargs="*", help="default: all of the device's")
    arguments = parse_with_shared_flags(parser, rounds=16)
    known = CONTESTS[arguments.device]
    if set(arguments.contests) - set(known):
        parser.error(f"the contests are {', '.join(known)}")
    chosen = {name: known[name] for name in arguments.contests or known}
    cases = {
        name: Case(each.workload, each.precision, arguments.models, None, each.has_int4_weights)
        for name, each in chosen.items()
    }
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        list(pool.map(export.export, set(cases.values())))
    table = Table(["contest, engine", "ms", "error", "ratio"], arguments)
    for name, case in cases.items():
        hold(name, case, table, arguments)
    return any(record["complaint"] for record in table.records)


if __name__ == "__main__":
    sys.exit(main())
