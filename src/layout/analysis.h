/* What scheduling wants to know about each value of a graph. Each result is indexed by value. */
#ifndef PB_LAYOUT_ANALYSIS_H
#define PB_LAYOUT_ANALYSIS_H

#include "graph/graph.h"
#include "plan/target.h"

/* The first value under a chain of views. */
pb_value pb_under_views(const pb_graph *graph, pb_value value);

/* The number of elements at the typical sizes. */
double pb_typical_size(const pb_graph *graph, const pb_tuple *shape);
double pb_value_size(const pb_graph *graph, pb_value value);

/* ---- When a value can be computed (dependence.c) ---- */

typedef enum pb_compute_time {
    PB_GENERATED, /* from coordinates and scalars, so cheaply that it is never stored */
    PB_PREPARED,  /* from weights alone, before any run; or a view of such a value */
    PB_RUN_TIME,
} pb_compute_time;

pb_compute_time *pb_find_compute_times(const pb_graph *graph, const pb_target *target);

/* Whether the node's own shape or expressions do. */
bool pb_uses_symbols(const pb_graph *graph, const pb_node *node);

/* Whether a back end may pack this operand of a contraction ahead of time. */
bool pb_is_packable(const pb_graph *graph, const pb_compute_time *compute_times, pb_value operand);

/* ---- How it would lie in memory (layout.c) ---- */

/* For each axis, the mean distance between neighbours in elements, at the typical sizes. It is 0
 * along a broadcast. */
typedef struct pb_layout {
    double strides[PB_MAX_RANK];
} pb_layout;

pb_layout *pb_choose_layouts(const pb_graph *graph);

/* The axes from the outermost in memory to the innermost. */
void pb_layout_order(const pb_graph *graph, const pb_tuple *shape, const pb_layout *layout,
                     int32_t order[PB_MAX_RANK]);

/* The offset of each element, in the shape's own coordinates, when stored densely in that order. */
pb_index pb_layout_offset(const pb_graph *graph, const pb_tuple *shape, const pb_layout *layout);

/* The distance in memory that `steps` steps along one axis of a view cover, from its origin. */
double pb_view_distance(const pb_graph *graph, const pb_layout *layouts, const pb_node *view,
                        int32_t axis, int64_t steps);

/* ---- In which type it would be stored (precision.c) ---- */

pb_type *pb_choose_storage_types(const pb_graph *graph, const pb_compute_time *compute_times,
                                 const pb_target *target);

/* The type in which a contraction multiplies one of its operands. */
pb_type pb_operand_type(const pb_graph *graph, const pb_target *target, const pb_node *contraction,
                        int32_t side);

#endif
