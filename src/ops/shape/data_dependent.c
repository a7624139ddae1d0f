/* Ops whose result's size depends on data. Each computes a mask of what it keeps, and compacts that
 * to a list of positions, whose length is a new symbol with a bound. */
#include "ops/shape/data_dependent.h"

#include "graph/elements.h"
#include "graph/known_values.h"
#include "ops/call.h"
#include "ops/loop.h"

static pb_value flattened(pb_graph *graph, pb_value x) {
    return reshape(graph, x, TUPLE(size_of(graph, x)));
}

/* The mask as ones and zeros, in the narrowest type that can count them. */
static pb_value ones_of(pb_graph *graph, pb_value mask) {
    bool is_short = pb_index_at(graph->indices, extent_of(graph, mask, 0))->high <= INT32_MAX;
    return cast(graph, mask, is_short ? PB_I32 : PB_I64);
}

/* How many are true up to and including each position. */
static pb_value counts_so_far(pb_graph *graph, pb_value mask) {
    return pb_node_scan(graph, PB_ADD, ones_of(graph, mask), 0);
}

/* A position's slot is the number of true ones before it. It writes itself there if it is true, and
 * otherwise 0. As a maximum, that needs no order and no branch. */
pb_value pb_true_positions(pb_graph *graph, pb_value mask, pb_index bound) {
    pb_index_pool *indices = graph->indices;
    pb_value ones = ones_of(graph, mask);
    pb_type type = type_of(graph, ones);
    pb_value counts = counts_so_far(graph, mask);
    pb_index length = extent_of(graph, mask, 0);
    pb_index one_or_none = pb_index_min(indices, length, fixed(graph, 1));
    pb_value last =
        pb_node_slice(graph, counts, 0, pb_index_sub(indices, length, one_or_none), one_or_none);
    pb_value total = reduce(graph, PB_ADD, cast(graph, last, PB_I64), axis_bit(0));
    pb_index count = pb_add_size(graph, total, bound);

    pb_value slots = cast(graph, subtract(graph, counts, ones), PB_I64);
    pb_value own = cast(graph, positions(graph, TUPLE(length), 0), type);
    pb_value empty = filled(graph, type, TUPLE(pb_index_plus(indices, count, 1)), 0);
    pb_value list = pb_node_scatter(graph, PB_MAX, empty, multiply(graph, own, ones), &slots, 1);
    return cast(graph, pb_node_slice(graph, list, 0, fixed(graph, 0), count), PB_I64);
}

pb_value pb_coordinate_of(pb_graph *graph, pb_value flat, pb_tuple shape, int32_t axis) {
    pb_value stride = pb_size_value(graph, volume(graph, rest(shape, axis + 1)), PB_I64);
    pb_value size = pb_size_value(graph, shape.at[axis], PB_I64);
    return pb_elementwise(graph, PB_REM, divide(graph, flat, stride), size, PB_NONE);
}

OP(read_size) {
    pb_value x = cast(graph, pb_call_scalar(call, 0, PB_INTEGER), PB_I64);
    if (pb_known_indices(graph, x)) {
        return x;
    }
    pb_index room = pb_add_capacity(graph, NULL, pb_call_size(call, "typical", 1));
    return pb_size_value(graph, pb_add_size(graph, x, room), PB_I64);
}

OP(non_zero) {
    pb_value x = call->inputs[0];
    pb_tuple shape = shape_of(graph, x);
    pb_value flat =
        pb_true_positions(graph, flattened(graph, cast(graph, x, PB_BOOL)), size_of(graph, x));
    if (shape.rank == 0) {
        return filled(graph, PB_I64, TUPLE(fixed(graph, 0), extent_of(graph, flat, 0)), 0);
    }
    pb_value rows[PB_MAX_RANK];
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        rows[axis] = pb_coordinate_of(graph, flat, shape, axis);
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
    return pb_take(graph, x, pb_true_positions(graph, condition, length), axis);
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
    pb_value starts = pb_true_positions(graph, is_start, count);
    pb_value firsts = pb_take(graph, order, starts, 0);
    pb_value counts = run_lengths(graph, starts, count);
    pb_value runs = plus(graph, cast(graph, counts_so_far(graph, is_start), PB_I64), -1);
    pb_value inverse =
        pb_node_scatter(graph, PB_COPY, filled(graph, PB_I64, TUPLE(count), 0), runs, &order, 1);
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
