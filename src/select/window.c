/* A window's step is guessed, and is right if putting it back gives the same term. */
#include "select/window.h"

enum {
    DEEPEST_SUM = 16384, /* that is accurate enough in one accumulator */
    LONGEST_STEP = 32    /* of the strides and dilations that are tried */
};

/* For a source at `fine + step * coarse`. */
static bool try_step(pb_schedule *schedule, const pb_plan *plan, const pb_axes *fine,
                     const pb_axes *coarse, int64_t step, int32_t taken, pb_term *term,
                     pb_axes *source) {
    pb_index_pool *indices = schedule->indices;
    pb_index last = pb_index_plus(indices, coarse->extents.at[0], -1);
    pb_tuple extent = {1, {pb_position_in_tile(indices, last, step, fine->extents.at[0])}};
    if (step > 1 && pb_index_at(indices, fine->extents.at[0])->low < step) {
        return false;
    }
    *source = pb_plan_fresh_axes(indices, plan, &extent, taken);
    pb_index from[] = {fine->variables.at[0], coarse->variables.at[0]};
    pb_index to[] = {source->variables.at[0], pb_index_constant(indices, 0)};
    pb_index position = pb_position_in_tile(indices, from[1], step, from[0]);
    pb_term found = pb_term_substitute(&schedule->terms, *term, from, to, 2);
    if (found == *term || pb_term_substitute(&schedule->terms, found, to, &position, 1) != *term) {
        return false;
    }
    *term = found;
    return true;
}

bool pb_find_window_axis(pb_schedule *schedule, const pb_plan *plan, const pb_axes *place,
                         const pb_axes *tap, int32_t taken, pb_term *term, pb_window_axis *found) {
    for (int64_t step = 1; step <= LONGEST_STEP; step++) {
        *found = (pb_window_axis){*place, *tap, .stride = 1, .dilation = 1};
        if (try_step(schedule, plan, place, tap, step, taken, term, &found->source)) {
            found->dilation = step;
            return true;
        }
        if (try_step(schedule, plan, tap, place, step, taken, term, &found->source)) {
            found->stride = step;
            return true;
        }
    }
    return false;
}

int64_t pb_window_reach_of(pb_index_pool *indices, const pb_window_axis *axis, int64_t places) {
    int64_t taps = pb_axes_most(indices, &axis->tap);
    return (places - 1) * axis->stride + (taps - 1) * axis->dilation + 1;
}

/* ---- Convolutions of planes ---- */

/* Takes the last of the images' axes, with the tap that slides along it, if there is one. */
static pb_window_axis take_axis(pb_schedule *schedule, const pb_plan *plan, pb_convolution *conv,
                                int32_t taken, bool may_stride) {
    pb_index_pool *indices = schedule->indices;
    pb_axes place = pb_axes_take(indices, &conv->images, conv->images.extents.rank - 1);
    for (int32_t axis = 0; place.extents.rank > 0 && axis < conv->planes.extents.rank; axis++) {
        pb_axes tap = pb_axes_slice(&conv->planes, axis, 1);
        pb_window_axis found;
        pb_term source = conv->source;
        if (pb_find_window_axis(schedule, plan, &place, &tap, taken, &source, &found) &&
            (may_stride || found.stride == 1)) {
            pb_axes_take(indices, &conv->planes, axis);
            conv->source = source;
            return found;
        }
    }
    return (pb_window_axis){place, .source = place, .stride = 1, .dilation = 1};
}

const pb_term_node *pb_load_along(pb_schedule *schedule, pb_term term, const pb_axes *axes) {
    pb_term_vector all = pb_term_closure(&schedule->terms, &term, 1);
    PB_EACH (part, all) {
        const pb_term_node *node = pb_term_at(&schedule->terms, *part);
        if (node->kind == PB_TERM_LOAD && pb_runs_along(schedule->indices, node->index, axes)) {
            return node;
        }
    }
    return NULL;
}

pb_convolution pb_convolution_of(pb_schedule *schedule, const pb_plan *contraction,
                                 bool strides_across) {
    pb_convolution conv = {contraction->rows, contraction->inner,
                           .source = contraction->operands[0].term};
    conv.across = take_axis(schedule, contraction, &conv, 0, strides_across);
    conv.down = take_axis(schedule, contraction, &conv, 1, true);
    conv.is_planar = pb_load_along(schedule, conv.source, &conv.across.source) != NULL;
    return conv;
}

/* Its batch is the rows that the second factor differs along. */
static const pb_plan *as_contraction(pb_schedule *schedule, const pb_plan *reduction) {
    pb_index_pool *indices = schedule->indices;
    if (reduction->reductions.count != 1 || reduction->reductions.items[0].combiner != PB_ADD ||
        reduction->stores.count > 0 || reduction->row_stores.count == 0) {
        return NULL;
    }
    const pb_term_node *product =
        pb_term_at(&schedule->terms, reduction->reductions.items[0].operand);
    if (product->kind != PB_TERM_OP || product->op != PB_MUL ||
        pb_is_long_sum(&schedule->terms, reduction->reductions.items,
                       pb_axes_size(indices, &reduction->inner))) {
        return NULL;
    }
    pb_plan plan = {PB_PLAN_CONTRACT,
                    reduction->label,
                    .rows = reduction->rows,
                    .inner = reduction->inner,
                    .stores = reduction->row_stores,
                    .operands = {{product->operands[0]}, {product->operands[1]}},
                    .accumulator = product->type};
    for (int32_t axis = plan.rows.extents.rank - 1; axis >= 0; axis--) {
        if (pb_term_uses(&schedule->terms, plan.operands[1].term, plan.rows.variables.at[axis])) {
            pb_axes group = pb_axes_take(indices, &plan.rows, axis);
            plan.batch = pb_axes_join(indices, &group, &plan.batch);
        }
    }
    return plan.rows.extents.rank > 0 ? pb_plan_copy(schedule->arena, &plan) : NULL;
}

const pb_plan *pb_as_narrow_contraction(pb_schedule *schedule, const pb_plan *plan) {
    pb_index_pool *indices = schedule->indices;
    plan = plan->kind == PB_PLAN_REDUCE ? as_contraction(schedule, plan) : plan;
    bool fits = plan && plan->accumulator == PB_F32 && !plan->operands[0].format &&
                pb_shape_is_static(indices, &plan->columns.extents) &&
                pb_shape_is_static(indices, &plan->inner.extents) &&
                pb_axes_most(indices, &plan->inner) > 0 &&
                pb_axes_most(indices, &plan->inner) <= DEEPEST_SUM &&
                pb_axes_most(indices, &plan->columns) > 0 &&
                pb_suits_planar(schedule->target, (double)pb_axes_typical(indices, &plan->batch),
                                (double)pb_axes_most(indices, &plan->columns));
    return fits ? plan : NULL;
}
