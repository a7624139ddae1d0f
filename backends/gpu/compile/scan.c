/* Scan plans. Lanes go the way that the stores run. Thread groups are as small as fills the GPU,
 * and rows are split only when the largest groups leave processors idle, since a split row is read
 * twice. gpu/kernels/scan.cu explains the terms. */
#include "base/integer.h"
#include "codegen/combiner.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/loads.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"

enum {
    CHUNK_REGISTERS = 8,
    TILE_REGISTERS = 16,     /* of one thread, whose loads are in flight at once */
    MOST_ITERATIONS = 8,     /* each has its own copy of the hooks */
    FEWEST_UNITS_ACROSS = 8, /* in a block, so that its loads take whole sectors */
    BUNDLE_SPLITS = 16,
    MOST_BUNDLES = 32, /* every thread adds them up, one after another */
    FEWEST_SPLITS = 4, /* with fewer, another launch costs more than it saves */
    BLOCKS_EACH = 4,   /* on each processor, so that one loads while another waits at a barrier */
};

PB_SETTINGS(tiling, across_rows, lanes, iterations, group, threads, splits, finds_totals);

static pb_index units_of(pb_index_pool *indices, const pb_plan *plan, const tiling *chosen) {
    return pb_axes_tiles(indices, &plan->rows, chosen->across_rows ? chosen->lanes : 1);
}

static pb_index chunks_of(pb_index_pool *indices, const pb_plan *plan, const tiling *chosen) {
    return pb_axes_tiles(indices, &plan->inner, chosen->across_rows ? 1 : chosen->lanes);
}

static int64_t element_registers(const pb_term_pool *terms, const pb_plan *plan) {
    return pb_ceiling_divide((int64_t)pb_type_size(pb_combined_type(terms, plan)), sizeof(int32_t));
}

/* Of what a unit has come to. */
static int64_t result_registers(const pb_term_pool *terms, const pb_plan *plan,
                                const tiling *chosen) {
    return element_registers(terms, plan) * (chosen->across_rows ? chosen->lanes : 1);
}

/* ---- Emitting ---- */

static void write_hooks(pb_kernel *kernel, const tiling *chosen) {
    const pb_plan *plan = kernel->plan;
    pb_hook load = {.name = "load_chunk", .result = plan->reductions.items[0].operand};
    if (chosen->across_rows) {
        pb_hook_chunks(kernel, &load, &plan->rows, chosen->lanes);
        pb_hook_axes(kernel, &load, &plan->inner);
    } else {
        pb_hook_axes(kernel, &load, &plan->rows);
        pb_hook_chunks(kernel, &load, &plan->inner, chosen->lanes);
    }
    pb_kernel_hook(kernel, &load);

    pb_hook store = load;
    store.name = "store_chunk";
    store.result = PB_NO_TERM;
    store.stores = chosen->finds_totals ? (pb_store_vector){0} : plan->stores;
    pb_hook_take(kernel, &store,
                 pb_term_given(kernel->terms, pb_combined_type(kernel->terms, plan), 0), true);
    pb_kernel_hook(kernel, &store);
}

static void emit(pb_kernel *kernel, const void *settings) {
    const tiling *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    pb_index units = units_of(indices, plan, chosen);
    pb_index chunks = chunks_of(indices, plan, chosen);

    write_hooks(kernel, chosen);
    pb_kernel_combiner(kernel, &plan->reductions.items[0]);
    if (chosen->splits > 1) {
        pb_kernel_pointer(kernel, "totals", plan->storages.items[0],
                          chosen->finds_totals ? PB_WRITES : PB_READS);
        pb_kernel_constant(kernel, "BUNDLE_SPLITS", BUNDLE_SPLITS);
        pb_kernel_reach(kernel, pb_index_times(indices, units, chosen->splits));
    }
    pb_kernel_constant(kernel, "ACROSS_ROWS", chosen->across_rows);
    pb_kernel_constant(kernel, "CHUNK_LANES", chosen->lanes);
    pb_kernel_constant(kernel, "ITERATIONS", chosen->iterations);
    pb_kernel_constant(kernel, "GROUP_THREADS", chosen->group);
    pb_kernel_constant(kernel, "SPLITS", chosen->splits);
    pb_kernel_constant(kernel, "FINDS_TOTALS", chosen->finds_totals);
    pb_kernel_size(kernel, "UNITS", units);
    pb_kernel_size(kernel, "CHUNKS", chunks);
    pb_kernel_size(
        kernel, "SPLIT_TILES",
        pb_kernel_cover(kernel, chunks, chosen->splits * chosen->group * chosen->iterations));

    pb_index blocks = pb_kernel_cover(kernel, units, chosen->threads / chosen->group);
    int64_t posted = result_registers(kernel->terms, plan, chosen) * (int64_t)sizeof(int32_t);
    pb_gpu_finish(kernel, "gpu/kernels/scan.cu", pb_index_times(indices, blocks, chosen->splits),
                  (pb_gpu_block){chosen->threads, 2 * chosen->threads * posted});
}

static const pb_method method;

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    pb_schedule *schedule = selection->schedule;
    tiling chosen = *(const tiling *)settings;
    pb_plan launch = *plan;
    if (chosen.splits > 1) {
        pb_index size =
            pb_index_times(schedule->indices, units_of(schedule->indices, plan, &chosen),
                           chosen.splits * result_registers(&schedule->terms, plan, &chosen));
        PB_PUSH(schedule->arena, launch.storages, pb_storage_temporary(schedule, PB_U32, size));
        chosen.finds_totals = true;
        pb_add_launch(selection, &method, &launch, &chosen);
        chosen.finds_totals = false;
    }
    pb_add_launch(selection, &method, &launch, &chosen);
}

static const pb_method method = {"scan", PB_WITH_SETTINGS(tiling), 0, expand, emit};

/* ---- Choosing ---- */

static void choose_group(const pb_schedule *schedule, int64_t units, int64_t chunks,
                         tiling *chosen) {
    const pb_gpu *gpu = pb_gpu_of(schedule);
    int64_t fewest_units = 1;
    while (chosen->across_rows && fewest_units < pb_smaller(units, FEWEST_UNITS_ACROSS)) {
        fewest_units *= 2;
    }
    for (chosen->group = 1; chosen->group * fewest_units < PB_GPU_LARGE_BLOCK; chosen->group *= 2) {
        bool coalesces = !chosen->across_rows && chosen->group < pb_smaller(chunks, gpu->warp_size);
        bool fills = chosen->group * chosen->iterations < chunks &&
                     units * chosen->group < schedule->target->filling_threads / 2;
        if (!coalesces && !fills) {
            break;
        }
    }
    chosen->iterations = pb_smaller(chosen->iterations, pb_ceiling_divide(chunks, chosen->group));
    chosen->threads =
        pb_larger(pb_gpu_block_threads(gpu, units * chosen->group), chosen->group * fewest_units);
}

static int64_t choose_splits(const pb_gpu *gpu, int64_t units, int64_t chunks,
                             const tiling *chosen) {
    int64_t blocks = pb_ceiling_divide(units, chosen->threads / chosen->group);
    int64_t tiles = pb_ceiling_divide(chunks, chosen->group * chosen->iterations);
    int64_t most = pb_smaller(BUNDLE_SPLITS * pb_smaller(chosen->group, MOST_BUNDLES),
                              (int64_t)gpu->processors * BLOCKS_EACH / blocks);
    if (blocks >= gpu->processors || pb_smaller(most, tiles) < FEWEST_SPLITS) {
        return 1;
    }
    return pb_ceiling_divide(tiles, pb_ceiling_divide(tiles, most));
}

bool pb_gpu_propose_scan(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    int64_t registers = element_registers(&schedule->terms, plan);
    tiling chosen = {pb_runs_along(indices, plan->stores.items[0].offset, &plan->rows)};
    chosen.lanes =
        pb_smaller(pb_gpu_lanes(schedule, plan, chosen.across_rows ? &plan->rows : &plan->inner),
                   CHUNK_REGISTERS / registers);
    chosen.iterations = pb_smaller(TILE_REGISTERS / (chosen.lanes * registers), MOST_ITERATIONS);

    int64_t units = pb_larger(pb_index_typical(indices, units_of(indices, plan, &chosen)), 1);
    int64_t chunks = pb_larger(pb_index_typical(indices, chunks_of(indices, plan, &chosen)), 1);
    choose_group(schedule, units, chunks, &chosen);
    chosen.splits = choose_splits(pb_gpu_of(schedule), units, chunks, &chosen);
    return pb_offer(list, &method, plan, &chosen, 0);
}
