/* The skeleton for a scatter whose UPDATES are sorted by place. Those of one place are a segment. A
 * task takes the segments that start in its RUN of the list, with lanes along the COLUMNS of a
 * slice. It goes through a segment PART updates at a time, which stay in the cache meanwhile, and
 * through those a GROUP of chunks at a time. */
#include "cpu/kernels/carry.h"

enum {
    PART = 16,
    STRIP_CHUNKS = 32
};

typedef struct segment {
    index_t batch, outer, place;
    index_t start, end; /* in the lists */
} segment;

/* Starts the totals of `count` chunks with an update, or adds it to them. */
HOOK void take_update(const arguments *a, segment own, index_t at, index_t chunk, int count,
                      bool is_tail, bool starts, elements *totals) {
    const index_t number = a->numbers[at];
    FIND_SUBSCRIPTS(update, a, own.batch, number, own.outer)
    UNROLLED for (int i = 0; i < count; i++) {
        elements values = ON_CHUNK(update, is_tail, a, own.batch, number, own.outer,
                                   chunk + i SUBSCRIPTS(update));
        totals[i] = starts ? values : combine(a, totals[i], values);
    }
}

/* Takes the part from `first` into the sums of `count` chunks. */
HOOK void take_part(const arguments *a, segment own, index_t first, index_t chunk, int count,
                    bool is_tail, carry *sums) {
    elements totals[GROUP];
    take_update(a, own, first, chunk, count, is_tail, true, totals);
    for (index_t at = first + 1; at < smaller(first + PART, own.end); at++) {
        take_update(a, own, at, chunk, count, is_tail, false, totals);
    }
    UNROLLED for (int i = 0; i < count; i++) {
        if (first == own.start) {
            sums[i] = (carry){totals[i], no_carry().lost};
        } else {
            advance(a, &sums[i], totals[i]);
        }
    }
}

HOOK void take_segment(const arguments *a, segment own) {
    for (index_t strip = 0; strip * WIDTH < COLUMNS; strip += STRIP_CHUNKS) {
        const index_t whole = smaller(COLUMNS / WIDTH - strip, STRIP_CHUNKS);
        const index_t grouped = whole / GROUP * GROUP;
        const bool has_tail = COLUMNS % WIDTH != 0 && whole < STRIP_CHUNKS;
        carry sums[STRIP_CHUNKS];
        for (index_t first = own.start; first < own.end; first += PART) {
            /* Where a chunk's number is a constant, it costs nothing in an address. */
            UNROLL(2) for (index_t i = 0; i < grouped; i += GROUP) {
                take_part(a, own, first, strip + i, GROUP, false, &sums[i]);
            }
            for (index_t i = grouped; i < whole; i++) {
                take_part(a, own, first, strip + i, 1, false, &sums[i]);
            }
            if (has_tail) {
                take_part(a, own, first, strip + whole, 1, true, &sums[whole]);
            }
        }
        for (index_t i = 0; i < whole; i++) {
            store_whole(a, own.batch, own.place, own.outer, strip + i, sums[i].total);
        }
        if (has_tail) {
            ON_CHUNK(store, true, a, own.batch, own.place, own.outer, strip + whole,
                     sums[whole].total);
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
