/* A layer is a contraction with weights on its right, or a look-up in a table of weights.
 *
 * First each layer is rewritten to round its weights itself. Those roundings are then compiled and
 * run once, and their results become the graph's weights. */
#include "quantize/quantize.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "ops/tensor.h"
#include "passes/contractions.h"
#include "passes/quantized.h"
#include "passes/rewrite.h"
#include "quantize/codes.h"

/* Of a layer whose activations stay floats: with fewer, nothing is saved. */
enum {
    FEWEST_WEIGHTS = 1 << 14
};

/* A value of the option. */
typedef struct mode {
    const char *name;
    const pb_format_info *format;
    bool codes_activations; /* in the graph, with the samples' ranges */
    bool is_dynamic;        /* a target may round them itself, as it runs */
} mode;

typedef PB_VECTOR(mode) mode_vector;

/* One matrix of weights, in the rewritten graph. */
typedef struct rounding {
    const char *name, *layer;
    pb_coded coded;
    pb_value squares, squared_errors; /* scalars */
} rounding;

typedef struct quantizer {
    pb_arena *arena;
    const pb_options *options;
    mode mode;
    const pb_format_info *grouped; /* the format of weights whose activations stay floats */
    int64_t group;
    const pb_ranges **ranges; /* by weights of the old graph: of the activations that they meet */
    PB_VECTOR(rounding) roundings;
    pb_map rounded;         /* the set of their codes */
    const pb_node **stored; /* by value of the rewritten graph: the weight that replaces it */
} quantizer;

bool pb_asks_to_quantize(pb_arena *arena, const pb_options *options) {
    bool asks = pb_options_get(options, "quantize", NULL) != NULL;
    if (options && !asks &&
        (options->samples.count > 0 || pb_options_get(options, "group_size", NULL))) {
        pb_fail(arena, PB_INVALID, "samples and 'group_size' need the option 'quantize'");
    }
    return asks;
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
            PB_PUSH(arena, modes, {row->option, row, true});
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
    state->grouped =
        state->mode.codes_activations ? pb_format_info_of(PB_FORMAT_I8) : state->mode.format;
    state->group = state->grouped->group;
    pb_raise_if(state->arena,
                pb_options_get_integer(state->options, "group_size", PB_SHORTEST_GROUP,
                                       PB_LONGEST_GROUP, &state->group));
    if (state->group & (state->group - 1)) {
        pb_fail(state->arena, PB_INVALID, "the option 'group_size' is 16, 32, 64 or 128");
    }
}

/* ---- Finding layers ---- */

/* The float weight that a constant is mostly made from, or NULL. One that is quantised already has
 * a larger one of codes. */
static const pb_node *main_weight(const pb_graph *graph, pb_value value) {
    const pb_node *node = pb_node_at(graph, value);
    while (node->input_count > 0) {
        pb_value largest = pb_operand_source(graph, node->inputs[0]);
        for (int32_t i = 1; i < node->input_count; i++) {
            pb_value input = pb_operand_source(graph, node->inputs[i]);
            largest = pb_value_size(graph, input) > pb_value_size(graph, largest) ? input : largest;
        }
        node = pb_node_at(graph, largest);
    }
    return node->kind == PB_NODE_WEIGHT && pb_type_is(node->type, PB_FLOAT) ? node : NULL;
}

static bool is_float_weights(const pb_rewrite *rewrite, const pb_node *layer, pb_value weights) {
    const pb_graph *graph = rewrite->from;
    return rewrite->is_constant[weights] && pb_type_widened(type_of(graph, weights)) == PB_F32 &&
           !pb_is_kept(graph, layer) && pb_value_size(graph, weights) > 0 &&
           main_weight(graph, weights);
}

static bool is_layer(const pb_rewrite *rewrite, pb_value value) {
    const pb_node *node = pb_node_at(rewrite->from, value);
    return node->kind == PB_NODE_CONTRACT && node->contraction.sums > 0 &&
           !rewrite->is_constant[value] && is_float_weights(rewrite, node, node->inputs[1]);
}

static pb_value note_layer(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    pb_value_vector *layers = rewrite->state;
    if (rewrite->entry == rewrite->from->entries.items && node->block == 0 &&
        is_layer(rewrite, original)) {
        PB_PUSH(rewrite->to->arena, *layers, original);
    }
    return PB_NONE;
}

/* Other entry points find the ranges by the weights that they share with the first. */
static void calibrate(quantizer *state, pb_graph *graph) {
    if (pb_count_samples(graph, state->options) == 0) {
        pb_fail(state->arena, PB_INVALID,
                "quantize=%s needs sample inputs, to find the ranges of the activations; "
                "%s need none",
                state->mode.name,
                name_modes(state->arena, list_modes(state->arena, false), " and "));
    }
    pb_value_vector layers = {0};
    pb_rewrite_graph(state->arena, graph->indices, graph, note_layer, &layers);
    pb_ranges *found = layers.count > 0 ? pb_calibrate(graph, state->options, layers) : NULL;
    for (int32_t i = 0; i < layers.count; i++) {
        const pb_ranges **shared = &state->ranges[pb_node_at(graph, layers.items[i])->inputs[1]];
        bool is_alike = *shared && (*shared)->channels == found[i].channels;
        for (int64_t k = 0; is_alike && k < found[i].channels; k++) {
            found[i].lows[k] = fminf(found[i].lows[k], (*shared)->lows[k]);
            found[i].highs[k] = fmaxf(found[i].highs[k], (*shared)->highs[k]);
        }
        *shared = &found[i];
    }
}

/* ---- Rewriting them ---- */

/* Constants are built at the top level, wherever their layer is. */
static pb_coded round_matrix(quantizer *state, pb_graph *graph, pb_value matrix,
                             const pb_format_info *format, int64_t group) {
    pb_coded coded = pb_code_weights(graph, matrix, format, group);
    if (!pb_map_get(&state->rounded, &coded.codes, sizeof coded.codes, false)) {
        pb_map_set(state->arena, &state->rounded, &coded.codes, sizeof coded.codes, true);
        pb_value value = cast(graph, coded.value, PB_F32);
        value = coded.scale
                    ? multiply(graph, value,
                               pb_place(graph, coded.scale, shape_of(graph, value), axis_bit(0)))
                    : value;
        uint32_t all = axes_between(0, 2);
        PB_PUSH(state->arena, state->roundings,
                {main_weight(graph, matrix)->name, graph->origin, coded,
                 reduce(graph, PB_ADD, square(graph, matrix), all),
                 reduce(graph, PB_ADD, square(graph, subtract(graph, value, matrix)), all)});
    }
    return coded;
}

/* The same matrix from fewer bits, or PB_NONE if it is too small or its rows make no groups. */
static pb_value round_in_groups(quantizer *state, pb_graph *graph, pb_value matrix) {
    int64_t length = pb_index_typical(graph->indices, extent_of(graph, matrix, 1));
    int64_t group = state->group;
    while (group >= PB_SHORTEST_GROUP && length % group != 0) {
        group /= 2;
    }
    if (group < PB_SHORTEST_GROUP || pb_value_size(graph, matrix) <= FEWEST_WEIGHTS) {
        return PB_NONE;
    }
    return round_matrix(state, graph, widen(graph, matrix), state->grouped, group).value;
}

/* The right operand with a row for each of its batch and columns, and back. */
static pb_value to_matrix(pb_graph *graph, const pb_node *node, pb_value weights) {
    contraction_sizes sizes = sizes_of(graph, node);
    pb_value flat = reshape(graph, weights, TUPLE(sizes.batch, sizes.sums, sizes.columns));
    return reshape(graph, pb_move_axis(graph, flat, 1, 2),
                   TUPLE(pb_index_mul(graph->indices, sizes.batch, sizes.columns), sizes.sums));
}

static pb_value from_matrix(pb_graph *graph, const pb_node *node, pb_value matrix) {
    contraction_sizes sizes = sizes_of(graph, node);
    pb_value flat = reshape(graph, matrix, TUPLE(sizes.batch, sizes.columns, sizes.sums));
    return reshape(graph, pb_move_axis(graph, flat, 1, 2), shape_of(graph, node->inputs[1]));
}

static pb_value with_narrow_weights(quantizer *state, pb_graph *graph, const pb_node *node) {
    graph->block = 0;
    pb_value weights = node->contraction.batch == 0
                           ? round_in_groups(state, graph, to_matrix(graph, node, node->inputs[1]))
                           : PB_NONE;
    if (weights) {
        weights = from_matrix(graph, node,
                              pb_node_narrow(graph, weights, type_of(graph, node->inputs[1])));
    }
    graph->block = node->block;
    pb_contraction axes = node->contraction;
    axes.may_round_left = state->mode.is_dynamic && axes.sums == 1;
    return weights ? pb_node_contract(graph, node->inputs[0], weights, axes, node->type) : PB_NONE;
}

static pb_value with_narrow_table(quantizer *state, pb_graph *graph, const pb_node *node) {
    graph->block = 0;
    pb_value table = round_in_groups(state, graph, node->inputs[0]);
    table = table ? pb_node_narrow(graph, table, node->type) : PB_NONE;
    graph->block = node->block;
    return table ? pb_node_gather(graph, table, node->inputs + 1, 1) : PB_NONE;
}

/* The codes are made for the scales that follow from the ranges, and those are literals. */
static void note_ranges(pb_graph *graph, const pb_node *layer, const pb_ranges *ranges) {
    pb_tuple shape = pb_tuple_of_constants(graph->indices, &ranges->channels, 1);
    const char *name =
        pb_format(graph->arena, "%s/range", main_weight(graph, layer->inputs[1])->name);
    pb_note_folded(graph, name, pb_node_literal(graph, PB_F32, &shape, ranges->lows));
    pb_note_folded(graph, name, pb_node_literal(graph, PB_F32, &shape, ranges->highs));
}

static pb_value with_narrow_operands(quantizer *state, pb_graph *graph, const pb_node *node,
                                     const pb_ranges *ranges) {
    pb_contraction axes = node->contraction;
    pb_value left = node->inputs[0];
    note_ranges(graph, node, ranges);
    pb_value factors;
    pb_coded x = pb_code_activation(graph, widen(graph, pb_operand_source(graph, left)),
                                    state->mode.format, ranges, pb_channel_axis(graph, node),
                                    pb_node_at(graph, left)->guard.count > 0, &factors);

    graph->block = 0;
    pb_value weights = widen(graph, node->inputs[1]);
    if (factors) {
        weights = multiply(graph, weights,
                           pb_place(graph, factors, shape_of(graph, weights),
                                    axis_bit(axes.batch + axes.sums - 1)));
    }
    pb_coded w = round_matrix(state, graph, to_matrix(graph, node, weights), state->mode.format, 0);
    weights = from_matrix(graph, node, w.value);
    graph->block = node->block;

    pb_value sums =
        pb_node_contract(graph, pb_view_like(graph, left, x.value, 0), weights, axes, PB_F32);
    if (w.scale) {
        pb_tuple shape =
            spliced(graph, node->shape, axes.batch, axes.batch + axes.rows, (pb_tuple){0});
        sums =
            multiply(graph, sums,
                     pb_spread_over_result(
                         graph, node, 1, reshape(graph, multiply(graph, w.scale, x.scale), shape)));
    }
    return pb_node_narrow(graph, sums, node->type);
}

static bool ranges_suit(const pb_graph *graph, const pb_node *node, const pb_ranges *ranges) {
    const pb_tuple *shape = &pb_node_at(graph, node->inputs[0])->shape;
    return ranges &&
           (pb_channel_axis(graph, node) < 0 ||
            pb_index_equals(graph->indices, shape->at[shape->rank - 1], ranges->channels));
}

static pb_value round_layer(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    quantizer *state = rewrite->state;
    pb_graph *graph = rewrite->to;
    const pb_node *old = pb_node_at(rewrite->from, original);
    if (is_layer(rewrite, original)) {
        const pb_ranges *ranges = state->ranges[old->inputs[1]];
        return ranges_suit(graph, node, ranges) ? with_narrow_operands(state, graph, node, ranges)
                                                : with_narrow_weights(state, graph, node);
    }
    bool is_table = node->kind == PB_NODE_GATHER && node->input_count == 2 &&
                    rank_of(graph, node->inputs[0]) == 2 && !rewrite->is_constant[original] &&
                    is_float_weights(rewrite, old, old->inputs[0]);
    return is_table ? with_narrow_table(state, graph, node) : PB_NONE;
}

/* ---- Storing the codes ---- */

static pb_value use_stored(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    (void)node;
    const pb_node *weight = ((quantizer *)rewrite->state)->stored[original];
    return weight ? pb_node_add(rewrite->to, weight) : PB_NONE;
}

static const char *ratio_text(pb_arena *arena, double squared_errors, double squares) {
    return pb_format_real(arena, sqrt(squares > 0 ? squared_errors / squares : squared_errors), 2);
}

static pb_graph *store_codes(quantizer *state, pb_graph *graph, pb_text *report) {
    static const char *const kinds[] = {"codes", "scales", "zeros"};
    pb_arena *arena = state->arena;
    pb_value_vector wanted = {0};
    PB_EACH (each, state->roundings) {
        pb_value values[] = {each->squares, each->squared_errors, each->coded.codes,
                             each->coded.scales, each->coded.zeros};
        for (int32_t i = 0; i < PB_COUNT(values) && values[i]; i++) {
            PB_PUSH(arena, wanted, values[i]);
        }
    }
    pb_trial *trial = pb_trial_start(graph, state->options, wanted, true);
    const pb_buffer *found = pb_trial_run(trial, arena, 0);
    pb_trial_end(trial);

    state->stored = PB_NEW(arena, const pb_node *, graph->nodes.count);
    pb_map name_counts = {0};
    double squares = 0;
    double squared_errors = 0;
    PB_EACH (each, state->roundings) {
        float sums[] = {*(const float *)found[0].data, *(const float *)found[1].data};
        if (!isfinite(sums[1])) {
            pb_fail(arena, PB_INVALID, "%s: its weights are not finite; keep that layer",
                    each->layer);
        }
        squares += sums[0];
        squared_errors += sums[1];
        found += 2;

        int64_t count = pb_map_get(&name_counts, each->name, strlen(each->name), 0) + 1;
        pb_map_set(arena, &name_counts, each->name, strlen(each->name), count);
        const char *name =
            count > 1 ? pb_format(arena, "%s#%d", each->name, (int)count) : each->name;
        pb_value values[] = {each->coded.codes, each->coded.scales, each->coded.zeros};
        for (int32_t i = 0; i < PB_COUNT(values) && values[i]; i++) {
            pb_node weight = {PB_NODE_WEIGHT, type_of(graph, values[i]), shape_of(graph, values[i]),
                              .name = pb_format(arena, "%s/%s", name, kinds[i]),
                              .data = (found++)->data};
            state->stored[values[i]] = pb_duplicate(arena, &weight, 1, sizeof weight);
        }
    }
    pb_print(report, "%s: %d matrices of weights, with a relative error of %s\n", state->mode.name,
             state->roundings.count, ratio_text(arena, squared_errors, squares));
    return pb_rewrite_graph(arena, graph->indices, graph, use_stored, state);
}

/* ---- The error of the results ---- */

static pb_trial *try_outputs(const quantizer *state, const pb_graph *graph) {
    pb_value_vector outputs = {0};
    PB_EACH (output, graph->entries.items[0].outputs) {
        PB_PUSH(state->arena, outputs, output->value);
    }
    return pb_trial_start(graph, state->options, outputs, false);
}

static void report_outputs(const quantizer *state, const pb_graph *original,
                           const pb_graph *quantized, pb_text *report) {
    const int32_t most_samples = 8;
    int32_t samples = pb_count_samples(original, state->options);
    if (samples == 0) {
        return;
    }
    const pb_graph_entry_point *entry = original->entries.items;
    pb_trial *trials[] = {try_outputs(state, original), try_outputs(state, quantized)};
    double *squares = PB_NEW(state->arena, double, entry->outputs.count);
    double *squared_errors = PB_NEW(state->arena, double, entry->outputs.count);
    for (int32_t sample = 0; sample < samples && sample < most_samples; sample++) {
        const pb_buffer *expected = pb_trial_run(trials[0], state->arena, sample);
        const pb_buffer *found = pb_trial_run(trials[1], state->arena, sample);
        for (int32_t i = 0; i < entry->outputs.count; i++) {
            pb_type type = type_of(original, entry->outputs.items[i].value);
            size_t size = expected[i].size < found[i].size ? expected[i].size : found[i].size;
            for (int64_t k = 0; k < (int64_t)(size / pb_type_size(type)); k++) {
                double want = pb_bits_to_real(type, pb_bits_load(type, expected[i].data, k));
                double error = pb_bits_to_real(type, pb_bits_load(type, found[i].data, k)) - want;
                squares[i] += isfinite(want) ? want * want : 0;
                squared_errors[i] += isfinite(want) ? error * error : 0;
            }
        }
    }
    pb_trial_end(trials[0]);
    pb_trial_end(trials[1]);
    for (int32_t i = 0; i < entry->outputs.count; i++) {
        pb_print(report, "%s: a relative error of %s on the samples\n",
                 entry->outputs.items[i].name,
                 ratio_text(state->arena, squared_errors[i], squares[i]));
    }
}

pb_graph *pb_quantize(const pb_graph *graph, const pb_options *options, pb_text *report) {
    pb_arena *arena = graph->arena;
    pb_graph *original = pb_rewrite_graph(arena, graph->indices, graph, NULL, NULL);
    quantizer state = {arena, options,
                       .ranges = PB_NEW(arena, const pb_ranges *, original->nodes.count)};
    read_options(&state);
    if (state.mode.codes_activations) {
        calibrate(&state, original);
    }
    pb_graph *rounding_itself =
        pb_rewrite_graph(arena, graph->indices, original, round_layer, &state);
    if (state.roundings.count == 0) {
        pb_fail(arena, PB_INVALID,
                "quantize=%s finds no layer with enough float weights: one needs more than %d, in "
                "rows that %d divides. Weights that are inputs "
                "cannot be quantised, so freeze them",
                state.mode.name, FEWEST_WEIGHTS, PB_SHORTEST_GROUP);
    }
    pb_graph *quantized = store_codes(&state, rounding_itself, report);
    report_outputs(&state, original, quantized, report);
    return quantized;
}
