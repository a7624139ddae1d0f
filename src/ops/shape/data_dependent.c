/* Ops whose result's size depends on data. Each computes a mask of what it keeps, and compacts that
 * to a list of positions, whose length is a new symbol with a bound. */
#include "graph/known_values.h"
#include "ops/call.h"
#include "ops/loop.h"

static pb_value flattened(pb_graph *graph, pb_value x) {
    return reshape(graph, x, TUPLE(size_of(graph, x)));
}

/* How many are true up to each position, less one. */
static pb_value slots_of(pb_graph *graph, pb_value mask) {
    return plus(graph, pb_node_scan(graph, PB_ADD, cast(graph, mask, PB_I64), 0), -1);
}

/* The positions where a vector is true, of which there are at most `bound`. Each writes itself at
 * its slot; the others write to one spare slot at the end. */
static pb_value true_positions(pb_graph *graph, pb_value mask, pb_index bound) {
    pb_index count =
        pb_add_size(graph, reduce(graph, PB_ADD, cast(graph, mask, PB_I64), axis_bit(0)), bound);
    pb_value slots =
        choose(graph, mask, slots_of(graph, mask), pb_size_value(graph, bound, PB_I64));
    pb_value empty = filled(graph, PB_I64, TUPLE(pb_index_plus(graph->indices, bound, 1)), 0);
    pb_value list = pb_node_scatter(graph, PB_COPY, empty,
                                    positions(graph, shape_of(graph, mask), 0), &slots, 1);
    return pb_node_slice(graph, list, 0, fixed(graph, 0), count);
}

/* The coordinate along an axis of each of these positions in a flattened shape. */
static pb_value coordinate_of(pb_graph *graph, pb_value flat, pb_tuple shape, int32_t axis) {
    pb_value stride = pb_size_value(graph, volume(graph, rest(shape, axis + 1)), PB_I64);
    pb_value size = pb_size_value(graph, shape.at[axis], PB_I64);
    return pb_elementwise(graph, PB_REM, divide(graph, flat, stride), size, PB_NONE);
}

OP(non_zero) {
    pb_value x = call->inputs[0];
    pb_tuple shape = shape_of(graph, x);
    pb_value flat =
        true_positions(graph, flattened(graph, cast(graph, x, PB_BOOL)), size_of(graph, x));
    if (shape.rank == 0) {
        return filled(graph, PB_I64, TUPLE(fixed(graph, 0), extent_of(graph, flat, 0)), 0);
    }
    pb_value rows[PB_MAX_RANK];
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        rows[axis] = coordinate_of(graph, flat, shape, axis);
    }
    return pb_stack(graph, rows, shape.rank, 0);
}

/* Input 0 and the attribute "axis". Without that, the input is flattened. */
static pb_value slices_of_input(const pb_call *call, int32_t *axis) {
    pb_value x = call->inputs[0];
    bool has_axis_given = pb_call_attribute(call, "axis") != NULL;
    *axis = has_axis_given ? pb_call_axis(call, rank_of(call->graph, x)) : 0;
    return has_axis_given ? x : flattened(call->graph, x);
}

OP(compress) {
    int32_t axis = 0;
    pb_value x = slices_of_input(call, &axis);
    pb_value condition = pb_call_ranked(call, 1, PB_BOOLEAN, 1, 1);
    pb_index length =
        pb_index_min(graph->indices, extent_of(graph, condition, 0), extent_of(graph, x, axis));
    condition = pb_node_slice(graph, condition, 0, fixed(graph, 0), length);
    return pb_take(graph, x, true_positions(graph, condition, length), axis);
}

/* ---- Unique ---- */

/* Sorts an order of a matrix's rows by the column that is `number` from the last. */
static void sort_by_column(pb_graph *graph, const void *matrix, pb_index number, pb_value *order) {
    pb_value column = pb_pick(graph, pb_flip(graph, *(const pb_value *)matrix, 1), 1, number);
    pb_value sorted = pb_node_sort(graph, pb_take(graph, column, *order, 0), 0, false);
    *order = pb_take(graph, *order, sorted, 0);
}

/* The stable order of a matrix's rows. */
static pb_value row_order(pb_graph *graph, pb_value rows) {
    pb_index width = extent_of(graph, rows, 1);
    if (is_fixed_at(graph, width, 1)) {
        return pb_node_sort(graph, pb_pick(graph, rows, 1, fixed(graph, 0)), 0, false);
    }
    pb_value order = positions(graph, TUPLE(extent_of(graph, rows, 0)), 0);
    pb_repeat(graph, width, &order, 1, sort_by_column, &rows);
    return order;
}

/* Whether each sorted row differs from the one before. All NaNs count as one value. */
static pb_value starts_run(pb_graph *graph, pb_value sorted) {
    pb_value before = pb_neighbours(graph, sorted, 0, -1, 0);
    pb_value both_nan = both(graph, is_nan(graph, sorted), is_nan(graph, before));
    pb_value differs = both(graph, unequal(graph, sorted, before), unary(graph, PB_NOT, both_nan));
    return either(graph, reduce(graph, PB_OR, differs, axis_bit(1)),
                  is_zero(graph, positions(graph, TUPLE(extent_of(graph, sorted, 0)), 0)));
}

/* The distance from each start to the next, or to `end`. */
static pb_value run_lengths(pb_graph *graph, pb_value starts, pb_index end) {
    pb_value left = subtract(graph, pb_size_value(graph, end, PB_I64), starts);
    return subtract(graph, left, pb_neighbours(graph, left, 0, 1, 0));
}

OP(unique) {
    int32_t axis = 0;
    pb_value x = slices_of_input(call, &axis);
    pb_value slices =
        pb_move_axis(graph, type_of(graph, x) == PB_BOOL ? cast(graph, x, PB_U8) : x, axis, 0);
    pb_index count = extent_of(graph, x, axis);
    pb_value rows =
        reshape(graph, slices, TUPLE(count, volume(graph, rest(shape_of(graph, slices), 1))));

    pb_value order = row_order(graph, rows);
    pb_value is_start = starts_run(graph, pb_take(graph, rows, order, 0));
    pb_value starts = true_positions(graph, is_start, count);
    pb_value firsts = pb_take(graph, order, starts, 0);
    pb_value counts = run_lengths(graph, starts, count);
    pb_value inverse = pb_node_scatter(graph, PB_COPY, filled(graph, PB_I64, TUPLE(count), 0),
                                       slots_of(graph, is_start), &order, 1);
    if (!pb_call_flag(call, "sorted")) {
        pb_value by_appearance = pb_node_sort(graph, firsts, 0, false);
        firsts = pb_take(graph, firsts, by_appearance, 0);
        counts = pb_take(graph, counts, by_appearance, 0);
        inverse = pb_take(graph, pb_node_sort(graph, by_appearance, 0, false), inverse, 0);
    }
    pb_call_give(call, 1, firsts);
    pb_call_give(call, 2, inverse);
    pb_call_give(call, 3, counts);
    return pb_take(graph, x, firsts, axis);
}

/* ---- Non-maximum suppression ---- */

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

    pb_value flat =
        true_positions(graph, flattened(graph, kept), volume(graph, replaced(shape, 2, most)));
    pb_value columns[] = {coordinate_of(graph, flat, shape, 0),
                          coordinate_of(graph, flat, shape, 1),
                          pb_take(graph, flattened(graph, order), flat, 0)};
    return pb_stack(graph, columns, PB_COUNT(columns), 1);
}
