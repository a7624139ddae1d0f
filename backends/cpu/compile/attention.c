/* The method of kernels/attention.c. */

#include <math.h>

#include "base/integer.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/selectors.h"
#include "cpu/compile/tiling.h"
#include "select/key_bounds.h"

enum {
    DEEPEST_HEAD = 512, /* beyond it, a block of keys and values no longer fits the cache */
    MOST_BLOCK_KEYS = 256,
    FEW_QUERIES = 4, /* packing a key costs about as much as multiplying it by so many */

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

static void print_operand(pb_kernel *kernel, pb_hook hook, const char *name, pb_term term,
                          const pb_axes *across, const pb_axes *along) {
    hook.name = name;
    hook.result = pb_term_cast(kernel->terms, term, PB_F32);
    pb_hook_axes(kernel, &hook, across);
    if (across == &kernel->plan->inner) { /* a paged cache has a subscript for each key */
        pb_cpu_hoist_subscripts(kernel, &hook, along);
    }
    pb_cpu_lane_hook(kernel, hook, along, PB_NO_TERM);
}

/* `sees` is the guard for one key. `sees_all` and `may_see` are for a run of keys, given its first
 * and last; a condition that is linear in the key is at its extremes there. */
static void print_visibility(pb_kernel *kernel, const pb_plan *plan, pb_hook row) {
    pb_index_pool *indices = kernel->indices;
    pb_hook one = row;
    pb_hook_axes(kernel, &one, &plan->inner);
    pb_kernel_guard_hook(kernel, "sees", &one, plan->visible);

    pb_index keys = pb_axes_size(indices, &plan->inner);
    pb_index first = pb_hook_parameter(kernel, &row, keys);
    pb_index last = pb_hook_parameter(kernel, &row, keys);
    pb_tuple point = pb_unflatten(indices, first, &plan->inner.extents);
    pb_guard all = {0};
    pb_guard some = {0};
    for (int32_t i = 0; i < plan->visible.count; i++) {
        pb_index start = pb_index_substitute(indices, plan->visible.conditions[i],
                                             plan->inner.variables.at, point.at, point.rank);
        pb_index end = pb_index_substitute(indices, start, &first, &last, 1);
        if (start == end || pb_index_stride(indices, start, first)) {
            all = pb_guard_require(indices, all, pb_index_min(indices, start, end));
            some = pb_guard_require(indices, some, pb_index_max(indices, start, end));
        } else {
            all = pb_guard_require(indices, all, pb_index_constant(indices, -1));
        }
    }
    pb_kernel_guard_hook(kernel, "sees_all", &row, all);
    pb_kernel_guard_hook(kernel, "may_see", &row, some);
}

static void print_data_mask(pb_kernel *kernel, const pb_plan *plan, pb_hook row) {
    pb_term_pool *terms = kernel->terms;
    pb_term shown = PB_NO_TERM;
    pb_key_mask_vector masks = pb_list_key_masks(terms, plan);
    PB_EACH (mask, masks) {
        pb_term own = mask->outcome
                          ? mask->condition
                          : pb_term_op(terms, PB_NOT, mask->condition, PB_NO_TERM, PB_NO_TERM);
        shown = shown ? pb_term_op(terms, PB_AND, shown, own, PB_NO_TERM) : own;
    }
    pb_kernel_constant(kernel, "HAS_DATA_MASK", shown != PB_NO_TERM);
    if (shown) {
        row.name = "shows";
        row.result = pb_term_cast(terms, shown, PB_I32);
        pb_cpu_lane_hook(kernel, row, &plan->inner, PB_NO_TERM);
    }
}

static void print_hooks(pb_kernel *kernel, const pb_plan *plan) {
    pb_hook batch = {0};
    pb_hook_axes(kernel, &batch, &plan->batch);
    print_operand(kernel, batch, "query", plan->operands[0].term, &plan->rows, &plan->depth);
    print_operand(kernel, batch, "key", plan->operands[1].term, &plan->inner, &plan->depth);
    print_operand(kernel, batch, "value", plan->operands[2].term, &plan->inner, &plan->columns);

    pb_hook row = batch;
    pb_hook_axes(kernel, &row, &plan->rows);
    print_visibility(kernel, plan, row);
    print_data_mask(kernel, plan, row);

    pb_hook score = row;
    score.name = "score";
    score.result = pb_term_cast(kernel->terms, plan->visible_score, PB_F32);
    pb_hook_take(kernel, &score, pb_term_given(kernel->terms, PB_F32, 0), true);
    pb_cpu_lane_hook(kernel, score, &plan->inner, pb_term_real(kernel->terms, PB_F32, -INFINITY));

    row.name = "store";
    row.stores = plan->stores;
    pb_hook_take(kernel, &row, pb_term_given(kernel->terms, PB_F32, 1), true);
    pb_hook_take_row_statistics(kernel, &row);
    pb_cpu_lane_hook(kernel, row, &plan->columns, PB_NO_TERM);
}

PB_SETTINGS(tiling, tile_vectors, tile_rows, task_tiles, block_panels, group_rows);

static void emit(pb_kernel *kernel, const void *settings) {
    const tiling *t = settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    int64_t width = pb_cpu_machine_of(kernel->schedule->target)->width;
    int64_t depth = pb_axes_most(indices, &plan->depth);
    int64_t columns = pb_axes_most(indices, &plan->columns);
    pb_cpu_begin(kernel, width);
    pb_cpu_define_tile(kernel, t->tile_rows, t->tile_vectors, PB_F32, PB_F32, 0);
    pb_kernel_size(kernel, "ROWS", pb_axes_size(indices, &plan->rows));
    pb_kernel_size(kernel, "KEYS", pb_axes_size(indices, &plan->inner));
    pb_kernel_constant(kernel, "DEPTH", depth);
    pb_kernel_constant(kernel, "COLUMNS", columns);
    pb_kernel_constant(kernel, "TASK_TILES", t->task_tiles);
    pb_kernel_constant(kernel, "BLOCK_PANELS", t->block_panels);
    pb_kernel_constant(kernel, "FEW_QUERIES", FEW_QUERIES);
    pb_kernel_constant(kernel, "GROUP_ROWS", t->group_rows);
    pb_kernel_zeroed_rows(kernel);
    print_hooks(kernel, plan);

    int64_t tile_columns = t->tile_vectors * width;
    int64_t task_rows = t->task_tiles * t->tile_rows;
    int64_t row_floats = pb_round_up(depth, width) + pb_round_up(columns, tile_columns);
    int64_t floats = task_rows * (row_floats + 2 * width) +
                     t->block_panels * tile_columns * (row_floats + t->tile_rows);
    pb_index tasks = pb_index_mul(indices, pb_axes_size(indices, &plan->batch),
                                  pb_axes_tiles(indices, &plan->rows, task_rows));
    pb_cpu_finish(kernel, "cpu/kernels/attention.c", tasks, floats * (int64_t)sizeof(float));
}

static const pb_method method = {"attention", PB_WITH_SETTINGS(tiling), 1, .emit = emit};

static int64_t choose_task_tiles(const pb_cpu_product *product, int64_t tile_rows) {
    int64_t tasks = pb_smaller(pb_ceiling_divide(ENOUGH_TASKS, product->batch),
                               product->rows / FEWEST_TASK_ROWS);
    tasks = pb_larger(tasks, pb_ceiling_divide(product->rows, MOST_TASK_ROWS));
    return pb_ceiling_divide(product->rows, tasks * tile_rows);
}

/* The most queries that always come together, as the heads that share their keys do. */
static int64_t choose_group_rows(pb_index_pool *indices, const pb_plan *plan) {
    int64_t divisor = pb_index_at(indices, pb_axes_size(indices, &plan->rows))->divisor;
    return divisor > 0 && divisor <= FEW_QUERIES ? divisor : 1;
}

/* Both products use the tile that suits the second, whose columns are the fewer. */
bool pb_cpu_propose_attention(pb_candidates *list, const pb_plan *plan) {
    pb_index_pool *indices = list->schedule->indices;
    const pb_cpu_machine *machine = pb_cpu_machine_of(list->schedule->target);
    int64_t keys = pb_axes_planned(indices, &plan->inner);
    int64_t block_keys = pb_shape_is_static(indices, &plan->inner.extents)
                             ? pb_ceiling_divide(keys, pb_ceiling_divide(keys, MOST_BLOCK_KEYS))
                             : MOST_BLOCK_KEYS;
    pb_cpu_product product = {
        .machine = machine,
        .batch = pb_axes_planned(indices, &plan->batch),
        .rows = pb_axes_planned(indices, &plan->rows),
        .columns = pb_axes_planned(indices, &plan->columns),
        .segments = 1,
        .run = keys,
        .width = machine->width,
        .sum_bytes = sizeof(float),
    };
    int64_t group_rows = choose_group_rows(indices, plan);
    pb_cpu_tiles tiles = pb_cpu_list_tiles(list->schedule->arena, &product);
    PB_EACH (tile, tiles) {
        tiling t = {tile->vectors, tile->rows, choose_task_tiles(&product, tile->rows),
                    pb_ceiling_divide(block_keys, tile->vectors * product.width), group_rows};
        pb_offer(list, &method, plan, &t, tile->cost);
    }
    return true;
}
