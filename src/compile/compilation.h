/* The state of one pb_compile call. */
#ifndef PB_COMPILE_COMPILATION_H
#define PB_COMPILE_COMPILATION_H

#include "codegen/backend.h"
#include "codegen/launch.h"

/* A constant that kernels read, until the prepare entry point has computed it. */
typedef struct pb_pending_constant {
    pb_value value;
    pb_type type;
} pb_pending_constant;

/* What the program keeps of the weights: the option "weights". */
typedef enum pb_weight_mode {
    PB_WEIGHTS_STORED,
    PB_WEIGHTS_REPLACEABLE,
    PB_WEIGHTS_EXTERNAL,
    PB_WEIGHTS_UNPACKED,
} pb_weight_mode;

typedef struct pb_compilation {
    pb_arena *arena;
    const pb_options *options;
    const char *dump_folder; /* or NULL */
    int32_t dump_count;
    const char *last_dump;

    pb_index_pool *indices;
    pb_program *program;
    pb_map formula_slots;    /* by row */
    pb_map index_slots;      /* by index expression */
    pb_map constant_numbers; /* by hash of the contents */
    struct pb_preparation *preparation;
    pb_weight_mode weight_mode;
    const char *weights_path;   /* where to save them, or NULL */
    struct pb_library *library; /* or NULL */
    pb_file_set files;          /* that it reads and writes */
    bool is_outermost;          /* it is not one of the tuner's trials, nor the preparer's */
} pb_compilation;

/* One target's part of it. Steps number their constants by place in `pending` until the end. */
typedef struct pb_target_build {
    const pb_target *target;
    pb_graph *graph;
    pb_emitted emitted;
    pb_program_target code;
    PB_VECTOR(pb_pending_constant) pending;
    pb_map pending_numbers;
} pb_target_build;

typedef PB_VECTOR(pb_target) pb_target_vector;

#endif
