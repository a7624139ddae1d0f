"""Llama models as GGUF files, and the logits that a file's weights give in float32.

The files have no tokenizer, so that no engine holds one in memory or stops at an end token.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np

Config = dict[str, Any]
Tensors = Iterator[tuple[str, np.ndarray]]

LLAMA_1B: Config = {  # the shape of Llama 3.2 1B
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000,
}


def published(repository: str) -> tuple[Config, Tensors]:
    """GGUF makes neighbours of the two halves of a head, which rotate together."""
    import safetensors.torch
    from huggingface_hub import hf_hub_download

    config = json.loads(Path(hf_hub_download(repository, "config.json")).read_text())
    tensors = safetensors.torch.load_file(hf_hub_download(repository, "model.safetensors"))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    pairs = config["hidden_size"] // config["num_attention_heads"] // 2

    def converted(name: str, array: np.ndarray) -> tuple[str, np.ndarray]:
        if re.search("[qk]_proj", name):
            array = array.reshape(-1, 2, pairs, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        return str(names.get_name(name, try_suffixes=[".weight"])), array

    return config, (converted(name, x.float().numpy()) for name, x in tensors.items())


def randomized(config: Config) -> tuple[Config, Tensors]:
    """Each product keeps the size of its input. The head is the embedding."""
    width, inner = config["hidden_size"], config["intermediate_size"]
    shared = width // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {
        **dict.fromkeys(["attn_norm", "ffn_norm"], (width,)),
        **dict.fromkeys(["attn_q", "attn_output"], (width, width)),
        **dict.fromkeys(["attn_k", "attn_v"], (shared, width)),
        **dict.fromkeys(["ffn_gate", "ffn_up"], (inner, width)),
        "ffn_down": (width, inner),
    }
    shapes = {"token_embd": (config["vocab_size"], width), "output_norm": (width,)}
    for number in range(config["num_hidden_layers"]):
        shapes |= {f"blk.{number}.{name}": shape for name, shape in layer.items()}
    random = np.random.default_rng(0)

    def drawn(shape: tuple[int, ...]) -> np.ndarray:
        uniform = random.random(shape, np.float32)
        return uniform + 0.5 if len(shape) == 1 else (uniform - 0.5) * (12 / shape[1]) ** 0.5

    return config, ((f"{name}.weight", drawn(shape)) for name, shape in shapes.items())


def write_f16(path: Path, config: Config, tensors: Tensors) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    for name, array in tensors:
        writer.add_tensor(name, array.astype("f2") if array.ndim > 1 else array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def has_blocks(path: Path) -> bool:
    return any(x.data.dtype == np.uint8 for x in gguf.GGUFReader(path).tensors)


def reference_logits(path: Path, tokens: list[int], last: int) -> np.ndarray:
    """Those of the last few tokens, by NumPy and the `gguf` package's dequantisation."""
    reader = gguf.GGUFReader(path)
    tensors = {x.name.removesuffix(".weight"): x for x in reader.tensors}

    def setting(key: str) -> Any:
        return reader.fields[f"llama.{key}"].contents()

    def weights(name: str, rows: Any = ...) -> np.ndarray:
        return gguf.dequantize(tensors[name].data[rows], tensors[name].tensor_type)

    def normalized(x: np.ndarray, name: str) -> np.ndarray:
        squares = np.mean(x * x, 1, keepdims=True) + setting("attention.layer_norm_rms_epsilon")
        return np.asarray(x / np.sqrt(squares) * weights(name))

    count, heads = len(tokens), setting("attention.head_count")
    size = setting("embedding_length") // heads
    angles = np.outer(range(count), setting("rope.freq_base") ** -(np.arange(0, size, 2) / size))
    turns = np.exp(1j * angles).astype("c8")
    mask = np.triu(np.full((count, count), -np.inf, "f4"), 1)

    def by_head(x: np.ndarray, name: str) -> np.ndarray:
        own = (x @ weights(name).T).reshape(count, -1, size).swapaxes(0, 1)
        return np.repeat(own, heads // len(own), 0)

    x = weights("token_embd", tokens)
    for layer in (f"blk.{number}." for number in range(setting("block_count"))):
        y = normalized(x, layer + "attn_norm")
        q, k = ((by_head(y, layer + f"attn_{n}").view("c8") * turns).view("f4") for n in "qk")
        scores = q @ k.swapaxes(1, 2) / size**0.5 + mask
        shares = np.exp(scores - scores.max(2, keepdims=True))
        seen = shares / shares.sum(2, keepdims=True) @ by_head(y, layer + "attn_v")
        x = x + seen.swapaxes(0, 1).reshape(count, -1) @ weights(layer + "attn_output").T
        y = normalized(x, layer + "ffn_norm")
        gate, up = (y @ weights(layer + name).T for name in ("ffn_gate", "ffn_up"))
        x = x + (gate * (1 + np.tanh(gate / 2)) / 2 * up) @ weights(layer + "ffn_down").T
    head = weights("output" if "output" in tensors else "token_embd")
    return np.asarray(normalized(x[-last:], "output_norm") @ head.T)
