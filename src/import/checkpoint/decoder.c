/* The model itself: an embedding, layers of attention and an MLP, and a head. Activations are f32,
 * with a row for each of the step's T tokens. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/options.h"
#include "import/checkpoint/architecture.h"
#include "import/checkpoint/batch.h"
#include "import/checkpoint/checkpoint.h"
#include "import/checkpoint/weights.h"
#include "ops/linalg/groups.h"
#include "ops/tensor.h"

#define MODULE(in_folder, in_gguf) ((pb_module){in_folder, in_gguf})
#define EMBEDDING MODULE("embed_tokens", "token_embd")
#define HEAD MODULE("lm_head", "output")
#define ROUTER MODULE("mlp.gate", "ffn_gate_inp")

typedef struct decoder {
    pb_graph *graph;
    const pb_architecture *model;
    pb_batch_values batch;
    pb_rotations rotations, local_rotations;
    pb_scope scope;
} decoder;

static bool has(const decoder *state, pb_feature feature) {
    return (state->model->features & feature) != 0;
}

static pb_value linear(const decoder *state, pb_module module, int64_t outputs, pb_value x) {
    return pb_apply_linear(state->scope, &module, &outputs, 1, x);
}

static pb_value columns(pb_graph *graph, pb_value x, int64_t first, int64_t count) {
    return pb_node_slice(graph, x, 1, fixed(graph, first), fixed(graph, count));
}

static pb_value normalize(const decoder *state, pb_module module, int64_t size, pb_value x) {
    enum {
        DIGITS = 17
    };
    pb_graph *graph = state->graph;
    pb_value scales = pb_module_vector(state->scope, module, size);
    const char *epsilon = pb_format_real(graph->arena, state->model->epsilon, DIGITS);
    return PB_APPLY(graph, "rms_normalization", pb_format(graph->arena, "epsilon=%s", epsilon), x,
                    plus(graph, scales, has(state, PB_NORMS_FROM_ONE)));
}

/* ---- Attention ---- */

/* The queries', keys' and values' heads side by side: [T, heads + 2 * kv_heads, D]. */
static pb_value project_heads(const decoder *state, pb_value x) {
    pb_graph *graph = state->graph;
    const pb_architecture *model = state->model;
    const pb_module modules[] = {MODULE("self_attn.q_proj", "attn_q"),
                                 MODULE("self_attn.k_proj", "attn_k"),
                                 MODULE("self_attn.v_proj", "attn_v")};
    int64_t shared = model->kv_heads * model->head_size;
    int64_t widths[] = {model->heads * model->head_size, shared, shared};
    pb_value all =
        has(state, PB_JOINT_PROJECTIONS)
            ? linear(state, MODULE("self_attn.qkv_proj", "attn_qkv"), widths[0] + 2 * shared, x)
            : pb_apply_linear(state->scope, modules, widths, PB_COUNT(modules), x);
    return pb_split_axis(graph, all, 1, fixed(graph, model->heads + 2 * model->kv_heads), "a row");
}

/* Of x[T, heads, D]. */
static pb_value rotate(const decoder *state, pb_module norm, pb_value x) {
    pb_graph *graph = state->graph;
    const pb_architecture *model = state->model;
    bool is_local = model->windows[state->scope.layer] > 0;
    pb_rotations by = is_local ? state->local_rotations : state->rotations;
    const char *attributes =
        pb_format(graph->arena, "interleaved=%d rotary_embedding_dim=%d",
                  has(state, PB_INTERLEAVED_PAIRS), (int)(2 * model->rotary.pairs));
    x = has(state, PB_HEAD_NORMS) ? normalize(state, norm, model->head_size, x) : x;
    x = unsqueezed(graph, pb_move_axis(graph, x, 1, 0), 0);
    x = PB_APPLY(graph, "rotary_embedding", attributes, x, by.cosines, by.sines);
    return pb_move_axis(graph, pb_pick(graph, x, 0, fixed(graph, 0)), 0, 1);
}

static pb_value attend(const decoder *state, pb_value x) {
    pb_graph *graph = state->graph;
    const pb_architecture *model = state->model;
    pb_value all = project_heads(state, x);
    pb_value queries = rotate(state, MODULE("self_attn.q_norm", "attn_q_norm"),
                              columns(graph, all, 0, model->heads));
    pb_value keys = rotate(state, MODULE("self_attn.k_norm", "attn_k_norm"),
                           columns(graph, all, model->heads, model->kv_heads));
    pb_value values = columns(graph, all, model->heads + model->kv_heads, model->kv_heads);
    pb_attention_settings settings = {pb_format(graph->arena, "cache.%d", (int)state->scope.layer),
                                      model->score_scale, model->score_cap,
                                      model->windows[state->scope.layer]};
    pb_value seen = pb_attend_to_cache(&state->batch, settings, queries, keys, values);
    return linear(state, MODULE("self_attn.o_proj", "attn_output"), model->width, seen);
}

/* ---- The MLP ---- */

static pb_value gated(const decoder *state, pb_value gate, pb_value up) {
    return PB_APPLY(state->graph, state->model->gating, state->model->gating_attributes, gate, up);
}

static pb_value feed_forward(const decoder *state, pb_value x) {
    pb_graph *graph = state->graph;
    int64_t width = state->model->mlp_width;
    pb_value hidden;
    if (has(state, PB_JOINT_PROJECTIONS)) {
        pb_value joint = linear(state, MODULE("mlp.gate_up_proj", "ffn_up"), 2 * width, x);
        hidden = gated(state, columns(graph, joint, 0, width), columns(graph, joint, width, width));
    } else {
        pb_value gate = linear(state, MODULE("mlp.gate_proj", "ffn_gate"), width, x);
        hidden = gated(state, gate, linear(state, MODULE("mlp.up_proj", "ffn_up"), width, x));
    }
    return linear(state, MODULE("mlp.down_proj", "ffn_down"), state->model->width, hidden);
}

typedef struct experts {
    const decoder *state;
    pb_value gate, up, down;
} experts;

static pb_value apply_experts(const void *given, pb_value x, pb_value chosen) {
    const experts *all = given;
    pb_graph *graph = all->state->graph;
    pb_value gate = pb_multiply_blocks(graph, x, pb_take(graph, all->gate, chosen, 0));
    pb_value up = pb_multiply_blocks(graph, x, pb_take(graph, all->up, chosen, 0));
    return pb_multiply_blocks(graph, gated(all->state, gate, up),
                              pb_take(graph, all->down, chosen, 0));
}

static pb_value mix_experts(const decoder *state, pb_value x) {
    const pb_architecture *model = state->model;
    const int64_t widening[] = {model->experts, model->expert_width, model->width};
    const int64_t narrowing[] = {model->experts, model->width, model->expert_width};
    pb_value logits = linear(state, ROUTER, model->experts, x);
    experts all = {state};
    all.gate = pb_expert_matrices(state->scope, MODULE("gate_proj", "ffn_gate_exps"), widening);
    all.up = pb_expert_matrices(state->scope, MODULE("up_proj", "ffn_up_exps"), widening);
    all.down = pb_expert_matrices(state->scope, MODULE("down_proj", "ffn_down_exps"), narrowing);
    return pb_mix_experts(state->graph, x, logits, model->experts_per_token,
                          model->normalizes_shares, (pb_block_function){apply_experts, &all});
}

/* ---- The whole ---- */

/* One name of a folder's is the norm before the MLP, unless attention's result has a norm. */
static pb_value apply_layer(const decoder *state, pb_value x) {
    pb_graph *graph = state->graph;
    int64_t width = state->model->width;
    const char *between = "post_attention_layernorm";
    bool norms_outputs = has(state, PB_OUTPUT_NORMS);

    graph->origin = pb_format(graph->arena, "layers.%d.attention", (int)state->scope.layer);
    pb_value y = attend(state, normalize(state, MODULE("input_layernorm", "attn_norm"), width, x));
    y = norms_outputs ? normalize(state, MODULE(between, "post_attention_norm"), width, y) : y;
    x = add(graph, x, y);

    graph->origin = pb_format(graph->arena, "layers.%d.mlp", (int)state->scope.layer);
    if (state->scope.layer == state->model->layer_count - 1) { /* no later layer sees the others */
        x = pb_take(graph, x, state->batch.inputs[PB_DECODER_CHOSEN], 0);
    }
    y = normalize(state, MODULE(norms_outputs ? "pre_feedforward_layernorm" : between, "ffn_norm"),
                  width, x);
    bool is_mixture = state->model->experts > 0 && pb_has_module(state->scope, ROUTER);
    y = is_mixture ? mix_experts(state, y) : feed_forward(state, y);
    if (norms_outputs) {
        y = normalize(state, MODULE("post_feedforward_layernorm", "post_ffw_norm"), width, y);
    }
    return add(graph, x, y);
}

static pb_value embed(decoder *state) {
    pb_graph *graph = state->graph;
    const pb_architecture *model = state->model;
    const pb_batch_values *batch = &state->batch;
    pb_value lengths = batch->inputs[PB_DECODER_LENGTHS];
    graph->origin = "embedding";
    state->rotations = pb_rotations_at(graph, &model->rotary, batch->positions, lengths);
    state->local_rotations =
        pb_rotations_at(graph, &model->local_rotary, batch->positions, lengths);
    pb_value x = pb_module_rows(state->scope, EMBEDDING, model->vocabulary, model->width,
                                batch->inputs[PB_DECODER_TOKENS]);
    x = times(graph, x, has(state, PB_SCALED_EMBEDDING) ? sqrt((double)model->width) : 1);
    return unary(graph, PB_COPY, x); /* stored, so that the first layer has the others' kernels */
}

/* Some checkpoints hold a tied head a second time. */
static pb_value predict(const decoder *state, pb_value x) {
    pb_graph *graph = state->graph;
    const pb_architecture *model = state->model;
    graph->origin = "head";
    x = normalize(state, MODULE("norm", "output_norm"), model->width, x);
    bool is_tied = pb_has_module(state->scope, HEAD)
                       ? pb_modules_are_equal(state->scope, HEAD, EMBEDDING)
                       : model->may_tie_head;
    pb_value logits = linear(state, is_tied ? EMBEDDING : HEAD, model->vocabulary, x);
    return pb_soft_cap(graph, logits, model->logit_cap);
}

static void add_metadata(pb_graph *graph, const pb_contents *contents, const pb_rotary *rotary) {
    pb_text ids = {.arena = graph->arena};
    PB_EACH (id, contents->end_tokens) {
        pb_print(&ids, "%s%" PRId64, ids.size ? "," : "", *id);
    }
    pb_metadata_set(graph->arena, &graph->metadata, "pb.architecture", contents->architecture);
    pb_metadata_set(graph->arena, &graph->metadata, PB_END_TOKENS_KEY, pb_text_string(&ids));
    if (rotary->long_frequencies) {
        pb_metadata_set(graph->arena, &graph->metadata, PB_RESTART_KEY,
                        pb_format(graph->arena, "%" PRId64, rotary->trained_length));
    }
}

static void add_decoder(pb_graph *graph, pb_contents contents, const pb_options *options) {
    pb_architecture model = pb_read_architecture(&contents);
    decoder state = {graph, &model, pb_begin_batch(graph, options),
                     .scope = {graph, &contents, -1}};
    pb_value x = embed(&state);
    for (state.scope.layer = 0; state.scope.layer < model.layer_count; state.scope.layer++) {
        x = apply_layer(&state, x);
    }
    state.scope.layer = -1;
    pb_end_batch(&state.batch, predict(&state, x));
    pb_refuse_unread(&contents);
    add_metadata(graph, &contents, &model.rotary);
}

void pb_import_folder(pb_graph *graph, pb_model_files files, const pb_options *options) {
    add_decoder(graph, pb_read_folder(files), options);
}

void pb_import_gguf(pb_graph *graph, pb_bytes file, const pb_options *options) {
    add_decoder(graph, pb_read_gguf(graph->arena, file), options);
}
