/* The method of gpu/kernels/sort/suppress.cu. */
#include "codegen/sort.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"
#include "graph/suppression.h"

enum {
    THREADS = 512, /* keep a processor busy, with the registers for several boxes in flight */
    VERDICT_BYTES = 16,
};

static void emit(pb_kernel *kernel, const void *settings) {
    (void)settings;
    pb_index_pool *indices = kernel->indices;
    pb_type type = pb_kernel_suppression(kernel);
    pb_index rows = pb_axes_size(indices, &kernel->plan->rows);
    pb_index length = pb_axes_size(indices, &kernel->plan->inner);
    pb_index edges = pb_index_times(indices, pb_index_mul(indices, rows, length), PB_BOX_EDGES);
    pb_kernel_pointer(kernel, "kept", pb_storage_temporary(kernel->schedule, type, edges),
                      PB_READS | PB_WRITES);
    pb_kernel_reach(kernel, pb_index_plus(indices, edges, 2 * THREADS));
    int64_t warps = THREADS / pb_gpu_of(kernel->schedule)->warp_size;
    int64_t shared_bytes =
        THREADS * PB_BOX_EDGES * (int64_t)pb_type_size(type) + warps * VERDICT_BYTES;
    pb_gpu_finish(kernel, "gpu/kernels/sort/suppress.cu", rows,
                  (pb_gpu_block){THREADS, shared_bytes});
}

static const pb_method method = {"suppress", .emit = emit};

bool pb_gpu_propose_suppression(pb_candidates *list, const pb_plan *plan) {
    return pb_offer(list, &method, plan, NULL, 0);
}
