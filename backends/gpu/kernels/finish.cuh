/* From a tile's partial sums to the plan's stores.
 *
 * The sum is shared out among SLICES of a block's warps, and among SPLITS blocks. Each slice leaves
 * a part, KEPT_ROWS x TILE_COLUMNS of SUM, in shared memory. Threads then take chunks of a row,
 * combine all the parts in a fixed order, and call the hook, whose stores are thus wide and
 * neighbouring whatever layout the sums were made in.
 *
 * With IN_CLUSTER, a tile's blocks read each other's shared memory and finish a share each.
 * Otherwise they leave them in global memory, and the last to arrive finishes the whole tile. */
#ifndef PB_GPU_FINISH_CUH
#define PB_GPU_FINISH_CUH

#include "gpu/kernels/epilogue.cuh"

constexpr int PARTS = SLICES * SPLITS;
constexpr int PART_PITCH = TILE_COLUMNS + PART_MARGIN;
constexpr int PART_SIZE = KEPT_ROWS * PART_PITCH;
static_assert(SLICES * PART_SIZE * sizeof(SUM) <= SHARED_BYTES);

typedef lanes<SUM, FINISH_LANES> sum_chunk;

/* A block's tile. Neighbouring blocks go down a band of BAND_TILES and then across, so that those
 * which run together share most of their operands in the cache. */
struct tile_place {
    int split;
    index_t number, batch, row_tile, column_tile;

    HOOK explicit tile_place(const arguments *a) {
        split = (u32)block_id(0) % SPLITS;
        number = (u32)block_id(0) / SPLITS;
        batch = quotient(number, ROW_TILES * COLUMN_TILES);
        index_t in_batch = residue(number, ROW_TILES * COLUMN_TILES);
        index_t band_start = quotient(in_batch, BAND_TILES * COLUMN_TILES) * BAND_TILES;
        index_t in_band = residue(in_batch, BAND_TILES * COLUMN_TILES);
        index_t height =
            ROW_TILES % BAND_TILES == 0 ? BAND_TILES : smaller(BAND_TILES, ROW_TILES - band_start);
        row_tile = band_start + residue(in_band, height);
        column_tile = quotient(in_band, height);
    }
};

HOOK SUM *own_part(int slice) {
    return (SUM *)shared_memory() + slice * PART_SIZE;
}

struct finisher {
    static constexpr int ROW_CHUNKS = TILE_COLUMNS / FINISH_LANES;
    static constexpr int FINISHERS = IN_CLUSTER ? SPLITS : 1;
    static constexpr int SHARE = (KEPT_ROWS * ROW_CHUNKS + FINISHERS - 1) / FINISHERS;
    static constexpr int ITERATIONS = (SHARE + THREADS - 1) / THREADS;
    static_assert(!FETCHES_AHEAD || ITERATIONS <= HELD_ITERATIONS);

    const arguments *a;
    tile_place place;
    FINISH_LOADS loads[HELD_ITERATIONS];

    /* One of this thread's chunks, in the tile and in the whole result. */
    struct chunk_place {
        int tile_row, tile_chunk;
        index_t row, chunk;
        bool exists;
    };

    HOOK chunk_place locate(int iteration) const {
        u32 in_share = iteration * THREADS + thread_id();
        u32 in_tile = (IN_CLUSTER ? place.split * SHARE : 0) + in_share;
        chunk_place at;
        at.tile_row = in_tile / ROW_CHUNKS;
        at.tile_chunk =
            (!IN_CLUSTER && THREADS % ROW_CHUNKS == 0 ? thread_id() : in_tile) % ROW_CHUNKS;
        at.row = place.row_tile * KEPT_ROWS + at.tile_row;
        at.chunk = place.column_tile * ROW_CHUNKS + at.tile_chunk;
        at.exists = in_share < SHARE && at.tile_row < KEPT_ROWS && at.row < ROWS &&
                    at.chunk < COLUMN_CHUNKS;
        return at;
    }

    /* Chunks past the edges load the edge's values. With no branch, iterations can share a bias. */
    template <timing now> HOOK void fetch(int first_iteration) {
        UNROLL
        for (int iteration = 0; iteration < HELD_ITERATIONS; iteration++) {
            chunk_place at = locate(first_iteration + iteration);
            loads[iteration].fetch<now>(a, place.batch, smaller(at.row, ROWS - 1),
                                        smaller(at.chunk, COLUMN_CHUNKS - 1));
        }
    }

    /* A small tile's threads load what the hook needs before the products begin. */
    template <timing now> HOOK void fetch_ahead() {
        if constexpr (FETCHES_AHEAD) {
            fetch<now>(0);
        }
    }

#if SPLITS == 1
    HOOK const SUM *part(int number) const {
        return own_part(number);
    }

    HOOK bool gather_parts() {
        sync_block();
        return true;
    }
#elif IN_CLUSTER
    HOOK const SUM *part(int number) const {
        return cluster_shared(own_part(0), number / SLICES) + number % SLICES * PART_SIZE;
    }

    HOOK bool gather_parts() {
        arrive_cluster();
        wait_cluster();
        return true;
    }
#else
    HOOK SUM *part(int number) const {
        return a->parts + (place.number * PARTS + number) * PART_SIZE;
    }

    HOOK bool gather_parts() {
        constexpr int count = 16 / sizeof(SUM);
        sync_block();
        SUM *posted = part(place.split * SLICES);
        for (int at = thread_id() * count; at < SLICES * PART_SIZE; at += THREADS * count) {
            store_lanes(posted + at, load_lanes<SUM, count>(own_part(0) + at));
        }
        sync_block();

        bool *is_last = (bool *)shared_memory();
        if (thread_id() == 0) {
            fence_device();
            *is_last = atomic_add(a->arrivals + place.number, 1) == SPLITS - 1;
            fence_device();
            if (*is_last) {
                a->arrivals[place.number] = 0;
            }
        }
        sync_block();
        return *is_last;
    }
#endif

    /* Once this thread has stored its part. combine(start of a row, column, store) calls `store`
     * with a sum_chunk, and whatever else the hook takes. */
    template <typename Combine> HOOK void finish(Combine combine) {
        if (!gather_parts()) {
            return;
        }
#pragma unroll 1
        for (int first_iteration = 0; first_iteration < ITERATIONS;
             first_iteration += HELD_ITERATIONS) {
            if constexpr (!FETCHES_AHEAD) {
                fetch<EARLY_AND_LATE>(first_iteration);
            }
            UNROLL
            for (int iteration = 0; iteration < HELD_ITERATIONS; iteration++) {
                chunk_place at = locate(first_iteration + iteration);
                if (at.exists) {
                    combine(at.tile_row * PART_PITCH, at.tile_chunk * FINISH_LANES,
                            [&](auto... results) {
                                run_epilogue(loads[iteration], a, place.batch, at.row, at.chunk,
                                             results...);
                            });
                }
            }
        }
#if IN_CLUSTER
        arrive_cluster_relaxed();
        wait_cluster();
#endif
    }

    /* A template, so that a skeleton whose hook takes more need not compile it. */
    template <int = 0> HOOK void finish_sums() {
        finish([&](int row_start, int column, auto store) {
            sum_chunk total = load_lanes<SUM, FINISH_LANES>(part(0) + row_start + column);
            UNROLL
            for (int number = 1; number < PARTS; number++) {
                sum_chunk more = load_lanes<SUM, FINISH_LANES>(part(number) + row_start + column);
                EACH_LANE (FINISH_LANES) {
                    total[lane] = ADD(total[lane], more[lane]);
                }
            }
            store(total);
        });
    }
};

#endif
