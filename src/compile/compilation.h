/* The state of one pb_compile call, and the steps that work on it. compile.c gives their order. */
#ifndef PB_COMPILE_COMPILATION_H
#define PB_COMPILE_COMPILATION_H

#include "codegen/backend.h"
#include "codegen/generate.h"
#include "memory/memory.h"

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

/* A weight, or a table of literals that a recipe uses. */
typedef struct pb_prepared_weight {
    const pb_node *leaf;
    int32_t constant; /* that holds it as it stands, or -1 */
} pb_prepared_weight;

/* What recipes.c gathers from every target, and preparer.c then compiles and runs. */
typedef struct pb_preparation {
    pb_graph *graph; /* the preparer's */
    PB_VECTOR(pb_prepared_weight) weights;
    pb_map entry_numbers, weight_numbers, recipe_numbers;
} pb_preparation;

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
    pb_preparation preparation;
    pb_weight_mode weight_mode;
    const char *weights_path;   /* where to save them, or NULL */
    struct pb_library *library; /* or NULL */
    pb_file_set files;          /* that it reads and writes */
    pb_mappings mappings;       /* the graph's */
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

/* Compiles a graph into compilation->program. The arena holds the reference to that. Unless the
 * compilation is the outermost, the graph is taken as it stands, and must use its `indices`. */
void pb_compile_for(pb_compilation *compilation, const pb_graph *graph, pb_target_vector targets);

/* ---- Options ---- */

pb_target_vector pb_targets_from_options(pb_arena *arena, const pb_options *options);

/* Pairs outputs with the inputs that they update, as the option "in_place" says. */
void pb_mark_updates(pb_graph *graph, const pb_options *options);

/* The option "keep", for graph->kept. A pattern that matches no layer is an error. */
const char *const *pb_kept_layers(pb_graph *graph, const pb_options *options);

/* ---- The graph ---- */

/* The passes that are the same for every target. The result uses compilation->indices. */
const pb_graph *pb_run_passes(pb_compilation *compilation, const pb_graph *input);

/* The option "tune": times each plan's best few candidates, remembers the winners in the kernel
 * cache, and gives each target its `tuning`. Every target's device must be present. */
void pb_tune(pb_compilation *compilation, const pb_graph *graph, pb_target_vector targets);

/* A tensor as the program's callers see it. It starts as no constant. */
pb_port pb_port_of(pb_compilation *compilation, const char *name, const pb_node *node);

/* Gives the program the graph's symbols, entry points and variables. */
void pb_declare_interface(pb_compilation *compilation, const pb_graph *graph);

/* ---- A target's code ---- */

/* What each draft reads and writes, for planning memory. */
pb_memory_steps pb_memory_steps_of(const pb_schedule *schedule, pb_drafts drafts);

/* Adds the routine to the target's code. Every storage becomes an address. */
void pb_assemble_routine(pb_compilation *compilation, pb_target_build *build, pb_schedule *schedule,
                         pb_drafts drafts, const pb_memory_plan *memory);

/* Compiles build->emitted's kernels, and adds them to build->code. */
void pb_build_machine_code(pb_compilation *compilation, pb_target_build *build);

/* ---- Index expressions as slots of the program's formula table, which a run evaluates ---- */

pb_slot pb_slot_of(pb_compilation *compilation, pb_index index);
pb_slot pb_slot_combine(pb_compilation *compilation, pb_formula_kind kind, pb_slot a, pb_slot b);
pb_slot pb_slot_constant(pb_compilation *compilation, int64_t value);

/* ---- Constants ----
 *
 * Weights, and all that is computed from them alone. recipes.c plans how each is made, target by
 * target, and then preparer.c makes them all. */

/* The data of a leaf, with its size; for another node of static shape, just the size. */
pb_bytes pb_node_bytes(const pb_compilation *compilation, const pb_node *node);

/* The number of the program's constant with these bytes, which are copied if they are new. */
int32_t pb_add_constant(pb_compilation *compilation, pb_bytes contents);

/* Plans the making of the pending constants, and points the target's steps at them. */
void pb_prepare_constants(pb_compilation *compilation, pb_target_build *build);

pb_weight_mode pb_weight_mode_from_options(const pb_compilation *compilation);

/* Whether the weights are to be saved or replaced. */
bool pb_weights_go_by_name(const pb_compilation *compilation);

/* If they are, gives the program the digests of the values that it has built in. */
void pb_declare_folded(pb_compilation *compilation, const pb_graph *graph);

/* Makes the constants of all targets. */
void pb_finish_constants(pb_compilation *compilation, pb_target_vector targets);

#endif
