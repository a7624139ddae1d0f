#include "cpu/compile/contract.h"

#include "base/integer.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/tiling.h"
#include "select/packing.h"

enum {
    MOST_STREAMS = 3,
    SYMBOLIC_BLOCK_ALIGNMENT = 64, /* so that nearby typical sizes give the same kernel */
    SHORT_RUN = 32, /* up to which the loop over a run gains from knowing its length */
};

pb_cpu_contraction pb_cpu_arrange(pb_schedule *schedule, const pb_plan *plan,
                                  int64_t right_operand) {
    pb_index_pool *indices = schedule->indices;
    int64_t width = pb_cpu_machine_of(schedule->target)->width;
    pb_cpu_contraction way = {pb_matrix_of(schedule, plan, !right_operand),
                              pb_matrix_of(schedule, plan, (int32_t)right_operand),
                              pb_type_size(plan->accumulator) == 8 && width > 4 ? width / 2
                                                                                : width};
    way.left_is_in_place = way.left.type == plan->accumulator && way.left.run.extents.rank > 0;
    if (!way.left_is_in_place) {
        way.left.segments = (pb_axes){0};
        way.left.run = plan->inner;
    }
    way.right_is_packed =
        way.right.is_weights && pb_shape_is_static(indices, &way.right.free->extents) &&
        pb_shape_is_static(indices, &plan->inner.extents) &&
        (way.right.batch.extents.rank == 0 || pb_shape_is_static(indices, &plan->batch.extents));
    way.panel_type = way.right_is_packed ? pb_packed_type(schedule, &way.right) : plan->accumulator;
    return way;
}

bool pb_cpu_pairs_vectors(const pb_cpu_contraction *way) {
    return way->right_is_packed && way->panel_type == PB_BF16;
}

void pb_cpu_write_panels(pb_kernel *kernel, const pb_cpu_contraction *way, int64_t tile_columns) {
    pb_index_pool *indices = kernel->indices;
    const pb_matrix *right = &way->right;
    pb_packing panels = {4,
                         {{&right->batch, pb_axes_size(indices, &right->batch), 0},
                          {right->free, pb_axes_tiles(indices, right->free, tile_columns), 1},
                          {right->sum, pb_axes_size(indices, right->sum), 2},
                          {right->free, pb_index_constant(indices, tile_columns), 3}}};
    if (pb_cpu_pairs_vectors(way)) { /* a column is then [pair, lane, vector] */
        panels.digits[3].extent = pb_index_constant(indices, tile_columns / (2 * way->width));
        panels.digits[4] = (pb_digit){right->free, pb_index_constant(indices, 2), 5};
        panels.digits[5] = (pb_digit){right->free, pb_index_constant(indices, way->width), 4};
        panels.count = 6;
    }
    pb_kernel_pointer(kernel, "right", pb_pack_weights(kernel->schedule, right, &panels), PB_READS);
}

/* ---- Hooks ---- */

/* `hook` has the batch as its one parameter. */
static void write_right(pb_kernel *kernel, const pb_cpu_contraction *way, int64_t tile_columns,
                        pb_hook hook) {
    pb_index_pool *indices = kernel->indices;
    const pb_matrix *right = &way->right;
    if (!way->right_is_packed) {
        pb_kernel_constant(kernel, "RIGHT_HAS_CODES",
                           right->operand->dequantization.codes != PB_NONE);
        hook.name = "right";
        hook.result = pb_term_cast(kernel->terms, right->operand->term, way->panel_type);
        pb_hook_axes(kernel, &hook, right->sum);
        pb_cpu_lane_hook(kernel, hook, right->free, PB_NO_TERM);
        return;
    }
    pb_cpu_write_panels(kernel, way, tile_columns);
    pb_kernel_index_hook(kernel, "right_matrix", &hook, pb_axes_position(indices, &right->batch));
}

static void write_left(pb_kernel *kernel, const pb_cpu_contraction *way, pb_hook row) {
    if (!way->left_is_in_place) {
        row.name = "left";
        row.result =
            pb_term_cast(kernel->terms, way->left.operand->term, kernel->plan->accumulator);
        pb_cpu_lane_hook(kernel, row, &way->left.run, PB_NO_TERM);
        return;
    }
    pb_index start = pb_index_sub(kernel->indices, way->left.access.offset,
                                  pb_axes_position(kernel->indices, &way->left.run));
    pb_kernel_pointer(kernel, "left", way->left.access.storage, PB_READS);
    pb_hook_axes(kernel, &row, &way->left.segments);
    pb_kernel_index_hook(kernel, "left_offset", &row, start);
    pb_kernel_guard_hook(kernel, "left_exists", &row, way->left.access.guard);
}

/* Lists the tensors of the result's size that the stores touch, for the skeleton to prefetch. */
static void write_streams(pb_kernel *kernel, const pb_cpu_contraction *way, pb_hook element) {
    pb_index column = pb_hook_axes(kernel, &element, way->right.free);
    pb_index row = element.parameters.at[1];
    pb_cpu_touch_vector touches =
        pb_cpu_touches(kernel->schedule, &(pb_cpu_work){.stores = kernel->plan->stores});
    pb_text list = {.arena = kernel->arena};
    int32_t count = 0;
    PB_EACH (touch, touches) {
        pb_term_vector subscripts = {0};
        pb_index_subscripts(kernel->terms, touch->offset, &subscripts);
        pb_index offset = pb_hook_apply(kernel, &element, touch->offset);
        if (count < MOST_STREAMS && subscripts.count == 0 &&
            pb_index_uses(kernel->indices, offset, row) &&
            pb_index_stride(kernel->indices, offset, column) ==
                pb_index_constant(kernel->indices, 1)) {
            const char *name = pb_format(kernel->arena, "stream_%d", count++);
            pb_kernel_pointer(kernel, name, touch->storage, touch->use);
            pb_kernel_index_hook(kernel, name, &element, touch->offset);
            pb_print(&list, " X(%s, %d)", name, touch->use == PB_WRITES);
        }
    }
    pb_kernel_define(kernel, "STREAMS(X)", "%s", pb_text_string(&list));
}

static void write_hooks(pb_kernel *kernel, const pb_cpu_contraction *way, int64_t tile_columns) {
    const pb_plan *plan = kernel->plan;
    pb_hook row = {0};
    pb_hook_axes(kernel, &row, &plan->batch);
    write_right(kernel, way, tile_columns, row);

    pb_hook_axes(kernel, &row, way->left.free);
    write_left(kernel, way, row);
    write_streams(kernel, way, row);

    row.name = "store";
    row.stores = plan->stores;
    pb_hook_take(kernel, &row, pb_term_given(kernel->terms, plan->accumulator, 0), true);
    pb_cpu_lane_hook(kernel, row, way->right.free, PB_NO_TERM);
}

/* ---- Tasks ---- */

/* The planned count for a static size; otherwise as many as keep each task within `most`. */
static pb_index count_tasks(pb_index_pool *indices, pb_index size, int64_t unit, int64_t most,
                            int64_t planned) {
    return pb_index_is_constant(indices, size, NULL)
               ? pb_index_constant(indices, planned)
               : pb_index_ceiling_div(indices, size, unit * most);
}

/* How far apart in their numbering the tasks are along each axis of the grid. Returns their number.
 */
static pb_index write_order(pb_kernel *kernel, const pb_cpu_contraction *way, bool deals_rows,
                            const pb_index counts[3]) {
    static const char *const names[] = {"BATCH_STRIDE", "DOWN_STRIDE", "ACROSS_STRIDE"};
    static const int32_t by_columns[] = {0, 2, 1};
    static const int32_t by_rows[] = {0, 1, 2};
    static const int32_t by_rows_of_all_matrices[] = {1, 0, 2};
    const int32_t *order = !deals_rows ? by_columns
                           : way->right.batch.extents.rank > 0 && way->right_is_packed
                               ? by_rows_of_all_matrices
                               : by_rows;
    pb_index strides[3];
    pb_index tasks = pb_index_constant(kernel->indices, 1);
    for (int32_t i = PB_COUNT(strides) - 1; i >= 0; i--) {
        strides[order[i]] = tasks;
        tasks = pb_index_mul(kernel->indices, tasks, counts[order[i]]);
    }
    for (int32_t axis = 0; axis < PB_COUNT(strides); axis++) {
        pb_kernel_grid_size(kernel, names[axis], strides[axis]);
    }
    return tasks;
}

/* Returns the number of tasks. */
static pb_index write_grid(pb_kernel *kernel, const pb_cpu_contraction *way,
                           const pb_cpu_tiling *tiling) {
    pb_index_pool *indices = kernel->indices;
    pb_index rows = pb_axes_size(indices, way->left.free);
    pb_index columns = pb_axes_size(indices, way->right.free);
    pb_index row_tasks =
        count_tasks(indices, rows, tiling->tile_rows, tiling->task_tiles, tiling->row_tasks);
    pb_index column_tasks = count_tasks(indices, columns, tiling->tile_vectors * kernel->width,
                                        tiling->task_panels, tiling->column_tasks);
    pb_index batch = pb_axes_size(indices, &kernel->plan->batch);
    pb_index tasks =
        write_order(kernel, way, tiling->deals_rows, (pb_index[]){batch, row_tasks, column_tasks});
    pb_kernel_size(kernel, "ROWS", rows);
    pb_kernel_size(kernel, "COLUMNS", columns);
    pb_kernel_size(kernel, "BATCH", batch);
    pb_kernel_grid_size(kernel, "ROW_TASKS", row_tasks);
    pb_kernel_grid_size(kernel, "COLUMN_TASKS", column_tasks);
    pb_kernel_grid_size(kernel, "TASKS", tasks);
    return tasks;
}

/* Variants share a kernel only if they agree on this, so they all make room for the largest task.
 */
static int64_t count_kept_tiles(const pb_kernel *kernel, const pb_cpu_tiling *tiling,
                                int64_t tile_bytes) {
    int64_t own = tiling->task_tiles * tiling->task_panels;
    int64_t most = pb_cpu_most_kept_bytes(pb_cpu_machine_of(kernel->schedule->target)) / tile_bytes;
    return pb_plan_is_static(kernel->indices, kernel->plan) ? own : pb_larger(own, most);
}

/* Of the panels as the tiles read them. */
static pb_type multiplied_type(const pb_cpu_contraction *way, const pb_cpu_tiling *tiling) {
    return tiling->widens_panels ? way->left.plan->accumulator : way->panel_type;
}

/* Returns the bytes of scratch memory. */
static int64_t write_blocks(pb_kernel *kernel, const pb_cpu_contraction *way,
                            const pb_cpu_tiling *tiling) {
    pb_index_pool *indices = kernel->indices;
    const pb_axes *sum = way->left.sum;
    bool is_static = pb_shape_is_static(indices, &sum->extents);
    int64_t length = pb_round_up(tiling->block_length, is_static ? 1 : SYMBOLIC_BLOCK_ALIGNMENT);
    int64_t segments =
        pb_shape_is_static(indices, &way->left.run.extents) ? tiling->block_segments : 1;
    bool is_one_block = is_static && segments * length >= pb_axes_most(indices, sum);
    int64_t step_bytes =
        tiling->tile_vectors * kernel->width * (int64_t)pb_type_size(multiplied_type(way, tiling));
    int64_t sum_bytes = (int64_t)pb_type_size(kernel->plan->accumulator);
    int64_t tile_bytes = tiling->tile_rows * tiling->tile_vectors * kernel->width * sum_bytes;
    int64_t kept_tiles = is_one_block ? 1 : count_kept_tiles(kernel, tiling, tile_bytes);
    int64_t copied_panels =
        way->right_is_packed && !tiling->widens_panels ? 0 : tiling->task_panels;

    pb_kernel_size(kernel, "SEGMENTS", pb_axes_size(indices, &way->left.segments));
    pb_kernel_size(kernel, "RUN", pb_axes_size(indices, &way->left.run));
    pb_kernel_constant(kernel, "BLOCK_SEGMENTS", segments);
    pb_kernel_constant(kernel, "BLOCK_LENGTH", length);
    pb_kernel_constant(kernel, "KEPT_TILES", kept_tiles);
    pb_kernel_constant(kernel, "COPIED_PANELS", copied_panels);
    pb_kernel_constant(kernel, "USES_MATRIX_UNIT", tiling->uses_matrix_unit);
    pb_kernel_constant(kernel, "LEFT_IS_IN_PLACE", way->left_is_in_place);
    pb_kernel_constant(kernel, "RIGHT_IS_PACKED", way->right_is_packed);
    if (tiling->widens_panels) {
        pb_kernel_define(kernel, "STORED", "%s", pb_type_name(way->panel_type));
        pb_cpu_define_widening(kernel, "WIDEN_STORED(x)", way->panel_type);
    }
    pb_kernel_constant(kernel, "LONG_DEPTH", PB_CPU_LONG_DEPTH);

    int64_t left = way->left_is_in_place ? 0 : tiling->tile_rows * (length + kernel->width);
    if (tiling->uses_matrix_unit) {
        left += tiling->tile_rows * (segments * length + 2 * kernel->width);
    }
    int64_t right = copied_panels * segments * length * step_bytes;
    int64_t starts = segments * tiling->tile_rows * (int64_t)sizeof(uint64_t);
    return pb_round_up(kept_tiles * tile_bytes + left * sum_bytes + right + starts,
                       PB_CPU_CACHE_LINE) +
           PB_CPU_CACHE_LINE;
}

/* The fewer constants come before the microkernel, the more kernels share it. */
static void write_tile(pb_kernel *kernel, const pb_cpu_contraction *way,
                       const pb_cpu_tiling *tiling) {
    pb_index_pool *indices = kernel->indices;
    pb_cpu_define_tile(kernel, tiling->tile_rows, tiling->tile_vectors, kernel->plan->accumulator,
                       multiplied_type(way, tiling), way->left.operand->format);
    if (pb_cpu_pairs_vectors(way)) {
        pb_kernel_constant(kernel, "PAIRS_VECTORS", 1);
    }
    pb_kernel_constant(kernel, "STREAMING_LEAD", tiling->streaming_lead);
    pb_kernel_constant(kernel, "PREFETCH_LINES", tiling->prefetch_lines);
    if (tiling->uses_matrix_unit) {
        return;
    }
    int64_t run;
    bool is_short = pb_index_is_constant(indices, pb_axes_size(indices, &way->left.run), &run) &&
                    run <= pb_smaller(SHORT_RUN, tiling->block_length);
    pb_index spare_rows = pb_index_mod(indices, pb_axes_size(indices, way->left.free),
                                       pb_index_constant(indices, tiling->tile_rows));
    pb_kernel_constant(kernel, "ONLY_LENGTH", is_short ? run : 0);
    pb_kernel_constant(kernel, "HAS_SHORT_TILES", !pb_index_equals(indices, spare_rows, 0));
    pb_kernel_constant(kernel, "MAY_SUM_APART",
                       pb_axes_most(indices, way->left.sum) > PB_CPU_LONG_DEPTH);
    pb_kernel_microkernel(kernel, "MICROKERNEL", "cpu/kernels/microkernel.c");
}

static void emit(pb_kernel *kernel, const void *settings) {
    const pb_cpu_tiling *tiling = settings;
    pb_cpu_contraction way = pb_cpu_arrange(kernel->schedule, kernel->plan, tiling->right_operand);
    pb_cpu_begin(kernel, way.width);
    write_tile(kernel, &way, tiling);
    pb_index tasks = write_grid(kernel, &way, tiling);
    int64_t scratch_bytes = write_blocks(kernel, &way, tiling);
    write_hooks(kernel, &way, tiling->tile_vectors * way.width);
    pb_cpu_finish(kernel, "cpu/kernels/contract.c", tasks, scratch_bytes);
}

const pb_method pb_cpu_tiles_method = {"tiles", PB_WITH_SETTINGS(pb_cpu_tiling), 1, .emit = emit};
