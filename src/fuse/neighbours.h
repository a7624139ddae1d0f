/* Ways to make one plan of two that run in turn, where the first stores only what the second alone
 * loads. Each gives NULL if it does not apply. */
#ifndef PB_FUSE_NEIGHBOURS_H
#define PB_FUSE_NEIGHBOURS_H

#include "plan/schedule.h"

typedef struct pb_neighbours {
    pb_schedule *schedule;
    const pb_plan *first, *second;
    bool is_repeated; /* they are in a loop's body */
} pb_neighbours;

/* A PB_PLAN_GATES. */
const pb_plan *pb_join_as_gates(pb_neighbours pair);

/* Whether it multiplies 16-bit floats by one matrix of weights, as a linear layer does. */
bool pb_is_narrow_layer(const pb_schedule *schedule, const pb_plan *plan);

/* How many of a plan's terms load from the storage. */
int32_t pb_count_loads(pb_term_pool *terms, const pb_plan *plan, pb_storage storage);

#endif
