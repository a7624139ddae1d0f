/* The radix sort skeleton, which takes the digits from the least significant on.
 *
 * A block sorts its tile by a digit in shared memory. Where a row fits one tile, it does so for
 * each digit in turn. Otherwise a launch has one DIGIT, and moves each run of equal digits to the
 * place in the row that the launches before it have counted out. */
#include "gpu/kernels/sort/tile.cuh"

struct block_memory {
    union {
        sort_key bits[TILE];
        POSITION origins[HAS_POSITIONS ? TILE : 1];
    };
    POSITION shifts[RADIX]; /* by digit: from a place in the sorted tile to that in the row */
    POSITION row_room[WARPS];
    int tile_room[WARPS];
    int counters[WARPS][RADIX];
};
static_assert(sizeof(block_memory) <= SHARED_BYTES);

/* The lanes that have the same digit. */
HOOK u64 peers_with(int digit) {
    u64 peers = ~(u64)0 >> (64 - WARP_SIZE);
    UNROLL
    for (int bit = 0; bit < DIGIT_BITS; bit++) {
        peers &= lanes_agreeing(digit, 1 << bit);
    }
    return peers;
}

/* Finds each key's place in the tile, once that is sorted by this digit. Gives where the keys start
 * whose digit is the thread's number. */
HOOK int rank_keys(block_memory &shared, const sort_key *bits, int number, int *ranks) {
    int *counters = shared.counters[own_warp()];
    UNROLL
    for (int digit = 0; digit < RADIX; digit += WARP_SIZE) {
        counters[digit + own_lane()] = 0;
    }
    int digits[ITEMS];
    EACH_ITEM {
        digits[item] = digit_of(key_of(bits[item]), number);
        u64 peers = peers_with(digits[item]);
        sync_warp();
        ranks[item] = counters[digits[item]] + count_earlier(peers);
        sync_warp();
        if ((peers & ~(u64)1 << own_lane()) == 0) { /* it is the last of them */
            counters[digits[item]] = ranks[item] + 1;
        }
    }
    sync_block();

    bool has_digit = thread_id() < RADIX;
    int total = 0;
    UNROLL
    for (int warp = 0; warp < WARPS; warp++) {
        total += has_digit ? shared.counters[warp][thread_id()] : 0;
    }
    int start = sum_before(total, shared.tile_room);
    if (has_digit) {
        UNROLL
        for (int warp = 0, next = start; warp < WARPS; warp++) {
            int count = shared.counters[warp][thread_id()];
            shared.counters[warp][thread_id()] = next;
            next += count;
        }
    }
    sync_block();
    EACH_ITEM {
        ranks[item] += counters[digits[item]];
    }
    return start;
}

template <typename T> HOOK void exchange(T *room, T *values, const int *ranks) {
    EACH_ITEM {
        room[ranks[item]] = values[item];
    }
    sync_block();
    EACH_ITEM {
        values[item] = room[place_in_tile(item)];
    }
}

HOOK void move_to_ranks(block_memory &shared, sort_key *bits, POSITION *origins, const int *ranks) {
    exchange(shared.bits, bits, ranks);
    if (HAS_POSITIONS) {
        sync_block();
        exchange(shared.origins, origins, ranks);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    block_memory &shared = *(block_memory *)shared_memory();
    index_t row = quotient(block_id(0), TILES);
    index_t tile = residue(block_id(0), TILES);
    index_t start = tile * TILE;
    start_in_order();

    sort_key bits[ITEMS];
    POSITION origins[ITEMS];
    int ranks[ITEMS];
    load_tile(a, row, start, bits);
    EACH_ITEM {
        origins[item] = HAS_POSITIONS
                            ? load_origin(a, row, smaller(start + place_in_tile(item), LENGTH - 1))
                            : 0;
    }
#ifdef DIGIT
    tally counted(a, 0, row, tile, 0);
    POSITION row_start = sum_before(counted.total, shared.row_room) + counted.before;
    int tile_start = rank_keys(shared, bits, DIGIT, ranks);
    if (thread_id() < RADIX) {
        shared.shifts[thread_id()] = row_start - tile_start;
    }
    move_to_ranks(shared, bits, origins, ranks);
#else
#pragma unroll 1
    for (int number = 0; number < DIGITS; number++) {
        rank_keys(shared, bits, number, ranks);
        move_to_ranks(shared, bits, origins, ranks);
    }
#endif

    EACH_ITEM {
        index_t rank = place_in_tile(item);
#ifdef DIGIT
        rank += shared.shifts[digit_of(key_of(bits[item]), DIGIT)];
#endif
        if (rank < LENGTH && is_in_window(a, rank)) {
            store(a, row, rank - FIRST, origins[item], bits[item]);
        }
    }
}
