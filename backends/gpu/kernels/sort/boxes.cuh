/* What the two kernels of a suppression share. They take a row's boxes in batches, one box for each
 * thread. The first BATCHES can have masks, which say for each box and each warp's worth of earlier
 * boxes which of those would suppress it. */
#ifndef PB_GPU_SORT_BOXES_CUH
#define PB_GPU_SORT_BOXES_CUH

constexpr int WARPS = THREADS / WARP_SIZE;

struct alignas(16) box {
    REAL low[2], high[2];

    HOOK REAL side(int axis) const {
        REAL length = high[axis] - low[axis];
        return length < 0 ? 0 : length;
    }

    HOOK REAL area() const {
        return side(0) * side(1);
    }
};

/* A box that others may suppress. */
struct candidate {
    box own;
    REAL threshold;
    REAL
        least_share; /* of two areas' sum: with less in common, no rounding reaches the threshold */

    HOOK candidate(const arguments *a, index_t row, index_t place) {
        constexpr REAL margin = 0.999;
        place = smaller(place, LENGTH - 1);
        own = {{load_edge(a, row, place, 0), load_edge(a, row, place, 1)},
               {load_edge(a, row, place, 2), load_edge(a, row, place, 3)}};
        threshold = load_threshold(a, row, place);
        least_share = threshold > 0 ? margin * threshold / (1 + threshold) : 0;
    }

    /* A NaN may be lost on the way to `shared`, but it stays in its box's area. Unfused differences
     * round as the interpreter's do. */
    HOOK bool is_suppressed_by(box kept) const {
        box common;
        UNROLL
        for (int axis = 0; axis < 2; axis++) {
            common.low[axis] = kept.low[axis] > own.low[axis] ? kept.low[axis] : own.low[axis];
            common.high[axis] = kept.high[axis] < own.high[axis] ? kept.high[axis] : own.high[axis];
        }
        REAL shared = common.area();
        REAL total = unfused_difference(kept.area(), -own.area());
        if (shared < least_share * total) {
            return false;
        }
        return threshold < shared / unfused_difference(total, shared);
    }

    /* Which of a warp's worth of boxes would suppress it. */
    HOOK MASK conflicts_with(const box *boxes) const {
        MASK conflicts = 0;
#pragma unroll 8
        for (int lane = 0; lane < WARP_SIZE; lane++) {
            conflicts |= (MASK)is_suppressed_by(boxes[lane]) << lane;
        }
        return conflicts;
    }
};

#ifdef BATCHES
/* Under a small quota, testing against the few boxes that are kept is less work. */
HOOK bool has_masks(const arguments *a, index_t row, index_t batch) {
    return batch < BATCHES && load_quota(a, row, batch * THREADS) > THREADS;
}

/* The thread's first mask. Those for later warps, up to the end of its batch, are THREADS apart. */
HOOK auto *masks_of(const arguments *a, index_t row, index_t batch) {
    index_t before = row * (BATCHES * (BATCHES + 1) / 2) + batch * (batch + 1) / 2;
    return a->masks + before * WARPS * THREADS + thread_id();
}
#endif

#endif
