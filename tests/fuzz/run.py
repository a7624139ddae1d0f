"""Seeds and runs the fuzzers. scripts/fuzz builds them and calls this.

Longer runs keep what they learn in BUILD/fuzz/corpus. Each finding goes to BUILD/fuzz/findings.
"""

import argparse
import contextlib
import io
import os
import re
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import safetensors.numpy

ROOT = Path(__file__).parents[2]
LONGEST_INPUT = 16384

DEFINITIONS = [
    "op f(a[m, k], b[k, n], c[m]) -> y[m, n]\n y[i, j] = sum(l < k: a[i, l] * b[l, j]) / n\n",
    "op f(a[..., k], b[k, n], c: i64[...], r = 2) -> y: f16[..., (k + r) / 2], z[]\n"
    " t[..., i < k] = select(i <= 2, b[c[...], 0], -inf) - max(a[..., 2 * i - r], 0.5)\n"
    " y[..., i] = min(j < 3: exp(t[..., i + j]))\n z[] = product(i < n: f64(b[0, i]))\n",
    "op f(a[m, k], b[k, n], c[m]) -> y[m]\nkernel cpu tasks m\n x\nend\n"
    "kernel gpu tasks leading threads 64\n y\nend\n",
]


def models():
    import node_cases

    paths = [*sorted(ROOT.glob("tests/onnx/cases/*")), *node_cases.all_cases()]
    paths = [case / "model.onnx" for case in paths]
    return [path for path in paths if path.exists() and path.stat().st_size < LONGEST_INPUT]


def graphs(step):
    import pb

    for path in models()[::step]:
        with contextlib.suppress(pb.Error):
            graph = pb.Graph()
            graph.add_model(path)
            yield graph


def artifacts():
    import pb

    for number, graph in enumerate(graphs(150)):
        with contextlib.suppress(pb.Error):
            options = {"weights": "replaceable"} if number % 2 else {"target": "cuda:sm_90"}
            yield pb.compile(graph, **options).to_bytes()
    yield from (path.read_bytes() for path in ROOT.glob("tests/abi/*/model.pbart"))


def taken_apart(artifact):
    (size,) = struct.unpack_from("<Q", artifact, 16)
    return artifact[64 : 64 + size] + b"\0" + artifact[64 + -(-size // 64) * 64 :]


def arrays():
    for version, type, order in ((1, 0), "<f4", "C"), ((2, 0), ">i8", "F"), ((3, 0), "?", "C"):
        file = io.BytesIO()
        np.lib.format.write_array(file, np.ones((2, 3), type, order), version)
        yield file.getvalue()


def tensor_files():
    yield safetensors.numpy.save({"a": np.ones((2, 3), "f2"), "é": np.ones((), "i8")}, {"k": "v"})


def checkpoints():
    """Folders, as checkpoint.c reads them, and GGUF files."""
    sys.path.insert(0, str(ROOT / "tests/python"))
    from checkpoints import write_gguf, write_llama

    sizes = {"vocab_size": 4, "intermediate_size": 32, "num_hidden_layers": 1}
    scalings = [{}, {"rope_type": "yarn", "factor": 2.0, "rope_theta": 9.0}]
    with tempfile.TemporaryDirectory() as name:
        for scaling, matrices in zip(scalings, ["F16", "Q4_0"], strict=True):
            folder = write_llama(Path(name), **sizes, rope_parameters=scaling, eos_token_id=1)
            config = (folder / "config.json").read_bytes() + b"\0"
            yield config + (folder / "model.safetensors").read_bytes()
            yield config + b'{"weight_map": {"a": "config.json"}}'
            yield write_gguf(folder, folder / "m.gguf", matrices).read_bytes()


# The program, its seeds, and the inputs that a short run tries.
FUZZERS = {
    "onnx": ("model", lambda: (path.read_bytes() for path in models()[::2]), 3000),
    "text": ("model", lambda: (graph.describe().encode() for graph in graphs(5)), 3000),
    "calls": ("calls", lambda: map(np.random.default_rng(0).bytes, range(8, 200)), 8000),
    "definitions": ("definitions", lambda: (text.encode() for text in DEFINITIONS), 3000),
    "artifact": ("artifact", lambda: map(taken_apart, artifacts()), 5000),
    "npy": ("npy", arrays, 30000),
    "safetensors": ("safetensors", tensor_files, 30000),
    "checkpoint": ("checkpoint", checkpoints, 1000),
}


def fuzz(name, seeds, folder, seconds):
    program, _, runs = FUZZERS[name]
    kept = [folder / "corpus" / name] if seconds else []
    for path in *kept, folder / "findings":
        path.mkdir(parents=True, exist_ok=True)
    length = [f"-max_total_time={seconds}"] if seconds else [f"-runs={runs}", "-seed=1"]
    flags = [f"-max_len={LONGEST_INPUT}", "-timeout=20", "-close_fd_mask=2", "-print_final_stats=1"]
    result = subprocess.run(
        [folder / f"fuzz_{program}", *kept, seeds, *length, *flags],
        cwd=folder / "findings",
        env=os.environ | {"ASAN_OPTIONS": "allocator_may_return_null=1:max_allocation_size_mb=256"},
        capture_output=True,
        text=True,
        errors="replace",
    )
    tried = re.findall(r"number_of_executed_units: (\d+)", result.stderr)
    print(f"{name}: {tried[-1] if tried else 'no'} inputs", flush=True)
    if result.returncode != 0:
        print(result.stderr[-6000:], f"\nthe input is in {folder / 'findings'}", flush=True)
    return result.returncode == 0


def main():
    parser = argparse.ArgumentParser(description="Runs the fuzzers.")
    parser.add_argument("build", type=Path)
    parser.add_argument("names", nargs="*", metavar="FUZZER", help=", ".join(FUZZERS))
    parser.add_argument("--seconds", type=int, default=0)
    arguments = parser.parse_intermixed_args()
    if set(arguments.names) - set(FUZZERS):
        parser.error(f"the fuzzers are {', '.join(FUZZERS)}")
    build = arguments.build.resolve()
    os.environ |= {"PB_BUILD": str(build), "PB_LIBRARY": str(build / "libpb.so")}
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.path[:0] = [str(ROOT / "bindings/python"), str(ROOT / "tests/onnx")]
    with tempfile.TemporaryDirectory() as seeds, ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = []
        for name in arguments.names or FUZZERS:
            (own := Path(seeds, name)).mkdir()
            for number, contents in enumerate(FUZZERS[name][1]()):
                (own / str(number)).write_bytes(contents)
            runs.append(pool.submit(fuzz, name, own, build / "fuzz", arguments.seconds))
        return not all(run.result() for run in runs)


if __name__ == "__main__":
    sys.exit(main())
