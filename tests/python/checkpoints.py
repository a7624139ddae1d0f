"""Small language models with random weights, as Hugging Face folders and as GGUF files."""

import json
import re
from pathlib import Path

import gguf
import numpy as np
import safetensors.numpy

SIZES = {
    "vocab_size": 96,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
}

# Narrow ranges, and no drawing, leave few kernels to compile.
FEW_SIZES = {"tokens": (1, 12, 28), "singles": (0, 2, 4), "chosen": (0, 12, 28), "drawn": 0}
FEW_SIZES |= {"keys": (1, 32, 64), "chunk_keys": (0, 24, 64)}

ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "mixtral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "qwen3_moe": gguf.MODEL_ARCH.QWEN3MOE,
    "gemma2": gguf.MODEL_ARCH.GEMMA2,
    "gemma3_text": gguf.MODEL_ARCH.GEMMA3,
    "phi3": gguf.MODEL_ARCH.PHI3,
}


def write_llama(folder: Path, **changes) -> Path:
    """A folder that needs no transformers. It has no end token."""
    config = {"model_type": "llama", **SIZES, "tie_word_embeddings": True, **changes}
    width, inner = config["hidden_size"], config["intermediate_size"]
    shared = width // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {
        **dict.fromkeys(["input_layernorm", "post_attention_layernorm"], (width,)),
        **dict.fromkeys(["self_attn.q_proj", "self_attn.o_proj"], (width, width)),
        **dict.fromkeys(["self_attn.k_proj", "self_attn.v_proj"], (shared, width)),
        **dict.fromkeys(["mlp.gate_proj", "mlp.up_proj"], (inner, width)),
        "mlp.down_proj": (width, inner),
    }
    shapes = {"embed_tokens": (config["vocab_size"], width), "norm": (width,)}
    for number in range(config["num_hidden_layers"]):
        shapes |= {f"layers.{number}.{name}": shape for name, shape in layer.items()}
    random = np.random.default_rng(0)
    tensors = {
        f"model.{name}.weight": random.normal(len(shape) == 1, (2 / width) ** 0.5, shape).astype(
            "f2"
        )
        for name, shape in shapes.items()
    }
    folder.mkdir(exist_ok=True)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def _add_settings(writer, config):
    """As llama.cpp's converter writes them. Gives the tensors that stand for settings."""
    rope = config.get("rope_parameters", {})
    local, rope = rope.get("sliding_attention", {}), rope.get("full_attention", rope)
    head = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    scaling = rope.get("rope_type")
    settings = {
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "block_count": config["num_hidden_layers"],
        "head_count": config["num_attention_heads"],
        "head_count_kv": config["num_key_value_heads"],
        "key_length": head,
        "value_length": head,
        "layer_norm_rms_eps": config.get("rms_norm_eps"),
        "sliding_window": config.get("sliding_window"),
        "sliding_window_pattern": config.get("_sliding_window_pattern"),
        "attn_logit_softcapping": config.get("attn_logit_softcapping"),
        "final_logit_softcapping": config.get("final_logit_softcapping"),
        "expert_count": config.get("num_local_experts", config.get("num_experts")),
        "expert_used_count": config.get("num_experts_per_tok"),
        "expert_feed_forward_length": config.get("moe_intermediate_size"),
        "eos_token_id": config.get("eos_token_id"),
        "rope_freq_base": rope.get("rope_theta"),
        "rope_freq_base_swa": local.get("rope_theta"),
        "rope_dimension_count": int(head * rope.get("partial_rotary_factor", 1)),
        "rope_scaling_orig_ctx_len": rope.get("original_max_position_embeddings"),
    }
    tensors = {}
    if scaling in ("linear", "yarn"):
        settings["rope_scaling_type"] = gguf.RopeScalingType(scaling)
        settings["rope_scaling_factor"] = rope["factor"]
    elif scaling == "longrope":
        trained = rope["original_max_position_embeddings"]
        stretch = config["max_position_embeddings"] / trained
        settings["rope_scaling_attn_factors"] = np.sqrt(1 + np.log(stretch) / np.log(trained))
        tensors = {f"rope_factors_{x}.weight": rope[f"{x}_factor"] for x in ("short", "long")}
    elif scaling == "llama3":
        frequencies = rope["rope_theta"] ** -(np.arange(0, head, 2) / head)
        turns = frequencies * rope["original_max_position_embeddings"] / (2 * np.pi)
        ends = [rope["low_freq_factor"], rope["high_freq_factor"]]
        tensors = {"rope_freqs.weight": 1 / np.interp(turns, ends, [1 / rope["factor"], 1])}
    for name, value in settings.items():
        if value is not None:
            getattr(writer, f"add_{name}")(value)
    return {name: np.array(values, "f4") for name, values in tensors.items()}


def _converted_tensors(folder, config):
    """Experts are stacked, Llama's pairs made neighbours, and Gemma's norms given their one."""
    architecture = ARCHITECTURES[config["model_type"]]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    tensors, experts = {}, {}
    for shard in sorted(folder.glob("*.safetensors")):
        tensors |= {k: x.astype("f4") for k, x in safetensors.numpy.load_file(shard).items()}
    for name in sorted(name for name in tensors if ".experts." in name):
        joint = re.sub(r"experts\.\d+", "experts", name)
        joint = re.sub(r"model\.(.*)block_sparse_moe", r"\1feed_forward", joint)
        experts.setdefault(joint, []).append(tensors.pop(name))
    for name, tensor in (tensors | {k: np.stack(x) for k, x in experts.items()}).items():
        if architecture == gguf.MODEL_ARCH.LLAMA and re.search("[qk]_proj", name):
            heads = config["num_attention_heads" if "q_proj" in name else "num_key_value_heads"]
            halves = tensor.reshape(heads, 2, -1, *tensor.shape[1:])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        if config["model_type"].startswith("gemma") and name.endswith("norm.weight"):
            tensor = tensor + 1
        if config["model_type"].startswith("gemma"):  # other families have that name for ffn_norm
            name = re.sub(r"model.layers(.\d+.post_attention)_layernorm", r"blk\1_norm", name)
        yield names.get_name(name, try_suffixes=(".weight", ".bias")), tensor


def draw_blocks(random, type, shape, largest):
    """Rows of random bytes, but that each block's greatest weight is in the range `largest`."""
    length, size = gguf.GGML_QUANT_SIZES[type]
    blocks = random.integers(0, 256, (4000, size), np.uint8)
    with np.errstate(all="ignore"):
        greatest = np.abs(gguf.dequantize(blocks, type)).max(axis=1)
    modest = blocks[(greatest > largest[0]) & (greatest < largest[1])]
    return random.choice(modest, (shape[0], shape[1] // length)).reshape(shape[0], -1)


def _stored(random, tensor, type):
    """The gguf package reads K-quants, but cannot round to them."""
    if type.name.endswith("_K"):
        return draw_blocks(random, type, tensor.shape, (0.02, 0.2))
    return gguf.quantize(tensor, type)


def write_gguf(folder: Path, path: Path, matrices="F32", amend=lambda writer: None) -> Path:
    """Converts a folder. `matrices` is their type's name, or a function of their names.
    Those in K-quants get new random weights."""
    random = np.random.default_rng(0)
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[ARCHITECTURES[config["model_type"]]])
    writer.add_token_list([*(f"token {id}" for id in range(config["vocab_size"] - 1)), "<|end|>"])
    for name, tensor in [
        *_add_settings(writer, config).items(),
        *_converted_tensors(folder, config),
    ]:
        is_matrix = tensor.ndim > 1 and "gate_inp" not in name
        chosen = matrices(name) if callable(matrices) else matrices
        type = gguf.GGMLQuantizationType[chosen if is_matrix else "F32"]
        writer.add_tensor(name, _stored(random, tensor, type), raw_dtype=type)
    amend(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
