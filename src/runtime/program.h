/* A compiled program, as the compiler builds it, the serialiser stores it and a context runs it.
 *
 * All of it lives in its own arena. Every size is a slot of its formula table, so static and
 * symbolic shapes take one path. */
#ifndef PB_RUNTIME_PROGRAM_H
#define PB_RUNTIME_PROGRAM_H

#include "base/metadata.h"
#include "base/type.h"
#include "index/formula.h"
#include "platform/file_set.h"
#include "serialize/safetensors.h"

typedef struct pb_program_symbol {
    const char *name;
    bool is_dimension; /* set by inputs' shapes; otherwise by a read or loop step */
    int64_t minimum, typical, maximum;
    bool is_capacity; /* a dimension that no input has: the context sets it, and reads raise it */
} pb_program_symbol;

typedef struct pb_port {
    const char *name;
    pb_type type;
    int32_t rank;
    pb_slot shape[PB_MAX_RANK];
    pb_slot bounds[PB_MAX_RANK]; /* the shape at its largest, in terms of dimensions alone */
    int32_t initial; /* of a variable or weight: the constant with its elements, or -1 */
} pb_port;

typedef PB_VECTOR(pb_port) pb_port_vector;

/* An output that starts a run as a copy of an input. Steps use it in the input's place. */
typedef struct pb_update {
    int32_t input, output;
} pb_update;

typedef struct pb_signature {
    const char *name;
    pb_port_vector inputs;
    pb_port_vector outputs;
    PB_VECTOR(pb_update) updates;
} pb_signature;

/* Kernels may assume that every region starts at a multiple of this; a context copies a caller's
 * tensor that does not. A CPU kernel assumes only the alignment of its elements. */
enum {
    PB_DEVICE_ALIGNMENT = 16
};

typedef enum pb_region {
    PB_REGION_INPUT,
    PB_REGION_OUTPUT,
    PB_REGION_VARIABLE,
    PB_REGION_CONSTANT,
    PB_REGION_WORKSPACE,
    /* An int32 that is 0 until a kernel stores a fault's number, plus 1, in it. */
    PB_REGION_STATUS,
    /* Per-context counters, which are zero between launches: a kernel puts back what it changes. */
    PB_REGION_COUNTERS,
} pb_region;

typedef struct pb_place {
    pb_region region;
    int32_t number; /* which input, output, variable or constant */
    pb_slot offset; /* in bytes */
} pb_place;

/* A kernel takes one struct, whose fields are its arguments in order. */
typedef enum pb_argument_kind {
    PB_ARGUMENT_POINTER,    /* 8 bytes: the address of `place` */
    PB_ARGUMENT_INTEGER,    /* 8 bytes: the value of slots[0] */
    PB_ARGUMENT_TENSOR_MAP, /* 128 bytes, aligned to 64: the back end's recipe `slots`, on `place`
                             */
} pb_argument_kind;

typedef struct pb_argument {
    pb_argument_kind kind;
    pb_place place;
    PB_VECTOR(pb_slot) slots;
} pb_argument;

/* What is fixed about a kernel's launches. */
typedef struct pb_kernel_traits {
    int32_t threads;       /* GPU: in a block, which is one-dimensional */
    int32_t cluster;       /* GPU: blocks in a cluster, along x; 0 for none */
    int64_t scratch_bytes; /* GPU: dynamic shared memory. CPU: for each thread, aligned to 64 */
    bool starts_early;     /* GPU: it may start before its predecessors end, and waits for them */
} pb_kernel_traits;

/* On a CPU: void symbol(const void *arguments, int64_t first_task, int64_t end_task,
 * void *scratch). It never waits for another thread. */
typedef struct pb_program_kernel {
    const char *symbol;
    int32_t module;
    pb_kernel_traits traits;
} pb_program_kernel;

typedef struct pb_launch_step {
    int32_t kernel;
    pb_slot grid[3]; /* a CPU has grid[0] tasks. A launch with an empty grid is skipped */
    PB_VECTOR(pb_argument) arguments;
    pb_slot operations, bytes; /* estimates, for profiles */
} pb_launch_step;

typedef enum pb_step_kind {
    PB_STEP_LAUNCH,
    PB_STEP_COPY,  /* `value` bytes from `from` to `to`, which do not overlap */
    PB_STEP_CHECK, /* fails the run, with `label` as the message, if `value` is negative */
    /* Sets `symbol` to the i64 at `from`, and fails unless it is in [0, value]. A `value` that is a
     * capacity is raised instead. */
    PB_STEP_READ,
    /* If the bool at `from` is true, runs the next lengths[0] steps; else the lengths[1] after. */
    PB_STEP_BRANCH,
    /* Runs the next lengths[0] steps with `symbol` counting from 0, while it is less than the i64
     * that was at `to` at the start and the bool at `from` is true. */
    PB_STEP_LOOP,
    /* Runs the next lengths[0] steps `value` times, with `symbol` counting from 0. A branch that
     * sizes decide is two of these, of at most one trip and with PB_NO_SYMBOL. */
    PB_STEP_REPEAT,
} pb_step_kind;

enum {
    PB_NO_SYMBOL = -1
};

/* What a read step does for memory. */
typedef struct pb_growth {
    bool is_planned;         /* without it, the routine's workspace is enough */
    pb_slot workspace_bytes; /* needed from here on. What is in use keeps its offset */
    bool restarts;           /* raising the capacity moves temporaries, so the run starts again */
} pb_growth;

typedef struct pb_step {
    pb_step_kind kind;
    const char *label; /* the user's layers */
    pb_launch_step launch;
    pb_place from, to;
    pb_slot value;
    int32_t symbol;
    int32_t lengths[2]; /* nested steps included */

    /* Whether a driver may take a repeat, a branch or a loop whole. In a repeat, no check and no
     * trip count uses `symbol`. In a loop no slot does, and `launch` is the kernel that decides,
     * as in a branch: runtime/decision.h has its contract. */
    bool is_self_contained;

    /* Of a loop: whether kernels read `symbol` from the i64 at `counter`. */
    bool stores_counter;
    pb_place counter;

    /* Launches and copies: the earlier steps of the same launch sequence that must end first, by
     * their place in the entry point. Running all in order is always right. */
    PB_VECTOR(int32_t) after;

    pb_growth growth;
} pb_step;

static inline bool pb_step_is_straight(pb_step_kind kind) {
    return kind == PB_STEP_LAUNCH || kind == PB_STEP_COPY;
}

static inline bool pb_step_iterates(pb_step_kind kind) {
    return kind == PB_STEP_LOOP || kind == PB_STEP_REPEAT;
}

static inline bool pb_step_has_decision(const pb_step *step) {
    return step->is_self_contained && step->kind != PB_STEP_REPEAT;
}

/* How many steps it is, with those nested in it. */
static inline int32_t pb_step_length(const pb_step *step) {
    return 1 + step->lengths[0] + step->lengths[1];
}

typedef struct pb_routine {
    PB_VECTOR(pb_step) steps;
    pb_slot workspace_bytes; /* at the start of a run, in terms of dimensions alone */
} pb_routine;

/* The program's code for one target. */
typedef struct pb_program_target {
    const char *name;         /* "cuda:sm_90" */
    const char *backend;      /* "cuda" */
    const char *architecture; /* "sm_90" */
    const char *toolchain;    /* what compiled the kernels */
    int32_t minimum_driver;   /* in the driver's own numbering; 0 for none */
    int64_t counter_bytes;
    PB_VECTOR(pb_bytes) modules; /* a shared object, or cubins */
    PB_VECTOR(pb_program_kernel) kernels;
    PB_VECTOR(pb_routine) routines; /* one for each entry point */
    PB_VECTOR(const char *) faults; /* messages */
    const pb_linked_kernel *linked; /* one for each kernel, in place of the modules; or NULL */
} pb_program_target;

/* How some constants are made: an entry point of the preparer, with these inputs and outputs. */
typedef struct pb_recipe {
    int32_t entry;
    PB_VECTOR(int32_t) weights;
    PB_VECTOR(int32_t) constants;
} pb_recipe;

struct pb_program {
    pb_arena arena;
    struct pb_program_sharing *sharing; /* the count of references, and what devices have loaded */

    PB_VECTOR(pb_program_symbol) symbols;
    PB_VECTOR(pb_formula) formulas;
    PB_VECTOR(pb_signature) entries;
    pb_port_vector variables; /* axes are fixed or capacities; zeros unless they have a constant */
    PB_VECTOR(pb_bytes) constants; /* aligned to PB_ALIGNMENT; NULL where weights are left out */
    PB_VECTOR(pb_program_target) targets;
    pb_metadata metadata;

    /* How constants follow from weights, if those can be bound, or are stored unpacked: then each
     * target's constants are made when it is first used. */
    bool is_bindable, is_unpacked;
    pb_port_vector weights; /* of static shapes; those with no name are literals that recipes use */
    PB_VECTOR(pb_recipe) recipes;
    pb_digest_vector folded; /* what is built into the code, and new weights must agree with */
    pb_program *preparer;    /* for the CPU; NULL if there are no recipes */

    const char *quantization; /* lines that give its error, or NULL; they are not saved */

    /* What saving must not replace: the files that the program was made from, or that were written
     * with it. The artifact that it was loaded from is apart, since pb_save may update that. */
    pb_file_set files, artifact_file;
};

static inline bool pb_weight_is_literal(const pb_port *weight) {
    return weight->name[0] == '\0';
}

/* An empty program. Until `arena` is released, it holds the program's one reference, and takes the
 * failures of the program's own arena. To keep the program, retain it. */
pb_program *pb_program_new(pb_arena *arena);

/* The same, but it shares all of this one's tables except `constants`. It keeps alive the memory of
 * the original: the program that was compiled or loaded. */
pb_program *pb_program_derive(pb_arena *arena, const pb_program *program);
const pb_program *pb_program_original(const pb_program *program);

/* Takes over a reference, to be dropped with the arena. */
void pb_adopt_program(pb_arena *arena, pb_program *program);

/* Uninitialised memory for a constant, in the program's arena and aligned to PB_ALIGNMENT. Large
 * constants lie side by side on huge pages, which makes streaming them much faster. */
__attribute__((returns_nonnull)) void *pb_program_allocate_constant(pb_program *program,
                                                                    size_t size);

/* Adds a reference, which pb_program_free drops. */
pb_program *pb_program_retain(const pb_program *program);

enum {
    PB_MAX_NESTING = 256 /* of branches and loops: it bounds the stack that a run needs */
};

/* Checks that every number is in range and every reference leads somewhere. Fails with `code`. */
void pb_program_verify(pb_arena *arena, const pb_program *program, pb_code code);

/* The first dimension that has this one's name. Users know them all as one. */
int32_t pb_program_namesake(const pb_program *program, int32_t dimension);

/* A symbol's value until a shape or a step sets it. */
static inline int64_t pb_program_symbol_start(const pb_program_symbol *symbol) {
    return symbol->is_dimension ? symbol->typical : symbol->minimum;
}

/* Each formula's value, with every symbol at its start. */
int64_t *pb_program_typical_values(pb_arena *arena, const pb_program *program);

/* The tensors of one role; NULL for an unknown entry point or role. */
const pb_port_vector *pb_program_ports(const pb_program *program, int32_t entry, pb_role role);

/* The shape of a tensor whose axes are these slots. Gives its size; -1 if that is negative or
 * overflows. */
int64_t pb_port_shape(const pb_port *port, const pb_slot *slots, const int64_t *values,
                      int64_t shape[PB_MAX_RANK]);

/* The capacity that a slot is, or PB_NO_SYMBOL. */
int32_t pb_slot_capacity(const pb_program *program, pb_slot slot);

/* The size and the shape of a weight, or of a variable as it starts. */
int64_t pb_fixed_bytes(const pb_program *program, const pb_port *port);
void pb_fixed_shape(const pb_program *program, const pb_port *port, int64_t shape[PB_MAX_RANK]);

/* Sets the places in `used` of the constants that a target reads. */
void pb_target_mark_constants(const pb_program_target *target, bool *used);

/* Whether it cannot run until weights are bound. */
bool pb_program_lacks_weights(const pb_program *program);

#endif
