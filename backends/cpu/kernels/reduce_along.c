/* The reduce skeleton with lanes along each row: softmax, the norms and dot products. A row has
 * OUTER x LENGTH elements. It is summed in CHAINS vectors, which hide the latency of combining and
 * slow the growth of rounding errors, and these are folded in a fixed order. */
#include "cpu/kernels/reduce.h"

#define WHOLE_CHUNKS (LENGTH / WIDTH)

#define FIELD(k, T, identity, STEP) T result_##k;
typedef struct results {
    REDUCTIONS(FIELD)
    KEPT_TYPE *kept; /* the operand of reduction number KEPT, if there is such a one */
} results;

#define KEPT_AT(found, chunk)                                                                      \
    ((found).kept + (outer * ceiling_quotient(LENGTH, WIDTH) + (chunk)) * WIDTH)
#if KEPT >= 0
#define STORE_INPUTS(found, chunk) GIVEN(found), LOAD_VECTOR(KEPT_TYPE, KEPT_AT(found, chunk))
#else
#define STORE_INPUTS(found, chunk) GIVEN(found)
#endif

/* Combines a chunk into a chain. A tail's spare lanes hold the identity. */
#define TAKE(k, STEP, chain, chunk, is_tail)                                                       \
    if (k == KEPT) {                                                                               \
        __auto_type operand = ON_CHUNK(operand_##k, is_tail, a, row, outer, chunk, GIVEN(*found)); \
        STORE_VECTOR(__typeof__(operand[0]), KEPT_AT(*found, chunk), operand);                     \
        chains[chain] = combine_##k(a, chains[chain], operand);                                    \
    } else {                                                                                       \
        STEP(k, chains[chain], is_tail, a, row, outer, chunk, GIVEN(*found));                      \
    }

#define COUNT_STEP(k, T)                                                                           \
    if (IS_LONG_##k && ++steps % SPILL_STEPS == 0) {                                               \
        UNROLLED for (int chain = 0; chain < CHAINS; chain++) {                                    \
            SPILL(T, chains[chain], spilled)                                                       \
        }                                                                                          \
    }

#define DEFINE_REDUCTION(k, T, identity, STEP)                                                     \
    HOOK T reduce_##k(const arguments *a, index_t row, const results *found) {                     \
        VECTOR(T) chains[CHAINS];                                                                  \
        VECTOR(T) spilled = {0};                                                                   \
        u32 steps = 0;                                                                             \
        UNROLLED for (int chain = 0; chain < CHAINS; chain++) {                                    \
            chains[chain] = SPLAT(T, identity);                                                    \
        }                                                                                          \
        for (index_t outer = 0; outer < OUTER; outer++) {                                          \
            for (index_t group = 0; group < WHOLE_CHUNKS / CHAINS; group++) {                      \
                UNROLLED for (int chain = 0; chain < CHAINS; chain++) {                            \
                    TAKE(k, STEP, chain, group *CHAINS + chain, false);                            \
                }                                                                                  \
                COUNT_STEP(k, T)                                                                   \
            }                                                                                      \
            for (index_t rest = WHOLE_CHUNKS % CHAINS; rest > 0; rest--) {                         \
                TAKE(k, STEP, 0, WHOLE_CHUNKS - rest, false);                                      \
            }                                                                                      \
            if (LENGTH % WIDTH != 0) {                                                             \
                TAKE(k, STEP, CHAINS - 1, WHOLE_CHUNKS, true);                                     \
            }                                                                                      \
            COUNT_STEP(k, T)                                                                       \
        }                                                                                          \
        VECTOR(T) total = chains[0];                                                               \
        UNROLLED for (int chain = 1; chain < CHAINS; chain++) {                                    \
            total = combine_##k(a, total, chains[chain]);                                          \
        }                                                                                          \
        if (IS_LONG_##k) {                                                                         \
            total += spilled;                                                                      \
        }                                                                                          \
        EACH_LEVEL {                                                                               \
            total = combine_##k(a, total, EXCHANGE(total, level));                                 \
        }                                                                                          \
        return total[0];                                                                           \
    }
REDUCTIONS(DEFINE_REDUCTION)

#define START(k, T, identity, STEP) found.result_##k = (identity);
#define REDUCE(k, T, identity, STEP) found.result_##k = reduce_##k(a, row, &found);

HOOK void visit(const arguments *a, index_t row, void *scratch) {
    results found = {.kept = scratch};
    REDUCTIONS(START)
    REDUCTIONS(REDUCE)
    store_row(a, row, GIVEN(found));
    for (index_t outer = 0; outer < OUTER; outer++) {
        for (index_t chunk = 0; chunk < WHOLE_CHUNKS; chunk++) {
            store_whole(a, row, outer, chunk, STORE_INPUTS(found, chunk));
        }
        if (LENGTH % WIDTH != 0) {
            store_tail(a, row, outer, WHOLE_CHUNKS, STORE_INPUTS(found, WHOLE_CHUNKS));
        }
    }
}

KERNEL_FUNCTION {
    index_t end_row = smaller(end_task * TASK_ROWS, ROWS);
    for (index_t row = first_task * TASK_ROWS; row < end_row; row++) {
        visit(a, row, scratch);
    }
}
