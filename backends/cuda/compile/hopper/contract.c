/* The method of hopper_contract.cu. */
#include "base/integer.h"
#include "cuda/compile/hopper/block.h"
#include "cuda/compile/hopper/selectors.h"
#include "cuda/compile/hopper/sliding.h"
#include "gpu/compile/contract/formats.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/loads.h"
#include "gpu/compile/selectors.h"
#include "select/operand_copy.h"

/* False if the skeleton cannot take the plan. */
static bool arrange(pb_schedule *schedule, const pb_plan *plan, pb_hopper_contraction *c) {
    pb_index_pool *indices = schedule->indices;
    const pb_axes *sum = &plan->inner;
    int32_t left = pb_gpu_is_transposed(indices, plan);
    if (sum->extents.rank == 0 || pb_index_at(indices, pb_axes_size(indices, sum))->low < 1 ||
        !pb_hopper_map_operand(schedule, plan, left, &c->left) ||
        !pb_hopper_map_operand(schedule, plan, !left, &c->right)) {
        return false;
    }
    int64_t run = pb_index_at(indices, sum->extents.at[sum->extents.rank - 1])->high;
    c->slices = pb_ceiling_divide(pb_smaller(run, PB_HOPPER_LINE), PB_HOPPER_SLICE);
    c->taps = 1;

    /* The instruction transposes only what is truly of 16 bits. */
    return !pb_gpu_is_packed_dot(schedule, plan) ||
           (c->left.layout != PB_HOPPER_ALONG_FREE && c->right.layout != PB_HOPPER_ALONG_FREE);
}

/* ---- Emitting ---- */

/* Defines the jobs, and gives the blocks that do them. */
static pb_index write_jobs(pb_kernel *kernel, const pb_hopper_contraction *c,
                           const pb_hopper_tiling *tiling) {
    pb_index_pool *indices = kernel->indices;
    int64_t height = tiling->rows * tiling->down;
    int64_t width = tiling->columns * tiling->across;
    pb_index row_jobs = pb_kernel_cover(kernel, pb_axes_size(indices, c->left.of.free), height);
    pb_index column_jobs = pb_kernel_cover(kernel, pb_axes_size(indices, c->right.of.free), width);
    pb_index batch = pb_axes_size(indices, &kernel->plan->batch);
    pb_index jobs = pb_index_mul(indices, batch, pb_index_mul(indices, row_jobs, column_jobs));
    int64_t clusters = pb_hopper_resident_clusters(pb_gpu_of(kernel->schedule), tiling);
    pb_kernel_size(kernel, "ROW_JOBS", row_jobs);
    pb_kernel_size(kernel, "COLUMN_JOBS", column_jobs);
    pb_kernel_size(kernel, "JOBS", jobs);

    /* A batch of windows is the phases of one convolution, which read the same pixels and store
     * side by side. */
    bool has_pixels = c->left.layout == PB_HOPPER_PIXELS || c->right.layout == PB_HOPPER_PIXELS;
    pb_kernel_size(kernel, "PHASES", has_pixels ? batch : pb_index_constant(indices, 1));
    pb_kernel_reach(kernel, pb_index_plus(indices, jobs, tiling->tiles_in_flight * clusters));

    /* The jobs that run together then cover about a square. */
    int64_t strip = 1;
    while (2 * strip * strip * height < clusters * width) {
        strip *= 2;
    }
    pb_kernel_constant(kernel, "STRIP_JOBS", strip);
    pb_kernel_reach(kernel, pb_index_times(indices, column_jobs, strip));

    /* A block that shares a sum has one inbox, and so does one job. */
    pb_index started = tiling->splits > 1
                           ? jobs
                           : pb_index_min(indices, jobs, pb_index_constant(indices, clusters));
    return pb_index_times(indices, started, pb_hopper_cluster_size(tiling));
}

static pb_hopper_cut cut_of(const pb_hopper_contraction *c, const pb_hopper_operand *operand,
                            int64_t size, int64_t sharers) {
    return (pb_hopper_cut){operand->tap_lines > 0 ? pb_hopper_stage_lines(c, operand, size, sharers)
                                                  : size,
                           PB_HOPPER_LINE, sharers, operand == &c->right && operand->of.is_weights};
}

static void write_steps(pb_kernel *kernel, const pb_hopper_contraction *c,
                        const pb_hopper_tiling *tiling) {
    pb_index_pool *indices = kernel->indices;
    const pb_axes *sum = &kernel->plan->inner;
    pb_axes run = pb_axes_slice(sum, sum->extents.rank - 1, 1);
    pb_index steps = pb_hopper_steps(indices, sum, PB_HOPPER_LINE);
    pb_kernel_size(kernel, "STEPS",
                   pb_index_div(indices, steps, pb_index_constant(indices, c->taps)));
    pb_kernel_size(kernel, "RUN_STEPS", pb_hopper_steps(indices, &run, PB_HOPPER_LINE));
    pb_kernel_reach(kernel,
                    pb_index_times(indices, steps, tiling->splits * tiling->tiles_in_flight));
    pb_kernel_constant(kernel, "SLICES", c->slices);
    pb_kernel_constant(kernel, "TAPS", c->taps);
    pb_kernel_constant(kernel, "LEFT_TAP_LINES", c->left.tap_lines);
    pb_kernel_constant(kernel, "RIGHT_TAP_LINES", c->right.tap_lines);
}

static void emit(pb_kernel *kernel, const void *settings) {
    const pb_hopper_tiling *tiling = settings;
    pb_hopper_contraction c;
    PB_ASSERT(kernel->arena, arrange(kernel->schedule, kernel->plan, &c));
    if (tiling->taps > 1) {
        pb_hopper_contraction plain = c;
        PB_ASSERT(kernel->arena, pb_hopper_slide(kernel->schedule, &plain, &c));
        kernel->plan = c.left.of.plan;
    }
    pb_gpu_result result = {c.left.of.free, c.right.of.free};
    pb_hopper_cut right_cut = cut_of(&c, &c.right, tiling->columns, tiling->down);
    pb_hopper_write_operand(kernel, "left", "LEFT", &c.left,
                            cut_of(&c, &c.left, tiling->rows, tiling->across));
    pb_hopper_write_operand(kernel, "right", "RIGHT", &c.right, right_cut);
    pb_hopper_write_stores(kernel, result, tiling->consumers, tiling->rows * tiling->down,
                           tiling->columns * tiling->across);
    pb_index blocks = write_jobs(kernel, &c, tiling);

    write_steps(kernel, &c, tiling);
    pb_gpu_define_format(kernel, c.left.of.number);
    pb_kernel_constant(kernel, "RIGHT_IS_PERMUTED", right_cut.is_permuted);
    pb_kernel_constant(kernel, "TILE_ROWS", tiling->rows);
    pb_kernel_constant(kernel, "TILE_COLUMNS", tiling->columns);
    pb_kernel_constant(kernel, "TILES_IN_FLIGHT", tiling->tiles_in_flight);
    pb_kernel_constant(kernel, "DOWN", tiling->down);
    pb_kernel_constant(kernel, "ACROSS", tiling->across);
    pb_kernel_constant(kernel, "SPLITS", tiling->splits);
    pb_kernel_constant(kernel, "STAGES", tiling->stages);
    pb_kernel_constant(kernel, "AHEAD", tiling->ahead);
    pb_kernel_constant(kernel, "FETCH_PACE", tiling->fetch_pace);

    int64_t threads = pb_hopper_write_roles(kernel, tiling->consumers, tiling->resident,
                                            tiling->consumer_registers);
    pb_gpu_finish(kernel, "cuda/kernels/hopper_contract.cu", blocks,
                  (pb_gpu_block){threads, tiling->shared_bytes, pb_hopper_cluster_size(tiling)});
}

static const pb_method method = {"hopper-tiles", PB_WITH_SETTINGS(pb_hopper_tiling), 3,
                                 .emit = emit};

/* ---- Choosing ---- */

/* Weights are packed, so their own order need not keep axes apart: without it, the columns and
 * channels of an image's patches are one run. All that is kept of their terms is the batch. */
static const pb_plan *without_weights_order(pb_schedule *schedule, const pb_plan *original) {
    pb_plan *plan = pb_plan_copy(schedule->arena, original);
    pb_index zero = pb_index_constant(schedule->indices, 0);
    for (int32_t i = 0; i < 2; i++) {
        pb_operand *operand = &plan->operands[i];
        pb_axes own =
            pb_axes_join(schedule->indices, &plan->inner, i == 0 ? &plan->rows : &plan->columns);
        for (int32_t axis = 0; operand->constant != PB_NONE && axis < own.variables.rank; axis++) {
            operand->term = pb_term_substitute(&schedule->terms, operand->term,
                                               &own.variables.at[axis], &zero, 1);
        }
    }
    pb_plan_normalize(&schedule->terms, plan);
    return plan;
}

/* The plan for the portable skeleton, which reads this one's packing where weights are shared. */
static const pb_plan *portable_plan(pb_schedule *schedule, const pb_plan *original,
                                    const pb_hopper_contraction *c) {
    if (!c->right.of.is_weights || !pb_gpu_shares_weights(schedule, c->left.of.free)) {
        return original;
    }
    pb_plan *plan = pb_plan_copy(schedule->arena, c->right.of.plan);
    plan->operands[c->right.of.number] = pb_hopper_packed_operand(schedule, &c->right.of);
    return plan;
}

/* ---- Operands that the copy engine cannot read ---- */

/* A contraction that reads copies of them, and the maps that make those. */
typedef struct copying {
    pb_plan *plan;
    PB_VECTOR(const pb_plan *) maps;
    double cycles;
} copying;

/* A copy keeps its operand's direction, if the instruction can transpose that. */
static const pb_axes *direction_of(pb_schedule *schedule, const pb_matrix *matrix) {
    pb_term term = matrix->operand->term;
    pb_term_vector roots = {&term, 1, 1};
    bool may_stay = matrix->free->extents.rank == 1 && !matrix->is_windowed &&
                    matrix->kind != PB_MATRIX_DEQUANTIZED &&
                    !pb_gpu_is_packed_dot(schedule, matrix->plan);
    return may_stay && pb_gpu_bytes_along(schedule, roots, matrix->free, matrix->sum) >
                           pb_gpu_bytes_along(schedule, roots, matrix->sum, matrix->free)
               ? matrix->free
               : matrix->sum;
}

/* Quantised weights go first, since the axes that their packing has split can then be joined. */
static bool copy_operands(pb_schedule *schedule, const pb_plan *original, copying *found) {
    pb_plan *plan = pb_plan_copy(schedule->arena, original);
    *found = (copying){plan};
    bool has_codes = plan->operands[1].dequantization.format != NULL;
    for (int32_t turn = 0; turn < 2 && plan->inner.extents.rank > 0; turn++) {
        int32_t side = turn ^ has_codes;
        pb_hopper_operand operand;
        pb_operand_copy copy;
        if (pb_hopper_map_operand(schedule, plan, side, &operand)) {
            continue;
        }
        if (!pb_copy_operand(schedule, &operand.of, direction_of(schedule, &operand.of),
                             PB_HOPPER_RUN, &copy)) {
            return false;
        }
        plan->operands[side].term = copy.term;
        if (side == 1 && has_codes) {
            plan->operands[side].dequantization = (pb_dequantization){0};
            pb_plan_normalize(&schedule->terms, plan);
        }
        PB_PUSH(schedule->arena, found->maps, copy.plan);
        found->cycles += pb_gpu_copying_cycles(
            pb_gpu_of(schedule),
            (double)pb_axes_typical(schedule->indices, &copy.plan->rows) * sizeof(uint16_t));
    }
    return found->maps.count > 0;
}

static void expand_copies(pb_selection *selection, const pb_plan *plan, const void *settings) {
    (void)settings;
    copying copies;
    PB_ASSERT(selection->schedule->arena, copy_operands(selection->schedule, plan, &copies));
    PB_EACH (map, copies.maps) {
        pb_select(selection, *map);
    }
    pb_select(selection, copies.plan);
}

/* The portable skeleton, which reads anything, is the rival. */
static bool propose_copies(pb_candidates *list, const pb_plan *plan) {
    static const pb_method copying_method = {"copy-first", .expand = expand_copies};
    pb_schedule *schedule = list->schedule;
    copying copies;
    pb_hopper_contraction c;
    if (!copy_operands(schedule, plan, &copies) ||
        !arrange(schedule, without_weights_order(schedule, copies.plan), &c)) {
        return false;
    }
    pb_candidates after = {schedule, 1};
    pb_hopper_propose_contraction(&after, copies.plan);
    pb_gpu_propose_contraction(list, plan);
    return after.best.count == 0 || after.best.items[0].configuration.method != &method ||
           pb_offer(list, &copying_method, plan, NULL, copies.cycles + after.best.items[0].cost);
}

/* Whether only unusual sizes are beyond the skeleton. Their kernel then shares its weights. */
static bool usually_arranges(pb_schedule *schedule, const pb_plan *plan, pb_hopper_contraction *c) {
    if (schedule->indices->assumes_usual || schedule->indices->symbols.count == 0) {
        return false;
    }
    pb_index_assume_usual(schedule->indices, true);
    bool arranges = arrange(schedule, plan, c);
    pb_index_assume_usual(schedule->indices, false);
    return arranges;
}

bool pb_hopper_propose_contraction(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    pb_hopper_contraction c;
    bool finishes_runs =
        !plan->has_gates ||
        pb_hopper_stored_lanes(schedule->indices, plan, &plan->columns) == PB_HOPPER_RUN;
    if (!pb_gpu_suits_matrix_units(schedule, plan) || !finishes_runs) {
        return false;
    }
    if (pb_gpu_propose_planar(list, plan) || pb_gpu_propose_scattered_results(list, plan)) {
        return true;
    }
    const pb_plan *ordered = without_weights_order(schedule, plan);
    if (!arrange(schedule, ordered, &c)) {
        return usually_arranges(schedule, ordered, &c)
                   ? pb_gpu_propose_contraction(list, portable_plan(schedule, plan, &c))
                   : !plan->prologue && propose_copies(list, plan);
    }
    if (plan->prologue) {
        return pb_gpu_propose_contraction(list, portable_plan(schedule, plan, &c));
    }
    pb_candidates rivals = {schedule, list->most};
    pb_gpu_propose_contraction(&rivals, portable_plan(schedule, plan, &c));
    pb_hopper_offer_tilings(list, &method, &c, &rivals);
    return true;
}
