/* Chooses which f32 values are stored in the target's narrower precision.
 *
 * What a contraction multiplies is narrowed anyway. So are activations: results of contractions,
 * and what sums, clamps and scalings make of them. Everything else might leave the narrow range, or
 * need the digits, and stays f32: masks, squares, statistics, and scores on their way to a softmax.
 * So does all that a kept layer reads or makes.
 */
#include "layout/layout.h"

#include <math.h>

static pb_type activation_type(const pb_target *target) {
    return target->narrows_only_weights ? PB_F32 : target->precision;
}

pb_type pb_operand_type(const pb_graph *graph, const pb_target *target, const pb_node *contraction,
                        int32_t side) {
    pb_type type = pb_node_at(graph, contraction->inputs[side])->type;
    return type == PB_F32 && !pb_is_kept(graph, contraction) ? activation_type(target) : type;
}

static bool is_modest_constant(const pb_graph *graph, const pb_compute_time *compute_times,
                               pb_value value) {
    const double largest_f16 = 65504;
    pb_bits bits;
    if (pb_node_is_splat(graph, value, &bits)) {
        return fabs(pb_bits_to_real(pb_node_at(graph, value)->type, bits)) <= largest_f16;
    }
    return compute_times[value] == PB_PREPARED;
}

static bool is_activation(const pb_graph *graph, const pb_compute_time *compute_times,
                          const bool *activations, const pb_node *node) {
    int32_t activation_count = 0;
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_value input = node->inputs[i];
        if (pb_type_is(pb_node_at(graph, input)->type, PB_FLOAT) && !activations[input] &&
            !is_modest_constant(graph, compute_times, input)) {
            return false;
        }
        activation_count += activations[input];
    }
    bool moves =
        node->kind == PB_NODE_VIEW || node->kind == PB_NODE_CONCAT || node->kind == PB_NODE_GATHER;
    bool keeps_range = node->kind == PB_NODE_MAP &&
                       (node->op == PB_ADD || node->op == PB_SUB || node->op == PB_NEG ||
                        node->op == PB_MIN || node->op == PB_MAX || node->op == PB_SELECT ||
                        (node->op == PB_MUL && activation_count == 1));
    return activation_count > 0 && (moves || keeps_range);
}

/* Fusion may store scores before or after they are scaled and masked, so all those steps count. */
static bool *find_scores(const pb_graph *graph, const bool *multiplied) {
    bool *scores = PB_NEW(graph->arena, bool, graph->nodes.count);
    for (pb_value value = graph->nodes.count - 1; value > PB_NONE; value--) {
        const pb_node *node = pb_node_at(graph, value);
        scores[value] &= !multiplied[value];
        /* A pool reads through a view, so the search stops there. */
        bool reads_scores = node->kind == PB_NODE_REDUCE
                                ? node->op == PB_MAX
                                : node->kind == PB_NODE_MAP && scores[value];
        for (int32_t i = 0; reads_scores && i < node->input_count; i++) {
            scores[node->inputs[i]] = true;
        }
    }
    return scores;
}

pb_type *pb_choose_storage_types(const pb_graph *graph, const pb_compute_time *compute_times,
                                 const pb_target *target) {
    bool *multiplied = PB_NEW(graph->arena, bool, graph->nodes.count);
    bool *kept = PB_NEW(graph->arena, bool, graph->nodes.count);
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        kept[value] = pb_is_kept(graph, node);
        for (int32_t i = 0; kept[value] && i < node->input_count; i++) {
            kept[pb_under_views(graph, node->inputs[i])] = true;
        }
        if (node->kind == PB_NODE_CONTRACT) {
            multiplied[pb_under_views(graph, node->inputs[0])] = true;
            multiplied[pb_under_views(graph, node->inputs[1])] = true;
        }
    }
    const bool *scores = find_scores(graph, multiplied);
    bool *activations = PB_NEW(graph->arena, bool, graph->nodes.count);
    pb_type *types = PB_NEW(graph->arena, pb_type, graph->nodes.count);
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        activations[value] = node->type == PB_F32 && compute_times[value] == PB_RUN_TIME &&
                             !kept[value] &&
                             (multiplied[value] || node->kind == PB_NODE_CONTRACT ||
                              is_activation(graph, compute_times, activations, node));
        types[value] = activations[value] && !scores[value] ? activation_type(target) : node->type;
    }
    return types;
}
