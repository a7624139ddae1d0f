/* Compaction, for ops whose result's size depends on data. */
#ifndef PB_OPS_SHAPE_DATA_DEPENDENT_H
#define PB_OPS_SHAPE_DATA_DEPENDENT_H

#include "graph/graph.h"

/* The positions where a vector is true, of which there are at most `bound`. */
pb_value pb_true_positions(pb_graph *graph, pb_value mask, pb_index bound);

/* The coordinate along an axis of each of these positions in a flattened shape. */
pb_value pb_coordinate_of(pb_graph *graph, pb_value flat, pb_tuple shape, int32_t axis);

#endif
