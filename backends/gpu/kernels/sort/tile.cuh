/* What the skeletons share that give each block a tile of a row, and each thread ITEMS of its keys.
 * A block has at least one thread for each value of a digit. */
#ifndef PB_GPU_SORT_TILE_CUH
#define PB_GPU_SORT_TILE_CUH

#include "codegen/kernels/sort_key.h"

constexpr int WARPS = THREADS / WARP_SIZE;
constexpr int TILE = THREADS * ITEMS;
static_assert(THREADS >= RADIX);

HOOK int own_warp() {
    return (u32)thread_id() / WARP_SIZE;
}

HOOK int own_lane() {
    return (u32)thread_id() % WARP_SIZE;
}

/* Of the lanes in a ballot, how many come before this one. */
HOOK int count_earlier(u64 lanes) {
    return count_bits(lanes & (((u64)1 << own_lane()) - 1));
}

/* Each warp has a run of the tile, and takes it in order, with neighbours in neighbouring lanes. */
HOOK int place_in_tile(int item) {
    return (own_warp() * ITEMS + item) * WARP_SIZE + own_lane();
}

/* The thread's keys of the tile at `start`, as their bits. The row's end is padded. */
HOOK void load_tile(const arguments *a, index_t row, index_t start, sort_key *bits) {
    index_t first = start + place_in_tile(0);
    if (LENGTH - start >= TILE) {
        EACH_ITEM {
            bits[item] = load_key(a, row, first + item * WARP_SIZE);
        }
        return;
    }
    EACH_ITEM {
        index_t place = first + item * WARP_SIZE;
        bits[item] = place < LENGTH ? load_key(a, row, place) : PADDING;
    }
}

/* The sum of the values of all earlier threads. `room` is shared, and holds one for each warp; it
 * is free again after the next barrier. */
template <typename T> HOOK T sum_before(T value, T *room) {
    T sum = value;
    UNROLL
    for (int distance = 1; distance < WARP_SIZE; distance *= 2) {
        T other = shuffle_from(sum, (own_lane() - distance) & (WARP_SIZE - 1));
        sum += own_lane() >= distance ? other : 0;
    }
    if (own_lane() == WARP_SIZE - 1) {
        room[own_warp()] = sum;
    }
    sync_block();
    UNROLL
    for (int warp = 0; warp < RADIX / WARP_SIZE - 1; warp++) { /* later ones have no digit */
        sum += warp < own_warp() ? room[warp] : 0;
    }
    return sum - value;
}

#ifdef HISTOGRAMS
/* Launches pass on `counts`, [pass, row, TILES + 1, HISTOGRAMS, RADIX]: how often each value of a
 * digit occurs in each tile. With IS_SCANNED, sort/scan.cu then sums them along the tiles. */
HOOK auto *counts_at(const arguments *a, int pass, index_t row, index_t tile, int histogram) {
    return a->counts +
           (((pass * ROWS + row) * (TILES + 1) + tile) * HISTOGRAMS + histogram) * RADIX;
}

/* How often the thread's own value of a digit occurs: before a tile, and in the whole row. */
struct tally {
    POSITION before = 0, total = 0;

    HOOK tally(const arguments *a, int pass, index_t row, index_t tile, int histogram) {
        if (thread_id() >= RADIX) {
            return;
        }
        if (IS_SCANNED) {
            before = counts_at(a, pass, row, tile, histogram)[thread_id()];
            total = counts_at(a, pass, row, TILES, histogram)[thread_id()];
            return;
        }
#pragma unroll 16
        for (index_t other = 0; other < TILES; other++) {
            POSITION count = counts_at(a, pass, row, other, histogram)[thread_id()];
            before += other < tile ? count : 0;
            total += count;
        }
    }
};
#endif

#endif
