/* Special functions: the error function's relatives. As in functions.c, each is a formula on the
 * widened input. */
#include <math.h>

#include "ops/call.h"

enum {
    MOST_COEFFICIENTS = 15
};

/* A quotient of polynomials, fitted to a function for the least relative error, which is below half
 * a unit of the type's last place. The coefficients start with the constant one. All are positive,
 * so nothing cancels at a positive argument. */
typedef struct rational {
    double numerator[MOST_COEFFICIENTS], denominator[MOST_COEFFICIENTS];
} rational;

static pb_value polynomial_at(pb_graph *graph, const double *coefficients, pb_value x) {
    int32_t degree = MOST_COEFFICIENTS - 1;
    while (coefficients[degree] == 0) {
        degree--;
    }
    pb_value sum = number(graph, x, coefficients[degree]);
    for (int32_t i = degree - 1; i >= 0; i--) {
        sum = plus(graph, multiply(graph, sum, x), coefficients[i]);
    }
    return sum;
}

static pb_value rational_at(pb_graph *graph, const rational *fit, pb_value x) {
    pb_value numerator = polynomial_at(graph, fit->numerator, x);
    return divide(graph, numerator, polynomial_at(graph, fit->denominator, x));
}

FLOAT_OP(erfc) {
    /* erfc(x) e^(x^2), from 0 to where erfc underflows. */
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
    const double vanished = 28; /* erfc is 0 here even in f64, and the polynomials are finite */
    pb_value size = minimum(graph, with_sign_of(graph, x, x), number(graph, x, vanished));
    pb_value bell = unary(graph, PB_EXP, unary(graph, PB_NEG, square(graph, size)));
    pb_value tail = multiply(
        graph, bell, rational_at(graph, type_of(graph, x) == PB_F64 ? &wide : &narrow, size));
    return choose(graph, is_negative(graph, x), subtract(graph, number(graph, x, 2), tail), tail);
}

FLOAT_OP(erf_inv) {
    /* erf_inv(x) / x as a function of -log(1 - x^2), as far as the last x below 1. */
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
    pb_value room = multiply(graph, one_minus(graph, x), plus(graph, x, 1));
    pb_value depth = unary(graph, PB_NEG, unary(graph, PB_LOG, room));
    pb_value ratio = rational_at(graph, type_of(graph, x) == PB_F64 ? &wide : &narrow, depth);
    return multiply(graph, x, choose(graph, is_zero(graph, room), depth, ratio));
}
