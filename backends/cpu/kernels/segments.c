/* The skeleton for a scatter whose UPDATES are sorted by place. Those of one place are a segment. A
 * task takes the segments that start in its RUN of the list, with lanes along the COLUMNS of a
 * slice. It goes through a segment PART updates at a time, which stay in the cache meanwhile. */
#include "cpu/kernels/carry.h"

enum {
    PART = 8,
    STRIP_CHUNKS = 32
};

typedef struct segment {
    index_t batch, outer, place;
    index_t start, end; /* in the lists */
} segment;

/* Takes the part from `first` into a chunk's sum. After the last, it stores that. */
HOOK void take_part(const arguments *a, segment own, index_t first, index_t chunk, bool is_tail,
                    carry *sum) {
    const index_t end = smaller(first + PART, own.end);
    elements total = ON_CHUNK(update, is_tail, a, own.batch, a->numbers[first], own.outer, chunk);
    for (index_t at = first + 1; at < end; at++) {
        total = combine(a, total,
                        ON_CHUNK(update, is_tail, a, own.batch, a->numbers[at], own.outer, chunk));
    }
    if (first == own.start) {
        *sum = (carry){total, no_carry().lost};
    } else {
        advance(a, sum, total);
    }
    if (end == own.end) {
        ON_CHUNK(store, is_tail, a, own.batch, own.place, own.outer, chunk, sum->total);
    }
}

HOOK void take_segment(const arguments *a, segment own) {
    for (index_t strip = 0; strip * WIDTH < COLUMNS; strip += STRIP_CHUNKS) {
        const index_t whole = smaller(COLUMNS / WIDTH - strip, STRIP_CHUNKS);
        carry sums[STRIP_CHUNKS];
        for (index_t first = own.start; first < own.end; first += PART) {
            for (index_t i = 0; i < whole; i++) {
                take_part(a, own, first, strip + i, false, &sums[i]);
            }
            if (COLUMNS % WIDTH != 0 && whole < STRIP_CHUNKS) {
                take_part(a, own, first, strip + whole, true, &sums[whole]);
            }
        }
    }
}

KERNEL_FUNCTION {
    const index_t runs = ceiling_quotient(UPDATES, RUN);
    for (index_t task = first_task; task < end_task; task++) {
        segment own = {quotient(task, runs * OUTER), residue(quotient(task, runs), OUTER)};
        const index_t list = own.batch * UPDATES;
        own.start = list + residue(task, runs) * RUN;
        const index_t limit = smaller(own.start + RUN, list + UPDATES);
        while (own.start > list && own.start < limit &&
               a->places[own.start] == a->places[own.start - 1]) {
            own.start++;
        }
        for (; own.start < limit; own.start = own.end) {
            own.place = a->places[own.start];
            own.end = own.start + 1;
            while (own.end < list + UPDATES && a->places[own.end] == a->places[own.start]) {
                own.end++;
            }
            take_segment(a, own);
        }
    }
}
