/* The method of kernels/linalg/factor.cu. */
#include "codegen/factor.h"

#include "base/integer.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"

enum {
    USUAL_BLOCK = 128,
    LARGEST_BLOCK = 512,
    CANDIDATE_BYTES = 16,     /* a warp's best pivot, and its row */
    WIDEST_IN_REGISTERS = 32, /* the code's length grows with its square */
};

/* A matrix that is not `in_shared` memory is in a temporary. */
PB_SETTINGS(elimination, matrix_threads, block_matrices, in_shared, in_registers);

/* From one column to the next. It is odd, so that the elements of a row are in different banks. */
static pb_index column_stride(pb_index_pool *indices, const pb_plan *plan) {
    pb_index height = pb_index_upper_bound(indices, pb_axes_size(indices, &plan->inner));
    pb_index pairs = pb_index_div(indices, height, pb_index_constant(indices, 2));
    return pb_index_plus(indices, pb_index_times(indices, pairs, 2), 1);
}

static double matrix_bytes(pb_index_pool *indices, const pb_plan *plan) {
    return (double)pb_index_at(indices, column_stride(indices, plan))->high *
           (double)(pb_axes_most(indices, &plan->columns) *
                    (int64_t)pb_type_size(plan->accumulator));
}

static int64_t candidate_bytes(const pb_gpu *gpu, int64_t matrix_threads) {
    return matrix_threads > gpu->warp_size ? matrix_threads / gpu->warp_size * CANDIDATE_BYTES : 0;
}

static void emit(pb_kernel *kernel, const void *settings) {
    const elimination *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    pb_index stride = column_stride(indices, plan);
    pb_index blocks =
        pb_kernel_cover(kernel, pb_axes_size(indices, &plan->rows), chosen->block_matrices);
    pb_gpu_block block = {chosen->matrix_threads * chosen->block_matrices,
                          candidate_bytes(pb_gpu_of(kernel->schedule), chosen->matrix_threads)};
    pb_kernel_factor(kernel);
    pb_kernel_size(kernel, "STRIDE", stride);
    pb_kernel_constant(kernel, "MATRIX_THREADS", chosen->matrix_threads);
    pb_kernel_constant(kernel, "CANDIDATE_BYTES", block.shared_bytes);
    pb_kernel_constant(kernel, "IN_SHARED", chosen->in_shared);
    pb_kernel_constant(kernel, "IN_REGISTERS", chosen->in_registers);
    if (chosen->in_shared) {
        block.shared_bytes += chosen->block_matrices * (int64_t)matrix_bytes(indices, plan);
    } else {
        pb_index size =
            pb_index_times(indices, pb_index_mul(indices, blocks, stride),
                           chosen->block_matrices * pb_axes_most(indices, &plan->columns));
        pb_kernel_reach(kernel, size);
        pb_kernel_pointer(kernel, "work",
                          pb_storage_temporary(kernel->schedule, plan->accumulator, size),
                          PB_READS | PB_WRITES);
    }
    pb_gpu_finish(kernel, "gpu/kernels/linalg/factor.cu", blocks, block);
}

static const pb_method method = {"eliminate", PB_WITH_SETTINGS(elimination), .emit = emit};

/* A thread for each row. Only matrices that fit a warp share a block, as they need no barrier. */
bool pb_gpu_propose_factor(pb_candidates *list, const pb_plan *plan) {
    pb_index_pool *indices = list->schedule->indices;
    const pb_gpu *gpu = pb_gpu_of(list->schedule);
    int64_t height = pb_index_typical(indices, column_stride(indices, plan)) - 1;
    elimination chosen = {1, 1};
    while (chosen.matrix_threads < pb_smaller(height, LARGEST_BLOCK)) {
        chosen.matrix_threads *= 2;
    }
    double room = (double)(gpu->block_shared_bytes - candidate_bytes(gpu, chosen.matrix_threads));
    if (chosen.matrix_threads <= gpu->warp_size) {
        int64_t threads = pb_axes_planned(indices, &plan->rows) * chosen.matrix_threads;
        bool fills_blocks =
            threads >= (int64_t)gpu->processors * USUAL_BLOCK &&
            USUAL_BLOCK * matrix_bytes(indices, plan) <= room * (double)chosen.matrix_threads;
        chosen.block_matrices =
            (fills_blocks ? USUAL_BLOCK : gpu->warp_size) / chosen.matrix_threads;
    }
    chosen.in_shared = (double)chosen.block_matrices * matrix_bytes(indices, plan) <= room;
    chosen.in_registers = plan->factorization == PB_CHOLESKY &&
                          chosen.matrix_threads <= WIDEST_IN_REGISTERS &&
                          chosen.matrix_threads >= pb_axes_most(indices, &plan->depth);
    return pb_offer(list, &method, plan, &chosen, 0);
}
