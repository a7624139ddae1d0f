/* Ops that make a tensor from little or nothing. They are formulas in the coordinates, never
 * tables, so they cost no memory and serve symbolic sizes. */
#include <math.h>

#include "graph/known_values.h"
#include "ops/call.h"

OP(constant_of_shape) {
    pb_value value = pb_call_scalar(call, 1, PB_ANY_CLASS);
    return pb_stretch(graph, value ? value : pb_real_literal(graph, PB_F32, 0),
                      pb_call_known_shape(call, 0));
}

/* A known scalar as an index expression, or PB_NO_INDEX for a fraction. Exporters write a range of
 * floats up to a symbolic size with a cast of that size. */
static pb_index whole_number(const pb_call *call, int32_t position) {
    pb_graph *graph = call->graph;
    pb_value scalar = pb_call_scalar(call, position, PB_NUMBER);
    if (!pb_type_is(type_of(graph, scalar), PB_FLOAT)) {
        return pb_call_known_scalar(call, position);
    }
    double real = 0;
    if (pb_known_scalar(graph, scalar, &real)) {
        bool is_whole = real == floor(real) && fabs(real) <= INT32_MAX;
        return is_whole ? fixed(graph, (int64_t)real) : PB_NO_INDEX;
    }
    const pb_node *node = pb_node_at(graph, call->inputs[position]);
    bool is_cast =
        pb_node_is_map(node, PB_CAST) && pb_type_is(type_of(graph, node->inputs[0]), PB_INTEGER);
    const pb_index *known = is_cast ? pb_known_indices(graph, node->inputs[0]) : NULL;
    return known ? *known : PB_NO_INDEX;
}

static pb_value fractional_range(const pb_call *call) {
    pb_graph *graph = call->graph;
    double start = *pb_call_known_reals(call, 0);
    double limit = *pb_call_known_reals(call, 1);
    double step = *pb_call_known_reals(call, 2);
    double count = ceil((limit - start) / step);
    PB_REQUIRE(graph, isfinite(count) && count < 0x1p62, "the range has no end");
    pb_value steps = positions(graph, TUPLE(fixed(graph, (int64_t)fmax(count, 0))), 0);
    pb_type type = pb_type_widened(type_of(graph, call->inputs[0]));
    return plus(graph, times(graph, cast(graph, steps, type), step), start);
}

OP(range) {
    pb_index_pool *pool = graph->indices;
    pb_call_input(call, 1, LIKE(0));
    pb_call_input(call, 2, LIKE(0));
    pb_index start = whole_number(call, 0);
    pb_index limit = whole_number(call, 1);
    pb_index stride = whole_number(call, 2);
    if (!start || !limit || !stride) {
        return cast_like(graph, fractional_range(call), call->inputs[0]);
    }
    int64_t step = 0;
    if (!pb_index_is_constant(pool, stride, &step) || step == 0 || step == INT64_MIN) {
        pb_graph_fail(graph, pb_index_is_constant(pool, stride, NULL) ? PB_INVALID : PB_UNSUPPORTED,
                      "a range's step must be fixed and not 0, but is %s",
                      index_text(graph, stride));
    }
    pb_index distance =
        step > 0 ? pb_index_sub(pool, limit, start) : pb_index_sub(pool, start, limit);
    pb_tuple shape =
        TUPLE(pb_index_ceiling_div(pool, at_least_zero(graph, distance), step > 0 ? step : -step));
    pb_index offset = pb_index_times(pool, coordinates(graph, shape).at[0], step);
    return cast_like(graph, indexed(graph, shape, pb_index_add(pool, start, offset)),
                     call->inputs[0]);
}

OP(eye_like) {
    pb_value x = pb_call_ranked(call, 0, PB_ANY_CLASS, 2, 2);
    pb_tuple at = coordinates(graph, shape_of(graph, x));
    pb_value offset =
        indexed(graph, shape_of(graph, x), pb_index_sub(graph->indices, at.at[1], at.at[0]));
    pb_value diagonal = pb_size_value(graph, fixed(graph, pb_call_integer(call, "k")), PB_I64);
    return cast(graph, equal(graph, offset, diagonal),
                pb_call_type(call, "dtype", type_of(graph, x)));
}

OP(one_hot) {
    pb_value indices = cast(graph, pb_call_input(call, 0, PB_NUMBER), PB_I64);
    pb_index depth = pb_call_known_size(call, 1, "the depth is negative");
    pb_value values = pb_call_shaped(call, 2, PB_ANY_CLASS, TUPLE(fixed(graph, 2)));
    int32_t axis = pb_call_axis(call, rank_of(graph, indices) + 1);
    pb_tuple shape = spliced(graph, shape_of(graph, indices), axis, axis, TUPLE(depth));

    pb_value from_end = add(graph, indices, pb_size_value(graph, depth, PB_I64));
    pb_value hot = choose(graph, is_negative(graph, indices), from_end, indices);
    pb_value is_hot =
        equal(graph, pb_place(graph, hot, shape, ~axis_bit(axis)), positions(graph, shape, axis));
    pb_value off = pb_pick(graph, values, 0, fixed(graph, 0));
    return choose(graph, is_hot, pb_pick(graph, values, 0, fixed(graph, 1)), off);
}
