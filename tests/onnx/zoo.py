"""Checks real models: pb's outputs against those of PyTorch or of ONNX Runtime.

    python tests/onnx/zoo.py [NAME]... [--route script|dynamo|compile|export]...

PyTorch's models go through both of its ONNX exporters, once: the exports are kept under PB_MODELS.
They also go through torch.compile and pb.export, for which the package pb must be importable. An
error is the largest difference over the largest expected magnitude. Where ONNX Runtime also differs
from PyTorch, the export is at fault, and pb is compared with ONNX Runtime instead.
"""

import argparse
import functools
import sys
import time
from collections.abc import Callable, Sequence
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

import folders
import zoo_export
from engines import Compiled, Engine
from zoo_models import BUILDERS
from zoo_published import largest_error

LIMIT = 1e-4

# torch.export stops at a test on the number of boxes in torchvision's NMS.
NOT_EXPORTABLE = {("ssdlite", "dynamo"), ("ssdlite", "export")}
ROUTES = (*zoo_export.EXPORTERS, "compile", "export")


def check_export(name: str, exporter: str) -> float:
    case = zoo_export.exported(name, exporter)
    engine = Engine(case / "model.onnx")
    errors = []
    for data_set in sorted(case.glob("test_data_set_*")):
        inputs = {f"input{n}": x for n, x in enumerate(folders.read_tensors(data_set, "input"))}
        actual, expected = engine.run(inputs), folders.read_tensors(data_set, "output")
        if not largest_error(actual, expected) <= LIMIT:
            peer = folders.onnx_runtime(case / "model.onnx").run(None, inputs)
            if largest_error(peer, expected) > LIMIT:
                print(
                    f"{case.name}: the export itself is off by {largest_error(peer, expected):.1e}"
                )
                expected = peer
        errors.append(largest_error(actual, expected))
    return float(np.max(errors))


def check_model(name: str, route: str) -> float:
    if route in zoo_export.EXPORTERS:
        return check_export(name, route)
    import zoo_torch

    return float(np.max([largest_error(*pair) for pair in zoo_torch.outputs(name, route)]))


def check_minilm(shapes: list[tuple[int, int]]) -> float:
    """With one shape, the model is compiled for just that."""
    from huggingface_hub import hf_hub_download

    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    fixed = [
        ("shape", f"input_ids={batch}x{length}") for batch, length in shapes if len(shapes) == 1
    ]
    engine, peer = Engine(path, fixed), folders.onnx_runtime(path)
    random = np.random.default_rng(0)
    errors = []
    for batch, length in shapes:
        lengths = random.integers((length + 1) // 2, length + 1, (batch, 1))
        inputs = {
            "input_ids": random.integers(1000, 30000, (batch, length)),
            "attention_mask": (np.arange(length) < lengths).astype(np.int64),
            "token_type_ids": random.integers(0, 2, (batch, length)),
        }
        errors.append(largest_error(engine.run(inputs), peer.run(None, inputs)))
    return float(np.max(errors))


def voice_like_sound(count: int, rate: int) -> np.ndarray:
    """Bursts of a gliding tone with overtones, over noise."""
    seconds = np.arange(count) / rate
    phase = 2 * np.pi * np.cumsum(140 + 40 * np.sin(5 * seconds)) / rate
    tone = sum(np.sin(k * phase) / k * (1 + np.sin(9 * seconds + k)) for k in range(1, 20))
    noise = np.random.default_rng(0).normal(0, 0.003, count)
    return np.asarray(0.1 * tone * (np.sin(2 * seconds) > 0) + noise, np.float32)


def check_silero() -> float:
    """Streams chunks through a state that pb keeps, and resets it half way."""
    rate, chunk, overlap, chunks = 16000, 512, 64, 1000
    path = Path(str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")))
    shapes = [("shape", f"input=1x{overlap + chunk}"), ("shape", "state=2x1x128")]
    engine, peer = Compiled(path, [*shapes, ("state", "state=stateN")]), folders.onnx_runtime(path)
    sound = voice_like_sound(overlap + chunks * chunk, rate)
    actual, expected = [], []
    for number in range(chunks):
        if number in (0, chunks // 2):
            engine.reset()
            state = np.zeros((2, 1, 128), np.float32)
        inputs = {
            "input": sound[None, number * chunk :][:, : overlap + chunk],
            "sr": np.array(rate),
        }
        probability, state = peer.run(None, inputs | {"state": state})
        actual += engine.run(inputs)
        expected.append(probability)
    return largest_error([np.stack(actual)], [np.stack(expected)])


def checks(routes: Sequence[str]) -> list[tuple[str, str, Callable[[], float]]]:
    return [
        ("silero-vad", "streamed", check_silero),
        ("minilm", "static", lambda: check_minilm([(1, 128)])),
        ("minilm", "dynamic", lambda: check_minilm([(1, 1), (1, 7), (3, 129), (2, 512), (32, 16)])),
        *(
            (name, route, functools.partial(check_model, name, route))
            for name in BUILDERS
            for route in routes
            if (name, route) not in NOT_EXPORTABLE
        ),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        description="Checks real models against PyTorch and ONNX Runtime."
    )
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--route", choices=ROUTES, action="append")
    arguments = parser.parse_args()
    chosen = checks(arguments.route or ROUTES)
    known = list(dict.fromkeys(name for name, _, _ in chosen))
    for name in set(arguments.names) - set(known):
        parser.error(f"there is no model {name}; there are {', '.join(known)}")

    failed = False
    for name, variant, check in chosen:
        if name in (arguments.names or known):
            start = time.monotonic()
            try:
                error = check()
                passed, result = error <= LIMIT, f"error {error:.1e}"
            except Exception as exception:
                passed, result = False, f"{type(exception).__name__}: {exception}"
            failed |= not passed
            seconds = time.monotonic() - start
            verdict = "ok" if passed else "FAILED"
            print(f"{verdict:6} {name:12} {variant:8} {seconds:4.0f} s  {result}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
