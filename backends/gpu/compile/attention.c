/* Attention plans. Many queries get tall tiles, which share each load of the keys. Few get short
 * ones, whose warps, and then whose blocks, share out the keys instead. */
#include "base/integer.h"
#include "gpu/compile/formats.h"
#include "gpu/compile/product.h"
#include "gpu/compile/selectors.h"

enum {
    LARGEST_HEAD = 256,       /* a thread holds half as many sums */
    LARGEST_ROOMY_HEAD = 192, /* whose sums leave a thread over half of its registers */
    LONGEST_SLICE = 64,       /* of a step's keys: more would gain little and cost registers */
    BAND_REGISTERS = 32,      /* for the fragments and the softmax of 16 queries */
    MOST_SPLITS = 8,
    SHORTEST_SPLIT = 128, /* keys that are worth combining across blocks */
};

typedef struct attention {
    pb_index_pool *indices;
    const pb_plan *plan;
    const pb_gpu *gpu;
    pb_gpu_matrix query, key, value;
    int64_t batch, rows, keys; /* typically */
    int64_t most_keys;
} attention;

bool pb_gpu_fuses_attention(const pb_target *target, pb_type type, int64_t depth,
                            int64_t value_depth) {
    const pb_gpu *gpu = target->details;
    return (type == PB_F16 || (type == PB_BF16 && gpu->multiplies_bf16)) && depth >= 1 &&
           depth <= LARGEST_HEAD && value_depth >= 1 && value_depth <= LARGEST_HEAD;
}

static attention attention_of(pb_schedule *schedule, const pb_plan *plan) {
    pb_index_pool *indices = schedule->indices;
    return (attention){indices,
                       plan,
                       pb_gpu_of(schedule),
                       pb_gpu_matrix_of(schedule, plan, 0, false),
                       pb_gpu_matrix_of(schedule, plan, 1, false),
                       pb_gpu_matrix_of(schedule, plan, 2, false),
                       pb_axes_planned(indices, &plan->batch),
                       pb_axes_planned(indices, &plan->rows),
                       pb_axes_typical(indices, &plan->inner),
                       pb_axes_most(indices, &plan->inner)};
}

/* ---- Choosing ---- */

static int64_t tile_count(const attention *work, int64_t rows) {
    return work->batch * pb_ceiling_divide(work->rows, rows);
}

/* Completes a tiling whose shape is chosen. */
static void add_resources(const attention *work, pb_gpu_tiling *t) {
    const pb_gpu *gpu = work->gpu;
    t->threads = t->rows / t->own_rows * t->slices * gpu->warp_size;
    t->kept_rows = pb_gpu_kept_rows(work->indices, &work->query, t->rows);
    t->ahead = 1;
    t->stages = work->most_keys <= t->keys * t->splits ? 1 : 2;

    int64_t stage = pb_gpu_tile_bytes(&work->key, t->keys, t->depth) +
                    pb_gpu_tile_bytes(&work->value, t->columns, t->keys);
    t->shared_bytes =
        pb_larger(t->stages * stage + pb_gpu_tile_bytes(&work->query, t->kept_rows, t->depth),
                  pb_gpu_part_bytes(gpu, t, PB_F32));
    int64_t sums = t->own_rows * (t->columns + t->keys / t->slices) / gpu->warp_size;
    t->registers = PB_GPU_BASE_REGISTERS + t->own_rows / PB_GPU_FRAGMENT * BAND_REGISTERS + sums +
                   pb_gpu_held_registers(&work->key, t->keys * t->depth, t->threads) +
                   pb_gpu_held_registers(&work->value, t->keys * t->columns, t->threads);
}

/* Whether the sums and the held keys and values leave no room to load fragments ahead. */
static bool is_cramped(const attention *work, const pb_gpu_tiling *t) {
    return t->columns > LARGEST_ROOMY_HEAD &&
           (work->key.source != PB_GPU_COPIED || work->value.source != PB_GPU_COPIED);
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
           work->keys >= splits * 2 * SHORTEST_SPLIT) {
        splits *= 2;
    }
    return splits;
}

/* The tallest tile that leaves work for most processors, with the longest step of which two blocks
 * fit in one; failing that, of which one does. Where keys and values pass through registers, wide
 * heads leave one warp no room for them, so the last shapes add warps that may only help to load.
 */
static pb_gpu_tiling choose_tiling(const attention *work) {
    static const struct {
        int32_t rows, own_rows, slices;
        bool may_idle;
    } shapes[] = {{128, 32, 1},      {64, 16, 1},       {32, 16, 2},      {16, 16, 4, true},
                  {16, 16, 1, true}, {64, 16, 1, true}, {48, 16, 1, true}};
    const pb_gpu *gpu = work->gpu;
    const pb_plan *plan = work->plan;
    pb_gpu_tiling t = {
        .depth = pb_round_up(pb_axes_typical(work->indices, &plan->depth), PB_GPU_FRAGMENT),
        .columns = pb_round_up(pb_axes_typical(work->indices, &plan->columns), PB_GPU_FRAGMENT)};

    for (int32_t i = 0; i < PB_COUNT(shapes); i++) {
        t.rows = shapes[i].rows;
        t.own_rows = shapes[i].own_rows;
        t.slices = shapes[i].slices;
        int64_t wanted = t.own_rows > PB_GPU_FRAGMENT ? 4 * gpu->processors : gpu->processors / 2;
        bool is_mostly_full = 4 * work->rows > 3 * pb_round_up(work->rows, t.rows);
        bool shares_fragments = t.own_rows > PB_GPU_FRAGMENT; /* which only matrix units hold */
        if ((!shapes[i].may_idle && (tile_count(work, t.rows) < wanted || !is_mostly_full)) ||
            (shares_fragments && !gpu->has_matrix_units)) {
            continue;
        }
        t.splits = choose_splits(work, t.rows);
        for (int64_t resident = 2; resident >= 1; resident--) {
            for (int64_t slice = LONGEST_SLICE; slice >= t.own_rows; slice /= 2) {
                t.keys = slice * t.slices;
                add_resources(work, &t);
                bool is_half_empty = t.keys * t.splits >= 2 * work->keys;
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

/* Writes first_key and end_key, from the conditions of `visible` that are linear in the key. */
static void write_key_bounds(pb_kernel *kernel, pb_hook of_row) {
    const pb_plan *plan = kernel->plan;
    pb_gpu_key_range range = {pb_index_constant(kernel->indices, 0),
                              pb_axes_size(kernel->indices, &plan->inner)};
    bool are_exact = true;
    for (int32_t i = 0; i < plan->visible.count; i++) {
        are_exact &= pb_gpu_narrow_keys(kernel, plan->visible.conditions[i], &range);
    }
    pb_kernel_index_hook(kernel, "first_key", &of_row, range.first);
    pb_kernel_index_hook(kernel, "end_key", &of_row, range.end);
    pb_kernel_constant(kernel, "BOUNDS_ARE_EXACT", are_exact);
    pb_kernel_constant(kernel, "IS_BOUNDED", plan->visible.count > 0);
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
    pb_gpu_define_format(kernel, 0);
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
