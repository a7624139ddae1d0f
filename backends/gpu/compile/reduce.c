/* Reduce plans. Lanes go along whichever of the rows and the inner axes the loads run along. Thread
 * groups are as small as fills the GPU and lets a row stay in registers. Rows are split when the
 * largest groups still leave it mostly idle, or when only a cluster's registers can hold one.
 * gpu/kernels/reduce.cu explains the terms. */
#include <inttypes.h>

#include "base/integer.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/loads.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"

enum {
    LARGEST_GROUP = 512,        /* leaves each thread 128 registers */
    LARGEST_BLOCK_ACROSS = 256, /* each thread posts up to 128 bytes in shared memory */
    FEWEST_UNITS_ACROSS = 4,    /* in a block, so that its loads take whole sectors */
    SHORT_RUN = 4,              /* iterations whose loads a thread has in flight at once */
    SHORT_WINDOW = 16, /* a thread does this much alone sooner than a group could share it */
    MOST_UNROLLED_ITERATIONS = 64, /* a window of 8 x 8, whose coordinates then are constants */
    KEPT_REGISTERS = 80,
    BUSY_THREADS = 512,        /* on each processor, to hide the latency of memory */
    ITERATIONS_OF_A_SPLIT = 4, /* with fewer, another launch costs more than it saves */

    SHORTEST_SPAN = 64,      /* bytes that a block's interleaved units should cover together */
    FEWEST_SPLITS = 3,       /* two save less than it costs to combine them */
    SPLIT_THREADS = 1024,    /* on each processor, once rows are split anyway */
    BATCH_REGISTERS = 16,    /* whose loads keep memory busy, with that many threads */
    LARGEST_BATCH = 8,       /* more would lengthen the code for little */
    KEPT_ELEMENTS = 32,      /* by a thread, so that one block loads while another waits */
    CLUSTER_ITERATIONS = 32, /* that are still worth unrolling, to keep a row */
};

/* A unit is a row, or with lanes across the rows a chunk of them. A group of threads reduces one.
 */
PB_SETTINGS(
    layout, across_rows, interleaves, lanes, group, threads, splits, in_cluster,
    most_iterations,                     /* 0 for too many to unroll */
    keeps_chunk_loads, keeps_unit_loads, /* in registers, fetched ahead */
    batch,                               /* chunks that are loaded together, if not kept */
    pass /* splits outside a cluster have a launch for each sweep, and one for the stores */);

static pb_index units_of(pb_index_pool *indices, const pb_plan *plan, const layout *chosen) {
    return pb_axes_tiles(indices, &plan->rows, chosen->across_rows ? chosen->lanes : 1);
}

static pb_index chunks_of(pb_index_pool *indices, const pb_plan *plan, const layout *chosen) {
    return pb_axes_tiles(indices, &plan->inner, chosen->across_rows ? 1 : chosen->lanes);
}

static int64_t result_lanes(const layout *chosen) {
    return chosen->across_rows ? chosen->lanes : 1;
}

static pb_term_vector chunk_loads(pb_schedule *schedule, const pb_plan *plan) {
    return pb_gpu_sure_loads(schedule, pb_reduced_terms(schedule->arena, plan), plan->stores);
}

/* Those that a long row spends registers on: not the weights of its stores, which caches serve. */
static pb_term_vector streamed_loads(pb_schedule *schedule, const pb_plan *plan) {
    pb_term_vector roots = pb_reduced_terms(schedule->arena, plan);
    pb_term_vector stored = pb_gpu_store_loads(schedule, plan->stores);
    PB_EACH (load, stored) {
        if (!pb_gpu_loads_only_weights(schedule, *load)) {
            PB_PUSH(schedule->arena, roots, *load);
        }
    }
    return pb_gpu_sure_loads(schedule, roots, (pb_store_vector){0});
}

static bool has_several_launches(const layout *chosen) {
    return chosen->splits > 1 && !chosen->in_cluster;
}

/* The reduction after the last of the sweep that starts with `first`. */
static int32_t end_of_sweep(pb_term_pool *terms, const pb_plan *plan, int32_t first) {
    for (int32_t next = first + 1; next < plan->reductions.count; next++) {
        pb_term_vector all = pb_term_closure(terms, &plan->reductions.items[next].operand, 1);
        PB_EACH (term, all) {
            const pb_term_node *node = pb_term_at(terms, *term);
            if (node->kind == PB_TERM_GIVEN && node->number >= first) {
                return next;
            }
        }
    }
    return plan->reductions.count;
}

static int32_t sweep_count(pb_term_pool *terms, const pb_plan *plan) {
    int32_t count = 0;
    for (int32_t first = 0; first < plan->reductions.count; count++) {
        first = end_of_sweep(terms, plan, first);
    }
    return count;
}

/* ---- Choosing ---- */

/* Whether lanes along the last of `axes` would each need a load of their own. */
static bool scatters(pb_schedule *schedule, pb_term_vector operands, const pb_axes *axes) {
    bool found = axes->variables.rank == 0;
    pb_term_vector all = pb_term_closure(&schedule->terms, operands.items, operands.count);
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(&schedule->terms, *term);
        found =
            found ||
            (node->kind == PB_TERM_LOAD && !pb_runs_along(schedule->indices, node->index, axes) &&
             pb_term_uses(&schedule->terms, *term, axes->variables.at[axes->variables.rank - 1]));
    }
    return found;
}

/* Where long rows take short turns in memory, as the groups of a channels-last image do: the bytes
 * of a turn. Otherwise 0. */
static int64_t turn_bytes(pb_schedule *schedule, const pb_plan *plan, pb_term_vector operands) {
    pb_index_pool *indices = schedule->indices;
    const pb_tuple *rows = &plan->rows.variables;
    const pb_tuple *inner = &plan->inner.extents;
    int64_t turn;
    if (rows->rank == 0 || inner->rank < 2 ||
        !pb_index_is_constant(indices, inner->at[inner->rank - 1], &turn) ||
        pb_axes_typical(indices, &plan->inner) <= turn * MOST_UNROLLED_ITERATIONS) {
        return 0;
    }
    pb_term_vector all = pb_term_closure(&schedule->terms, operands.items, operands.count);
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(&schedule->terms, *term);
        if (node->kind == PB_TERM_LOAD && pb_runs_along(indices, node->index, &plan->inner) &&
            pb_uses_axes(indices, node->index,
                         (pb_axes[]){pb_axes_slice(&plan->inner, 0, inner->rank - 1)}) &&
            pb_index_stride(indices, node->index, rows->at[rows->rank - 1]) ==
                inner->at[inner->rank - 1]) {
            int64_t bytes = turn * (int64_t)pb_type_size(node->type);
            return bytes < SHORTEST_SPAN ? bytes : 0;
        }
    }
    return 0;
}

/* Gives the fewest units that a block should have. */
static int64_t choose_direction(pb_schedule *schedule, const pb_plan *plan, layout *chosen) {
    pb_term_vector operands = pb_reduced_terms(schedule->arena, plan);
    double along_inner = pb_gpu_bytes_along(schedule, operands, &plan->inner, &plan->rows);
    double along_rows = pb_gpu_bytes_along(schedule, operands, &plan->rows, &plan->inner);
    chosen->across_rows =
        along_rows > along_inner || (along_rows > 0 && scatters(schedule, operands, &plan->inner) &&
                                     !scatters(schedule, operands, &plan->rows));
    chosen->lanes = pb_gpu_lanes(schedule, plan, chosen->across_rows ? &plan->rows : &plan->inner);
    int64_t turn = chosen->across_rows ? 0 : turn_bytes(schedule, plan, operands);
    chosen->interleaves = chosen->across_rows || turn > 0;

    int64_t block_units = chosen->across_rows ? FEWEST_UNITS_ACROSS : 1;
    while (turn > 0 && block_units * turn < SHORTEST_SPAN) {
        block_units *= 2;
    }
    return block_units;
}

/* The work at its typical size. */
typedef struct extent {
    int64_t units, chunks;
    int64_t most_chunks;
    double chunk_registers, streamed_registers; /* that hold those loads of a chunk */
    bool rereads;
} extent;

static extent extent_of(pb_schedule *schedule, const pb_plan *plan, const layout *chosen) {
    pb_index_pool *indices = schedule->indices;
    pb_index chunks = chunks_of(indices, plan, chosen);
    return (extent){
        pb_larger(1, pb_index_typical(indices, units_of(indices, plan, chosen))),
        pb_index_typical(indices, chunks),
        pb_index_at(indices, chunks)->high,
        pb_gpu_load_registers(schedule, chunk_loads(schedule, plan)) * (double)chosen->lanes,
        pb_gpu_load_registers(schedule, streamed_loads(schedule, plan)) * (double)chosen->lanes,
        plan->reductions.count > 1 || plan->stores.count > 0};
}

static void choose_group(const pb_gpu *gpu, const pb_plan *plan, extent work, int64_t block_units,
                         layout *chosen) {
    int64_t busy = (int64_t)gpu->processors * BUSY_THREADS;
    bool is_window = plan->inner.extents.rank > 1 && work.chunks <= MOST_UNROLLED_ITERATIONS;
    int64_t largest_block = chosen->across_rows ? LARGEST_BLOCK_ACROSS : LARGEST_GROUP;
    int64_t largest = largest_block / pb_smaller(work.units, block_units);
    if (work.chunks <= SHORT_WINDOW && (is_window || chosen->across_rows)) {
        largest = 1;
    }
    int64_t group = 1;
    for (; 2 * group <= largest && work.chunks > group; group *= 2) {
        bool is_long = work.chunks > group * SHORT_RUN;
        bool coalesces = !chosen->across_rows && !is_window && group < gpu->warp_size;
        bool keeps = !chosen->across_rows && work.rereads;
        if (!(work.units * group < busy || (is_long && (coalesces || keeps)))) {
            break;
        }
    }
    chosen->group = group;
    chosen->threads =
        pb_smaller(pb_larger(pb_gpu_block_threads(gpu, work.units * group), group * block_units),
                   largest_block);
}

static int64_t most_iterations(extent work, const layout *chosen) {
    return pb_ceiling_divide(work.most_chunks, chosen->group * chosen->splits);
}

static double kept_registers(extent work, const layout *chosen) {
    return (chosen->splits > 1 ? work.streamed_registers : work.chunk_registers) *
           (double)most_iterations(work, chosen);
}

static bool can_keep(extent work, const layout *chosen) {
    return most_iterations(work, chosen) <= CLUSTER_ITERATIONS &&
           kept_registers(work, chosen) <= KEPT_REGISTERS;
}

/* For many long rows that are read again: the smallest cluster that holds one lightly, or else the
 * largest, of smaller blocks if they will do. False if no cluster holds one. */
static bool keep_in_cluster(const pb_gpu *gpu, extent work, layout *chosen) {
    for (int64_t shrinking = 2; shrinking >= 1; shrinking--) {
        layout cluster = *chosen;
        cluster.in_cluster = true;
        cluster.group /= shrinking;
        cluster.threads /= shrinking;
        while (2 * cluster.splits <= gpu->largest_cluster &&
               most_iterations(work, &cluster) * cluster.lanes > KEPT_ELEMENTS) {
            cluster.splits *= 2;
        }
        if (cluster.splits > 1 && can_keep(work, &cluster)) {
            *chosen = cluster;
            return true;
        }
    }
    return false;
}

/* Work that would leave the GPU idle gets a cluster if that has threads enough, since it takes
 * one launch. */
static void choose_splits(const pb_gpu *gpu, extent work, layout *chosen) {
    int64_t threads = work.units * chosen->group;
    int64_t most = work.chunks / (chosen->group * ITERATIONS_OF_A_SPLIT);
    int64_t wanted = pb_smaller((int64_t)gpu->processors * BUSY_THREADS / threads, most);
    chosen->splits = 1;
    bool is_heavy = work.rereads && chosen->threads == LARGEST_GROUP &&
                    most_iterations(work, chosen) * chosen->lanes > KEPT_ELEMENTS;
    if (is_heavy && wanted < gpu->largest_cluster && keep_in_cluster(gpu, work, chosen)) {
        return;
    }
    if (wanted < FEWEST_SPLITS) {
        return;
    }
    int64_t filling = pb_smaller((int64_t)gpu->processors * SPLIT_THREADS / threads, most);
    int64_t cluster = 1;
    while (2 * cluster <= pb_smaller(filling, gpu->largest_cluster)) {
        cluster *= 2;
    }
    chosen->in_cluster = cluster > 1 && (2 * cluster > filling ||
                                         work.chunks <= cluster * chosen->group * SHORT_WINDOW);
    chosen->splits = chosen->in_cluster ? cluster : filling;
}

/* Loads are fetched ahead, and kept, where they fit in registers. Long rows get them in batches. */
static void choose_loads(pb_schedule *schedule, const pb_plan *plan, extent work, layout *chosen) {
    int64_t iterations = most_iterations(work, chosen);
    bool is_window = chosen->group == 1 && plan->inner.extents.rank > 1;
    int64_t longest = is_window            ? MOST_UNROLLED_ITERATIONS
                      : chosen->in_cluster ? CLUSTER_ITERATIONS
                                           : SHORT_WINDOW;
    chosen->most_iterations = iterations <= longest ? iterations : 0;
    double needed = kept_registers(work, chosen);
    chosen->keeps_chunk_loads =
        needed > 0 && chosen->most_iterations > 0 && needed <= KEPT_REGISTERS;

    bool is_batched = !chosen->keeps_chunk_loads && work.streamed_registers > 0 &&
                      work.streamed_registers * 2 <= BATCH_REGISTERS &&
                      (plan->stores.count > 0 || chosen->splits > 1);
    if (is_batched) {
        chosen->batch =
            pb_smaller((int64_t)(BATCH_REGISTERS / work.streamed_registers), LARGEST_BATCH);
    }
    double unit_registers =
        pb_gpu_load_registers(schedule, pb_gpu_store_loads(schedule, plan->row_stores));
    chosen->keeps_unit_loads = !has_several_launches(chosen) &&
                               unit_registers * (double)result_lanes(chosen) <=
                                   KEPT_REGISTERS - (chosen->keeps_chunk_loads ? needed : 0);
}

/* ---- Emitting ---- */

/* `hook`, taking the results of the first `count` reductions before its own inputs. */
static void write_with_results(pb_kernel *kernel, const layout *chosen, pb_hook hook,
                               int32_t count) {
    pb_hook loads = hook;
    hook.inputs = (pb_hook){0}.inputs;
    for (int32_t i = 0; i < count; i++) {
        pb_type type = pb_term_type(kernel->terms, kernel->plan->reductions.items[i].operand);
        pb_hook_take(kernel, &hook, pb_term_given(kernel->terms, type, i), chosen->across_rows);
    }
    PB_EACH (input, loads.inputs) {
        PB_PUSH(kernel->arena, hook.inputs, *input);
    }
    pb_kernel_hook(kernel, &hook);
}

static void write_operands(pb_kernel *kernel, const layout *chosen, pb_hook hook) {
    /* Launches that share a row wait for memory, so they can compensate as if they did not. */
    int64_t sharers = chosen->group * (chosen->in_cluster ? chosen->splits : 1);
    pb_index iterations = pb_index_ceiling_div(
        kernel->indices, chunks_of(kernel->indices, kernel->plan, chosen), sharers);
    pb_text list = {.arena = kernel->arena};
    for (int32_t first = 0, end; first < kernel->plan->reductions.count; first = end) {
        end = end_of_sweep(kernel->terms, kernel->plan, first);
        pb_print(&list, "%ssweep<", first > 0 ? ", " : "");
        for (int32_t i = first; i < end; i++) {
            const pb_reduction *reduction = &kernel->plan->reductions.items[i];
            pb_type type = pb_term_type(kernel->terms, reduction->operand);
            hook.name = pb_format(kernel->arena, "operand_%d", i);
            hook.result = reduction->operand;
            write_with_results(kernel, chosen, hook, first);
            pb_print(&list, "reduction<%d, %s, %s, %s_%s, 0x%" PRIx64 "ull, %d>%s", i,
                     pb_type_name(type), hook.name, pb_scalar_infos[reduction->combiner].name,
                     pb_type_name(type), pb_scalar_identity(reduction->combiner, type),
                     pb_is_long_sum(kernel->terms, reduction, iterations),
                     i + 1 < end ? ", " : ">");
        }
    }
    pb_kernel_define(kernel, "REDUCTIONS", "%s", pb_text_string(&list));
}

static void write_hooks(pb_kernel *kernel, const layout *chosen, bool is_last_pass) {
    const pb_plan *plan = kernel->plan;
    pb_hook of_unit = {.name = "store_unit"};
    pb_index unit = pb_hook_parameter(kernel, &of_unit, units_of(kernel->indices, plan, chosen));
    pb_hook of_chunk = {"store_chunk", of_unit.parameters};
    pb_index chunk = pb_hook_parameter(kernel, &of_chunk, chunks_of(kernel->indices, plan, chosen));
    pb_index lane = pb_hook_lanes(kernel, &of_chunk, chosen->lanes);
    if (chosen->across_rows) {
        of_unit.lane = lane;
        pb_hook_bind_chunk(kernel, &of_unit, &plan->rows, unit);
        pb_hook_bind_chunk(kernel, &of_chunk, &plan->rows, unit);
        pb_hook_bind_flat(kernel, &of_chunk, &plan->inner, chunk);
    } else {
        pb_hook_bind_flat(kernel, &of_unit, &plan->rows, unit);
        pb_hook_bind_flat(kernel, &of_chunk, &plan->rows, unit);
        pb_hook_bind_chunk(kernel, &of_chunk, &plan->inner, chunk);
    }
    pb_term_vector none = {0};
    pb_gpu_fetch(kernel, "UNIT_LOADS", &of_unit,
                 chosen->keeps_unit_loads ? pb_gpu_store_loads(kernel->schedule, plan->row_stores)
                                          : none);
    bool is_streamed = chosen->batch > 0 || (chosen->keeps_chunk_loads && chosen->splits > 1);
    pb_gpu_fetch(kernel, "CHUNK_LOADS", &of_chunk,
                 is_streamed                 ? streamed_loads(kernel->schedule, plan)
                 : chosen->keeps_chunk_loads ? chunk_loads(kernel->schedule, plan)
                                             : none);
    write_operands(kernel, chosen, of_chunk);

    if (is_last_pass) {
        of_unit.stores = plan->row_stores;
        of_chunk.stores = plan->stores;
    }
    write_with_results(kernel, chosen, of_unit, plan->reductions.count);
    write_with_results(kernel, chosen, of_chunk, plan->reductions.count);
}

static int64_t shared_bytes(pb_kernel *kernel, const layout *chosen) {
    int64_t span = chosen->interleaves ? chosen->threads : chosen->group;
    bool is_within_warps = chosen->group == 1 || span <= pb_gpu_of(kernel->schedule)->warp_size;
    int64_t results = is_within_warps && !chosen->in_cluster ? 0 : 2 * chosen->threads;
    if (chosen->in_cluster) {
        results += kernel->plan->reductions.count * (chosen->threads / chosen->group);
    }
    return results * result_lanes(chosen) * (int64_t)sizeof(pb_bits);
}

static void emit(pb_kernel *kernel, const void *settings) {
    const layout *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_index units = units_of(kernel->indices, plan, chosen);
    pb_index chunks = chunks_of(kernel->indices, plan, chosen);
    bool is_last = chosen->pass == sweep_count(kernel->terms, plan);
    bool only_gathers = has_several_launches(chosen) && is_last && plan->stores.count == 0;
    int64_t launched_splits = only_gathers ? 1 : chosen->splits;

    write_hooks(kernel, chosen, is_last);
    if (has_several_launches(chosen)) {
        pb_kernel_pointer(kernel, "partials", plan->storages.items[0],
                          is_last ? PB_READS : PB_READS | PB_WRITES);
    }
    pb_kernel_constant(kernel, "ACROSS_ROWS", chosen->across_rows);
    pb_kernel_constant(kernel, "INTERLEAVES", chosen->interleaves);
    pb_kernel_constant(kernel, "CHUNK_LANES", chosen->lanes);
    pb_kernel_constant(kernel, "GROUP_THREADS", chosen->group);
    pb_kernel_constant(kernel, "MOST_ITERATIONS", chosen->most_iterations);
    pb_kernel_constant(kernel, "KEEPS_LOADS", chosen->keeps_chunk_loads);
    pb_kernel_constant(kernel, "BATCH", chosen->batch);
    pb_kernel_constant(kernel, "SPLITS", chosen->splits);
    pb_kernel_constant(kernel, "IN_CLUSTER", chosen->in_cluster);
    pb_kernel_constant(kernel, "LAUNCHED_SPLITS", launched_splits);
    pb_kernel_constant(kernel, "PASS", chosen->pass);
    pb_kernel_size(kernel, "UNITS", units);
    pb_kernel_size(kernel, "CHUNKS", chunks);
    int64_t overrun = pb_larger(chosen->batch, 1) * chosen->group * chosen->splits;
    pb_kernel_reach(kernel, pb_index_plus(kernel->indices, chunks, overrun));

    pb_index blocks = pb_kernel_cover(kernel, units, chosen->threads / chosen->group);
    pb_gpu_finish(kernel, "gpu/kernels/reduce.cu",
                  pb_index_times(kernel->indices, blocks, launched_splits),
                  (pb_gpu_block){chosen->threads, shared_bytes(kernel, chosen),
                                 chosen->in_cluster ? chosen->splits : 1});
}

static const pb_method method;

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    pb_schedule *schedule = selection->schedule;
    layout chosen = *(const layout *)settings;
    pb_plan launch = *plan;
    int32_t count = plan->reductions.count;
    int32_t sweeps = sweep_count(&schedule->terms, plan);
    if (has_several_launches(&chosen)) {
        pb_index size =
            pb_index_times(schedule->indices, units_of(schedule->indices, plan, &chosen),
                           count * chosen.splits * result_lanes(&chosen));
        PB_PUSH(schedule->arena, launch.storages, pb_storage_temporary(schedule, PB_U64, size));
    }
    for (chosen.pass = has_several_launches(&chosen) ? 0 : sweeps; chosen.pass <= sweeps;
         chosen.pass++) {
        pb_add_launch(selection, &method, &launch, &chosen);
    }
}

static const pb_method method = {"reduce", PB_WITH_SETTINGS(layout), 0, expand, emit};

bool pb_gpu_propose_reduction(pb_candidates *list, const pb_plan *plan) {
    layout chosen = {0};
    const pb_gpu *gpu = pb_gpu_of(list->schedule);
    int64_t block_units = choose_direction(list->schedule, plan, &chosen);
    extent work = extent_of(list->schedule, plan, &chosen);
    choose_group(gpu, plan, work, block_units, &chosen);
    choose_splits(gpu, work, &chosen);
    choose_loads(list->schedule, plan, work, &chosen);
    return pb_offer(list, &method, plan, &chosen, 0);
}
