/* pb_quantize names the steps. Each layer's weights are rounded on the host, one matrix at a time,
 * and then the layer is rewritten to read the codes. */
#include "quantize/quantize.h"

#include <string.h>

#include "ops/tensor.h"
#include "passes/quantized.h"
#include "passes/rewrite.h"
#include "platform/threads.h"
#include "quantize/codes.h"
#include "quantize/layers.h"
#include "quantize/moments.h"
#include "quantize/prompts.h"
#include "quantize/report.h"
#include "quantize/rounding.h"
#include "quantize/sensitivity.h"

/* A value of the option. */
typedef struct mode {
    const char *name;
    const pb_format_info *format;
    bool is_dynamic; /* a target may round the activations itself, as it runs */
} mode;

typedef PB_VECTOR(mode) mode_vector;

typedef struct quantizer {
    pb_arena *arena;
    const pb_options *options;
    pb_graph *graph;
    mode mode;
    pb_layer_formats formats;
    int32_t threads;
    pb_layers layers;
} quantizer;

/* ---- The options ---- */

bool pb_asks_to_quantize(pb_arena *arena, const pb_options *options) {
    bool asks = pb_options_get(options, "quantize", NULL) != NULL;
    if (options && !asks &&
        (options->samples.count > 0 || pb_options_get(options, "group_size", NULL))) {
        pb_fail(arena, PB_INVALID, "samples and 'group_size' need the option 'quantize'");
    }
    return asks;
}

pb_options pb_without_quantizing(pb_arena *arena, const pb_options *options) {
    pb_options others = {.progress = options->progress, .progress_user = options->progress_user};
    PB_EACH (setting, options->settings) {
        if (strcmp(setting->key, "quantize") != 0 && strcmp(setting->key, "group_size") != 0) {
            PB_PUSH(arena, others.settings, *setting);
        }
    }
    return others;
}

const pb_format_info *pb_activation_format(const pb_options *options) {
    const char *name = pb_options_get(options, "quantize", "");
    for (const pb_format_info *row = pb_format_infos; row < pb_format_infos + PB_FORMAT_COUNT;
         row++) {
        if (row->option && strcmp(row->option, name) == 0) {
            return row;
        }
    }
    return NULL;
}

static mode_vector list_modes(pb_arena *arena, bool with_activations) {
    mode_vector modes = {0};
    const pb_format_info *end = pb_format_infos + PB_FORMAT_COUNT;
    for (int32_t is_dynamic = 0; is_dynamic < 2; is_dynamic++) {
        for (const pb_format_info *row = pb_format_infos; row < end; row++) {
            if (row->option && row->group) {
                const char *name =
                    pb_format(arena, "%s-%s", row->option, is_dynamic ? "dynamic" : "weights");
                PB_PUSH(arena, modes, {name, row, .is_dynamic = is_dynamic});
            }
        }
    }
    for (const pb_format_info *row = pb_format_infos; with_activations && row < end; row++) {
        if (row->option && row->is_multiplied) {
            PB_PUSH(arena, modes, {row->option, row});
        }
    }
    return modes;
}

/* As "a, b or c". */
static const char *name_modes(pb_arena *arena, mode_vector modes, const char *conjunction) {
    pb_text text = {.arena = arena};
    for (int32_t i = 0; i < modes.count; i++) {
        pb_print(&text, "%s%s",
                 i == 0                ? ""
                 : i < modes.count - 1 ? ", "
                                       : conjunction,
                 modes.items[i].name);
    }
    return pb_text_string(&text);
}

static void read_options(quantizer *state) {
    const char *name = pb_options_get(state->options, "quantize", "");
    mode_vector modes = list_modes(state->arena, true);
    PB_EACH (each, modes) {
        state->mode = strcmp(each->name, name) == 0 ? *each : state->mode;
    }
    if (!state->mode.name) {
        pb_fail(state->arena, PB_INVALID, "the option 'quantize' is %s, not '%s'",
                name_modes(state->arena, modes, " or "), name);
    }
    pb_layer_formats *formats = &state->formats;
    formats->both = pb_activation_format(state->options);
    formats->grouped = formats->both ? pb_format_info_of(PB_FORMAT_I8) : state->mode.format;
    formats->group = formats->grouped->group;
    pb_raise_if(state->arena,
                pb_options_get_integer(state->options, "group_size", PB_SHORTEST_GROUP,
                                       PB_LONGEST_GROUP, &formats->group));
    if (formats->group & (formats->group - 1)) {
        pb_fail(state->arena, PB_INVALID, "the option 'group_size' is 16, 32, 64 or 128");
    }
    if (formats->both && pb_count_samples(state->graph, state->options) == 0) {
        pb_fail(state->arena, PB_INVALID,
                "quantize=%s needs sample inputs, to find the ranges of the activations; "
                "%s need none",
                state->mode.name,
                name_modes(state->arena, list_modes(state->arena, false), " and "));
    }
    int64_t jobs = 0;
    pb_raise_if(state->arena,
                pb_options_get_integer(state->options, "jobs", 0, PB_MAX_THREADS, &jobs));
    state->threads = jobs ? (int32_t)jobs : pb_processor_count();
}

/* ---- Rounding the weights ---- */

typedef void matrix_step(pb_arena *arena, pb_weight_matrix *matrix, pb_elements elements,
                         int32_t threads);

static void for_each_matrix(const quantizer *state, const pb_constant_reader *reader,
                            matrix_step *step, const char *activity) {
    pb_weight_matrix_vector matrices = state->layers.matrices;
    pb_arena *scratch = pb_inner_arena(state->arena);
    for (int32_t i = 0; i < matrices.count; i++) {
        pb_raise_if(state->arena, pb_options_report(state->options, activity, i, matrices.count));
        pb_elements elements = {type_of(state->graph, matrices.items[i]->value),
                                pb_read_constant(reader, scratch, i)};
        step(state->arena, matrices.items[i], elements, state->threads);
        pb_arena_release(scratch);
    }
}

static void round_weights(const quantizer *state) {
    pb_weight_matrix_vector matrices = state->layers.matrices;
    pb_value_vector values = {0};
    PB_EACH (matrix, matrices) {
        PB_PUSH(state->arena, values, (*matrix)->value);
    }
    pb_constant_reader *reader = pb_constant_reader_start(state->graph, state->options, values);
    for_each_matrix(state, reader, pb_survey_matrix, "reading weights");
    pb_widen_sensitive(state->graph, matrices);

    pb_arena *moments = pb_inner_arena(state->arena);
    pb_measure_moments(moments, state->graph, state->options, matrices, state->threads);
    for_each_matrix(state, reader, pb_round_matrix, "rounding weights");
    pb_arena_release(moments);
}

/* ---- Rewriting the layers ---- */

static pb_value with_narrow_operands(pb_graph *graph, const pb_node *node, pb_layer layer,
                                     pb_coded w) {
    pb_contraction axes = node->contraction;
    pb_coded x = pb_code_activation(graph, node, layer.matrix, layer.ranges);
    pb_value left = pb_view_like(graph, node->inputs[0], x.value, 0);
    pb_value sums = pb_node_contract(graph, left, w.value, axes, PB_F32);
    if (w.scale) {
        pb_tuple shape =
            spliced(graph, node->shape, axes.batch, axes.batch + axes.rows, (pb_tuple){0});
        pb_value scales = reshape(graph, multiply(graph, w.scale, x.scale), shape);
        sums = multiply(graph, sums, pb_spread_over_result(graph, node, 1, scales));
    }
    return pb_node_narrow(graph, sums, node->type);
}

static pb_value read_codes(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    const quantizer *state = rewrite->state;
    pb_graph *graph = rewrite->to;
    pb_layer layer = state->layers.by_value[original];
    if (!layer.matrix) {
        return PB_NONE;
    }
    bool is_product = node->kind == PB_NODE_CONTRACT;
    graph->block = 0; /* constants are built at the top level, wherever their layer is */
    pb_coded w = pb_coded_weights(graph, layer.matrix);
    if (!layer.ranges) {
        w.value = pb_node_narrow(graph, w.value, type_of(graph, node->inputs[is_product]));
    }
    w.value = pb_weights_from_matrix(graph, node, w.value);
    graph->block = node->block;

    if (layer.ranges) {
        return with_narrow_operands(graph, node, layer, w);
    }
    if (!is_product) {
        return pb_node_gather(graph, w.value, node->inputs + 1, 1);
    }
    pb_contraction axes = node->contraction;
    axes.may_round_left |= state->mode.is_dynamic && axes.sums == 1;
    axes.may_split_left = !axes.may_round_left && axes.sums == 1;
    return pb_node_contract(graph, node->inputs[0], w.value, axes, node->type);
}

pb_graph *pb_quantize(const pb_graph *graph, const pb_options *options, pb_text *report) {
    pb_arena *arena = graph->arena;
    quantizer state = {arena, pb_complete_prompts(graph, options),
                       pb_rewrite_graph(arena, graph->indices, graph, NULL, NULL)};
    read_options(&state);
    state.layers = pb_find_layers(state.graph, state.options, state.formats);
    if (state.layers.matrices.count == 0) {
        pb_fail(arena, PB_INVALID,
                "quantize=%s finds no layer with enough float weights: one needs more than %d, in "
                "rows that %d divides. Weights that are inputs "
                "cannot be quantised, so freeze them",
                state.mode.name, PB_FEWEST_WEIGHTS, PB_SHORTEST_GROUP);
    }
    round_weights(&state);
    pb_graph *quantized = pb_rewrite_graph(arena, graph->indices, state.graph, read_codes, &state);
    if (report) {
        pb_report_weights(report, state.mode.name, state.layers.matrices);
        pb_report_outputs(report, state.options, state.graph, quantized);
    }
    return quantized;
}
