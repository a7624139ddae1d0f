/* Searching in sorted rows, and counting. */
#include "base/integer.h"
#include "ops/call.h"
#include "ops/loop.h"

/* ---- Binary search ---- */

enum {
    /* A search of a symbolic length is unrolled at least this far, so that up to 65,535 elements
     * it is one kernel. Beyond that it may be a loop over such kernels. */
    LEAST_UNROLLED_STEPS = 16
};

typedef struct search {
    pb_value sorted, values;
    pb_scalar_op precedes; /* whether a value belongs before an element */
    int32_t steps;
} search;

static int32_t bit_length(int64_t number) {
    return number > 0 ? 64 - __builtin_clzll((uint64_t)number) : 0;
}

/* Halves the range from ends[0] up to ends[1] several times. An empty one stays as it is. */
static void narrow_range(pb_graph *graph, const void *context, pb_index round, pb_value *ends) {
    (void)round;
    const search *task = context;
    int32_t axis = rank_of(graph, task->sorted) - 1;
    pb_value last =
        last_position(graph, extent_of(graph, task->sorted, axis), type_of(graph, ends[0]));
    for (int32_t step = 0; step < task->steps; step++) {
        pb_value middle = shifted(graph, PB_SHR, add(graph, ends[0], ends[1]), 1);
        pb_value probe = minimum(graph, middle, last);
        pb_value element = axis == 0 ? pb_take(graph, task->sorted, probe, 0)
                                     : pb_take_along(graph, task->sorted, probe, axis);
        pb_value is_before = pb_elementwise(graph, task->precedes, task->values, element, PB_NONE);
        ends[0] =
            choose(graph, is_before, ends[0], minimum(graph, plus(graph, middle, 1), ends[1]));
        ends[1] = choose(graph, is_before, middle, ends[1]);
    }
}

OP(search_sorted) {
    pb_index_pool *pool = graph->indices;
    pb_value sorted = pb_call_ranked(call, 0, PB_NUMBER, 1, PB_MAX_RANK);
    int32_t axis = rank_of(graph, sorted) - 1;
    pb_tuple rows = replaced(shape_of(graph, sorted), axis, ANY_SIZE);
    pb_value values =
        axis == 0 ? pb_call_input(call, 1, LIKE(0)) : pb_call_shaped(call, 1, LIKE(0), rows);

    pb_index length = extent_of(graph, sorted, axis);
    int64_t longest = pb_index_at(pool, length)->high;
    int64_t usual_steps =
        pb_larger(bit_length(pb_index_typical(pool, length)), LEAST_UNROLLED_STEPS);
    search task = {
        .sorted = sorted,
        .values = values,
        .precedes = pb_call_chose(call, "side", "left") ? PB_LE : PB_LT,
        .steps = (int32_t)pb_smaller(bit_length(longest), usual_steps),
    };
    pb_index rounds = fixed(graph, 0);
    for (int32_t done = 0; done < bit_length(longest); done += task.steps) {
        pb_index left = pb_index_div(pool, length, fixed(graph, INT64_C(1) << done));
        rounds = pb_index_add(pool, rounds, pb_index_min(pool, left, fixed(graph, 1)));
    }
    pb_type type = longest <= INT32_MAX / 2 ? PB_I32 : PB_I64;
    pb_tuple shape = shape_of(graph, values);
    pb_value ends[] = {filled(graph, type, shape, 0),
                       pb_stretch(graph, pb_size_value(graph, length, type), shape)};
    pb_repeat(graph, rounds, ends, PB_COUNT(ends), narrow_range, &task);
    return cast(graph, ends[0], PB_I64);
}

/* ---- Counting ---- */

/* An index that is out of range goes to a spare bin. */
OP(bin_count) {
    pb_value indices = cast(graph, pb_call_input(call, 0, PB_INTEGER), PB_I64);
    pb_index count = pb_call_known_size(call, 1, "the number of bins is negative");
    pb_tuple shape = shape_of(graph, indices);
    pb_value weights = pb_call_shaped(call, 2, PB_NUMBER, shape);
    weights = weights ? weights : filled(graph, PB_I64, shape, 1);

    pb_value bins = choose(graph, pb_is_within(graph, indices, count), indices,
                           pb_size_value(graph, count, PB_I64));
    pb_value terms = widen(graph, weights);
    pb_value zeros =
        filled(graph, type_of(graph, terms), TUPLE(pb_index_plus(graph->indices, count, 1)), 0);
    pb_value totals = pb_node_scatter(graph, PB_ADD, zeros, terms, &bins, 1);
    return cast_like(graph, pb_node_slice(graph, totals, 0, fixed(graph, 0), count), weights);
}

/* Once a row is sorted, this is the element that lies furthest from the start of its run. */
OP(mode) {
    pb_value x = pb_call_input(call, 0, PB_NUMBER);
    int32_t axis = pb_call_axis(call, rank_of(graph, x));
    pb_nonnegative_size(graph, pb_index_plus(graph->indices, extent_of(graph, x, axis), -1),
                        "an empty axis has no mode");
    pb_value order = pb_node_sort(graph, x, axis, false);
    pb_value sorted = pb_take_along(graph, x, order, axis);
    pb_value places = positions(graph, shape_of(graph, x), axis);
    pb_value is_start = unequal(graph, sorted, pb_neighbours(graph, sorted, axis, -1, 0));
    pb_value starts = pb_node_scan(graph, PB_MAX, masked(graph, is_start, places), axis);
    pb_value best =
        pb_extreme_position(graph, PB_MAX, subtract(graph, places, starts), axis, false);

    pb_value indices = pb_take_along(graph, order, unsqueezed(graph, best, axis), axis);
    pb_value values = pb_take_along(graph, x, indices, axis);
    bool keeps_axis = pb_call_flag(call, "keepdims");
    pb_call_give(call, 1, keeps_axis ? indices : pb_pick(graph, indices, axis, fixed(graph, 0)));
    return keeps_axis ? values : pb_pick(graph, values, axis, fixed(graph, 0));
}
