"""What quantisation costs pretrained models.

    PYTHONPATH=bindings/python python bench/accuracy.py [--text FILE]

MiniLM is calibrated on the first sentences of the text and judged on the rest. The language model's
perplexity is over the text's first windows. Its samples are from another text: Python's manual.
"""

import argparse
import re
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download

import pb

MINILM = "Xenova/all-MiniLM-L6-v2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
CALIBRATING_SENTENCES = 32
WINDOW, WINDOWS = 512, 8
SAMPLE_TOPICS, SAMPLE_WINDOWS = ("execmodel", "objects", "naming"), 4


def judge_embeddings(text: str) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    model = hf_hub_download(MINILM, "onnx/model.onnx")
    sentences = [each for each in re.split(r"(?<=\.)\s+", text) if len(each.split()) > 3]
    inputs = [dict(tokenizer([each], return_tensors="np", truncation=True)) for each in sentences]
    samples, judged = inputs[:CALIBRATING_SENTENCES], inputs[CALIBRATING_SENTENCES:]

    def embed(**options: Any) -> Any:
        program = pb.compile(model, dim={"batch_size": 1}, **options)
        means = np.stack([program(**each)[0].mean(0) for each in judged])
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    exact = embed()
    for mode, given in (
        ("int8", samples),
        ("int8-weights", []),
        ("int4-weights", []),
        ("int4-weights", samples),
    ):
        cosines = (embed(quantize=mode, samples=given) * exact).sum(1)
        summary = f"{cosines.mean():.4f} on average, at least {cosines.min():.4f}"
        summary += f", over {len(judged)} sentences"
        print(f"MiniLM, {mode}, {len(given)} samples: a cosine of {summary}", flush=True)


class Surprise(torch.nn.Module):
    """The mean of each token's negative log-likelihood."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        scores = self.model(ids, use_cache=False).logits[0, :-1]
        return -scores.log_softmax(-1).gather(1, ids[0, 1:, None]).mean()


def windows_of(text: str, most: int) -> list[torch.Tensor]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM)
    ids = tokenizer(" ".join(text.split()), return_tensors="pt").input_ids
    return [each for each in ids.split(WINDOW, 1)[:most] if each.shape[1] == WINDOW]


def judge_perplexity(text: str) -> None:
    windows = windows_of(text, WINDOWS)
    samples = windows_of("".join(topics[name] for name in SAMPLE_TOPICS), SAMPLE_WINDOWS)
    module = Surprise().eval()
    weights = sum(each.numel() for each in module.parameters())

    def measure(**options: Any) -> tuple[float, float]:
        """The perplexity, and the artifact's bits for each weight."""
        with tempfile.NamedTemporaryFile() as file:
            program = pb.export(module, windows[0], file.name, **options)
            bits = 8 * Path(file.name).stat().st_size / weights
        return float(np.exp(np.mean([float(program(each)) for each in windows]))), bits

    exact, _ = measure()
    print(f"SmolLM2, float32: a perplexity of {exact:.3f}", flush=True)
    for mode, given in ("int8-weights", []), ("int4-weights", []), ("int4-weights", samples):
        found, bits = measure(quantize=mode, samples=given)
        summary = f"{found:.3f}, {found / exact - 1:+.1%}, at {bits:.2f} bits a weight"
        print(f"SmolLM2, {mode}, {len(given)} samples: {summary}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures what quantisation costs in accuracy.")
    parser.add_argument("--text", type=Path, default=Path("/usr/share/common-licenses/GPL-3"))
    text = " ".join(parser.parse_args().text.read_text().split())
    judge_embeddings(text)
    judge_perplexity(text)


if __name__ == "__main__":
    main()
