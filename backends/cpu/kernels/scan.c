/* The scan skeleton. Lanes run along each row, and a step is a chunk of it. With ACROSS_ROWS they
 * run along COLUMNS that lie side by side, a step is one element of each, and a task goes down a
 * strip of STRIP_CHUNKS.
 *
 * A few long rows are cut into PIECES and take two launches: the first finds only each piece's
 * total. The scan is built in levels: lanes, groups of steps, pieces. Each level combines all the
 * results of a part with the last result of the part before it. So a running sum stays exactly
 * level across a zero, and never falls across a positive number. */
#include "cpu/kernels/carry.h"

#if ACROSS_ROWS
#define AT(row, step, chunk) a, row, step, chunk
#define WHOLE_STEPS LENGTH
#else
#define AT(row, step, chunk) a, row, step
#define WHOLE_STEPS (LENGTH / WIDTH)
#endif

/* Of one chunk of columns: what came before the piece, and what it has come to itself. */
typedef struct progress {
    carry pieces, steps;
} progress;

HOOK elements last_of(elements values) {
    return ACROSS_ROWS ? values : SHUFFLE(values, values, lane_numbers() | (WIDTH - 1));
}

/* Sklansky's scan. */
HOOK elements scan_lanes(const arguments *a, elements values) {
    EACH_LEVEL {
        const int half = 1 << level;
        const integers lane = lane_numbers();
        const integers picks = ((lane & ~half) | (half - 1)) + (((lane & half) == 0) & WIDTH);
        const elements identity = SPLAT(ELEMENT, IDENTITY);
        values = combine(a, SHUFFLE(values, identity, picks), values);
    }
    return values;
}

HOOK void take_steps(const arguments *a, index_t row, index_t step, int count, index_t chunk,
                     bool is_tail, progress *so_far) {
    elements total = SPLAT(ELEMENT, IDENTITY);
    UNROLLED for (int i = 0; i < count; i++) {
        elements values = ON_CHUNK(operand, is_tail, AT(row, step + i, chunk));
        values = ACROSS_ROWS ? values : scan_lanes(a, values);
        values = i > 0 ? combine(a, total, values) : values;
        total = last_of(values);
        values = apply(a, &so_far->steps, values);
        ON_CHUNK(store, is_tail, AT(row, step + i, chunk),
                 PIECES > 1 ? apply(a, &so_far->pieces, values) : values);
    }
    advance(a, &so_far->steps, total);
}

/* The same for `chunks` chunks from `first`, of which the last may be the tail of the columns. */
HOOK void take_strip_steps(const arguments *a, index_t row, index_t step, int count, index_t first,
                           index_t chunks, progress *strip) {
    bool has_tail = ACROSS_ROWS && COLUMNS % WIDTH != 0 && first + chunks > COLUMNS / WIDTH;
    for (index_t i = 0; i < chunks - has_tail; i++) {
        take_steps(a, row, step, count, first + i, false, &strip[i]);
    }
    if (has_tail) {
        take_steps(a, row, step, count, first + chunks - 1, true, &strip[chunks - 1]);
    }
}

#if PIECES > 1
#define PIECE_TOTAL(row, chunk, piece)                                                             \
    ((ELEMENT *)a->totals +                                                                        \
     (((row)*ceiling_quotient(COLUMNS, WIDTH) + (chunk)) * PIECES + (piece)) * WIDTH)
#endif

HOOK void scan_piece(const arguments *a, index_t row, index_t first, index_t piece) {
    const index_t chunks =
        STRIP_CHUNKS > 1 ? smaller(ceiling_quotient(COLUMNS, WIDTH) - first, STRIP_CHUNKS) : 1;
    progress strip[STRIP_CHUNKS];
    for (index_t i = 0; i < chunks; i++) {
        strip[i] = (progress){no_carry(), no_carry()};
#if PIECES > 1 && !FINDS_TOTALS
        for (index_t earlier = 0; earlier < piece; earlier++) {
            advance(a, &strip[i].pieces,
                    LOAD_VECTOR(ELEMENT, PIECE_TOTAL(row, first + i, earlier)));
        }
#endif
    }

    const index_t groups = WHOLE_STEPS / GROUP;
    for (index_t group = share_start(groups, PIECES, piece);
         group < share_start(groups, PIECES, piece + 1); group++) {
        take_strip_steps(a, row, group * GROUP, GROUP, first, chunks, strip);
    }
#if FINDS_TOTALS
    for (index_t i = 0; i < chunks; i++) {
        STORE_VECTOR(ELEMENT, PIECE_TOTAL(row, first + i, piece), strip[i].steps.total);
    }
#else
    for (index_t step = groups * GROUP; piece == PIECES - 1 && step < WHOLE_STEPS; step++) {
        take_strip_steps(a, row, step, 1, first, chunks, strip);
    }
    if (!ACROSS_ROWS && piece == PIECES - 1 && LENGTH % WIDTH != 0) {
        take_steps(a, row, WHOLE_STEPS, 1, first, true, strip);
    }
#endif
}

KERNEL_FUNCTION {
    const index_t strips = ceiling_quotient(COLUMNS, STRIP_CHUNKS * WIDTH);
    for (index_t task = first_task; task < end_task; task++) {
        index_t strip = residue(quotient(task, PIECES), strips);
        index_t first_row = quotient(task, PIECES * strips) * TASK_ROWS;
        for (index_t row = first_row; row < smaller(first_row + TASK_ROWS, ROWS); row++) {
            scan_piece(a, row, strip * STRIP_CHUNKS, residue(task, PIECES));
        }
    }
}
