/* The method of gpu/kernels/sort/suppress.cu. A row has only one block, so where rows are few, a
 * launch before it compares their boxes with the whole GPU. */
#include <limits.h>

#include "codegen/sort.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"
#include "graph/suppression.h"

enum {
    THREADS = 512, /* keep a processor busy, with the registers for several boxes in flight */
    VERDICT_BYTES = 16,
    /* Of all rows together. One row's masks then take 68 MB, which grows with the square. */
    MOST_MASKED_BATCHES = 64,
};

/* Up to so many batches of each row have masks, which are the plan's storage. */
PB_SETTINGS(suppression, masked_batches);

static pb_type mask_type(const pb_schedule *schedule) {
    return pb_gpu_of(schedule)->warp_size == 64 ? PB_U64 : PB_U32;
}

static pb_index batches_of(pb_index_pool *indices, const pb_plan *plan, const suppression *chosen) {
    return pb_index_min(indices, pb_axes_tiles(indices, &plan->inner, THREADS),
                        pb_index_constant(indices, chosen->masked_batches));
}

/* Gives the bytes of a batch. */
static int64_t begin(pb_kernel *kernel, const suppression *chosen, pb_use use) {
    pb_type type = pb_kernel_suppression(kernel);
    pb_kernel_define(kernel, "MASK", "%s", pb_type_name(mask_type(kernel->schedule)));
    pb_kernel_cover(kernel, pb_axes_size(kernel->indices, &kernel->plan->inner), THREADS);
    if (chosen->masked_batches > 0) {
        pb_storage masks = kernel->plan->storages.items[0];
        pb_kernel_pointer(kernel, "masks", masks, use);
        pb_kernel_reach(kernel, kernel->schedule->storages.items[masks].size);
        pb_kernel_size(kernel, "BATCHES", batches_of(kernel->indices, kernel->plan, chosen));
        pb_kernel_constant(kernel, "MOST_BATCHES", chosen->masked_batches);
    }
    return THREADS * PB_BOX_EDGES * (int64_t)pb_type_size(type);
}

static void emit_conflicts(pb_kernel *kernel, const void *settings) {
    pb_index_pool *indices = kernel->indices;
    int64_t shared_bytes = begin(kernel, settings, PB_WRITES);
    pb_index batches = batches_of(indices, kernel->plan, settings);
    pb_index blocks = pb_index_mul(indices, pb_axes_size(indices, &kernel->plan->rows),
                                   pb_index_mul(indices, batches, batches));
    pb_gpu_finish(kernel, "gpu/kernels/sort/conflicts.cu", blocks,
                  (pb_gpu_block){THREADS, shared_bytes});
}

static void emit(pb_kernel *kernel, const void *settings) {
    const suppression *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    int64_t warps = THREADS / pb_gpu_of(kernel->schedule)->warp_size;
    int64_t shared_bytes = begin(kernel, chosen, PB_READS) + warps * VERDICT_BYTES +
                           chosen->masked_batches * THREADS / CHAR_BIT;
    pb_index rows = pb_axes_size(indices, &plan->rows);
    pb_index edges = pb_index_times(
        indices, pb_index_mul(indices, rows, pb_axes_size(indices, &plan->inner)), PB_BOX_EDGES);
    pb_storage kept = pb_storage_temporary(
        kernel->schedule, pb_term_type(kernel->terms, plan->operands[0].term), edges);
    pb_kernel_pointer(kernel, "kept", kept, PB_READS | PB_WRITES);
    pb_kernel_reach(kernel, edges);
    pb_gpu_finish(kernel, "gpu/kernels/sort/suppress.cu", rows,
                  (pb_gpu_block){THREADS, shared_bytes});
}

static const pb_method conflicts_method = {"find-conflicts", PB_WITH_SETTINGS(suppression),
                                           .emit = emit_conflicts};
static const pb_method method;

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    const suppression *chosen = settings;
    pb_schedule *schedule = selection->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_plan launch = *plan;
    if (chosen->masked_batches > 0) {
        pb_index batches = batches_of(indices, plan, chosen);
        pb_index twice_pairs = pb_index_mul(indices, batches, pb_index_plus(indices, batches, 1));
        pb_index size = pb_index_times(
            indices, pb_index_mul(indices, pb_axes_size(indices, &plan->rows), twice_pairs),
            THREADS * THREADS / 2 / pb_gpu_of(schedule)->warp_size);
        PB_PUSH(schedule->arena, launch.storages,
                pb_storage_temporary(schedule, mask_type(schedule), size));
        pb_plan conflicts = launch;
        conflicts.stores = (pb_store_vector){0};
        pb_add_launch(selection, &conflicts_method, &conflicts, chosen);
    }
    pb_add_launch(selection, &method, &launch, chosen);
}

static const pb_method method = {"suppress", PB_WITH_SETTINGS(suppression), 0, expand, emit};

bool pb_gpu_propose_suppression(pb_candidates *list, const pb_plan *plan) {
    pb_index_pool *indices = list->schedule->indices;
    bool is_long = pb_axes_most(indices, &plan->inner) > THREADS;
    suppression chosen = {is_long ? MOST_MASKED_BATCHES / pb_axes_planned(indices, &plan->rows)
                                  : 0};
    return pb_offer(list, &method, plan, &chosen, 0);
}
