/* The first launch of each pass of a radix sort: it counts the values of one digit in each tile. */
#include "gpu/kernels/sort/tile.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    index_t row = quotient(block_id(0), TILES);
    index_t tile = residue(block_id(0), TILES);
    static_assert(RADIX * sizeof(u32) <= SHARED_BYTES);
    u32 *histogram = (u32 *)shared_memory();
    if (thread_id() < RADIX) {
        histogram[thread_id()] = 0;
    }
    start_in_order();

    sort_key bits[ITEMS];
    load_tile(a, row, tile * TILE, bits);
    sync_block();
    EACH_ITEM {
        atomic_add(&histogram[digit_of(key_of(bits[item]), DIGIT)], 1);
    }
    sync_block();
    if (thread_id() < RADIX) {
        counts_at(a, 0, row, tile, 0)[thread_id()] = histogram[thread_id()];
    }
}
