#include "cuda/compile/hopper/sliding.h"

#include "base/integer.h"

enum {
    SWIZZLED_LINES = 8, /* a copy starts where the swizzle's pattern does */
    LONGEST_HALO = 128, /* of lines. With more, the tiles that are left room are too small */
};

/* The lines from the pixels of one of `tap`'s values to those of the next, or 0. */
static int64_t lines_between_taps(pb_index_pool *indices, const pb_hopper_operand *operand,
                                  pb_index tap) {
    if (operand->of.is_weights || operand->layout != PB_HOPPER_PIXELS ||
        operand->axes[1].step != 1) {
        return 0;
    }
    for (int32_t axis = 2; axis < operand->rank - 1; axis++) {
        if (pb_index_uses(indices, operand->axes[axis].offset, tap)) {
            return 0;
        }
    }
    int64_t lines;
    pb_index stride = pb_index_stride(indices, operand->axes[1].offset, tap);
    return stride && pb_index_is_constant(indices, stride, &lines) && lines > 0 ? lines : 0;
}

/* Gives the last of `axes`, which are the plan's, `extra` more positions. There the stores do
 * nothing, and their loads repeat those of the last chunk of `lanes`. */
static void lengthen(pb_schedule *schedule, pb_plan *plan, pb_axes *axes, int64_t extra,
                     int64_t lanes) {
    pb_index_pool *indices = schedule->indices;
    int32_t last = axes->extents.rank - 1;
    pb_index old = axes->variables.at[last];
    pb_index width = pb_index_constant(indices, lanes);
    pb_index last_chunk =
        pb_index_plus(indices, pb_index_div(indices, axes->extents.at[last], width), -1);
    pb_tuple extent = {1, {pb_index_plus(indices, axes->extents.at[last], extra)}};
    pb_index position = pb_plan_fresh_axes(indices, plan, &extent, 0).variables.at[0];
    axes->variables.at[last] = position;
    axes->extents.at[last] = extent.at[0];

    pb_index chunk = pb_index_div(indices, position, width);
    pb_index clamped = pb_position_in_tile(indices, pb_index_min(indices, chunk, last_chunk), lanes,
                                           pb_index_mod(indices, position, width));
    pb_substitution clamping = {&schedule->terms, &old, &clamped, 1};
    plan->stores = pb_substitute_stores(&clamping, plan->stores);
    PB_EACH (store, plan->stores) {
        store->guard =
            pb_guard_require(indices, store->guard, pb_index_sub(indices, last_chunk, chunk));
    }
}

static pb_axes *free_axes(pb_plan *plan, const pb_hopper_operand *operand) {
    return operand->of.number == 0 ? &plan->rows : &plan->columns;
}

bool pb_hopper_slide(pb_schedule *schedule, const pb_hopper_contraction *plain,
                     pb_hopper_contraction *sliding) {
    pb_index_pool *indices = schedule->indices;
    const pb_axes *sum = plain->left.of.sum;
    int32_t axis = sum->extents.rank - 2;
    *sliding = *plain;
    if (axis < 0 || !pb_index_is_constant(indices, sum->extents.at[axis], &sliding->taps)) {
        return false;
    }
    bool is_right = plain->left.layout != PB_HOPPER_PIXELS;
    pb_hopper_operand *window = is_right ? &sliding->right : &sliding->left;
    window->tap_lines = lines_between_taps(indices, window, sum->variables.at[axis]);
    int64_t halo = (sliding->taps - 1) * window->tap_lines;
    if (halo == 0 || halo > LONGEST_HALO) {
        return false;
    }

    int64_t lanes = is_right ? pb_axes_lanes(indices, window->of.free, PB_HOPPER_RUN) : 1;
    int64_t extra = pb_round_up(halo, lanes);
    pb_plan *plan = pb_plan_copy(schedule->arena, window->of.plan);
    pb_axes *pixels = free_axes(plan, window);
    int32_t last = pixels->extents.rank - 1;
    pb_index old = pixels->variables.at[last];
    lengthen(schedule, plan, pixels, extra, lanes);
    pb_hopper_axis *row = &window->axes[1];
    row->corner = pb_index_substitute(indices, row->corner, &old, &pixels->variables.at[last], 1);
    row->upper = pb_index_plus(indices, row->upper, extra);
    window->of.free = pixels;
    sliding->left.of.plan = sliding->right.of.plan = plan;
    return pb_index_at(indices, row->upper)->high < pb_hopper_corner_limit(window->rank - 2);
}

int64_t pb_hopper_stage_lines(const pb_hopper_contraction *contraction,
                              const pb_hopper_operand *operand, int64_t size, int64_t sharers) {
    int64_t halo = (contraction->taps - 1) * operand->tap_lines;
    return halo > 0 ? pb_round_up(size + halo, SWIZZLED_LINES * sharers) : contraction->taps * size;
}
