/* Forward substitution. A thread solves one system of SIZE equations in its registers. It stores
 * nothing until the end, so that the compiler can start its loads early. */

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    start_in_order(IS_SMALL);
    const index_t system = (index_t)block_id(0) * THREADS + thread_id();
    if (system >= SYSTEMS) {
        return;
    }
    REAL unknowns[SIZE];
    UNROLL
    for (int row = 0; row < SIZE; row++) {
        unknowns[row] = load_right(a, system, row);
    }
    UNROLL
    for (int row = 0; row < SIZE; row++) {
        UNROLL
        for (int column = 0; column < row; column++) {
            unknowns[row] -= load_coefficient(a, system, row, column) * unknowns[column];
        }
        unknowns[row] /= load_coefficient(a, system, row, row);
    }
    UNROLL
    for (int row = 0; row < SIZE; row++) {
        store(a, system, row, unknowns[row]);
    }
}
