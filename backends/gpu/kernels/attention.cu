/* The attention skeleton: an online softmax, whose scores never leave registers.
 *
 * A block holds TILE_ROWS queries and walks the keys, TILE_KEYS at a step. For each query a warp
 * keeps the greatest score so far, and relative to that the total of the weights and the weighted
 * sum of the values; both shrink when a greater score comes. With few queries, the keys are shared
 * among SLICES of the warps and among SPLITS blocks, and finishing merges their parts in the same
 * way.
 *
 * The hooks first_key and end_key bound what a query can see. Steps that no query of the tile sees
 * are skipped, and those that all see whole need no test. */
#include "gpu/kernels/attention_products.cuh"
#include "gpu/kernels/finish.cuh"

typedef PRODUCTS products;
template <bool along_sum> using query_tile = products::tile<KEPT_ROWS, TILE_DEPTH, along_sum>;
template <bool along_sum> using key_tile = products::tile<TILE_KEYS, TILE_DEPTH, along_sum>;
template <bool along_sum> using value_tile = products::tile<TILE_COLUMNS, TILE_KEYS, along_sum>;
typedef QUERY queries;
typedef pipeline<KEY, VALUE> operands;

constexpr int WARPS_DOWN = TILE_ROWS / WARP_ROWS;
constexpr int FRAGMENTS_DOWN = WARP_ROWS / FRAGMENT;
constexpr int KEY_FRAGMENTS = TILE_KEYS / SLICES / FRAGMENT;
constexpr int VALUE_FRAGMENTS = TILE_COLUMNS / FRAGMENT;
static_assert(WARPS_DOWN * SLICES * WARP_SIZE == THREADS);
static_assert(operands::BYTES + queries::tile::BYTES <= SHARED_BYTES);

/* A part's margin holds each row's greatest score and total. */
static_assert(PART_MARGIN >= 2);

#define MINUS_INFINITY bits_f32(0xff800000u)

/* It passes over NaN, which reaches the result through its own weight. */
HOOK f32 greater_score(f32 first, f32 second) {
    return fmaxf(first, second);
}

/* What scores are measured from: the greatest, while there is one. */
HOOK f32 origin_of(f32 greatest) {
    return greatest == MINUS_INFINITY ? 0 : greatest;
}

/* Subtracting comes first, since a mask of the lowest float would overflow the product. */
HOOK f32 weight_of(f32 score, f32 origin) {
    constexpr f32 log2_e = 1.442695041f;
    return approximate_exp2(sub_f32(score, origin) * log2_e);
}

/* Of a tile's queries, some see keys in [first, end), and all see those in [clear_first,
 * clear_end). */
struct key_range {
    index_t first, end, clear_first, clear_end;

    HOOK key_range(const arguments *a, const tile_place &place)
        : first(0), end(KEYS), clear_first(0), clear_end(KEYS) {
        if constexpr (!IS_BOUNDED) {
            return;
        }
        first = KEYS;
        end = 0;
        for (int own = thread_id() % WARP_SIZE; own < TILE_ROWS; own += WARP_SIZE) {
            index_t row = smaller(place.row_tile * TILE_ROWS + own, ROWS - 1);
            index_t own_first = first_key(a, place.batch, row);
            index_t own_end = end_key(a, place.batch, row);
            include(own_first, own_end, own_first, own_end);
        }
        for (int distance = 1; distance < WARP_SIZE; distance *= 2) {
            include(shuffle_xor(first, distance), shuffle_xor(end, distance),
                    shuffle_xor(clear_first, distance), shuffle_xor(clear_end, distance));
        }
    }

    HOOK void include(index_t some_first, index_t some_end, index_t all_first, index_t all_end) {
        first = smaller(first, some_first);
        end = larger(end, some_end);
        clear_first = larger(clear_first, all_first);
        clear_end = smaller(clear_end, all_end);
    }
};

/* A fragment's height of one warp's queries. */
struct query_band {
    sum_fragment scores[KEY_FRAGMENTS];
    sum_fragment values[VALUE_FRAGMENTS] = {};
    lanes<f32, HELD_ROWS> greatest = splat<HELD_ROWS>(MINUS_INFINITY);
    lanes<f32, HELD_ROWS> total = {}; /* of this thread's keys alone */

    /* Calls work(sum, held row, column) on each of this thread's sums. */
    template <int count, typename Work>
    static HOOK void for_each(sum_fragment (&all)[count], Work work) {
        UNROLL
        for (int across = 0; across < count; across++) {
            EACH_LANE (HELD_SUMS) {
                work(all[across].at[lane], held_row_of(lane),
                     across * FRAGMENT + fragment_column(lane));
            }
        }
    }

    template <bool is_clear>
    HOOK void score(const arguments *a, index_t batch, index_t top_row, index_t left_key) {
        for_each(scores, [&](f32 &sum, int held, int column) {
            index_t row = smaller(top_row + fragment_row(held), ROWS - 1);
            index_t key = left_key + column;
            bool counts = is_clear || (key < KEYS && is_visible(a, batch, row, key));
            sum = counts ? score_of(a, batch, row, key, sum) : MINUS_INFINITY;
        });
    }

    /* Turns the scores into weights. */
    HOOK void weigh() {
        lanes<f32, HELD_ROWS> next = greatest;
        for_each(scores,
                 [&](f32 sum, int held, int) { next[held] = greater_score(next[held], sum); });
        lanes<f32, HELD_ROWS> origin, shrinkage;
        EACH_LANE (HELD_ROWS) {
            next[lane] = across_row<greater_score>(next[lane]);
            origin[lane] = origin_of(next[lane]);
            shrinkage[lane] = weight_of(greatest[lane], origin[lane]);
            total[lane] *= shrinkage[lane];
        }
        greatest = next;
        for_each(values, [&](f32 &sum, int held, int) { sum *= shrinkage[held]; });
        for_each(scores, [&](f32 &sum, int held, int) {
            sum = weight_of(sum, origin[held]);
            total[held] += sum;
        });
    }

    HOOK void store_part(f32 *corner) {
        UNROLL
        for (int across = 0; across < VALUE_FRAGMENTS; across++) {
            store_sums(corner + across * FRAGMENT, PART_PITCH, KEPT_ROWS, values[across]);
        }
        EACH_LANE (HELD_ROWS) {
            lanes<f32, 2> margin = {{greatest[lane], across_row<add_f32>(total[lane])}};
            if (fragment_column(0) == 0 && fragment_row(lane) < KEPT_ROWS) {
                store_lanes(corner + fragment_row(lane) * PART_PITCH + TILE_COLUMNS, margin);
            }
        }
    }
};

/* One warp's queries, and its slice of each step's keys. */
struct warp_tile {
    u32 row, slice, key;
    query_band bands[FRAGMENTS_DOWN];

    HOOK warp_tile() {
        u32 warp = (u32)thread_id() / WARP_SIZE;
        row = warp % WARPS_DOWN * WARP_ROWS;
        slice = SLICES == 1 ? 0 : warp / WARPS_DOWN;
        key = slice * (TILE_KEYS / SLICES);
    }

    HOOK void multiply_keys(queries::tile all_queries, operands::first_tile keys) {
        EACH_LANE (FRAGMENTS_DOWN) {
            query_band::for_each(bands[lane].scores, [](f32 &sum, int, int) { sum = 0; });
        }
        UNROLL
        for (int depth = 0; depth < TILE_DEPTH; depth += FRAGMENT) {
            products::left_fragment rows[FRAGMENTS_DOWN];
            EACH_LANE (FRAGMENTS_DOWN) {
                rows[lane] = products::left(all_queries, row + lane * FRAGMENT, depth);
            }
            UNROLL
            for (int across = 0; across < KEY_FRAGMENTS; across++) {
                auto columns = products::right(keys, key + across * FRAGMENT, depth);
                EACH_LANE (FRAGMENTS_DOWN) {
                    products::add_product(bands[lane].scores[across], rows[lane], columns);
                }
            }
            keep_order(IS_CRAMPED);
        }
    }

    template <bool is_clear>
    HOOK void score(const arguments *a, const tile_place &place, index_t step) {
        EACH_LANE (FRAGMENTS_DOWN) {
            bands[lane].score<is_clear>(a, place.batch,
                                        place.row_tile * TILE_ROWS + row + lane * FRAGMENT,
                                        step * TILE_KEYS + key);
        }
    }

    HOOK void add_values(operands::second_tile values) {
        EACH_LANE (FRAGMENTS_DOWN) {
            bands[lane].weigh();
        }
        UNROLL
        for (int depth = 0; depth < KEY_FRAGMENTS; depth++) {
            products::left_fragment weights[FRAGMENTS_DOWN];
            EACH_LANE (FRAGMENTS_DOWN) {
                weights[lane] = products::weights(bands[lane].scores[depth]);
            }
            UNROLL
            for (int across = 0; across < VALUE_FRAGMENTS; across++) {
                auto columns = products::right(values, across * FRAGMENT, key + depth * FRAGMENT);
                EACH_LANE (FRAGMENTS_DOWN) {
                    products::add_product(bands[lane].values[across], weights[lane], columns);
                }
                keep_order(IS_CRAMPED);
            }
        }
    }

    HOOK void store_part() {
        EACH_LANE (FRAGMENTS_DOWN) {
            bands[lane].store_part(own_part(slice) + (row + lane * FRAGMENT) * PART_PITCH);
        }
    }
};

template <typename Store>
HOOK void merge_parts(const finisher &ending, int row_start, int column, Store store) {
    lanes<f32, 2> margins[PARTS];
    f32 greatest = MINUS_INFINITY;
    UNROLL
    for (int number = 0; number < PARTS; number++) {
        margins[number] = load_lanes<f32, 2>(ending.part(number) + row_start + TILE_COLUMNS);
        greatest = greater_score(greatest, margins[number][0]);
    }

    sum_chunk merged = {};
    f32 total = 0;
    UNROLL
    for (int number = 0; number < PARTS; number++) {
        f32 weight = PARTS == 1 ? 1 : weight_of(margins[number][0], origin_of(greatest));
        sum_chunk values = load_lanes<f32, FINISH_LANES>(ending.part(number) + row_start + column);
        total += weight * margins[number][1];
        EACH_LANE (FINISH_LANES) {
            merged[lane] += weight * values[lane];
        }
    }

    /* The total is at least 1, unless the row is empty or has a NaN, and then the product is NaN.
     */
    f32 scale = approximate_reciprocal(total);
    bool is_kept = ZEROES_NAN_ROWS ? total > 0 : !ZEROES_EMPTY_ROWS || total != 0;
    EACH_LANE (FINISH_LANES) {
        merged[lane] = is_kept ? merged[lane] * scale : 0;
    }
    store(merged, greatest, total);
}

/* For each step: on_keys(step, tile), and then on_values(tile). With ALTERNATES there is only one
 * stage. Its values pass through registers while its keys are used, and the next keys while its
 * values are; with IS_CRAMPED they are loaded only afterwards. */
template <typename OnKeys, typename OnValues>
HOOK void for_each_step(operands &tiles, OnKeys on_keys, OnValues on_values) {
    if constexpr (ALTERNATES) {
        operands::first_tile keys = tiles.first_in(0);
        operands::second_tile values = tiles.second_in(0);
        index_t end_step = tiles.first_step + tiles.steps;
        tiles.first.begin(tiles.first_step, keys, !IS_CRAMPED && tiles.steps > 0);
#pragma unroll 1
        for (index_t step = tiles.first_step; step < end_step; step++) {
            tiles.first.begin(step, keys, IS_CRAMPED);
            tiles.first.end(keys);
            tiles.second.begin(step, values, !IS_CRAMPED);
            sync_block();
            on_keys(step, keys);
            tiles.second.begin(step, values, IS_CRAMPED);
            tiles.second.end(values);
            tiles.first.begin(step + 1, keys, !IS_CRAMPED && step + 1 < end_step);
            sync_block();
            on_values(values);
        }
        sync_block();
    } else {
        tiles.run([&](index_t step, auto keys, auto values, auto refill) {
            refill();
            on_keys(step, keys);
            on_values(values);
        });
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    tile_place place(a);
    place.row_tile = ROW_TILES - 1 - place.row_tile; /* a causal mask's longest rows start first */
    finisher ending{a, place};

    if constexpr (!BOUNDS_ARE_EARLY) {
        wait_for_predecessors();
    }
    key_range range(a, place);
    index_t first_step = quotient(range.first, TILE_KEYS);
    index_t end_step = larger(first_step, quotient(range.end + TILE_KEYS - 1, TILE_KEYS));
    index_t share = quotient(end_step - first_step + SPLITS - 1, SPLITS);
    first_step += place.split * share;
    operands tiles{{{a, place.batch, 0}},
                   {{a, place.batch, 0}},
                   shared_memory(),
                   first_step,
                   smaller(share, end_step - first_step)};
    queries query_source{{a, place.batch, place.row_tile}};
    queries::tile all_queries{shared_memory() + operands::BYTES};

    if constexpr (!ALTERNATES) {
        tiles.fill<EARLY>();
    }
    ending.fetch_ahead<EARLY>();
    start_in_order();
    query_source.begin(0, all_queries, true);
    if constexpr (!ALTERNATES) {
        tiles.fill<LATE>();
    }
    query_source.end(all_queries);
    ending.fetch_ahead<LATE>();

    warp_tile own;
    auto on_keys = [&](index_t step, auto keys) {
        own.multiply_keys(all_queries, keys);
        if (BOUNDS_ARE_EXACT && step * TILE_KEYS >= range.clear_first &&
            (step + 1) * TILE_KEYS <= range.clear_end) {
            own.score<true>(a, place, step);
        } else {
            own.score<false>(a, place, step);
        }
    };
    for_each_step(tiles, on_keys, [&](auto values) { own.add_values(values); });
    own.store_part();
    ending.finish([&](int row_start, int column, auto store) {
        merge_parts(ending, row_start, column, store);
    });
}
