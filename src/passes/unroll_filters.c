/* Writes a small filter with one output channel as the sum of its taps: shifted views times single
 * weights. As a contraction it has nothing to reuse but its window, and would cut an image pipeline
 * in two; as elementwise work it fuses with the work around it into one stencil.
 *
 * It runs before pb_simplify_contractions, and keeps the accumulator's precision. */
#include "passes/passes.h"
#include "passes/rewrite.h"

enum {
    MOST_TAPS = 25 /* a 5x5 filter; past that, the source grows faster than the gain */
};

/* Whether a subscript of the view depends both on a summed axis and on a row. */
static bool slides(pb_index_pool *indices, const pb_node *view, pb_contraction axes) {
    pb_tuple own = pb_shape_coordinates(indices, &view->shape);
    bool found = false;
    for (int32_t i = 0; i < view->subscripts.rank; i++) {
        bool uses[2] = {false, false};
        for (int32_t axis = axes.batch; axis < own.rank; axis++) {
            uses[axis >= axes.batch + axes.rows] |=
                pb_index_uses(indices, view->subscripts.at[i], own.at[axis]);
        }
        found |= uses[0] && uses[1];
    }
    return found;
}

static pb_value tap(pb_graph *graph, const pb_node *node, const pb_tuple *position) {
    pb_index_pool *indices = graph->indices;
    pb_contraction axes = node->contraction;
    pb_tuple own = pb_shape_coordinates(indices, &node->shape);
    pb_tuple batch = pb_tuple_slice(&own, 0, axes.batch);
    pb_tuple outer = pb_tuple_slice(&own, 0, axes.batch + axes.rows);
    pb_tuple columns = pb_tuple_slice(&own, outer.rank, axes.columns);
    pb_tuple points[] = {pb_tuple_join(indices, &outer, position),
                         pb_tuple_join(indices, &batch, position)};
    points[1] = pb_tuple_join(indices, &points[1], &columns);
    pb_value factors[2];
    for (int32_t i = 0; i < 2; i++) {
        factors[i] =
            pb_node_cast(graph, pb_node_view(graph, node->inputs[i], &node->shape, &points[i]),
                         pb_type_widened(node->type));
    }
    return pb_node_map(graph, PB_MUL, factors[0], factors[1], PB_NONE);
}

static pb_value unroll(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    (void)original;
    if (node->kind != PB_NODE_CONTRACT) {
        return PB_NONE;
    }
    pb_graph *graph = rewrite->to;
    pb_index_pool *indices = graph->indices;
    pb_contraction axes = node->contraction;
    const pb_node *window = pb_node_at(graph, node->inputs[0]);
    pb_tuple batch = pb_tuple_slice(&node->shape, 0, axes.batch);
    pb_tuple columns = pb_tuple_slice(&node->shape, axes.batch + axes.rows, axes.columns);
    pb_tuple sums = pb_tuple_slice(&window->shape, axes.batch + axes.rows, axes.sums);
    int64_t tap_count;
    const int64_t most_colours = 4; /* with more channels, vector lanes go along them instead */
    if (!pb_index_equals(indices, pb_shape_size(indices, &columns), 1) ||
        pb_index_at(indices, pb_shape_size(indices, &batch))->high > most_colours ||
        !pb_index_is_constant(indices, pb_shape_size(indices, &sums), &tap_count) ||
        tap_count == 0 || tap_count > MOST_TAPS || !slides(indices, window, axes)) {
        return PB_NONE;
    }
    pb_value sum = PB_NONE;
    for (int64_t i = 0; i < tap_count; i++) {
        pb_tuple position = pb_unflatten(indices, pb_index_constant(indices, i), &sums);
        pb_value product = tap(graph, node, &position);
        sum = i == 0 ? product : pb_node_map(graph, PB_ADD, sum, product, PB_NONE);
    }
    return pb_node_narrow(graph, sum, node->type);
}

pb_graph *pb_unroll_filters(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, unroll, NULL);
}
