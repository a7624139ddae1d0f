/* The option "tune": timing each plan's best few candidates on the device, and remembering the
 * winners in the kernel cache. */
#ifndef PB_COMPILE_TUNING_H
#define PB_COMPILE_TUNING_H

#include "compile/compilation.h"

/* One plan of a target. Plans are numbered across entry points, in the order of generation. */
typedef struct pb_tuned_plan {
    int32_t rank;                        /* which of its back end's candidates to generate */
    int32_t entry, first_step, end_step; /* where its launches went, the last time */
} pb_tuned_plan;

typedef struct pb_tuning {
    pb_arena *arena;
    PB_VECTOR(pb_tuned_plan) plans;
    int32_t next; /* the plan that is generated next */
} pb_tuning;

/* Gives each target its `tuning`, if the option is set. Every target's device must be present. */
void pb_tune(pb_compilation *compilation, const pb_graph *graph, pb_target_vector targets);

#endif
