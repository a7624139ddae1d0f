/* What the op resize shares: how it reads its scales, and its filters. */
#ifndef PB_OPS_NN_RESIZE_H
#define PB_OPS_NN_RESIZE_H

#include "graph/graph.h"

typedef struct pb_fraction {
    int64_t over, under;
} pb_fraction;

/* The first convergent of the continued fraction that rounds to the same f32: 7/10 for 0.7f, which
 * is what the model's author meant. */
pb_fraction pb_scale_fraction(pb_graph *graph, double scale);

/* A sample's weight, given its signed distance in samples. With a reach of 1 sample to either side,
 * that is a triangle; with 2, it is Keys's cubic, with the slope `a` at 1. */
pb_value pb_filter_weight(pb_graph *graph, pb_value distance, int32_t reach, double a);

#endif
