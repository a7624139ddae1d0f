/* The selection skeleton. It finds the keys at the window's two edges by their digits, from the
 * most significant on, and then stores what lies between them, in the order in which it came.
 *
 * - Usually a block has a whole row, and reads it again for each digit if it is more than a tile.
 * - In a tournament it has one of the row's TILES, and keeps all that could be in the window.
 * - With a PASS it has one too, but the edges are the row's. Each digit has a launch, which leaves
 *   its counts in memory for the later ones, and the last launch makes the stores. */
#include "gpu/kernels/sort/tile.cuh"

/* What comes before an edge is each lesser key, and the first `rank` of the equal ones. Until all
 * its digits are known, `key` has zeros for the others, and "equal" means in those that are. */
struct edge {
    sort_key key;
    POSITION rank;
    bool is_known;
    POSITION earlier_less, earlier_equal; /* with a PASS: such keys in the tiles before this one */
};

/* Counts of keys from one edge's to the other's, and of those that equal each. */
template <typename T> struct census {
    T between, at_first, at_last;

    template <typename Other> HOOK void operator+=(census<Other> other) {
        between += other.between;
        at_first += other.at_first;
        at_last += other.at_last;
    }
};

struct block_memory {
    edge chosen;
    POSITION room[2][WARPS];
    census<int> warps[WARPS];
    u32 histogram[RADIX + WARP_SIZE];
};
static_assert(sizeof(block_memory) <= SHARED_BYTES);

/* A block's part of a row, and the keys of one tile of it. */
struct piece {
    const arguments *a;
    block_memory &shared;
    index_t row, tile, start, length;
    sort_key keys[ITEMS];

    HOOK void load(index_t offset) {
        load_tile(a, row, start + offset, keys);
        EACH_ITEM {
            keys[item] = key_of(keys[item]);
        }
    }

    /* Calls work(offset) for each tile. One that is alone must have been loaded. */
    template <typename Work> HOOK void for_tiles(Work work) {
        if constexpr (IS_ONE_TILE) {
            work(0);
        } else {
            for (index_t offset = 0; offset < length; offset += TILE) {
                if (length > TILE) {
                    load(offset);
                }
                work(offset);
            }
        }
    }
};

/* The edge that has `rank` of `length` keys before it. */
HOOK edge edge_at(const piece &own, index_t rank, index_t length) {
    if (rank == length) {
        return {LAST_KEY, (POSITION)rank, true, (POSITION)own.start};
    }
    return {0, (POSITION)rank, rank == 0};
}

/* How many keys agree with the edge's so far, and have the thread's number as their next digit. */
HOOK u32 count_digits(piece &own, const edge &sought, int number) {
    bool has_digit = thread_id() < RADIX;
    if (has_digit) {
        own.shared.histogram[thread_id()] = 0;
    }
    sync_block();
    int shift = number * DIGIT_BITS;
    sort_key spare =
        RADIX + own_lane(); /* counting the other keys there is cheaper than a branch */
    own.for_tiles([&](index_t) {
        EACH_ITEM {
            sort_key digit = (own.keys[item] >> shift) - (sought.key >> shift);
            atomic_add(&own.shared.histogram[digit < spare ? digit : spare], 1);
        }
    });
    sync_block();
    return has_digit ? own.shared.histogram[thread_id()] : 0;
}

/* Gives the edge its next digit. `count` is as above, and `earlier` is the part of it that is in
 * the tiles before this one, if that matters. */
template <bool has_earlier>
HOOK void choose_digit(piece &own, edge &sought, int number, POSITION count, POSITION earlier) {
    POSITION less = sum_before(count, own.shared.room[0]);
    POSITION earlier_less = has_earlier ? sum_before(earlier, own.shared.room[1]) : 0;
    if (less <= sought.rank && sought.rank - less < count) {
        POSITION rank = sought.rank - less;
        own.shared.chosen = {sought.key | (sort_key)thread_id() << number * DIGIT_BITS, rank,
                             rank == 0, sought.earlier_less + earlier_less,
                             number == 0 ? earlier : 0};
    }
    sync_block();
    sought = own.shared.chosen;
}

struct window {
    edge first, last;

    HOOK census<int> census_of(sort_key key) const {
        return {(!DROPS_FIRST || key >= first.key) && (!DROPS_LAST || key <= last.key),
                DROPS_FIRST && key == first.key, DROPS_LAST && key == last.key};
    }
};

/* Gives the census of the tile's keys before this warp's, and adds that of all to `total`. */
HOOK census<int> take_census(piece &own, const window &wanted, census<POSITION> &total) {
    census<int> sum = {};
    EACH_ITEM {
        sum += wanted.census_of(own.keys[item]);
    }
    UNROLL
    for (int distance = 1; distance < WARP_SIZE; distance *= 2) {
        sum += census<int>{shuffle_xor(sum.between, distance),
                           DROPS_FIRST ? shuffle_xor(sum.at_first, distance) : 0,
                           DROPS_LAST ? shuffle_xor(sum.at_last, distance) : 0};
    }
    sync_block();
    if (own_lane() == 0) {
        own.shared.warps[own_warp()] = sum;
    }
    sync_block();
    census<int> before = {};
    UNROLL
    for (int warp = 0; warp < WARPS; warp++) {
        before += warp < own_warp() ? own.shared.warps[warp] : census<int>{};
        total += own.shared.warps[warp];
    }
    return before;
}

/* Stores the window's `count` keys from slot `base` on. `total` is of the keys before the piece. */
HOOK void store_window(piece &own, const window &wanted, census<POSITION> total, index_t base,
                       index_t count) {
    const arguments *a = own.a;
    own.for_tiles([&](index_t offset) {
        census<POSITION> seen = total;
        seen += take_census(own, wanted, total);
        EACH_ITEM {
            census<int> is = wanted.census_of(own.keys[item]);
            u64 between = lanes_where(is.between);
            if (between == 0) {
                continue;
            }
            u64 at_first = DROPS_FIRST ? lanes_where(is.at_first) : 0;
            u64 at_last = DROPS_LAST ? lanes_where(is.at_last) : 0;
            census<POSITION> before = seen;
            before += census<int>{count_earlier(between), count_earlier(at_first),
                                  count_earlier(at_last)};
            seen += census<int>{count_bits(between), count_bits(at_first), count_bits(at_last)};

            bool is_kept = is.between && !(is.at_first && before.at_first < wanted.first.rank) &&
                           !(is.at_last && before.at_last >= wanted.last.rank);
            index_t slot = before.between -
                           (DROPS_FIRST ? smaller(before.at_first, wanted.first.rank) : 0) -
                           (DROPS_LAST ? larger(before.at_last - wanted.last.rank, 0) : 0);
            if (is_kept && slot < count) { /* the padding comes after all that is wanted */
                index_t place = own.start + offset + place_in_tile(item);
                store(a, own.row, base + slot, load_origin(a, own.row, place),
                      load_key(a, own.row, place));
            }
        }
    });
}

#ifdef PASS
/* Takes the digits that earlier launches have counted. Before the last launch, it counts the next.
 */
HOOK void find(piece &own, edge &sought, int histogram) {
    UNROLL
    for (int pass = 0; pass < PASS; pass++) {
        if (!sought.is_known) {
            tally counted(own.a, pass, own.row, own.tile, histogram);
            choose_digit<PASS == DIGITS>(own, sought, DIGITS - 1 - pass, counted.total,
                                         counted.before);
        }
    }
#if PASS < DIGITS
    u32 count = sought.is_known ? 0 : count_digits(own, sought, DIGITS - 1 - PASS);
    if (thread_id() < RADIX) {
        counts_at(own.a, PASS, own.row, own.tile, histogram)[thread_id()] = count;
    }
#endif
}

HOOK void select(piece &own) {
    const arguments *a = own.a;
    window wanted = {edge_at(own, FIRST, LENGTH),
                     edge_at(own, DROPS_LAST ? FIRST + COUNT : LENGTH, LENGTH)};
    if (DROPS_FIRST) {
        find(own, wanted.first, 0);
    }
    if (DROPS_LAST) {
        find(own, wanted.last, HISTOGRAMS - 1);
    }
    if constexpr (PASS == DIGITS) {
        POSITION between =
            wanted.last.earlier_less + wanted.last.earlier_equal - wanted.first.earlier_less;
        store_window(own, wanted, {between, wanted.first.earlier_equal, wanted.last.earlier_equal},
                     0, COUNT);
    }
}
#else
HOOK void find(piece &own, edge &sought) {
#pragma unroll 1
    for (int number = DIGITS - 1; number >= 0 && !sought.is_known; number--) {
        choose_digit<false>(own, sought, number, count_digits(own, sought, number), 0);
    }
}

HOOK void select(piece &own) {
    const arguments *a = own.a;
    index_t first = first_candidate(a, own.length);
    index_t end = end_candidate(a, own.length);
    window wanted = {edge_at(own, first, own.length), edge_at(own, end, own.length)};
    if (DROPS_FIRST) {
        find(own, wanted.first);
    }
    if (DROPS_LAST) {
        find(own, wanted.last);
    }
    store_window(own, wanted, {}, own.tile * (end_candidate(a, TILE) - first_candidate(a, TILE)),
                 end - first);
}
#endif

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    index_t tile = residue(block_id(0), TILES);
    index_t rest = LENGTH - tile * TILE;
    piece own = {
        a,           *(block_memory *)shared_memory(),        quotient(block_id(0), TILES), tile,
        tile * TILE, IS_ONE_TILE ? smaller(rest, TILE) : rest};
    start_in_order();
    if (own.length <= TILE) {
        own.load(0);
    }
    select(own);
}
