/* Bessel's functions of orders 0 and 1, and Airy's. Near 0 each is its power series. Further out it
 * is a wave or an exponential, times a fitted function of 1 / x. */
#include <math.h>

#include "ops/math/series.h"

enum {
    MOST_TERMS = 32
};

static const double euler_gamma = 0.57721566490153286;

/* A function's argument, as each of its two formulas gets it. */
typedef struct regions {
    double border;
    pb_value is_near;
    pb_value near, far;
} regions;

/* `fit` is the far formula's, and so says where that starts. */
static regions regions_of(pb_graph *graph, pb_value x, const pb_fit *fit) {
    double border = 1 / fit->high;
    pb_value is_near = is_under(graph, x, border);
    return (regions){border, is_near, only_if(graph, is_near, x, border),
                     unless(graph, is_near, border, x)};
}

static int32_t order_of(const pb_call *call) {
    int64_t order = pb_call_integer(call, "order");
    PB_REQUIRE(call->graph, order == 0 || order == 1, "the order of %s must be 0 or 1",
               call->op->name);
    return (int32_t)order;
}

/* ---- Near 0. `sign` is 1 for the modified functions, and else -1. ---- */

/* (x / 2)^order times the sum of (sign x^2 / 4)^k / (k! (k + order)!). With `is_weighted`, each
 * term is times the mean of digamma(k + 1) and digamma(k + order + 1). */
static pb_value power_series(pb_graph *graph, regions x, int32_t order, double sign,
                             bool is_weighted) {
    double coefficients[MOST_TERMS] = {0};
    double term = 1;
    double digamma = -euler_gamma;
    for (int32_t k = 0; fabs(term) * pow(x.border, 2 * k) > pb_negligible_term(graph, x.near);
         k++) {
        coefficients[k] = term * (is_weighted ? digamma + order * 0.5 / (k + 1) : 1);
        term *= sign / (4 * (k + 1) * (k + 1 + order));
        digamma += 1.0 / (k + 1);
    }
    pb_value sum = pb_polynomial_at(graph, coefficients, MOST_TERMS, square(graph, x.near));
    return order == 0 ? sum : multiply(graph, times(graph, x.near, 0.5), sum);
}

/* Y times pi / 2; or K, negated at order 0. */
static pb_value second_kind(pb_graph *graph, regions x, int32_t order, double sign) {
    pb_value logarithm = plus(graph, unary(graph, PB_LOG, x.near), -M_LN2);
    pb_value y =
        subtract(graph, multiply(graph, logarithm, power_series(graph, x, order, sign, false)),
                 power_series(graph, x, order, sign, true));
    pb_value pole = divide(graph, number(graph, y, sign), x.near);
    return order == 0 ? y
                      : unless(graph, is_zero(graph, x.near), sign * INFINITY, add(graph, y, pole));
}

/* ---- Further out ---- */

static pb_value envelope(pb_graph *graph, const pb_fit *fit, pb_value x) {
    return divide(graph, pb_fit_at(graph, fit, reciprocal(graph, x)), unary(graph, PB_SQRT, x));
}

/* One part of exp(i x) times a pair of fits. */
static pb_value wave(pb_graph *graph, const pb_fit *pair, pb_value x, bool is_imaginary) {
    pb_value small = reciprocal(graph, x);
    pb_value with_cosine =
        multiply(graph, pb_fit_at(graph, &pair[is_imaginary], small), unary(graph, PB_COS, x));
    pb_value with_sine =
        multiply(graph, pb_fit_at(graph, &pair[!is_imaginary], small), unary(graph, PB_SIN, x));
    pb_value y = (is_imaginary ? add : subtract)(graph, with_cosine, with_sine);
    return unless(graph, is_exactly(graph, x, INFINITY), 0, y);
}

static pb_value oscillation(pb_graph *graph, int32_t order, pb_value x, bool is_second_kind) {
    return divide(graph, wave(graph, pb_fit_hankel[order], x, is_second_kind),
                  unary(graph, PB_SQRT, x));
}

static pb_value decayed(pb_graph *graph, pb_value y, pb_value x) {
    return multiply(graph, y, unary(graph, PB_EXP, unary(graph, PB_NEG, x)));
}

FLOAT_OP(bessel_j) {
    int32_t order = order_of(call);
    regions size = regions_of(graph, with_sign_of(graph, x, x), pb_fit_hankel[order]);
    pb_value y = choose(graph, size.is_near, power_series(graph, size, order, -1, false),
                        oscillation(graph, order, size.far, false));
    return order == 0 ? y : with_sign_of(graph, y, x);
}

FLOAT_OP(bessel_y) {
    int32_t order = order_of(call);
    regions at = regions_of(graph, x, pb_fit_hankel[order]);
    return choose(graph, at.is_near, times(graph, second_kind(graph, at, order, -1), M_2_PI),
                  oscillation(graph, order, at.far, true));
}

FLOAT_OP(bessel_i) {
    int32_t order = order_of(call);
    /* Its kink at 0 gives the scaled function of order 0 no slope there. */
    pb_value magnitude = order == 0 ? unary(graph, PB_ABS, x) : with_sign_of(graph, x, x);
    regions size = regions_of(graph, magnitude, &pb_fit_bessel_i[order]);
    pb_value near = power_series(graph, size, order, 1, false);
    pb_value far = envelope(graph, &pb_fit_bessel_i[order], size.far);
    if (pb_call_flag(call, "scaled")) {
        near = decayed(graph, near, size.near);
    } else { /* in halves, since the result is finite a little further than exp(x) is */
        pb_value root = unary(graph, PB_EXP, times(graph, size.far, 0.5));
        far = unless(graph, is_zero(graph, far), INFINITY,
                     multiply(graph, multiply(graph, far, root), root));
    }
    pb_value y = choose(graph, size.is_near, near, far);
    return order == 0 ? y : with_sign_of(graph, y, x);
}

FLOAT_OP(bessel_k) {
    int32_t order = order_of(call);
    regions at = regions_of(graph, x, &pb_fit_bessel_k[order]);
    pb_value near = times(graph, second_kind(graph, at, order, 1), order == 0 ? -1 : 1);
    pb_value far = envelope(graph, &pb_fit_bessel_k[order], at.far);
    return pb_call_flag(call, "scaled")
               ? choose(graph, at.is_near, multiply(graph, near, unary(graph, PB_EXP, at.near)),
                        far)
               : choose(graph, at.is_near, near, decayed(graph, far, at.far));
}

/* Its equation y'' = x y gives each coefficient from the one three before. */
static pb_value airy_series(pb_graph *graph, pb_value x, double reach) {
    double coefficients[2 * MOST_TERMS] = {1 / (cbrt(9) * tgamma(2.0 / 3)),
                                           -1 / (cbrt(3) * tgamma(1.0 / 3))};
    for (int32_t k = 3; k < PB_COUNT(coefficients); k++) {
        double next = coefficients[k - 3] / (k * (k - 1));
        coefficients[k] = fabs(next) * pow(reach, k) > pb_negligible_term(graph, x) / 4 ? next : 0;
    }
    return pb_polynomial_at(graph, coefficients, PB_COUNT(coefficients), x);
}

FLOAT_OP(airy_ai) {
    const double left = -pow(1.5 / pb_fit_airy_wave->high, 2.0 / 3);
    const double right = pow(1.5 / pb_fit_airy_decay.high, 2.0 / 3);
    pb_value is_near =
        both(graph, less(graph, number(graph, x, left), x), is_under(graph, x, right));
    pb_value size = unless(graph, is_near, -left, unary(graph, PB_ABS, x));
    pb_value root = unary(graph, PB_SQRT, size);
    pb_value phase = multiply(graph, times(graph, size, 2.0 / 3), root);
    pb_value decay =
        decayed(graph, pb_fit_at(graph, &pb_fit_airy_decay, reciprocal(graph, phase)), phase);
    pb_value far =
        choose(graph, is_negative(graph, x), wave(graph, pb_fit_airy_wave, phase, false), decay);
    return choose(graph, is_near, airy_series(graph, masked(graph, is_near, x), -left),
                  divide(graph, far, unary(graph, PB_SQRT, root)));
}
