/* The suppression skeleton. A block has a row, and goes through its batches.
 *
 * All threads first test their boxes against those that earlier batches kept. The warps then take
 * turns: one settles which of its boxes are kept, and the later ones test theirs against those. A
 * batch's tests either compare the boxes or look at its masks. */
#include "gpu/kernels/sort/boxes.cuh"

struct verdict {
    MASK kept;
    bool stops; /* a quota is reached, or the row's end */
};

struct block_memory {
    box batch[THREADS];
    verdict verdicts[WARPS];
#ifdef BATCHES
    MASK kept[MOST_BATCHES * WARPS];
#endif
};
static_assert(sizeof(block_memory) <= SHARED_BYTES);

struct progress {
    const arguments *a;
    block_memory &shared;
    index_t row;
    box *kept;
    index_t count, batch;
    bool stops;
};

struct by_boxes {
    const progress &so_far;
    const candidate &tested;

    HOOK by_boxes(const progress &given, const candidate &own) : so_far(given), tested(own) {
        so_far.shared.batch[thread_id()] = tested.own;
        sync_block();
    }

    HOOK bool survives_earlier_batches(bool is_alive) const {
        constexpr int GROUP = 8; /* of loads in flight */
        for (index_t start = 0; start < so_far.count && lanes_where(is_alive) != 0;
             start += GROUP) {
            box others[GROUP];
            UNROLL
            for (int i = 0; i < GROUP; i++) {
                others[i] = so_far.kept[smaller(start + i, so_far.count - 1)];
            }
            UNROLL
            for (int i = 0; i < GROUP; i++) {
                is_alive &= !tested.is_suppressed_by(others[i]);
            }
        }
        return is_alive;
    }

    HOOK MASK conflicts_with(int warp) const {
        return tested.conflicts_with(so_far.shared.batch + warp * WARP_SIZE);
    }

    HOOK bool survives(int warp, MASK kept) const {
        bool is_alive = true;
        for (; is_alive && kept != 0; kept &= kept - 1) {
            int lane = count_bits(~kept & (kept - 1));
            is_alive = !tested.is_suppressed_by(so_far.shared.batch[warp * WARP_SIZE + lane]);
        }
        return is_alive;
    }
};

#ifdef BATCHES
struct by_masks {
    const progress &so_far;
    const MASK *masks;
    MASK within[WARPS]; /* the batch, loaded before the turns begin */

    HOOK explicit by_masks(const progress &given)
        : so_far(given), masks(masks_of(given.a, given.row, given.batch)) {
        UNROLL
        for (int warp = 0; warp < WARPS; warp++) {
            within[warp] = masks[(so_far.batch * WARPS + warp) * THREADS];
        }
    }

    HOOK bool survives_earlier_batches(bool is_alive) const {
        MASK conflicts = 0;
#pragma unroll 2
        for (index_t first = 0; first < so_far.batch * WARPS; first += WARPS) {
            UNROLL
            for (int warp = 0; warp < WARPS; warp++) {
                conflicts |= masks[(first + warp) * THREADS] & so_far.shared.kept[first + warp];
            }
        }
        return is_alive && conflicts == 0;
    }

    HOOK MASK conflicts_with(int warp) const {
        return masks[(so_far.batch * WARPS + warp) * THREADS];
    }

    HOOK bool survives(int warp, MASK kept) const {
        return (within[warp] & kept) == 0;
    }
};
#endif

/* `conflicts` has only `earlier` lanes, so each round settles one more lane at least. */
HOOK verdict settle_warp(bool is_alive, MASK conflicts, MASK earlier, i64 room) {
    MASK kept = lanes_where(is_alive);
    for (MASK before = 0; kept != before;) {
        before = kept;
        kept = lanes_where(is_alive && (conflicts & before) == 0);
    }
    MASK stopped = lanes_where(count_bits(kept & earlier) >= room);
    return {kept & ~stopped & (stopped - 1), stopped != 0};
}

/* Whether the thread's box is kept. */
template <int unrolled, typename Tests>
HOOK bool settle_batch(progress &so_far, const Tests &tests, box own, i64 quota) {
    int own_warp = (u32)thread_id() / WARP_SIZE;
    int own_lane = (u32)thread_id() % WARP_SIZE;
    MASK earlier = ((MASK)1 << own_lane) - 1;
    MASK conflicts = tests.conflicts_with(own_warp) & earlier;
    bool is_alive = tests.survives_earlier_batches(so_far.count < quota);
    bool is_kept = false;
#pragma unroll unrolled
    for (int warp = 0; warp < WARPS; warp++) {
        if (so_far.stops) {
            break;
        }
        if (warp == own_warp) {
            verdict settled = settle_warp(is_alive, conflicts, earlier, quota - so_far.count);
            is_kept = settled.kept >> own_lane & 1;
            if (is_kept) {
                so_far.kept[so_far.count + count_bits(settled.kept & earlier)] = own;
            }
            if (own_lane == 0) {
                so_far.shared.verdicts[warp] = settled;
            }
        }
        sync_block();
        verdict settled = so_far.shared.verdicts[warp];
        so_far.count += count_bits(settled.kept);
        so_far.stops = settled.stops;
        is_alive = is_alive && warp < own_warp && tests.survives(warp, settled.kept);
    }
    return is_kept;
}

HOOK bool run_batch(progress &so_far, index_t place) {
    const arguments *a = so_far.a;
    candidate tested(a, so_far.row, place);
    i64 quota = place < LENGTH ? max_i64(load_quota(a, so_far.row, place), 0) : 0;
#ifdef BATCHES
    if (has_masks(a, so_far.row, so_far.batch)) {
        return settle_batch<WARPS>(so_far, by_masks(so_far), tested.own, quota);
    }
#endif
    return settle_batch<1>(so_far, by_boxes(so_far, tested), tested.own, quota);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    block_memory &shared = *(block_memory *)shared_memory();
    index_t row = block_id(0);
    progress so_far = {a, shared, row, (box *)a->kept + row * LENGTH};
    start_in_order();

    for (; so_far.batch * THREADS < LENGTH; so_far.batch++) {
        index_t place = so_far.batch * THREADS + thread_id();
        bool is_kept = false;
        if (!so_far.stops) {
            is_kept = run_batch(so_far, place);
#ifdef BATCHES
            if (so_far.batch < BATCHES && thread_id() < WARPS) {
                shared.kept[so_far.batch * WARPS + thread_id()] = shared.verdicts[thread_id()].kept;
            }
#endif
            sync_block();
        }
        if (place < LENGTH) {
            store(a, row, place, is_kept);
        }
    }
}
