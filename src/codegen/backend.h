/* What the compiler asks of a back end's compile side. */
#ifndef PB_CODEGEN_BACKEND_H
#define PB_CODEGEN_BACKEND_H

#include "base/options.h"
#include "codegen/kernel.h"

enum {
    PB_MOST_VARIANTS = 4,
    PB_NO_FAMILY = -1,
};

/* In each kernel's source, before and after its prelude. */
#define PB_PRELUDE_MARK "\n/* ---- The prelude ---- */\n"
#define PB_HOOKS_MARK "\n/* ---- The hooks ---- */\n"

/* A translation unit: what one run of the target's compiler gets. */
typedef struct pb_unit {
    PB_VECTOR(const char *) sources; /* of kernels */
    const char *text;
} pb_unit;

typedef struct pb_backend {
    const char *name; /* "cpu", "cuda" */

    /* Completes a target that has its back end and precision, giving it its machine, its selectors
     * and its dialect. `architecture` is NULL for this machine's own. It fails, naming the way out,
     * for an unknown one or a missing compiler. */
    void (*describe)(pb_arena *arena, const char *architecture, const pb_options *options,
                     pb_target *target);

    /* The architectures that the target "portable" stands for, and then NULL. It fails with
     * PB_UNAVAILABLE if the compiler is missing. */
    const char *const *(*list_portable)(pb_arena *arena);

    /* A plan of symbolic size is also generated for these multiples of its typical work. On each
     * side the nearer ones come first. */
    double variant_scales[PB_MOST_VARIANTS];

    /* A large layer that has few rows only streams its weights, and loses much to each empty or
     * second row of tiles. So it is also generated for these numbers of rows, the greatest first.
     */
    int64_t streaming_rows[PB_MOST_VARIANTS];

    /* Unless it is 0, one tiling suits all sizes on each side of this one. A variant is then made
     * only if it has another method, or takes a side of a product across this size. */
    int64_t thin_size;

    /* A plan that takes less of its block's time than this, at some sizes, gets no variant for
     * them. */
    double least_share;

    /* Whether a plan's kernels are better for assuming that sizes are usual. NULL if all are. */
    bool (*gains_from_usual_sizes)(pb_schedule *schedule, const pb_plan *plan);

    /* A back end that links may have these two. The first numbers the families of kernels that can
     * share a unit; one of PB_NO_FAMILY is compiled as it is. The second gives units of one family
     * their texts. */
    const int32_t *(*find_families)(pb_arena *arena, const char *const *sources, int32_t count);
    void (*write_units)(pb_arena *arena, const pb_target *target, pb_unit *const *units,
                        int32_t count);

    /* Turns a unit's text into machine code, from malloc. It is called on several
     * threads at once, so it must not use an arena that it does not own. */
    pb_error *(*compile)(const pb_target *target, const char *source, pb_buffer *code);

    /* Joins all kernels' machine code into one module, from malloc. Some codes may be empty. NULL
     * where each is a module. */
    pb_error *(*link)(const pb_target *target, const pb_bytes *codes, int32_t count,
                      pb_buffer *module);

    const char *source_suffix; /* for dumps: ".c" */
    const char *code_suffix;   /* ".o" */
} pb_backend;

extern const pb_backend pb_cpu_backend;
extern const pb_backend pb_cuda_backend;
extern const pb_backend pb_hip_backend;

#endif
