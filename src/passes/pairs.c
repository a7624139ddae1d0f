/* Two passes for a concatenation of two elements, such as a complex number's parts.
 *
 * A reduction over it is one operation on the two, which fuses into whatever computes them. And
 * where each would take a kernel that writes every other element, it is one map that chooses. */
#include "layout/layout.h"
#include "ops/tensor.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum {
    DEEPEST_MAP = 3 /* between the concatenation and the reduction */
};

static bool comes_from_pair(const pb_graph *graph, pb_value value, int32_t depth) {
    const pb_node *node = pb_node_at(graph, value);
    if (node->kind != PB_NODE_MAP) {
        const pb_node *source = pb_node_at(graph, pb_under_views(graph, value));
        return source->kind == PB_NODE_CONCAT && source->input_count == 2 &&
               is_fixed_at(graph, source->shape.at[source->axis], 2);
    }
    bool found = false;
    for (int32_t i = 0; depth < DEEPEST_MAP && i < node->input_count; i++) {
        found |= comes_from_pair(graph, node->inputs[i], depth + 1);
    }
    return found;
}

/* One position of an axis, with the maps done after picking it. Simplification finds the piece. */
static pb_value pick(pb_graph *graph, pb_value value, int32_t axis, int64_t position,
                     int32_t depth) {
    pb_node node = *pb_node_at(graph, value);
    if (node.kind != PB_NODE_MAP || !comes_from_pair(graph, value, depth)) {
        return pb_pick(graph, value, axis, fixed(graph, position));
    }
    pb_value inputs[PB_MAX_OPERANDS];
    for (int32_t i = 0; i < node.input_count; i++) {
        inputs[i] = pick(graph, node.inputs[i], axis, position, depth + 1);
    }
    node.inputs = inputs;
    return pb_node_add(graph, &node);
}

static pb_value unroll(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    (void)original;
    pb_graph *graph = rewrite->to;
    if (node->kind != PB_NODE_REDUCE || __builtin_popcount(node->axes) != 1) {
        return PB_NONE;
    }
    pb_value pairs = node->inputs[0];
    int32_t axis = __builtin_ctz(node->axes);
    if (!is_fixed_at(graph, extent_of(graph, pairs, axis), 2) ||
        !comes_from_pair(graph, pairs, 0)) {
        return PB_NONE;
    }
    pb_value first = pick(graph, pairs, axis, 0, 0);
    return pb_node_map(graph, node->op, first, pick(graph, pairs, axis, 1, 0), PB_NONE);
}

pb_graph *pb_unroll_pairs(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, unroll, NULL);
}

/* By value: whether it can be in the epilogue of a kernel that is no map. */
static bool *find_epilogues(const pb_graph *graph) {
    bool *is_epilogue = PB_NEW(graph->arena, bool, graph->nodes.count);
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        bool passes_on = node->kind == PB_NODE_MAP || (node->kind == PB_NODE_VIEW &&
                                                       pb_invert_view(graph, node, &(pb_tuple){0}));
        is_epilogue[value] = node->kind >= PB_NODE_REDUCE && node->kind <= PB_NODE_CONTRACT;
        for (int32_t i = 0; passes_on && i < node->input_count; i++) {
            is_epilogue[value] |= is_epilogue[node->inputs[i]];
        }
    }
    return is_epilogue;
}

static pb_value choose_part(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    pb_graph *graph = rewrite->to;
    int32_t last = node->shape.rank - 1;
    if (node->kind != PB_NODE_CONCAT || !pb_type_is(node->type, PB_FLOAT) ||
        rewrite->is_constant[original] || node->input_count != 2 || node->axis != last ||
        !is_fixed_at(graph, node->shape.at[last], 2) ||
        !is_fixed_at(graph, extent_of(graph, node->inputs[0], last), 1)) {
        return PB_NONE;
    }
    rewrite->state = rewrite->state ? rewrite->state : find_epilogues(rewrite->from);
    const bool *is_epilogue = rewrite->state;
    const pb_value *parts = pb_node_at(rewrite->from, original)->inputs;
    if (is_epilogue[parts[0]] || is_epilogue[parts[1]]) {
        return PB_NONE;
    }
    pb_value is_first = is_zero(graph, positions(graph, node->shape, last));
    return choose(graph, is_first, node->inputs[0], node->inputs[1]);
}

pb_graph *pb_interleave_pairs(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, choose_part, NULL);
}
