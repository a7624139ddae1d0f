/* Building loops: in two halves, with the body made in between, or from a function for a step. */
#ifndef PB_OPS_LOOP_H
#define PB_OPS_LOOP_H

#include "graph/graph.h"

/* A new symbol for the counter of a loop with this i64 trip count, whose body is the next block to
 * begin. */
pb_index pb_loop_counter(pb_graph *graph, pb_value trip_count);

/* That of a block, or PB_NO_INDEX if it is no loop's body. */
pb_index pb_block_counter(const pb_graph *graph, int32_t block);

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

/* Replaces `values` by what they are after the step with this number. */
typedef void pb_loop_step(pb_graph *graph, const void *context, pb_index number, pb_value *values);

/* Takes `count` values through a number of steps. None, or one as in streaming, makes no loop. */
void pb_repeat(pb_graph *graph, pb_index steps, pb_value *values, int32_t count, pb_loop_step *step,
               const void *context);

/* A stack that has a row for each step, with one row replaced. */
pb_value pb_with_row(pb_graph *graph, pb_value stack, pb_index place, pb_value row);

#endif
