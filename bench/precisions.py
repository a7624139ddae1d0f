"""Lower precisions and quantisation, each beside what it should beat.

    python bench/precisions.py [--device cuda] [CONTEST...]

An engine's error is against the float32 reference. Its limit is what the format's rounding
explains, and must be less than the error of a wrong answer.
"""

import argparse
import functools
import importlib
import statistics
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import check
import export
import flags
from case import Case
from engine import Engine, Setup

ROUND_SECONDS = {"cpu": 0.3, "cuda": 0.1}
BATCH_SECONDS = 0.005

Maker = Callable[[Case, Setup], Engine]


@dataclass(frozen=True)
class Contest:
    """The ratio is the fastest peer's time over that of the first of `own`."""

    workload: str
    precision: str
    target: float
    limit: float
    own: dict[str, Maker]
    peers: dict[str, Maker]


def pb_with(*words: str) -> Maker:
    def make(case: Case, setup: Setup) -> Engine:
        calibrates = words[-1:] in (("int8",), ("fp8",))
        samples = [f"--sample={name}={case.tensor(name)}" for name in case.names("input")]
        engines = importlib.import_module(f"{setup.device}_engines")
        return engines.Pb(case, setup, flags=[*words, *(samples if calibrates else [])])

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


def on_its_model(engine: str, form: str) -> Maker:
    def make(case: Case, setup: Setup) -> Engine:
        import cpu_engines

        model = quantized_by_onnx_runtime(case, form)
        return getattr(cpu_engines, engine)(replace(case, other_model=model), setup)

    return make


def onnx_runtime(case: Case, setup: Setup) -> Engine:
    return importlib.import_module("cpu_engines").OnnxRuntime(case, setup)


def cublas(case: Case, setup: Setup, allows_tf32: bool = False) -> Engine:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = allows_tf32
    try:
        return importlib.import_module("cuda_engines").Torch(case, setup, None)
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def in_bytes(workload: str, forms: Sequence[str]) -> Contest:
    own = {"pb": pb_with("--quantize", "int8")}
    own |= {f"pb, {form} file": on_its_model("Pb", form) for form in forms}
    peers = {f"onnxruntime {form}": on_its_model("OnnxRuntime", form) for form in forms}
    return Contest(workload, "f32", 1.1, 0.05, own, peers)


def in_bf16(workload: str) -> Contest:
    own = {"pb": pb_with("--precision", "bf16"), "pb f32": pb_with()}
    return Contest(workload, "f32", 1.5, 0.02, own, {"onnxruntime f32": onnx_runtime})


def beside_f16(workload: str, mode: str, target: float, limit: float) -> Contest:
    own = {"pb": pb_with("--quantize", mode)}
    return Contest(workload, "f16", target, limit, own, {"pb f16": pb_with()})


CONTESTS = {
    "cpu": {
        "minilm-int8": in_bytes("minilm-b1", ["dynamic", "QDQ"]),
        "resnet50-int8": in_bytes("resnet50-b1", ["QDQ", "QOperator"]),
        "minilm-bf16": in_bf16("minilm-b1"),
        "resnet50-bf16": in_bf16("resnet50-b1"),
    },
    "cuda": {
        "matmul-tf32": Contest(
            "matmul-4096",
            "f32",
            0.85,
            1e-3,
            {"pb": pb_with("--precision", "tf32")},
            {"cuBLAS tf32": functools.partial(cublas, allows_tf32=True)},
        ),
        "matmul-f32": Contest(
            "matmul-4096", "f32", 0.8, 1e-4, {"pb": pb_with()}, {"cuBLAS f32": cublas}
        ),
        "linear-int8": beside_f16("linear-4096", "int8", 1.5, 0.02),
        "linear-fp8": beside_f16("linear-4096", "fp8", 1.5, 0.05),
        "decode-int4": beside_f16("decode-1b", "int4-weights", 1.6, 0.5),
    },
}


def time_round(engine: Engine, seconds: float) -> list[float]:
    """The first half of the round warms the caches and the clocks."""
    runs = max(1, int(BATCH_SECONDS / engine.time(1)))
    samples: list[float] = []
    while sum(samples) * runs < 1e3 * seconds:
        samples.append(1e3 * engine.time(runs) / runs)
    return samples[len(samples) // 2 :]


def hold(name: str, case: Case, contest: Contest, setup: Setup, rounds: int) -> dict[str, Any]:
    engines = {key: make(case, setup) for key, make in (contest.own | contest.peers).items()}
    scores = {key: check.score(case.folder, engine.output()) for key, engine in engines.items()}
    samples: dict[str, list[float]] = {key: [] for key in engines}
    for _ in range(rounds):
        for key, engine in engines.items():
            samples[key] += time_round(engine, ROUND_SECONDS[setup.device])
    times = {key: statistics.median(own) for key, own in samples.items()}
    ratio = min(times[key] for key in contest.peers) / times["pb"]
    complaint = scores["pb"].complaint(contest.limit)
    print(f"{name}: {ratio:.2f}, and the target is {contest.target}; {complaint or 'right'}")
    for key in engines:
        print(f"    {key:24} {times[key]:8.3f} ms   error {scores[key].error:.1e}", flush=True)
    return {"contest": name, "ratio": ratio, "milliseconds": times, "complaint": complaint}


def main() -> int:
    parser = argparse.ArgumentParser(description="Times lower precisions and quantisation.")
    add = parser.add_argument
    add("contests", nargs="*", help="default: all of the device's")
    add("--rounds", type=flags.positive, default=16, help="turns that each engine is timed in")
    arguments = flags.parse_with_shared_flags(parser, ["pb", "libpb.so"])
    known = CONTESTS[arguments.device]
    if set(arguments.contests) - set(known):
        parser.error(f"the contests are {', '.join(known)}")
    chosen = {name: known[name] for name in arguments.contests or known}
    cases = {
        name: Case(each.workload, each.precision, arguments.models) for name, each in chosen.items()
    }
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        list(pool.map(export.export, set(cases.values())))
    setup = Setup(arguments.device, arguments.threads, arguments.build)
    rows = [hold(name, cases[name], each, setup, arguments.rounds) for name, each in chosen.items()]
    flags.write_json(arguments, rows)
    return any(row["complaint"] for row in rows)


if __name__ == "__main__":
    sys.exit(main())
