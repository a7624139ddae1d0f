/* The suppression skeleton. A block has a row, and takes its boxes in batches, one for each thread.
 *
 * All threads first test their boxes against those that earlier batches kept, and against the
 * earlier ones of their own warp. The warps then take turns: one settles which of its boxes are
 * kept, and the later ones test theirs against those. */

constexpr int WARPS = THREADS / WARP_SIZE;

/* A union is at least one box's area. This part of that leaves a margin for any rounding. */
constexpr REAL SAFE_SHARE = 0.875;

struct alignas(16) box {
    REAL low[2], high[2];
};

/* A box that others may suppress. */
struct candidate {
    box own;
    REAL threshold;
    REAL least_shared; /* with less area than this in common, the ratio is below the threshold */
};

HOOK REAL side_between(REAL low, REAL high) {
    return high - low < 0 ? 0 : high - low;
}

HOOK REAL area_of(box of) {
    return side_between(of.low[0], of.high[0]) * side_between(of.low[1], of.high[1]);
}

HOOK candidate load_candidate(const arguments *a, index_t row, index_t place) {
    box own = {{load_edge(a, row, place, 0), load_edge(a, row, place, 1)},
               {load_edge(a, row, place, 2), load_edge(a, row, place, 3)}};
    REAL threshold = load_threshold(a, row, place);
    return {own, threshold, threshold * area_of(own) * SAFE_SHARE};
}

/* A NaN may be lost on the way to `shared`, but it stays in its box's area. Differences are never
 * fused with products, and so round as the interpreter's do. */
HOOK bool suppresses(box kept, const candidate &tested) {
    box own = tested.own;
    box common;
    UNROLL
    for (int axis = 0; axis < 2; axis++) {
        common.low[axis] = kept.low[axis] > own.low[axis] ? kept.low[axis] : own.low[axis];
        common.high[axis] = kept.high[axis] < own.high[axis] ? kept.high[axis] : own.high[axis];
    }
    REAL shared = area_of(common);
    if (shared < tested.least_shared) {
        return false;
    }
    REAL total = unfused_difference(area_of(kept), -area_of(own));
    return tested.threshold < shared / unfused_difference(total, shared);
}

struct verdict {
    u64 kept;
    bool stops; /* a quota is reached, or the row's end */
};

struct block_memory {
    box batch[THREADS];
    verdict verdicts[WARPS];
};
static_assert(sizeof(block_memory) <= SHARED_BYTES);

/* Which of a warp's boxes would suppress this one. */
HOOK u64 conflicts_with(const box *boxes, const candidate &tested) {
    u64 conflicts = 0;
#pragma unroll 8
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        conflicts |= (u64)suppresses(boxes[lane], tested) << lane;
    }
    return conflicts;
}

HOOK bool survives(const box *kept, index_t count, const candidate &tested, bool is_alive) {
    constexpr int GROUP = 8; /* of loads in flight */
    for (index_t start = 0; start < count && lanes_where(is_alive) != 0; start += GROUP) {
        box others[GROUP];
        UNROLL
        for (int i = 0; i < GROUP; i++) {
            others[i] = kept[smaller(start + i, count - 1)];
        }
        UNROLL
        for (int i = 0; i < GROUP; i++) {
            is_alive = is_alive && !suppresses(others[i], tested);
        }
    }
    return is_alive;
}

/* `conflicts` has only `earlier` lanes, so each round settles one more lane at least. */
HOOK verdict settle_warp(bool is_alive, u64 conflicts, u64 earlier, i64 room) {
    u64 kept = lanes_where(is_alive);
    for (u64 before = 0; kept != before;) {
        before = kept;
        kept = lanes_where(is_alive && (conflicts & before) == 0);
    }
    u64 stopped = lanes_where(count_bits(kept & earlier) >= room);
    return {kept & ~stopped & (stopped - 1), stopped != 0};
}

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    block_memory &shared = *(block_memory *)shared_memory();
    index_t row = block_id(0);
    box *kept = (box *)a->kept + row * LENGTH;
    int own_warp = (u32)thread_id() / WARP_SIZE;
    int own_lane = (u32)thread_id() % WARP_SIZE;
    u64 earlier = ((u64)1 << own_lane) - 1;
    start_in_order();

    index_t count = 0;
    index_t start = 0;
    for (bool stops = false; !stops && start < LENGTH; start += THREADS) {
        index_t place = start + thread_id();
        candidate tested = load_candidate(a, row, smaller(place, LENGTH - 1));
        i64 quota = place < LENGTH ? max_i64(load_quota(a, row, place), 0) : 0;
        sync_block();
        shared.batch[thread_id()] = tested.own;
        sync_block();
        bool is_alive = survives(kept, count, tested, count < quota);
        u64 conflicts =
            is_alive ? conflicts_with(shared.batch + own_warp * WARP_SIZE, tested) & earlier : 0;

        bool is_kept = false;
        for (int warp = 0; !stops && warp < WARPS; warp++) {
            if (warp == own_warp) {
                verdict own = settle_warp(is_alive, conflicts, earlier, quota - count);
                is_kept = own.kept >> own_lane & 1;
                if (is_kept) {
                    kept[count + count_bits(own.kept & earlier)] = tested.own;
                }
                if (own_lane == 0) {
                    shared.verdicts[warp] = own;
                }
            }
            sync_block();
            verdict settled = shared.verdicts[warp];
            count += count_bits(settled.kept);
            stops = settled.stops;
            for (u64 rest = settled.kept; warp < own_warp && is_alive && rest != 0;
                 rest &= rest - 1) {
                int lane = count_bits(~rest & (rest - 1));
                is_alive = !suppresses(shared.batch[warp * WARP_SIZE + lane], tested);
            }
        }
        if (place < LENGTH) {
            store(a, row, place, is_kept);
        }
    }
    for (index_t place = start + thread_id(); place < LENGTH; place += THREADS) {
        store(a, row, place, false);
    }
}
