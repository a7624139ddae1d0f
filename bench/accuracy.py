"""What quantisation costs pretrained models.

    PYTHONPATH=bindings/python python bench/accuracy.py [--text FILE]

MiniLM is calibrated on the first sentences of the text and judged on the rest. The language model's
perplexity is over the text's first windows.
"""

import argparse
import re
from pathlib import Path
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
    for mode in "int8", "int8-weights", "int4-weights":
        cosines = (embed(quantize=mode, samples=samples) * exact).sum(1)
        summary = f"{cosines.mean():.4f} on average, at least {cosines.min():.4f}"
        print(f"MiniLM, {mode}: a cosine of {summary}, over {len(judged)} sentences", flush=True)


class Surprise(torch.nn.Module):
    """The mean of each token's negative log-likelihood."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        scores = self.model(ids, use_cache=False).logits[0, :-1]
        return -scores.log_softmax(-1).gather(1, ids[0, 1:, None]).mean()


def judge_perplexity(text: str) -> None:
    ids = transformers.AutoTokenizer.from_pretrained(SMOLLM)(text, return_tensors="pt").input_ids
    windows = ids[:, : WINDOW * WINDOWS].split(WINDOW, 1)
    windows = [each for each in windows if each.shape[1] == WINDOW]
    module = Surprise().eval()

    def perplexity(**options: Any) -> float:
        program = pb.export(module, windows[0], **options)
        return float(np.exp(np.mean([float(program(each)) for each in windows])))

    exact = perplexity()
    print(f"SmolLM2, float32: a perplexity of {exact:.3f}", flush=True)
    for mode, group in ("int8-weights", 64), ("int4-weights", 64), ("int4-weights", 32):
        found = perplexity(quantize=mode, group_size=group)
        print(f"SmolLM2, {mode} in groups of {group}: {found:.3f}, {found / exact - 1:+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures what quantisation costs in accuracy.")
    parser.add_argument("--text", type=Path, default=Path("/usr/share/common-licenses/GPL-3"))
    text = " ".join(parser.parse_args().text.read_text().split())
    judge_embeddings(text)
    judge_perplexity(text)


if __name__ == "__main__":
    main()
