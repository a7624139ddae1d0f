/* The regularised incomplete gamma and beta functions, in f64 whatever their type.
 *
 * The smaller tail is a leading term times the integral of exp(-decay(u)) over all u > 0, where u
 * is the logarithm of the distance from x. Gauss and Legendre's rule takes that integral as far as
 * the integrand matters. Unlike a series or a continued fraction, this has the same cost for all
 * parameters. So it is one reduction with no loop, and the ordinary rules differentiate it. */
#include <math.h>

#include "ops/math/series.h"

typedef struct quadrature {
    int32_t count;
    double depth; /* the decay at which the integral is cut off */
} quadrature;

static quadrature quadrature_for(const pb_call *call) {
    return type_of(call->graph, call->inputs[0]) == PB_F64 ? (quadrature){64, 40}
                                                           : (quadrature){32, 20};
}

/* Each is [count, ...]. */
typedef struct samples {
    pb_value places, weights;
} samples;

/* The rule's nodes are the roots of Legendre's polynomial, which Newton's method finds. */
static samples sample_up_to(pb_graph *graph, int32_t count, pb_value end) {
    enum {
        NEWTON_STEPS = 6
    };
    double *table = PB_NEW(graph->arena, double, 2 * (size_t)count);
    for (int32_t i = 0; i < count; i++) {
        double t = cos(M_PI * (i + 0.75) / (count + 0.5));
        double slope = 0;
        for (int32_t step = 0; step < NEWTON_STEPS; step++) {
            double value = 1;
            double before = 0;
            for (int32_t n = 0; n < count; n++) {
                double next = ((2 * n + 1) * t * value - n * before) / (n + 1);
                before = value;
                value = next;
            }
            slope = count * (before - t * value) / ((1 - t) * (1 + t));
            t -= value / slope;
        }
        table[i] = (1 - t) / 2;
        table[count + i] = 1 / ((1 - t) * (1 + t) * slope * slope);
    }
    pb_tuple shape = joined(graph, TUPLE(fixed(graph, count)), shape_of(graph, end));
    pb_value scaled[2];
    for (int32_t i = 0; i < 2; i++) {
        pb_value row =
            pb_node_literal(graph, PB_F64, &TUPLE(shape.at[0]), &table[(size_t)i * (size_t)count]);
        scaled[i] = multiply(graph, pb_place(graph, row, shape, axis_bit(0)),
                             pb_without_gradient(graph, end));
    }
    return (samples){scaled[0], scaled[1]};
}

/* The u at which slope u + curvature u^2 / 2 reaches `depth`. */
static pb_value parabola_reach(pb_graph *graph, pb_value slope, pb_value curvature, double depth) {
    pb_value root =
        unary(graph, PB_SQRT, add(graph, square(graph, slope), times(graph, curvature, 2 * depth)));
    return divide(graph, number(graph, slope, 2 * depth), add(graph, slope, root));
}

/* One step of Newton's method towards that depth. If the decay is convex, it ends beyond it. */
static pb_value newton_reach(pb_graph *graph, pb_value u, pb_value decay, pb_value slope,
                             double depth) {
    return subtract(graph, u, divide(graph, plus(graph, decay, -depth), slope));
}

static pb_value wide_input(const pb_call *call, int32_t position) {
    return cast(call->graph, pb_call_input(call, position, position == 0 ? PB_FLOAT : LIKE(0)),
                PB_F64);
}

static pb_value is_positive_and_finite(pb_graph *graph, pb_value x) {
    return both(graph, less(graph, number(graph, x, 0), x), is_under(graph, x, INFINITY));
}

/* ---- Gamma ---- */

/* With t = x exp(w): how far the logarithm of t^(x + excess) exp(-t) lies below its value at x. */
static pb_value gamma_decay(pb_graph *graph, pb_value excess, pb_value x, pb_value w) {
    pb_value remainder = pb_exp_remainder(graph, w, subtract(graph, unary(graph, PB_EXPM1, w), w));
    return subtract(graph, multiply(graph, x, remainder), multiply(graph, excess, w));
}

static pb_value gamma_reach(pb_graph *graph, pb_value excess, pb_value x, pb_value is_upper,
                            double depth) {
    pb_value u = parabola_reach(graph, unary(graph, PB_ABS, excess), x, depth);
    pb_value w = unary(graph, PB_NEG, u);
    pb_value slope = subtract(graph, excess, multiply(graph, x, unary(graph, PB_EXPM1, w)));
    pb_value below = newton_reach(graph, u, gamma_decay(graph, excess, x, w), slope, depth);
    /* Above x the decay is exponential, and each of these steps stays beyond the depth. */
    for (int32_t step = 0; step < 3; step++) {
        pb_value risen = plus(graph, multiply(graph, add(graph, x, excess), u), depth);
        u = unary(graph, PB_LOG1P, divide(graph, risen, x));
    }
    return choose(graph, is_upper, u, below);
}

/* With T = x^a exp(-x) / gamma(a + 1), the upper tail is T a times its integral. The lower one is
 * T, plus T x times the integral for a + 1, which decays quickly however small a is. */
OP(incomplete_gamma) {
    const double least_upper = 1e-5; /* the upper integral grows long as x goes to 0 */
    pb_value given_a = wide_input(call, 0);
    pb_value given_x = wide_input(call, 1);
    pb_value is_inside =
        both(graph, is_positive_and_finite(graph, given_a), is_positive_and_finite(graph, given_x));
    pb_value a = only_if(graph, is_inside, given_a, 1);
    pb_value x = only_if(graph, is_inside, given_x, 1);
    pb_value is_upper = less(graph, maximum(graph, a, number(graph, a, least_upper)), x);
    pb_value excess = subtract(graph, a, x);
    excess = choose(graph, is_upper, excess, plus(graph, excess, 1));

    quadrature rule = quadrature_for(call);
    samples at =
        sample_up_to(graph, rule.count, gamma_reach(graph, excess, x, is_upper, rule.depth));
    pb_value w = choose(graph, is_upper, at.places, unary(graph, PB_NEG, at.places));
    pb_value terms = unary(graph, PB_EXP, unary(graph, PB_NEG, gamma_decay(graph, excess, x, w)));
    terms = multiply(graph, terms, multiply(graph, at.weights, choose(graph, is_upper, a, x)));
    pb_value integral = reduce(graph, PB_ADD, terms, axis_bit(0));
    pb_value log_leading = pb_log_poisson_term(graph, a, x);
    pb_value leading = unary(graph, PB_EXP, log_leading);
    pb_value tail =
        multiply(graph, leading, choose(graph, is_upper, integral, plus(graph, integral, 1)));

    bool wants_upper = pb_call_flag(call, "upper");
    pb_value is_valid =
        both(graph, at_most(graph, number(graph, a, 0), minimum(graph, given_a, given_x)),
             either(graph, is_inside, unequal(graph, given_a, given_x)));
    if (pb_call_wants(call, 1)) {
        pb_value rate = subtract(graph, unary(graph, PB_LOG, x),
                                 PB_APPLY(graph, "digamma", NULL, plus(graph, a, 1)));
        pb_value moment = add(graph, reduce(graph, PB_ADD, multiply(graph, terms, w), axis_bit(0)),
                              masked(graph, is_upper, divide(graph, integral, a)));
        pb_value slope = add(graph, multiply(graph, tail, rate), multiply(graph, leading, moment));
        slope = times(graph, negated_if(graph, is_upper, slope), wants_upper ? -1 : 1);
        slope = only_if(graph, is_valid, masked(graph, is_inside, slope), NAN);
        pb_call_give(call, 1, cast_like(graph, slope, call->inputs[0]));
    }
    pb_value log_lower = add(graph, log_leading, unary(graph, PB_LOG1P, integral));
    pb_value y = wants_upper ? choose(graph, is_upper, tail,
                                      unary(graph, PB_NEG, unary(graph, PB_EXPM1, log_lower)))
                             : choose(graph, is_upper, one_minus(graph, tail), tail);
    pb_value limit = wants_upper ? less(graph, given_x, given_a) : less(graph, given_a, given_x);
    y = choose(graph, is_inside, y, cast_like(graph, limit, y));
    return cast_like(graph, only_if(graph, is_valid, y, NAN), call->inputs[0]);
}

/* ---- Beta ---- */

/* With t = x exp(-u): how far the logarithm of t^(a + 1) (1 - t)^(b - 1) lies below its value at x.
 */
static pb_value beta_decay(pb_graph *graph, pb_value a, pb_value b, pb_value odds, pb_value u) {
    pb_value w = unary(graph, PB_NEG, u);
    pb_value gained = multiply(graph, unary(graph, PB_NEG, odds), unary(graph, PB_EXPM1, w));
    return subtract(graph, multiply(graph, plus(graph, a, 1), u),
                    multiply(graph, plus(graph, b, -1), unary(graph, PB_LOG1P, gained)));
}

static pb_value beta_reach(pb_graph *graph, pb_value a, pb_value b, pb_value odds, double depth) {
    pb_value pull = multiply(graph, plus(graph, b, -1), odds);
    pb_value curvature =
        multiply(graph, maximum(graph, pull, number(graph, a, 0)), plus(graph, odds, 1));
    pb_value u = parabola_reach(graph, subtract(graph, plus(graph, a, 1), pull), curvature, depth);
    pb_value change = unary(graph, PB_EXPM1, unary(graph, PB_NEG, u));
    pull = divide(graph, multiply(graph, pull, plus(graph, change, 1)),
                  one_minus(graph, multiply(graph, odds, change)));
    return newton_reach(graph, u, beta_decay(graph, a, b, odds, u),
                        subtract(graph, plus(graph, a, 1), pull), depth);
}

/* For an x below about the mean, and y = 1 - x. As for gamma, the integral is that for a + 1. */
static pb_value lower_beta(pb_graph *graph, quadrature rule, pb_value a, pb_value b, pb_value x,
                           pb_value y) {
    pb_value odds = divide(graph, x, y);
    samples at = sample_up_to(graph, rule.count, beta_reach(graph, a, b, odds, rule.depth));
    pb_value terms =
        unary(graph, PB_EXP, unary(graph, PB_NEG, beta_decay(graph, a, b, odds, at.places)));
    pb_value integral = reduce(graph, PB_ADD, multiply(graph, terms, at.weights), axis_bit(0));

    /* x^a y^b / (a beta(a, b)) is b / (a + b) times a quotient of three terms like T. */
    pb_value sum = add(graph, a, b);
    pb_value logarithm = add(graph, pb_log_poisson_term(graph, a, multiply(graph, sum, x)),
                             pb_log_poisson_term(graph, b, multiply(graph, sum, y)));
    logarithm = subtract(graph, logarithm, pb_log_poisson_term(graph, sum, sum));
    return multiply(graph, multiply(graph, unary(graph, PB_EXP, logarithm), b),
                    add(graph, reciprocal(graph, sum), multiply(graph, odds, integral)));
}

OP(incomplete_beta) {
    pb_value given_a = wide_input(call, 0);
    pb_value given_b = wide_input(call, 1);
    pb_value given_x = wide_input(call, 2);
    pb_value margin = minimum(graph, given_x, one_minus(graph, given_x));
    pb_value is_inside = both(graph, is_positive_and_finite(graph, margin),
                              both(graph, is_positive_and_finite(graph, given_a),
                                   is_positive_and_finite(graph, given_b)));
    pb_value a = only_if(graph, is_inside, given_a, 1);
    pb_value b = only_if(graph, is_inside, given_b, 1);
    pb_value x = only_if(graph, is_inside, given_x, 0.5);
    pb_value y = one_minus(graph, x);
    pb_value swaps =
        less(graph, multiply(graph, y, plus(graph, a, 1)), multiply(graph, x, plus(graph, b, 1)));
    pb_value tail = lower_beta(graph, quadrature_for(call), choose(graph, swaps, b, a),
                               choose(graph, swaps, a, b), choose(graph, swaps, y, x),
                               choose(graph, swaps, x, y));

    /* A parameter of 0 or infinity puts all the mass at one end. */
    pb_value is_past = choose(graph, is_zero(graph, margin), is_exactly(graph, given_x, 1),
                              less(graph, given_a, given_b));
    pb_value value = choose(graph, is_inside, choose(graph, swaps, one_minus(graph, tail), tail),
                            cast_like(graph, is_past, tail));
    pb_value least = minimum(graph, margin, minimum(graph, given_a, given_b));
    pb_value is_valid = both(
        graph, at_most(graph, number(graph, a, 0), least),
        either(graph, is_positive_and_finite(graph, given_a), unequal(graph, given_a, given_b)));
    return cast_like(graph, only_if(graph, is_valid, value, NAN), call->inputs[0]);
}
