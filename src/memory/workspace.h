/* Where each temporary lies in the workspace, the one block of memory that a run needs. */
#ifndef PB_MEMORY_WORKSPACE_H
#define PB_MEMORY_WORKSPACE_H

#include "memory/steps.h"

enum {
    PB_WORKSPACE_ALIGNMENT = 256 /* a whole number of cache lines or sectors on every device */
};

/* A temporary in the workspace. It starts where the last of those below it ends, which keeps the
 * plan right at every size of the dimensions. */
typedef struct pb_allocation {
    pb_storage storage;
    int32_t first_step, last_step;
    pb_index bytes; /* in terms of dimensions alone */
    int64_t typical_offset, typical_bytes;
    PB_VECTOR(int32_t) below; /* earlier allocations */
    bool is_exclusive;        /* no other ever shares its memory */
} pb_allocation;

typedef struct pb_workspace {
    PB_VECTOR(pb_allocation) allocations; /* from the bottom up */
    int32_t *allocation_of;               /* by storage: its place in that list, or -1 */
    bool is_static;                       /* no size depends on a dimension */
} pb_workspace;

pb_workspace pb_plan_workspace(const pb_schedule *schedule, pb_memory_steps steps);

/* Checks that no two temporaries share memory while both are needed, with the dimensions at their
 * minimum and typical sizes. */
void pb_verify_workspace(const pb_schedule *schedule, const pb_workspace *workspace);

#endif
