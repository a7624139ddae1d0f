/* Selecting and emitting the kernels of one entry point. */
#ifndef PB_CODEGEN_GENERATE_H
#define PB_CODEGEN_GENERATE_H

#include "codegen/launch.h"

/* A step of the program that still names storages: one launch of an action, or another action. */
typedef struct pb_draft {
    const pb_action *action;
    pb_launch launch;
    int32_t lengths[2]; /* of its blocks, in drafts */

    /* As in a pb_step, whose decision is `launch`. */
    bool is_self_contained;
    pb_storage counter;
} pb_draft;

typedef PB_VECTOR(pb_draft) pb_drafts;

/* The kernels' sources go to `emitted`, and the temporaries that their methods need to the
 * schedule. */
pb_drafts pb_generate_kernels(pb_schedule *schedule, int32_t entry, pb_emitted *emitted);

#endif
