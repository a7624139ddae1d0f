/* The descent skeleton. A thread takes one row down one tree. */
#include "codegen/kernels/descent.h"

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    index_t walk = (index_t)block_id(0) * THREADS + thread_id();
    index_t row = quotient(walk, TREES);
    index_t tree = residue(walk, TREES);

    start_in_order(IS_SMALL);
    if (row < ROWS) {
        index_t slot = tree;
        for (index_t before = -1; slot != before;) {
            before = slot;
            slot = step_down(a, row, slot);
        }
        store(a, row, tree, (i32)slot);
    }
}
