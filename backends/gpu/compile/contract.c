/* Contraction plans. What the matrix units take goes to them, and the rest to the exact skeleton.
 * One that is too thin to fill a tile is a reduction of products, and is run as one. */
#include "base/integer.h"
#include "gpu/compile/tiling.h"

enum {
    THIN_EXACT_SIDE = 4, /* rereading the other operand this often costs less than an empty tile */
    PREFETCHED_BYTES = 8 << 20, /* a part of the cache that leaves room for the kernels before */
    STAGING_REUSE = 256,        /* products for each element, which pay for a pass over it */
    STAGING_PRODUCTS = 1 << 27, /* in all, which pay for a launch */
};

static bool is_exact(pb_gpu_writer *writer) {
    return !pb_gpu_suits_matrix_units(writer);
}

static bool is_thin(pb_gpu_writer *writer) {
    const pb_plan *plan = writer->plan;
    if (pb_gpu_most_points(writer, &plan->inner) == 0) {
        return true;
    }
    if (is_exact(writer)) {
        return pb_smaller(pb_gpu_most_points(writer, &plan->rows),
                          pb_gpu_most_points(writer, &plan->columns)) <= THIN_EXACT_SIDE;
    }
    return !pb_gpu_is_packed_dot(writer) && pb_gpu_fills_no_fragment(writer);
}

/* Tiles are stored by rows, so the axes that the stores run along must be their columns. */
static bool is_transposed(pb_gpu_writer *writer) {
    const pb_plan *plan = writer->plan;
    pb_index offset = plan->stores.items[0].offset;
    return pb_gpu_runs_along(writer, offset, &plan->rows) &&
           !pb_gpu_runs_along(writer, offset, &plan->columns);
}

/* Either way the sum is given value 0. */
static const pb_plan *as_reduction(pb_gpu_writer *writer) {
    const pb_plan *plan = writer->plan;
    pb_axes points = is_transposed(writer) ? pb_gpu_join_axes(writer, &plan->columns, &plan->rows)
                                           : pb_gpu_join_axes(writer, &plan->rows, &plan->columns);
    pb_plan *reduce = PB_NEW(writer->arena, pb_plan, 1);
    *reduce = (pb_plan){.skeleton = PB_SKELETON_REDUCE,
                        .label = plan->label,
                        .rows = pb_gpu_join_axes(writer, &plan->batch, &points),
                        .inner = plan->inner,
                        .row_stores = plan->stores};
    pb_term factors[2];
    for (int32_t i = 0; i < 2; i++) {
        pb_term shared = pb_gpu_shared_element(writer, i);
        factors[i] = pb_term_cast(writer->terms, shared ? shared : plan->operands[i].term,
                                  plan->accumulator);
    }
    PB_PUSH(writer->arena, reduce->reductions,
            (pb_reduction){PB_ADD,
                           pb_term_op(writer->terms, PB_MUL, factors[0], factors[1], PB_NO_TERM)});
    pb_plan_normalize(writer->terms, reduce);
    return reduce;
}

/* An operand that cannot be copied as it lies is packed first, if it is read often enough. */
static pb_gpu_matrix study_side(pb_gpu_writer *writer, int32_t operand, const pb_axes *free,
                                const pb_axes *other) {
    const pb_plan *plan = writer->plan;
    pb_gpu_matrix matrix =
        pb_gpu_study_matrix(writer, operand, free, &plan->inner, is_exact(writer));
    if (!is_exact(writer) && !is_transposed(writer) && pb_gpu_study_codes(writer, &matrix)) {
        return matrix;
    }
    double reuse = (double)pb_gpu_typical_size(writer, other);
    double products = reuse * (double)pb_gpu_typical_size(writer, free) *
                      (double)pb_gpu_typical_size(writer, &plan->inner) *
                      (double)pb_gpu_typical_size(writer, &plan->batch);
    if (!is_exact(writer) && !matrix.is_runs && reuse >= STAGING_REUSE &&
        products >= STAGING_PRODUCTS) {
        pb_gpu_stage_matrix(writer, &matrix);
    }
    return matrix;
}

static pb_gpu_contraction study(pb_gpu_writer *writer) {
    const pb_plan *plan = writer->plan;
    pb_gpu_matrix first = study_side(writer, 0, &plan->rows, &plan->columns);
    pb_gpu_matrix second = study_side(writer, 1, &plan->columns, &plan->rows);
    return is_transposed(writer) ? (pb_gpu_contraction){second, first, is_exact(writer)}
                                 : (pb_gpu_contraction){first, second, is_exact(writer)};
}

/* While a kernel waits for its predecessors, memory would be idle. That matters only if all its
 * blocks are there to wait. */
static int64_t prefetched_steps(pb_gpu_writer *writer, const pb_gpu_contraction *contraction,
                                const pb_gpu_tiling *tiling) {
    const pb_gpu *gpu = writer->gpu;
    int64_t blocks =
        pb_gpu_typical_size(writer, &writer->plan->batch) * tiling->splits *
        pb_ceiling_divide(pb_gpu_typical_size(writer, contraction->left.free), tiling->rows) *
        pb_ceiling_divide(pb_gpu_typical_size(writer, contraction->right.free), tiling->columns);
    if (!gpu->starts_early || contraction->right.packing != PB_GPU_PREPARED || blocks == 0 ||
        tiling->stages == tiling->ahead ||
        blocks > gpu->processors * pb_gpu_resident_blocks(gpu, tiling)) {
        return 0;
    }
    int64_t step_bytes = pb_gpu_tile_bytes(&contraction->right, tiling->columns, tiling->depth);
    return pb_smaller(PREFETCHED_BYTES / (blocks * step_bytes), tiling->threads);
}

static void write_tiles(pb_gpu_writer *writer, const pb_gpu_contraction *contraction,
                        const pb_gpu_tiling *tiling) {
    pb_index_pool *indices = writer->indices;
    const pb_plan *plan = writer->plan;
    const pb_axes *rows = contraction->left.free;
    const pb_axes *columns = contraction->right.free;

    pb_gpu_begin(writer);
    pb_kernel *kernel = writer->kernel;
    pb_index steps = pb_gpu_cover(writer, pb_axes_size(indices, &plan->inner),
                                  (int64_t)tiling->depth * tiling->splits);
    pb_kernel_size(kernel, "STEPS", steps);
    pb_gpu_cut cut = {.free_size = tiling->kept_rows,
                      .sum_size = tiling->depth,
                      .tiles = pb_gpu_cover(writer, pb_axes_size(indices, rows), tiling->rows),
                      .steps = pb_index_times(indices, steps, tiling->splits)};
    pb_gpu_write_matrix(writer, "left", "LEFT", &contraction->left, cut);
    cut.free_size = tiling->columns;
    cut.tiles = pb_gpu_cover(writer, pb_axes_size(indices, columns), tiling->columns);
    const pb_dequantization *codes = contraction->right.codes;
    if (codes) {
        pb_gpu_write_codes(writer, &contraction->right);
    } else {
        pb_gpu_write_matrix(writer, "right", "RIGHT", &contraction->right, cut);
    }

    if (contraction->is_exact) {
        pb_kernel_constant(kernel, "THREAD_ROWS", tiling->own_rows);
        pb_kernel_constant(kernel, "THREAD_COLUMNS", tiling->own_columns);
        pb_kernel_define(kernel, "TIMES", "mul_%s", pb_type_name(plan->accumulator));
    } else {
        pb_kernel_constant(kernel, "PREFETCHED_STEPS",
                           prefetched_steps(writer, contraction, tiling));
        pb_kernel_constant(kernel, "WARP_ROWS", tiling->own_rows);
        pb_kernel_constant(kernel, "WARP_COLUMNS", tiling->own_columns);
        pb_kernel_constant(kernel, "CODE_BITS", codes ? codes->format->stored_bits : 0);
        pb_gpu_define_format(writer, contraction->left.operand);
        bool sums_in_f16 = writer->emitter->schedule->target->allows_f16_sums &&
                           writer->gpu->sums_in_f16 &&
                           pb_term_at(writer->terms, contraction->left.term)->type == PB_F16;
        pb_kernel_define(kernel, "HELD_SUM", "%s", sums_in_f16 ? "f16" : "SUM");
    }
    const char *skeleton =
        contraction->is_exact ? "gpu/kernels/contract_exact.cu" : "gpu/kernels/contract.cu";
    pb_gpu_finish_product(writer, skeleton, tiling, rows, columns, 0);
}

void pb_gpu_contract(pb_emitter *emitter, const pb_plan *plan) {
    pb_gpu_writer writer = pb_gpu_writer_for(emitter, plan);
    PB_ASSERT(writer.arena, plan->stores.count > 0);
    if (is_thin(&writer)) {
        pb_gpu_reduce(emitter, as_reduction(&writer));
        return;
    }
    pb_gpu_contraction contraction = study(&writer);
    pb_gpu_tiling tiling = pb_gpu_choose_tiling(&writer, &contraction);
    write_tiles(&writer, &contraction, &tiling);
}

double pb_gpu_contract_cycles(pb_emitter *emitter, const pb_plan *plan) {
    pb_gpu_writer writer = pb_gpu_writer_for(emitter, plan);
    if (is_thin(&writer)) {
        return 0;
    }
    pb_gpu_contraction contraction = study(&writer);
    return pb_gpu_choose_tiling(&writer, &contraction).cycles;
}
