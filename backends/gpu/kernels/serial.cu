/* The map skeleton for scans and scatters: one thread takes a row through its STEPS, in order.
 *
 * Most updates of a long scatter belong to other threads. GROUP_THREADS neighbours all take
 * the same steps, so each of them asks about one of the next so many steps and tells the others. */

HOOK unsigned steps_taken(const arguments *a, index_t row, index_t first) {
    int member = thread_id() % GROUP_THREADS;
    bool exists = row < ROWS && first + member < STEPS;
    unsigned taken =
        (unsigned)(exists && (GROUP_THREADS == 1 || takes_step(a, row, first + member))) << member;
    UNROLL
    for (int other = 1; other < GROUP_THREADS; other *= 2) {
        taken |= shuffle_xor(taken, other);
    }
    return taken;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    index_t row = (index_t)block_id(0) * THREADS + thread_id();

    start_in_order(IS_SMALL);
    for (index_t first = 0; first < STEPS; first += GROUP_THREADS) {
        unsigned taken = steps_taken(a, row, first);
        for (index_t step = first; taken; step++, taken >>= 1) {
            if (taken & 1) {
                store_step(a, row, step);
            }
        }
    }
}
