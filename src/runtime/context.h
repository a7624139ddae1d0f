/* A context, and the parts of a run: shapes.c resolves the sizes, bounce_buffers.c the addresses,
 * steps.c does the work, and run.c calls them in that order. growth.c makes room for the sizes that
 * a run reads from data. */
#ifndef PB_RUNTIME_CONTEXT_H
#define PB_RUNTIME_CONTEXT_H

#include <stdatomic.h>

#include "runtime/device.h"

/* What has been chosen for a context. */
typedef struct pb_context_settings {
    const pb_shared_image *image;
    const char *device;      /* its name */
    const char *passed_over; /* why each better one was not used */
    int32_t threads;
    pb_external_pool external_pool;
    pb_allocator allocator;
} pb_context_settings;

/* Device memory that grows to the largest size seen. */
typedef struct pb_growing_buffer {
    void *memory;
    size_t size;
    bool is_captured; /* a graph of the caller's holds its address */
} pb_growing_buffer;

/* One input or output of an entry point. */
typedef struct pb_binding {
    const pb_port *port;
    bool has_shape;             /* pb_set_shape has given `shape` */
    int64_t shape[PB_MAX_RANK]; /* of an output: the one that callers are told to make room for */
    size_t size;                /* of that shape */

    /* Of an output whose size is read from data. */
    bool depends_on_data, has_no_bound;
    bool is_written_early;              /* before the last size is read */
    int64_t largest_shape[PB_MAX_RANK]; /* that a buffer has been too small for */

    void *callers;   /* where the caller had it in the latest run */
    size_t room;     /* the bytes there that the run may use */
    bool is_aliased; /* it overlaps an output other than itself */
    pb_growing_buffer bounce_buffer;
} pb_binding;

/* Each entry point keeps its own sizes and addresses, so alternating between two costs nothing. */
typedef struct pb_entry {
    const pb_signature *signature;
    const pb_routine *routine;
    int32_t input_count, binding_count;
    pb_binding *bindings; /* the inputs, then the outputs */
    void **addresses;     /* what kernels use for each: the caller's memory, or its bounce buffer */
    void *workspace;
    int64_t *symbols, *values;
    pb_frame frame; /* points at the fields above */

    int32_t sizing_end;    /* the steps before this one read all the sizes */
    size_t workspace_used; /* so far in the latest run */

    bool is_resolved;   /* values and sizes follow from the shapes given, which agree */
    bool knows_aliases; /* `is_aliased` holds for those sizes and the callers' addresses */
    bool has_run;       /* sizes that depend on data are exact */
} pb_entry;

/* What each step has done during a profiled run. */
typedef struct pb_step_totals {
    int64_t runs, bytes, operations;
} pb_step_totals;

struct pb_context {
    pb_arena arena;
    pb_program *program;
    const pb_program_target *target;
    const pb_driver *driver;
    pb_queue *queue;
    pb_context_settings settings;

    pb_entry *entries;
    int64_t *dimensions; /* by symbol: the latest size given in any entry point */
    uint64_t versions;   /* how many frames' versions have been given out */

    /* NULL unless there are capacities. */
    int64_t *earlier_dimensions;           /* at the start of the run */
    int64_t *trial_symbols, *trial_values; /* for guessing the shapes of outputs */
    bool starts_again;                     /* the run in progress is unwinding to do so */
    int64_t device_bytes;                  /* 0 until it matters */

    void **variables, **resized_variables;
    size_t *variable_sizes;
    pb_growing_buffer workspace;
    PB_VECTOR(void *) retired;   /* what buffers have given up, but captured graphs may still use */
    pb_buffer callers_workspace; /* takes its place, if it has data */
    void *counters;
    void *status;        /* an int32_t in host memory, where kernels record faults */
    int32_t host_status; /* that word, unless the driver has one */

    bool is_busy;      /* work may be queued that nobody has waited for */
    bool is_capturing; /* the run in progress goes into a graph of the caller's */
    bool is_awaited;   /* its caller will wait for it, or has asked for its progress */
    int64_t captured_runs;
    atomic_bool is_cancelled;
    atomic_bool has_queued_loop; /* since the last wait: one that the device runs by itself */
    pb_progress_callback progress;
    void *progress_user;
    int64_t next_report;    /* in nanoseconds; 0 until the run's first loop */
    pb_step_totals *totals; /* while profiling */
};

/* Tells the driver that the entry point's values or addresses have changed. */
static inline void pb_entry_touch(pb_context *context, pb_entry *entry) {
    entry->frame.version = ++context->versions;
}

/* ---- devices.c ---- */

/* pb_context_create, choosing among these drivers in order. */
pb_error *pb_context_create_among(const pb_driver *const *drivers, int32_t driver_count,
                                  const pb_program *program, const pb_options *options,
                                  pb_context **context);

/* ---- context.c ---- */

/* The settings' strings are copied. */
pb_error *pb_context_open(const pb_program *program, pb_context_settings settings,
                          pb_context **context);

/* Has the context freed with the arena. */
void pb_adopt_context(pb_arena *arena, pb_context *context);

/* Checks the context and the number that the API's caller gave. */
pb_error *pb_context_entry(pb_context *context, int32_t number, pb_entry **entry);

/* Makes the buffer hold at least `size` bytes. If it grows, its contents are lost. */
pb_error *pb_context_ensure(pb_context *context, pb_growing_buffer *buffer, size_t size);

/* The same, but it then starts with the `kept` bytes at `contents`, which may be its own. */
pb_error *pb_context_extend(pb_context *context, pb_growing_buffer *buffer, size_t size,
                            const void *contents, size_t kept);

/* False if the device has less memory than this in all. */
bool pb_context_could_hold(pb_context *context, size_t size);

/* Frees device memory, unless a graph of the caller's may still use it. */
pb_error *pb_context_give_up(pb_context *context, void *memory, bool is_captured);

/* Puts later work on the context's own stream, since a caller's may be gone by now. */
pb_error *pb_context_use_own_stream(pb_context *context);

/* Copies host memory to the device, turning every byte but 0 into 1. */
pb_error *pb_context_copy_bools(pb_context *context, void *to, const void *from, size_t size);

/* ---- shapes.c ---- */

/* Computes the entry point's values and sizes from the shapes given, which must agree. */
pb_error *pb_shapes_resolve(pb_context *context, pb_entry *entry);

/* Gives a symbol a value during a run. */
pb_error *pb_shapes_assign(pb_context *context, pb_entry *entry, int32_t symbol, int64_t value);

/* "[1, 3, 224, 224]", for messages. */
typedef struct pb_shape_text {
    char text[PB_MAX_RANK * 22 + 3];
} pb_shape_text;

pb_shape_text pb_shape_format(const int64_t *shape, int32_t rank);

/* ---- growth.c ---- */

/* Finds out how the entry point's outputs depend on what it reads. */
void pb_growth_prepare(pb_context *context, pb_entry *entry);

/* Gives each output that depends on data its `shape` and `size`, for the current dimensions. */
void pb_growth_guess_outputs(pb_context *context, pb_entry *entry);

/* Gives a read step's symbol its value, and makes room for what follows. It may instead set
 * `starts_again`, and fail so as to unwind the steps. */
pb_error *pb_growth_accept(pb_context *context, pb_entry *entry, const pb_step *read, int64_t size);

/* Once all sizes are read: fails with PB_TOO_SMALL unless the caller's buffers hold the outputs. */
pb_error *pb_growth_check_outputs(pb_context *context, pb_entry *entry);

/* Gives the capacities the values that they have in `symbols`, and resizes the variables. It may
 * fail midway, with some set and others not. */
pb_error *pb_growth_set_capacities(pb_context *context, const int64_t *symbols);
pb_error *pb_growth_set_capacity(pb_context *context, int32_t capacity, int64_t value);

/* ---- variables.c ---- */

/* With the capacities that `symbols` has. Gives the size, or -1 if that overflows. */
int64_t pb_variable_shape(const pb_program *program, int32_t variable, const int64_t *symbols,
                          int64_t *shape);

/* Moves the variables to the shapes that they have with another value of one capacity. A failure
 * changes none. */
pb_error *pb_variables_resize(pb_context *context, int32_t capacity, int64_t value);

/* ---- bounce_buffers.c ---- */

typedef struct pb_tensors {
    const pb_bytes *inputs;
    size_t input_count;
    const pb_buffer *outputs;
    size_t output_count;
} pb_tensors;

/* Checks the caller's tensors, gives each whose size is known an address that kernels can use, and
 * queues the copies into bounce buffers. */
pb_error *pb_bounce_in(pb_context *context, pb_entry *entry, pb_tensors tensors);

/* Gives addresses to the outputs that depend on data: those that are written early, at their
 * bounds, or the others, at their exact sizes. */
pb_error *pb_bounce_place_outputs(pb_context *context, pb_entry *entry, bool early);

/* Queues the copies out of bounce buffers. */
pb_error *pb_bounce_out(pb_context *context, const pb_entry *entry);

/* ---- run.c ---- */

/* pb_run, into outputs from the arena, of the sizes that pb_get_size gives after it. */
pb_buffer *pb_run_in_arena(pb_arena *arena, pb_context *context, int32_t entry,
                           const pb_bytes *inputs, size_t input_count);

/* ---- steps.c ---- */

/* Queues some of the entry point's steps. It waits only where one needs a value from the device. */
pb_error *pb_steps_run(pb_context *context, pb_entry *entry, int32_t first, int32_t count);

/* Fails with the reason if any step does so, since a capture could not hold that. */
pb_error *pb_steps_check_capture(const pb_context *context, const pb_entry *entry);

/* The fault that a kernel has recorded so far, counting from 1; a status of runtime/decision.h; or
 * 0. It does not wait. */
static inline int32_t pb_steps_fault(const pb_context *context) {
    return *(volatile int32_t *)context->status;
}

/* Waits for all queued work, and reports and clears any fault that a kernel has recorded. */
pb_error *pb_steps_wait(pb_context *context);

#endif
