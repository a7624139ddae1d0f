/* The method of gpu/kernels/descent.cu. */
#include "codegen/descent.h"

#include "gpu/compile/emit.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"

PB_SETTINGS(descent, threads);

static pb_index walks_of(pb_index_pool *indices, const pb_plan *plan) {
    return pb_index_mul(indices, pb_axes_size(indices, &plan->rows),
                        pb_axes_size(indices, &plan->inner));
}

static void emit(pb_kernel *kernel, const void *settings) {
    const descent *chosen = settings;
    pb_kernel_descent(kernel);
    pb_index blocks =
        pb_kernel_cover(kernel, walks_of(kernel->indices, kernel->plan), chosen->threads);
    pb_gpu_finish(kernel, "gpu/kernels/descent.cu", blocks, (pb_gpu_block){chosen->threads});
}

static const pb_method method = {"descend", PB_WITH_SETTINGS(descent), .emit = emit};

bool pb_gpu_propose_descent(pb_candidates *list, const pb_plan *plan) {
    pb_index_pool *indices = list->schedule->indices;
    int64_t walks = pb_index_typical(indices, walks_of(indices, plan));
    descent chosen = {pb_gpu_block_threads(pb_gpu_of(list->schedule), walks)};
    return pb_offer(list, &method, plan, &chosen, 0);
}
