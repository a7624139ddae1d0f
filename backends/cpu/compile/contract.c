/* The generator of kernels/contract.c.
 *
 * The skeleton's lanes run along its columns, which may be the plan's columns or its rows. Both
 * ways round are estimated, along with a plain reduction, which wins when neither operand is used
 * often enough to pay for packing it. */
#include "cpu/compile/generate.h"

#include "base/integer.h"
#include "cpu/compile/dots.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/tiling.h"
#include "cpu/compile/winograd.h"

enum {
    INSTRUCTIONS_PER_CYCLE = 2,
    POINTER_CYCLES = 4, /* to find where a run starts */
    CACHE_LINE = 64,
    MOST_STREAMS = 3,
    LONG_RUN = 512,
    SMALL_OPERAND_BYTES = 32768, /* read once, and then not worth prefetching */
    STREAMING_LEAD = 1024,       /* bytes: about what one core can have in flight */
    TURN = 4,                    /* as in kernels/tile.h */
};

/* What a byte from an outer cache adds to a kernel that is busy multiplying, and to one that has
 * nothing else to do. */
static const double fetched_byte_cycles = 0.02;
static const double awaited_byte_cycles = 0.4;

/* A contraction, one way round. */
typedef struct arrangement {
    const pb_plan *plan;
    const pb_axes *rows, *columns;
    int32_t right_operand;
    pb_term left, right; /* of the accumulator's type */
    pb_type panel_type;

    bool left_is_in_place;
    pb_access access; /* to the left operand, if it is in place */
    pb_axes segments, run;

    bool right_is_packed;
    pb_axes matrices; /* the batch axes that a packed operand differs along */

    pb_cpu_product product;
    pb_cpu_tiling tiling;
} arrangement;

/* ---- Choosing ---- */

static bool extends_run(pb_index_pool *indices, const pb_access *access, pb_index variable,
                        const pb_axes *run) {
    for (int32_t i = 0; i < access->guard.count; i++) {
        if (pb_index_uses(indices, access->guard.conditions[i], variable)) {
            return false;
        }
    }
    return pb_index_stride(indices, access->offset, variable) == pb_axes_size(indices, run);
}

/* The run takes as many of the last inner axes as are contiguous in memory. */
static void arrange_left(pb_schedule *schedule, arrangement *way) {
    pb_index_pool *indices = schedule->indices;
    bool is_access = pb_term_is_access(&schedule->terms, way->left, &way->access);
    way->segments = way->plan->inner;
    for (int32_t axis = way->segments.extents.rank - 1;
         is_access && axis >= 0 &&
         extends_run(indices, &way->access, way->segments.variables.at[axis], &way->run);
         axis--) {
        pb_axes taken = pb_cpu_take_axis(indices, &way->segments, axis);
        way->run = pb_cpu_join_axes(indices, &taken, &way->run);
    }
    way->left_is_in_place = way->run.extents.rank > 0;
    if (!way->left_is_in_place) {
        way->segments = (pb_axes){0};
        way->run = way->plan->inner;
    }
}

static void arrange_right(pb_schedule *schedule, arrangement *way) {
    pb_index_pool *indices = schedule->indices;
    const pb_plan *plan = way->plan;
    const pb_operand *operand = &plan->operands[way->right_operand];
    way->matrices = plan->batch;
    for (int32_t axis = plan->batch.extents.rank - 1; axis >= 0; axis--) {
        if (!pb_term_uses(&schedule->terms, operand->term, plan->batch.variables.at[axis])) {
            pb_cpu_take_axis(indices, &way->matrices, axis);
        }
    }
    way->right_is_packed =
        operand->constant != PB_NONE && pb_shape_is_static(indices, &way->columns->extents) &&
        pb_shape_is_static(indices, &plan->inner.extents) &&
        (way->matrices.extents.rank == 0 || pb_shape_is_static(indices, &plan->batch.extents));
    way->panel_type = way->right_is_packed ? pb_term_at(&schedule->terms, operand->term)->type
                                           : plan->accumulator;
}

static double cycles_each(pb_schedule *schedule, pb_cpu_work work, const pb_axes *axes,
                          int32_t width) {
    return pb_cpu_lane_cost(schedule, &work, axes, width) /
           (double)pb_cpu_typical_size(schedule, axes) / INSTRUCTIONS_PER_CYCLE;
}

static pb_cpu_product describe_product(pb_schedule *schedule, arrangement *way) {
    const pb_plan *plan = way->plan;
    int32_t width = pb_cpu_machine_of(schedule->target)->width;
    pb_number_format format = plan->operands[1 - way->right_operand].format;
    pb_cpu_product product = {
        .batch = pb_cpu_typical_size(schedule, &plan->batch),
        .rows = pb_cpu_typical_size(schedule, way->rows),
        .columns = pb_cpu_typical_size(schedule, way->columns),
        .segments = pb_cpu_typical_size(schedule, &way->segments),
        .run = pb_cpu_typical_size(schedule, &way->run),
        .width = pb_type_size(plan->accumulator) == 8 && width > 4 ? width / 2 : width,
        .is_packed = way->right_is_packed,
        .suits_matrix_unit = format && pb_cpu_machine_of(schedule->target)->has_matrix_unit,
        .needs_spare = format == PB_FORMAT_I16,
        .sum_bytes = (int64_t)pb_type_size(plan->accumulator),
        .panel_bytes = (int64_t)pb_type_size(way->panel_type),
    };
    pb_cpu_work left = {.results = {&way->left, 1}};
    pb_cpu_work right = {.results = {&way->right, 1}};
    product.left_cycles =
        fetched_byte_cycles * (double)product.sum_bytes +
        (way->left_is_in_place ? POINTER_CYCLES / (double)product.run
                               : cycles_each(schedule, left, &way->run, product.width));
    product.right_cycles = way->right_is_packed
                               ? fetched_byte_cycles * (double)product.panel_bytes
                               : awaited_byte_cycles * (double)product.sum_bytes +
                                     cycles_each(schedule, right, way->columns, product.width);
    product.store_cycles =
        cycles_each(schedule, (pb_cpu_work){.stores = plan->stores}, way->columns, product.width);
    return product;
}

static arrangement arrange(pb_schedule *schedule, const pb_plan *plan, int32_t right_operand,
                           int32_t rank) {
    pb_term_pool *terms = &schedule->terms;
    arrangement way = {
        .plan = plan,
        .rows = right_operand == 1 ? &plan->rows : &plan->columns,
        .columns = right_operand == 1 ? &plan->columns : &plan->rows,
        .right_operand = right_operand,
        .left = pb_term_cast(terms, plan->operands[1 - right_operand].term, plan->accumulator),
        .right = pb_term_cast(terms, plan->operands[right_operand].term, plan->accumulator),
    };
    arrange_left(schedule, &way);
    arrange_right(schedule, &way);
    way.product = describe_product(schedule, &way);
    way.product.rank = rank;
    way.tiling = pb_cpu_choose_tiling(pb_cpu_machine_of(schedule->target), &way.product);
    return way;
}

/* ---- Writing ---- */

/* As [matrix, panel, depth, column]. */
static void write_packed_right(pb_cpu_writer *writer, pb_schedule *schedule, const arrangement *way,
                               pb_hook batch) {
    pb_index_pool *indices = writer->indices;
    const pb_plan *plan = way->plan;
    int64_t tile_columns = way->tiling.tile_vectors * writer->width;
    int64_t sizes[] = {pb_cpu_typical_size(schedule, &way->matrices),
                       pb_ceiling_divide(way->product.columns, tile_columns),
                       way->product.segments * way->product.run, tile_columns};
    pb_tuple shape = pb_tuple_of_constants(indices, sizes, PB_COUNT(sizes));
    pb_tuple at = pb_shape_coordinates(indices, &shape);

    /* The first matrix of the batch that has each packed one's elements. */
    pb_tuple point = pb_unflatten(indices, at.at[0], &way->matrices.extents);
    pb_index first = pb_cpu_position(indices, &plan->batch);
    first = pb_index_substitute(indices, first, way->matrices.variables.at, point.at, point.rank);
    for (int32_t axis = 0; axis < plan->batch.extents.rank; axis++) {
        pb_index zero = pb_index_constant(indices, 0);
        first = pb_index_substitute(indices, first, &plan->batch.variables.at[axis], &zero, 1);
    }

    pb_index column =
        pb_index_add(indices, pb_index_times(indices, at.at[1], tile_columns), at.at[3]);
    pb_storage packed =
        pb_storage_packed(schedule, plan, way->right_operand, &shape, first, column, at.at[2]);
    pb_kernel_pointer(writer->kernel, "right", packed, PB_READS);
    batch.name = "right_matrix";
    pb_kernel_index_hook(writer->kernel, &batch, pb_cpu_position(indices, &way->matrices));
}

static void write_left(pb_cpu_writer *writer, const arrangement *way, pb_hook row) {
    if (!way->left_is_in_place) {
        row.name = "left";
        row.result = way->left;
        pb_cpu_lane_hook(writer, row, &way->run, PB_NO_TERM);
        return;
    }
    pb_index start = pb_index_sub(writer->indices, way->access.offset,
                                  pb_cpu_position(writer->indices, &way->run));
    pb_kernel_pointer(writer->kernel, "left", way->access.storage, PB_READS);
    pb_cpu_bind(writer, &row, &way->segments);
    row.name = "left_offset";
    pb_kernel_index_hook(writer->kernel, &row, start);
    row.name = "left_exists";
    pb_kernel_guard_hook(writer->kernel, &row, way->access.guard);
}

/* Lists the tensors of the result's size that the stores touch, for the skeleton to prefetch. */
static void write_streams(pb_cpu_writer *writer, pb_schedule *schedule, const arrangement *way,
                          pb_hook element) {
    pb_index column = pb_cpu_bind(writer, &element, way->columns);
    pb_index row = element.parameters.at[1];
    pb_cpu_touch_vector touches =
        pb_cpu_touches(schedule, &(pb_cpu_work){.stores = way->plan->stores});
    pb_text list = {.arena = writer->arena};
    int32_t count = 0;
    PB_EACH (touch, touches) {
        pb_term_vector subscripts = {0};
        pb_index_subscripts(writer->terms, touch->offset, &subscripts);
        pb_index offset = pb_hook_apply(writer->kernel, &element, touch->offset);
        if (count < MOST_STREAMS && subscripts.count == 0 &&
            pb_index_uses(writer->indices, offset, row) &&
            pb_index_stride(writer->indices, offset, column) ==
                pb_index_constant(writer->indices, 1)) {
            element.name = pb_format(writer->arena, "stream_%d", count++);
            pb_kernel_pointer(writer->kernel, element.name, touch->storage, touch->use);
            pb_kernel_index_hook(writer->kernel, &element, touch->offset);
            pb_print(&list, " X(%s, %d)", element.name, touch->use == PB_WRITES);
        }
    }
    pb_kernel_define(writer->kernel, "STREAMS(X)", "%s", pb_text_string(&list));
}

static void write_hooks(pb_cpu_writer *writer, pb_schedule *schedule, const arrangement *way) {
    const pb_plan *plan = way->plan;
    pb_hook batch = {0};
    pb_cpu_bind(writer, &batch, &plan->batch);
    if (way->right_is_packed) {
        write_packed_right(writer, schedule, way, batch);
    } else {
        pb_hook right = batch;
        right.name = "right";
        right.result = way->right;
        pb_cpu_bind(writer, &right, &plan->inner);
        pb_cpu_lane_hook(writer, right, way->columns, PB_NO_TERM);
    }

    pb_hook row = batch;
    pb_cpu_bind(writer, &row, way->rows);
    write_left(writer, way, row);
    write_streams(writer, schedule, way, row);

    row.name = "store";
    row.stores = plan->stores;
    pb_cpu_input(writer, &row, pb_term_given(writer->terms, plan->accumulator, 0), true);
    pb_cpu_lane_hook(writer, row, way->columns, PB_NO_TERM);
}

/* The planned count for a static size; otherwise as many as keep each task within `most`. */
static pb_index count_tasks(pb_index_pool *indices, pb_index size, int64_t unit, int64_t most,
                            int64_t planned) {
    return pb_index_is_constant(indices, size, NULL)
               ? pb_index_constant(indices, planned)
               : pb_index_ceiling_div(indices, size, unit * most);
}

/* The hooks that give a task's place in the grid. Returns the number of tasks. */
static pb_index write_order(pb_cpu_writer *writer, const arrangement *way,
                            const pb_index counts[3]) {
    static const char *const names[] = {"task_batch", "task_down", "task_across"};
    static const int32_t by_columns[] = {0, 2, 1};
    static const int32_t by_rows[] = {0, 1, 2};
    static const int32_t by_rows_of_all_matrices[] = {1, 0, 2};
    const int32_t *order = !pb_cpu_deals_rows(&way->product) ? by_columns
                           : way->matrices.extents.rank > 0 && way->right_is_packed
                               ? by_rows_of_all_matrices
                               : by_rows;
    pb_tuple grid = {3, {counts[order[0]], counts[order[1]], counts[order[2]]}};
    pb_index tasks = pb_shape_size(writer->indices, &grid);
    pb_hook hook = {0};
    pb_tuple place = pb_unflatten(writer->indices, pb_cpu_parameter(writer, &hook, tasks), &grid);
    for (int32_t i = 0; i < grid.rank; i++) {
        hook.name = names[order[i]];
        pb_kernel_index_hook(writer->kernel, &hook, place.at[i]);
    }
    return tasks;
}

/* Returns the number of tasks. */
static pb_index write_grid(pb_cpu_writer *writer, const arrangement *way) {
    pb_index_pool *indices = writer->indices;
    const pb_cpu_tiling *tiling = &way->tiling;
    pb_index rows = pb_axes_size(indices, way->rows);
    pb_index columns = pb_axes_size(indices, way->columns);
    pb_index row_tasks =
        count_tasks(indices, rows, tiling->tile_rows, tiling->task_tiles, tiling->row_tasks);
    pb_index column_tasks = count_tasks(indices, columns, tiling->tile_vectors * writer->width,
                                        tiling->task_panels, tiling->column_tasks);
    pb_index batch = pb_axes_size(indices, &way->plan->batch);
    pb_index tasks = write_order(writer, way, (pb_index[]){batch, row_tasks, column_tasks});
    pb_kernel_size(writer->kernel, "ROWS", rows);
    pb_kernel_size(writer->kernel, "COLUMNS", columns);
    pb_kernel_size(writer->kernel, "ROW_TASKS", row_tasks);
    pb_kernel_size(writer->kernel, "COLUMN_TASKS", column_tasks);
    pb_kernel_size(writer->kernel, "TASKS", tasks);
    pb_kernel_constant(writer->kernel, "TASK_PANELS", tiling->task_panels);
    return tasks;
}

/* Returns the bytes of scratch memory. */
static int64_t write_blocks(pb_cpu_writer *writer, const arrangement *way) {
    pb_index_pool *indices = writer->indices;
    const pb_cpu_product *product = &way->product;
    const pb_cpu_tiling *tiling = &way->tiling;
    bool is_static = pb_shape_is_static(indices, &way->plan->inner.extents);
    int64_t length = is_static ? tiling->block_length : pb_round_up(tiling->block_length, 64);
    int64_t segments = pb_shape_is_static(indices, &way->run.extents) ? tiling->block_segments : 1;
    bool is_one_block = is_static && segments * length >= product->segments * product->run;
    int64_t kept_tiles = is_one_block ? 1 : tiling->task_tiles * tiling->task_panels;
    int64_t step_bytes = tiling->tile_vectors * writer->width * product->panel_bytes;
    bool stays_in_cache = product->batch * product->columns * product->segments * product->run *
                              product->panel_bytes <=
                          SMALL_OPERAND_BYTES;
    int64_t lines = pb_ceiling_divide(TURN * step_bytes, tiling->task_tiles * CACHE_LINE);

    pb_kernel_size(writer->kernel, "SEGMENTS", pb_axes_size(indices, &way->segments));
    pb_kernel_size(writer->kernel, "RUN", pb_axes_size(indices, &way->run));
    pb_kernel_constant(writer->kernel, "BLOCK_SEGMENTS", segments);
    pb_kernel_constant(writer->kernel, "BLOCK_LENGTH", length);
    pb_kernel_constant(writer->kernel, "KEPT_TILES", kept_tiles);
    pb_kernel_constant(writer->kernel, "USES_MATRIX_UNIT", tiling->uses_matrix_unit);
    pb_kernel_constant(writer->kernel, "LEFT_IS_IN_PLACE", way->left_is_in_place);
    pb_kernel_constant(writer->kernel, "RIGHT_IS_PACKED", way->right_is_packed);
    pb_kernel_constant(writer->kernel, "STREAMING_LEAD",
                       product->rows <= tiling->tile_rows ? STREAMING_LEAD : 0);
    pb_kernel_constant(writer->kernel, "PREFETCH_LINES",
                       way->right_is_packed && !stays_in_cache ? lines : 0);

    int64_t sums = kept_tiles * tiling->tile_rows * tiling->tile_vectors * writer->width;
    int64_t left = way->left_is_in_place ? 0 : tiling->tile_rows * (length + writer->width);
    if (tiling->uses_matrix_unit) {
        left += tiling->tile_rows * (segments * length + 2 * (int64_t)writer->width);
    }
    int64_t right = way->right_is_packed ? 0 : tiling->task_panels * segments * length * step_bytes;
    int64_t starts = segments * tiling->tile_rows * (int64_t)sizeof(uint64_t);
    return pb_round_up((sums + left) * product->sum_bytes + right + starts, CACHE_LINE) +
           CACHE_LINE;
}

/* ---- As a reduction ---- */

static pb_plan *as_reduction(pb_schedule *schedule, const pb_plan *plan) {
    pb_term_pool *terms = &schedule->terms;
    pb_plan *sum = PB_NEW(schedule->arena, pb_plan, 1);
    *sum = (pb_plan){PB_SKELETON_REDUCE, plan->label, .inner = plan->inner};
    sum->rows = pb_cpu_join_axes(schedule->indices, &plan->batch, &plan->rows);
    sum->rows = pb_cpu_join_axes(schedule->indices, &sum->rows, &plan->columns);
    sum->row_stores = plan->stores;
    pb_term left = pb_term_cast(terms, plan->operands[0].term, plan->accumulator);
    pb_term right = pb_term_cast(terms, plan->operands[1].term, plan->accumulator);
    PB_PUSH(schedule->arena, sum->reductions,
            {PB_ADD, pb_term_op(terms, PB_MUL, left, right, PB_NO_TERM)});
    pb_plan_normalize(terms, sum);
    return sum;
}

/* A tile earns its keep by using each packed element for several rows, and by filling its lanes. */
static bool suits_tiles(pb_schedule *schedule, const arrangement *way) {
    bool is_empty =
        pb_index_equals(schedule->indices, pb_axes_size(schedule->indices, &way->plan->inner), 0);
    return !is_empty && way->product.columns > 1 && (way->product.rows > 1 || way->right_is_packed);
}

/* Whether the left operand runs across its rows, as in a weight's gradient, and is too long for a
 * cache to hold the line of each element. It is then better turned once, by a kernel of its own. */
static bool lies_across(pb_schedule *schedule, const arrangement *way) {
    pb_access access;
    const pb_tuple *rows = &way->rows->variables;
    return !way->left_is_in_place && rows->rank > 0 && way->product.run >= LONG_RUN &&
           pb_term_is_access(&schedule->terms, way->plan->operands[1 - way->right_operand].term,
                             &access) &&
           pb_index_stride(schedule->indices, access.offset, rows->at[rows->rank - 1]) ==
               pb_index_constant(schedule->indices, 1);
}

static void write_tiles(pb_emitter *emitter, const arrangement *way) {
    pb_cpu_writer writer = pb_cpu_begin(emitter, way->plan, way->product.width);
    writer.dot_format = way->plan->operands[1 - way->right_operand].format;
    pb_cpu_define_tile(&writer, way->tiling.tile_rows, way->tiling.tile_vectors,
                       way->plan->accumulator, way->panel_type);
    pb_index tasks = write_grid(&writer, way);
    int64_t scratch_bytes = write_blocks(&writer, way);
    write_hooks(&writer, emitter->schedule, way);
    pb_cpu_finish(&writer, "contract.c", tasks, scratch_bytes);
}

void pb_cpu_generate_contract(pb_emitter *emitter, const pb_plan *plan) {
    pb_schedule *schedule = emitter->schedule;
    int32_t rank = emitter->rank;
    if (pb_cpu_generate_winograd(emitter, plan, &rank)) {
        return;
    }
    arrangement ways[] = {arrange(schedule, plan, 1, rank), arrange(schedule, plan, 0, rank)};
    bool turns = ways[1].tiling.cycles < ways[0].tiling.cycles;
    arrangement way = ways[turns];
    arrangement other = ways[!turns];
    if (!suits_tiles(schedule, &way)) {
        pb_cpu_generate_reduce(emitter, as_reduction(schedule, plan));
        return;
    }
    int32_t right_operand = way.right_operand;
    pb_packed_dot packed = pb_cpu_packed_dot(schedule, plan, &right_operand);
    if (!packed.plan && lies_across(schedule, &way)) {
        right_operand = lies_across(schedule, &other) && other.product.rows < way.product.rows
                            ? other.right_operand
                            : right_operand;
        packed = pb_plan_with_copy(schedule, plan, 1 - right_operand);
    }
    if (packed.plan) {
        PB_EACH (copy, packed.copies) {
            pb_cpu_generate_map(emitter, *copy);
        }
        way = arrange(schedule, packed.plan, right_operand, rank);
    }
    write_tiles(emitter, &way);
}
