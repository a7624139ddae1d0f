"""A decoding step of transformers' Llama with a static cache, as one worker of llama.py runs it."""

import functools
import inspect
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers

import cuda_engines
import timing
from engine import Setup
from sessions import use_build

PROMPT_LENGTH, CACHE_LENGTH = 256, 1024
CHECKED_STEPS = 4  # by the last, Inductor replays its CUDA graph


def _compiled_by_pb(model: torch.nn.Module, setup: Setup) -> Any:
    from pb.frontends.torch import backend

    return torch.compile(model, backend=backend.compile, options={"threads": setup.threads})


COMPILERS: dict[str, Callable[[torch.nn.Module, Setup], Any]] = {
    "pb": _compiled_by_pb,
    "eager": lambda model, setup: model,
    "compile": lambda model, setup: torch.compile(model),
    "reduce-overhead": lambda model, setup: torch.compile(model, mode="reduce-overhead"),
}


def _random_model(shape: dict[str, int], setup: Setup) -> Any:
    torch.set_grad_enabled(False)
    torch.set_num_threads(setup.threads)
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**shape, tie_word_embeddings=True)
    type = torch.bfloat16 if setup.device == "cuda" else torch.float32
    with torch.device(setup.device):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=type).eval()


class Decoder:
    """Reads a random prompt eagerly, as `generate` does. Each step then takes a random token."""

    def __init__(self, model: Any, forward: Any, seed: int = 0) -> None:
        self.forward = forward
        self.cache = transformers.StaticCache(model.config, max_cache_len=CACHE_LENGTH)
        chance = torch.Generator().manual_seed(seed)
        tokens = torch.randint(model.config.vocab_size, (1, CACHE_LENGTH), generator=chance)
        known = inspect.signature(model.forward).parameters  # they differ among releases

        def arguments(start: int, end: int) -> dict[str, Any]:
            positions = torch.arange(start, end, device=model.device)
            return {
                "input_ids": tokens[:, start:end].to(model.device, copy=True),
                "position_ids": positions[None].clone(),
                "cache" if "cache" in known else "past_key_values": self.cache,
                **({"cache_position": positions} if "cache_position" in known else {}),
            }

        model(**arguments(0, PROMPT_LENGTH), logits_to_keep=1)
        self.steps = [arguments(i, i + 1) for i in range(PROMPT_LENGTH, CACHE_LENGTH)]
        self.taken = 0
        state = (x for layer in self.cache.layers for x in vars(layer).values())
        self.after_prompt = [(x, x.clone()) for x in state if isinstance(x, torch.Tensor)]

    def step(self) -> torch.Tensor:
        """Gives the logits. Once the cache is full, it goes back to the end of the prompt."""
        if self.taken == len(self.steps):
            self.taken = 0
            for tensor, contents in self.after_prompt:
                tensor.copy_(contents)
        self.taken += 1
        return self.forward(**self.steps[self.taken - 1]).logits

    def first_results(self) -> np.ndarray:
        """The logits of a few steps, and what those wrote to the cache."""
        results = [self.step().double().cpu() for _ in range(CHECKED_STEPS)]
        written = slice(PROMPT_LENGTH, PROMPT_LENGTH + CHECKED_STEPS)
        for layer in self.cache.layers:
            results += [x[:, :, written].double().cpu() for x in (layer.keys, layer.values)]
        return torch.cat([x.flatten() for x in results]).numpy()


def references(shape: dict[str, int], setup: Setup) -> list[np.ndarray]:
    """The first results one precision higher, and those for other tokens."""
    model = _random_model(shape, setup)
    model.to(torch.float32 if setup.device == "cuda" else torch.float64)
    return [Decoder(model, model, seed).first_results() for seed in (0, 1)]


_samplers: dict[str, timing.Sampler] = {}  # a worker's, by the way in which steps follow each other


def prepare(engine: str, shape: dict[str, int], setup: Setup) -> tuple[np.ndarray, float]:
    """Gives the first results, and the seconds that they took."""
    use_build(setup.build)
    model = _random_model(shape, setup)
    decoder = Decoder(model, COMPILERS[engine](model, setup))
    start = time.perf_counter()
    results = decoder.first_results()
    timer, pace = timing.on_host_clock, timing.PACES["cpu"]
    if setup.device == "cuda":
        timer, pace = functools.partial(timer, wait=torch.cuda.synchronize), timing.GPU_FROM_HOST
    _samplers["queued"] = timing.Sampler(timer(decoder.step), pace)
    _samplers["awaited"] = timing.Sampler(timer(lambda: decoder.step().argmax().item()), pace)
    return results, time.perf_counter() - start


def time_round(way: str, setup: Setup) -> list[float]:
    if setup.device == "cuda":
        cuda_engines.wait_until_alone()
    return _samplers[way].round()
