/* The sort skeleton in which each task has whole rows. In a short row, each key counts those that
 * come before it. A longer one gets a radix sort, from the least significant digit on.
 *
 * A row's length may be known only at run time, so each of the TASKS has its room in the workspace
 * and not in scratch memory: twice ROOM keys, and as many origins. */
#include "cpu/kernels/sort/keys.h"

/* Counting takes LENGTH / WIDTH steps for each key, and a radix sort about a dozen for each digit.
 */
#define LONGEST_COUNTED (12 * WIDTH * DIGITS)

/* A comparison gives -1 where it holds. */
HOOK key_vector ranks_of_chunk(const arguments *a, const sort_key *keys, index_t start) {
    key_vector own = LOAD_VECTOR(sort_key, keys + start);
    key_vector ranks = SPLAT(sort_key, start);
    index_t end = smaller(start + WIDTH, LENGTH);
    UNROLL(4) for (index_t other = 0; other < start; other++) {
        ranks += (key_vector)(keys[other] > own);
    }
    for (index_t other = start; other < end; other++) {
        key_vector is_later = (key_vector)CONVERT(lane_numbers() > (i32)(other - start), sort_key);
        ranks -= (key_vector)(keys[other] < own) | ((key_vector)(keys[other] == own) & is_later);
    }
    UNROLL(4) for (index_t other = end; other < LENGTH; other++) {
        ranks -= (key_vector)(keys[other] < own);
    }
    return ranks;
}

HOOK void sort_by_counting(const arguments *a, index_t row, const BITS *bits) {
    sort_key keys[LONGEST_COUNTED];
    sort_key ranks[LONGEST_COUNTED];
    for (index_t start = 0; start < LENGTH; start += WIDTH) {
        STORE_VECTOR(sort_key, keys + start, keys_of(LOAD_VECTOR(BITS, bits + start)));
    }
    for (index_t start = 0; start < LENGTH; start += WIDTH) {
        STORE_VECTOR(sort_key, ranks + start, ranks_of_chunk(a, keys, start));
    }
    for (index_t place = 0; place < LENGTH; place++) {
        if (is_in_window(a, ranks[place])) {
            store(a, row, ranks[place] - FIRST, load_origin(a, row, place), bits[place]);
        }
    }
}

/* A row that is out of order usually shows it within a few keys. */
HOOK bool is_in_order(const arguments *a, const BITS *bits) {
    for (index_t chunk = 0; chunk * WIDTH < LENGTH - 1; chunk++) {
        const BITS *own = bits + smaller(chunk * WIDTH, LENGTH - 1 - WIDTH);
        __auto_type falls = keys_of(LOAD_VECTOR(BITS, own)) > keys_of(LOAD_VECTOR(BITS, own + 1));
        if (is_any_set(CONVERT(falls, i32))) {
            return false;
        }
    }
    return true;
}

HOOK void sort_by_digits(const arguments *a, index_t row, BITS *bits, POSITION *origins) {
    POSITION counts[DIGITS][RADIX];
    for (int value = 0; value < RADIX; value += WIDTH) {
        UNROLLED for (int number = 0; number < DIGITS; number++) {
            STORE_VECTOR(POSITION, &counts[number][value], SPLAT(POSITION, 0));
        }
    }
    for (index_t place = 0; place < LENGTH; place++) {
        sort_key key = key_of(bits[place]);
        UNROLLED for (int number = 0; number < DIGITS; number++) {
            counts[number][digit_of(key, number)]++;
        }
        if (HAS_POSITIONS) {
            origins[place] = load_origin(a, row, place);
        }
    }

    index_t from = 0;
    UNROLLED for (int number = 0; number < DIGITS; number++) {
        POSITION *next = counts[number];
        if (next[digit_of(key_of(bits[from]), number)] == LENGTH) {
            continue; /* all keys have the same digit */
        }
        POSITION start = ROOM - from;
        for (int value = 0; value < RADIX; value++) {
            POSITION count = next[value];
            next[value] = start;
            start += count;
        }
        for (index_t place = from; place < from + LENGTH; place++) {
            POSITION to = next[digit_of(key_of(bits[place]), number)]++;
            bits[to] = bits[place];
            if (HAS_POSITIONS) {
                origins[to] = origins[place];
            }
        }
        from = ROOM - from;
    }
    for (index_t slot = 0; slot < COUNT; slot++) {
        index_t place = from + FIRST + slot;
        store(a, row, slot, HAS_POSITIONS ? origins[place] : 0, bits[place]);
    }
}

KERNEL_FUNCTION {
    for (index_t task = first_task; task < end_task; task++) {
        BITS *bits = (BITS *)a->keys + 2 * task * ROOM;
        index_t end_row = share_start(ROWS, TASKS, task + 1);
        for (index_t row = share_start(ROWS, TASKS, task); row < end_row; row++) {
            for (index_t chunk = 0; chunk * WIDTH < LENGTH; chunk++) {
                STORE_VECTOR(BITS, bits + chunk * WIDTH, load_bits(a, row, chunk));
            }
            if (LENGTH <= LONGEST_COUNTED) {
                sort_by_counting(a, row, bits);
            } else if (is_in_order(a, bits)) {
                UNROLL(4) for (index_t slot = 0; slot < COUNT; slot++) {
                    store(a, row, slot, load_origin(a, row, FIRST + slot), bits[FIRST + slot]);
                }
            } else {
                sort_by_digits(a, row, bits, a->origins + (HAS_POSITIONS ? 2 * task * ROOM : 0));
            }
        }
    }
}
