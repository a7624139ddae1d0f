"""Language models on the CPU, beside llama.cpp on the same GGUF files.

    python bench/generation.py --llama-cpp BUILD [smollm2-q4_0 | 'llama-1b-*' | FILE.gguf]...

Each engine reads a prompt and then makes tokens one at a time, in a process of its own.
"""

import argparse
import fnmatch
import json
import statistics
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import check
import gguf_models
from flags import parse_with_shared_flags, positive
from report import Table
from sessions import command, with_peak

PROMPT = np.random.default_rng(0).integers(0, 30000, 128).tolist()
NEW_TOKENS = 32
MODELS = {
    "smollm2": lambda: gguf_models.published("HuggingFaceTB/SmolLM2-135M-Instruct"),
    "llama-1b": lambda: gguf_models.randomized(gguf_models.LLAMA_1B),
}
ROWS = [f"{model}-{format}" for model in MODELS for format in ("f16", "q8_0", "q4_0", "q4_k_m")]
PHASES = {"prompt": ["-p", len(PROMPT), "-n", 0], "decode": ["-p", 0, "-n", NEW_TOKENS]}
PHASES["decode"] += ["--n-depth", len(PROMPT)]

# Of the logits: what rounding explains, of keys and values to f16 and of activations to bytes.
FLOAT_LIMIT, BLOCK_LIMIT = 2e-3, 0.06


@dataclass
class Measured:
    rates: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    megabytes: float = 0

    def rate(self, phase: str) -> float:
        return statistics.median(self.rates[phase])


def is_stale(made: Path, *sources: Path) -> bool:
    return not made.exists() or any(made.stat().st_mtime < x.stat().st_mtime for x in sources)


def gguf_file(row: str, folder: Path, llama_cpp: Path) -> Path:
    model, format = row.rsplit("-", 1)
    path, unfinished = folder / f"{row}.gguf", folder / f"{row}.part"
    if not path.exists():
        if format == "f16":
            gguf_models.write_f16(unfinished, *MODELS[model]())
        else:
            source = gguf_file(f"{model}-f16", folder, llama_cpp)
            command(llama_cpp / "bin/llama-quantize", source, unfinished, format)
        unfinished.rename(path)
    return path


def our_logits(artifact: Path) -> np.ndarray:
    """After the prompt, and after its first token again as a step of decoding."""
    import pb

    context = pb.load(artifact).context("cpu")
    slots, none = np.arange(len(PROMPT) + 1, dtype="i4"), np.zeros(0, "i4")

    def step(tokens: list[int], **places: np.ndarray) -> np.ndarray:
        _, logits = context(
            tokens=np.array(tokens, "i4"), lengths=np.full(len(tokens), len(slots), "i4"),
            chosen=slots[[len(tokens) - 1]], temperature=none.astype("f4"), top_k=none,
            top_p=none.astype("f4"), seeds=none.astype("u8"), **places,
        )  # fmt: skip
        return np.asarray(logits[0])

    first = step(PROMPT, chunk_slots=slots[:-1], positions=none, slots=none.reshape(0, 1))
    second = step(PROMPT[:1], chunk_slots=none, positions=slots[-1:], slots=slots[None])
    return np.stack([first, second])


def checked_logits(model: Path, artifact: Path) -> tuple[np.ndarray, float]:
    """With their error. The decoy is the logits that came two tokens earlier."""
    folder = artifact.parent
    reference = folder / "reference.npy"
    if is_stale(reference, model):
        expected = gguf_models.reference_logits(model, PROMPT + PROMPT[:1], last=4)
        np.save(folder / "decoy.npy", expected[:2])
        np.save(reference, expected[2:])
    logits = our_logits(artifact)
    score = check.score(folder, logits)
    if complaint := score.complaint(BLOCK_LIMIT if gguf_models.has_blocks(model) else FLOAT_LIMIT):
        sys.exit(f"{model.name}: {complaint}")
    return logits, score.error


def time_pb(into: Measured, words: list[object], first_token: int) -> None:
    output, megabytes = with_peak(*words, NEW_TOKENS, *PROMPT)
    into.megabytes = max(into.megabytes, megabytes)
    for prompt, decode, token in map(str.split, output.splitlines()):
        if int(token) != first_token:
            sys.exit(f"pb made the token {token}, but its logits were for {first_token}")
        into.rates["prompt"].append(float(prompt))
        into.rates["decode"].append(float(decode))


def time_llama_cpp(into: Measured, words: list[object]) -> None:
    """It reads the file, since it would hold a mapped one beside its repacked weights."""
    for phase, flags in PHASES.items():
        output, megabytes = with_peak(*words, *flags, "--load-mode", "none", "--output", "json")
        into.megabytes = max(into.megabytes, megabytes)
        into.rates[phase] += json.loads(output)[0]["samples_ts"]


def contest(model: Path, driver: Path, table: Table, arguments: argparse.Namespace) -> None:
    artifact = arguments.models / "gguf" / model.stem / "model.pbart"
    artifact.parent.mkdir(exist_ok=True)
    if is_stale(artifact, model, arguments.build / "pb"):
        command(arguments.build / "pb", "compile", model, "-o", artifact, "--kv-cache", "f16")
    logits, error = checked_logits(model, artifact)
    peer = [arguments.llama_cpp / "bin/llama-bench", "-m", model, "-r", arguments.repetitions]
    for threads in sorted({1, arguments.threads}):
        ours, theirs = Measured(), {setting: Measured() for setting in arguments.flash_attention}
        for _ in range(arguments.rounds):
            time_pb(ours, [driver, artifact, threads, arguments.repetitions], logits[0].argmax())
            for setting, measured in theirs.items():
                time_llama_cpp(measured, [*peer, "-t", threads, "--flash-attn", setting])
        cells = [model.stem, str(threads)]
        for phase in PHASES:
            own, best = ours.rate(phase), max(each.rate(phase) for each in theirs.values())
            cells += [f"{own:.1f}", f"{best:.1f}", f"{own / best:.2f}"]
        least = min(each.megabytes for each in theirs.values())
        table.add([*cells, f"{ours.megabytes:.0f}", f"{least:.0f}", f"{error:.1e}"])


def build_driver(build: Path, folder: Path) -> Path:
    here, driver = Path(__file__).parent, folder / "generation"
    flags = [f"-I{here.parent / 'include'}", f"-L{build}", f"-Wl,-rpath,{build}", "-lpb"]
    command("cc", "-O2", here / "generation.c", "-o", driver, *flags)
    return driver


def main() -> None:
    parser = argparse.ArgumentParser(description="Times language models beside llama.cpp.")
    add = parser.add_argument
    add("rows", nargs="*", default=["*"], help=f"Llama GGUF files, or of {', '.join(ROWS)}")
    add("--llama-cpp", type=Path, required=True, metavar="BUILD", help="holds bin/llama-bench")
    add("--flash-attention", nargs="+", choices=["on", "off"], default=["on", "off"])
    add("--repetitions", type=positive, default=3, help="in each round, after one to warm up")
    arguments = parse_with_shared_flags(parser, rounds=3, devices=["cpu"])
    folder = arguments.models / "gguf"
    folder.mkdir(parents=True, exist_ok=True)

    models = []
    for row in arguments.rows:
        named = [gguf_file(x, folder, arguments.llama_cpp) for x in fnmatch.filter(ROWS, row)]
        if not named and not Path(row).is_file():
            parser.error(f"{row} is no file, and none of {', '.join(ROWS)}")
        models += named or [Path(row)]

    driver = build_driver(arguments.build, folder)
    titles = [f"{x} {y}" for x in PHASES for y in ("pb", "llama.cpp", "ratio")]
    table = Table(["model", "threads", *titles, "MB pb", "MB llama.cpp", "error"], arguments)
    for model in models:
        contest(model, driver, table, arguments)


if __name__ == "__main__":
    main()
