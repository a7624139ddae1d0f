/* What the special functions are written in.
 *
 * A function has a formula for each part of its domain, and computes them all. Each gets a harmless
 * argument where it is not chosen, so that it sends no NaN into a gradient. */
#ifndef PB_OPS_MATH_SERIES_H
#define PB_OPS_MATH_SERIES_H

#include "ops/call.h"
#include "ops/math/fits.h"

/* The coefficients start with the constant one. */
pb_value pb_polynomial_at(pb_graph *graph, const double *coefficients, int32_t count, pb_value x);

/* With only the terms that x's type can show. */
pb_value pb_fit_at(pb_graph *graph, const pb_fit *fit, pb_value x);

/* Of a sum that is about 1: the size of a term that no longer changes it. */
double pb_negligible_term(const pb_graph *graph, pb_value like);

static inline pb_value is_under(pb_graph *graph, pb_value x, double limit) {
    return less(graph, x, number(graph, x, limit));
}

static inline pb_value is_exactly(pb_graph *graph, pb_value x, double value) {
    return equal(graph, x, number(graph, x, value));
}

/* x, but `value` where the condition holds; and the same where it does not. */
static inline pb_value unless(pb_graph *graph, pb_value condition, double value, pb_value x) {
    return choose(graph, condition, number(graph, x, value), x);
}

static inline pb_value only_if(pb_graph *graph, pb_value condition, pb_value x, double value) {
    return choose(graph, condition, x, number(graph, x, value));
}

static inline pb_value negated_if(pb_graph *graph, pb_value condition, pb_value x) {
    return choose(graph, condition, unary(graph, PB_NEG, x), x);
}

/* ---- From gamma.c ---- */

/* log(x^a exp(-x) / gamma(a + 1)), of positive numbers, without the cancellation of its terms. */
pb_value pb_log_poisson_term(pb_graph *graph, pb_value a, pb_value x);

/* exp(w) - 1 - w, given a way to compute it where |w| is not small. */
pb_value pb_exp_remainder(pb_graph *graph, pb_value w, pb_value otherwise);

#endif
