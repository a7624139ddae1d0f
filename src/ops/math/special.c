/* Special functions: the error function's relatives. As in functions.c, each is a formula on the
 * widened input. */
#include <math.h>

#include "ops/call.h"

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

FLOAT_OP(erfc) {
    pb_value tail = upper_tail(graph, unary(graph, PB_ABS, x));
    return choose(graph, is_negative(graph, x), subtract(graph, number(graph, x, 2), tail), tail);
}

/* Winitzki's closed form, which is within 0.2%, and then Halley's method. */
FLOAT_OP(erf_inv) {
    const double a = 0.147;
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
    return with_sign_of(graph, y, x);
}
