/* A map that also raises `a->alarm` if its hook's result, a size, is NaN or not below LIMIT. */

HOOK void visit(const arguments *a, index_t batch, index_t row, index_t chunk, int count,
                bool is_tail) {
    FIND_SUBSCRIPTS(store, a, batch, row, 0)
    UNROLLED for (int i = 0; i < count; i++) {
        floats size = ON_CHUNK(store, is_tail, a, batch, row, 0, chunk + i SUBSCRIPTS(store));
        EACH_LEVEL {
            size += EXCHANGE(size, level);
        }
        if (__builtin_expect(!(size[0] < LIMIT), 0)) {
            __atomic_store_n(a->alarm, true, __ATOMIC_RELAXED);
        }
    }
}

#include "cpu/kernels/sweep.h"
