"""Language models from folders and GGUF files compute what transformers does."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import pb
from agreement import assert_close, only_in_full
from check import relative_error
from checkpoints import FEW_SIZES, SIZES, write_gguf, write_llama
from gguf_models import reference_logits

PROMPT = np.random.default_rng(0).integers(0, SIZES["vocab_size"], 24).tolist()

TRAINED = {"original_max_position_embeddings": 16, "rope_theta": 100.0}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 0.5, "high_freq_factor": 2.0}
YARN = {"rope_type": "yarn", "factor": 4.0, **TRAINED}
LINEAR = {"rope_type": "linear", "factor": 8.0, "rope_theta": 1000.0}
LONGROPE = {"rope_type": "longrope", "short_factor": [1, 1.5, 2], "long_factor": [2, 4, 9]}
GEMMA = {"head_dim": 16, "query_pre_attn_scalar": 16, "sliding_window": 5}
EXPERTS = {"num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
QWEN_WINDOW = {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}

# GGUF can hold these too.
FAMILIES = {
    "llama": {"rope_parameters": LLAMA3 | TRAINED, "tie_word_embeddings": True},
    "mistral": {"sliding_window": 5, "head_dim": 16},
    "mixtral": {"num_local_experts": 5, "num_experts_per_tok": 2},
    "qwen2": {"rope_parameters": YARN},
    "qwen3": {"head_dim": 16, "tie_word_embeddings": True},
    "qwen3_moe": EXPERTS | {"norm_topk_prob": True},
    "gemma2": GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": GEMMA
    | {
        "sliding_window_pattern": 2,
        "rope_parameters": {
            "full_attention": LINEAR,
            "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
        },
    },
    "phi3": {
        "rope_parameters": LONGROPE | TRAINED | {"partial_rotary_factor": 0.75},
        "original_max_position_embeddings": 16,
        "sliding_window": 9,
    },
}
VARIATIONS = {
    "llama biases": {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu"},
    "llama dynamic": {
        "rope_parameters": {"rope_type": "dynamic", "factor": 3.0},
        "max_position_embeddings": 16,
    },
    "qwen2 window": QWEN_WINDOW | {"num_key_value_heads": 4},
    "qwen3_moe window": EXPERTS | QWEN_WINDOW | {"mlp_only_layers": [0]},
    "gemma2 scalar": GEMMA | {"query_pre_attn_scalar": 3},
}


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers", reason="scripts/test --all installs transformers")


def random_model(transformers, name):
    import torch

    no_tokens = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"])
    settings = json.loads(json.dumps(SIZES | no_tokens | (FAMILIES | VARIATIONS)[name]))
    config = transformers.AutoConfig.for_model(name.split()[0], **settings)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        parameter.data = torch.randn_like(parameter) / 4 + ("norm" in name) / 2
    return model.eval().requires_grad_(False)


def their_logits(model, tokens):
    import torch

    return model(torch.tensor([tokens])).logits[0]


def step_logits(program, tokens, slots, singles, chunk):
    """Of the tokens at those positions."""
    rows = [*singles, *chunk]
    integers = {
        "tokens": np.take(tokens, rows),
        "lengths": [len(tokens)] * len(rows),
        "positions": singles,
        "slots": np.tile(slots, (len(singles), 1)),
        "chunk_slots": slots[: chunk.stop],
        "chosen": range(len(rows)),
        "top_k": [],
    }
    likeliest, logits = program(
        **{name: np.array(x, "i4") for name, x in integers.items()},
        **dict.fromkeys(["temperature", "top_p"], np.zeros(0, "f4")),
        seeds=np.zeros(0, "u8"),
    )
    assert likeliest.tolist() == logits.argmax(1).tolist()
    return logits


def our_logits(program, tokens):
    """In two steps on scattered slots: a chunk, and then a chunk with two singles."""
    count, slots = len(tokens), np.random.default_rng(1).permutation(500)[: len(tokens)]
    logits = np.empty((count, SIZES["vocab_size"]), "f4")
    first, second = range(count // 2), range(count // 2, count - 2)
    for singles, chunk in ([], first), ([count - 1, count - 2], second):
        logits[[*singles, *chunk]] = step_logits(program, tokens, slots, singles, chunk)
    return logits


@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=() if x == "llama" else only_in_full) for x in FAMILIES | VARIATIONS],
)
def test_a_family_gives_transformers_logits(transformers, name, tmp_path):
    model = random_model(transformers, name)
    model.save_pretrained(tmp_path, max_shard_size="40KB")
    assert (tmp_path / "model.safetensors.index.json").exists()
    expected = their_logits(model, PROMPT)
    converted = [write_gguf(tmp_path, tmp_path / "m.gguf")] if name in FAMILIES else []
    for source in tmp_path, *converted:
        program = pb.compile(source, dim=FEW_SIZES)
        assert_close([our_logits(program, PROMPT)], [expected], 2e-5, source.name)

    # Phi-3's rotations change for the whole sequence as it passes the trained length.
    tokens = PROMPT[:12]
    for _ in range(8 if name != "llama dynamic" else 4):
        tokens.append(int(their_logits(model, tokens)[-1].argmax()))
    assert program.generate([PROMPT[:12]], len(tokens) - 12) == [tokens[12:]]


@only_in_full
def test_the_text_of_a_gemma_that_also_reads_images(transformers, tmp_path):
    """It has the older spellings of the settings, and leaves out those at their defaults."""
    model = random_model(transformers, "gemma3_text")
    tensors = {f"language_model.{k}": x.numpy() for k, x in model.named_parameters()}
    tensors["vision_tower.vision_model.post_layernorm.bias"] = np.zeros(3, "f4")
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    text = SIZES | GEMMA | {"sliding_window_pattern": 2, "rope_local_base_freq": 50}
    text |= {"rope_theta": 1000, "rope_scaling": {"type": "linear", "factor": 8}}
    config = {"model_type": "gemma3", "text_config": text, "eos_token_id": [1, 7]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    program = pb.compile(tmp_path, dim=FEW_SIZES)
    assert_close([our_logits(program, PROMPT)], [their_logits(model, PROMPT)], 2e-5)
    assert program.metadata["pb.end_tokens"] == "1,7"


@only_in_full
@pytest.mark.parametrize(
    ("matrices", "options", "limit"),
    [("F16", {}, 2e-5), ("BF16", {}, 0.05), ("F16", {"kv_cache": "f16", "precision": "f16"}, 0.02)],
)
def test_narrow_weights(transformers, tmp_path, matrices, options, limit):
    import torch

    folder = write_llama(tmp_path)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    program = pb.compile(
        write_gguf(folder, tmp_path / "m.gguf", matrices), dim=FEW_SIZES, **options
    )
    assert_close([our_logits(program, PROMPT)], [their_logits(model, PROMPT)], limit)


@only_in_full
@pytest.mark.parametrize(
    ("matrices", "options", "limit"),
    [("F16", {"precision": "f16", "kv_cache": "f16"}, 0.01), ("Q5_1", {"precision": "bf16"}, 0.06)],
)
def test_matrix_units_give_a_cpus_logits(tmp_path, place, execute, matrices, options, limit):
    """One prompt is long enough for Hopper's kernels, and one short enough for prologues."""
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64}
    folder = write_llama(tmp_path, hidden_size=256, intermediate_size=256, **heads)
    path = write_gguf(folder, tmp_path / "m.gguf", matrices)
    device, environment = place("sm_90")
    prompts, saved = [PROMPT * 4, PROMPT[:2]], tmp_path / "logits.npy"
    source = f"""if True:
        import sys; sys.path[:0] = {sys.path}
        import numpy, pb, {Path(__file__).stem} as tests
        program = pb.compile({str(path)!r}, target={device!r}, **{options})
        logits = [tests.our_logits(program, prompt) for prompt in {prompts}]
        numpy.save({str(saved)!r}, numpy.vstack(logits))"""
    execute(sys.executable, "-c", source, env=environment)
    program = pb.compile(path)
    for prompt, logits in zip(prompts, np.split(np.load(saved), [len(prompts[0])]), strict=True):
        assert relative_error(logits, our_logits(program, prompt)) < limit


@only_in_full
@pytest.mark.parametrize("name", ["llama", "mixtral"])
def test_blocks_stay_as_they_are(transformers, tmp_path, name):
    """The reference has the weights that the blocks stand for. A CPU rounds activations too."""
    import gguf

    def type_of(name):
        return (
            "Q8_0" if "embd" in name or "attn_v" in name else "Q5_1" if "down" in name else "Q4_0"
        )

    random_model(transformers, name).save_pretrained(tmp_path)
    path = write_gguf(tmp_path, tmp_path / "m.gguf", type_of)
    expanded = {
        x.name: gguf.dequantize(x.data, x.tensor_type) for x in gguf.GGUFReader(path).tensors
    }

    def expand(writer):
        for name, tensor in writer.tensors[0].items():
            tensor.tensor = expanded[name].reshape(tensor.shape)

    floats = write_gguf(tmp_path, tmp_path / "floats.gguf", amend=expand)
    packed, expected = (our_logits(pb.compile(x, dim=FEW_SIZES), PROMPT) for x in (path, floats))
    assert np.median(abs(packed - expected).max(1)) < 0.03 * abs(expected).max()


@pytest.mark.parametrize("usual", ["Q4_K", pytest.param("Q5_K", marks=only_in_full)])
def test_a_file_of_k_quants_gives_the_logits_of_its_weights(tmp_path, usual):
    """As llama.cpp mixes them, the tied head has more bits. Fixed sizes leave few kernels."""
    sizes = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 1}
    write_llama(tmp_path, **sizes, rms_norm_eps=1e-5, rope_parameters={"rope_theta": 100.0})
    path = write_gguf(tmp_path, tmp_path / "m.gguf", lambda x: "Q6_K" if "embd" in x else usual)
    fixed = dict.fromkeys(["tokens", "keys", "chunk_keys", "chosen"], len(PROMPT))
    program = pb.compile(path, dim=fixed | {"singles": 0, "drawn": 0}, target="cpu")
    logits = step_logits(program, PROMPT, np.arange(len(PROMPT)), [], range(len(PROMPT)))
    expected = reference_logits(path, PROMPT, len(PROMPT))
    assert relative_error(logits, expected) < 0.03 < relative_error(logits[::-1], expected)


@only_in_full
def test_smollm_gives_transformers_tokens(transformers, root, tmp_path, monkeypatch):
    import torch
    from huggingface_hub import snapshot_download

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        folder = snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    pb.compile(folder).save(tmp_path / "smollm.pbart")
    with open(f"{folder}/model.safetensors", "rb") as weights:
        assert (tmp_path / "smollm.pbart").stat().st_size < 1.05 * weights.seek(0, 2)

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    shelves = " ".join(f"Shelf {i} holds {i * 37 % 101} books." for i in range(175))
    questions = ["What is the capital of France?", shelves + " What is this list about?", "Hi"]
    prompts = [
        tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True
        ).input_ids
        for question in questions
    ]
    assert len(prompts[1]) > 2000
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    expected = [
        model.generate(torch.tensor([x]), do_sample=False, max_new_tokens=20)[0, len(x) :].tolist()
        for x in prompts
    ]
    assert expected[0][-1] == tokenizer.eos_token_id
    program = pb.load(tmp_path / "smollm.pbart")
    assert program.generate(prompts, 20) == expected
    assert [program.generate([prompt], 20)[0] for prompt in prompts] == expected

    monkeypatch.chdir(tmp_path)
    (tmp_path / "smollm").symlink_to(folder)
    page, names = (root / "docs/language-models.md").read_text(), {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    assert "Paris" in tokenizer.decode(names["answers"][0])
    assert names["logits"][-1].argmax() == names["answers"][0][0]


# ---- Refusals ----


def refusal(source, **options):
    with pytest.raises(pb.Error) as caught:
        pb.Graph().add_model(source, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "mamba"}, "the architecture 'mamba' is none of llama,"),
        ({"hidden_act": "relu2"}, "'hidden_act' is 'relu2'"),
        ({"rope_scaling": {"rope_type": "spiral"}}, "'rope_scaling.rope_type' is 'spiral'"),
        ({"rope_scaling": {"type": "linear", "factor": 2, "tilt": 1}}, "'rope_scaling.tilt'"),
        ({"rope_theta": 5, "rope_parameters": {"rope_theta": 6}}, "disagree"),
        ({"sliding_window": 4}, "'sliding_window', which is 4, is unknown for the architecture"),
        ({"partial_rotary_factor": 0.5}, "'partial_rotary_factor' is 0.5"),
        ({"layer_types": ["full_attention", "linear_attention"]}, "'linear_attention'"),
        ({"quantization_config": {"quant_method": "awq"}}, "'quantization_config'"),
        ({"tie_word_embeddings": False}, "lacks the tensor 'lm_head.weight'"),
        ({"num_hidden_layers": 1}, "the tensor 'model.layers.1."),
        ({"num_hidden_layers": 5000}, "'num_hidden_layers' is 5000, but must be from 1 to 1024"),
        ({"num_attention_heads": 0}, "'num_attention_heads' is 0"),
        ({"hidden_size": None}, "'hidden_size' is missing"),
        ({"intermediate_size": 48}, "is [64, 32], but the settings make it [48, 32]"),
    ],
    ids=lambda item: next(iter(item)) if isinstance(item, dict) else "",
)
def test_a_folders_setting_is_refused_by_name(tmp_path, changes, words):
    config = write_llama(tmp_path) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    assert words in refusal(tmp_path)


def test_a_folder_that_is_not_whole_is_refused(tmp_path):
    assert "no config.json" in refusal(tmp_path)
    folder = write_llama(tmp_path / "model")
    assert "'shape' does not apply" in refusal(folder, shape={"tokens": (3,)})
    assert "'kv_cache' is f32, f16 or bf16" in refusal(folder, kv_cache="i8")
    weights = (folder / "model.safetensors").rename(tmp_path / "elsewhere.safetensors")
    assert "only from safetensors" in refusal(folder)
    index = {"weight_map": {"model.norm.weight": "../elsewhere.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert "outside the model's folder" in refusal(folder)
    (folder / "model.safetensors").write_bytes(weights.read_bytes()[:-1])
    assert "cut short" in refusal(folder)


def test_a_gguf_files_end_tokens_are_known_by_their_text_too(tmp_path):
    path = write_gguf(write_llama(tmp_path, eos_token_id=2), tmp_path / "model.gguf")
    ends = pb.compile(path, dim=FEW_SIZES).metadata["pb.end_tokens"]
    assert ends == f"{SIZES['vocab_size'] - 1},2"


def test_a_gguf_file_is_refused_by_name(tmp_path):
    import gguf

    def amended(amend):
        return write_gguf(write_llama(tmp_path), tmp_path / "m.gguf", "F16", amend)

    def add_odd_tensor(writer):
        odd = gguf.GGMLQuantizationType.IQ2_XS
        writer.add_tensor("odd", np.zeros((1, gguf.GGML_QUANT_SIZES[odd][1]), "u1"), raw_dtype=odd)

    assert "'odd' has the type IQ2_XS" in refusal(amended(add_odd_tensor))
    assert "'llama.logit_scale'" in refusal(amended(lambda writer: writer.add_logit_scale(2)))
    assert "causal" in refusal(amended(lambda writer: writer.add_causal_attention(False)))
    whole = amended(lambda writer: None).read_bytes()
    pb.Graph().add_model(whole)
    assert "the architecture 'mamba'" in refusal(whole.replace(b"llama", b"mamba"))
    assert "version 9" in refusal(b"GGUF\x09" + whole[5:])
    for size in range(4, len(whole) - 32, 211):
        assert "cut short" in refusal(whole[:size])
