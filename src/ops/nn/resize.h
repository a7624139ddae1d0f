/* How the op resize reads its scales. */
#ifndef PB_OPS_NN_RESIZE_H
#define PB_OPS_NN_RESIZE_H

#include "graph/graph.h"

typedef struct pb_fraction {
    int64_t over, under;
} pb_fraction;

/* The first convergent of the continued fraction that rounds to the same f32: 7/10 for 0.7f, which
 * is what the model's author meant. */
pb_fraction pb_scale_fraction(pb_graph *graph, double scale);

#endif
