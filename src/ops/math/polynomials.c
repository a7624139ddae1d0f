/* Orthogonal polynomials, by their recurrences, in a loop as far as the highest degree. */
#include "ops/call.h"
#include "ops/loop.h"

/* a + b n, where n is the degree so far. */
typedef struct linear {
    double a, b;
} linear;

/* divisor P(n + 1) = (factor x + term) P(n) - before P(n - 1), from P(0) = 1. `start` is the P(-1)
 * for which that holds at n = 0, as a + b x. */
typedef struct family {
    const char *name;
    linear divisor, factor, term, before, start;
} family;

static const family families[] = {
    {"chebyshev_t", {1}, {2}, {0}, {1}, {0, 1}},     {"chebyshev_u", {1}, {2}, {0}, {1}, {0}},
    {"chebyshev_v", {1}, {2}, {0}, {1}, {1}},        {"chebyshev_w", {1}, {2}, {0}, {1}, {-1}},
    {"hermite_h", {1}, {2}, {0}, {0, 2}, {0}},       {"hermite_he", {1}, {1}, {0}, {0, 1}, {0}},
    {"laguerre", {1, 1}, {-1}, {1, 2}, {0, 1}, {0}}, {"legendre", {1, 1}, {1, 2}, {0}, {0, 1}, {0}},
};

static pb_value linear_at(pb_graph *graph, linear of, pb_value x) {
    return of.b == 0 ? number(graph, x, of.a) : plus(graph, times(graph, x, of.b), of.a);
}

FLOAT_OP(orthogonal_polynomial) {
    const family *chosen = families;
    while (!pb_call_chose(call, "family", chosen->name)) {
        chosen++;
    }
    pb_value degree = cast(graph, pb_call_input(call, 1, PB_INTEGER), PB_I64);
    pb_tuple shape = pb_common_shape(graph, shape_of(graph, x), shape_of(graph, degree));
    pb_value highest = reduce(graph, PB_MAX, degree, axes_between(0, rank_of(graph, degree)));
    pb_value first = cast_like(graph, at_most(graph, number(graph, degree, 0), degree), x);
    const pb_value initial[] = {pb_real_literal(graph, PB_BOOL, 1), pb_stretch(graph, first, shape),
                                pb_stretch(graph, linear_at(graph, chosen->start, x), shape)};
    pb_open_loop loop = pb_loop_open(graph, maximum(graph, highest, number(graph, degree, 0)),
                                     initial, PB_COUNT(initial));
    pb_value counter = loop.carried[PB_COUNT(initial)];
    pb_value n = cast_like(graph, counter, x);
    pb_value present = loop.carried[1];
    pb_value factor = add(graph, multiply(graph, linear_at(graph, chosen->factor, n), x),
                          linear_at(graph, chosen->term, n));
    pb_value next = subtract(graph, multiply(graph, factor, present),
                             multiply(graph, linear_at(graph, chosen->before, n), loop.carried[2]));
    next = divide(graph, next, linear_at(graph, chosen->divisor, n));
    next = choose(graph, less(graph, counter, degree), next, present);
    return pb_loop_close(graph, &loop, (pb_value[]){loop.carried[0], next, present})[1];
}
