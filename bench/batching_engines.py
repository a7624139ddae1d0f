"""A random Llama, and the engines that generate with it, as the workers of batching.py run them."""

import inspect
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F

import cuda_engines
from check import Score
from engine import Setup
from sessions import command, use_build

Tokens = list[list[int]]  # for each sequence

GROUP = 32  # weights that share a scale
SHARPNESS = 2  # of attention, so that a token depends on which keys it sees
SAMPLES = 2  # in a round
CHECKED_PROMPTS = 8  # where each gives one token


class Shape(NamedTuple):
    vocabulary: int
    width: int
    mlp_width: int
    layers: int
    heads: int
    kv_heads: int
    is_tied: bool


class Work(NamedTuple):
    """What is timed is one of the steps after the prompts. With no steps it is the prompts."""

    lengths: tuple[int, ...]
    steps: int

    def prompts(self, folder: Path, seed: int) -> Tokens:
        vocabulary = json.loads((folder / "config.json").read_text())["vocab_size"]
        chance = np.random.default_rng(seed)
        return [chance.integers(vocabulary, size=length).tolist() for length in self.lengths]

    def checked_seeds(self) -> range:
        return range(1 if self.steps else CHECKED_PROMPTS)


# ---- The model ----


def _tensors(shape: Shape) -> Iterator[dict[str, tuple[int, ...]]]:
    """Each shard's names and shapes."""
    width, shared = shape.width, shape.width // shape.heads * shape.kv_heads
    table = shape.vocabulary, width
    head = {} if shape.is_tied else {"lm_head": table}
    yield {"model.embed_tokens": table, "model.norm": (width,), **head}
    layer = {
        **dict.fromkeys(["input_layernorm", "post_attention_layernorm"], (width,)),
        **dict.fromkeys(["self_attn.q_proj", "self_attn.o_proj"], (width, width)),
        **dict.fromkeys(["self_attn.k_proj", "self_attn.v_proj"], (shared, width)),
        **dict.fromkeys(["mlp.gate_proj", "mlp.up_proj"], (shape.mlp_width, width)),
        "mlp.down_proj": (width, shape.mlp_width),
    }
    for number in range(shape.layers):
        yield {f"model.layers.{number}.{name}": sizes for name, sizes in layer.items()}


def _drawn(name: str, sizes: tuple[int, ...], device: str) -> torch.Tensor:
    """Weights are 4-bit codes times a scale for each group, so quantising them loses nothing, and
    all engines are held to one limit. A product about keeps the size of its input."""
    if len(sizes) == 1:
        return torch.rand(sizes, device=device) + 0.5
    groups = sizes[0] * sizes[1] // GROUP
    codes = (torch.randn(groups, GROUP, device=device) * 3).round().clamp(-8, 7)
    codes[:, 0] = -8
    factors = torch.randint(8, 16, (groups, 1), device=device)
    signs = torch.randint(2, (groups, 1), device=device) * 2 - 1
    unit = 2.0 ** round(-np.log2(40 * sizes[1] ** 0.5)) * (SHARPNESS if "q_proj" in name else 1)
    return (codes * factors * signs * unit).view(sizes)


def write_checkpoint(shape: Shape, folder: Path, setup: Setup) -> None:
    torch.manual_seed(0)
    folder.mkdir(exist_ok=True)
    files: dict[str, str] = {}
    for number, shard in enumerate(_tensors(shape)):
        tensors = {
            f"{name}.weight": _drawn(name, sizes, setup.device).half().cpu()
            for name, sizes in shard.items()
        }
        files |= dict.fromkeys(tensors, f"model-{number}.safetensors")
        safetensors.torch.save_file(tensors, folder / f"model-{number}.safetensors")
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    config = {
        "model_type": "llama",
        "vocab_size": shape.vocabulary,
        "hidden_size": shape.width,
        "intermediate_size": shape.mlp_width,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "tie_word_embeddings": shape.is_tied,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5,
        "rope_theta": 500000,
        "eos_token_id": [],
    }
    (folder / "config.json").write_text(json.dumps(config))


def _load(folder: Path, type: torch.dtype, setup: Setup, attention: str = "sdpa") -> Any:
    import transformers

    torch.set_grad_enabled(False)
    loader: Any = transformers.AutoModelForCausalLM
    model = loader.from_pretrained(folder, dtype=type, attn_implementation=attention)
    return model.to(setup.device).eval()


def score(work: Work, answers: list[Tokens], folder: Path, setup: Setup) -> Score:
    """A token's regret is how far the float32 model, given the tokens before it, puts its logit
    below the best. The wrong answers are zeros, and the tokens that follow other prompts."""
    if "reference" not in _kept:
        _kept["reference"] = _load(folder, torch.float32, setup)
    prompts = [x for seed in work.checked_seeds() for x in work.prompts(folder, seed)]
    flat = [tokens for answer in answers for tokens in answer]

    def regrets(prompt: list[int], tokens: list[int], judged: list[int]) -> torch.Tensor:
        ids = torch.tensor([prompt + tokens[:-1]], device=setup.device)
        logits = _kept["reference"](ids, logits_to_keep=len(tokens), use_cache=False).logits[0]
        taken = logits[range(len(tokens)), judged]
        return (logits.amax(1) - taken) / logits.std(1)

    pairs = list(zip(prompts, flat, strict=True))
    error = torch.cat([regrets(prompt, tokens, tokens) for prompt, tokens in pairs]).mean()
    other = work.prompts(folder, CHECKED_PROMPTS)[0]
    wrong = regrets(other, flat[0], flat[0]), regrets(prompts[0], flat[0], [0] * len(flat[0]))
    return Score(error.item(), min(x.mean().item() for x in wrong))


# ---- The engines. Each runs the work on some prompts, and gives the tokens and the seconds. ----


def flags_for(engine: str, setup: Setup) -> list[str]:
    quantizing = ["--quantize", "int4-weights"] if "int4" in engine else []
    return ["--target", setup.device, "--precision", "f16", "--kv-cache", "f16", *quantizing]


class Pb:
    """The host waits for each step, and gets its tokens."""

    def __init__(self, engine: str, work: Work, folder: Path, setup: Setup) -> None:
        use_build(setup.build)
        import pb

        artifact = folder / f"{os.getpid()}.pbart"
        command(setup.build / "pb", "compile", folder, "-o", artifact, *flags_for(engine, setup))
        self.work, self.generator = work, pb.load(artifact).generator()
        artifact.unlink()

    def run(self, prompts: Tokens) -> tuple[Tokens, float]:
        most = self.work.steps + len(prompts) + 1
        made: dict[int, list[int]] = {self.generator.add(x, 2 * most): [] for x in prompts}

        def step() -> None:
            for token in self.generator.step():
                made[token.sequence].append(token.id)

        start = time.perf_counter()
        while not all(made.values()):
            step()
        if self.work.steps:
            start = time.perf_counter()
            for _ in range(self.work.steps):
                step()
        seconds = time.perf_counter() - start
        for sequence in made:
            self.generator.remove(sequence)
        return list(made.values()), seconds


def _grouped_attention(
    module: Any, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, mask: Any, **settings: Any
) -> tuple[torch.Tensor, None]:
    """Given a mask, transformers' own repeats the keys for each head, and forgoes the causal
    kernels. This reads them once. It takes a prompt as long as the cache to be causal."""
    if q.shape[2] == k.shape[2]:
        seen = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    elif q.shape[2] == 1:
        seen = F.scaled_dot_product_attention(q.view(*k.shape[:2], -1, k.shape[3]), k, v, mask)
    else:
        seen = F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)
    return seen.reshape(q.shape).transpose(1, 2), None


def _replayed(function: Callable[[], object], before: Callable[[], None]) -> Callable[[], object]:
    """As a CUDA graph, if there is a GPU."""
    if not torch.cuda.is_available():
        return function
    torch.cuda.set_stream(stream := torch.cuda.Stream())
    for _ in range(3):
        before()
        function()
    before()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        function()
    return graph.replay


class Transformers:
    """Prompts are padded on the left. The graph feeds its own tokens back, so the host waits only
    after the last step."""

    def __init__(self, engine: str, work: Work, folder: Path, setup: Setup) -> None:
        import transformers

        transformers.AttentionInterface.register("grouped", _grouped_attention)
        attention = "grouped" if "grouped" in engine else "sdpa"
        self.work, self.model = work, _load(folder, torch.float16, setup, attention)
        self.known = inspect.signature(self.model.forward).parameters  # they differ by release
        self.length = -(-max(work.lengths) // 16) * 16  # aligned, as fused attention likes it
        self.cache = transformers.StaticCache(self.model.config, self.length + work.steps)
        with torch.device(setup.device):
            self.slots = torch.arange(self.length + work.steps)
            self.starts = self.length - torch.tensor(work.lengths)[:, None]
            self.ids = torch.zeros(len(work.lengths), len(self.slots) + 1, dtype=torch.int64)
            self.at = torch.tensor([self.length])
        self.read_prompts = lambda: self.forward(self.slots[: self.length])
        self.read_prompts()  # the cache takes its memory
        if work.steps:
            self.step = _replayed(torch.compile(self.take_step, dynamic=False), self.start)
        else:
            self.step = _replayed(torch.compile(self.read_prompts, dynamic=False), self.cache.reset)

    def forward(self, slots: torch.Tensor) -> None:
        """Runs the tokens at some slots, and puts the next one after the last."""
        is_seen = (self.slots <= slots[:, None]) & (self.slots >= self.starts[:, None])
        is_seen |= self.slots == slots[:, None]  # padding must see something
        arguments = {
            "input_ids": self.ids[:, slots],
            "position_ids": (slots - self.starts).clamp(min=0),
            "attention_mask": is_seen[:, None],
            "cache" if "cache" in self.known else "past_key_values": self.cache,
            **({"cache_position": slots} if "cache_position" in self.known else {}),
        }
        self.ids[:, slots[-1:] + 1] = self.model(**arguments, logits_to_keep=1).logits.argmax(2)

    def take_step(self) -> None:
        self.forward(self.at)
        self.at += 1

    def start(self) -> None:
        self.cache.reset()
        self.at.fill_(self.length)
        if self.work.steps:
            self.read_prompts()

    def run(self, prompts: Tokens) -> tuple[Tokens, float]:
        for row, prompt in zip(self.ids, prompts, strict=True):
            row[self.length - len(prompt) : self.length] = torch.tensor(prompt)
        self.start()
        self.at.item()  # waits for that
        start = time.perf_counter()
        for _ in range(max(self.work.steps, 1)):
            self.step()
        tokens = self.ids[:, self.length :].tolist()
        return tokens, time.perf_counter() - start


_kept: dict[str, Any] = {}  # a worker's


def prepare(engine: str, work: Work, folder: Path, setup: Setup) -> list[Tokens]:
    """Gives the answers to be checked."""
    own = (Pb if engine.startswith("pb") else Transformers)(engine, work, folder, setup)
    _kept.update(engine=own, prompts=work.prompts(folder, 0))
    return [own.run(work.prompts(folder, seed))[0] for seed in work.checked_seeds()]


def time_round(setup: Setup) -> list[float]:
    """The first run warms the engine up."""
    if setup.device == "cuda":
        cuda_engines.wait_until_alone()
    engine = _kept["engine"]
    seconds = [engine.run(_kept["prompts"])[1] for _ in range(1 + SAMPLES)]
    return [1e3 * each / max(engine.work.steps, 1) for each in seconds[1:]]
