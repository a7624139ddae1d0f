/* Contraction plans. What the matrix units take goes to them, and the rest to the exact skeleton.
 * One that is too thin to fill a tile is a reduction of products, and is run as one. */
#include "base/integer.h"
#include "gpu/compile/contract/dequantize.h"
#include "gpu/compile/contract/formats.h"
#include "gpu/compile/contract/prologue.h"
#include "gpu/compile/contract/tiling.h"
#include "gpu/compile/selectors.h"

enum {
    THIN_EXACT_SIDE = 4, /* rereading the other operand this often costs less than an empty tile */
    PREFETCHED_BYTES = 8 << 20, /* a part of the cache that leaves room for the kernels before */
    COPYING_REUSE = 256,        /* products for each element, which pay for a pass over it */
    COPYING_PRODUCTS = 1 << 27, /* in all, which pay for a launch */
};

/* `copied` has a bit for each operand that an earlier launch packs. */
static pb_gpu_contraction arrange(pb_schedule *schedule, const pb_plan *plan, int64_t copied) {
    bool is_exact = !pb_gpu_suits_matrix_units(schedule, plan);
    bool transposes = pb_gpu_is_transposed(schedule->indices, plan);
    pb_gpu_matrix sides[2];
    for (int32_t i = 0; i < 2; i++) {
        sides[i] = pb_gpu_matrix_of(schedule, plan, i, is_exact);
        if (copied >> i & 1) {
            pb_gpu_read_from_copy(schedule, &sides[i]);
        }
    }
    if (!is_exact && !transposes) {
        pb_gpu_read_codes(schedule, &sides[1]);
    }
    if (!is_exact) {
        pb_gpu_look_up_runs(schedule, &sides[1]);
    }
    if (plan->prologue) { /* whatever the product's own axes are, it leaves whole runs */
        sides[0] = (pb_gpu_matrix){sides[0].of,       sides[0].type,       PB_GPU_COPIED,
                                   .along_sum = true, .lanes = PB_GPU_RUN, .is_runs = true};
    }
    return (pb_gpu_contraction){sides[transposes], sides[!transposes], is_exact};
}

static pb_gpu_result result_of(const pb_gpu_contraction *contraction) {
    return (pb_gpu_result){contraction->left.of.free, contraction->right.of.free};
}

static pb_gpu_cut cut_of(pb_index_pool *indices, const pb_gpu_tiling *tiling,
                         const pb_gpu_matrix *matrix, bool is_left) {
    pb_index steps = pb_axes_tiles(indices, matrix->of.sum, tiling->depth * tiling->splits);
    return (pb_gpu_cut){
        is_left ? tiling->kept_rows : tiling->columns, tiling->depth,
        pb_axes_tiles(indices, matrix->of.free, is_left ? tiling->kept_rows : tiling->columns),
        pb_index_times(indices, steps, tiling->splits)};
}

/* ---- Emitting ---- */

static void emit(pb_kernel *kernel, const void *settings) {
    const pb_gpu_tiling *tiling = settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    pb_gpu_contraction c = arrange(kernel->schedule, plan, tiling->copied_operands);
    pb_kernel_size(kernel, "STEPS",
                   pb_kernel_cover(kernel, pb_axes_size(indices, &plan->inner),
                                   tiling->depth * tiling->splits));
    if (plan->prologue) {
        pb_gpu_write_prologue(kernel);
    } else {
        pb_gpu_write_matrix(kernel, "left", "LEFT", &c.left,
                            cut_of(indices, tiling, &c.left, true));
    }
    if (c.right.codes) {
        pb_gpu_write_codes(kernel, &c.right);
    } else {
        pb_gpu_write_matrix(kernel, "right", "RIGHT", &c.right,
                            cut_of(indices, tiling, &c.right, false));
    }

    if (c.is_exact) {
        pb_kernel_constant(kernel, "THREAD_ROWS", tiling->own_rows);
        pb_kernel_constant(kernel, "THREAD_COLUMNS", tiling->own_columns);
        pb_kernel_define(kernel, "TIMES", "mul_%s", pb_type_name(plan->accumulator));
        pb_gpu_finish_product(kernel, "gpu/kernels/contract_exact.cu", tiling, result_of(&c));
        return;
    }
    pb_kernel_constant(kernel, "PREFETCHED_STEPS", tiling->prefetched_steps);
    pb_kernel_constant(kernel, "WARP_ROWS", tiling->own_rows);
    pb_kernel_constant(kernel, "WARP_COLUMNS", tiling->own_columns);
    pb_gpu_define_format(kernel, c.left.of.number);
    bool sums_in_f16 = kernel->schedule->target->allows_f16_sums &&
                       pb_gpu_of(kernel->schedule)->sums_in_f16 && c.left.type == PB_F16;
    pb_kernel_define(kernel, "HELD_SUM", "%s", sums_in_f16 ? "f16" : "SUM");
    pb_gpu_finish_product(kernel, "gpu/kernels/contract.cu", tiling, result_of(&c));
}

static const pb_method method;

/* Packs the operands that need more than another order of the weights. */
static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    const pb_gpu_tiling *tiling = settings;
    pb_schedule *schedule = selection->schedule;
    pb_gpu_contraction c = arrange(schedule, plan, tiling->copied_operands);
    const pb_gpu_matrix *sides[] = {&c.left, &c.right};
    pb_plan packed = *plan;
    for (int32_t i = 0; i < PB_COUNT(sides); i++) {
        pb_operand *operand = &packed.operands[sides[i]->of.number];
        if (tiling->copied_operands >> sides[i]->of.number & 1) {
            pb_packing packing = pb_gpu_tile_packing(
                schedule->indices, sides[i], cut_of(schedule->indices, tiling, sides[i], i == 0));
            operand->packed = pb_select_copy(selection, &sides[i]->of, &packing);
        }
    }
    pb_add_launch(selection, &method, &packed, tiling);
}

static const pb_method method = {"tiles", PB_WITH_SETTINGS(pb_gpu_tiling), 3, expand, emit};

/* ---- Choosing ---- */

bool pb_gpu_is_thin(pb_schedule *schedule, const pb_plan *plan) {
    pb_index_pool *indices = schedule->indices;
    if (pb_axes_most(indices, &plan->inner) == 0) {
        return true;
    }
    if (!pb_gpu_suits_matrix_units(schedule, plan)) {
        return pb_smaller(pb_axes_most(indices, &plan->rows),
                          pb_axes_most(indices, &plan->columns)) <= THIN_EXACT_SIDE;
    }
    return !pb_gpu_is_packed_dot(schedule, plan) && pb_gpu_fills_no_fragment(indices, plan);
}

/* An operand that cannot be copied as it lies is packed first, if it is read often enough. This
 * gives its bit, or 0. */
static int64_t choose_copy(pb_index_pool *indices, const pb_gpu_matrix *matrix,
                           const pb_gpu_matrix *other) {
    double reuse = (double)pb_axes_typical(indices, other->of.free);
    double products = reuse * (double)pb_axes_typical(indices, matrix->of.free) *
                      (double)pb_axes_typical(indices, matrix->of.sum) *
                      (double)pb_axes_typical(indices, &matrix->of.plan->batch);
    return (!matrix->is_runs && reuse >= COPYING_REUSE && products >= COPYING_PRODUCTS)
           << matrix->of.number;
}

static double copying_cycles(pb_schedule *schedule, const pb_gpu_matrix *matrix, int64_t copied) {
    pb_index_pool *indices = schedule->indices;
    double bytes = (double)pb_axes_typical(indices, &matrix->of.batch) *
                   (double)pb_axes_typical(indices, matrix->of.free) *
                   (double)pb_axes_typical(indices, matrix->of.sum) *
                   (double)pb_type_size(matrix->type);
    return copied >> matrix->of.number & 1 ? pb_gpu_copying_cycles(pb_gpu_of(schedule), bytes) : 0;
}

/* While a kernel waits for its predecessors, memory would be idle. That matters only if all its
 * blocks are there to wait. */
static int64_t choose_prefetching(pb_schedule *schedule, const pb_gpu_contraction *c,
                                  const pb_gpu_tiling *tiling) {
    const pb_gpu *gpu = pb_gpu_of(schedule);
    pb_index_pool *indices = schedule->indices;
    int64_t blocks =
        pb_axes_typical(indices, &c->left.of.plan->batch) * tiling->splits *
        pb_ceiling_divide(pb_axes_typical(indices, c->left.of.free), tiling->kept_rows) *
        pb_ceiling_divide(pb_axes_typical(indices, c->right.of.free), tiling->columns);
    if (!gpu->starts_early || c->is_exact || !c->right.is_packed || !c->right.is_early ||
        blocks == 0 || tiling->stages == tiling->ahead ||
        blocks > gpu->processors * pb_gpu_resident_blocks(gpu, tiling)) {
        return 0;
    }
    int64_t step_bytes = pb_gpu_tile_bytes(&c->right, tiling->columns, tiling->depth);
    return pb_smaller(PREFETCHED_BYTES / (blocks * step_bytes), tiling->threads);
}

bool pb_gpu_propose_contraction(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    PB_ASSERT(schedule->arena, plan->stores.count > 0);
    plan = pb_gpu_with_shared_weights(schedule, plan);
    if (pb_gpu_is_thin(schedule, plan)) {
        return pb_propose(
            list, pb_contraction_as_reduction(schedule, plan, pb_gpu_is_transposed(indices, plan)));
    }
    pb_gpu_contraction c = arrange(schedule, plan, 0);
    int64_t copied = c.is_exact ? 0
                                : choose_copy(indices, &c.left, &c.right) |
                                      choose_copy(indices, &c.right, &c.left);
    c = arrange(schedule, plan, copied);
    double copying =
        copying_cycles(schedule, &c.left, copied) + copying_cycles(schedule, &c.right, copied);

    /* There are thousands of tilings, so only the best are completed. */
    pb_candidates tilings = {schedule, list->most};
    pb_gpu_offer_tilings(&tilings, &method, &c);
    PB_EACH (candidate, tilings.best) {
        pb_gpu_tiling tiling = *(const pb_gpu_tiling *)candidate->configuration.settings;
        tiling.copied_operands = copied;
        tiling.prefetched_steps = choose_prefetching(schedule, &c, &tiling);
        pb_gpu_choose_finish(schedule, plan, result_of(&c), &tiling);
        pb_offer(list, &method, plan, &tiling, copying + candidate->cost);
    }
    return true;
}
