/* Special functions: the error function's relatives. As in functions.c, each is a formula on the
 * widened input. */
#include <math.h>

#include "ops/math/series.h"

enum {
    MOST_COEFFICIENTS = 15
};

/* A quotient of polynomials, fitted to a function for the least relative error, which is below half
 * a unit of the type's last place. The coefficients start with the constant one. All are positive,
 * so nothing cancels at a positive argument. */
typedef struct rational {
    double numerator[MOST_COEFFICIENTS], denominator[MOST_COEFFICIENTS];
} rational;

static pb_value rational_at(pb_graph *graph, const rational *fit, pb_value x) {
    pb_value numerator = pb_polynomial_at(graph, fit->numerator, MOST_COEFFICIENTS, x);
    return divide(graph, numerator,
                  pb_polynomial_at(graph, fit->denominator, MOST_COEFFICIENTS, x));
}

/* erfc(x) e^(x^2), from 0 to where erfc underflows. */
static pb_value scaled_tail(pb_graph *graph, pb_value x) {
    static const rational narrow = {
        {1, 1.2364172, 0.72941206, 0.228131057, 0.0325501999},
        {1, 2.36479676, 2.39779181, 1.32125746, 0.404378718, 0.0576930119}};
    static const rational wide = {
        {1.0, 2.1901744037252886, 2.3730840968311804, 1.6335546485657957, 0.7795735541792815,
         0.2663760186513755, 0.06516162865351074, 0.011041546228856381, 0.0011849235957984924,
         6.224687331197811e-05},
        {1.0, 3.318553570820792, 5.11767081103629, 4.8419269830252105, 3.121823422282164,
         1.4384559587698662, 0.4818693542667661, 0.11654609070232809, 0.019625795991761088,
         0.002100222390351284, 0.0001103297103089909}};
    return rational_at(graph, type_of(graph, x) == PB_F64 ? &wide : &narrow, x);
}

FLOAT_OP(erfc) {
    const double vanished = 28; /* erfc is 0 here even in f64, and the polynomials are finite */
    pb_value size = minimum(graph, with_sign_of(graph, x, x), number(graph, x, vanished));
    pb_value bell = unary(graph, PB_EXP, unary(graph, PB_NEG, square(graph, size)));
    pb_value tail = multiply(graph, bell, scaled_tail(graph, size));
    return choose(graph, is_negative(graph, x), subtract(graph, number(graph, x, 2), tail), tail);
}

/* Far out it is the asymptotic series, in 1 / x^2. */
FLOAT_OP(erfcx) {
    static const double asymptote[] = {1, -0.5, 0.75, -1.875, 6.5625, -29.53125, 162.421875};
    const double far_out = type_of(graph, x) == PB_F64 ? 26 : 9;
    pb_value size = with_sign_of(graph, x, x);
    pb_value is_near = is_under(graph, size, far_out);
    pb_value small = reciprocal(graph, unless(graph, is_near, far_out, size));
    pb_value far = pb_polynomial_at(graph, asymptote, PB_COUNT(asymptote), square(graph, small));
    pb_value tail = choose(graph, is_near, scaled_tail(graph, masked(graph, is_near, size)),
                           multiply(graph, times(graph, far, M_2_SQRTPI / 2), small));
    pb_value whole = unary(graph, PB_EXP, square(graph, masked(graph, is_negative(graph, x), x)));
    return choose(graph, is_negative(graph, x), subtract(graph, times(graph, whole, 2), tail),
                  tail);
}

FLOAT_OP(ndtr) {
    return times(graph, erfc_of(graph, call, times(graph, x, -M_SQRT1_2)), 0.5);
}

FLOAT_OP(log_ndtr) {
    pb_value is_low = is_negative(graph, x);
    pb_value scaled = erfcx_of(graph, call, times(graph, with_sign_of(graph, x, x), M_SQRT1_2));
    scaled = times(graph, scaled, 0.5);
    pb_value exponent = multiply(graph, times(graph, x, -0.5), x);
    pb_value beyond = multiply(graph, scaled, unary(graph, PB_EXP, exponent));
    return choose(graph, is_low, add(graph, unary(graph, PB_LOG, scaled), exponent),
                  unary(graph, PB_LOG1P, unary(graph, PB_NEG, beyond)));
}

/* erf_inv(x) / x as a function of -log(1 - x^2), as far as the last x below 1. */
static pb_value inverse_ratio(pb_graph *graph, pb_value depth) {
    static const rational narrow = {
        {0.886226925, 0.306303907, 0.0595179731, 0.00775380183, 0.000642557812, 2.43661018e-05},
        {1, 0.0838278032, 0.0321794199, 0.00186946442, 0.000179635925, 1.29525704e-06}};
    static const rational wide = {
        {0.886226925452758, 0.365298467295442, 0.10515429442456342, 0.021907049864871523,
         0.003510015190993467, 0.0004496741180539423, 4.657528075535683e-05, 3.933135014146516e-06,
         2.747700027021969e-07, 1.6139679224145274e-08, 7.870547998637634e-10,
         2.7827741691466874e-11, 1.1186691176684723e-12, 1.530297955741759e-14,
         3.6423250896034207e-17},
        {1.0, 0.15039579246895296, 0.06624835181362168, 0.008050597254255236, 0.0015303918713530482,
         0.00014552205343646232, 1.5107430461660369e-05, 1.0974665525271866e-06,
         6.987511424787017e-08, 3.9143497462428995e-09, 1.4857726777382762e-10,
         6.090162965556714e-12, 1.5869930201391673e-13, 9.738518496143605e-16,
         6.117743981629962e-19}};
    return rational_at(graph, type_of(graph, depth) == PB_F64 ? &wide : &narrow, depth);
}

FLOAT_OP(erf_inv) {
    pb_value room = multiply(graph, one_minus(graph, x), plus(graph, x, 1));
    pb_value depth = unary(graph, PB_NEG, unary(graph, PB_LOG, room));
    return multiply(graph, x,
                    choose(graph, is_zero(graph, room), depth, inverse_ratio(graph, depth)));
}

/* It is sqrt(2) erf_inv(2 x - 1), but x itself goes much nearer to 0 than that can to -1. */
FLOAT_OP(ndtri) {
    const double deep = 15;
    pb_value centered = plus(graph, times(graph, x, 2), -1);
    pb_value room = multiply(graph, times(graph, x, 4), one_minus(graph, x));
    pb_value depth = unary(graph, PB_NEG, unary(graph, PB_LOG, room));
    pb_value is_central = is_under(graph, depth, deep);
    pb_value central =
        times(graph, inverse_ratio(graph, masked(graph, is_central, depth)), M_SQRT2);
    pb_value deeper = unless(graph, is_central, deep, depth);
    pb_value tail = multiply(graph, unary(graph, PB_SQRT, deeper),
                             pb_fit_at(graph, &pb_fit_normal_tail, unary(graph, PB_LOG, deeper)));
    tail = with_sign_of(graph, choose(graph, is_zero(graph, room), depth, tail), centered);
    return choose(graph, is_central, multiply(graph, centered, central), tail);
}
