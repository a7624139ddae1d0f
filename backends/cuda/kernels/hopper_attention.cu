/* Attention on Hopper: an online softmax, in the manner of FlashAttention-3.
 *
 * A block stays resident and takes one tile of queries after another, 64 to each consumer, walking
 * the keys TILE_KEYS at a step. Queries, keys and values each come through a ring of their own.
 * Weights go from the first product's registers straight into the second.
 *
 * A weight is measured from its query's origin, which is a score from an earlier step and need not
 * be the greatest. Origins are raised only when weights come out too large, which the totals show.
 * So most steps look for no maximum, and do not shrink the sums.
 *
 * The exponentials take about half as long as the products, and two things hide them. Consumers
 * take turns at starting their products, so that one weighs while another's run. And a consumer
 * starts this step's scores and the last step's values together; with HAS_SPARE_WEIGHTS, it weighs
 * the first while the second runs. */
#include "cuda/kernels/hopper_pipeline.cuh"

constexpr int TILE_ROWS = CONSUMERS * PRODUCT_ROWS;
constexpr int DEPTH_LINES = (DEPTH_SLICES * SLICE + LINE - 1) / LINE;
constexpr int HELD_SCORES = TILE_KEYS / 2;
constexpr int HELD_VALUES = TILE_COLUMNS / 2;

typedef QUERY queries;
typedef KEY keys;
typedef VALUE values;

constexpr int QUERY_BYTES = DEPTH_LINES * queries::BYTES;
constexpr int KEY_BYTES = DEPTH_LINES * keys::BYTES;
constexpr int BARRIERS = QUERY_STAGES * QUERY_BYTES + STAGES * (KEY_BYTES + values::BYTES);
typedef ring<QUERY_STAGES, QUERY_BYTES, 0, BARRIERS> query_ring;
typedef ring<STAGES, KEY_BYTES, query_ring::END, query_ring::BARRIERS_END> key_ring;
typedef ring<STAGES, values::BYTES, key_ring::END, key_ring::BARRIERS_END> value_ring;
static_assert(value_ring::BARRIERS_END + EXCHANGE_BYTES <= SHARED_BYTES);

#define MINUS_INFINITY bits_f32(0xff800000u)

/* Of a thread's weights in one step. It is well within f16's range, and far above their count. */
constexpr f32 LARGEST_TOTAL = 4096;

/* It passes over NaN, which reaches the result through its own weight. */
HOOK f32 greater_score(f32 first, f32 second) {
    return fmaxf(first, second);
}

/* A tile of queries, and the steps whose keys any of them can see: always at least one. Tiles
 * alternate between the last rows and the first, so that under a causal mask each two in a row,
 * which a block takes together if JOBS_AT_ONCE is 2, are the same work. */
struct query_tile {
    index_t batch, row, first_step, end_step;

    HOOK query_tile(const arguments *a, index_t job) {
        batch = quotient(job, ROW_TILES);
        index_t place = residue(job, ROW_TILES);
        row = (place % 2 ? place / 2 : ROW_TILES - 1 - place / 2) * TILE_ROWS;
        index_t bottom = smaller(row + TILE_ROWS, ROWS) - 1;
        first_step = quotient(smaller(first_seen(a, batch, row, bottom), KEYS - 1), TILE_KEYS);
        index_t last = larger(end_seen(a, batch, row, bottom) - 1, 0);
        end_step = IS_ONE_STEP ? 1 : larger(first_step, quotient(last, TILE_KEYS)) + 1;
        first_step = IS_ONE_STEP ? 0 : first_step;
    }
};

template <typename Work> HOOK void for_own_tiles(const arguments *a, Work work) {
#pragma unroll 1
    for (index_t job = block_id(0) * JOBS_AT_ONCE; job < JOBS;) {
        work(query_tile(a, job));
        job += 1 + (residue(job + 1, JOBS_AT_ONCE) == 0) * (block_count(0) - 1) * JOBS_AT_ONCE;
    }
}

/* ---- The producer ---- */

template <typename Operand, typename Ring>
HOOK void load_rows(const arguments *a, Ring &at, index_t batch, index_t first) {
    at.acquire();
    EACH_LANE (DEPTH_LINES) {
        Operand::template load<EARLY_AND_LATE>(a, at.data() + lane * Operand::BYTES, at.full(),
                                               batch, first, lane);
    }
    at.advance();
}

/* A step's values are needed after the next step's keys, and so are loaded after them. */
HOOK void produce(const arguments *a) {
    query_ring query_at;
    key_ring key_at;
    value_ring value_at;
    wait_for_predecessors();
    launch_dependents();
    for_own_tiles(a, [&](query_tile tile) {
        load_rows<keys>(a, key_at, tile.batch, tile.first_step * TILE_KEYS);
        load_rows<queries>(a, query_at, tile.batch, tile.row);
#pragma unroll 1
        for (index_t step = tile.first_step; step < tile.end_step; step++) {
            if (step + 1 < tile.end_step) {
                load_rows<keys>(a, key_at, tile.batch, (step + 1) * TILE_KEYS);
            }
            value_at.acquire();
            values::load<EARLY_AND_LATE>(a, value_at.data(), value_at.full(), tile.batch, 0, step);
            value_at.advance();
        }
    });
}

/* ---- The consumers ---- */

/* A thread's part of two queries: for each, its origin, and relative to that the total of this
 * thread's weights and the weighted sum of the values. Held sum i is of query held_row_of(i). */
struct query_pair {
    const arguments *a;
    index_t batch;
    index_t top_row;                /* of the warp */
    index_t clear_first, clear_end; /* the keys that all of the warp's queries see */
    f32 scores[HELD_SCORES] = {};
    u32 weights[HELD_SCORES / 2];
    f32 sums[HELD_VALUES] = {};
    lanes<f32, 2> origin = splat<2>(MINUS_INFINITY);
    lanes<f32, 2> total = {};
    bool is_rising = false; /* as under a bias by distance, so that each step needs new origins */
    lanes<f32, 2> peak = splat<2>(MINUS_INFINITY); /* of its scores, if the stores need that */

    HOOK query_pair(const arguments *given, query_tile tile, int warp)
        : a(given), batch(tile.batch), top_row(tile.row + 16 * warp) {
        index_t top = smaller(top_row, ROWS - 1);
        index_t bottom = smaller(top_row + 15, ROWS - 1);
        clear_first = first_clear(a, batch, top, bottom);
        clear_end = end_clear(a, batch, top, bottom);
    }

    HOOK index_t row(int half) const {
        return top_row + 8 * half + lane_id() / 4;
    }

    HOOK index_t row_within(int half) const {
        return ROWS_ARE_WHOLE ? row(half) : smaller(row(half), ROWS - 1);
    }

    static HOOK index_t key(index_t step, int held) {
        return step * TILE_KEYS + lane_id() % 4 * 2 + held / 4 * 8 + held % 2;
    }

    HOOK void start_scores(u32 query_tile, int first_row, u32 key_tile) {
        constexpr int LINE_SLICES = LINE / SLICE;
        wgmma_fence();
        EACH_LANE (DEPTH_SLICES) {
            int line = lane / LINE_SLICES;
            wgmma<TILE_KEYS, FORMAT, false, false>(
                scores,
                queries::descriptor(query_tile + line * queries::BYTES, first_row,
                                    lane % LINE_SLICES),
                keys::descriptor(key_tile + line * keys::BYTES, 0, lane % LINE_SLICES), lane > 0);
        }
        wgmma_commit();
    }

    HOOK void start_values(u32 value_tile) {
        pin_all<HELD_VALUES>(sums);
        pin_all<HELD_SCORES / 2>(weights);
        wgmma_fence();
        EACH_LANE (TILE_KEYS / SLICE) {
            wgmma_from_registers<TILE_COLUMNS, FORMAT, true>(
                sums, weights + 4 * lane, values::descriptor(value_tile, 0, lane), true);
        }
        wgmma_commit();
    }

    HOOK void score_and_mask(index_t step) {
        UNROLL
        for (int held = 0; held < HELD_SCORES; held += SCORE_LANES) {
            index_t first =
                KEYS_ARE_WHOLE ? key(step, held) : smaller(key(step, held), KEYS - SCORE_LANES);
            lanes<f32, SCORE_LANES> products;
            EACH_LANE (SCORE_LANES) {
                products[lane] = scores[held + lane];
            }
            products = score_of(a, batch, row_within(held_row_of(held)),
                                quotient(first, SCORE_LANES), products);
            EACH_LANE (SCORE_LANES) {
                scores[held + lane] = products[lane];
            }
        }
        if (step * TILE_KEYS >= clear_first && (step + 1) * TILE_KEYS <= clear_end) {
            return;
        }
        /* With a branch for each score, the assembler has the products wait for each other. */
        EACH_LANE (HELD_SCORES) {
            bool counts = (KEYS_ARE_WHOLE || key(step, lane) < KEYS) &
                          is_visible(a, batch, row_within(held_row_of(lane)), key(step, lane));
            scores[lane] = counts ? scores[lane] : MINUS_INFINITY;
        }
    }

    HOOK void score(index_t step) {
        pin_all<HELD_SCORES>(scores);
        score_and_mask(step);
        EACH_LANE (USES_STATISTICS ? HELD_SCORES : 0) {
            peak[held_row_of(lane)] = greater_score(peak[held_row_of(lane)], scores[lane]);
        }
    }

    /* The origin's own exponent is the rounding error of origin * scale, which may overflow a
     * weight. From where a score's own rounding doubles its weight, the scale is therefore cut to a
     * power of two, whose products are exact. */
    static HOOK f32 fused_scale(f32 origin) {
        return abs_f32(origin) < 0x1p23f / EXPONENT_SCALE ? EXPONENT_SCALE : EXACT_SCALE;
    }

    /* EXPONENT_SCALE holds log2(e) and any factor of the score. A score with a tensor's mask in it
     * may be the lowest float, which only a subtraction can come before. */
    static HOOK f32 weight_of(f32 score, f32 origin) {
        f32 scale = fused_scale(origin);
        return approximate_exp2(SCORE_IS_PRODUCT ? fmaf(score, scale, -origin * scale)
                                                 : sub_f32(score, origin) * EXPONENT_SCALE);
    }

    /* Writes the step's weights, rounded and in pairs, and gives their totals. */
    HOOK lanes<f32, 2> weigh_from(lanes<f32, 2> origins, u32 *pairs) const {
        lanes<f32, 2> added;
        EACH_LANE (HELD_SCORES / 2) {
            int half = held_row_of(2 * lane);
            f32 low = weight_of(scores[2 * lane], origins[half]);
            f32 high = weight_of(scores[2 * lane + 1], origins[half]);
            added[half] = lane < 2 ? low + high : added[half] + low + high;
            pairs[lane] = FORMAT == format::bf16 ? pack_bf16(low, high) : pack_f16(low, high);
        }
        return added;
    }

    /* Weighs from the greatest scores so far, and gives the factors that the sums then need. */
    HOOK lanes<f32, 2> raise_and_weigh(u32 *pairs) {
        lanes<f32, 2> greatest = origin;
        EACH_LANE (HELD_SCORES) {
            greatest[held_row_of(lane)] = greater_score(greatest[held_row_of(lane)], scores[lane]);
        }
        lanes<f32, 2> finite, shrinkage;
        EACH_LANE (2) {
            greatest[lane] = across_row<greater_score>(greatest[lane]);
            finite[lane] = greatest[lane] == MINUS_INFINITY ? 0 : greatest[lane];
            shrinkage[lane] = approximate_exp2((origin[lane] - finite[lane]) * EXPONENT_SCALE);
        }
        origin = greatest;
        lanes<f32, 2> added = weigh_from(finite, pairs);
        EACH_LANE (2) {
            total[lane] = total[lane] * shrinkage[lane] + added[lane];
        }
        return shrinkage;
    }

    /* Weighs any step but the first, and waits for the last step's values to have been added. An
     * origin of minus infinity makes the totals infinite or NaN, and so is raised too. */
    HOOK void weigh() {
        u32 fresh[HELD_SCORES / 2];
        bool raises = !SCORE_IS_PRODUCT && is_rising;
        if (!raises) {
            lanes<f32, 2> added = weigh_from(origin, fresh);
            pin_all<HELD_SCORES / 2>(fresh);
            raises = any_lane(!(added[0] + added[1] <= LARGEST_TOTAL));
            EACH_LANE (2) {
                total[lane] += raises ? 0 : added[lane];
            }
        }
        lanes<f32, 2> shrinkage;
        if (__builtin_expect(raises, false)) {
            shrinkage = raise_and_weigh(fresh);
            is_rising =
                any_lane(fminf(shrinkage[0], shrinkage[1]) * LARGEST_TOTAL < HELD_SCORES / 2);
        }

        if constexpr (HAS_SPARE_WEIGHTS) {
            wgmma_wait<0>();
        }
        pin_all<HELD_SCORES / 2>(weights);
        if (__builtin_expect(raises, false)) {
            pin_all<HELD_VALUES>(sums);
            EACH_LANE (HELD_VALUES) {
                sums[lane] *= shrinkage[held_row_of(lane)];
            }
        }
        EACH_LANE (HELD_SCORES / 2) {
            weights[lane] = HAS_SPARE_WEIGHTS ? separate_copy(fresh[lane]) : fresh[lane];
        }
    }

    /* The total is at least about 1, unless the row is empty or has a NaN. */
    HOOK void finish() {
        pin_all<HELD_VALUES>(sums);
        UNROLL
        for (int half = 0; half < 2; half++) {
            f32 whole = across_row<add_f32>(total[half]);
            f32 scale = approximate_reciprocal(whole);
            bool is_kept = ZEROES_NAN_ROWS ? whole > 0 : !ZEROES_EMPTY_ROWS || whole != 0;
            f32 greatest = USES_STATISTICS ? across_row<greater_score>(peak[half]) : 0;
            f32 from_greatest =
                whole == 0 ? 0
                           : whole * approximate_exp2((origin[half] - greatest) * EXPONENT_SCALE);
            UNROLL
            for (int group = 0; group < TILE_COLUMNS / GROUP; group++) {
                index_t run = 4 * group + lane_id() % 4;
                run_finisher ending;
                ending.fetch<EARLY_AND_LATE>(a, batch, row(half), run);
                sum_run results = transposed_pairs(held_pairs(sums, group, half));
                EACH_LANE (RUN) {
                    results[lane] = is_kept ? results[lane] * scale : 0;
                }
                ending.store(a, batch, row(half), run, results, greatest * SCORE_FACTOR,
                             from_greatest);
            }
        }
    }
};

/* Ping-pong scheduling: a consumer waits to start its products at the named barrier after its
 * number. */
struct ping_pong {
    int consumer;

    HOOK void wait() const {
        if constexpr (CONSUMERS > 1) {
            sync_named(1 + consumer, 2 * WARPGROUP);
        }
    }

    HOOK void pass() const {
        if constexpr (CONSUMERS > 1) {
            arrive_named(consumer == CONSUMERS - 1 ? 1 : 2 + consumer, 2 * WARPGROUP);
        }
    }
};

HOOK void consume(const arguments *a, int warp) {
    ping_pong order{warp / 4};
    int first_row = order.consumer * PRODUCT_ROWS;
    query_ring query_at;
    key_ring key_at;
    value_ring value_at;
    if (order.consumer == CONSUMERS - 1) {
        order.pass();
    }
    wait_for_predecessors();
    for_own_tiles(a, [&](query_tile tile) {
        query_pair own(a, tile, warp);
        query_at.wait_until_full();
        key_at.wait_until_full();
        own.start_scores(query_at.data(), first_row, key_at.data());
        wgmma_wait<0>();
        key_at.release();
        key_at.advance();
        own.score(tile.first_step);
        own.raise_and_weigh(own.weights);

#pragma unroll 1
        for (index_t step = tile.first_step + 1; step < tile.end_step; step++) {
            key_at.wait_until_full();
            order.wait();
            own.start_scores(query_at.data(), first_row, key_at.data());
            value_at.wait_until_full();
            own.start_values(value_at.data());
            order.pass();
            wgmma_wait<HAS_SPARE_WEIGHTS ? 1 : 0>();
            key_at.release();
            key_at.advance();
            own.score(step);
            own.weigh();
            value_at.release();
            value_at.advance();
        }

        query_at.release();
        query_at.advance();
        value_at.wait_until_full();
        own.start_values(value_at.data());
        wgmma_wait<0>();
        value_at.release();
        value_at.advance();
        own.finish();
    });
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments *a = &given;
    run_roles<1>(
        [&] {
            queries::prefetch_map(a);
            keys::prefetch_map(a);
            values::prefetch_map(a);
            query_ring::set_up(4 * CONSUMERS);
            key_ring::set_up(4 * CONSUMERS);
            value_ring::set_up(4 * CONSUMERS);
        },
        [&] { produce(a); },
        [&](int warp) {
            const arguments held = given;
            consume(&held, warp);
        });
}
