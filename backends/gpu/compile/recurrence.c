/* The method of gpu/kernels/recurrence.cuh. A step is a chain of latencies, so each way to share
 * the weights among blocks and threads is costed by that chain. */
#include <math.h>

#include "base/integer.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/loads.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"

enum {
    CHUNK = 4,        /* elements of the state, which move together */
    MOST_MEMBERS = 8, /* so that a chunk of units lies within the smallest warp */
    MOST_THREADS = 512,
    OTHER_REGISTERS = 72, /* that a thread needs beside its weights */
};

/* In cycles. */
static const double shuffle_cycles = 30;
static const double cell_cycles = 250;
static const double cell_issue_cycles = 100; /* for each further warp of a scheduler */
static const double block_exchange_cycles = 60;
static const double cluster_exchange_cycles = 300;

/* Of the processors, that large clusters can use: an H200 runs 15 clusters of 8 on its 132. */
static const double clustered_share = 0.92;

/* What a step takes as a launch of its own, in launches. Without matrix units it takes longer. */
static const double matrix_step_launches = 1.6;
static const double exact_step_launches = 4;

/* A row has `cluster` blocks, each with `block_units` columns, each of which has `members` threads.
 */
PB_SETTINGS(sharing, cluster, members, block_units);

static int64_t chunks_each(const sharing *shared, int64_t units) {
    return pb_ceiling_divide(units, CHUNK * shared->members);
}

/* ---- Choosing ---- */

static sharing share(const pb_gpu *gpu, int64_t units, int64_t cluster, int64_t members) {
    return (sharing){cluster, members,
                     pb_round_up(pb_ceiling_divide(units, cluster), gpu->warp_size / members)};
}

/* Of one step. It is infinite if the weights do not fit in registers. */
static double step_cycles(const pb_gpu *gpu, const sharing *shared, int64_t gates, int64_t units) {
    int64_t threads = shared->block_units * shared->members;
    int64_t turns = pb_ceiling_divide(threads / gpu->warp_size, PB_GPU_SCHEDULERS);
    int64_t weights = gates * CHUNK * chunks_each(shared, units);
    int64_t registers = gpu->processor_registers / (turns * PB_GPU_SCHEDULERS * gpu->warp_size);
    if (threads > MOST_THREADS ||
        weights + OTHER_REGISTERS > pb_smaller(registers, PB_GPU_THREAD_REGISTERS)) {
        return INFINITY;
    }
    return (double)(turns * weights) + log2((double)shared->members) * shuffle_cycles +
           cell_cycles + (double)(turns - 1) * cell_issue_cycles +
           (shared->cluster > 1 ? cluster_exchange_cycles : block_exchange_cycles);
}

static int64_t rows_at_once(const pb_gpu *gpu, const sharing *shared) {
    double share = shared->cluster > 2 ? clustered_share : 1;
    return pb_larger((int64_t)(gpu->processors * share) / shared->cluster, 1);
}

/* The quickest for so many rows, and its cycles for a step of them all. */
static double choose(const pb_gpu *gpu, int64_t gates, int64_t units, int64_t rows, sharing *best) {
    double least = INFINITY;
    for (int64_t cluster = 1; cluster <= gpu->largest_cluster; cluster *= 2) {
        for (int64_t members = 1; members <= MOST_MEMBERS; members *= 2) {
            sharing shared = share(gpu, units, cluster, members);
            double cycles = step_cycles(gpu, &shared, gates, units) *
                            (double)pb_ceiling_divide(rows, rows_at_once(gpu, &shared));
            if (cycles < least) {
                least = cycles;
                *best = shared;
            }
        }
    }
    return least;
}

int64_t pb_gpu_most_recurrent_rows(const pb_target *target, pb_type type, int64_t gates,
                                   int64_t units) {
    const pb_gpu *gpu = target->details;
    bool has_matrix_step = type != PB_F32 && gpu->has_matrix_units;
    double launched =
        pb_gpu_launch_cycles(gpu) * (has_matrix_step ? matrix_step_launches : exact_step_launches);
    int64_t rows = 0;
    sharing shared = {1};
    while (choose(gpu, gates, units, rows + 1, &shared) < launched) {
        rows = pb_round_up(rows + 1, rows_at_once(gpu, &shared));
    }
    return rows;
}

/* ---- Emitting ---- */

static void take_given(pb_kernel *kernel, pb_hook *hook, int32_t first, int32_t count) {
    for (int32_t i = first; i < first + count; i++) {
        pb_hook_take(kernel, hook, pb_term_given(kernel->terms, PB_F32, i), false);
    }
}

/* A hook for each value that a column could carry. Those that it does not are zeros. */
static void write_carried(pb_kernel *kernel, pb_hook hook, const char *name, const pb_term *terms) {
    for (int32_t i = 0; i < PB_MOST_CARRIED; i++) {
        hook.name = pb_format(kernel->arena, "%s_%d", name, i);
        hook.result =
            i < kernel->plan->recurrence->count ? terms[i] : pb_term_real(kernel->terms, PB_F32, 0);
        pb_kernel_hook(kernel, &hook);
    }
}

static void write_operands(pb_kernel *kernel, pb_hook weight) {
    const pb_plan *plan = kernel->plan;
    weight.name = "weight";
    weight.result = pb_term_cast(kernel->terms, plan->operands[1].term, PB_F32);
    pb_hook_axes(kernel, &weight, &plan->depth);
    pb_hook_axes(kernel, &weight, &plan->inner);
    pb_kernel_hook(kernel, &weight);

    pb_hook operand = {"operand",
                       .result = pb_term_cast(kernel->terms, plan->operands[0].term, PB_F32)};
    take_given(kernel, &operand, PB_MOST_GATES, PB_MOST_CARRIED);
    pb_kernel_hook(kernel, &operand);
}

/* Writes a hook that widens each 16-bit load, and makes what they give inputs of `step`. */
static void write_widenings(pb_kernel *kernel, pb_hook *step, pb_term_vector loads) {
    pb_hook widen = {0};
    PB_EACH (load, loads) {
        pb_hook_take(kernel, &widen, *load, false);
    }
    pb_text names = {.arena = kernel->arena};
    for (int32_t i = 0; i < loads.count; i++) {
        pb_type type = pb_term_type(kernel->terms, loads.items[i]);
        if (pb_type_widened(type) == PB_F32 && type != PB_F32) {
            widen.name = pb_format(kernel->arena, "widen_%d", i);
            widen.result = pb_term_cast(kernel->terms, loads.items[i], PB_F32);
            pb_kernel_hook(kernel, &widen);
            pb_hook_take(kernel, step, widen.result, false);
            pb_print(&names, "%s%s", names.size > 0 ? ", " : "", widen.name);
        }
    }
    pb_kernel_define(kernel, "WIDENINGS", "%s", pb_text_string(&names));
}

static void write_step(pb_kernel *kernel, pb_hook step) {
    const pb_plan *plan = kernel->plan;
    const pb_axes *steps = &plan->recurrence->steps;
    pb_term_vector loads = pb_gpu_store_loads(kernel->schedule, plan->stores);
    bool has_moving_weights = false;
    PB_EACH (load, loads) {
        has_moving_weights |= pb_gpu_loads_only_weights(kernel->schedule, *load) &&
                              pb_term_uses(kernel->terms, *load, steps->variables.at[0]);
    }
    pb_kernel_define(kernel, "EACH_STEP", has_moving_weights ? "EARLY_AND_LATE" : "LATE");
    step.name = "store_step";
    pb_hook_axes(kernel, &step, steps);
    take_given(kernel, &step, 0, PB_MOST_GATES + PB_MOST_CARRIED);
    write_widenings(kernel, &step, loads);
    pb_gpu_fetch(kernel, "STEP_LOADS", &step, loads);
    write_carried(kernel, step, "next", plan->recurrence->next);
    step.stores = plan->stores;
    pb_kernel_hook(kernel, &step);
}

static void emit(pb_kernel *kernel, const void *settings) {
    const sharing *shared = settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    pb_axes rows = pb_axes_join(indices, &plan->batch, &plan->rows);
    pb_hook column = {0};
    pb_hook_axes(kernel, &column, &rows);
    pb_hook_axes(kernel, &column, &plan->columns);
    write_operands(kernel, column);
    write_carried(kernel, column, "initial", plan->recurrence->initial);
    write_step(kernel, column);

    int64_t units = pb_axes_typical(indices, &plan->columns);
    int64_t chunks = chunks_each(shared, units);
    int64_t state =
        pb_larger(shared->cluster * shared->block_units, chunks * CHUNK * shared->members);
    pb_kernel_constant(kernel, "GATES", pb_axes_typical(indices, &plan->depth));
    pb_kernel_constant(kernel, "UNITS", units);
    pb_kernel_constant(kernel, "CLUSTER", shared->cluster);
    pb_kernel_constant(kernel, "MEMBERS", shared->members);
    pb_kernel_constant(kernel, "CHUNKS_EACH", chunks);
    pb_kernel_constant(kernel, "STATE_SIZE", state);
    pb_kernel_constant(kernel, "WEIGHTS_ARE_EARLY",
                       pb_gpu_loads_only_weights(kernel->schedule, plan->operands[1].term));
    pb_kernel_size(kernel, "STEPS", pb_axes_size(indices, &plan->recurrence->steps));

    /* Each half of the state has a barrier of 8 bytes. Only NVIDIA's GPUs have clusters. */
    int64_t bytes = 2 * (state * (int64_t)sizeof(float) + (int64_t)sizeof(uint64_t));
    pb_index blocks = pb_index_mul(indices, pb_axes_size(indices, &rows), plan->recurrence->runs);
    pb_gpu_finish(kernel,
                  shared->cluster > 1 ? "cuda/kernels/recurrence.cu" : "gpu/kernels/recurrence.cu",
                  pb_index_times(indices, blocks, shared->cluster),
                  (pb_gpu_block){shared->block_units * shared->members, bytes, shared->cluster});
}

static const pb_method method = {"recurrence", PB_WITH_SETTINGS(sharing), .emit = emit};

bool pb_gpu_propose_recurrence(pb_candidates *list, const pb_plan *plan) {
    pb_index_pool *indices = list->schedule->indices;
    int64_t rows = pb_axes_planned(indices, &plan->batch) * pb_axes_planned(indices, &plan->rows);
    sharing best = {0};
    double cycles = choose(pb_gpu_of(list->schedule), pb_axes_typical(indices, &plan->depth),
                           pb_axes_typical(indices, &plan->columns), rows, &best);
    return pb_offer(list, &method, plan, &best, cycles);
}
