#include "quantize/layers.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "ops/tensor.h"
#include "passes/contractions.h"
#include "passes/quantized.h"
#include "passes/rewrite.h"
#include "quantize/codes.h"

typedef struct finder {
    pb_graph *graph;
    pb_layer_formats formats;
    pb_value_vector layers;
    pb_value_vector sampled;  /* the contractions at the first entry point's top level */
    const pb_ranges **ranges; /* by weights: of the activations that they meet */
    pb_map matrix_numbers, name_counts;
    pb_layers found;
} finder;

static pb_value weights_of(const pb_node *layer) {
    return layer->inputs[layer->kind == PB_NODE_CONTRACT];
}

/* ---- Listing them ---- */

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

static bool is_layer(const pb_rewrite *rewrite, pb_value value) {
    const pb_graph *graph = rewrite->from;
    const pb_node *node = pb_node_at(graph, value);
    bool is_product = node->kind == PB_NODE_CONTRACT && node->contraction.sums > 0;
    bool is_look_up = node->kind == PB_NODE_GATHER && node->input_count == 2 &&
                      rank_of(graph, node->inputs[0]) >= 2;
    if (!(is_product || is_look_up) || rewrite->is_constant[value] || pb_is_kept(graph, node)) {
        return false;
    }
    pb_value weights = weights_of(node);
    return rewrite->is_constant[weights] && pb_type_widened(type_of(graph, weights)) == PB_F32 &&
           pb_value_size(graph, weights) > 0 && main_weight(graph, weights);
}

static pb_value note_layer(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    finder *state = rewrite->state;
    if (is_layer(rewrite, original)) {
        PB_PUSH(rewrite->to->arena, state->layers, original);
        if (rewrite->entry == rewrite->from->entries.items && node->block == 0 &&
            node->kind == PB_NODE_CONTRACT) {
            PB_PUSH(rewrite->to->arena, state->sampled, original);
        }
    }
    return PB_NONE;
}

/* For each value, whether it is a product on which no layer depends, or which is sorted before any
 * other product. */
static bool *find_decisive(const finder *state) {
    const pb_graph *graph = state->graph;
    bool *feeds_layer = PB_NEW(graph->arena, bool, graph->nodes.count);
    bool *is_sorted = PB_NEW(graph->arena, bool, graph->nodes.count);
    bool *is_decisive = PB_NEW(graph->arena, bool, graph->nodes.count);
    PB_EACH (layer, state->layers) {
        const pb_node *node = pb_node_at(graph, *layer);
        feeds_layer[node->inputs[node->kind == PB_NODE_GATHER]] = true;
    }
    for (pb_value value = graph->nodes.count - 1; value > 0; value--) {
        const pb_node *node = pb_node_at(graph, value);
        bool is_product = node->kind == PB_NODE_CONTRACT;
        is_decisive[value] = is_product && (!feeds_layer[value] || is_sorted[value]);
        for (int32_t i = 0; i < node->input_count; i++) {
            feeds_layer[node->inputs[i]] |= feeds_layer[value];
            is_sorted[node->inputs[i]] |=
                node->kind == PB_NODE_SORT || (is_sorted[value] && !is_product);
        }
    }
    return is_decisive;
}

/* ---- Their activations ---- */

/* Other entry points find the ranges by the weights that they share with the first. */
static void calibrate(finder *state, const pb_options *options) {
    pb_graph *graph = state->graph;
    pb_ranges *found = pb_calibrate(graph, options, state->sampled);
    for (int32_t i = 0; i < state->sampled.count; i++) {
        pb_value weights = weights_of(pb_node_at(graph, state->sampled.items[i]));
        const pb_ranges *shared = state->ranges[weights];
        bool is_alike = shared && shared->channels == found[i].channels;
        for (int64_t k = 0; is_alike && k < found[i].channels; k++) {
            found[i].lows[k] = fminf(found[i].lows[k], shared->lows[k]);
            found[i].highs[k] = fmaxf(found[i].highs[k], shared->highs[k]);
        }
        state->ranges[weights] = &found[i];
    }
}

static const pb_ranges *ranges_of(const finder *state, const pb_node *layer) {
    const pb_graph *graph = state->graph;
    const pb_ranges *ranges = state->ranges[weights_of(layer)];
    if (!ranges || layer->kind != PB_NODE_CONTRACT) {
        return NULL;
    }
    pb_tuple shape = shape_of(graph, layer->inputs[0]);
    bool suits = pb_channel_axis(graph, layer) < 0 ||
                 is_fixed_at(graph, shape.at[shape.rank - 1], ranges->channels);
    return suits ? ranges : NULL;
}

/* The codes are made for the scales that follow from the ranges, and those are literals. */
static void note_ranges(pb_graph *graph, const pb_node *layer, const pb_ranges *ranges) {
    pb_tuple shape = pb_tuple_of_constants(graph->indices, &ranges->channels, 1);
    const char *name =
        pb_format(graph->arena, "%s/range", main_weight(graph, weights_of(layer))->name);
    pb_note_folded(graph, name, pb_node_literal(graph, PB_F32, &shape, ranges->lows));
    pb_note_folded(graph, name, pb_node_literal(graph, PB_F32, &shape, ranges->highs));
}

/* ---- Their matrices ---- */

/* A contraction's weights have a row for each of its batch and columns. */
static pb_value to_matrix(pb_graph *graph, const pb_node *layer) {
    pb_value weights = weights_of(layer);
    if (layer->kind == PB_NODE_GATHER) {
        pb_tuple shape = shape_of(graph, weights);
        int32_t last = shape.rank - 1;
        return reshape(graph, weights, TUPLE(volume(graph, part(shape, 0, last)), shape.at[last]));
    }
    contraction_sizes sizes = sizes_of(graph, layer);
    pb_value flat = reshape(graph, weights, TUPLE(sizes.batch, sizes.sums, sizes.columns));
    return reshape(graph, pb_move_axis(graph, flat, 1, 2),
                   TUPLE(pb_index_mul(graph->indices, sizes.batch, sizes.columns), sizes.sums));
}

pb_value pb_weights_from_matrix(pb_graph *graph, const pb_node *layer, pb_value matrix) {
    if (layer->kind == PB_NODE_CONTRACT) {
        contraction_sizes sizes = sizes_of(graph, layer);
        matrix = reshape(graph, matrix, TUPLE(sizes.batch, sizes.columns, sizes.sums));
        matrix = pb_move_axis(graph, matrix, 1, 2);
    }
    return reshape(graph, matrix, shape_of(graph, weights_of(layer)));
}

static pb_value before_widening(pb_graph *graph, pb_value matrix) {
    pb_viewed_map top = pb_map_under(graph, matrix);
    bool is_widened = top.op == PB_CAST && type_of(graph, matrix) == PB_F32 &&
                      pb_type_widened(type_of(graph, top.operands[0])) == PB_F32;
    return is_widened ? top.operands[0] : matrix;
}

/* A name that comes again is "name#2". */
static const char *new_name(finder *state, const char *name) {
    pb_arena *arena = state->graph->arena;
    int64_t count = pb_map_get(&state->name_counts, name, strlen(name), 0) + 1;
    pb_map_set(arena, &state->name_counts, name, strlen(name), count);
    return count > 1 ? pb_format(arena, "%s#%d", name, (int)count) : name;
}

/* One that is rounded alike, or else a copy of `wanted`. */
static pb_weight_matrix *intern_matrix(finder *state, const pb_weight_matrix *wanted,
                                       const pb_ranges *ranges) {
    pb_arena *arena = state->graph->arena;
    const intptr_t key[] = {wanted->value, wanted->group, wanted->factors ? (intptr_t)ranges : 0};
    int64_t number = pb_map_get(&state->matrix_numbers, key, sizeof key, -1);
    if (number >= 0) {
        return state->found.matrices.items[number];
    }
    pb_map_set(arena, &state->matrix_numbers, key, sizeof key, state->found.matrices.count);
    pb_weight_matrix *matrix = pb_duplicate(arena, wanted, 1, sizeof *wanted);
    matrix->name = new_name(state, main_weight(state->graph, wanted->value)->name);
    PB_PUSH(arena, state->found.matrices, matrix);
    return matrix;
}

/* NULL if it is to have groups, and is too small or its rows make none. */
static pb_weight_matrix *matrix_of(finder *state, const pb_node *layer, const pb_ranges *ranges) {
    pb_graph *graph = state->graph;
    pb_value value = before_widening(graph, to_matrix(graph, layer));
    pb_weight_matrix wanted = {.origin = layer->origin,
                               .value = value,
                               .rows = pb_index_typical(graph->indices, extent_of(graph, value, 0)),
                               .length =
                                   pb_index_typical(graph->indices, extent_of(graph, value, 1))};
    if (ranges) {
        wanted.format = state->formats.both;
        wanted.factors = pb_channel_factors(graph, layer, wanted.format, ranges);
        wanted.factor_count = ranges->channels;
        return intern_matrix(state, &wanted, ranges);
    }
    wanted.format = state->formats.grouped;
    wanted.group = state->formats.group;
    while (wanted.length % wanted.group != 0) {
        wanted.group /= 2;
    }
    bool gains = wanted.group >= PB_SHORTEST_GROUP && layer->contraction.batch == 0 &&
                 wanted.rows * wanted.length > PB_FEWEST_WEIGHTS;
    return gains ? intern_matrix(state, &wanted, NULL) : NULL;
}

static void note_single_inputs(const finder *state) {
    const pb_graph *graph = state->graph;
    PB_EACH (value, state->sampled) {
        pb_weight_matrix *matrix = state->found.by_value[*value].matrix;
        if (matrix) {
            matrix->has_one_input = !matrix->product;
            matrix->product = matrix->product ? matrix->product : *value;
        }
    }
    PB_EACH (value, state->layers) {
        pb_weight_matrix *matrix = state->found.by_value[*value].matrix;
        if (matrix && pb_node_at(graph, *value)->kind == PB_NODE_GATHER) {
            matrix->has_one_input = false;
        } else if (matrix && !matrix->product) {
            matrix->product = *value;
        }
    }
}

pb_layers pb_find_layers(pb_graph *graph, const pb_options *options, pb_layer_formats formats) {
    pb_arena *arena = graph->arena;
    finder state = {graph, formats, .ranges = PB_NEW(arena, const pb_ranges *, graph->nodes.count),
                    .found = {PB_NEW(arena, pb_layer, graph->nodes.count)}};
    pb_rewrite_graph(arena, graph->indices, graph, note_layer, &state);
    const bool *is_decisive = find_decisive(&state);
    if (formats.both && state.sampled.count > 0) {
        calibrate(&state, options);
    }
    PB_EACH (value, state.layers) {
        const pb_node *node = pb_node_at(graph, *value);
        pb_layer *layer = &state.found.by_value[*value];
        layer->ranges = ranges_of(&state, node);
        layer->matrix = matrix_of(&state, node, layer->ranges);
        if (layer->ranges) {
            note_ranges(graph, node, layer->ranges);
        }
        if (layer->matrix) {
            layer->matrix->is_decisive |= is_decisive[*value];
            layer->matrix->holds_vectors |=
                node->kind == PB_NODE_GATHER && rank_of(graph, node->inputs[0]) == 2;
        }
    }
    note_single_inputs(&state);
    return state.found;
}
