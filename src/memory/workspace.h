/* The memory plan of an entry point: which temporaries share the workspace, and so which steps must
 * wait for which. */
#ifndef PB_MEMORY_WORKSPACE_H
#define PB_MEMORY_WORKSPACE_H

#include "plan/schedule.h"

enum {
    PB_WORKSPACE_ALIGNMENT = 256 /* a whole number of cache lines or sectors on every device */
};

typedef struct pb_touch {
    pb_storage storage;
    bool writes;
} pb_touch;

/* A step, as far as memory goes. */
typedef struct pb_memory_step {
    pb_step_kind kind;
    int32_t length;       /* of a loop's body */
    bool starts_sequence; /* a block ends just before it */
    PB_VECTOR(pb_touch) touches;
    PB_VECTOR(int32_t) after; /* the result: see pb_step */
} pb_memory_step;

/* A temporary in the workspace. It starts where the last of those below it ends, which keeps the
 * plan right at every size of the dimensions. */
typedef struct pb_allocation {
    pb_storage storage;
    int32_t first_step, last_step;
    pb_index bytes; /* in terms of dimensions alone */
    int64_t typical_offset, typical_bytes;
    PB_VECTOR(int32_t) below; /* earlier allocations */
    bool is_permanent;        /* no other ever takes its place */
} pb_allocation;

typedef struct pb_memory_plan {
    PB_VECTOR(pb_allocation) allocations; /* from the bottom up */
    int32_t *places;                      /* for each storage: its allocation, or -1 */
    bool is_static;
} pb_memory_plan;

pb_memory_plan pb_plan_memory(pb_schedule *schedule, const pb_memory_step *steps, int32_t count);

/* Fills in each step's `after`. Reusing memory makes a step wait, as using a result does. */
void pb_order_steps(pb_schedule *schedule, const pb_memory_plan *plan, pb_memory_step *steps,
                    int32_t count);

/* Checks that no two temporaries share memory while both are needed, with the dimensions at their
 * minimum and typical sizes. */
void pb_verify_memory(pb_schedule *schedule, const pb_memory_plan *plan);

#endif
