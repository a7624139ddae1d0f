/* The gamma function's logarithm and its derivatives, and Hurwitz's zeta function. */
#include <math.h>

#include "ops/math/series.h"

/* Below this an argument is moved to between 1 and 3. From it on, Stirling's formula holds. */
static const double far_out = 3;
static const double half_log_of_two_pi = 0.91893853320467274;

/* pi times x's distance from the nearest integer, which is exact before it is multiplied. */
static pb_value reduced_angle(pb_graph *graph, pb_value x) {
    return times(graph, subtract(graph, x, unary(graph, PB_ROUND, x)), M_PI);
}

static pb_value is_whole(pb_graph *graph, pb_value x) {
    return equal(graph, x, unary(graph, PB_ROUND, x));
}

/* ---- lgamma ---- */

/* lgamma(1 + t), for t up to 2. Its roots are factors, so that it is accurate near them. */
static pb_value near_log_gamma(pb_graph *graph, pb_value t) {
    return multiply(graph, multiply(graph, t, plus(graph, t, -1)),
                    pb_fit_at(graph, &pb_fit_near_log_gamma, t));
}

/* lgamma(x) less Stirling's formula, for x from 2 up. */
static pb_value stirling_error(pb_graph *graph, pb_value x) {
    pb_value small = reciprocal(graph, x);
    return multiply(graph, small, pb_fit_at(graph, &pb_fit_stirling_error, small));
}

FLOAT_OP(lgamma) {
    pb_value reflects = is_negative(graph, x);
    pb_value y = choose(graph, reflects, one_minus(graph, x), x);
    pb_value logarithm = unary(graph, PB_LOG, y);
    pb_value is_near = is_under(graph, y, far_out);
    pb_value steps_up = is_under(graph, y, 1);
    pb_value t = choose(graph, steps_up, y, plus(graph, y, -1));
    pb_value near = subtract(graph, near_log_gamma(graph, masked(graph, is_near, t)),
                             masked(graph, steps_up, logarithm));
    pb_value large = unless(graph, is_near, far_out, y);
    pb_value far = add(graph, multiply(graph, plus(graph, large, -0.5), plus(graph, logarithm, -1)),
                       plus(graph, stirling_error(graph, large), half_log_of_two_pi - 0.5));
    pb_value value = choose(graph, is_near, near, far);

    pb_value sine = unary(graph, PB_SIN, reduced_angle(graph, only_if(graph, reflects, x, 0.5)));
    pb_value of_sine = unary(graph, PB_LOG, times(graph, unary(graph, PB_ABS, sine), M_1_PI));
    pb_value reflected = unless(graph, is_whole(graph, x), INFINITY,
                                unary(graph, PB_NEG, add(graph, of_sine, value)));
    return choose(graph, reflects, reflected, value);
}

pb_value pb_exp_remainder(pb_graph *graph, pb_value w, pb_value otherwise) {
    double series[13] = {0}; /* as far as f64 needs, up to a quarter */
    for (int32_t k = 2; k < PB_COUNT(series); k++) {
        series[k] = 1 / tgamma(k + 1);
    }
    pb_value is_small = is_under(graph, unary(graph, PB_ABS, w), 0.25);
    return choose(graph, is_small,
                  pb_polynomial_at(graph, series, PB_COUNT(series), masked(graph, is_small, w)),
                  otherwise);
}

/* By Stirling's formula it is -a (exp(w) - 1 - w) - log(2 pi a) / 2, where w = log(x / a). */
pb_value pb_log_poisson_term(pb_graph *graph, pb_value a, pb_value x) {
    pb_value is_small = is_under(graph, a, 2);
    pb_value direct = subtract(graph, multiply(graph, a, unary(graph, PB_LOG, x)), x);
    direct = subtract(graph, direct, near_log_gamma(graph, masked(graph, is_small, a)));

    a = unless(graph, is_small, 2, a);
    pb_value excess = divide(graph, subtract(graph, x, a), a);
    pb_value w = choose(graph, is_under(graph, excess, -0.5),
                        unary(graph, PB_LOG, divide(graph, x, a)), unary(graph, PB_LOG1P, excess));
    pb_value deviance = multiply(graph, a, pb_exp_remainder(graph, w, subtract(graph, excess, w)));
    pb_value spread = plus(graph, times(graph, unary(graph, PB_LOG, a), 0.5), half_log_of_two_pi);
    pb_value total = add(graph, deviance, add(graph, spread, stirling_error(graph, a)));
    return choose(graph, is_small, direct, unary(graph, PB_NEG, total));
}

/* ---- digamma ---- */

FLOAT_OP(digamma) {
    /* Its positive root, in two parts, of which f32 holds the first exactly. */
    const double root = 0x1.762d86p0;
    const double root_rest = 1.2438149938918909e-08;
    pb_value reflects = is_negative(graph, x);
    pb_value y = choose(graph, reflects, one_minus(graph, x), x);
    pb_value is_near = is_under(graph, y, far_out);
    pb_value steps_up = is_under(graph, y, 1);
    pb_value t = only_if(graph, is_near, choose(graph, steps_up, plus(graph, y, 1), y), 1);
    pb_value near = multiply(graph, plus(graph, plus(graph, t, -root), -root_rest),
                             pb_fit_at(graph, &pb_fit_near_digamma, t));
    pb_value small = reciprocal(graph, y);
    near = subtract(graph, near, masked(graph, steps_up, small));
    small = unless(graph, is_near, 0, small);
    pb_value far = subtract(graph, unary(graph, PB_LOG, y),
                            multiply(graph, small, pb_fit_at(graph, &pb_fit_far_digamma, small)));
    pb_value value = choose(graph, is_near, near, far);

    pb_value tangent =
        unary(graph, PB_TAN, reduced_angle(graph, only_if(graph, reflects, x, 0.25)));
    pb_value reflected = subtract(graph, value, divide(graph, number(graph, x, M_PI), tangent));
    return choose(graph, reflects, unless(graph, is_whole(graph, x), NAN, reflected), value);
}

/* ---- zeta ---- */

/* For a positive q: the first terms, and Euler and Maclaurin's formula for the rest. */
static pb_value sum_of_powers(pb_graph *graph, pb_value s, pb_value q) {
    static const double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                       5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
    bool is_wide = type_of(graph, q) == PB_F64;
    int32_t count = is_wide ? 10 : 5;
    pb_value k = positions(graph, joined(graph, TUPLE(fixed(graph, count)), shape_of(graph, q)), 0);
    pb_value terms = power(graph, add(graph, q, cast_like(graph, k, q)), unary(graph, PB_NEG, s));

    pb_value end = plus(graph, q, count);
    pb_value small = reciprocal(graph, end);
    pb_value series = number(graph, q, 0);
    for (int32_t i = is_wide ? PB_COUNT(bernoulli) : count; i > 0; i--) {
        pb_value rising = multiply(graph, plus(graph, s, 2 * i - 1), plus(graph, s, 2 * i));
        series = plus(graph, multiply(graph, series, multiply(graph, rising, square(graph, small))),
                      bernoulli[i - 1] / tgamma(2 * i + 1));
    }
    series = multiply(graph, small,
                      plus(graph, multiply(graph, multiply(graph, s, small), series), 0.5));
    series = add(graph, series, reciprocal(graph, plus(graph, s, -1)));
    pb_value scale = power(graph, end, one_minus(graph, s));
    return add(graph, reduce(graph, PB_ADD, terms, axis_bit(0)),
               unless(graph, is_zero(graph, scale), 0, multiply(graph, scale, series)));
}

static pb_value is_even(pb_graph *graph, pb_value x) {
    return is_whole(graph, times(graph, x, 0.5));
}

/* For a negative q and a whole s, the negative terms are the difference of two other such sums. */
static pb_value hurwitz(pb_graph *graph, pb_value s, pb_value q) {
    q = pb_stretch(graph, q, pb_common_shape(graph, shape_of(graph, s), shape_of(graph, q)));
    pb_value reflects = is_negative(graph, q);
    const pb_value starts[] = {
        choose(graph, reflects, subtract(graph, q, unary(graph, PB_FLOOR, q)), q),
        only_if(graph, reflects, subtract(graph, unary(graph, PB_CEIL, q), q), 1),
        only_if(graph, reflects, one_minus(graph, q), 1),
    };
    pb_value all = sum_of_powers(graph, s, pb_stack(graph, starts, PB_COUNT(starts), 0));
    pb_value sums[PB_COUNT(starts)];
    for (int32_t i = 0; i < PB_COUNT(starts); i++) {
        sums[i] = pb_pick(graph, all, 0, fixed(graph, i));
    }
    pb_value even = is_even(graph, s);
    pb_value reflected = subtract(graph, sums[0], negated_if(graph, even, sums[1]));
    reflected = add(graph, reflected, negated_if(graph, even, sums[2]));
    pb_value y =
        choose(graph, reflects, only_if(graph, is_whole(graph, s), reflected, NAN), sums[0]);
    pb_value is_pole = both(graph, at_most(graph, q, number(graph, q, 0)), is_whole(graph, q));
    y = unless(graph, either(graph, is_pole, is_exactly(graph, s, 1)), INFINITY, y);
    return unless(graph, is_under(graph, s, 1), NAN, y);
}

FLOAT_OP(zeta) {
    return hurwitz(graph, x, widen(graph, pb_call_input(call, 1, LIKE(0))));
}

/* It is n! zeta(n + 1, x), negated for an even n. */
OP(polygamma) {
    pb_value given = pb_call_input(call, 1, PB_FLOAT);
    pb_value x = widen(graph, given);
    pb_value n = pb_without_gradient(graph, cast_like(graph, pb_call_input(call, 0, PB_NUMBER), x));
    pb_value s = plus(graph, unless(graph, is_zero(graph, n), 1, n), 1);
    pb_value logarithm = lgamma_of(graph, call, cast(graph, s, PB_F64));
    pb_value factorial =
        cast_like(graph, unary(graph, PB_ROUND, unary(graph, PB_EXP, logarithm)), x);
    pb_value y =
        multiply(graph, negated_if(graph, is_even(graph, n), factorial), hurwitz(graph, s, x));
    y = choose(graph, is_zero(graph, n), digamma_of(graph, call, x), y);
    return cast_like(graph, only_if(graph, is_whole(graph, n), y, NAN), given);
}
