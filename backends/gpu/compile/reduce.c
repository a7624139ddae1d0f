/* Reduce plans. Lanes go along whichever of the rows and the inner axes the loads run along. Thread
 * groups are as small as fills the GPU and lets a row stay in registers; rows are split only when
 * the largest groups still leave it mostly idle. gpu/kernels/reduce.cu explains the terms. */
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
};

/* A unit is a row, or with lanes across the rows a chunk of them. A group of threads reduces one.
 */
PB_SETTINGS(layout, across_rows, lanes, group, threads, splits,
            most_iterations,                     /* 0 for too many to unroll */
            keeps_chunk_loads, keeps_unit_loads, /* in registers, fetched ahead */
            pass /* with splits, each reduction has a launch, and the stores one more */);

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

static void choose_direction(pb_schedule *schedule, const pb_plan *plan, layout *chosen) {
    pb_term_vector operands = pb_reduced_terms(schedule->arena, plan);
    double along_inner = pb_gpu_bytes_along(schedule, operands, &plan->inner, &plan->rows);
    double along_rows = pb_gpu_bytes_along(schedule, operands, &plan->rows, &plan->inner);
    chosen->across_rows =
        along_rows > along_inner || (along_rows > 0 && scatters(schedule, operands, &plan->inner) &&
                                     !scatters(schedule, operands, &plan->rows));
    chosen->lanes = pb_gpu_lanes(schedule, plan, chosen->across_rows ? &plan->rows : &plan->inner);
}

static void choose_group(pb_schedule *schedule, const pb_plan *plan, layout *chosen) {
    const pb_gpu *gpu = pb_gpu_of(schedule);
    int64_t units = pb_larger(
        1, pb_index_typical(schedule->indices, units_of(schedule->indices, plan, chosen)));
    int64_t chunks =
        pb_index_typical(schedule->indices, chunks_of(schedule->indices, plan, chosen));
    int64_t busy = (int64_t)gpu->processors * BUSY_THREADS;
    bool rereads = plan->reductions.count > 1 || plan->stores.count > 0;
    bool is_window = plan->inner.extents.rank > 1 && chunks <= MOST_UNROLLED_ITERATIONS;

    int64_t group = 1;
    int64_t largest = LARGEST_GROUP;
    if (chosen->across_rows) {
        largest = LARGEST_BLOCK_ACROSS / pb_smaller(units, FEWEST_UNITS_ACROSS);
    }
    if (chunks <= SHORT_WINDOW && (is_window || chosen->across_rows)) {
        largest = 1;
    }
    for (; 2 * group <= largest && chunks > group; group *= 2) {
        bool is_long = chunks > group * SHORT_RUN;
        bool coalesces = !chosen->across_rows && !is_window && group < gpu->warp_size;
        bool keeps = !chosen->across_rows && rereads;
        if (!(units * group < busy || (is_long && (coalesces || keeps)))) {
            break;
        }
    }
    chosen->group = group;

    int64_t least_block = chosen->across_rows ? group * FEWEST_UNITS_ACROSS : group;
    chosen->threads = pb_larger(pb_gpu_block_threads(gpu, units * group), least_block);
    if (chosen->across_rows) {
        chosen->threads = pb_smaller(chosen->threads, LARGEST_BLOCK_ACROSS);
    }
    int64_t splits = pb_smaller(busy / (units * group), chunks / (group * ITERATIONS_OF_A_SPLIT));
    chosen->splits = splits > 2 ? splits : 1;
}

/* Loads are fetched ahead, and kept, where they fit in registers. */
static void choose_loads(pb_schedule *schedule, const pb_plan *plan, layout *chosen) {
    int64_t most_chunks =
        pb_index_at(schedule->indices, chunks_of(schedule->indices, plan, chosen))->high;
    int64_t iterations = pb_ceiling_divide(most_chunks, chosen->group * chosen->splits);
    bool is_window = chosen->group == 1 && plan->inner.extents.rank > 1;
    chosen->most_iterations =
        iterations <= (is_window ? MOST_UNROLLED_ITERATIONS : SHORT_WINDOW) ? iterations : 0;
    if (chosen->splits > 1) {
        return;
    }

    pb_term_vector loads = chunk_loads(schedule, plan);
    double needed = pb_gpu_load_registers(schedule, loads) * (double)(chosen->lanes * iterations);
    chosen->keeps_chunk_loads =
        loads.count > 0 && chosen->most_iterations > 0 && needed <= KEPT_REGISTERS;
    double unit_registers =
        pb_gpu_load_registers(schedule, pb_gpu_store_loads(schedule, plan->row_stores));
    chosen->keeps_unit_loads = unit_registers * (double)result_lanes(chosen) <=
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
    pb_index iterations =
        pb_index_ceiling_div(kernel->indices, chunks_of(kernel->indices, kernel->plan, chosen),
                             chosen->group * chosen->splits);
    pb_text list = {.arena = kernel->arena};
    for (int32_t i = 0; i < kernel->plan->reductions.count; i++) {
        const pb_reduction *reduction = &kernel->plan->reductions.items[i];
        pb_type type = pb_term_type(kernel->terms, reduction->operand);
        hook.name = pb_format(kernel->arena, "operand_%d", i);
        hook.result = reduction->operand;
        write_with_results(kernel, chosen, hook, i);
        pb_print(&list, "%sreduction<%s, %s, %s_%s, 0x%" PRIx64 "ull, %d>", i > 0 ? ", " : "",
                 pb_type_name(type), hook.name, pb_scalar_infos[reduction->combiner].name,
                 pb_type_name(type), pb_scalar_identity(reduction->combiner, type),
                 pb_is_long_sum(kernel->terms, reduction, iterations));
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
    pb_gpu_fetch(kernel, "CHUNK_LOADS", &of_chunk,
                 chosen->keeps_chunk_loads ? chunk_loads(kernel->schedule, plan) : none);
    write_operands(kernel, chosen, of_chunk);

    if (is_last_pass) {
        of_unit.stores = plan->row_stores;
        of_chunk.stores = plan->stores;
    }
    write_with_results(kernel, chosen, of_unit, plan->reductions.count);
    write_with_results(kernel, chosen, of_chunk, plan->reductions.count);
}

static int64_t shared_bytes(pb_kernel *kernel, const layout *chosen) {
    int64_t span = chosen->across_rows ? chosen->threads : chosen->group;
    if (chosen->group == 1 || span <= pb_gpu_of(kernel->schedule)->warp_size) {
        return 0;
    }
    return 2 * chosen->threads * result_lanes(chosen) * (int64_t)sizeof(pb_bits);
}

static void emit(pb_kernel *kernel, const void *settings) {
    const layout *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_index units = units_of(kernel->indices, plan, chosen);
    pb_index chunks = chunks_of(kernel->indices, plan, chosen);
    bool is_last = chosen->pass == plan->reductions.count;
    int64_t launched_splits = is_last && plan->stores.count == 0 ? 1 : chosen->splits;

    write_hooks(kernel, chosen, is_last);
    if (chosen->splits > 1) {
        pb_kernel_pointer(kernel, "partials", plan->storages.items[0],
                          is_last ? PB_READS : PB_READS | PB_WRITES);
    }
    pb_kernel_constant(kernel, "ACROSS_ROWS", chosen->across_rows);
    pb_kernel_constant(kernel, "CHUNK_LANES", chosen->lanes);
    pb_kernel_constant(kernel, "GROUP_THREADS", chosen->group);
    pb_kernel_constant(kernel, "MOST_ITERATIONS", chosen->most_iterations);
    pb_kernel_constant(kernel, "KEEPS_LOADS", chosen->keeps_chunk_loads);
    pb_kernel_constant(kernel, "SPLITS", chosen->splits);
    pb_kernel_constant(kernel, "LAUNCHED_SPLITS", launched_splits);
    pb_kernel_constant(kernel, "PASS", chosen->pass);
    pb_kernel_size(kernel, "UNITS", units);
    pb_kernel_size(kernel, "CHUNKS", chunks);
    pb_kernel_reach(kernel, pb_index_plus(kernel->indices, chunks, chosen->group * chosen->splits));

    pb_index blocks = pb_kernel_cover(kernel, units, chosen->threads / chosen->group);
    pb_gpu_finish(kernel, "gpu/kernels/reduce.cu",
                  pb_index_times(kernel->indices, blocks, launched_splits),
                  (pb_gpu_block){chosen->threads, shared_bytes(kernel, chosen)});
}

static const pb_method method;

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    pb_schedule *schedule = selection->schedule;
    layout chosen = *(const layout *)settings;
    pb_plan launch = *plan;
    int32_t count = plan->reductions.count;
    if (chosen.splits > 1) {
        pb_index size =
            pb_index_times(schedule->indices, units_of(schedule->indices, plan, &chosen),
                           count * chosen.splits * result_lanes(&chosen));
        PB_PUSH(schedule->arena, launch.storages, pb_storage_temporary(schedule, PB_U64, size));
    }
    for (chosen.pass = chosen.splits > 1 ? 0 : count; chosen.pass <= count; chosen.pass++) {
        pb_add_launch(selection, &method, &launch, &chosen);
    }
}

static const pb_method method = {"reduce", PB_WITH_SETTINGS(layout), 0, expand, emit};

bool pb_gpu_propose_reduction(pb_candidates *list, const pb_plan *plan) {
    layout chosen = {0};
    choose_direction(list->schedule, plan, &chosen);
    choose_group(list->schedule, plan, &chosen);
    choose_loads(list->schedule, plan, &chosen);
    return pb_offer(list, &method, plan, &chosen, 0);
}
