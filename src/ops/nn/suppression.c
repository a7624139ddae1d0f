/* Non-maximum suppression. */
#include "graph/known_values.h"
#include "ops/call.h"
#include "ops/loop.h"
#include "ops/shape/data_dependent.h"

/* Each is [B, classes, boxes], for the two axes of the image. */
typedef struct boxes {
    pb_value low[2];
    pb_value high[2];
} boxes;

static boxes read_boxes(const pb_call *call, pb_value given, pb_value order) {
    pb_graph *graph = call->graph;
    pb_value indices[] = {positions(graph, shape_of(graph, order), 0), order};
    pb_value sorted = widen(graph, pb_look_up(graph, given, indices, 2));
    boxes all;
    for (int32_t axis = 0; axis < 2; axis++) {
        pb_value first = pb_pick(graph, sorted, 3, fixed(graph, axis));
        pb_value second = pb_pick(graph, sorted, 3, fixed(graph, axis + 2));
        if (pb_call_flag(call, "center_point_box")) {
            all.low[axis] = subtract(graph, first, times(graph, second, 0.5));
            all.high[axis] = add(graph, first, times(graph, second, 0.5));
        } else {
            all.low[axis] = minimum(graph, first, second);
            all.high[axis] = maximum(graph, first, second);
        }
    }
    return all;
}

static pb_value area(pb_graph *graph, const boxes *of) {
    pb_value zero = number(graph, of->low[0], 0);
    pb_value height = maximum(graph, subtract(graph, of->high[0], of->low[0]), zero);
    return multiply(graph, height, maximum(graph, subtract(graph, of->high[1], of->low[1]), zero));
}

/* Intersection over union, of every box with the one that `best`, [B, classes, 1], names. */
static pb_value overlap_with(pb_graph *graph, const boxes *all, pb_value best) {
    boxes chosen;
    boxes common;
    for (int32_t axis = 0; axis < 2; axis++) {
        chosen.low[axis] = pb_take_along(graph, all->low[axis], best, 2);
        chosen.high[axis] = pb_take_along(graph, all->high[axis], best, 2);
        common.low[axis] = maximum(graph, all->low[axis], chosen.low[axis]);
        common.high[axis] = minimum(graph, all->high[axis], chosen.high[axis]);
    }
    pb_value intersection = area(graph, &common);
    pb_value total = add(graph, area(graph, all), area(graph, &chosen));
    return divide(graph, intersection, subtract(graph, total, intersection));
}

/* Which boxes are kept, in order of score. Each trip keeps the first living box of every class at
 * once, and removes those that overlap it. */
static pb_value suppress(pb_graph *graph, const boxes *all, pb_value alive, pb_value threshold,
                         pb_value trips) {
    pb_tuple shape = shape_of(graph, alive);
    uint32_t every_axis = axes_between(0, shape.rank);
    pb_value initial[] = {reduce(graph, PB_OR, alive, every_axis), alive,
                          filled(graph, PB_BOOL, shape, 0)};
    pb_open_loop loop = pb_loop_open(graph, trips, initial, PB_COUNT(initial));
    alive = loop.carried[1];
    pb_value place = positions(graph, shape, 2);
    pb_value last = last_position(graph, shape.at[2], PB_I64);
    pb_value best = reduce(graph, PB_MIN, choose(graph, alive, place, last), axis_bit(2));
    best = unsqueezed(graph, best, 2);
    pb_value is_best = equal(graph, place, best);
    pb_value kept = either(graph, loop.carried[2], both(graph, alive, is_best));
    pb_value removed =
        either(graph, is_best, less(graph, threshold, overlap_with(graph, all, best)));
    alive = both(graph, alive, unary(graph, PB_NOT, removed));
    return pb_loop_close(graph, &loop,
                         (pb_value[]){reduce(graph, PB_OR, alive, every_axis), alive, kept})[2];
}

OP(non_max_suppression) {
    pb_index_pool *pool = graph->indices;
    pb_value scores = pb_call_ranked(call, 1, PB_FLOAT, 3, 3);
    pb_tuple shape = shape_of(graph, scores);
    pb_value given =
        pb_call_shaped(call, 0, PB_FLOAT, TUPLE(shape.at[0], shape.at[2], fixed(graph, 4)));
    pb_value limit = pb_call_scalar(call, 2, PB_INTEGER);
    pb_value overlap_limit = pb_call_scalar(call, 3, PB_FLOAT);
    pb_value score_limit = pb_call_scalar(call, 4, PB_FLOAT);
    if (!limit || is_fixed_at(graph, volume(graph, shape), 0)) {
        return filled(graph, PB_I64, TUPLE(fixed(graph, 0), fixed(graph, 3)), 0);
    }
    limit = cast(graph, limit, PB_I64);
    const pb_index *known = pb_known_indices(graph, limit);
    pb_index most =
        known ? pb_index_min(pool, at_least_zero(graph, *known), shape.at[2]) : shape.at[2];

    pb_value order = pb_node_sort(graph, scores, 2, true);
    boxes all = read_boxes(call, given, order);
    pb_value alive = filled(graph, PB_BOOL, shape, 1);
    if (score_limit) {
        alive = less(graph, cast_like(graph, score_limit, scores),
                     pb_take_along(graph, scores, order, 2));
    }
    pb_value threshold =
        overlap_limit ? cast_like(graph, overlap_limit, all.low[0]) : number(graph, all.low[0], 0);
    pb_value kept = suppress(graph, &all, alive, threshold,
                             minimum(graph, limit, pb_size_value(graph, most, PB_I64)));

    pb_tuple all_boxes = TUPLE(volume(graph, shape));
    pb_value flat = pb_true_positions(graph, reshape(graph, kept, all_boxes),
                                      volume(graph, replaced(shape, 2, most)));
    pb_value columns[] = {pb_coordinate_of(graph, flat, shape, 0),
                          pb_coordinate_of(graph, flat, shape, 1),
                          pb_take(graph, reshape(graph, order, all_boxes), flat, 0)};
    return pb_stack(graph, columns, PB_COUNT(columns), 1);
}
