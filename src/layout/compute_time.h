/* When each value can be computed, which decides whether it takes memory at all. */
#ifndef PB_LAYOUT_COMPUTE_TIME_H
#define PB_LAYOUT_COMPUTE_TIME_H

#include "graph/graph.h"
#include "plan/target.h"

typedef enum pb_compute_time {
    PB_GENERATED, /* from coordinates and scalars, so cheaply that it is never stored */
    PB_PREPARED,  /* from weights alone, before any run; or a view of such a value */
    PB_RUN_TIME,
} pb_compute_time;

/* By value. */
pb_compute_time *pb_find_compute_times(const pb_graph *graph, const pb_target *target);

/* Whether a back end may pack this operand of a contraction ahead of time. */
bool pb_is_packable(const pb_graph *graph, const pb_compute_time *compute_times, pb_value operand);

#endif
