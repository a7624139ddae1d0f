/* Layout: how the values of a graph lie in one target's memory. The pipeline calls these in order:
 * two rewrites of the graph, and then an analysis of the result. */
#ifndef PB_LAYOUT_LAYOUT_H
#define PB_LAYOUT_LAYOUT_H

#include "layout/axis_order.h"
#include "layout/compute_time.h"
#include "layout/precision.h"

/* The graph, with contractions in the formats that the target takes. */
pb_graph *pb_choose_formats(const pb_graph *graph, const pb_target *target);

/* The graph, with copies added where a contraction's operand needs another layout or type. */
pb_graph *pb_copy_operands(const pb_graph *graph, const pb_target *target);

/* By value. It says how each would be stored; fusion decides which ones are. Nodes that the graph
 * gains later are constants for kernels, and have no entries. */
typedef struct pb_layout_plan {
    const pb_compute_time *compute_times;
    const pb_layout *layouts;
    const pb_type *storage_types;
} pb_layout_plan;

pb_layout_plan pb_plan_layout(const pb_graph *graph, const pb_target *target);

#endif
