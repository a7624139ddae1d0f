/* The scan skeleton. Units, chunks, groups and ACROSS_ROWS are as in reduce.cu.
 *
 * A group takes its unit a tile at a time, with ITERATIONS chunks of it in each thread. A few long
 * rows are cut into SPLITS and take two launches: the first finds only each split's total.
 *
 * The scan is built in levels: lanes, threads, iterations, warps, tiles and splits. Each level
 * combines all the results of a part with the last result of the part before it. So a running sum
 * stays exactly level across a zero, and never falls across a positive number. */
#include "gpu/kernels/carry.cuh"

constexpr int BLOCK_UNITS = THREADS / GROUP_THREADS;
constexpr int MEMBER_STRIDE = ACROSS_ROWS ? BLOCK_UNITS : 1; /* in threads */
constexpr int RESULT_LANES = ACROSS_ROWS ? CHUNK_LANES : 1;
constexpr int TILE_CHUNKS = GROUP_THREADS * ITERATIONS;

/* The members of a group that share a warp. They take neighbouring chunks in each iteration. */
constexpr int WARP_MEMBERS = MEMBER_STRIDE >= WARP_SIZE                  ? 1
                             : MEMBER_STRIDE * GROUP_THREADS > WARP_SIZE ? WARP_SIZE / MEMBER_STRIDE
                                                                         : GROUP_THREADS;

typedef lanes<ELEMENT, CHUNK_LANES> chunk_values;
typedef lanes<ELEMENT, RESULT_LANES> result;
typedef carry_of<RESULT_LANES> carry;

HOOK result last_of(const chunk_values &values) {
    result last;
    EACH_LANE (RESULT_LANES) {
        last[lane] = values[CHUNK_LANES - RESULT_LANES + lane];
    }
    return last;
}

HOOK int own_member() {
    return (u32)thread_id() / MEMBER_STRIDE % GROUP_THREADS;
}

/* A member's place in one half of shared memory. With two in turn, a use needs only one barrier. */
HOOK result &posted(int half, int member) {
    int thread = thread_id() + (member - own_member()) * MEMBER_STRIDE;
    return ((result *)shared_memory())[half * THREADS + thread];
}

/* The last result of another member of this warp. */
HOOK result last_from(const chunk_values &values, int member) {
    int thread = (u32)thread_id() % WARP_SIZE + (member - own_member()) * MEMBER_STRIDE;
    result last = last_of(values);
    EACH_LANE (WARP_MEMBERS > 1 ? RESULT_LANES : 0) {
        last[lane] = (ELEMENT)shuffle_from(+(ELEMENT)last[lane], thread);
    }
    return last;
}

/* Sklansky's scan of one chunk from each of the warp's members. */
HOOK chunk_values scan_in_warp(chunk_values values) {
    EACH_LANE (ACROSS_ROWS ? 0 : CHUNK_LANES - 1) {
        values[lane + 1] = COMBINE(values[lane], values[lane + 1]);
    }
    UNROLL
    for (int half = 1; half < WARP_MEMBERS; half *= 2) {
        result before = last_from(values, (own_member() & ~half) | (half - 1));
        if (own_member() & half) {
            values = preceded(before, values);
        }
    }
    return values;
}

/* Scans a tile where it is, and returns its total. */
HOOK result scan_tile(chunk_values (&values)[ITERATIONS], int half) {
    result total;
    UNROLL
    for (int i = 0; i < ITERATIONS; i++) {
        values[i] = i > 0 ? preceded(total, scan_in_warp(values[i])) : scan_in_warp(values[i]);
        total = last_from(values[i], own_member() | (WARP_MEMBERS - 1));
    }
    if constexpr (WARP_MEMBERS < GROUP_THREADS) {
        posted(half, own_member()) = total;
        sync_block();
        result before = splat<RESULT_LANES>((ELEMENT)IDENTITY);
        total = posted(half, 0);
        UNROLL
        for (int first = WARP_MEMBERS; first < GROUP_THREADS; first += WARP_MEMBERS) {
            before = first <= own_member() ? total : before;
            total = preceded(total, posted(half, first));
        }
        for (chunk_values &own : values) {
            own = preceded(before, own);
        }
    }
    return total;
}

#if SPLITS > 1
HOOK result &split_total(const arguments *a, index_t unit, int split) {
    return ((result *)a->totals)[unit * SPLITS + split];
}

/* What comes before a split: the earlier bundles of BUNDLE_SPLITS, and the rest of its own. Each
 * bundle is added up by one member. */
HOOK void carry_into(const arguments *a, index_t unit, int split, carry &bundles, carry &rest) {
    static_assert(SPLITS <= BUNDLE_SPLITS * GROUP_THREADS);
    int first = own_member() * BUNDLE_SPLITS;
    if (first <= split) {
        result totals[BUNDLE_SPLITS];
        EACH_LANE (BUNDLE_SPLITS) {
            totals[lane] = split_total(a, unit, smaller(first + lane, split));
        }
        EACH_LANE (BUNDLE_SPLITS) {
            if (first + lane < split) {
                rest.advance(totals[lane]);
            }
        }
    }
    posted(0, own_member()) = rest.lost;
    posted(1, own_member()) = rest.total;
    sync_block();
    for (int bundle = 0; bundle < split / BUNDLE_SPLITS; bundle++) {
        bundles.advance(posted(1, bundle));
    }
    rest.total = posted(1, split / BUNDLE_SPLITS);
    rest.lost = posted(0, split / BUNDLE_SPLITS);
    sync_block();
}
#endif

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    u32 thread = thread_id();
    index_t wanted = (index_t)(block_id(0) / SPLITS) * BLOCK_UNITS +
                     (ACROSS_ROWS ? thread % BLOCK_UNITS : thread / GROUP_THREADS);
    index_t unit = smaller(wanted, UNITS - 1); /* threads past the last repeat it */
    int split = block_id(0) % SPLITS;
    index_t start = split * SPLIT_TILES * TILE_CHUNKS;
    index_t end = smaller(start + SPLIT_TILES * TILE_CHUNKS, CHUNKS);
    int place =
        own_member() / WARP_MEMBERS * WARP_MEMBERS * ITERATIONS + own_member() % WARP_MEMBERS;

    start_in_order(IS_SMALL);
    carry bundles, splits, tiles;
#if SPLITS > 1 && !FINDS_TOTALS
    carry_into(a, unit, split, bundles, splits);
#endif
    for (int half = 0; start < end; start += TILE_CHUNKS, half ^= 1) {
        /* Past the end the last chunk repeats, which no result before the end depends on. */
        chunk_values values[ITERATIONS];
        UNROLL
        for (int i = 0; i < ITERATIONS; i++) {
            values[i] = load_chunk(a, unit, smaller(start + place + i * WARP_MEMBERS, end - 1));
        }
        result total = scan_tile(values, half);
        UNROLL
        for (int i = 0; i < ITERATIONS; i++) {
            index_t chunk = start + place + i * WARP_MEMBERS;
            chunk_values own = tiles.apply(values[i]);
            if (chunk < end && wanted < UNITS) {
                store_chunk(a, unit, chunk, SPLITS > 1 ? bundles.apply(splits.apply(own)) : own);
            }
        }
        tiles.advance(total);
    }
#if FINDS_TOTALS
    if (own_member() == 0 && wanted < UNITS) {
        split_total(a, unit, split) = tiles.total;
    }
#endif
}
