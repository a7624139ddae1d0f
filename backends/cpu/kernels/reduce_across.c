/* The reduce skeleton with a row in each lane: pooling and depthwise convolution with channels
 * last, and sums down columns. Each lane combines its OUTER x LENGTH elements in order.
 *
 * REDUCTIONS(X) lists X(number, type, identity), and GIVEN(r) the fields of a `results`. */

#define FIELD(k, T, identity) VECTOR(T) result_##k;
typedef struct results {
    REDUCTIONS(FIELD)
} results;

#define EACH_ELEMENT                                                                               \
    UNROLL(OUTER_UNROLL)                                                                           \
    for (index_t outer = 0; outer < OUTER; outer++)                                                \
    UNROLL(LENGTH_UNROLL) for (index_t step = 0; step < LENGTH; step++)

#define START(k, T, identity) found.result_##k = SPLAT(T, identity);

#define REDUCE(k, T, identity)                                                                     \
    EACH_ELEMENT {                                                                                 \
        found.result_##k = combine_##k(                                                            \
            a, found.result_##k,                                                                   \
            ON_CHUNK(operand_##k, is_tail, a, batch, row, outer, step, chunk, GIVEN(found)));      \
    }

HOOK void visit(const arguments *a, index_t batch, index_t row, index_t chunk, bool is_tail) {
    results found;
    REDUCTIONS(START)
    REDUCTIONS(REDUCE)
    ON_CHUNK(store_row, is_tail, a, batch, row, chunk, GIVEN(found));
#if STORES_ELEMENTS
    EACH_ELEMENT {
        ON_CHUNK(store, is_tail, a, batch, row, outer, step, chunk, GIVEN(found));
    }
#endif
}

#include "cpu/kernels/sweep.h"
