/* All that the scheduler knows about the machine it schedules for. */
#ifndef PB_PLAN_TARGET_H
#define PB_PLAN_TARGET_H

#include "graph/graph.h"

typedef struct pb_target {
    const struct pb_backend *backend;
    const struct pb_selector *selectors; /* that choose how plans run, up to an empty one */
    const struct pb_dialect *dialect;    /* in which its kernels are written */
    struct pb_tuning *tuning;            /* NULL unless it is tuned */
    const struct pb_method *decision;    /* as codegen/control.h has it; NULL if the host decides */
    const void *details;                 /* the back end's own */

    const char *name;         /* "cuda:sm_90", never the bare "cuda" */
    const char *architecture; /* "sm_90" */
    const char *toolchain;    /* the compiler and its version, for people */
    const char *cache_key;    /* everything besides the source that machine code depends on */
    int32_t minimum_driver;

    /* What f32 contraction operands and stored activations are narrowed to; PB_F32 for nothing. */
    pb_type precision;
    bool narrows_only_weights; /* since it could only widen activations again */
    bool allows_tf32, allows_f16_sums;

    /* What its products take. With an integer format they multiply that by i8, and sum in i32. */
    pb_number_format formats;
    int32_t panel_columns; /* as in layout/panels.h; 0 for the strips of layout/strips.h */

    bool is_preparing; /* this compiles the prepare entry point, so nothing can be left to it */

    /* In simple scalar instructions: moving one byte to or from main memory, and a launch. */
    double byte_cost;
    double launch_cost;
    int64_t cached_bytes; /* a tensor up to this size stays in a cache between kernels */

    int64_t filling_threads;     /* how many keep a GPU busy; 0 for a CPU */
    int64_t longest_stencil_run; /* of neighbouring rows that one point of a stencil may take */
    int64_t longest_gather_run;  /* the same for gathers that share their subscripts */
    int64_t line_buffer_width;   /* elements in each line; 0 for no line buffers */
    int64_t fourier_bytes;       /* of the longest transform that one kernel takes */

    bool joins_neighbours; /* it has methods for PB_PLAN_GATES, and for prologues */

    /* Its planar kernel takes such convolutions of floats, and reads their input in any layout. */
    int64_t most_planar_outputs, fewest_planar_groups;

    /* Up to how many rows, those of the batch included, a PB_PLAN_RECURRENCE is faster than a
     * launch for each step. NULL for never. */
    int64_t (*most_recurrent_rows)(const struct pb_target *target, pb_type type, int64_t gates,
                                   int64_t units);

    /* Whether the back end has an attention skeleton for these operands. NULL for never. */
    bool (*fuses_attention)(const struct pb_target *target, pb_type type, int64_t depth,
                            int64_t value_depth);
} pb_target;

static inline bool pb_suits_planar(const pb_target *target, double groups, double outputs) {
    return outputs <= (double)target->most_planar_outputs &&
           groups >= (double)target->fewest_planar_groups;
}

static inline bool pb_target_takes(const pb_target *target, pb_number_format any_of) {
    return (target->formats & any_of) != 0;
}

#endif
