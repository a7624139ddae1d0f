/* The method for scatters that sorts the updates by place. gpu/kernels/scatter/segments.cu explains
 * the terms. */
#include "base/integer.h"
#include "codegen/combiner.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/loads.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/scatter/hooks.h"
#include "gpu/compile/scatter/methods.h"
#include "select/scatter.h"

enum {
    FAN = 32,
    MOST_LEVELS = 3,
    LONGEST_TOP_LEVEL = 512, /* that one thread adds up, if all updates have one place */
    LONGEST_RUN = 32,
    WAVES = 2, /* of threads, so that those with more to do are not left alone at the end */
    LOADED_REGISTERS = 32, /* of updates that are in flight at once */
    MOST_IN_FLIGHT = 4,    /* each has its own copy of the hook */
};

PB_SETTINGS(segmenting, lanes, in_flight, run, threads, levels, level);

static int64_t chunk_registers(const pb_term_pool *terms, const pb_plan *plan, int64_t lanes) {
    return lanes *
           pb_ceiling_divide((int64_t)pb_type_size(pb_combined_type(terms, plan)), sizeof(int32_t));
}

static void emit(pb_kernel *kernel, const void *settings) {
    const segmenting *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    pb_scatter_rows rows = pb_scatter_rows_of(kernel->schedule, plan);
    pb_index batch = pb_axes_size(indices, &rows.batch);
    pb_index updates = pb_axes_size(indices, &plan->inner);
    pb_index chunks = pb_axes_tiles(indices, &rows.slice, chosen->lanes);
    pb_index runs = chosen->level > 0 ? updates : pb_kernel_cover(kernel, updates, chosen->run);
    for (int64_t level = 0; level < chosen->level; level++) {
        runs = pb_index_div(indices, runs, pb_index_constant(indices, FAN));
    }

    pb_gpu_scatter_axes axes = {rows.batch, plan->inner, plan->columns, rows.slice};
    pb_gpu_update_hook(kernel, &axes, chosen->lanes);
    if (chosen->level == 0) {
        pb_gpu_total_hook(kernel, &axes, chosen->lanes);
    }
    pb_kernel_combiner(kernel, &plan->reductions.items[0]);
    pb_kernel_pointer(kernel, "places", plan->storages.items[0], PB_READS);
    pb_kernel_pointer(kernel, "numbers", plan->storages.items[1], PB_READS);
    if (chosen->levels > 0) {
        pb_kernel_pointer(kernel, "partials", plan->storages.items[2],
                          chosen->level > 0 ? PB_READS | PB_WRITES : PB_READS);
    }
    pb_kernel_constant(kernel, "CHUNK_LANES", chosen->lanes);
    pb_kernel_constant(kernel, "ITEMS", chosen->in_flight);
    pb_kernel_constant(kernel, "FAN", FAN);
    pb_kernel_constant(kernel, "LEVELS", chosen->levels);
    pb_kernel_constant(kernel, "LEVEL", chosen->level);
    pb_kernel_constant(kernel, "RUN", chosen->run);
    pb_kernel_size(kernel, "BATCH", batch);
    pb_kernel_size(kernel, "UPDATES", updates);
    pb_kernel_size(kernel, "CHUNKS", chunks);
    pb_kernel_size(kernel, "RUNS", runs);
    pb_index per_update = pb_index_mul(indices, batch, chunks);
    pb_kernel_reach(kernel,
                    pb_index_mul(indices, per_update, pb_index_plus(indices, updates, FAN)));
    pb_kernel_reach(kernel, pb_index_times(indices, updates, 2));
    pb_gpu_finish(kernel, "gpu/kernels/scatter/segments.cu",
                  pb_kernel_cover(kernel, pb_index_mul(indices, per_update, runs), chosen->threads),
                  (pb_gpu_block){chosen->threads});
}

static const pb_method method;

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    pb_schedule *schedule = selection->schedule;
    pb_index_pool *indices = schedule->indices;
    segmenting chosen = *(const segmenting *)settings;
    pb_plan launch = pb_sort_updates(selection, plan);
    if (chosen.levels > 0) {
        pb_index entries = pb_index_div(indices, pb_axes_size(indices, &plan->inner),
                                        pb_index_constant(indices, FAN - 1));
        pb_index size = pb_index_mul(indices, entries, pb_axes_size(indices, &plan->rows));
        size = pb_index_times(indices, size, chunk_registers(&schedule->terms, plan, 1));
        PB_PUSH(schedule->arena, launch.storages, pb_storage_temporary(schedule, PB_U32, size));
    }
    for (chosen.level = 1; chosen.level <= chosen.levels; chosen.level++) {
        pb_add_launch(selection, &method, &launch, &chosen);
    }
    chosen.level = 0;
    pb_add_launch(selection, &method, &launch, &chosen);
}

static const pb_method method = {"segments", PB_WITH_SETTINGS(segmenting), 0, expand, emit};

bool pb_gpu_offer_segments(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_axes slice = pb_scatter_rows_of(schedule, plan).slice;
    int64_t updates = pb_axes_planned(indices, &plan->inner);
    segmenting chosen = {pb_gpu_lanes(schedule, plan, &slice)};

    /* A run has about one segment in it; or more, which evens out the runs, if the GPU stays full.
     */
    int64_t chunks = pb_axes_planned(indices, &plan->rows) / chosen.lanes;
    int64_t share = chunks * updates / (WAVES * schedule->target->filling_threads);
    int64_t segment = pb_ceiling_divide(updates, pb_axes_planned(indices, &plan->columns));
    chosen.run = pb_smaller(pb_larger(pb_smaller(segment, LONGEST_RUN / 2), share), LONGEST_RUN);
    chosen.in_flight = pb_smaller(
        LOADED_REGISTERS / chunk_registers(&schedule->terms, plan, chosen.lanes), MOST_IN_FLIGHT);
    chosen.threads = pb_gpu_block_threads(pb_gpu_of(schedule), chunks * (updates / chosen.run));
    for (; updates > LONGEST_TOP_LEVEL && chosen.levels < MOST_LEVELS; updates /= FAN) {
        chosen.levels++;
    }
    return pb_offer(list, &method, plan, &chosen, 0);
}
