/* What control flow, sequences and state are lowered to, beyond the views that ops are made of. */
#ifndef PB_IMPORT_ONNX_VIEWS_H
#define PB_IMPORT_ONNX_VIEWS_H

#include "ops/tensor.h"

static inline const pb_tuple *pb_shape_of(const pb_graph *graph, pb_value value) {
    return &pb_node_at(graph, value)->shape;
}

/* Cropped, or padded with zeros, at the end of each axis. A value whose shape varies crosses the
 * border of a block padded to a bound, and is cropped again on the other side. */
static inline pb_value pb_view_fit(pb_graph *graph, pb_value value, const pb_tuple *shape) {
    return pb_padded_view(graph, value, *shape, coordinates(graph, *shape), 0);
}

/* With a new first axis of extent 1. */
static inline pb_value pb_view_lift(pb_graph *graph, pb_value value) {
    return pb_stack(graph, &value, 1, 0);
}

#endif
