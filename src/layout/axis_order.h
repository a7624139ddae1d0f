/* The order of each value's axes in memory, should it be stored. */
#ifndef PB_LAYOUT_AXIS_ORDER_H
#define PB_LAYOUT_AXIS_ORDER_H

#include "graph/graph.h"

/* For each axis, the mean distance between neighbours in elements, at the typical sizes. It is 0
 * along a broadcast. */
typedef struct pb_layout {
    double strides[PB_MAX_RANK];
} pb_layout;

/* By value. */
pb_layout *pb_choose_layouts(const pb_graph *graph);

/* The axes from the outermost in memory to the innermost. */
void pb_layout_order(const pb_graph *graph, const pb_tuple *shape, const pb_layout *layout,
                     int32_t order[PB_MAX_RANK]);

/* The offset of each element, in the shape's own coordinates, when stored densely in that order. */
pb_index pb_layout_offset(const pb_graph *graph, const pb_tuple *shape, const pb_layout *layout);

/* The distance in memory that `steps` steps along one axis of a view cover, from its origin. */
double pb_view_distance(const pb_graph *graph, const pb_layout *layouts, const pb_node *view,
                        int32_t axis, int64_t steps);

#endif
