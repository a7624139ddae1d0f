/* Finds the masks of sort/boxes.cuh with the whole GPU. A block has a pair of batches. */
#include "gpu/kernels/sort/boxes.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    index_t row = quotient(block_id(0), BATCHES * BATCHES);
    index_t batch = residue(quotient(block_id(0), BATCHES), BATCHES);
    index_t earlier = residue(block_id(0), BATCHES);
    start_in_order();
    if (earlier > batch || !has_masks(a, row, batch)) {
        return;
    }

    static_assert(THREADS * sizeof(box) <= SHARED_BYTES);
    box *others = (box *)shared_memory();
    candidate tested(a, row, batch * THREADS + thread_id());
    others[thread_id()] = candidate(a, row, earlier * THREADS + thread_id()).own;
    sync_block();
    for (int warp = 0; warp < WARPS; warp++) {
        masks_of(a, row, batch)[(earlier * WARPS + warp) * THREADS] =
            tested.conflicts_with(others + warp * WARP_SIZE);
    }
}
