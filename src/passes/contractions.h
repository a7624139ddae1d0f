/* The axes and the terms of a contraction, for the passes. Side 0 is its left operand. */
#ifndef PB_PASSES_CONTRACTIONS_H
#define PB_PASSES_CONTRACTIONS_H

#include "graph/shorthand.h"

/* How many points each sort of axis has in all. */
typedef struct contraction_sizes {
    pb_index batch, rows, sums, columns;
} contraction_sizes;

static inline contraction_sizes sizes_of(const pb_graph *graph, const pb_node *node) {
    int32_t batch = node->contraction.batch;
    int32_t outer = batch + node->contraction.rows;
    pb_tuple left = shape_of(graph, node->inputs[0]);
    return (contraction_sizes){
        volume(graph, part(left, 0, batch)), volume(graph, part(left, batch, outer)),
        volume(graph, rest(left, outer)), volume(graph, rest(node->shape, outer))};
}

/* Of an operand, a bit for each. */
static inline uint32_t summed_axes(pb_contraction axes, int32_t side) {
    return axes_between(0, axes.sums) << (side == 0 ? axes.batch + axes.rows : axes.batch);
}

/* Whether an operand is a view with a subscript that mixes a sum with a row or a column, as a
 * sliding window's does. */
static inline bool is_windowed(pb_graph *graph, const pb_node *contraction, int32_t side) {
    const pb_node *node = pb_node_at(graph, contraction->inputs[side]);
    uint32_t sums = summed_axes(contraction->contraction, side);
    for (int32_t axis = 0; axis < node->subscripts.rank; axis++) {
        uint32_t used = pb_axes_used(graph->indices, &node->shape, &node->subscripts.at[axis], 1);
        if (used & sums && (used & ~sums) >> contraction->contraction.batch) {
            return true;
        }
    }
    return false;
}

/* The products of a contraction's operands, in its accumulator's type. `element` is a point of the
 * result, and `sums` one of the summed axes, both in the coordinates of `shape`. */
static inline pb_value contraction_terms(pb_graph *graph, const pb_node *node, pb_tuple shape,
                                         pb_tuple element, pb_tuple sums) {
    pb_contraction axes = node->contraction;
    int32_t outer = axes.batch + axes.rows;
    pb_tuple points[] = {spliced(graph, element, outer, element.rank, sums),
                         spliced(graph, element, axes.batch, outer, sums)};
    pb_value factors[2];
    for (int32_t side = 0; side < 2; side++) {
        factors[side] = cast(graph, view(graph, node->inputs[side], shape, points[side]),
                             pb_type_widened(node->type));
    }
    return pb_node_map(graph, PB_MUL, factors[0], factors[1], PB_NONE);
}

#endif
