/* Reads a Hugging Face folder: config.json, the end tokens of generation_config.json, and
 * safetensors in one file or in the shards that an index names. */
#include <string.h>

#include "import/checkpoint/architecture.h"
#include "platform/file.h"
#include "serialize/codec.h"
#include "serialize/safetensors.h"

#define WEIGHTS_NAME "model.safetensors"
#define INDEX_NAME WEIGHTS_NAME ".index.json"

enum {
    MOST_JSON_BYTES = 64 << 20
};

/* These say where a model came from, or how to train or to serve it, or what the tensors show. */
static const char *const ignored_settings[] = {"_*",
                                               "architectures",
                                               "auto_map",
                                               "model_type",
                                               "*dtype",
                                               "transformers*",
                                               "unsloth*",
                                               "is_llama_config",
                                               "initializer_range",
                                               "pretraining_tp",
                                               "*dropout",
                                               "*_pdrop",
                                               "router_aux_loss_coef",
                                               "router_jitter_noise",
                                               "output_*",
                                               "return_dict",
                                               "use_cache",
                                               "cache_implementation",
                                               "attn_implementation",
                                               "*_token_id",
                                               "max_length",
                                               "max_sequence_length",
                                               "do_sample",
                                               "tokenizer_class",
                                               "name_or_path",
                                               "id2label",
                                               "label2id",
                                               "use_qk_norm",
                                               "shared_expert_intermediate_size",
                                               "*_bias",
                                               "decoder_sparse_step",
                                               "mlp_only_layers",
                                               "sliding_window_size",
                                               "full_attn_mod",
                                               "interpolate_factor",
                                               NULL};

/* Computed tables, and the parts of a model that read images. */
static const char *const ignored_tensors[] = {"*rotary_emb.inv_freq", "*vision_tower.*",
                                              "*multi_modal_projector.*", NULL};

typedef struct renaming {
    const char *from, *to;
} renaming;

/* Older and newer spellings, by the start of a key. The first that fits is taken. */
static const renaming setting_renamings[] = {
    {"rope_parameters.full_attention.", "rope."},
    {"rope_parameters.sliding_attention.", "local_rope."},
    {"rope_parameters.", "rope."},
    {"rope_scaling.", "rope."},
    {"rope_theta", "rope.rope_theta"},
    {"rope_local_base_freq", "local_rope.rope_theta"},
    {"partial_rotary_factor", "rope.partial_rotary_factor"},
    {"original_max_position_embeddings", "rope.original_max_position_embeddings"},
    {"num_experts_per_tok", "num_experts_per_tok"},
    {"num_experts", "num_local_experts"},
};

/* By any part of a name. All that fit are taken. */
static const renaming tensor_renamings[] = {
    {"language_model.", ""}, {".block_sparse_moe.", ".mlp."}, {".w1.", ".gate_proj."},
    {".w2.", ".down_proj."}, {".w3.", ".up_proj."},
};

typedef struct reader {
    pb_arena *arena;
    const char *folder;
    pb_model_files files;
    pb_contents contents;
} reader;

static bool has_file(const reader *state, const char *name) {
    return pb_file_status_of(pb_format(state->arena, "%s/%s", state->folder, name)).exists;
}

static const cJSON *parse_object(pb_arena *arena, const char *name, pb_bytes text) {
    PB_CATCH(arena, error) {
        pb_raise(arena, pb_error_wrap(error, "%s", name));
    }
    if (text.size > MOST_JSON_BYTES) {
        pb_fail(arena, PB_LIMIT, "it has more than %d bytes", MOST_JSON_BYTES);
    }
    pb_codec document = pb_codec_parse(arena, arena, text);
    if (!cJSON_IsObject(document.next_item)) {
        pb_fail(arena, PB_CORRUPT, "it is not a JSON object");
    }
    return document.next_item;
}

static const cJSON *read_object(reader *state, const char *name) {
    return parse_object(state->arena, name, pb_model_files_open(&state->files, name));
}

static const cJSON *member(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

/* ---- Settings ---- */

static const char *setting_key(pb_arena *arena, const char *name) {
    for (int32_t i = 0; i < PB_COUNT(setting_renamings); i++) {
        size_t length = strlen(setting_renamings[i].from);
        if (strncmp(name, setting_renamings[i].from, length) == 0) {
            return pb_format(arena, "%s%s", setting_renamings[i].to, name + length);
        }
    }
    return name;
}

static void add_settings(reader *state, const cJSON *object, const char *prefix) {
    static const char *const groups[] = {"rope_scaling", "rope_parameters",
                                         "rope_parameters.full_attention",
                                         "rope_parameters.sliding_attention", NULL};
    for (const cJSON *each = object->child; each; each = each->next) {
        const char *name = pb_format(state->arena, "%s%s", prefix, each->string);
        if (cJSON_IsObject(each) && pb_matches_any(name, groups)) {
            add_settings(state, each, pb_format(state->arena, "%s.", name));
        } else if (!pb_matches_any(name, ignored_settings)) {
            pb_add_setting(&state->contents, setting_key(state->arena, name), name, each);
        }
    }
}

/* A model that also reads images has its language model's settings apart. */
static void read_settings(reader *state) {
    static const char generation_name[] = "generation_config.json";
    static const char end_key[] = "eos_token_id";
    const cJSON *config =
        parse_object(state->arena, "config.json", pb_model_files_open_model(&state->files));
    state->contents.architecture = cJSON_GetStringValue(member(config, "model_type"));
    if (!state->contents.architecture) {
        pb_fail(state->arena, PB_CORRUPT, "config.json names no 'model_type'");
    }
    if (cJSON_IsObject(member(config, "quantization_config"))) {
        pb_fail(state->arena, PB_UNSUPPORTED,
                "the setting 'quantization_config' is not supported: compile the model that this "
                "one was made from with the option 'quantize', or a GGUF file");
    }
    const cJSON *text = member(config, "text_config");
    add_settings(state, cJSON_IsObject(text) ? text : config, "");

    const cJSON *ends = has_file(state, generation_name)
                            ? member(read_object(state, generation_name), end_key)
                            : member(member(config, end_key) ? config : text, end_key);
    pb_add_end_tokens(&state->contents, end_key, ends);
}

/* ---- Tensors ---- */

/* Without the "model." that most start with. */
static const char *tensor_key(pb_arena *arena, const char *name) {
    for (int32_t i = 0; i < PB_COUNT(tensor_renamings); i++) {
        const char *found = strstr(name, tensor_renamings[i].from);
        if (found) {
            name = pb_format(arena, "%.*s%s%s", (int)(found - name), name, tensor_renamings[i].to,
                             found + strlen(tensor_renamings[i].from));
        }
    }
    return pb_matches_pattern(name, "model.*") ? name + strlen("model.") : name;
}

static void add_tensor(reader *state, pb_bytes file, const pb_stored_tensor *stored) {
    if (pb_type_widened(stored->type) != PB_F32 || stored->rank > PB_MOST_STORED_AXES) {
        pb_fail(state->arena, PB_UNSUPPORTED,
                "the tensor '%s' is %s, but a model's weights must be f32, f16 or bf16, with at "
                "most %d axes",
                stored->name, pb_stored_tensor_format(state->arena, stored), PB_MOST_STORED_AXES);
    }
    size_t size = (size_t)pb_tensor_bytes(stored->type, stored->shape, stored->rank);
    pb_model_tensor tensor = {stored->name, stored->type, .rank = stored->rank,
                              .bytes = {(const char *)file.data + stored->offset, size}};
    memcpy(tensor.shape, stored->shape, (size_t)stored->rank * sizeof(int64_t));
    pb_add_tensor(&state->contents, tensor_key(state->arena, stored->name), tensor);
}

/* Tensors that shared their bytes could make a small file into a model of any size. */
static void read_shard(reader *state, const char *name) {
    int32_t opened = state->files.opened.count;
    pb_bytes file = pb_model_files_open(&state->files, name);
    if (state->files.opened.count == opened) {
        return;
    }
    pb_stored_tensor_vector tensors = pb_safetensors_list(state->arena, name, file);
    size_t total = 0;
    PB_EACH (tensor, tensors) {
        total += (size_t)pb_tensor_bytes(tensor->type, tensor->shape, tensor->rank);
        if (total > file.size) {
            pb_fail(state->arena, PB_CORRUPT, "the tensors of '%s' overlap", name);
        }
        if (!pb_matches_any(tensor->name, ignored_tensors)) {
            add_tensor(state, file, tensor);
        }
    }
}

static void read_tensors(reader *state) {
    if (has_file(state, WEIGHTS_NAME)) {
        read_shard(state, WEIGHTS_NAME);
        return;
    }
    if (!has_file(state, INDEX_NAME)) {
        pb_fail(state->arena, PB_IO,
                "it has neither " WEIGHTS_NAME " nor " INDEX_NAME
                "; pb reads weights only from safetensors");
    }
    const cJSON *shards = member(read_object(state, INDEX_NAME), "weight_map");
    if (!cJSON_IsObject(shards)) {
        pb_fail(state->arena, PB_CORRUPT, INDEX_NAME " has no 'weight_map'");
    }
    for (const cJSON *each = shards->child; each; each = each->next) {
        if (!cJSON_IsString(each)) {
            pb_fail(state->arena, PB_CORRUPT, INDEX_NAME " names no file for '%s'", each->string);
        }
        read_shard(state, each->valuestring);
    }
}

/* ---- The folder ---- */

pb_contents pb_read_folder(pb_model_files files) {
    reader state = {files.arena, files.path, files, {files.arena}};
    if (!has_file(&state, "config.json")) {
        pb_fail(
            state.arena, PB_IO,
            "it is a folder with no config.json; give a Hugging Face folder, or a model's file");
    }
    state.files.path = pb_format(state.arena, "%s/config.json", state.folder);
    read_settings(&state);
    pb_require_family(&state.contents); /* before its tensors are read, or refused */
    read_tensors(&state);
    return state.contents;
}
