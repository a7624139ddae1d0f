/* Reads a GGUF file: a header, typed values by key, a list of tensors, and then their aligned
 * bytes. All is little-endian, a string is a 64-bit length and its bytes, and a tensor's innermost
 * axis comes first. */
#include <inttypes.h>
#include <string.h>

#include "base/integer.h"
#include "import/checkpoint/architecture.h"

enum {
    OLDEST_VERSION = 2,
    NEWEST_VERSION = 3,
    USUAL_ALIGNMENT = 32,
    LONGEST_NAME = 1 << 16,
    STRING_VALUE = 8,
    LIST_VALUE = 9,
};

/* By their numbers in the file. */
static const pb_type value_types[] = {PB_U8,   PB_I8, PB_U16, PB_I16, PB_U32, PB_I32, PB_F32,
                                      PB_BOOL, 0,     0,      PB_U64, PB_I64, PB_F64};
static const pb_type float_types[] = {[0] = PB_F32, [1] = PB_F16, [30] = PB_BF16};
static const char *const tensor_type_names[] = {
    "F32",     "F16",   "Q4_0",   "Q4_1",  [6] = "Q5_0", "Q5_1",         "Q8_0",    "Q8_1",
    "Q2_K",    "Q3_K",  "Q4_K",   "Q5_K",  "Q6_K",       "Q8_K",         "IQ2_XXS", "IQ2_XS",
    "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S", "IQ2_S",      "IQ4_XS",       "I8",      "I16",
    "I32",     "I64",   "F64",    "IQ1_M", "BF16",       [34] = "TQ1_0", "TQ2_0",   [39] = "MXFP4"};

/* What follows the architecture in a key, and config.json's word for it. */
static const struct {
    const char *name, *key;
} setting_keys[] = {
    {"block_count", "num_hidden_layers"},
    {"context_length", "max_position_embeddings"},
    {"embedding_length", "hidden_size"},
    {"feed_forward_length", "intermediate_size"},
    {"expert_feed_forward_length", "moe_intermediate_size"},
    {"expert_count", "num_local_experts"},
    {"expert_used_count", "num_experts_per_tok"},
    {"expert_weights_norm", "norm_topk_prob"},
    {"attention.head_count", "num_attention_heads"},
    {"attention.head_count_kv", "num_key_value_heads"},
    {"attention.key_length", "head_dim"},
    {"attention.value_length", "head_dim"},
    {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
    {"attention.sliding_window", "sliding_window"},
    {"attention.sliding_window_pattern", "sliding_window_pattern"},
    {"attention.causal", "is_causal"},
    {"rope.freq_base", "rope.rope_theta"},
    {"rope.freq_base_swa", "local_rope.rope_theta"},
    {"rope.scaling.type", "rope.rope_type"},
    {"rope.scaling.factor", "rope.factor"},
    {"rope.scaling.original_context_length", "rope.original_max_position_embeddings"},
    {"rope.scaling.attn_factor", "rope.further_factor"},
    {"rope.scaling.yarn_attn_factor", "rope.attention_factor"},
    {"rope.scaling.yarn_beta_fast", "rope.beta_fast"},
    {"rope.scaling.yarn_beta_slow", "rope.beta_slow"},
    {"rope.scaling.yarn_truncate", "rope.truncate"},
};

typedef struct reader {
    pb_arena *arena;
    const unsigned char *start;
    uint64_t size, position;
    uint64_t alignment;
    pb_contents contents;
} reader;

/* ---- Values ---- */

static const void *take(reader *state, uint64_t count, size_t size) {
    if (count > (state->size - state->position) / size) {
        pb_fail(state->arena, PB_CORRUPT, "the GGUF file is cut short; copy it again");
    }
    const void *taken = state->start + state->position;
    state->position += count * size;
    return taken;
}

static uint64_t read_word(reader *state, pb_type type) {
    return pb_bits_load(type, take(state, 1, pb_type_size(type)), 0);
}

static const char *read_string(reader *state) {
    uint64_t length = read_word(state, PB_U64);
    const char *letters = take(state, length, 1);
    if (length > LONGEST_NAME) {
        pb_fail(state->arena, PB_LIMIT, "a name has more than %d bytes", LONGEST_NAME);
    }
    return pb_format(state->arena, "%.*s", (int)length, letters);
}

static pb_type number_type(const reader *state, const char *name, uint64_t type) {
    if (type >= PB_COUNT(value_types) || !value_types[type]) {
        pb_fail(state->arena, PB_CORRUPT, "the setting '%s' has the unknown type %" PRIu64, name,
                type);
    }
    return value_types[type];
}

static void skip_value(reader *state, const char *name) {
    uint64_t type = read_word(state, PB_U32);
    uint64_t count = 1;
    if (type == LIST_VALUE) {
        type = read_word(state, PB_U32);
        count = read_word(state, PB_U64);
    }
    if (type != STRING_VALUE) {
        take(state, count, pb_type_size(number_type(state, name, type)));
    }
    for (; type == STRING_VALUE && count > 0; count--) {
        take(state, read_word(state, PB_U64), 1);
    }
}

/* No setting that pb knows is a list, so one is only noted as such. */
static const cJSON *read_value(reader *state, const char *name) {
    cJSON *value = PB_NEW(state->arena, cJSON, 1);
    uint64_t start = state->position;
    uint64_t type = read_word(state, PB_U32);
    if (type == LIST_VALUE) {
        state->position = start;
        skip_value(state, name);
        value->type = cJSON_Array;
    } else if (type == STRING_VALUE) {
        *value = (cJSON){.type = cJSON_String, .valuestring = (char *)read_string(state)};
    } else {
        pb_type stored = number_type(state, name, type);
        value->valuedouble = pb_bits_to_real(stored, read_word(state, stored));
        value->type = stored != PB_BOOL         ? cJSON_Number
                      : value->valuedouble != 0 ? cJSON_True
                                                : cJSON_False;
    }
    return value;
}

/* ---- Settings ---- */

static const char *setting_key(const char *name) {
    const char *dot = strchr(name, '.');
    for (int32_t i = 0; dot && i < PB_COUNT(setting_keys); i++) {
        if (strcmp(setting_keys[i].name, dot + 1) == 0) {
            return setting_keys[i].key;
        }
    }
    return dot ? dot + 1 : name;
}

static void read_alignment(reader *state, const char *name) {
    double alignment = cJSON_GetNumberValue(read_value(state, name));
    if (!(alignment >= 1 && alignment <= PB_LARGEST_SETTING)) {
        pb_fail(state->arena, PB_CORRUPT, "the setting '%s' is no alignment", name);
    }
    state->alignment = (uint64_t)alignment;
}

/* A converter may leave the token that ends a turn out of the settings, because llama.cpp knows it
 * by its text. */
static void find_end_tokens(reader *state, const char *name) {
    static const char *const texts[] = {"<|im_end|>",     "<|end|>",    "<end_of_turn>",
                                        "<|eot_id|>",     "<|eom_id|>", "<|endoftext|>",
                                        "<|end_of_text|>"};
    uint64_t type = read_word(state, PB_U32);
    if (type != LIST_VALUE || read_word(state, PB_U32) != STRING_VALUE) {
        pb_fail(state->arena, PB_CORRUPT, "the setting '%s' is no list of strings", name);
    }
    uint64_t count = read_word(state, PB_U64);
    for (uint64_t id = 0; id < count; id++) {
        uint64_t length = read_word(state, PB_U64);
        const char *letters = take(state, length, 1);
        for (int32_t i = 0; i < PB_COUNT(texts); i++) {
            if (length == strlen(texts[i]) && memcmp(letters, texts[i], length) == 0) {
                pb_add_end_token(&state->contents, (int64_t)id);
            }
        }
    }
}

static void read_setting(reader *state) {
    static const char *const end_tokens[] = {"tokenizer.ggml.eo[stm]_token_id", NULL};
    static const char *const ignored[] = {
        "general.*",
        "tokenizer.*",
        "quantize.*",
        "split.no",
        "split.tensors.count",
        "*.rope.scaling.finetuned",
        "*.expert_shared_feed_forward_length", /* the tensors show whether there is one */
        NULL};
    const char *name = read_string(state);
    if (strcmp(name, "general.architecture") == 0) {
        state->contents.architecture = cJSON_GetStringValue(read_value(state, name));
    } else if (strcmp(name, "general.alignment") == 0) {
        read_alignment(state, name);
    } else if (strcmp(name, "split.count") == 0) {
        if (cJSON_GetNumberValue(read_value(state, name)) > 1) {
            pb_fail(state->arena, PB_UNSUPPORTED,
                    "it is one part of a split GGUF file; merge the parts with llama-gguf-split");
        }
    } else if (pb_matches_any(name, end_tokens)) {
        pb_add_end_tokens(&state->contents, name, read_value(state, name));
    } else if (strcmp(name, "tokenizer.ggml.tokens") == 0) {
        find_end_tokens(state, name);
    } else if (pb_matches_any(name, ignored)) {
        skip_value(state, name);
    } else {
        pb_add_setting(&state->contents, setting_key(name), name, read_value(state, name));
    }
}

/* ---- Tensors ---- */

static void set_type(const reader *state, pb_model_tensor *tensor, uint64_t type) {
    tensor->blocks = pb_block_format_of_gguf((int64_t)type);
    tensor->type = tensor->blocks ? PB_U8 : type < PB_COUNT(float_types) ? float_types[type] : 0;
    if (!tensor->type) {
        const char *name = type < PB_COUNT(tensor_type_names) ? tensor_type_names[type] : NULL;
        pb_fail(state->arena, PB_UNSUPPORTED, "the tensor '%s' has the type %s, which pb lacks",
                tensor->name, name ? name : pb_format(state->arena, "%" PRIu64, type));
    }
}

/* Negative unless each row is whole blocks, and the bytes can be counted. */
static int64_t count_bytes(const pb_model_tensor *tensor) {
    if (pb_tensor_bytes(PB_F32, tensor->shape, tensor->rank) <= 0 ||
        (tensor->blocks && tensor->shape[tensor->rank - 1] % tensor->blocks->weights != 0)) {
        return -1;
    }
    int64_t shape[PB_MOST_STORED_AXES];
    pb_stored_shape(tensor, shape);
    return pb_tensor_bytes(tensor->type, shape, tensor->rank);
}

/* Gives its offset among the tensors' bytes. */
static uint64_t read_tensor(reader *state) {
    pb_model_tensor tensor = {read_string(state)};
    uint64_t rank = read_word(state, PB_U32);
    if (rank < 1 || rank > PB_MOST_STORED_AXES) {
        pb_fail(state->arena, PB_CORRUPT, "the tensor '%s' has %" PRIu64 " axes", tensor.name,
                rank);
    }
    tensor.rank = (int32_t)rank;
    for (int32_t axis = tensor.rank - 1; axis >= 0; axis--) {
        tensor.shape[axis] = (int64_t)read_word(state, PB_U64);
    }
    set_type(state, &tensor, read_word(state, PB_U32));
    int64_t size = count_bytes(&tensor);
    if (size < 0) {
        pb_fail(state->arena, PB_CORRUPT, "the tensor '%s' has an impossible shape", tensor.name);
    }
    tensor.bytes.size = (size_t)size;
    pb_add_tensor(&state->contents, tensor.name, tensor);
    return read_word(state, PB_U64);
}

/* Tensors that shared their bytes could make a small file into a model of any size. */
static void read_tensors(reader *state, uint64_t count) {
    PB_VECTOR(uint64_t) offsets = {0};
    for (; count > 0; count--) {
        PB_PUSH(state->arena, offsets, read_tensor(state));
    }
    uint64_t start = (uint64_t)pb_round_up((int64_t)state->position, (int64_t)state->alignment);
    uint64_t total = 0;
    for (int32_t i = 0; i < offsets.count; i++) {
        pb_bytes *bytes = &state->contents.tensors.items[i].bytes;
        state->position = 0;
        take(state, start, 1);
        take(state, offsets.items[i], 1);
        bytes->data = take(state, bytes->size, 1);
        total += bytes->size;
        if (total > state->size) {
            pb_fail(state->arena, PB_CORRUPT, "its tensors overlap");
        }
    }
}

pb_contents pb_read_gguf(pb_arena *arena, pb_bytes file) {
    reader state = {arena, file.data, file.size, 0, USUAL_ALIGNMENT, {arena, .is_gguf = true}};
    take(&state, strlen("GGUF"), 1);
    uint64_t version = read_word(&state, PB_U32);
    if (version < OLDEST_VERSION || version > NEWEST_VERSION) {
        pb_fail(arena, PB_UNSUPPORTED,
                "it is GGUF of version %" PRIu64 ", but pb reads little-endian files of %d to %d",
                version, OLDEST_VERSION, NEWEST_VERSION);
    }
    uint64_t tensor_count = read_word(&state, PB_U64);
    for (uint64_t count = read_word(&state, PB_U64); count > 0; count--) {
        read_setting(&state);
    }
    if (!state.contents.architecture) {
        pb_fail(arena, PB_CORRUPT, "the GGUF file names no 'general.architecture'");
    }
    pb_require_family(&state.contents); /* before its tensors are refused */
    read_tensors(&state, tensor_count);
    return state.contents;
}
