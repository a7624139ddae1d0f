/* What the skeletons share that divide a scatter's places into BUCKETS of BUCKET_PLACES. */
#ifndef PB_GPU_SCATTER_BUCKETS_CUH
#define PB_GPU_SCATTER_BUCKETS_CUH

#include "gpu/kernels/fetched.cuh"

constexpr int WARPS = THREADS / WARP_SIZE;
typedef lanes<ELEMENT, CHUNK_LANES> values;

/* An update in the list that partition.cu makes. */
struct alignas(CARRIES_UPDATES ? 8 : 4) entry {
    u16 place;  /* in its bucket, or PADDING */
    u16 number; /* in its tile */
#if CARRIES_UPDATES
    values update;
#endif
};
constexpr u16 PADDING = 0xffff;

/* Entries of one bucket, which are found and moved together. A tile has room for TILE_PACKS. */
typedef lanes<entry, PACK> pack;

HOOK pack load_pack(const void *list, index_t at) {
    return load_lanes<entry, PACK>((const pack *)list + at);
}

#ifdef UPDATE_LOADS
HOOK void load_updates(const arguments *a, index_t batch, const index_t *numbers, const int *chunks,
                       values *updates) {
    UPDATE_LOADS loads[ITEMS];
    EACH_ITEM {
        loads[item].fetch<EARLY_AND_LATE>(a, batch, numbers[item]);
    }
    EACH_ITEM {
        updates[item] = loads[item].call<load_update>(a, batch, numbers[item], chunks[item]);
    }
}
#endif

/* A sum of one number from each of the block's threads, which must all take part. */
struct block_sum {
    int before; /* of the earlier threads */
    int total = 0;

    /* `room` is shared, and has an element for each warp. */
    HOOK block_sum(int value, int *room) {
        const int own_warp = (u32)thread_id() / WARP_SIZE, own_lane = (u32)thread_id() % WARP_SIZE;
        int through = value;
        UNROLL
        for (int distance = 1; distance < WARP_SIZE; distance *= 2) {
            int other = shuffle_from(through, (own_lane - distance) & (WARP_SIZE - 1));
            through += own_lane >= distance ? other : 0;
        }
        sync_block();
        if (own_lane == WARP_SIZE - 1) {
            room[own_warp] = through;
        }
        sync_block();
        before = through - value;
        UNROLL
        for (int warp = 0; warp < WARPS; warp++) {
            before += warp < own_warp ? room[warp] : 0;
            total += room[warp];
        }
    }
};

#endif
