/* The random ops whose elements take as many draws as they need. Each is a loop whose trips draw
 * for all elements, until every one has accepted a number. They compute in f64, since the tests of
 * acceptance are differences of large logarithms. */
#include <math.h>

#include "ops/loop.h"
#include "ops/random/generators.h"

/* Hörmann's hats hold from this mean on. Below it, events are counted one by one. */
#define LEAST_MEAN_FOR_HATS 10

/* What one trip of the loop has. */
typedef struct trip {
    pb_words key;
    pb_tuple shape;
    pb_value number;   /* from 0, as f64 */
    pb_value previous; /* what the trip before proposed, and at first 0 */
} trip;

typedef struct proposal {
    pb_value value, is_accepted;
} proposal;

typedef proposal proposer(pb_graph *graph, const trip *now, const pb_value *parameters);

static pb_value logarithm(pb_graph *graph, pb_value x) {
    return unary(graph, PB_LOG, x);
}

static pb_value log_factorial(pb_graph *graph, pb_value k) {
    return PB_APPLY(graph, "lgamma", NULL, plus(graph, k, 1));
}

static pb_value is_at_least(pb_graph *graph, pb_value x, double limit) {
    return at_most(graph, number(graph, x, limit), x);
}

static pb_value is_finite_and_nonnegative(pb_graph *graph, pb_value x) {
    return both(graph, is_at_least(graph, x, 0), less(graph, x, number(graph, x, INFINITY)));
}

/* The trip's draw with this number, from above 0 up to 1. */
static pb_value draw(pb_graph *graph, const trip *now, int32_t which) {
    pb_words key = pb_derived_key(graph, now->key, now->number, which);
    return one_minus(graph, pb_uniform(graph, key, now->shape, PB_F64));
}

static pb_value any(pb_graph *graph, pb_value flags) {
    return reduce(graph, PB_OR, flags, axes_between(0, rank_of(graph, flags)));
}

/* The first accepted proposal where `is_wanted` holds, and elsewhere 0. */
static pb_value first_accepted(pb_graph *graph, pb_words key, pb_value is_wanted, proposer *propose,
                               const pb_value *parameters) {
    pb_tuple shape = shape_of(graph, is_wanted);
    pb_value initial[] = {any(graph, is_wanted), is_wanted, filled(graph, PB_F64, shape, 0)};
    pb_value no_limit = pb_size_value(graph, fixed(graph, INT64_MAX), PB_I64);
    pb_open_loop loop = pb_loop_open(graph, no_limit, initial, PB_COUNT(initial));
    pb_value is_pending = loop.carried[1];
    trip now = {key, shape, cast(graph, loop.carried[3], PB_F64), loop.carried[2]};
    proposal made = propose(graph, &now, parameters);
    pb_value remains = both(graph, is_pending, unary(graph, PB_NOT, made.is_accepted));
    pb_value next[] = {any(graph, remains), remains,
                       choose(graph, is_pending, made.value, now.previous)};
    return pb_loop_close(graph, &loop, next)[2];
}

/* Any gradient would be that of the arithmetic, and not of the distribution. */
static pb_value parameter(const pb_call *call, int32_t position, pb_allowed_types types) {
    pb_value given = pb_without_gradient(call->graph, pb_call_input(call, position, types));
    return cast(call->graph, given, PB_F64);
}

/* ---- Gamma ---- */

/* Marsaglia and Tsang, "A simple method for generating gamma variables". The parameter is the
 * concentration less a third, d, and a proposal is d (1 + x / sqrt(9 d))^3 for a normal x. */
static proposal propose_gamma(pb_graph *graph, const trip *now, const pb_value *parameters) {
    pb_value d = parameters[0];
    pb_words key = pb_derived_key(graph, now->key, now->number, 1);
    pb_value x = pb_normal(graph, key, now->shape, PB_F64);
    pb_value root = plus(graph, divide(graph, x, times(graph, unary(graph, PB_SQRT, d), 3)), 1);
    pb_value cube = multiply(graph, root, square(graph, root));
    pb_value shortfall = add(graph, one_minus(graph, cube), logarithm(graph, cube));
    pb_value bound = add(graph, times(graph, square(graph, x), 0.5), multiply(graph, d, shortfall));
    /* A negative cube gives a bound of NaN, and so is rejected. */
    return (proposal){multiply(graph, d, cube),
                      less(graph, logarithm(graph, draw(graph, now, 0)), bound)};
}

/* A concentration a below 1 takes a draw for a + 1, times a uniform number to the power 1 / a. */
OP(random_gamma) {
    pb_words key = pb_call_key(call, 0);
    pb_value given = parameter(call, 1, PB_FLOAT);
    pb_value is_small = less(graph, given, number(graph, given, 1));
    pb_value d = plus(graph, choose(graph, is_small, plus(graph, given, 1), given), -1.0 / 3);
    pb_value is_usual = is_finite_and_nonnegative(graph, given);
    pb_value drawn = first_accepted(graph, key, is_usual, propose_gamma, &d);

    trip last = {.key = key, .shape = shape_of(graph, given), .number = number(graph, given, 0)};
    pb_value shrinking = power(graph, draw(graph, &last, 2), reciprocal(graph, given));
    drawn = choose(graph, is_small, multiply(graph, drawn, shrinking), drawn);
    pb_value otherwise = choose(graph, is_negative(graph, given), number(graph, given, NAN), given);
    return cast_like(graph, choose(graph, is_usual, drawn, otherwise), call->inputs[1]);
}

/* ---- Counts ---- */

/* Proposes the time so far, and once that has passed the limit, how many events came before. */
static proposal count_events(pb_graph *graph, const trip *now, pb_value wait, pb_value limit) {
    pb_value time = add(graph, now->previous, wait);
    pb_value is_over = unary(graph, PB_NOT, less(graph, time, limit));
    return (proposal){choose(graph, is_over, now->number, time), is_over};
}

/* Hörmann's transformed rejection, with the names of "The transformed rejection method for
 * generating Poisson random variables" and "The generation of binomial random variates". */
typedef struct hat {
    pb_value a, b, centre;
    pb_value height;  /* alpha */
    pb_value squeeze; /* v_r */
} hat;

typedef struct point {
    pb_value k;
    pb_value log_level;   /* k is accepted if its log-probability reaches this */
    pb_value is_squeezed; /* it surely does. Rounding cannot spoil this test, so the loop ends */
} point;

static point point_under(pb_graph *graph, const trip *now, hat shape) {
    const double squeeze_margin = 0.07;
    pb_value u = plus(graph, draw(graph, now, 0), -0.5);
    pb_value v = draw(graph, now, 1);
    pb_value margin = subtract(graph, number(graph, u, 0.5), unary(graph, PB_ABS, u));
    pb_value spread = add(graph, divide(graph, times(graph, shape.a, 2), margin), shape.b);
    pb_value slope = add(graph, divide(graph, shape.a, square(graph, margin)), shape.b);
    return (point){
        unary(graph, PB_FLOOR, add(graph, multiply(graph, spread, u), shape.centre)),
        logarithm(graph, divide(graph, multiply(graph, v, shape.height), slope)),
        both(graph, is_at_least(graph, margin, squeeze_margin), at_most(graph, v, shape.squeeze)),
    };
}

static proposal judge(pb_graph *graph, point drawn, pb_value log_probability, pb_value most) {
    pb_value is_possible =
        both(graph, is_at_least(graph, drawn.k, 0), at_most(graph, drawn.k, most));
    pb_value is_under = at_most(graph, drawn.log_level, log_probability);
    return (proposal){drawn.k,
                      both(graph, is_possible, either(graph, drawn.is_squeezed, is_under))};
}

static pb_value affine(pb_graph *graph, double constant, double factor, pb_value x) {
    return plus(graph, times(graph, x, factor), constant);
}

static proposal count_poisson(pb_graph *graph, const trip *now, const pb_value *parameters) {
    pb_value wait = unary(graph, PB_NEG, logarithm(graph, draw(graph, now, 0)));
    return count_events(graph, now, wait, parameters[0]);
}

static proposal propose_poisson(pb_graph *graph, const trip *now, const pb_value *parameters) {
    pb_value rate = parameters[0];
    pb_value b = affine(graph, 0.931, 2.53, unary(graph, PB_SQRT, rate));
    hat shape = {
        .a = affine(graph, -0.059, 0.02483, b),
        .b = b,
        .centre = plus(graph, rate, 0.43),
        .height = affine(graph, 1.1239, 1.1328, reciprocal(graph, plus(graph, b, -3.4))),
        .squeeze = affine(graph, 0.9277, -3.6224, reciprocal(graph, plus(graph, b, -2))),
    };
    point drawn = point_under(graph, now, shape);
    pb_value log_power = multiply(graph, drawn.k, logarithm(graph, rate));
    pb_value log_divisor = add(graph, rate, log_factorial(graph, drawn.k));
    return judge(graph, drawn, subtract(graph, log_power, log_divisor), number(graph, b, INFINITY));
}

/* The parameters are the count and the probability. The trials up to a success are geometric. */
static proposal count_binomial(pb_graph *graph, const trip *now, const pb_value *parameters) {
    pb_value log_failure = unary(graph, PB_LOG1P, unary(graph, PB_NEG, parameters[1]));
    pb_value failures = divide(graph, logarithm(graph, draw(graph, now, 0)), log_failure);
    pb_value wait = plus(graph, unary(graph, PB_FLOOR, unary(graph, PB_ABS, failures)), 1);
    return count_events(graph, now, wait, plus(graph, parameters[0], 1));
}

/* The logarithm of k's probability, less a term that is the same for every k. */
static pb_value log_binomial_weight(pb_graph *graph, pb_value k, pb_value n, pb_value p) {
    pb_value log_odds = logarithm(graph, divide(graph, p, one_minus(graph, p)));
    pb_value log_orders =
        add(graph, log_factorial(graph, k), log_factorial(graph, subtract(graph, n, k)));
    return subtract(graph, multiply(graph, k, log_odds), log_orders);
}

static proposal propose_binomial(pb_graph *graph, const trip *now, const pb_value *parameters) {
    pb_value n = parameters[0];
    pb_value p = parameters[1];
    pb_value mean = multiply(graph, n, p);
    pb_value deviation = unary(graph, PB_SQRT, multiply(graph, mean, one_minus(graph, p)));
    pb_value b = affine(graph, 1.15, 2.53, deviation);
    hat shape = {
        .a = add(graph, affine(graph, -0.0873, 0.0248, b), times(graph, p, 0.01)),
        .b = b,
        .centre = plus(graph, mean, 0.5),
        .height = multiply(graph, affine(graph, 2.83, 5.1, reciprocal(graph, b)), deviation),
        .squeeze = affine(graph, 0.92, -4.2, reciprocal(graph, b)),
    };
    point drawn = point_under(graph, now, shape);
    pb_value mode = unary(graph, PB_FLOOR, add(graph, mean, p));
    pb_value beside_mode = subtract(graph, log_binomial_weight(graph, drawn.k, n, p),
                                    log_binomial_weight(graph, mode, n, p));
    return judge(graph, drawn, beside_mode, n);
}

/* By one proposer for small means and another for the rest. NaN where `is_valid` is false. */
static pb_value draw_count(const pb_call *call, pb_value mean, pb_value is_valid,
                           proposer *for_small, proposer *for_large, const pb_value *parameters) {
    pb_graph *graph = call->graph;
    pb_words key = pb_call_key(call, 0);
    pb_value is_large = both(graph, is_valid, is_at_least(graph, mean, LEAST_MEAN_FOR_HATS));
    pb_value is_small = both(graph, is_valid, unary(graph, PB_NOT, is_large));
    pb_value small = first_accepted(graph, key, is_small, for_small, parameters);
    pb_value large = first_accepted(graph, key, is_large, for_large, parameters);
    return choose(graph, is_valid, add(graph, small, large), number(graph, mean, NAN));
}

OP(random_poisson) {
    pb_value rate = parameter(call, 1, PB_FLOAT);
    pb_value is_valid = is_finite_and_nonnegative(graph, rate);
    pb_value drawn = draw_count(call, rate, is_valid, count_poisson, propose_poisson, &rate);
    return cast_like(graph, drawn, call->inputs[1]);
}

/* It counts the rarer outcome. */
OP(random_binomial) {
    pb_value n = unary(graph, PB_FLOOR, parameter(call, 1, PB_FLOAT));
    pb_value p = parameter(call, 2, LIKE(1));
    pb_value rarer = minimum(graph, p, one_minus(graph, p));
    pb_value is_valid =
        both(graph, is_finite_and_nonnegative(graph, n), is_at_least(graph, rarer, 0));
    pb_value drawn = draw_count(call, multiply(graph, n, rarer), is_valid, count_binomial,
                                propose_binomial, (pb_value[]){n, rarer});
    drawn = choose(graph, less(graph, rarer, p), subtract(graph, n, drawn), drawn);
    return cast_like(graph, drawn, call->inputs[1]);
}
