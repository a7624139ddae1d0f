/* For the passes that write a contraction out as products and sums. */
#ifndef PB_PASSES_CONTRACTIONS_H
#define PB_PASSES_CONTRACTIONS_H

#include "graph/shorthand.h"

/* Whether one subscript of a view mixes an axis of each set, as a sliding window's does. */
static inline bool is_windowed(pb_graph *graph, pb_value value, uint32_t free_axes,
                               uint32_t summed_axes) {
    const pb_node *node = pb_node_at(graph, value);
    for (int32_t axis = 0; axis < node->subscripts.rank; axis++) {
        uint32_t used = pb_axes_used(graph->indices, &node->shape, &node->subscripts.at[axis], 1);
        if (used & free_axes && used & summed_axes) {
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
