/* Layout: how the values of a graph lie in one target's memory. The pipeline calls these in order:
 * rewrites of the graph, and then an analysis of the result. */
#ifndef PB_LAYOUT_LAYOUT_H
#define PB_LAYOUT_LAYOUT_H

#include "plan/target.h"

/* ---- When a value is computed, which decides whether it takes memory at all ---- */

typedef enum pb_compute_time {
    PB_GENERATED, /* from coordinates and scalars, so cheaply that it is never stored */
    PB_PREPARED,  /* from weights alone, before any run; or a view of such a value */
    PB_RUN_TIME,
} pb_compute_time;

/* By value. */
pb_compute_time *pb_find_compute_times(const pb_graph *graph, const pb_target *target);

/* Whether a back end may pack this operand of a contraction ahead of time. */
bool pb_is_packable(const pb_graph *graph, const pb_compute_time *compute_times, pb_value operand);

/* ---- The order of a value's axes in memory, should it be stored ---- */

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

/* Whether a node is a view that only rearranges its source: a reshape, a transpose or a chain of
 * them. If so, gives the view's point in the source's coordinates. */
bool pb_invert_view(const pb_graph *graph, const pb_node *view, pb_tuple *inverse);

/* The distance in memory that `steps` steps along one axis of a view cover, from its origin. */
double pb_view_distance(const pb_graph *graph, const pb_layout *layouts, const pb_node *view,
                        int32_t axis, int64_t steps);

/* ---- The types in which values are stored and multiplied ---- */

/* By value. */
pb_type *pb_choose_storage_types(const pb_graph *graph, const pb_compute_time *compute_times,
                                 const pb_target *target);

/* The type in which a contraction multiplies one of its operands. */
pb_type pb_operand_type(const pb_graph *graph, const pb_target *target, const pb_node *contraction,
                        int32_t side);

/* ---- The steps ---- */

/* The graph, with contractions in the formats that the target takes. */
pb_graph *pb_choose_formats(const pb_graph *graph, const pb_target *target);

/* The graph, with loops that also carry, in its narrow type, what their contractions narrow. */
pb_graph *pb_carry_operands(const pb_graph *graph, const pb_target *target);

/* The graph, with each convolution of a doubled image as one for each phase of the result. */
pb_graph *pb_split_upsampled_windows(const pb_graph *graph, const pb_target *target);

/* The graph, with long rows that are interleaved in memory summed in pieces. */
pb_graph *pb_cut_interleaved_rows(const pb_graph *graph);

/* The graph, with copies added where a contraction's operand needs another layout or type. */
pb_graph *pb_copy_operands(const pb_graph *graph, const pb_target *target);

/* By value. It says how each would be stored; fusion decides which ones are. Nodes that the graph
 * gains later are constants for kernels, and have no entries. */
typedef struct pb_layout_plan {
    const pb_compute_time *compute_times;
    const pb_layout *layouts;
    const pb_type *storage_types;
} pb_layout_plan;

static inline pb_layout_plan pb_plan_layout(const pb_graph *graph, const pb_target *target) {
    pb_layout_plan plan = {pb_find_compute_times(graph, target), pb_choose_layouts(graph)};
    plan.storage_types = pb_choose_storage_types(graph, plan.compute_times, target);
    return plan;
}

#endif
