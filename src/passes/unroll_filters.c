/* Writes a small filter with one output channel as the sum of its taps: shifted views times single
 * weights. As a contraction it has nothing to reuse but its window, and would cut an image pipeline
 * in two; as elementwise work it fuses with the work around it into one stencil.
 *
 * It runs before pb_simplify_contractions, and keeps the accumulator's precision. */
#include "passes/contractions.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum {
    MOST_TAPS = 25 /* a 5x5 filter; past that, the source grows faster than the gain */
};

static pb_value unroll(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    (void)original;
    if (node->kind != PB_NODE_CONTRACT) {
        return PB_NONE;
    }
    pb_graph *graph = rewrite->to;
    pb_index_pool *indices = graph->indices;
    contraction_sizes sizes = sizes_of(graph, node);
    int64_t tap_count;
    const int64_t most_colours = 4; /* with more channels, vector lanes go along them instead */
    if (!is_fixed_at(graph, sizes.columns, 1) ||
        pb_index_at(indices, sizes.batch)->high > most_colours ||
        !pb_index_is_constant(indices, sizes.sums, &tap_count) || tap_count == 0 ||
        tap_count > MOST_TAPS || !is_windowed(graph, node, 0)) {
        return PB_NONE;
    }
    pb_tuple sums =
        rest(shape_of(graph, node->inputs[0]), node->contraction.batch + node->contraction.rows);
    pb_value sum = PB_NONE;
    for (int64_t i = 0; i < tap_count; i++) {
        pb_tuple tap = pb_unflatten(indices, fixed(graph, i), &sums);
        pb_value product =
            contraction_terms(graph, node, node->shape, coordinates(graph, node->shape), tap);
        sum = i == 0 ? product : pb_node_map(graph, PB_ADD, sum, product, PB_NONE);
    }
    return pb_node_narrow(graph, sum, node->type);
}

pb_graph *pb_unroll_filters(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, unroll, NULL);
}
