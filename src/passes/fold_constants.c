/* Needs nothing. Keeps every result exactly.
 *
 * A small value that known_values.h knows, without the help of a weight, becomes a literal or an
 * index. A tensor of equal elements becomes a splat, which later rules can see through. Broadcasts
 * and whatever is computed from coordinates stay as they are: they cost no memory, and their
 * structure tells fusion more than their elements would. */
#include "graph/known_values.h"
#include "graph/shorthand.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

typedef enum ancestry {
    FROM_WEIGHT = 1,
    FROM_COORDINATES = 2,
} ancestry;

static bool is_uniform(pb_type type, const void *data, int64_t count) {
    int64_t i = 1;
    while (i < count && pb_bits_load(type, data, i) == pb_bits_load(type, data, 0)) {
        i++;
    }
    return i == count;
}

static bool repeats_its_source(pb_graph *graph, const pb_node *node, int64_t count) {
    return node->kind == PB_NODE_VIEW &&
           count > pb_index_typical(graph->indices, size_of(graph, node->inputs[0]));
}

/* One expression throughout, or PB_NONE. */
static pb_value fold_to_index(pb_graph *graph, pb_value value, int64_t count) {
    const pb_node *node = pb_node_at(graph, value);
    const pb_index *indices = node->type == PB_BOOL ? NULL : pb_proved_indices(graph, value);
    if (!indices || !is_uniform(PB_I32, indices, count)) {
        return PB_NONE;
    }
    return cast(graph, pb_node_index(graph, &node->shape, indices[0]), node->type);
}

static pb_value fold(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    pb_graph *graph = rewrite->to;
    pb_bits holds = 0;
    if (node->kind == PB_NODE_CHECK && node->input_count > 0 &&
        pb_node_is_splat(graph, node->inputs[0], &holds) && holds) {
        return node->inputs[0]; /* which drops the check, as nothing uses its value */
    }
    ancestry *ancestries = rewrite->state;
    ancestry found = node->kind == PB_NODE_WEIGHT ? FROM_WEIGHT : 0;
    if (node->kind == PB_NODE_INDEX &&
        pb_index_at(graph->indices, node->expression)->has_variables) {
        found = FROM_COORDINATES;
    }
    for (int32_t i = 0; i < node->input_count; i++) {
        found |= ancestries[pb_node_at(rewrite->from, original)->inputs[i]];
    }
    ancestries[original] = found;

    int64_t count = 0;
    pb_index_is_constant(graph->indices, volume(graph, node->shape), &count);
    bool is_candidate =
        node->kind == PB_NODE_LITERAL || (pb_node_computes(node) && count <= PB_SMALL_TENSOR);
    if (!is_candidate || count == 0 || found & FROM_WEIGHT) {
        return PB_NONE;
    }
    pb_value value = pb_node_rebuild(graph, node);
    const void *data = pb_known_data(graph, value);
    if (!data) {
        return fold_to_index(graph, value, count);
    }
    if (is_uniform(node->type, data, count)) {
        ancestries[original] = 0;
        return pb_node_splat(graph, node->type, &node->shape, pb_bits_load(node->type, data, 0));
    }
    return found & FROM_COORDINATES || repeats_its_source(graph, pb_node_at(graph, value), count)
               ? value
               : pb_node_literal(graph, node->type, &node->shape, data);
}

pb_graph *pb_fold_constants(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, fold,
                            PB_NEW(graph->arena, ancestry, graph->nodes.count));
}
