/* The map skeleton for a scatter in order: one thread takes a row through its STEPS. */

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    index_t row = (index_t)block_id(0) * THREADS + thread_id();

    start_in_order(IS_SMALL);
    for (index_t step = 0; row < ROWS && step < STEPS; step++) {
        store_step(a, row, step);
    }
}
