/* The skeleton that finds each row's extreme and its position in one pass. Each lane holds the best
 * ELEMENT that it has seen, and its position.
 *
 * Lanes run along a row, or with IS_ACROSS have a row each: one of COLUMNS, of which a task takes a
 * STRIP of chunks. A task has one of a row's PIECES, of up to PIECE elements. */

typedef VECTOR(ELEMENT) elements;
typedef VECTOR(STEP) steps;
typedef __typeof__((elements){0} == (elements){0}) conditions;

/* Whether x displaces `best`, which came before it. */
#if IS_GREATEST
#define REACHES(x, other) ((x) >= (other))
#else
#define REACHES(x, other) ((x) <= (other))
#endif
#if IS_LAST
#define DISPLACES(x, best) (REACHES(x, best) | ((x) != (x)))
#else
#define DISPLACES(x, best) (~REACHES(best, x) & ((best) == (best)))
#endif

typedef struct leaders {
    elements best;
    steps step;
} leaders;

HOOK leaders no_leaders(index_t step) {
    return (leaders){SPLAT(ELEMENT, IDENTITY), SPLAT(STEP, step)};
}

HOOK void replace(leaders *held, leaders other, conditions wins) {
    held->best = (elements)(((conditions)other.best & wins) | ((conditions)held->best & ~wins));
    held->step = (other.step & CONVERT(wins, STEP)) | (held->step & ~CONVERT(wins, STEP));
}

HOOK void compete(leaders *held, elements x, steps step) {
    replace(held, (leaders){x, step}, DISPLACES(x, held->best));
}

#if IS_ACROSS
HOOK void visit(const arguments *a, index_t item, index_t piece) {
    index_t strips = ceiling_quotient(COLUMNS, STRIP * WIDTH);
    index_t row = quotient(item, strips);
    index_t first = residue(item, strips) * STRIP;
    index_t columns = smaller(COLUMNS - first * WIDTH, STRIP * WIDTH);
    index_t whole = quotient(columns, WIDTH);
    index_t start = piece * PIECE;
    leaders held[STRIP];
    for (index_t i = 0; i * WIDTH < columns; i++) {
        held[i] = no_leaders(start);
    }
    for (index_t step = start; step < smaller(start + PIECE, LENGTH); step++) {
        for (index_t i = 0; i < whole; i++) {
            compete(&held[i], load_whole(a, row, step, first + i), SPLAT(STEP, step));
        }
        if (COLUMNS % WIDTH != 0 && whole * WIDTH < columns) {
            compete(&held[whole], load_tail(a, row, step, first + whole), SPLAT(STEP, step));
        }
    }
    for (index_t i = 0; i < columns; i++) {
        const leaders *own = &held[quotient(i, WIDTH)];
        store(a, row, first * WIDTH + i, piece, own->best[i % WIDTH],
              LENGTH > 0 ? own->step[i % WIDTH] : NOWHERE);
    }
}
#else
#define CHAINS 4 /* which hide each other's latency */

/* Either may have come first. */
HOOK void merge(leaders *held, leaders other) {
    conditions is_later = __builtin_convertvector(other.step > held->step, conditions);
    replace(held, other,
            (is_later & DISPLACES(other.best, held->best)) |
                (~is_later & ~DISPLACES(held->best, other.best)));
}

HOOK void visit(const arguments *a, index_t row, index_t piece) {
    index_t start = piece * PIECE;
    index_t end = smaller(start + PIECE, LENGTH);
    index_t chunk = quotient(start, WIDTH);
    steps positions = CONVERT(lane_numbers(), STEP) + (STEP)start;
    leaders held = no_leaders(start);
    if (end - start >= 2 * CHAINS * WIDTH) {
        leaders chains[CHAINS] = {held, held, held, held};
        for (; (chunk + CHAINS) * WIDTH <= end; chunk += CHAINS) {
            UNROLLED for (int i = 0; i < CHAINS; i++) {
                compete(&chains[i], load_whole(a, row, chunk + i), positions);
                positions += WIDTH;
            }
        }
        held = chains[0];
        UNROLLED for (int i = 1; i < CHAINS; i++) {
            merge(&held, chains[i]);
        }
    }
    for (; (chunk + 1) * WIDTH <= end; chunk++) {
        compete(&held, load_whole(a, row, chunk), positions);
        positions += WIDTH;
    }
    if (chunk * WIDTH < end) { /* spare lanes repeat the last element, at positions beyond it */
        compete(&held, load_tail(a, row, chunk), positions);
    }
    EACH_LEVEL {
        merge(&held, (leaders){EXCHANGE(held.best, level), EXCHANGE(held.step, level)});
    }
    store(a, row, 0, piece, held.best[0], LENGTH > 0 ? smaller(held.step[0], end - 1) : NOWHERE);
}
#endif

KERNEL_FUNCTION {
    index_t end = smaller(end_task * TASK_ITEMS, ITEMS * PIECES);
    for (index_t i = first_task * TASK_ITEMS; i < end; i++) {
        visit(a, quotient(i, PIECES), residue(i, PIECES));
    }
}
