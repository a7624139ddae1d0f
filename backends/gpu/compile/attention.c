/* Attention plans. Many queries get tall tiles, which share each load of the keys. Few get short
 * ones, whose warps, and then whose blocks, share out the keys instead. */
#include "base/integer.h"
#include "gpu/compile/contract/formats.h"
#include "gpu/compile/contract/product.h"
#include "gpu/compile/loads.h"
#include "gpu/compile/selectors.h"
#include "select/key_bounds.h"

enum {
    LARGEST_HEAD = 256,       /* a thread holds half as many sums */
    LARGEST_ROOMY_HEAD = 192, /* whose sums leave a thread over half of its registers */
    LONGEST_SLICE = 64,       /* of a step's keys: more would gain little and cost registers */
    BAND_REGISTERS = 32,      /* for the fragments and the softmax of 16 queries */
    MOST_SPLITS = 8,
    SHORTEST_SPLIT = 128, /* keys that are worth combining across blocks */

    LARGEST_F32_HEADS = 320, /* of keys and values together, whose tiles pass through registers */
    LIMBS = 3,               /* of bf16, in an f32 */
    PLAIN_MARGIN = 4,        /* elements after each line of a tile of f32 */
    F32_REGISTERS = 24,      /* more, where there are any, to load its larger fragments ahead */
    SMALL_FRAGMENT = 4,      /* registers, for which that is enough */
    ROOMY_F32_TILING = 160,  /* registers, that leave room for larger fragments too */
    FOUR_BANDS = 64,         /* queries that keep a processor's four schedulers busy */
};

/* As gpu/kernels/attention_products.cuh has them. */
typedef enum products {
    SHORT_PRODUCTS,
    SPLIT_PRODUCTS,
    PLAIN_PRODUCTS,
} products;

typedef struct attention {
    pb_index_pool *indices;
    const pb_plan *plan;
    const pb_gpu *gpu;
    products products;
    pb_gpu_matrix query, key, value;
    int64_t batch, rows, keys; /* typically */
    int64_t most_keys;
} attention;

static int64_t tile_bytes(products kind, const pb_gpu_matrix *matrix, int64_t free_size,
                          int64_t sum_size) {
    if (kind == PLAIN_PRODUCTS) {
        int64_t lines = matrix->along_sum ? free_size : sum_size;
        return (free_size * sum_size + lines * PLAIN_MARGIN) * (int64_t)sizeof(float);
    }
    return (kind == SPLIT_PRODUCTS ? LIMBS : 1) * pb_gpu_tile_bytes(matrix, free_size, sum_size);
}

/* Whether shared memory holds four bands of queries of f32 and the shortest step, whichever way
 * they lie. */
static bool has_room(const pb_gpu *gpu, products kind, int64_t depth, int64_t columns) {
    pb_gpu_matrix along = {.along_sum = true, .is_padded = true};
    pb_gpu_matrix across = {.is_padded = true};
    int64_t sides[][2] = {
        {FOUR_BANDS, depth}, {PB_GPU_FRAGMENT, depth}, {PB_GPU_FRAGMENT, columns}};
    int64_t bytes = 0;
    for (int32_t i = 0; i < PB_COUNT(sides); i++) {
        int64_t head = pb_round_up(sides[i][1], PB_GPU_FRAGMENT);
        bytes += pb_larger(tile_bytes(kind, &along, sides[i][0], head),
                           tile_bytes(kind, &across, sides[i][0], head));
    }
    pb_gpu_tiling parts = {
        .columns = pb_round_up(columns, PB_GPU_FRAGMENT), .kept_rows = FOUR_BANDS, .slices = 1};
    return pb_larger(bytes, pb_gpu_part_bytes(gpu, &parts, PB_F32)) <= gpu->block_shared_bytes;
}

bool pb_gpu_fuses_attention(const pb_target *target, pb_type type, int64_t depth,
                            int64_t value_depth) {
    const pb_gpu *gpu = target->details;
    if (pb_smaller(depth, value_depth) < 1 || pb_larger(depth, value_depth) > LARGEST_HEAD) {
        return false;
    }
    if (type == PB_F32) {
        return pb_larger(depth, value_depth) + value_depth <= LARGEST_F32_HEADS &&
               has_room(gpu, PLAIN_PRODUCTS, depth, value_depth);
    }
    return type == PB_F16 || (type == PB_BF16 && gpu->multiplies_bf16);
}

static products choose_products(pb_schedule *schedule, const pb_plan *plan) {
    const pb_gpu *gpu = pb_gpu_of(schedule);
    if (pb_term_type(&schedule->terms, plan->operands[0].term) != PB_F32) {
        return SHORT_PRODUCTS;
    }
    bool can_split = gpu->has_matrix_units && gpu->multiplies_bf16 &&
                     has_room(gpu, SPLIT_PRODUCTS, pb_axes_most(schedule->indices, &plan->depth),
                              pb_axes_most(schedule->indices, &plan->columns));
    return can_split ? SPLIT_PRODUCTS : PLAIN_PRODUCTS;
}

static attention attention_of(pb_schedule *schedule, const pb_plan *plan) {
    pb_index_pool *indices = schedule->indices;
    products kind = choose_products(schedule, plan);
    attention work = {indices,
                      plan,
                      pb_gpu_of(schedule),
                      kind,
                      pb_gpu_matrix_of(schedule, plan, 0, kind != SHORT_PRODUCTS),
                      pb_gpu_matrix_of(schedule, plan, 1, kind != SHORT_PRODUCTS),
                      pb_gpu_matrix_of(schedule, plan, 2, kind != SHORT_PRODUCTS),
                      pb_axes_planned(indices, &plan->batch),
                      pb_axes_planned(indices, &plan->rows),
                      pb_axes_typical(indices, &plan->inner),
                      pb_axes_most(indices, &plan->inner)};
    pb_gpu_look_up_runs(schedule, &work.key);
    pb_gpu_look_up_runs(schedule, &work.value);
    return work;
}

/* ---- Choosing ---- */

static int64_t tile_count(const attention *work, int64_t rows) {
    return work->batch * pb_ceiling_divide(work->rows, rows);
}

static int64_t held_registers(const attention *work, const pb_gpu_matrix *matrix, int64_t elements,
                              int64_t threads) {
    bool is_whole_runs = matrix->lanes * (int64_t)sizeof(float) == PB_GPU_WIDEST_ACCESS;
    return work->products != SHORT_PRODUCTS && is_whole_runs
               ? pb_ceiling_divide(elements, threads)
               : pb_gpu_held_registers(matrix, elements, threads);
}

/* Completes a tiling whose shape is chosen. */
static void add_resources(const attention *work, pb_gpu_tiling *t) {
    const pb_gpu *gpu = work->gpu;
    products kind = work->products;
    t->threads = t->rows / t->own_rows * t->slices * gpu->warp_size;
    t->kept_rows = pb_gpu_kept_rows(work->indices, &work->query, t->rows);
    t->ahead = 1;
    t->stages = kind != SHORT_PRODUCTS || work->most_keys <= t->keys * t->splits ? 1 : 2;

    int64_t stage = tile_bytes(kind, &work->key, t->keys, t->depth) +
                    tile_bytes(kind, &work->value, t->columns, t->keys);
    t->shared_bytes =
        pb_larger(t->stages * stage + tile_bytes(kind, &work->query, t->kept_rows, t->depth),
                  pb_gpu_part_bytes(gpu, t, PB_F32));
    int64_t sums = t->own_rows * (t->columns + t->keys / t->slices) / gpu->warp_size;
    int64_t keys = held_registers(work, &work->key, t->keys * t->depth, t->threads);
    int64_t values = held_registers(work, &work->value, t->keys * t->columns, t->threads);
    t->registers = PB_GPU_BASE_REGISTERS + t->own_rows / PB_GPU_FRAGMENT * BAND_REGISTERS + sums +
                   (kind == SHORT_PRODUCTS ? keys + values : pb_larger(keys, values));
    if (kind != SHORT_PRODUCTS && t->registers <= PB_GPU_THREAD_REGISTERS) {
        t->registers = pb_smaller(t->registers + F32_REGISTERS, PB_GPU_THREAD_REGISTERS);
    }
}

/* Whether the sums and the held keys and values leave no room to load fragments ahead. */
static bool is_cramped(const attention *work, const pb_gpu_tiling *t) {
    if (work->products != SHORT_PRODUCTS) {
        return work->gpu->fragment_registers > SMALL_FRAGMENT && t->registers > ROOMY_F32_TILING;
    }
    return t->columns > LARGEST_ROOMY_HEAD &&
           !(pb_gpu_is_copied(&work->key) && pb_gpu_is_copied(&work->value));
}

/* A decoder's cache grows past its typical length, and a second step costs more than idle warps. */
static int64_t planned_keys(const attention *work) {
    return work->rows > PB_GPU_FRAGMENT ? work->keys : pb_smaller(work->most_keys, 2 * work->keys);
}

static int64_t choose_splits(const attention *work, int64_t rows) {
    pb_index_pool *indices = work->indices;
    pb_index most_tiles =
        pb_index_mul(indices, pb_axes_size(indices, &work->plan->batch),
                     pb_index_ceiling_div(indices, pb_axes_size(indices, &work->plan->rows), rows));
    if (work->gpu->largest_cluster < MOST_SPLITS &&
        pb_index_at(indices, most_tiles)->high > PB_GPU_MOST_COUNTED_TILES) {
        return 1;
    }
    int64_t splits = 1;
    while (splits < MOST_SPLITS && tile_count(work, rows) * splits * 2 <= work->gpu->processors &&
           planned_keys(work) >= splits * 2 * SHORTEST_SPLIT) {
        splits *= 2;
    }
    return splits;
}

typedef struct shape {
    int32_t rows, own_rows, slices;
    bool may_idle;
} shape;

/* Whether a shape leaves work for most processors, and for most of its own warps. */
static bool suits(const attention *work, shape tile) {
    const pb_gpu *gpu = work->gpu;
    int64_t wanted = tile.own_rows > PB_GPU_FRAGMENT ? 4 * gpu->processors
                     : tile.rows > FOUR_BANDS        ? 2 * gpu->processors
                                                     : gpu->processors / 2;
    bool is_mostly_full = 4 * work->rows > 3 * pb_round_up(work->rows, tile.rows);

    /* Two bands of a warp share their fragments, which only matrix units hold, and for f32 leave
     * too few registers. Splitting an f32 is dear instead, and worth sharing among eight warps. */
    bool is_wanted = tile.own_rows > PB_GPU_FRAGMENT
                         ? gpu->has_matrix_units && work->products == SHORT_PRODUCTS
                         : tile.rows <= FOUR_BANDS || work->products == SPLIT_PRODUCTS;
    return is_wanted &&
           (tile.may_idle || (tile_count(work, tile.rows) >= wanted && is_mostly_full));
}

/* The tallest tile that suits, with the longest step of which eight warps fit in a processor;
 * failing that, of which one block does. Where keys and values pass through registers, wide heads
 * leave one warp no room for them, so the last shapes add warps that may only help to load. */
static pb_gpu_tiling choose_tiling(const attention *work) {
    static const shape shapes[] = {{128, 32, 1},      {128, 16, 1},      {64, 16, 1},
                                   {32, 16, 2},       {16, 16, 4, true}, {16, 16, 1, true},
                                   {64, 16, 1, true}, {48, 16, 1, true}};
    const pb_gpu *gpu = work->gpu;
    const pb_plan *plan = work->plan;
    pb_gpu_tiling t = {
        .depth = pb_round_up(pb_axes_typical(work->indices, &plan->depth), PB_GPU_FRAGMENT),
        .columns = pb_round_up(pb_axes_typical(work->indices, &plan->columns), PB_GPU_FRAGMENT)};

    for (int32_t i = 0; i < PB_COUNT(shapes); i++) {
        t.rows = shapes[i].rows;
        t.own_rows = shapes[i].own_rows;
        t.slices = shapes[i].slices;
        if (!suits(work, shapes[i])) {
            continue;
        }
        t.splits = choose_splits(work, t.rows);
        bool has_eight_warps = t.rows / t.own_rows > PB_GPU_SCHEDULERS;
        bool is_light =
            work->products == SHORT_PRODUCTS || (has_eight_warps && t.columns <= LONGEST_SLICE);
        int64_t longest = is_light ? LONGEST_SLICE : LONGEST_SLICE / 2;
        for (int64_t resident = has_eight_warps ? 1 : 2; resident >= 1; resident--) {
            for (int64_t slice = longest; slice >= t.own_rows; slice /= 2) {
                t.keys = slice * t.slices;
                add_resources(work, &t);
                bool is_half_empty = t.keys * t.splits >= 2 * planned_keys(work);
                if ((!is_half_empty || slice == PB_GPU_FRAGMENT) &&
                    pb_gpu_resident_blocks(gpu, &t) >= resident) {
                    return t;
                }
            }
        }
    }

    /* Only operands that are read one element at a time come here: they spill, and still work. */
    t.rows = PB_GPU_FRAGMENT;
    t.splits = choose_splits(work, t.rows);
    add_resources(work, &t);
    t.registers = PB_GPU_BASE_REGISTERS + BAND_REGISTERS;
    return t;
}

/* ---- Emitting ---- */

bool pb_gpu_narrow_keys(pb_kernel *kernel, pb_index condition, pb_gpu_key_range *range) {
    pb_index_pool *indices = kernel->indices;
    const pb_tuple *keys = &kernel->plan->inner.variables;
    pb_index stride =
        keys->rank == 1 ? pb_index_stride(indices, condition, keys->at[0]) : PB_NO_INDEX;
    int64_t slope;
    if (stride == PB_NO_INDEX || !pb_index_is_constant(indices, stride, &slope) || slope == 0) {
        return false;
    }
    /* slope * key + rest >= 0 */
    pb_index zero = pb_index_constant(indices, 0);
    pb_index rest = pb_index_substitute(indices, condition, keys->at, &zero, 1);
    pb_index reach =
        pb_index_div(indices, rest, pb_index_constant(indices, pb_larger(slope, -slope)));
    if (slope > 0) {
        range->first = pb_index_max(indices, range->first, pb_index_times(indices, reach, -1));
    } else {
        range->end = pb_index_min(indices, range->end, pb_index_plus(indices, reach, 1));
    }
    return true;
}

/* Writes first_key and end_key, from the conditions of `visible` that are linear in the key, and
 * from data. */
static void write_key_bounds(pb_kernel *kernel, pb_hook of_row) {
    const pb_plan *plan = kernel->plan;
    pb_gpu_key_range range = {pb_index_constant(kernel->indices, 0),
                              pb_axes_size(kernel->indices, &plan->inner)};
    bool are_exact = true;
    for (int32_t i = 0; i < plan->visible.count; i++) {
        are_exact &= pb_gpu_narrow_keys(kernel, plan->visible.conditions[i], &range);
    }
    pb_key_bounds bounds = {pb_term_index(kernel->terms, range.first),
                            pb_term_index(kernel->terms, range.end)};
    bool by_data = pb_bound_keys_by_data(kernel->terms, plan, &bounds);
    bool are_early = true;
    for (int32_t is_end = 0; is_end < 2; is_end++) {
        of_row.name = is_end ? "end_key" : "first_key";
        of_row.result = is_end ? bounds.end : bounds.first;
        pb_kernel_hook(kernel, &of_row);
        are_early &= pb_gpu_is_early(kernel->schedule, plan, of_row.result);
    }
    pb_kernel_constant(kernel, "BOUNDS_ARE_EARLY", are_early);
    pb_kernel_constant(kernel, "BOUNDS_ARE_EXACT", are_exact);
    pb_kernel_constant(kernel, "IS_BOUNDED", by_data || plan->visible.count > 0);
}

static void write_score(pb_kernel *kernel) {
    const pb_plan *plan = kernel->plan;
    pb_hook hook = {0};
    pb_hook_axes(kernel, &hook, &plan->batch);
    pb_hook_axes(kernel, &hook, &plan->rows);
    write_key_bounds(kernel, hook);

    pb_hook_axes(kernel, &hook, &plan->inner);
    pb_kernel_guard_hook(kernel, "is_visible", &hook, plan->visible);

    hook.name = "score_of";
    hook.result = pb_term_cast(kernel->terms, plan->visible_score, PB_F32);
    pb_hook_take(kernel, &hook, pb_term_given(kernel->terms, PB_F32, 0), false);
    pb_kernel_hook(kernel, &hook);
}

static void write_operands(pb_kernel *kernel, const attention *work, const pb_gpu_tiling *tiling) {
    pb_index_pool *indices = kernel->indices;
    pb_index one = pb_index_constant(indices, 1);
    pb_index keys = pb_axes_size(indices, &kernel->plan->inner);
    pb_index steps = pb_kernel_cover(kernel, keys, tiling->keys);
    pb_index row_tiles =
        pb_kernel_cover(kernel, pb_axes_size(indices, &kernel->plan->rows), tiling->rows);
    pb_gpu_write_matrix(kernel, "query", "QUERY", &work->query,
                        (pb_gpu_cut){tiling->kept_rows, tiling->depth, row_tiles, one});
    pb_gpu_write_matrix(kernel, "key", "KEY", &work->key,
                        (pb_gpu_cut){tiling->keys, tiling->depth, one, steps, true});
    pb_gpu_write_matrix(kernel, "value", "VALUE", &work->value,
                        (pb_gpu_cut){tiling->columns, tiling->keys, one, steps});
    pb_kernel_size(kernel, "KEYS", keys);
}

static void define_products(pb_kernel *kernel, products kind) {
    if (kind == SHORT_PRODUCTS) {
        pb_gpu_define_format(kernel, 0);
    }
    static const char *const names[] = {[SHORT_PRODUCTS] = "short_products<FORMAT>",
                                        [SPLIT_PRODUCTS] = "split_products",
                                        [PLAIN_PRODUCTS] = "plain_products"};
    pb_kernel_define(kernel, "PRODUCTS", "%s", names[kind]);
}

static void emit(pb_kernel *kernel, const void *settings) {
    const pb_gpu_tiling *tiling = settings;
    const pb_plan *plan = kernel->plan;
    attention work = attention_of(kernel->schedule, plan);
    write_operands(kernel, &work, tiling);
    write_score(kernel);
    pb_kernel_constant(kernel, "TILE_KEYS", tiling->keys);
    pb_kernel_constant(kernel, "WARP_ROWS", tiling->own_rows);
    pb_kernel_constant(kernel, "IS_CRAMPED", is_cramped(&work, tiling));
    pb_kernel_zeroed_rows(kernel);
    pb_kernel_constant(kernel, "ALTERNATES", work.products != SHORT_PRODUCTS);
    define_products(kernel, work.products);
    pb_gpu_finish_product(kernel, "gpu/kernels/attention.cu", tiling,
                          (pb_gpu_result){&plan->rows, &plan->columns, 1});
}

bool pb_gpu_propose_attention(pb_candidates *list, const pb_plan *plan) {
    static const pb_method method = {"attention", PB_WITH_SETTINGS(pb_gpu_tiling), .emit = emit};
    PB_ASSERT(list->schedule->arena, plan->accumulator == PB_F32);
    attention work = attention_of(list->schedule, plan);
    pb_gpu_tiling tiling = choose_tiling(&work);
    pb_gpu_choose_finish(list->schedule, plan, (pb_gpu_result){&plan->rows, &plan->columns, 1},
                         &tiling);
    return pb_offer(list, &method, plan, &tiling, 0);
}
