/* Reductions, scans and sorting. Each reduce_* op is a function of a value and a set of axes; one
 * wrapper reads the axes and keeps them if asked. */
#include <math.h>

#include "base/integer.h"
#include "ops/call.h"

typedef pb_value (*reduction)(pb_graph *graph, pb_value x, uint32_t axes);

static pb_value kept_if_asked(const pb_call *call, pb_value reduced, uint32_t axes) {
    return pb_unsqueeze(call->graph, reduced, pb_call_flag(call, "keepdims") ? axes : 0);
}

static pb_value apply(pb_graph *graph, const pb_call *call, reduction function,
                      pb_type_class classes) {
    pb_value x = pb_call_input(call, 0, classes);
    uint32_t axes = pb_call_known_axes(call, 1, rank_of(graph, x)).mask;
    if (!axes && !pb_call_flag(call, "noop_with_empty_axes")) {
        axes = axes_between(0, rank_of(graph, x));
    }
    return kept_if_asked(call, cast_like(graph, function(graph, x, axes), x), axes);
}

/* Defines an op by the function that follows, of `graph`, `x` and `axes`. */
#define REDUCE_OP(name, classes)                                                                   \
    static pb_value name##_of(pb_graph *graph, pb_value x, uint32_t axes);                         \
    FAMILY_OP(reduce_##name, apply, name##_of, classes)                                            \
    static pb_value name##_of(pb_graph *graph, pb_value x, uint32_t axes)

REDUCE_OP(sum, PB_NUMBER) {
    return reduce(graph, PB_ADD, x, axes);
}

REDUCE_OP(mean, PB_NUMBER) {
    pb_type type = type_of(graph, x);
    pb_type integer = pb_type_is(type, PB_UNSIGNED) ? PB_U64 : PB_I64;
    pb_value wide = pb_type_is(type, PB_FLOAT) ? widen(graph, x) : cast(graph, x, integer);
    return pb_mean_over(graph, wide, axes);
}

REDUCE_OP(prod, PB_NUMBER) {
    return reduce(graph, PB_MUL, x, axes);
}

REDUCE_OP(max, PB_ANY_CLASS) {
    return reduce(graph, pb_combiner_for(PB_MAX, type_of(graph, x)), x, axes);
}

REDUCE_OP(min, PB_ANY_CLASS) {
    return reduce(graph, pb_combiner_for(PB_MIN, type_of(graph, x)), x, axes);
}

REDUCE_OP(l1, PB_NUMBER) {
    return reduce(graph, PB_ADD, unary(graph, PB_ABS, x), axes);
}

REDUCE_OP(sum_square, PB_NUMBER) {
    return reduce(graph, PB_ADD, square(graph, widen(graph, x)), axes);
}

REDUCE_OP(l2, PB_NUMBER) {
    return unary(graph, PB_SQRT, sum_square_of(graph, to_float(graph, x), axes));
}

REDUCE_OP(log_sum, PB_NUMBER) {
    return unary(graph, PB_LOG, reduce(graph, PB_ADD, to_float(graph, x), axes));
}

/* What to subtract from terms whose greatest is `peak`. Equal infinities have no difference. */
static pb_value shift_for(pb_graph *graph, pb_value peak) {
    return masked(graph, less(graph, unary(graph, PB_ABS, peak), number(graph, peak, INFINITY)),
                  peak);
}

REDUCE_OP(log_sum_exp, PB_NUMBER) {
    x = to_float(graph, x);
    pb_value shift = shift_for(graph, reduce(graph, PB_MAX, x, axes));
    pb_value shifted = subtract(graph, x, pb_place(graph, shift, shape_of(graph, x), ~axes));
    return add(graph, log_sum_of(graph, unary(graph, PB_EXP, shifted), axes), shift);
}

/* ---- Positions of extremes ---- */

pb_value pb_extreme_position(pb_graph *graph, pb_scalar_op extreme, pb_value x, int32_t axis,
                             bool last) {
    pb_index size = extent_of(graph, x, axis);
    pb_value is_extreme = equal(graph, x, reduce_across(graph, extreme, x, axis_bit(axis)));
    if (pb_type_is(type_of(graph, x), PB_FLOAT)) {
        is_extreme = either(graph, is_extreme, is_nan(graph, x));
    }
    pb_value outside = pb_size_value(graph, last ? fixed(graph, -1) : size, PB_I64);
    pb_value found = choose(graph, is_extreme, positions(graph, shape_of(graph, x), axis), outside);
    return reduce(graph, last ? PB_MAX : PB_MIN, found, axis_bit(axis));
}

static pb_value arg_extreme(pb_graph *graph, const pb_call *call, pb_scalar_op extreme) {
    pb_value x = pb_call_input(call, 0, PB_NUMBER);
    int32_t axis = pb_call_axis(call, rank_of(graph, x));
    PB_REQUIRE(graph, !is_fixed_at(graph, extent_of(graph, x, axis), 0),
               "axis %d of %s is empty, and so has no extreme element", axis,
               pb_value_format(graph, x));
    bool last = pb_call_flag(call, "select_last_index");
    pb_value places = pb_extreme_position(graph, extreme, x, axis, last);
    pb_index has_rows = pb_index_min(graph->indices, size_of(graph, places), fixed(graph, 1));
    pb_assume(graph, pb_index_sub(graph->indices, extent_of(graph, x, axis), has_rows),
              "the axis is empty, and so has no extreme element");
    return kept_if_asked(call, places, axis_bit(axis));
}

FAMILY_OP(arg_max, arg_extreme, PB_MAX)
FAMILY_OP(arg_min, arg_extreme, PB_MIN)

OP(hardmax) {
    pb_value x = pb_call_input(call, 0, PB_FLOAT);
    pb_tuple shape = shape_of(graph, x);
    int32_t axis = pb_call_axis(call, shape.rank);
    pb_value best = pb_extreme_position(graph, PB_MAX, x, axis, false);
    pb_value is_best =
        equal(graph, pb_place(graph, best, shape, ~axis_bit(axis)), positions(graph, shape, axis));
    return cast_like(graph, is_best, x);
}

/* ---- Scans and sorting ---- */

static pb_value running(pb_graph *graph, const pb_call *call, pb_scalar_op combiner) {
    pb_value x = pb_call_input(call, 0, PB_NUMBER);
    int32_t axis = pb_resolve_axis(graph, pb_call_known_integer(call, 1), rank_of(graph, x));
    bool reverse = pb_call_flag(call, "reverse");
    x = reverse ? pb_flip(graph, x, axis) : x;
    if (pb_call_flag(call, "exclusive")) {
        pb_bits nothing = combiner == PB_ADD ? 0 : pb_scalar_identity(combiner, type_of(graph, x));
        x = pb_neighbours(graph, x, axis, -1, nothing);
    }
    pb_value y = pb_node_scan(graph, combiner, x, axis);
    return reverse ? pb_flip(graph, y, axis) : y;
}

FAMILY_OP(cum_sum, running, PB_ADD)
FAMILY_OP(cum_prod, running, PB_MUL)
FAMILY_OP(cum_max, running, PB_MAX)
FAMILY_OP(cum_min, running, PB_MIN)

/* Each level of a running log-sum-exp costs this many exponentials an element, and two launches. */
enum {
    SCAN_RADIX = 8
};

/* The sum is 0 only where every term is -inf, whose gradients must stay numbers. */
static pb_value unshifted_log(pb_graph *graph, pb_value sum, pb_value peak) {
    sum = choose(graph, is_zero(graph, sum), number(graph, sum, 1), sum);
    return add(graph, peak, unary(graph, PB_LOG, sum));
}

pb_value pb_log_add_exp(pb_graph *graph, const pb_value *terms, int32_t count) {
    pb_value peak = terms[0];
    for (int32_t i = 1; i < count; i++) {
        peak = maximum(graph, peak, terms[i]);
    }
    peak = pb_without_gradient(graph, peak);
    pb_value sum = PB_NONE;
    for (int32_t i = 0; i < count; i++) {
        pb_value weight = unary(graph, PB_EXP, subtract(graph, terms[i], shift_for(graph, peak)));
        sum = sum ? add(graph, sum, weight) : weight;
    }
    return unshifted_log(graph, sum, peak);
}

/* The log-sum-exp of each block of SCAN_RADIX along the axis. */
static pb_value block_totals(pb_graph *graph, pb_value x, int32_t axis) {
    pb_index_pool *pool = graph->indices;
    pb_index count = pb_index_ceiling_div(pool, extent_of(graph, x, axis), SCAN_RADIX);
    pb_tuple shape =
        spliced(graph, shape_of(graph, x), axis, axis + 1, TUPLE(count, fixed(graph, SCAN_RADIX)));
    pb_tuple at = coordinates(graph, shape);
    pb_index position =
        pb_index_add(pool, pb_index_times(pool, at.at[axis], SCAN_RADIX), at.at[axis + 1]);
    pb_value blocks =
        pb_padded_view(graph, x, shape, spliced(graph, at, axis, axis + 2, TUPLE(position)),
                       pb_bits_from_real(type_of(graph, x), -INFINITY));
    uint32_t within = axis_bit(axis + 1);
    pb_value peak = pb_without_gradient(graph, reduce(graph, PB_MAX, blocks, within));
    pb_value shifted =
        subtract(graph, blocks, pb_place(graph, shift_for(graph, peak), shape, ~within));
    return unshifted_log(graph, reduce(graph, PB_ADD, unary(graph, PB_EXP, shifted), within), peak);
}

/* x at `position` of the axis, for each point of `shape`, or -inf beyond its ends. */
static pb_value logarithm_at(pb_graph *graph, pb_value x, pb_tuple shape, int32_t axis,
                             pb_index position) {
    return pb_padded_view(graph, x, shape, replaced(coordinates(graph, shape), axis, position),
                          pb_bits_from_real(type_of(graph, x), -INFINITY));
}

/* Each round doubles the span that every element covers. That is more work than blocks are, but its
 * kernels are quick to compile, which matters where a short axis has a huge bound. */
static pb_value scan_by_doubling(pb_graph *graph, pb_value x, int32_t axis, int64_t longest) {
    pb_bits nothing = pb_bits_from_real(type_of(graph, x), -INFINITY);
    for (uint64_t covered = 1; covered < (uint64_t)longest; covered *= 2) {
        pb_value terms[] = {x, pb_neighbours(graph, x, axis, -(int64_t)covered, nothing)};
        x = pb_log_add_exp(graph, terms, 2);
    }
    return x;
}

/* No one shift keeps every prefix in range, so this is a scan of its own. Each result sums its own
 * block as far as itself, and the blocks before that, whose totals are scanned in the same way.
 * `longest` is a bound on the size of the axis. */
static pb_value running_log_sum_exp(pb_graph *graph, pb_value x, int32_t axis, int64_t longest) {
    pb_index_pool *pool = graph->indices;
    pb_tuple shape = shape_of(graph, x);
    if (longest > SCAN_RADIX && pb_index_typical(pool, shape.at[axis]) <= SCAN_RADIX) {
        return scan_by_doubling(graph, x, axis, longest);
    }
    pb_index position = coordinates(graph, shape).at[axis];
    pb_index block = pb_index_div(pool, position, fixed(graph, SCAN_RADIX));
    pb_value place =
        cast(graph, indexed(graph, shape, pb_index_mod(pool, position, fixed(graph, SCAN_RADIX))),
             PB_I32);
    pb_value terms[SCAN_RADIX + 1] = {0};
    int32_t count = (int32_t)pb_smaller(longest, SCAN_RADIX);
    if (longest > SCAN_RADIX) {
        pb_value totals = running_log_sum_exp(graph, block_totals(graph, x, axis), axis,
                                              (longest - 1) / SCAN_RADIX + 1);
        terms[SCAN_RADIX] =
            logarithm_at(graph, totals, shape, axis, pb_index_plus(pool, block, -1));
    }
    for (int32_t i = 0; i < count; i++) {
        pb_index member = pb_index_plus(pool, pb_index_times(pool, block, SCAN_RADIX), i);
        terms[i] = choose(graph, at_most(graph, number(graph, place, i), place),
                          logarithm_at(graph, x, shape, axis, member), number(graph, x, -INFINITY));
    }
    return pb_log_add_exp(graph, terms, count + (longest > SCAN_RADIX));
}

FLOAT_OP(log_cum_sum_exp) {
    int32_t axis = pb_call_axis(call, rank_of(graph, x));
    int64_t longest = pb_index_at(graph->indices, extent_of(graph, x, axis))->high;
    return longest > 1 ? running_log_sum_exp(graph, x, axis, longest) : x;
}

OP(top_k) {
    pb_value x = pb_call_input(call, 0, PB_NUMBER);
    int32_t axis = pb_call_axis(call, rank_of(graph, x));
    pb_index size = extent_of(graph, x, axis);
    pb_index k = pb_call_known_scalar(call, 1);
    const char *message = pb_format(graph->arena, "k must be from 0 to %s, but is %s",
                                    index_text(graph, size), index_text(graph, k));
    k = pb_nonnegative_size(graph, k, message);
    pb_nonnegative_size(graph, pb_index_sub(graph->indices, size, k), message);

    bool largest = pb_call_flag(call, "largest");
    pb_value indices = pb_node_sort_window(graph, x, axis, largest, fixed(graph, 0), k);
    pb_call_give(call, 1, indices);
    return pb_take_along(graph, x, indices, axis);
}
