/* The generator of kernels/attention.c. */
#include "cpu/compile/generate.h"

#include <math.h>

#include "base/integer.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/tiling.h"

enum {
    DEEPEST_HEAD = 512, /* beyond it, a block of keys and values no longer fits the cache */
    MOST_BLOCK_KEYS = 256,

    /* Each task packs all the keys, so it wants many queries; yet all threads need tasks. */
    MOST_TASK_ROWS = 256,
    FEWEST_TASK_ROWS = 48,
    ENOUGH_TASKS = 24,
};

bool pb_cpu_fuses_attention(const pb_target *target, pb_type type, int64_t depth,
                            int64_t value_depth) {
    (void)target;
    return pb_type_widened(type) == PB_F32 && pb_smaller(depth, value_depth) > 0 &&
           pb_larger(depth, value_depth) <= DEEPEST_HEAD;
}

static void print_operand(pb_cpu_writer *writer, pb_hook hook, const char *name, pb_term term,
                          const pb_axes *across, const pb_axes *along) {
    hook.name = name;
    hook.result = pb_term_cast(writer->terms, term, PB_F32);
    pb_cpu_bind(writer, &hook, across);
    pb_cpu_lane_hook(writer, hook, along, PB_NO_TERM);
}

/* `sees` is the guard for one key. `sees_all` and `may_see` are for a run of keys, given its first
 * and last; a condition that is linear in the key is at its extremes there. */
static void print_visibility(pb_cpu_writer *writer, const pb_plan *plan, pb_hook row) {
    pb_index_pool *indices = writer->indices;
    pb_hook one = row;
    one.name = "sees";
    pb_cpu_bind(writer, &one, &plan->inner);
    pb_kernel_guard_hook(writer->kernel, &one, plan->visible);

    pb_index keys = pb_axes_size(indices, &plan->inner);
    pb_index first = pb_cpu_parameter(writer, &row, keys);
    pb_index last = pb_cpu_parameter(writer, &row, keys);
    pb_tuple point = pb_unflatten(indices, first, &plan->inner.extents);
    pb_guard at_first = plan->visible;
    pb_guard all = {0};
    pb_guard some = {0};
    for (int32_t i = 0; i < at_first.count; i++) {
        pb_index start = pb_index_substitute(indices, at_first.conditions[i],
                                             plan->inner.variables.at, point.at, point.rank);
        pb_index end = pb_index_substitute(indices, start, &first, &last, 1);
        if (start == end || pb_index_stride(indices, start, first)) {
            all = pb_guard_require(indices, all, pb_index_min(indices, start, end));
            some = pb_guard_require(indices, some, pb_index_max(indices, start, end));
        } else {
            all = pb_guard_require(indices, all, pb_index_constant(indices, -1));
        }
    }
    row.name = "sees_all";
    pb_kernel_guard_hook(writer->kernel, &row, all);
    row.name = "may_see";
    pb_kernel_guard_hook(writer->kernel, &row, some);
}

static void print_hooks(pb_cpu_writer *writer, const pb_plan *plan) {
    pb_hook batch = {0};
    pb_cpu_bind(writer, &batch, &plan->batch);
    print_operand(writer, batch, "query", plan->operands[0].term, &plan->rows, &plan->depth);
    print_operand(writer, batch, "key", plan->operands[1].term, &plan->inner, &plan->depth);
    print_operand(writer, batch, "value", plan->operands[2].term, &plan->inner, &plan->columns);

    pb_hook row = batch;
    pb_cpu_bind(writer, &row, &plan->rows);
    print_visibility(writer, plan, row);

    pb_hook score = row;
    score.name = "score";
    score.result = pb_term_cast(writer->terms, plan->visible_score, PB_F32);
    pb_cpu_input(writer, &score, pb_term_given(writer->terms, PB_F32, 0), true);
    pb_cpu_lane_hook(writer, score, &plan->inner, pb_term_real(writer->terms, PB_F32, -INFINITY));

    row.name = "store";
    row.stores = plan->stores;
    pb_cpu_input(writer, &row, pb_term_given(writer->terms, PB_F32, 1), true);
    pb_cpu_lane_hook(writer, row, &plan->columns, PB_NO_TERM);
}

static int64_t choose_task_tiles(const pb_cpu_product *product, int64_t tile_rows) {
    int64_t tasks = pb_smaller(pb_ceiling_divide(ENOUGH_TASKS, product->batch),
                               product->rows / FEWEST_TASK_ROWS);
    tasks = pb_larger(tasks, pb_ceiling_divide(product->rows, MOST_TASK_ROWS));
    return pb_ceiling_divide(product->rows, tasks * tile_rows);
}

void pb_cpu_generate_attention(pb_emitter *emitter, const pb_plan *plan) {
    pb_schedule *schedule = emitter->schedule;
    pb_index_pool *indices = schedule->indices;
    const pb_cpu_machine *machine = pb_cpu_machine_of(schedule->target);
    int64_t width = machine->width;
    int64_t depth = pb_cpu_typical_size(schedule, &plan->depth);
    int64_t keys = pb_cpu_typical_size(schedule, &plan->inner);

    /* Both products use the tile that suits the second, whose columns are the fewer. */
    pb_cpu_product product = {
        .batch = pb_cpu_typical_size(schedule, &plan->batch),
        .rows = pb_cpu_typical_size(schedule, &plan->rows),
        .columns = pb_cpu_typical_size(schedule, &plan->columns),
        .segments = 1,
        .run = keys,
        .width = machine->width,
        .rank = emitter->rank,
        .sum_bytes = sizeof(float),
    };
    pb_cpu_tiling tile = pb_cpu_choose_tile(machine, &product);
    int64_t tile_columns = tile.tile_vectors * width;
    int64_t task_tiles = choose_task_tiles(&product, tile.tile_rows);
    int64_t blocks = pb_ceiling_divide(keys, MOST_BLOCK_KEYS);
    int64_t block_keys = pb_shape_is_static(indices, &plan->inner.extents)
                             ? pb_ceiling_divide(keys, blocks)
                             : MOST_BLOCK_KEYS;
    block_keys = pb_round_up(block_keys, tile_columns);

    pb_cpu_writer writer = pb_cpu_begin(emitter, plan, machine->width);
    pb_kernel *kernel = writer.kernel;
    pb_index rows = pb_axes_size(indices, &plan->rows);
    pb_cpu_define_tile(&writer, tile.tile_rows, tile.tile_vectors, PB_F32, PB_F32);
    pb_kernel_size(kernel, "ROWS", rows);
    pb_kernel_size(kernel, "KEYS", pb_axes_size(indices, &plan->inner));
    pb_kernel_constant(kernel, "DEPTH", depth);
    pb_kernel_constant(kernel, "COLUMNS", product.columns);
    pb_kernel_constant(kernel, "TASK_TILES", task_tiles);
    pb_kernel_constant(kernel, "BLOCK_PANELS", block_keys / tile_columns);
    pb_kernel_constant(kernel, "ZEROES_EMPTY_ROWS", plan->zeroed_rows >= PB_ZEROES_EMPTY_ROWS);
    pb_kernel_constant(kernel, "ZEROES_NAN_ROWS", plan->zeroed_rows == PB_ZEROES_NAN_ROWS);
    print_hooks(&writer, plan);

    int64_t task_rows = task_tiles * tile.tile_rows;
    int64_t row_floats = pb_round_up(depth, width) + pb_round_up(product.columns, tile_columns);
    int64_t floats =
        task_rows * (row_floats + 2 * width) + block_keys * (row_floats + tile.tile_rows);
    pb_index tasks = pb_index_mul(indices, pb_axes_size(indices, &plan->batch),
                                  pb_index_ceiling_div(indices, rows, task_rows));
    pb_cpu_finish(&writer, "attention.c", tasks, floats * (int64_t)sizeof(float));
}
