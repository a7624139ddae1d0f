/* Writing one kernel's source and recording its launch.
 *
 * A method's emitter names constants, arguments and hooks; the skeleton, an embedded file, does the
 * rest. The source is, in order:
 *
 *     #define KERNEL pb_kernel_<hash>       and each constant
 *     typedef int index_t;                  long long if any printed index needs it
 *     the dialect's prelude
 *     typedef struct { ... } arguments;     what the skeleton and its hooks use, and no more
 *     the hooks
 *     the skeleton, which defines KERNEL
 *
 * A line `#include "path"` in an embedded file is replaced by that embedded file, once. Storages
 * are named by order of use, so two plans that differ only in where their tensors are give the same
 * source, and compile once. Symbolic sizes are read from `const arguments *a`, which must be in
 * scope wherever the skeleton uses one.
 */
#ifndef PB_CODEGEN_KERNEL_H
#define PB_CODEGEN_KERNEL_H

#include "codegen/launch.h"

typedef struct pb_printer pb_printer;
typedef struct pb_local pb_local;

/* How one language spells hooks. Its prelude includes "codegen/kernels/scalar.h", which says what
 * else the prelude must define. */
typedef struct pb_dialect {
    const char *prelude;
    bool prefers_wide_indices; /* index_t is always 64 bits */
    bool has_few_registers;    /* so each value is stored as soon as it is computed */
    bool has_cheap_arguments;  /* one costs no more than a literal does: see sharing.h */
    bool ignores_alignment;    /* so it is always given as 1, and tells no two kernels apart */
    bool rolls_long_loops;     /* it has EACH_LANE_ROLLED(n), a loop that is not unrolled */
    bool spells_out_fma;       /* as `multiply_add(a, b, c)` on lanes of floats */

    /* Whether the prelude does an operation on all lanes at once, as `add_f32x8(a, b)` or
     * `cast_f16_f32x8(a)`; it must then have `splat_f32x8(x)` for each operand's type. Otherwise
     * the printer loops over the lanes. `type` is the last operand's. NULL for never. */
    bool (*has_vector_form)(const pb_target *target, pb_scalar_op op, pb_type type,
                            pb_type result_type, int32_t lanes);

    /* For what only this language does well, with the calls of print/printer.h. Either may be NULL.
     * The first is asked about each term that varies by lane, and gives false to leave it to the
     * printer. The second may make several of the next `count` stores at once, and gives how many.
     */
    bool (*print_lanes)(pb_printer *state, pb_term term, pb_local *result);
    int32_t (*join_stores)(pb_printer *state, const pb_store *stores, int32_t count);
} pb_dialect;

struct pb_kernel {
    const pb_plan *plan;
    pb_schedule *schedule;
    pb_arena *arena;
    pb_index_pool *indices;
    pb_term_pool *terms;
    pb_dialect dialect; /* the target's, unless the emitter changes it first */
    int64_t width;      /* on a CPU, the lanes in each of its vectors */

    /* The rest is for src/codegen alone. */
    const pb_choice *choice;
    pb_emitted *emitted;
    pb_text constants, helpers, hooks;
    pb_map helper_lines;
    pb_launch_argument_vector arguments;
    pb_map argument_places;     /* of those that the printers name, by what they stand for */
    pb_map line_buffer_offsets; /* in bytes, by storage */
    int64_t line_buffer_bytes;
    pb_map starts; /* by storage: the part of its offsets that an argument holds */
    int32_t variable_count, lane_loop_count;
    double reach; /* the largest magnitude of any index, or part of one */
};

/* Has a choice's emitter write its kernel, and records the launch after those recorded before. */
void pb_emit(pb_schedule *schedule, const pb_choice *choice, pb_emitted *emitted);

/* An emitter's last call. `tasks` is the launch's grid: a CPU's tasks, or a GPU's blocks. */
void pb_kernel_finish(pb_kernel *kernel, const char *skeleton, pb_index tasks,
                      pb_kernel_traits traits);

/* Defines `name` as the symbol of a microkernel: a function that is compiled by itself, once for
 * all the kernels that call it. Its source is the constants so far, the prelude, and the embedded
 * `file`, which defines KERNEL. Only a back end that links can have microkernels. Its parameters
 * must have the prelude's types, since each kernel of a unit declares it. */
void pb_kernel_microkernel(pb_kernel *kernel, const char *name, const char *file);

/* Each is a #define. A size may be symbolic, and then only a static one works in an #if. */
void pb_kernel_constant(pb_kernel *kernel, const char *name, int64_t value);
void pb_kernel_size(pb_kernel *kernel, const char *name, pb_index size);
void pb_kernel_real(pb_kernel *kernel, const char *name, double value); /* as an f32 */
void pb_kernel_define(pb_kernel *kernel, const char *name, const char *format, ...) PB_PRINTF(3, 4);

/* Defines ZEROES_EMPTY_ROWS and ZEROES_NAN_ROWS, for an attention plan. */
void pb_kernel_zeroed_rows(pb_kernel *kernel);

/* A number that says how the work is cut into tasks. It is a constant if the plan is of static
 * size. Otherwise it is an argument, so that variants which differ in no more share a kernel. */
void pb_kernel_grid_size(pb_kernel *kernel, const char *name, pb_index size);

/* The same, for how many of `count` items a task takes. */
void pb_kernel_task_size(pb_kernel *kernel, const char *name, int64_t size, pb_index count);

/* Makes index_t wide enough for a value that the skeleton computes for itself. */
void pb_kernel_reach(pb_kernel *kernel, pb_index value);

/* How many tiles of `size` cover `count`. The kernel's indices will reach the last tile's end. */
pb_index pb_kernel_cover(pb_kernel *kernel, pb_index count, int64_t size);

/* A typed constant as source, for a define: "bits_f32(0xff800000u)". */
const char *pb_kernel_literal(pb_kernel *kernel, pb_type type, pb_bits bits);

/* Gives the skeleton a typed pointer `a->name`. The memory plan learns of uses from these calls and
 * from hooks, so they must be complete. */
void pb_kernel_pointer(pb_kernel *kernel, const char *name, pb_storage storage, pb_use use);

/* Gives it `i64 a->name`, for a number that should not make its source differ from another's. */
void pb_kernel_integer(pb_kernel *kernel, const char *name, int64_t value);

/* Gives it `tensor_map a->name`, a type that the prelude defines, starting `offset` elements into
 * the storage. The recipe's meaning is between the back end's two sides. */
void pb_kernel_tensor_map(pb_kernel *kernel, const char *name, pb_storage storage, pb_index offset,
                          pb_use use, const pb_index *recipe, int32_t count);

/* Gives it `u32 *a->name`: `count` counters that are its own, and zero when it starts. It must
 * leave them zero. */
void pb_kernel_counters(pb_kernel *kernel, const char *name, int64_t count);

/* The room that its line buffers take. With any, `arguments` ends in two fields that are the
 * skeleton's to set: `char *line_buffers`, and the `first_column` of the strip that they hold. */
int64_t pb_kernel_line_buffer_bytes(const pb_kernel *kernel);

/* A value that the skeleton passes to a hook, which uses it wherever `term` occurs. */
typedef struct pb_hook_input {
    pb_term term;
    bool per_lane; /* LANES(type, lanes), not a single value */
} pb_hook_input;

/* A hook is printed as
 *
 *     HOOK result name(const arguments *a, index_t parameters..., inputs...)
 *
 * It evaluates its result and makes its stores. Parameters are index variables, usually of the back
 * end's making, and must be passed within their extents. `bound` says which expression of them each
 * of the plan's variables is; a plan variable may also be a parameter itself. A parameter that is
 * the constant 0 (it has extent 1) keeps its place in the list.
 *
 * With a `lane` variable, of a constant extent n, one call covers all n values of it, and the
 * result is a LANES(type, n). What does not depend on the lane is computed once, and a load or
 * store whose address is `base + lane` is one LOAD_LANES or STORE_LANES. So binding a column to
 * `8 * chunk + lane` gives a vector hook, wherever the plan's addresses allow it. */
typedef struct pb_hook {
    const char *name;
    pb_tuple parameters;
    pb_index lane; /* PB_NO_INDEX for a scalar hook; the constant 0 gives one lane */
    pb_index_vector bound, bindings;
    PB_VECTOR(pb_hook_input) inputs;
    pb_term result; /* PB_NO_TERM for void */
    pb_store_vector stores;

    /* Of a tail, whose lanes reach past the end of their axis and are bound to stop there: how far
     * each lane is before the last position. Otherwise PB_NO_INDEX. */
    pb_index tail_margin;
} pb_hook;

/* A hook may be copied by value to start another: these calls change only the one that they get. */

/* Each gives the hook a new variable, and returns it: a parameter; a parameter that is a flat
 * position in some axes, which it binds; and its lane. */
pb_index pb_hook_parameter(pb_kernel *kernel, pb_hook *hook, pb_index extent);
pb_index pb_hook_axes(pb_kernel *kernel, pb_hook *hook, const pb_axes *axes);
pb_index pb_hook_lanes(pb_kernel *kernel, pb_hook *hook, int64_t lanes);

/* Binds one variable, or all of some axes to a flat position in them, which must be in range. */
void pb_hook_bind(pb_kernel *kernel, pb_hook *hook, pb_index variable, pb_index value);
void pb_hook_bind_flat(pb_kernel *kernel, pb_hook *hook, const pb_axes *axes, pb_index position);

/* Binds all of some axes to a chunk of them, which has an element for each of the hook's lanes.
 * Those must divide the last axis. */
void pb_hook_bind_chunk(pb_kernel *kernel, pb_hook *hook, const pb_axes *axes, pb_index chunk);

/* Gives the hook lanes, and a parameter that counts such chunks, which it binds. */
void pb_hook_chunks(pb_kernel *kernel, pb_hook *hook, const pb_axes *axes, int64_t lanes);

void pb_hook_take(pb_kernel *kernel, pb_hook *hook, pb_term input, bool per_lane);

/* For an attention's stores: takes the row's greatest score, and then its total. */
void pb_hook_take_row_statistics(pb_kernel *kernel, pb_hook *hook);

/* An expression of the plan's variables, as the hook's bindings make it. */
pb_index pb_hook_apply(pb_kernel *kernel, const pb_hook *hook, pb_index index);

void pb_kernel_hook(pb_kernel *kernel, const pb_hook *hook);

/* Hooks for addresses, which use only the parameters and bindings of `hook`:
 * `HOOK index_t name(a, parameters...)` and `HOOK bool name(a, parameters...)`. */
void pb_kernel_index_hook(pb_kernel *kernel, const char *name, const pb_hook *hook, pb_index index);
void pb_kernel_guard_hook(pb_kernel *kernel, const char *name, const pb_hook *hook, pb_guard guard);

#endif
