/* Interpolation filters: a sample's weight, given its signed distance in samples. */
#ifndef PB_OPS_NN_FILTER_H
#define PB_OPS_NN_FILTER_H

#include "ops/tensor.h"

/* A triangle, which reaches 1 sample to either side. */
static inline pb_value linear_filter(pb_graph *graph, pb_value distance) {
    return maximum(graph, one_minus(graph, unary(graph, PB_ABS, distance)),
                   number(graph, distance, 0));
}

/* Keys's cubic, which reaches 2 samples, with the slope `a` at 1. Its pieces are written by their
 * roots, and so are exactly 0 at the other samples. */
static inline pb_value cubic_filter(pb_graph *graph, pb_value distance, double a) {
    pb_value d = minimum(graph, unary(graph, PB_ABS, distance), number(graph, distance, 2));
    pb_value inner = subtract(graph, times(graph, square(graph, d), a + 2), plus(graph, d, 1));
    pb_value outer = times(graph, square(graph, plus(graph, d, -2)), a);
    pb_value is_inner = less(graph, d, number(graph, d, 1));
    return multiply(graph, plus(graph, d, -1), choose(graph, is_inner, inner, outer));
}

#endif
