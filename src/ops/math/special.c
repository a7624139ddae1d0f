/* Functions that ONNX lacks and the frameworks have. As in functions.c, each is a formula on the
 * widened input. */
#include <math.h>

#include "graph/known_values.h"
#include "ops/call.h"

static pb_value with_sign_of(pb_graph *graph, pb_value size, pb_value x) {
    return choose(graph, is_negative(graph, x), unary(graph, PB_NEG, size), size);
}

/* Unlike is_negative, this holds for -0. */
static pb_value has_sign_bit(pb_graph *graph, pb_value x) {
    return is_negative(graph,
                       pb_node_bitcast(graph, x, type_of(graph, x) == PB_F64 ? PB_I64 : PB_I32));
}

pb_value pb_op_trunc(const pb_call *call) {
    pb_graph *graph = call->graph;
    pb_value x = pb_call_input(call, 0, PB_FLOAT);
    return choose(graph, is_negative(graph, x), unary(graph, PB_CEIL, x),
                  unary(graph, PB_FLOOR, x));
}

static const pb_index *known_size(pb_graph *graph, pb_value x) {
    return type_of(graph, x) == PB_I64 && rank_of(graph, x) == 0 ? pb_known_indices(graph, x)
                                                                 : NULL;
}

/* A quotient of sizes stays known, whatever the dividend's sign. */
pb_value pb_op_floor_div(const pb_call *call) {
    pb_graph *graph = call->graph;
    pb_value a = widen(graph, pb_call_input(call, 0, PB_NUMBER));
    pb_value b = widen(graph, pb_call_input_like(call, 1, 0));
    const pb_index *sizes[] = {known_size(graph, a), known_size(graph, b)};
    if (sizes[0] && sizes[1] && pb_index_at(graph->indices, *sizes[1])->low > 0) {
        return pb_size_value(graph, pb_index_div(graph->indices, *sizes[0], *sizes[1]), PB_I64);
    }
    /* The truncated quotient is corrected, since a less its floored remainder may overflow. */
    pb_value remainder = pb_elementwise(graph, PB_REM, a, b, PB_NONE);
    pb_value excess =
        cast_like(graph, unequal(graph, remainder, pb_floored_remainder(graph, a, b)), a);
    if (!pb_type_is(type_of(graph, a), PB_FLOAT)) {
        return subtract(graph, divide(graph, a, b), excess);
    }
    /* floor(a / b) is one too many where the quotient rounds up to an integer. */
    pb_value whole = unary(graph, PB_ROUND, divide(graph, subtract(graph, a, remainder), b));
    pb_value y =
        choose(graph, is_zero(graph, b), divide(graph, a, b), subtract(graph, whole, excess));
    return cast_like(graph, y, call->inputs[0]);
}

pb_value pb_op_atan2(const pb_call *call) {
    pb_graph *graph = call->graph;
    pb_value y = widen(graph, pb_call_input(call, 0, PB_FLOAT));
    pb_value x = widen(graph, pb_call_input_like(call, 1, 0));
    pb_value height = unary(graph, PB_ABS, y);
    pb_value width = unary(graph, PB_ABS, x);
    /* Two zeros, and two infinities, have no quotient. */
    pb_value slope = choose(graph, equal(graph, height, width),
                            cast_like(graph, unequal(graph, height, number(graph, y, 0)), y),
                            divide(graph, height, width));
    pb_value acute = unary(graph, PB_ATAN, slope);
    pb_value angle = choose(graph, has_sign_bit(graph, x),
                            subtract(graph, number(graph, x, M_PI), acute), acute);
    return cast_like(graph,
                     choose(graph, has_sign_bit(graph, y), unary(graph, PB_NEG, angle), angle),
                     call->inputs[0]);
}

/* ---- The error function's relatives ---- */

/* For x >= 0. Where 1 - erf(x) would cancel, it is the even part of Laplace's continued fraction:
 * exp(-x^2) x / sqrt(pi) / (x^2 + 1/2 - (1 * 1/2) / (x^2 + 5/2 - (2 * 3/2) / (x^2 + 9/2 - ...))).
 * That is summed as one quotient of polynomials in 1 / x^2, with positive coefficients. */
static pb_value upper_tail(pb_graph *graph, pb_value x) {
    enum {
        MOST_LEVELS = 32
    };
    bool is_wide = type_of(graph, x) == PB_F64;
    const int32_t levels = is_wide ? MOST_LEVELS : 8;
    const double start = is_wide ? 2 : 1.5;
    double older[2][MOST_LEVELS + 1] = {{0}, {1}}; /* a numerator and a denominator */
    double newer[2][MOST_LEVELS + 1] = {{1}, {1, 0.5}};
    for (int32_t level = 1; level < levels; level++) {
        for (int32_t side = 0; side < 2; side++) {
            for (int32_t k = level + 1; k >= 0; k--) {
                double next = newer[side][k] +
                              (k > 0 ? (2 * level + 0.5) * newer[side][k - 1] : 0) -
                              (k > 1 ? level * (level - 0.5) * older[side][k - 2] : 0);
                older[side][k] = newer[side][k];
                newer[side][k] = next;
            }
        }
    }
    pb_value inverse = reciprocal(graph, x);
    pb_value sums[2];
    for (int32_t side = 0; side < 2; side++) {
        sums[side] = number(graph, x, newer[side][levels - 1 + side]);
        for (int32_t k = levels - 2 + side; k >= 0; k--) {
            sums[side] =
                plus(graph, multiply(graph, sums[side], square(graph, inverse)), newer[side][k]);
        }
    }
    pb_value bell = unary(graph, PB_EXP, unary(graph, PB_NEG, square(graph, x)));
    pb_value far = multiply(graph, times(graph, multiply(graph, bell, inverse), M_2_SQRTPI / 2),
                            divide(graph, sums[0], sums[1]));
    return choose(graph, less(graph, number(graph, x, start), x), far,
                  one_minus(graph, unary(graph, PB_ERF, x)));
}

pb_value pb_op_erfc(const pb_call *call) {
    pb_graph *graph = call->graph;
    pb_value x = widen(graph, pb_call_input(call, 0, PB_FLOAT));
    pb_value tail = upper_tail(graph, unary(graph, PB_ABS, x));
    pb_value y =
        choose(graph, is_negative(graph, x), subtract(graph, number(graph, x, 2), tail), tail);
    return cast_like(graph, y, call->inputs[0]);
}

/* Winitzki's closed form, which is within 0.2%, and then Halley's method. */
pb_value pb_op_erf_inv(const pb_call *call) {
    const double a = 0.147;
    pb_graph *graph = call->graph;
    pb_value x = widen(graph, pb_call_input(call, 0, PB_FLOAT));
    pb_value size = unary(graph, PB_ABS, x);
    pb_value logarithm = unary(graph, PB_LOG1P, unary(graph, PB_NEG, square(graph, x)));
    pb_value middle = plus(graph, times(graph, logarithm, 0.5), M_2_PI / a);
    pb_value excess = times(graph, logarithm, -1 / a);
    pb_value root = unary(graph, PB_SQRT, add(graph, square(graph, middle), excess));
    pb_value y = unary(graph, PB_SQRT, divide(graph, excess, add(graph, root, middle)));
    for (int32_t step = type_of(graph, x) == PB_F64 ? 3 : 2; step > 0; step--) {
        pb_value miss = choose(graph, less(graph, size, number(graph, x, 0.5)),
                               subtract(graph, unary(graph, PB_ERF, y), size),
                               subtract(graph, one_minus(graph, size), upper_tail(graph, y)));
        pb_value slope =
            times(graph, unary(graph, PB_EXP, unary(graph, PB_NEG, square(graph, y))), M_2_SQRTPI);
        y = subtract(graph, y, divide(graph, miss, add(graph, slope, multiply(graph, y, miss))));
    }
    y = choose(graph, equal(graph, size, number(graph, x, 1)), number(graph, x, INFINITY), y);
    return cast_like(graph, with_sign_of(graph, y, x), call->inputs[0]);
}
