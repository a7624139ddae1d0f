/* A bucket's totals in shared memory. Updates reach them by integer atomics, so their order changes
 * no bit. A cell is one of the CHUNKS of a place's slice.
 *
 * `bins` starts as zeros, and takes every update in each of PASSES, with a barrier between. Then
 * `total` gives a cell's `partial`, which a `folder` combines with those of other blocks. */
#ifndef PB_GPU_SCATTER_BINS_CUH
#define PB_GPU_SCATTER_BINS_CUH

constexpr int CELLS = BUCKET_PLACES * CHUNKS;

#if REPLACES

constexpr int PASSES = 1;

/* The number of the last update, counted from 1. */
typedef i32 partial;

struct bins {
    partial last[BUCKET_PLACES];

    HOOK void take(int place, index_t number) {
        atomic_max(&last[place], (partial)number + 1);
    }

    HOOK partial total(int cell, int) const {
        return last[cell / CHUNKS];
    }
};

struct folder {
    partial last = 0;

    HOOK void advance(partial part) {
        last = larger(last, part);
    }

    HOOK void join(int lane_mask) {
        advance(shuffle_xor(last, lane_mask));
    }

    HOOK partial total() const {
        return last;
    }
};

#else

typedef values partial;

/* Sums of 64 bits, in halves: shared memory has quick atomics only for 32. */
struct wide_sums {
    u32 low[CELLS], high[CELLS];

    HOOK void add(int cell, u64 amount) {
        u32 before = atomic_add(&low[cell], (u32)amount);
        atomic_add(&high[cell], (u32)((amount + before) >> 32));
    }

    HOOK i64 at(int cell) const {
        return (u64)high[cell] << 32 | low[cell];
    }
};

#if IS_FLOAT
/* The first pass finds each element's greatest update. The second adds in fixed point, scaled so
 * that this one has 63 - `headroom` bits. */
constexpr int PASSES = 2;
typedef f64 folded_sum;

struct element_bins {
    static constexpr int FRACTION_BITS = 23, BIAS = 127;
    static constexpr u32 EXPONENT = 0x7f800000, SMALLEST_NORMAL = 1 << FRACTION_BITS;

    /* The bits of the magnitude, and then a 1 if it is positive. So 0 stands for minus zero, which
     * is the sum of no updates. */
    u32 greatest[CELLS];
    wide_sums sums; /* or, if the greatest is not finite, the number of negative infinities */

    static HOOK f32 power_of_two(int exponent) {
        return bits_f32((exponent + BIAS) << FRACTION_BITS);
    }

    HOOK u32 magnitude(int cell) const {
        u32 bits = greatest[cell] >> 1;
        return bits > SMALLEST_NORMAL ? bits : SMALLEST_NORMAL;
    }

    template <int pass> HOOK void take(int cell, f32 update, int headroom) {
        if (pass == 0) {
            u32 bits;
            COPY_BITS(bits, update);
            atomic_max(&greatest[cell], (bits << 1 | bits >> 31) ^ 1);
            return;
        }
        /* The complement of its exponent scales a number to [2, 4), and is 0 for an infinity. */
        f32 scaled = update * bits_f32(~magnitude(cell) & EXPONENT) * power_of_two(61 - headroom);
        sums.add(cell, (i64)(scaled == scaled ? scaled : update < 0 ? 1.0f : 0.0f));
    }

    HOOK f32 total(int cell, int headroom) const {
        const u32 top = greatest[cell] >> 1, sign = ~greatest[cell] << 31;
        const f32 finite =
            (f32)sums.at(cell) * power_of_two(headroom - 62) * bits_f32(magnitude(cell) & EXPONENT);
        const bool cancels = sign == 0 && sums.low[cell] != 0;
        return top != 0 && top < EXPONENT ? finite : bits_f32(cancels ? ~0u : top | sign);
    }
};
#else
constexpr int PASSES = 1;
typedef u64 folded_sum;

struct element_bins {
    wide_sums sums;

    template <int pass> HOOK void take(int cell, ELEMENT update, int) {
        sums.add(cell, update);
    }

    HOOK ELEMENT total(int cell, int) const {
        return sums.at(cell);
    }
};
#endif

/* Fewer than 2^headroom updates may meet. */
struct bins {
    element_bins of_lane[CHUNK_LANES];

    template <int pass> HOOK void take(int cell, const values &update, int headroom) {
        EACH_LANE (CHUNK_LANES) {
            of_lane[lane].take<pass>(cell, update[lane], headroom);
        }
    }

    HOOK partial total(int cell, int headroom) const {
        partial totals;
        EACH_LANE (CHUNK_LANES) {
            totals[lane] = of_lane[lane].total(cell, headroom);
        }
        return totals;
    }
};

struct folder {
    lanes<folded_sum, CHUNK_LANES> sums = splat<CHUNK_LANES>((folded_sum)-0.0);

    HOOK void advance(const partial &part) {
        EACH_LANE (CHUNK_LANES) {
            sums[lane] += part[lane];
        }
    }

    HOOK void join(int lane_mask) {
        EACH_LANE (CHUNK_LANES) {
            sums[lane] += shuffle_xor(sums[lane], lane_mask);
        }
    }

    HOOK partial total() const {
        partial totals;
        EACH_LANE (CHUNK_LANES) {
            totals[lane] = (ELEMENT)sums[lane];
        }
        return totals;
    }
};

#endif
#endif
