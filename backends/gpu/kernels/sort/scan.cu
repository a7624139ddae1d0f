/* Replaces each tile's counts, as sort/tile.cuh lays them out, by the sums of those of the tiles
 * before it, and puts the row's totals after the last. A block takes BLOCK_COLUMNS of the COLUMNS
 * that a tile has, and each of its threads a run of tiles in one of them. */

constexpr int RUNS = THREADS / BLOCK_COLUMNS;
constexpr int ROW_BLOCKS = COLUMNS / BLOCK_COLUMNS;

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    index_t row = (u32)block_id(0) / ROW_BLOCKS;
    int column = (u32)thread_id() % BLOCK_COLUMNS;
    int run = (u32)thread_id() / BLOCK_COLUMNS;
    POSITION *counts = a->counts + (PASS * ROWS + row) * (TILES + 1) * COLUMNS +
                       (u32)block_id(0) % ROW_BLOCKS * BLOCK_COLUMNS + column;
    index_t run_length = quotient(TILES + RUNS - 1, RUNS);
    index_t first = run * run_length;
    start_in_order(IS_SMALL);

    POSITION sum = 0;
#pragma unroll 16
    for (index_t step = 0; step < run_length; step++) {
        sum += first + step < TILES ? counts[(first + step) * COLUMNS] : 0;
    }

    static_assert(2 * THREADS * sizeof(POSITION) <= SHARED_BYTES);
    POSITION through = sum;
    UNROLL
    for (int distance = 1, half = 0; distance < RUNS; distance *= 2, half ^= 1) {
        POSITION *posted = (POSITION *)shared_memory() + half * THREADS + thread_id();
        *posted = through;
        sync_block();
        through += run >= distance ? posted[-distance * BLOCK_COLUMNS] : 0;
    }

    POSITION before = through - sum;
#pragma unroll 16
    for (index_t step = 0; step < run_length; step++) {
        if (first + step < TILES) {
            POSITION count = counts[(first + step) * COLUMNS];
            counts[(first + step) * COLUMNS] = before;
            before += count;
        }
    }
    if (run == RUNS - 1) {
        counts[TILES * COLUMNS] = through;
    }
}
