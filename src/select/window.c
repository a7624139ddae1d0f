/* A step is guessed, and is right if putting it back gives the same term. */
#include "select/window.h"

enum {
    LONGEST_STEP = 32 /* of the strides and dilations that are tried */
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
                                bool is_down) {
    pb_index_pool *indices = schedule->indices;
    pb_axes place = pb_axes_take(indices, &conv->images, conv->images.extents.rank - 1);
    for (int32_t axis = 0; place.extents.rank > 0 && axis < conv->planes.extents.rank; axis++) {
        pb_axes tap = pb_axes_slice(&conv->planes, axis, 1);
        pb_window_axis found;
        pb_term source = conv->source;
        if (pb_find_window_axis(schedule, plan, &place, &tap, is_down, &source, &found) &&
            (is_down || found.stride == 1)) {
            pb_axes_take(indices, &conv->planes, axis);
            conv->source = source;
            return found;
        }
    }
    return (pb_window_axis){place, .source = place, .stride = 1, .dilation = 1};
}

static bool has_load_along(pb_schedule *schedule, pb_term term, const pb_axes *axes) {
    bool found = false;
    pb_term_vector all = pb_term_closure(&schedule->terms, &term, 1);
    PB_EACH (part, all) {
        const pb_term_node *node = pb_term_at(&schedule->terms, *part);
        found |= node->kind == PB_TERM_LOAD && pb_runs_along(schedule->indices, node->index, axes);
    }
    return found;
}

pb_convolution pb_convolution_of(pb_schedule *schedule, const pb_plan *contraction) {
    pb_convolution conv = {contraction->rows, contraction->inner,
                           .source = contraction->operands[0].term};
    conv.across = take_axis(schedule, contraction, &conv, false);
    conv.down = take_axis(schedule, contraction, &conv, true);
    conv.is_planar = has_load_along(schedule, conv.source, &conv.across.source);
    return conv;
}

const pb_plan *pb_planar_depthwise(pb_schedule *schedule, const pb_plan *reduction) {
    pb_index_pool *indices = schedule->indices;
    if (reduction->reductions.count != 1 || reduction->reductions.items[0].combiner != PB_ADD ||
        reduction->stores.count > 0 || reduction->row_stores.count == 0) {
        return NULL;
    }
    const pb_term_node *product =
        pb_term_at(&schedule->terms, reduction->reductions.items[0].operand);
    if (product->kind != PB_TERM_OP || product->op != PB_MUL) {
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
    return has_load_along(schedule, plan.operands[0].term, &plan.rows)
               ? pb_plan_copy(schedule->arena, &plan)
               : NULL;
}
