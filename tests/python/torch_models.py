"""Architectures from transformers and timm, in small random configurations."""

import contextlib

import torch

# Wherever a configuration, or a part of one, has a setting of such a name.
_SMALL = {
    name: size
    for size, names in {
        1: """num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers depth
            num_decoder_layers n_group n_groups topk_group mamba_n_groups n_shared_experts""",
        2: """num_attention_heads num_heads n_head n_heads encoder_attention_heads
            decoder_attention_heads num_key_value_heads num_experts_per_tok""",
        4: """num_local_experts num_experts n_routed_experts state_size time_step_rank chunk_size
            rotary_dim num_conv_pos_embeddings sliding_window""",
        16: "head_dim d_kv",
        32: """hidden_size d_model n_embd dim embedding_size word_embed_proj_dim projection_dim
            image_size pooler_hidden_size attention_hidden_size""",
        48: """intermediate_size ffn_dim encoder_ffn_dim decoder_ffn_dim d_ff hidden_dim
            moe_intermediate_size shared_expert_intermediate_size ffn_hidden_size""",
        64: "vocab_size max_position_embeddings",
    }.items()
    for name in names.split()
}
_TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
_CONVOLUTIONAL = {"hidden_sizes": [8, 16], "depths": [1, 1], "out_features": ["stage2"]}
_WAVES = {"conv_dim": [8] * 2, "conv_stride": [5, 2], "conv_kernel": [10, 3]}
_WAVES |= {"num_feat_extract_layers": 2}


def _plain(names):
    return {name: {} for name in names.split()}


# By the class that makes them and then by name: what each needs besides the small sizes.
TRANSFORMERS = {
    "AutoModelForCausalLM": {
        **_plain("llama mistral qwen2 qwen3 gemma gemma2 phi phi3 gpt2 gptj gpt_neox opt bloom"),
        **_plain("olmo2 cohere starcoder2 mixtral qwen2_moe qwen3_moe olmoe granitemoe gpt_oss"),
        **_plain("mamba falcon_mamba"),
        "mamba2": {"num_heads": 4},
        "deepseek_v3": {
            **dict.fromkeys(["qk_rope_head_dim", "qk_nope_head_dim", "head_dim"], 8),
            **dict.fromkeys(["kv_lora_rank", "q_lora_rank", "v_head_dim", "qk_head_dim"], 16),
            "first_k_dense_replace": 0,
        },
    },
    "AutoModelForSeq2SeqLM": {"t5": {"decoder_start_token_id": 0}, **_plain("bart pegasus")},
    "AutoModel": {
        **_plain("bert distilbert deberta-v2 modernbert"),
        "vit": {},
        "dinov2": {"patch_size": 8},
        "swin": {"embed_dim": 8, "depths": [2], "num_heads": [2], "window_size": 4},
        "convnext": {**_CONVOLUTIONAL, "num_stages": 2},
        "resnet": _CONVOLUTIONAL,
        "wav2vec2": _WAVES,
        "hubert": _WAVES,
        "wavlm": _WAVES,
        "whisper": {"num_mel_bins": 8, "max_source_positions": 10},
    },
}
ARCHITECTURES = {name: maker for maker, members in TRANSFORMERS.items() for name in members}


def transformer(name, device):
    """A model, and its arguments by name."""
    import transformers

    maker = ARCHITECTURES[name]
    usual = transformers.AutoConfig.for_model(name).to_dict()
    settings = {key: x for key, x in (_SMALL | _TOKENS).items() if key in usual}
    config = transformers.AutoConfig.for_model(name, **settings | TRANSFORMERS[maker][name])
    torch.manual_seed(0)
    model = getattr(transformers, maker).from_config(config).eval()
    inputs = {
        "input_ids": torch.randint(3, 64, (2, 6)),
        "pixel_values": torch.randn(2, 3, 32, 32),
        "input_values": torch.randn(2, 100),
        "input_features": torch.randn(2, 8, 20),
    }
    given = {model.main_input_name: inputs[model.main_input_name]}
    if config.is_encoder_decoder:
        given["decoder_input_ids"] = inputs["input_ids"][:, :3]
    return model.to(device), {key: x.to(device) for key, x in given.items()}


_TIMM = """resnet10t resnext26ts seresnet18 ecaresnet26t skresnet18 resnest14d res2net50_48w_2s
    regnety_002 densenet121 dla34 cs3darknet_s vgg11_bn repvgg_a0 ese_vovnet19b_slim_dw
    mobilenetv2_035 mobilenetv3_small_050 mobilenetv4_conv_small_035 tf_efficientnet_lite0 lcnet_035
    ghostnet_050 mixnet_s rexnet_100 nf_resnet26 convnext_atto convnextv2_atto inception_next_atto
    focalnet_tiny_srf poolformer_s12 edgenext_xx_small mobilevit_xxs efficientvit_b0 pvt_v2_b0
    test_vit deit_tiny_distilled_patch16_224 xcit_nano_12_p16_224 eva02_tiny_patch14_224
    swin_tiny_patch4_window7_224 maxvit_pico_rw_256 gmlp_ti16_224 test_resnet"""
TIMM = _TIMM.split()


def vision_model(name, device):
    """A model, and a batch of images. Both are channels-last."""
    import timm

    torch.manual_seed(0)
    model, size = None, 56 if "patch14" in name else 64
    for settings in {"img_size": size, "depth": 1}, {"img_size": size}, {}:
        with contextlib.suppress(TypeError):
            model = model or timm.create_model(name, num_classes=5, **settings)
    images = torch.randn(4, 3, size, size).contiguous(memory_format=torch.channels_last)
    return model.to(device, memory_format=torch.channels_last), images.to(device)
