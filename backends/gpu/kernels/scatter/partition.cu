/* The skeleton that groups each TILE of a scatter's UPDATES by bucket. A tile's packs of one bucket
 * are a run, and `starts`, [BUCKETS + 1, TILES], says where in the tile each begins. The order
 * within a run is left to chance. */
#include "gpu/kernels/scatter/buckets.cuh"

struct block_memory {
    entry entries[TILE_PACKS * PACK];
    int room[WARPS];
    u32 counters[MOST_BUCKETS + 1];
};
static_assert(TILE == THREADS * ITEMS && sizeof(block_memory) <= SHARED_BYTES);

/* Pads each bucket's run, and replaces its count by its first entry. Gives the tile's packs. */
HOOK int lay_out_runs(const arguments *a, block_memory &shared, index_t tile) {
    int earlier = 0;
#pragma unroll 1
    for (int first = 0; first <= BUCKETS; first += THREADS) {
        const index_t bucket = first + thread_id();
        const u32 count = bucket < BUCKETS ? shared.counters[bucket] : 0;
        const block_sum packs((count + PACK - 1) / PACK, shared.room);
        const int start = earlier + packs.before;
        if (bucket <= BUCKETS) {
            shared.counters[bucket] = start * PACK;
            a->starts[bucket * TILES + tile] = start;
        }
        for (u32 at = count; at % PACK != 0; at++) {
            shared.entries[start * PACK + at] = {PADDING};
        }
        earlier += packs.total;
    }
    return earlier;
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    block_memory &shared = *(block_memory *)shared_memory();
    const index_t tile = block_id(0), start = tile * TILE;
    const int count = smaller(UPDATES - start, TILE);
    for (int bucket = thread_id(); bucket < BUCKETS; bucket += THREADS) {
        shared.counters[bucket] = 0;
    }
    start_in_order();

    PLACE_LOADS loads[ITEMS];
    index_t numbers[ITEMS];
    EACH_ITEM {
        numbers[item] = start + smaller(item * THREADS + thread_id(), count - 1);
        loads[item].fetch<EARLY_AND_LATE>(a, 0, numbers[item]);
    }
#if CARRIES_UPDATES
    const int chunks[ITEMS] = {};
    values updates[ITEMS];
    load_updates(a, 0, numbers, chunks, updates);
#endif
    sync_block();

    u32 places[ITEMS], ranks[ITEMS];
    EACH_ITEM {
        if (item * THREADS + thread_id() < count) {
            places[item] = loads[item].call<find_place>(a, 0, numbers[item]);
            ranks[item] = atomic_add(&shared.counters[places[item] / BUCKET_PLACES], 1);
        }
    }
    sync_block();
    const int packs = lay_out_runs(a, shared, tile);
    sync_block();
    EACH_ITEM {
        if (item * THREADS + thread_id() < count) {
            entry own = {(u16)(places[item] % BUCKET_PLACES), (u16)(item * THREADS + thread_id())};
#if CARRIES_UPDATES
            own.update = updates[item];
#endif
            shared.entries[shared.counters[places[item] / BUCKET_PLACES] + ranks[item]] = own;
        }
    }
    sync_block();
    for (int at = thread_id(); at < packs; at += THREADS) {
        store_lanes<entry, PACK>((pack *)a->entries + tile * TILE_PACKS + at,
                                 load_pack(shared.entries, at));
    }
}
