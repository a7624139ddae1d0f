/* Attention plans. Many queries get tall tiles, which share each load of the keys. Few get short
 * ones, whose warps, and then whose blocks, share out the keys instead. */
#include "base/integer.h"
#include "gpu/compile/product.h"

enum {
    LARGEST_HEAD = 256,       /* a thread holds half as many sums */
    LARGEST_ROOMY_HEAD = 192, /* whose sums leave a thread over half of its registers */
    LONGEST_SLICE = 64,       /* of a step's keys: more would gain little and cost registers */
    BASE_REGISTERS = 40,      /* for addresses and counters */
    BAND_REGISTERS = 32,      /* for the fragments and the softmax of 16 queries */
    MOST_SPLITS = 8,
    MOST_COUNTED_TILES = 65536,
    SHORTEST_SPLIT = 128, /* keys that are worth the meeting of blocks */
};

typedef struct attention {
    pb_gpu_writer *writer;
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

static int64_t tile_count(const attention *work, int64_t rows) {
    return work->batch * pb_ceiling_divide(work->rows, rows);
}

/* Completes a tiling whose shape is chosen. */
static void add_resources(const attention *work, pb_gpu_tiling *t) {
    const pb_gpu *gpu = work->writer->gpu;
    t->threads = t->rows / t->own_rows * t->slices * gpu->warp_size;
    t->kept_rows = pb_gpu_kept_rows(work->writer, &work->query, t->rows);
    t->ahead = 1;
    t->stages = work->most_keys <= (int64_t)t->keys * t->splits ? 1 : 2;

    int64_t stage = pb_gpu_tile_bytes(&work->key, t->keys, t->depth) +
                    pb_gpu_tile_bytes(&work->value, t->columns, t->keys);
    t->shared_bytes =
        pb_larger(t->stages * stage + pb_gpu_tile_bytes(&work->query, t->kept_rows, t->depth),
                  pb_gpu_part_bytes(gpu, t, PB_F32));
    int64_t sums = t->own_rows * (t->columns + t->keys / t->slices) / gpu->warp_size;
    t->registers =
        (int32_t)(BASE_REGISTERS + t->own_rows / PB_GPU_FRAGMENT * BAND_REGISTERS + sums +
                  pb_gpu_held_registers(&work->key, (int64_t)t->keys * t->depth, t->threads) +
                  pb_gpu_held_registers(&work->value, (int64_t)t->keys * t->columns, t->threads));
}

/* Whether the sums and the held keys and values leave no room to load fragments ahead. */
static bool is_cramped(const attention *work, const pb_gpu_tiling *t) {
    return t->columns > LARGEST_ROOMY_HEAD &&
           (work->key.source != PB_GPU_COPIED || work->value.source != PB_GPU_COPIED);
}

static int32_t choose_splits(const attention *work, int32_t rows) {
    pb_gpu_writer *writer = work->writer;
    pb_index_pool *indices = writer->indices;
    pb_index most_tiles = pb_index_mul(
        indices, pb_axes_size(indices, &writer->plan->batch),
        pb_index_ceiling_div(indices, pb_axes_size(indices, &writer->plan->rows), rows));
    if (writer->gpu->largest_cluster < MOST_SPLITS &&
        pb_index_at(indices, most_tiles)->high > MOST_COUNTED_TILES) {
        return 1;
    }
    int32_t splits = 1;
    while (splits < MOST_SPLITS && tile_count(work, rows) * splits * 2 <= writer->gpu->processors &&
           work->keys >= (int64_t)splits * 2 * SHORTEST_SPLIT) {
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
    pb_gpu_writer *writer = work->writer;
    const pb_gpu *gpu = writer->gpu;
    const pb_plan *plan = writer->plan;
    pb_gpu_tiling t = {
        .depth = (int32_t)pb_round_up(pb_gpu_typical_size(writer, &plan->depth), PB_GPU_FRAGMENT),
        .columns =
            (int32_t)pb_round_up(pb_gpu_typical_size(writer, &plan->columns), PB_GPU_FRAGMENT)};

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
            for (int32_t slice = LONGEST_SLICE; slice >= t.own_rows; slice /= 2) {
                t.keys = slice * t.slices;
                add_resources(work, &t);
                bool is_half_empty = (int64_t)t.keys * t.splits >= 2 * work->keys;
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
    t.registers = BASE_REGISTERS + BAND_REGISTERS;
    return t;
}

bool pb_gpu_narrow_keys(pb_gpu_writer *writer, pb_index condition, pb_gpu_key_range *range) {
    pb_index_pool *indices = writer->indices;
    const pb_tuple *keys = &writer->plan->inner.variables;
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
static void write_key_bounds(pb_gpu_writer *writer, pb_hook of_row) {
    const pb_plan *plan = writer->plan;
    pb_gpu_key_range range = {pb_index_constant(writer->indices, 0),
                              pb_axes_size(writer->indices, &plan->inner)};
    bool are_exact = true;
    for (int32_t i = 0; i < plan->visible.count; i++) {
        are_exact &= pb_gpu_narrow_keys(writer, plan->visible.conditions[i], &range);
    }
    of_row.name = "first_key";
    pb_kernel_index_hook(writer->kernel, &of_row, range.first);
    of_row.name = "end_key";
    pb_kernel_index_hook(writer->kernel, &of_row, range.end);
    pb_kernel_constant(writer->kernel, "BOUNDS_ARE_EXACT", are_exact);
    pb_kernel_constant(writer->kernel, "IS_BOUNDED", plan->visible.count > 0);
}

static void write_score(pb_gpu_writer *writer) {
    pb_index_pool *indices = writer->indices;
    const pb_plan *plan = writer->plan;
    pb_index batch = pb_gpu_variable(writer, pb_axes_size(indices, &plan->batch));
    pb_index row = pb_gpu_variable(writer, pb_axes_size(indices, &plan->rows));
    pb_index key = pb_gpu_variable(writer, pb_axes_size(indices, &plan->inner));
    pb_hook hook = {.parameters = {2, {batch, row}}};
    pb_hook_bind_flat(writer->kernel, &hook, &plan->batch, batch);
    pb_hook_bind_flat(writer->kernel, &hook, &plan->rows, row);
    write_key_bounds(writer, hook);

    pb_tuple_append(indices, &hook.parameters, key);
    pb_hook_bind_flat(writer->kernel, &hook, &plan->inner, key);
    hook.name = "is_visible";
    pb_kernel_guard_hook(writer->kernel, &hook, plan->visible);

    hook.name = "score_of";
    hook.result = pb_term_cast(writer->terms, plan->visible_score, PB_F32);
    PB_PUSH(writer->arena, hook.inputs, (pb_hook_input){pb_term_given(writer->terms, PB_F32, 0)});
    pb_kernel_hook(writer->kernel, &hook);
}

static void write_operands(const attention *work, const pb_gpu_tiling *tiling) {
    pb_gpu_writer *writer = work->writer;
    pb_index_pool *indices = writer->indices;
    pb_index one = pb_index_constant(indices, 1);
    pb_index keys = pb_axes_size(indices, &writer->plan->inner);
    pb_index steps = pb_gpu_cover(writer, keys, tiling->keys);
    pb_index row_tiles =
        pb_gpu_cover(writer, pb_axes_size(indices, &writer->plan->rows), tiling->rows);
    pb_gpu_write_matrix(writer, "query", "QUERY", &work->query,
                        (pb_gpu_cut){tiling->kept_rows, tiling->depth, row_tiles, one});
    pb_gpu_write_matrix(writer, "key", "KEY", &work->key,
                        (pb_gpu_cut){tiling->keys, tiling->depth, one, steps, true});
    pb_gpu_write_matrix(writer, "value", "VALUE", &work->value,
                        (pb_gpu_cut){tiling->columns, tiling->keys, one, steps});
    pb_kernel_size(writer->kernel, "KEYS", keys);
}

void pb_gpu_attend(pb_emitter *emitter, const pb_plan *plan) {
    pb_gpu_writer writer = pb_gpu_writer_for(emitter, plan);
    PB_ASSERT(writer.arena, plan->accumulator == PB_F32);
    attention work = {
        .writer = &writer,
        .batch = pb_larger(1, pb_gpu_typical_size(&writer, &plan->batch)),
        .rows = pb_larger(1, pb_gpu_typical_size(&writer, &plan->rows)),
        .keys = pb_gpu_typical_size(&writer, &plan->inner),
        .most_keys = pb_index_at(writer.indices, pb_axes_size(writer.indices, &plan->inner))->high,
    };
    work.query = pb_gpu_study_matrix(&writer, 0, &plan->rows, &plan->depth, false);
    work.key = pb_gpu_study_matrix(&writer, 1, &plan->inner, &plan->depth, false);
    work.value = pb_gpu_study_matrix(&writer, 2, &plan->columns, &plan->inner, false);
    pb_gpu_tiling tiling = choose_tiling(&work);

    pb_gpu_begin(&writer);
    write_operands(&work, &tiling);
    write_score(&writer);
    pb_kernel_constant(writer.kernel, "TILE_KEYS", tiling.keys);
    pb_kernel_constant(writer.kernel, "WARP_ROWS", tiling.own_rows);
    pb_kernel_constant(writer.kernel, "IS_CRAMPED", is_cramped(&work, &tiling));
    pb_kernel_constant(writer.kernel, "ZEROES_EMPTY_ROWS",
                       plan->zeroed_rows >= PB_ZEROES_EMPTY_ROWS);
    pb_kernel_constant(writer.kernel, "ZEROES_NAN_ROWS", plan->zeroed_rows == PB_ZEROES_NAN_ROWS);
    pb_gpu_define_format(&writer, 0);
    pb_gpu_finish_product(&writer, "gpu/kernels/attention.cu", &tiling, &plan->rows, &plan->columns,
                          1);
}
