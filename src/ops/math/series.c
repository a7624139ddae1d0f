#include "ops/math/series.h"

#include <float.h>
#include <math.h>

pb_value pb_polynomial_at(pb_graph *graph, const double *coefficients, int32_t count, pb_value x) {
    while (count > 1 && coefficients[count - 1] == 0) {
        count--;
    }
    pb_value sum = number(graph, x, coefficients[count - 1]);
    for (int32_t i = count - 2; i >= 0; i--) {
        sum = plus(graph, multiply(graph, sum, x), coefficients[i]);
    }
    return sum;
}

double pb_negligible_term(const pb_graph *graph, pb_value like) {
    return (type_of(graph, like) == PB_F64 ? DBL_EPSILON : FLT_EPSILON) / 16;
}

/* By Clenshaw's recurrence. */
pb_value pb_fit_at(pb_graph *graph, const pb_fit *fit, pb_value x) {
    const double *coefficients = fit->coefficients;
    int32_t degree = fit->count - 1;
    while (fabs(coefficients[degree]) + fabs(coefficients[degree - 1]) <
           pb_negligible_term(graph, x) * fabs(coefficients[0])) {
        degree--;
    }
    double width = fit->high - fit->low;
    pb_value t = plus(graph, times(graph, x, 2 / width), -(fit->high + fit->low) / width);
    pb_value twice = times(graph, t, 2);
    pb_value sum = number(graph, x, coefficients[degree]);
    pb_value before = number(graph, x, 0);
    for (int32_t k = degree - 1; k >= 0; k--) {
        pb_value added = subtract(graph, number(graph, x, coefficients[k]), before);
        before = sum;
        sum = add(graph, multiply(graph, k > 0 ? twice : t, sum), added);
    }
    return sum;
}
