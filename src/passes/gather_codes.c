/* Needs nothing. Keeps results exactly.
 *
 * A look-up in a table that is computed from quantised weights becomes a look-up of their codes,
 * scales and zero points, and then that arithmetic on the rows that it found. So the table is never
 * expanded, whatever else reads it. One that is multiplied too is left for fusion, which has the
 * look-up read the product's packed copy. */
#include "graph/shorthand.h"
#include "passes/passes.h"
#include "passes/quantized.h"
#include "passes/quantized_matrix.h"
#include "passes/rewrite.h"

enum {
    MOST_STEPS = 12 /* from the bytes: to unpack and decode a scale, then a weight, and narrow it */
};

static bool comes_from_codes(const pb_graph *graph, pb_value value, int32_t steps) {
    const pb_node *node = pb_node_at(graph, pb_under_views(graph, value));
    bool found = node->kind == PB_NODE_WEIGHT && (node->type == PB_U8 || node->type == PB_I8);
    for (int32_t i = 0; node->kind == PB_NODE_MAP && steps > 0 && i < node->input_count; i++) {
        found = found || comes_from_codes(graph, node->inputs[i], steps - 1);
    }
    return found;
}

/* What `gather` would give of `table`. */
static pb_value look_up(pb_graph *graph, const pb_node *gather, pb_value table) {
    pb_bits bits;
    if (pb_node_is_splat(graph, table, &bits)) {
        return pb_node_splat(graph, type_of(graph, table), &gather->shape, bits);
    }
    pb_viewed_map top = pb_map_under(graph, table);
    if (top.op == PB_COPY || !comes_from_codes(graph, table, MOST_STEPS)) {
        return pb_node_gather(graph, table, gather->inputs + 1, gather->input_count - 1);
    }
    pb_node map = *pb_node_at(graph, pb_under_views(graph, table));
    for (int32_t i = 0; i < map.input_count; i++) {
        top.operands[i] = look_up(graph, gather, top.operands[i]);
    }
    map.inputs = top.operands;
    map.shape = gather->shape;
    return pb_node_add(graph, &map);
}

static bool is_multiplied(const pb_graph *graph, pb_value table) {
    bool found = false;
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        found |= node->kind == PB_NODE_CONTRACT &&
                 pb_under_views(graph, node->inputs[1]) == pb_under_views(graph, table);
    }
    return found;
}

static pb_value gather_codes(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    pb_graph *graph = rewrite->to;
    bool gains = node->kind == PB_NODE_GATHER &&
                 comes_from_codes(graph, node->inputs[0], MOST_STEPS) &&
                 pb_typical_size(graph, &node->shape) < pb_value_size(graph, node->inputs[0]);
    bool is_shared = gains &&
                     is_multiplied(rewrite->from, pb_node_at(rewrite->from, original)->inputs[0]) &&
                     pb_find_dequantization(graph, node, &(pb_dequantization){0});
    return gains && !is_shared ? look_up(graph, node, node->inputs[0]) : PB_NONE;
}

pb_graph *pb_gather_codes(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, gather_codes, NULL);
}
