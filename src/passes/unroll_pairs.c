/* A reduction over two elements that were just put side by side, such as the squares of a complex
 * number's parts, is one operation on the two. As that, it fuses into whatever computes them. */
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
