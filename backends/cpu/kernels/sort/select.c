/* The selection skeleton. Of each of a row's PIECES, it stores the keys that could be in the
 * window, in the order in which they came. With one piece, those are the window itself.
 *
 * It gathers them in a list of ROOM. Whenever that is full, it keeps only as many as can matter
 * from one end of the order, which IS_FROM_LAST chooses. The worst of those then sets a limit, and
 * few of the keys that follow get past it. */
#include "cpu/kernels/sort/keys.h"

#define GROUP_CHUNKS (GROUP / WIDTH) /* GROUP keys are tested together */

typedef struct list {
    sort_key *keys;
    POSITION *places;
    index_t count;
} list;

/* What comes before an edge is each lesser key, and the first `rank` of the equal ones. */
typedef struct edge {
    sort_key key;
    index_t rank;
} edge;

HOOK index_t count_less(const list *from, sort_key limit) {
    key_vector counts = {0};
    UNROLL(4) for (index_t start = 0; start < from->count; start += WIDTH) {
        counts -= (key_vector)(LOAD_VECTOR(sort_key, from->keys + start) < limit);
    }
    EACH_LEVEL {
        counts += EXCHANGE(counts, level);
    }
    return counts[0];
}

/* Finds the edges that have these many keys before them, by bisection. */
HOOK void find_edges(const list *from, const index_t ranks[2], edge edges[2]) {
    STORE_VECTOR(sort_key, from->keys + from->count, SPLAT(sort_key, LAST_KEY));
    for (int side = 0; side < 2; side++) {
        edges[side] = (edge){ranks[side] == from->count ? LAST_KEY : 0, ranks[side]};
    }
    for (sort_key bit = SIGN_BIT; bit != 0; bit >>= 1) {
        sort_key counted = 0;
        index_t less = 0;
        UNROLLED for (int side = 0; side < 2; side++) {
            sort_key trial = edges[side].key | bit;
            if (edges[side].rank > 0 && trial != edges[side].key) {
                less = trial == counted ? less : count_less(from, trial);
                counted = trial;
                edges[side] = less <= ranks[side] ? (edge){trial, ranks[side] - less} : edges[side];
            }
        }
    }
}

/* Keeps the keys whose ranks are from `first` to before `end`. Gives the limit that later keys must
 * reach to compete with them. */
OUT_OF_LINE sort_key narrow(list *kept, index_t first, index_t end) {
    list from = *kept;
    edge edges[2];
    find_edges(&from, (index_t[]){first, end}, edges);
    index_t count = 0;
    index_t at_first = 0;
    index_t at_last = 0;
    for (index_t i = 0; i < from.count; i++) {
        sort_key key = from.keys[i];
        bool is_kept = key - edges[0].key <= edges[1].key - edges[0].key;
        if (key == edges[0].key) {
            is_kept &= at_first++ >= edges[0].rank;
        }
        if (key == edges[1].key) {
            is_kept &= at_last++ < edges[1].rank;
        }
        from.keys[count] = key;
        from.places[count] = from.places[i];
        count += is_kept;
    }
    kept->count = count;
    return IS_FROM_LAST ? edges[0].key : edges[1].key - (edges[1].key > 0);
}

#define REACHES(key, limit) (IS_FROM_LAST ? (key) >= (limit) : (key) <= (limit))

HOOK bool any_key(key_vector condition) {
    EACH_LEVEL {
        condition |= EXCHANGE(condition, level);
    }
    return condition[0] != 0;
}

/* Adds those of a chunk's first `count` keys that reach the limit. */
HOOK void admit(list *to, const sort_key *keys, index_t start, index_t count, sort_key limit) {
    index_t next = to->count;
    for (index_t i = 0; i < count; i++) {
        to->keys[next] = keys[i];
        to->places[next] = start + i;
        next += REACHES(keys[i], limit);
    }
    to->count = next;
}

HOOK void admit_group(const arguments *a, index_t row, list *to, index_t start, sort_key limit) {
    sort_key keys[GROUP];
    key_vector reached = {0};
    UNROLLED for (int i = 0; i < GROUP_CHUNKS; i++) {
        key_vector chunk =
            keys_of((VECTOR(BITS))load_keys_whole(a, row, quotient(start, WIDTH) + i));
        STORE_VECTOR(sort_key, keys + i * WIDTH, chunk);
        reached |= (key_vector)REACHES(chunk, limit);
    }
    if (!any_key(reached)) {
        return;
    }
    for (int i = 0; i < GROUP; i += WIDTH) {
        if (any_key((key_vector)REACHES(LOAD_VECTOR(sort_key, keys + i), limit))) {
            admit(to, keys + i, start + i, WIDTH, limit);
        }
    }
}

HOOK void select_piece(const arguments *a, index_t row, index_t piece, list kept) {
    index_t start = piece * PIECE;
    index_t length = smaller(PIECE, LENGTH - start);
    index_t end = start + length;
    index_t first = first_candidate(a, length);
    index_t count = end_candidate(a, length) - first;
    index_t wanted = IS_FROM_LAST ? length - first : first + count;

    sort_key limit = IS_FROM_LAST ? 0 : LAST_KEY;
    for (; start + GROUP <= end; start += GROUP) {
        admit_group(a, row, &kept, start, limit);
        if (kept.count > ROOM - SPARE_ROOM) {
            index_t dropped = IS_FROM_LAST ? kept.count - wanted : 0;
            limit = narrow(&kept, dropped, dropped + wanted);
        }
    }
    for (; start < end; start += WIDTH) {
        key_vector chunk = keys_of(load_bits(a, row, quotient(start, WIDTH)));
        admit(&kept, (const sort_key *)&chunk, start, smaller(WIDTH, end - start), limit);
    }
    first = IS_FROM_LAST ? kept.count - wanted : first;
    narrow(&kept, first, first + count);

    index_t base = piece * (end_candidate(a, PIECE) - first_candidate(a, PIECE));
    for (index_t i = 0; i < count; i++) {
        index_t place = kept.places[i];
        store(a, row, base + i, load_origin(a, row, place), load_key(a, row, place));
    }
}

KERNEL_FUNCTION {
    for (index_t task = first_task; task < end_task; task++) {
        list room = {a->keys + task * ROOM, a->places + task * ROOM};
        index_t end = share_start(ROWS * PIECES, TASKS, task + 1);
        for (index_t i = share_start(ROWS * PIECES, TASKS, task); i < end; i++) {
            select_piece(a, quotient(i, PIECES), residue(i, PIECES), room);
        }
    }
}
