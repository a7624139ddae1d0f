/* The matrix exponential. Each matrix is halved until its norm is below 1. Taylor's series of that
 * is then squared as often. */
#include <float.h>
#include <math.h>

#include "ops/linalg/matrix.h"
#include "ops/loop.h"

enum {
    STRIDE = 4, /* Paterson and Stockmeyer's: the series is a polynomial in this power */
    /* The first term that is left out is then below the type's precision. */
    F32_TERMS = 3 * STRIDE,
    F64_TERMS = 5 * STRIDE,
};

static pb_value taylor_series(pb_graph *graph, pb_value x) {
    pb_value powers[STRIDE + 1] = {
        pb_identity_like(graph, x, height_of(graph, x), height_of(graph, x)), x};
    for (int32_t i = 2; i <= STRIDE; i++) {
        powers[i] = product(graph, powers[i - 1], x);
    }
    pb_value sum = PB_NONE;
    for (int32_t i = (type_of(graph, x) == PB_F64 ? F64_TERMS : F32_TERMS) - 1; i >= 0; i--) {
        sum = sum && i % STRIDE == STRIDE - 1 ? product(graph, sum, powers[STRIDE]) : sum;
        pb_value term = times(graph, powers[i % STRIDE], 1 / tgamma(i + 1));
        sum = sum ? add(graph, sum, term) : term;
    }
    return sum;
}

/* Of each matrix, as [..., 1, 1]: whether what it was divided by is not yet undone. */
static pb_value is_unfinished(pb_graph *graph, pb_value divisor) {
    return less(graph, number(graph, divisor, 1), divisor);
}

static pb_value any_is_unfinished(pb_graph *graph, pb_value divisor) {
    return reduce(graph, PB_OR, is_unfinished(graph, divisor),
                  axes_between(0, rank_of(graph, divisor)));
}

OP(matrix_exp) {
    pb_value a = pb_call_squares(call, 0);
    int32_t rows = row_axis(graph, a);
    pb_value sums = reduce(graph, PB_ADD, unary(graph, PB_ABS, a), axis_bit(rows));
    pb_value norm = pb_unsqueeze(graph, reduce(graph, PB_MAX, sums, axis_bit(rows)),
                                 axes_between(rows, rows + 2));
    pb_value divisor =
        pb_scale_of(graph, maximum(graph, times(graph, norm, 2), number(graph, a, 1)));
    divisor = choose(graph, less(graph, divisor, number(graph, a, INFINITY)), divisor,
                     number(graph, a, NAN));

    const pb_value initial[] = {any_is_unfinished(graph, divisor), divisor,
                                taylor_series(graph, divide(graph, a, divisor))};
    int32_t most_trips = type_of(graph, a) == PB_F64 ? DBL_MAX_EXP : FLT_MAX_EXP;
    pb_open_loop loop =
        pb_loop_open(graph, pb_real_literal(graph, PB_I64, most_trips), initial, PB_COUNT(initial));
    pb_value y = loop.carried[2];
    y = choose(graph, is_unfinished(graph, loop.carried[1]), product(graph, y, y), y);
    divisor = times(graph, loop.carried[1], 0.5);
    y = pb_loop_close(graph, &loop, (pb_value[]){any_is_unfinished(graph, divisor), divisor, y})[2];
    return cast_like(graph, y, call->inputs[0]);
}
