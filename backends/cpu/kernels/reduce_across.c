/* The reduce skeleton with a row in each lane: pooling and depthwise convolution with channels
 * last, and sums down columns. Each lane combines its OUTER x LENGTH elements in order. The chunks
 * of a group take each step together, so they share its guards and hide each other's latency. */
#include "cpu/kernels/reduce.h"

#define FIELD(k, T, identity, STEP) VECTOR(T) result_##k;
typedef struct results {
    REDUCTIONS(FIELD)
} results;

#define EACH_MEMBER UNROLLED for (int i = 0; i < count; i++)
#define EACH_ELEMENT                                                                               \
    UNROLL(OUTER_UNROLL)                                                                           \
    for (index_t outer = 0; outer < OUTER; outer++)                                                \
    UNROLL(LENGTH_UNROLL) for (index_t step = 0; step < LENGTH; step++)

#define START(k, T, identity, STEP) found[i].result_##k = SPLAT(T, identity);

#define REDUCE(k, T, identity, STEP)                                                               \
    {                                                                                              \
        VECTOR(T) spilled[GROUP];                                                                  \
        u32 steps = 0;                                                                             \
        EACH_MEMBER {                                                                              \
            spilled[i] = SPLAT(T, 0);                                                              \
        }                                                                                          \
        EACH_ELEMENT {                                                                             \
            EACH_MEMBER {                                                                          \
                STEP(k, found[i].result_##k, is_tail, a, batch, row, outer, step, chunk + i,       \
                     GIVEN(found[i]));                                                             \
            }                                                                                      \
            if (IS_LONG_##k && ++steps % SPILL_STEPS == 0) {                                       \
                EACH_MEMBER {                                                                      \
                    SPILL(T, found[i].result_##k, spilled[i])                                      \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
        if (IS_LONG_##k) {                                                                         \
            EACH_MEMBER {                                                                          \
                found[i].result_##k += spilled[i];                                                 \
            }                                                                                      \
        }                                                                                          \
    }

HOOK void visit(const arguments *a, index_t batch, index_t row, index_t chunk, int count,
                bool is_tail) {
    results found[GROUP];
    EACH_MEMBER{REDUCTIONS(START)} REDUCTIONS(REDUCE) EACH_MEMBER {
        ON_CHUNK(store_row, is_tail, a, batch, row, chunk + i, GIVEN(found[i]));
    }
#if STORES_ELEMENTS
    EACH_ELEMENT {
        EACH_MEMBER {
            ON_CHUNK(store, is_tail, a, batch, row, outer, step, chunk + i, GIVEN(found[i]));
        }
    }
#endif
}

#include "cpu/kernels/sweep.h"
