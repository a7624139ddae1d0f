/* The families, and the settings that they have. A feature's settings are asked for only in the
 * families that have it, so in others they are refused. */
#include "import/checkpoint/architecture.h"

#include <math.h>
#include <string.h>

enum {
    MOST_LAYERS = 1024,
    MOST_EXPERTS = 4096,
    LARGEST_HEAD = 4096,

    QWEN3 = PB_SLIDING_WINDOWS | PB_HEAD_NORMS,
    GEMMA = PB_SLIDING_WINDOWS | PB_OUTPUT_NORMS | PB_SCALED_EMBEDDING | PB_QUERY_SCALAR |
            PB_CAPPED_LOGITS,
    GEMMA2 = GEMMA | PB_CAPPED_SCORES,
    GEMMA3 = GEMMA | PB_HEAD_NORMS | PB_LOCAL_ROTARY,
    PHI3 = PB_SLIDING_WINDOWS | PB_PARTIAL_ROTARY | PB_JOINT_PROJECTIONS,
};

typedef struct pb_family {
    const char *name;
    unsigned features;
    const char *defaults; /* members of a JSON object, with ' for " */

    /* GGUF does not store Gemma's query scalar. It is the head's size, except in the one model that
     * has so many layers, where it is the width for each head. */
    int64_t layers_of_largest;
} family;

#define QWEN_DEFAULTS "'sliding_window': 4096, 'use_sliding_window': false"
#define GEMMA_DEFAULTS "'hidden_activation': 'gelu_pytorch_tanh', 'tie_word_embeddings': true, "
#define GEMMA_SIZES                                                                                \
    "'num_attention_heads': 8, 'num_key_value_heads': 4, 'head_dim': 256, "                        \
    "'query_pre_attn_scalar': 256, 'sliding_window': 4096, "
#define GEMMA2_DEFAULTS                                                                            \
    GEMMA_DEFAULTS "'sliding_window_pattern': 2, 'attn_logit_softcapping': 50, "                   \
                   "'final_logit_softcapping': 30"
#define GEMMA3_DEFAULTS GEMMA_DEFAULTS "'sliding_window_pattern': 6, 'rope.rope_theta': 1e6"

/* By config.json's model_type. */
static const family folder_families[] = {
    {"llama", 0, ""},
    {"mistral", PB_SLIDING_WINDOWS, "'sliding_window': 4096"},
    {"mixtral", PB_SLIDING_WINDOWS | PB_EXPERTS, "'rms_norm_eps': 1e-5, 'rope.rope_theta': 1e6"},
    {"qwen2", PB_SLIDING_WINDOWS, QWEN_DEFAULTS ", 'max_window_layers': 28"},
    {"qwen3", QWEN3, QWEN_DEFAULTS ", 'max_window_layers': 28, 'head_dim': 128"},
    {"qwen3_moe", QWEN3 | PB_EXPERTS, QWEN_DEFAULTS ", 'norm_topk_prob': false"},
    {"gemma2", GEMMA2 | PB_NORMS_FROM_ONE, GEMMA_SIZES GEMMA2_DEFAULTS},
    {"gemma3", GEMMA3 | PB_NORMS_FROM_ONE, GEMMA_SIZES GEMMA3_DEFAULTS},
    {"gemma3_text", GEMMA3 | PB_NORMS_FROM_ONE, GEMMA_SIZES GEMMA3_DEFAULTS},
    {"phi3", PHI3, "'rms_norm_eps': 1e-5"},
    {0},
};

/* By general.architecture. Converting to GGUF permutes Llama's queries and keys, and adds the one
 * to Gemma's norms. Mistral and Mixtral are "llama" there. */
static const family gguf_families[] = {
    {"llama", PB_INTERLEAVED_PAIRS | PB_SLIDING_WINDOWS | PB_EXPERTS, ""},
    {"qwen2", PB_SLIDING_WINDOWS, ""},
    {"qwen3", QWEN3, ""},
    {"qwen3moe", QWEN3 | PB_EXPERTS, ""},
    {"gemma2", GEMMA2, "'sliding_window': 4096, " GEMMA2_DEFAULTS, 46},
    {"gemma3", GEMMA3, GEMMA3_DEFAULTS, 62},
    {"phi3", PHI3, ""},
    {0},
};

static const struct {
    const char *name, *op, *attributes;
} activations[] = {
    {"silu", "swiglu"},
    {"swish", "swiglu"},
    {"gelu", "geglu"},
    {"gelu_pytorch_tanh", "geglu", "approximate=tanh"},
    {"gelu_new", "geglu", "approximate=tanh"},
};

const family *pb_require_family(const pb_contents *contents) {
    pb_text known = {.arena = contents->arena};
    for (const family *row = contents->is_gguf ? gguf_families : folder_families; row->name;
         row++) {
        if (strcmp(row->name, contents->architecture) == 0) {
            return row;
        }
        pb_print(&known, "%s%s", known.size ? ", " : "", row->name);
    }
    pb_fail(contents->arena, PB_UNSUPPORTED,
            "the architecture '%.100s' is none of %s; export the model to ONNX instead",
            contents->architecture, pb_text_string(&known));
}

static void add_defaults(pb_contents *contents, const family *row) {
    char *json =
        pb_duplicate_string(contents->arena, pb_format(contents->arena, "{%s}", row->defaults));
    for (char *quote = json; (quote = strchr(quote, '\''));) {
        *quote = '"';
    }
    pb_add_defaults(contents, json);
}

static int64_t read_count(pb_contents *contents, const char *key, int64_t fallback, int64_t most) {
    int64_t count = pb_model_size(contents, key, fallback);
    if (count < 1 || count > most) {
        pb_refuse_setting(contents, count < 1 ? PB_CORRUPT : PB_LIMIT, key,
                          pb_format(contents->arena, "but must be from 1 to %d", (int)most));
    }
    return count;
}

static int64_t read_size(pb_contents *contents, const char *key, int64_t fallback) {
    return read_count(contents, key, fallback, PB_LARGEST_SETTING);
}

/* ---- Attention ---- */

static void read_layer_types(pb_contents *contents, const pb_architecture *model, int64_t window,
                             int64_t *windows) {
    static const char key[] = "layer_types";
    const cJSON *types = pb_model_value(contents, key);
    if (!types) {
        return;
    }
    if (!cJSON_IsArray(types) || cJSON_GetArraySize(types) != model->layer_count) {
        pb_refuse_setting(contents, PB_CORRUPT, key, "but must have a word for each layer");
    }
    for (const cJSON *each = types->child; each; each = each->next) {
        const char *type = cJSON_IsString(each) ? each->valuestring : "";
        bool slides = strcmp(type, "sliding_attention") == 0 && window > 0;
        if (!slides && strcmp(type, "full_attention") != 0) {
            pb_refuse_setting(contents, PB_UNSUPPORTED, key,
                              pb_format(contents->arena, "and pb lacks its '%.100s' here", type));
        }
        *windows++ = slides ? window : 0;
    }
}

/* Without a list of types, the layers slide from some one on, but for the last of each period. A
 * mixture of experts has the setting for that first layer too, and transformers does not heed it.
 */
static const int64_t *read_windows(pb_contents *contents, const pb_architecture *model) {
    int64_t *windows = PB_NEW(contents->arena, int64_t, model->layer_count);
    int64_t window = 0;
    if (model->features & PB_SLIDING_WINDOWS) {
        window = pb_model_size(contents, "sliding_window", 0);
        window = pb_model_flag(contents, "use_sliding_window", true) ? window : 0;
        int64_t first = pb_model_size(contents, "max_window_layers", 0);
        int64_t period = pb_model_size(contents, "sliding_window_pattern", 0);
        for (int64_t i = model->features & PB_EXPERTS ? 0 : first; i < model->layer_count; i++) {
            windows[i] = period == 0 || (i + 1) % period != 0 ? window : 0;
        }
    }
    read_layer_types(contents, model, window, windows);
    return windows;
}

static void read_attention(pb_contents *contents, const family *row, pb_architecture *model) {
    if (!pb_model_flag(contents, "is_causal", true)) {
        pb_refuse_setting(contents, PB_UNSUPPORTED, "is_causal", "but a decoder must be causal");
    }
    model->heads = read_size(contents, "num_attention_heads", PB_REQUIRED);
    model->kv_heads = read_size(contents, "num_key_value_heads", model->heads);
    if (model->heads % model->kv_heads != 0) {
        pb_refuse_setting(contents, PB_CORRUPT, "num_key_value_heads",
                          "which does not divide the number of heads");
    }
    int64_t width_each = model->width / model->heads;
    model->head_size = read_count(contents, "head_dim", width_each, LARGEST_HEAD);
    double scalar =
        (double)(model->layer_count == row->layers_of_largest ? width_each : model->head_size);
    if (model->features & PB_QUERY_SCALAR) {
        scalar = pb_model_real(contents, "query_pre_attn_scalar", scalar);
    }
    model->score_scale = 1 / sqrt(scalar);
    if (model->features & PB_CAPPED_SCORES) {
        model->score_cap = pb_model_real(contents, "attn_logit_softcapping", 0);
    }
    model->windows = read_windows(contents, model);

    bool may_be_partial = model->features & PB_PARTIAL_ROTARY;
    model->rotary = pb_read_rotary(contents, "rope", model->head_size, may_be_partial);
    model->local_rotary = model->features & PB_LOCAL_ROTARY
                              ? pb_read_rotary(contents, "local_rope", model->head_size, false)
                              : model->rotary;
}

/* ---- The MLP ---- */

/* Gemma has both settings, and heeds the second. */
static void read_activation(pb_contents *contents, pb_architecture *model) {
    pb_model_value(contents, "hidden_act");
    const char *key = model->features & PB_OUTPUT_NORMS ? "hidden_activation" : "hidden_act";
    const char *name = pb_model_word(contents, key, "silu");
    for (int32_t i = 0; i < PB_COUNT(activations); i++) {
        if (strcmp(activations[i].name, name) == 0) {
            model->gating = activations[i].op;
            model->gating_attributes = activations[i].attributes;
            return;
        }
    }
    pb_refuse_setting(contents, PB_UNSUPPORTED, key, "an activation that pb lacks");
}

static void read_experts(pb_contents *contents, pb_architecture *model) {
    if (pb_model_size(contents, "num_local_experts", 0) == 0) {
        pb_model_value(contents, "num_experts_per_tok");
        return;
    }
    model->experts = read_count(contents, "num_local_experts", PB_REQUIRED, MOST_EXPERTS);
    model->experts_per_token =
        read_count(contents, "num_experts_per_tok", PB_REQUIRED, model->experts);
    model->expert_width = read_size(contents, "moe_intermediate_size", model->mlp_width);
    model->normalizes_shares = pb_model_flag(contents, "norm_topk_prob", true);
}

/* ---- The whole ---- */

/* GGUF often leaves it to the tokenizer. */
static int64_t read_vocabulary(pb_contents *contents) {
    const pb_model_tensor *table =
        pb_find_tensor(contents, contents->is_gguf ? "token_embd.weight" : "embed_tokens.weight");
    return read_size(contents, "vocab_size", table ? table->shape[0] : 1);
}

pb_architecture pb_read_architecture(pb_contents *contents) {
    const double usual_epsilon = 1e-6;
    const family *row = pb_require_family(contents);
    add_defaults(contents, row);
    pb_architecture model = {(pb_feature)row->features, read_vocabulary(contents)};
    model.width = read_size(contents, "hidden_size", PB_REQUIRED);
    model.layer_count = read_count(contents, "num_hidden_layers", PB_REQUIRED, MOST_LAYERS);
    model.epsilon = pb_model_real(contents, "rms_norm_eps", usual_epsilon);
    model.may_tie_head = pb_model_flag(contents, "tie_word_embeddings", contents->is_gguf);
    read_attention(contents, row, &model);
    model.mlp_width = read_size(contents, "intermediate_size", PB_REQUIRED);
    read_activation(contents, &model);
    if (model.features & PB_EXPERTS) {
        read_experts(contents, &model);
    }
    if (model.features & PB_CAPPED_LOGITS) {
        model.logit_cap = pb_model_real(contents, "final_logit_softcapping", 0);
    }
    return model;
}
