/* One pass of a radix sort whose rows are shared among tasks, each of which has one of a row's
 * PIECES. One launch IS_COUNTING the values of a DIGIT in each piece, and the next moves the keys.
 */
#include "codegen/kernels/sort_key.h"

HOOK void count_piece(const arguments *a, index_t row, index_t start, index_t end,
                      POSITION *counts) {
    for (int value = 0; value < RADIX; value += WIDTH) {
        STORE_VECTOR(POSITION, counts + value, SPLAT(POSITION, 0));
    }
    for (index_t place = start; place < end; place++) {
        counts[digit_of(key_of(load_key(a, row, place)), DIGIT)]++;
    }
}

/* Where the piece's keys go, for each value of the digit. `counts` is [PIECES, RADIX]. */
HOOK void find_ranks(const POSITION *counts, index_t own_piece, POSITION *next) {
    POSITION rank = 0;
    for (int value = 0; value < RADIX; value++) {
        for (index_t piece = 0; piece < PIECES; piece++) {
            if (piece == own_piece) {
                next[value] = rank;
            }
            rank += counts[piece * RADIX + value];
        }
    }
}

KERNEL_FUNCTION {
    for (index_t task = first_task; task < end_task; task++) {
        index_t row = quotient(task, PIECES);
        index_t piece = residue(task, PIECES);
        index_t start = share_start(LENGTH, PIECES, piece);
        index_t end = share_start(LENGTH, PIECES, piece + 1);
#if IS_COUNTING
        count_piece(a, row, start, end, a->counts + task * RADIX);
#else
        POSITION next[RADIX];
        find_ranks(a->counts + row * PIECES * RADIX, piece, next);
        for (index_t place = start; place < end; place++) {
            BITS bits = load_key(a, row, place);
            index_t rank = next[digit_of(key_of(bits), DIGIT)]++;
            if (is_in_window(a, rank)) {
                store(a, row, rank - FIRST, load_origin(a, row, place), bits);
            }
        }
#endif
    }
}
