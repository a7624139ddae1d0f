/* The sort skeleton: a bottom-up merge sort of each row's positions, by their keys.
 *
 * A row's length may be known only at run time, so each of the TASKS has its room in the workspace
 * and not in scratch memory: LENGTH keys, and twice LENGTH positions to merge between. */

/* NaN is the greatest. */
HOOK bool is_less(KEY x, KEY y) {
    return x < y || (x == x && y != y);
}

/* Merges from[start, middle) and from[middle, end) into `to`. The earlier one wins a tie. */
HOOK void merge(const KEY *keys, const i64 *from, i64 *to, index_t start, index_t middle,
                index_t end) {
    index_t early = start;
    index_t late = middle;
    index_t next = start;
    while (early < middle && late < end) {
        KEY early_key = keys[from[early]];
        KEY late_key = keys[from[late]];
        bool overtakes = DESCENDING ? is_less(early_key, late_key) : is_less(late_key, early_key);
        to[next++] = from[overtakes ? late : early];
        late += overtakes;
        early += !overtakes;
    }
    for (index_t rest = early < middle ? early : late; next < end; rest++) {
        to[next++] = from[rest];
    }
}

HOOK void sort_row(const arguments *a, index_t row, KEY *keys, i64 *positions, i64 *spare) {
    for (index_t place = 0; place < LENGTH; place++) {
        keys[place] = key(a, row, place);
        positions[place] = place;
    }
    for (index_t run = 1; run < LENGTH; run *= 2) {
        for (index_t start = 0; start < LENGTH; start += 2 * run) {
            merge(keys, positions, spare, start, smaller(start + run, LENGTH),
                  smaller(start + 2 * run, LENGTH));
        }
        i64 *merged = spare;
        spare = positions;
        positions = merged;
    }
    for (index_t place = 0; place < LENGTH; place++) {
        store(a, row, place, positions[place]);
    }
}

KERNEL_FUNCTION {
    for (index_t task = first_task; task < end_task; task++) {
        i64 *positions = a->positions + 2 * task * LENGTH;
        index_t end_row = share_start(ROWS, TASKS, task + 1);
        for (index_t row = share_start(ROWS, TASKS, task); row < end_row; row++) {
            sort_row(a, row, a->keys + task * LENGTH, positions, positions + LENGTH);
        }
    }
}
