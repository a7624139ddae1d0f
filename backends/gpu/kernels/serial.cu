/* The map skeleton for scans and scatters: one thread takes a row through its STEPS, in order. */

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    index_t row = (index_t)block_id(0) * THREADS + thread_id();

    take_turn(IS_SLIGHT);
    for (index_t step = 0; row < ROWS && step < STEPS; step++) {
        store_step(a, row, step);
    }
}
