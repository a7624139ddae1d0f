/* The map skeleton. STEPS is 1, except for scatters, whose steps must run in order. */

HOOK void visit(const arguments *a, index_t batch, index_t row, index_t chunk, int count,
                bool is_tail) {
    for (index_t step = 0; step < STEPS; step++) {
        FIND_SUBSCRIPTS(store, a, batch, row, step)
        UNROLLED for (int i = 0; i < count; i++) {
            ON_CHUNK(store, is_tail, a, batch, row, step, chunk + i SUBSCRIPTS(store));
        }
    }
}

#include "cpu/kernels/sweep.h"
