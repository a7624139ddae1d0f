/* What memory planning reads: an entry point's steps, once its kernels are emitted. */
#ifndef PB_MEMORY_STEPS_H
#define PB_MEMORY_STEPS_H

#include "plan/schedule.h"

typedef struct pb_touch {
    pb_storage storage;
    bool writes;
} pb_touch;

/* A pb_step, as far as memory goes. */
typedef struct pb_memory_step {
    pb_step_kind kind;
    const char *label;
    int32_t lengths[2]; /* of a branch's blocks, or of a loop's body */
    PB_VECTOR(pb_touch) touches;
} pb_memory_step;

typedef struct pb_memory_steps {
    const pb_memory_step *items;
    int32_t count;
} pb_memory_steps;

#endif
