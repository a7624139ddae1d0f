/* A convolution of an image whose pixels are repeated, as after upsampling to the nearest, reads
 * each pixel through several neighbouring taps. With those taps' weights added when compiling, each
 * phase of the result is a convolution of the small image with fewer taps: a 3 x 3 one after
 * doubling is four of 2 x 2. The phases become batch axes.
 *
 * Every phase must have as many taps, since a tap of zero would spread a NaN. */
#include "base/integer.h"
#include "layout/layout.h"
#include "passes/contractions.h"
#include "passes/rewrite.h"

enum {
    REPEATS = 2 /* with more, the phases of a window differ in their taps */
};

/* An axis of the source at (row + tap + shift) / REPEATS. The others are axes of the window. */
typedef struct repetition {
    int32_t source_axis, row_axis, tap_axis;
    int64_t shift, taps;
} repetition;

static bool find_subscript(const pb_graph *graph, const pb_node *window, pb_contraction axes,
                           repetition *found) {
    pb_index_pool *indices = graph->indices;
    pb_tuple at = coordinates(graph, window->shape);
    pb_index subscript = window->subscripts.at[found->source_axis];
    uint32_t used = pb_axes_used(indices, &window->shape, &subscript, 1);
    found->row_axis = found->tap_axis = -1;
    for (int32_t axis = axes.batch; axis < at.rank; axis++) {
        if (has_axis(used, axis)) {
            *(axis < axes.batch + axes.rows ? &found->row_axis : &found->tap_axis) = axis;
        }
    }
    if (found->row_axis < 0 || found->tap_axis < 0 ||
        !pb_index_is_constant(indices, window->shape.at[found->tap_axis], &found->taps) ||
        found->taps % REPEATS != 1 ||
        pb_index_at(indices, window->shape.at[found->row_axis])->divisor % REPEATS != 0) {
        return false;
    }
    pb_index reach = pb_index_add(indices, at.at[found->row_axis], at.at[found->tap_axis]);
    int64_t least = REPEATS * pb_index_typical(indices, subscript);
    for (found->shift = least; found->shift < least + REPEATS; found->shift++) {
        if (subscript == pb_index_div(indices, pb_index_plus(indices, reach, found->shift),
                                      fixed(graph, REPEATS))) {
            return true;
        }
    }
    return false;
}

/* Whether the row and the tap serve only this subscript, and the conditions that keep it inside the
 * source. Gives the other conditions. */
static bool is_separate(const pb_graph *graph, const pb_node *window, const repetition *along,
                        pb_guard *others) {
    pb_index_pool *indices = graph->indices;
    pb_tuple at = coordinates(graph, window->shape);
    uint32_t own = axis_bit(along->row_axis) | axis_bit(along->tap_axis);
    pb_tuple subscripts = replaced(window->subscripts, along->source_axis, fixed(graph, 0));
    pb_index repeated = pb_index_plus(
        indices, pb_index_add(indices, at.at[along->row_axis], at.at[along->tap_axis]),
        along->shift);
    pb_index extent = extent_of(graph, window->inputs[0], along->source_axis);
    pb_guard border = pb_guard_require_within(indices, (pb_guard){0}, repeated,
                                              pb_index_times(indices, extent, REPEATS));
    *others = (pb_guard){0};
    for (int32_t i = 0; i < window->guard.count; i++) {
        pb_index condition = window->guard.conditions[i];
        if (!(pb_axes_used(indices, &window->shape, &condition, 1) & own)) {
            *others = pb_guard_require(indices, *others, condition);
        } else if (pb_guard_require(indices, border, condition).count > border.count) {
            return false;
        }
    }
    return !(pb_axes_used(indices, &window->shape, subscripts.at, subscripts.rank) & own);
}

/* The shape of an operand with a phase before its `position`, and fewer taps along `tap_axis`. */
static pb_tuple phased_shape(const pb_graph *graph, pb_tuple shape, int32_t position,
                             int32_t tap_axis, const repetition *along) {
    shape.at[tap_axis] = fixed(graph, along->taps / REPEATS + 1);
    return spliced(graph, shape, position, position, TUPLE(fixed(graph, REPEATS)));
}

static pb_value phase_window(pb_graph *graph, const pb_node *window, int32_t batch,
                             const repetition *along, pb_guard others) {
    pb_index_pool *indices = graph->indices;
    pb_index rows = pb_index_div(indices, window->shape.at[along->row_axis], fixed(graph, REPEATS));
    pb_tuple shape = phased_shape(graph, replaced(window->shape, along->row_axis, rows), batch,
                                  along->tap_axis, along);
    pb_tuple at = coordinates(graph, shape);
    pb_tuple old = coordinates(graph, window->shape);
    pb_tuple moved = spliced(graph, at, batch, batch + 1, (pb_tuple){0});
    pb_tuple subscripts = pb_tuple_substitute(indices, &window->subscripts, &old, &moved);

    /* Of two phases, the second starts a pixel later if the shift is odd. */
    pb_index start = pb_index_plus(
        indices, pb_index_times(indices, at.at[batch], pb_floor_modulo(along->shift, REPEATS)),
        pb_floor_divide(along->shift, REPEATS));
    pb_index subscript =
        pb_index_add(indices, start,
                     pb_index_add(indices, moved.at[along->row_axis], moved.at[along->tap_axis]));
    subscripts.at[along->source_axis] = subscript;
    pb_guard guard = pb_guard_require_within(
        indices, pb_guard_substitute(indices, others, old.at, moved.at, old.rank), subscript,
        extent_of(graph, window->inputs[0], along->source_axis));
    return pb_node_guarded_view(graph, window->inputs[0], &shape, &subscripts, guard, 0);
}

static pb_value phase_weights(pb_graph *graph, pb_value weights, pb_contraction axes,
                              const repetition *along) {
    pb_index_pool *indices = graph->indices;
    int32_t tap_axis = along->tap_axis - axes.rows;
    pb_tuple shape = phased_shape(graph, shape_of(graph, weights), axes.batch, tap_axis, along);
    pb_tuple at = coordinates(graph, shape);
    pb_tuple subscripts = spliced(graph, at, axes.batch, axes.batch + 1, (pb_tuple){0});
    pb_index late = pb_index_mod(indices, pb_index_plus(indices, at.at[axes.batch], along->shift),
                                 fixed(graph, REPEATS));
    pb_index first =
        pb_index_sub(indices, pb_index_times(indices, subscripts.at[tap_axis], REPEATS), late);
    pb_value taps[REPEATS];
    for (int32_t i = 0; i < REPEATS; i++) {
        subscripts.at[tap_axis] = pb_index_plus(indices, first, i);
        pb_guard inside = pb_guard_require_within(indices, (pb_guard){0}, subscripts.at[tap_axis],
                                                  fixed(graph, along->taps));
        taps[i] = pb_node_guarded_view(graph, weights, &shape, &subscripts, inside, 0);
    }
    return pb_node_map(graph, PB_ADD, taps[0], taps[1], PB_NONE);
}

static bool find_repetition(const pb_graph *graph, const pb_node *window, pb_contraction axes,
                            repetition *found, pb_guard *others) {
    for (int32_t axis = 0; window->shape.rank < PB_MAX_RANK && axis < window->subscripts.rank;
         axis++) {
        found->source_axis = axis;
        if (window->fill == 0 && find_subscript(graph, window, axes, found) &&
            is_separate(graph, window, found, others)) {
            return true;
        }
    }
    return false;
}

/* The contraction of a window with weights in a wide type, one repeated axis at a time. */
static pb_value contract_by_phases(pb_graph *graph, pb_value left, pb_value weights,
                                   pb_contraction axes, pb_type type) {
    const pb_node *window = pb_node_at(graph, left);
    repetition along;
    pb_guard others;
    if (!find_repetition(graph, window, axes, &along, &others)) {
        return pb_node_contract(graph, left, pb_node_narrow(graph, weights, window->type), axes,
                                type);
    }
    pb_contraction phased = axes;
    phased.batch++;
    pb_value phases =
        contract_by_phases(graph, phase_window(graph, window, axes.batch, &along, others),
                           phase_weights(graph, weights, axes, &along), phased, type);

    pb_tuple shape = joined(graph, part(window->shape, 0, axes.batch + axes.rows),
                            rest(shape_of(graph, weights), axes.batch + axes.sums));
    pb_tuple at = coordinates(graph, shape);
    pb_index row = at.at[along.row_axis];
    at.at[along.row_axis] = pb_index_div(graph->indices, row, fixed(graph, REPEATS));
    pb_index phase = pb_index_mod(graph->indices, row, fixed(graph, REPEATS));
    return view(graph, phases, shape, spliced(graph, at, axes.batch, axes.batch, TUPLE(phase)));
}

static pb_value split_into_phases(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    pb_graph *graph = rewrite->to;
    if (node->kind != PB_NODE_CONTRACT || node->contraction.format ||
        !pb_type_is(node->type, PB_FLOAT) ||
        !pb_is_packable(rewrite->from, rewrite->state,
                        pb_node_at(rewrite->from, original)->inputs[1]) ||
        node->shape.rank + node->contraction.rows > PB_MAX_RANK ||
        !find_repetition(graph, pb_node_at(graph, node->inputs[0]), node->contraction,
                         &(repetition){0}, &(pb_guard){0})) {
        return PB_NONE;
    }
    pb_value weights =
        cast(graph, node->inputs[1], pb_type_widened(type_of(graph, node->inputs[1])));
    return contract_by_phases(graph, node->inputs[0], weights, node->contraction, node->type);
}

pb_graph *pb_split_upsampled_windows(const pb_graph *graph, const pb_target *target) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, split_into_phases,
                            pb_find_compute_times(graph, target));
}
