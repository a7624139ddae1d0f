/* Memory planning: which temporaries share the workspace, and so which steps wait for which. */
#ifndef PB_MEMORY_MEMORY_H
#define PB_MEMORY_MEMORY_H

#include "plan/schedule.h"

typedef PB_VECTOR(int32_t) pb_numbers;

/* ---- What it reads: an entry point's steps, once its kernels are emitted ---- */

typedef struct pb_touch {
    pb_storage storage;
    bool writes;
} pb_touch;

/* A pb_step, as far as memory goes. */
typedef struct pb_memory_step {
    pb_step_kind kind;
    int32_t lengths[2]; /* of a branch's blocks, or of a loop's body */
    PB_VECTOR(pb_touch) touches;
    pb_index symbol; /* that a read sets */
} pb_memory_step;

typedef PB_VECTOR(pb_memory_step) pb_memory_steps;

/* ---- Where each temporary lies in the workspace, the one block that a run needs ---- */

enum {
    PB_WORKSPACE_ALIGNMENT = 256, /* a whole number of cache lines or sectors on every device */
    PB_SIZED_AT_START = -1,
};

/* A temporary in the workspace. It starts where the last of those below it ends, which keeps the
 * plan right at every size of the dimensions. One whose size is read from data lies above all whose
 * sizes are known sooner, so that reading it moves nothing that is in use. */
typedef struct pb_allocation {
    pb_storage storage;
    int32_t first_step, last_step;
    pb_index bytes;
    int32_t sized_at; /* the step that reads the last size in `bytes`, or PB_SIZED_AT_START */
    int64_t typical_offset, typical_bytes;
    pb_numbers below;  /* earlier allocations */
    bool is_exclusive; /* no other ever shares its memory */
} pb_allocation;

typedef struct pb_workspace {
    PB_VECTOR(pb_allocation) allocations; /* from the bottom up */
    int32_t *allocation_of;               /* by storage: its place in that list, or -1 */
    bool is_static;                       /* no size depends on a dimension */
} pb_workspace;

/* The steps name the schedule's storages. The result is verified. */
pb_workspace pb_plan_workspace(const pb_schedule *schedule, pb_memory_steps steps);

/* Checks that no two temporaries share memory while both are needed, with the dimensions at their
 * minimum and typical sizes. */
void pb_verify_workspace(const pb_schedule *schedule, const pb_workspace *workspace);

/* ---- Which steps wait for which, so that a GPU can run the others side by side ---- */

/* By step: its pb_step.after. Reusing memory makes a step wait, as using a result does. */
const pb_numbers *pb_find_dependencies(const pb_schedule *schedule, pb_memory_steps steps,
                                       const pb_workspace *workspace);

typedef struct pb_memory_plan {
    pb_workspace workspace;
    const pb_numbers *dependencies; /* by step */
} pb_memory_plan;

#endif
