/* Building a loop in two halves, with its body made in between. */
#ifndef PB_OPS_LOOP_H
#define PB_OPS_LOOP_H

#include "graph/graph.h"

/* A new symbol for the counter of a loop with this i64 trip count. */
pb_index pb_loop_counter(pb_graph *graph, pb_value trip_count);

typedef struct pb_open_loop {
    pb_index counter;
    pb_value *carried; /* as the body sees them, and then the counter as an i64 scalar */

    int32_t count;
    int32_t block;
    pb_value trip_count;
    const pb_value *initial;
} pb_open_loop;

/* Enters the body. The first carried value is a bool scalar: whether to go on. */
pb_open_loop pb_loop_open(pb_graph *graph, pb_value trip_count, const pb_value *initial,
                          int32_t count);

/* Leaves the body, and gives the carried values after the last trip. */
const pb_value *pb_loop_close(pb_graph *graph, const pb_open_loop *loop, const pb_value *next);

#endif
