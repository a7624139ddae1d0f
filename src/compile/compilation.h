/* The state of one pb_compile call, and the steps that compile.c runs. */
#ifndef PB_COMPILE_COMPILATION_H
#define PB_COMPILE_COMPILATION_H

#include "codegen/backend.h"
#include "codegen/launch.h"
#include "memory/workspace.h"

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

/* ---- compile.c ---- */

/* The passes that are the same for every target. The result uses compilation->indices. */
const pb_graph *pb_run_passes(pb_compilation *compilation, const pb_graph *input);

/* Compiles a simplified graph into compilation->program. The arena holds a reference to it, which
 * clearing that field takes over. */
void pb_compile_for(pb_compilation *compilation, const pb_graph *graph, pb_target_vector targets);

/* ---- targets.c ---- */

pb_target_vector pb_targets_from_options(pb_arena *arena, const pb_options *options);

/* The option "keep", for graph->kept. A pattern that matches no layer is an error. */
const char *const *pb_kept_layers(pb_graph *graph, const pb_options *options);

/* ---- formulas.c ---- */

pb_slot pb_slot_of(pb_compilation *compilation, pb_index index);
pb_slot pb_slot_combine(pb_compilation *compilation, pb_formula_kind kind, pb_slot a, pb_slot b);
pb_slot pb_slot_constant(pb_compilation *compilation, int64_t value);

/* ---- interface.c ---- */

/* Gives the program the graph's symbols, entry points and variables. */
void pb_declare_interface(pb_compilation *compilation, const pb_graph *graph);

/* ---- routine.c ---- */

/* Generates the schedule's kernels, plans its memory, and adds its routine to the target's code. */
void pb_add_routine(pb_compilation *compilation, pb_target_build *build, pb_schedule *schedule);

/* ---- recipes.c ---- */

/* The data of a leaf, with its size; for another node of static shape, just the size. */
pb_bytes pb_node_bytes(const pb_graph *graph, const pb_node *node);

/* The number of the program's constant with these bytes, which are copied if they are new. */
int32_t pb_add_constant(pb_compilation *compilation, pb_bytes contents);

/* Plans the making of the pending constants, and points the target's steps at them. */
void pb_prepare_constants(pb_compilation *compilation, pb_target_build *build);

/* ---- preparer.c ---- */

pb_weight_mode pb_weight_mode_from_options(const pb_compilation *compilation);

/* Whether the weights are to be saved or replaced. */
bool pb_weights_go_by_name(const pb_compilation *compilation);

/* If they are, gives the program the digests of the values that it has built in. */
void pb_declare_folded(pb_compilation *compilation, const pb_graph *graph);

/* Makes the constants of all targets. */
void pb_finish_constants(pb_compilation *compilation, pb_target_vector targets);

/* ---- dump.c: these do nothing without the option "dump" ---- */

void pb_dump_start(pb_compilation *compilation);
void pb_dump_graph(pb_compilation *compilation, const char *pass, const pb_graph *graph);
void pb_dump_schedule(pb_compilation *compilation, pb_schedule *schedule, int32_t entry);
void pb_dump_memory(pb_compilation *compilation, pb_schedule *schedule, const pb_memory_plan *plan,
                    int32_t entry);

/* Writes the sources if `codes` is NULL, so that they are there when one fails to compile. */
void pb_dump_kernels(pb_compilation *compilation, const pb_target_build *build,
                     const pb_bytes *codes);

#endif
