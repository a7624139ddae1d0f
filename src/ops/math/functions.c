/* Functions of floats that are no scalar primitive, and the activations.
 *
 * Each is a formula on the widened input, arranged so that it neither cancels near 0 nor overflows
 * before its result does. Selects are ordered so that NaN takes a branch that keeps it.
 */
#include <float.h>
#include <math.h>

#include "ops/call.h"

/* Past this, x * x - 1 and x * x + 1 are x * x even in f64. */
static const double huge_argument = 1e9;

/* |x| with a slope of 1 at 0, for a function that is smooth there. */
static pb_value distance_from_zero(pb_graph *graph, pb_value x) {
    return with_sign_of(graph, x, x);
}

/* ---- Logarithms ---- */

/* x = 2^exponent * result. For an x of ordinary size, the result's magnitude lies between the
 * square roots of 1/2 and 2. The power of two is made of bits, so that the product is exact. */
static pb_value split_exponent(pb_graph *graph, pb_value x, pb_value *exponent) {
    pb_type type = type_of(graph, x);
    pb_type integer = type == PB_F64 ? PB_I64 : PB_I32;
    int32_t digits = (type == PB_F64 ? DBL_MANT_DIG : FLT_MANT_DIG) - 1;
    int32_t largest = (type == PB_F64 ? DBL_MAX_EXP : FLT_MAX_EXP) - 2; /* 2^-largest is normal */
    pb_value bits = pb_node_bitcast(graph, unary(graph, PB_ABS, x), integer);
    pb_value origin = pb_node_bitcast(graph, number(graph, x, M_SQRT1_2), integer);
    pb_value whole =
        cast(graph, shifted(graph, PB_SHR, subtract(graph, bits, origin), digits), PB_I32);
    whole = clamp(graph, whole, -largest, largest);
    *exponent = cast(graph, whole, type);
    pb_value biased =
        cast(graph, subtract(graph, number(graph, whole, largest + 1), whole), integer);
    return multiply(graph, x, pb_node_bitcast(graph, shifted(graph, PB_SHL, biased, digits), type));
}

FLOAT_OP(log2) {
    pb_value exponent = PB_NONE;
    pb_value fraction = split_exponent(graph, x, &exponent);
    return add(graph, exponent, times(graph, unary(graph, PB_LOG, fraction), M_LOG2E));
}

/* log10(2) is in two parts, of which the first has an exact product with any exponent. So only
 * small terms are rounded before the last sum, and a power of ten gives a whole number. */
FLOAT_OP(log10) {
    const double high = 0x1.344p-2;
    const double low = 4.605038981195214e-06;
    pb_value exponent = PB_NONE;
    pb_value fraction = split_exponent(graph, x, &exponent);
    pb_value rest = add(graph, times(graph, exponent, low),
                        times(graph, unary(graph, PB_LOG, fraction), M_LOG10E));
    return add(graph, rest, times(graph, exponent, high));
}

/* ---- Trigonometric and hyperbolic functions ---- */

FLOAT_OP(asin) {
    pb_value cosine =
        unary(graph, PB_SQRT, multiply(graph, one_minus(graph, x), plus(graph, x, 1)));
    return unary(graph, PB_ATAN, divide(graph, x, cosine));
}

FLOAT_OP(acos) {
    pb_value ratio = divide(graph, one_minus(graph, x), plus(graph, x, 1));
    return times(graph, unary(graph, PB_ATAN, unary(graph, PB_SQRT, ratio)), 2);
}

/* Unlike is_negative, this holds for -0. */
static pb_value has_sign_bit(pb_graph *graph, pb_value x) {
    return is_negative(graph,
                       pb_node_bitcast(graph, x, type_of(graph, x) == PB_F64 ? PB_I64 : PB_I32));
}

/* The angle of a slope that rises by x, the first input. */
FLOAT_OP(atan2) {
    pb_value run = widen(graph, pb_call_input(call, 1, LIKE(0)));
    pb_value height = unary(graph, PB_ABS, x);
    pb_value width = unary(graph, PB_ABS, run);
    /* Two zeros, and two infinities, have no quotient. */
    pb_value slope = choose(graph, equal(graph, height, width),
                            cast_like(graph, unequal(graph, height, number(graph, x, 0)), x),
                            divide(graph, height, width));
    pb_value acute = unary(graph, PB_ATAN, slope);
    pb_value angle = choose(graph, has_sign_bit(graph, run),
                            subtract(graph, number(graph, run, M_PI), acute), acute);
    return choose(graph, has_sign_bit(graph, x), unary(graph, PB_NEG, angle), angle);
}

/* e^|x| / 2, which is finite a little further than e^|x| is. */
static pb_value half_exp(pb_graph *graph, pb_value x) {
    pb_value root = unary(graph, PB_EXP, times(graph, unary(graph, PB_ABS, x), 0.5));
    return multiply(graph, times(graph, root, 0.5), root);
}

/* Below 1, where the exponentials would cancel, it is Taylor's series. */
FLOAT_OP(sinh) {
    pb_value series = number(graph, x, 0);
    for (int32_t degree = type_of(graph, x) == PB_F64 ? 17 : 9; degree > 1; degree -= 2) {
        series = multiply(graph, plus(graph, series, 1 / tgamma(degree + 1)), square(graph, x));
    }
    pb_value half = half_exp(graph, x);
    pb_value far = subtract(graph, half, divide(graph, number(graph, x, 0.25), half));
    return choose(graph, less(graph, unary(graph, PB_ABS, x), number(graph, x, 1)),
                  multiply(graph, x, plus(graph, series, 1)), with_sign_of(graph, far, x));
}

FLOAT_OP(cosh) {
    pb_value half = half_exp(graph, x);
    return add(graph, half, divide(graph, number(graph, x, 0.25), half));
}

/* log(1 + excess), which for a huge x is log(2 * x). */
static pb_value inverse_hyperbolic(pb_graph *graph, pb_value x, pb_value excess) {
    pb_value is_far = less(graph, number(graph, x, huge_argument), x);
    pb_value y = unary(graph, PB_LOG1P, choose(graph, is_far, plus(graph, x, -1), excess));
    return choose(graph, is_far, plus(graph, y, M_LN2), y);
}

FLOAT_OP(asinh) {
    pb_value size = distance_from_zero(graph, x);
    pb_value root = unary(graph, PB_SQRT, plus(graph, square(graph, x), 1));
    pb_value excess = add(graph, size, divide(graph, square(graph, x), plus(graph, root, 1)));
    pb_value y = inverse_hyperbolic(graph, size, excess);
    return choose(graph, is_zero(graph, x), x, with_sign_of(graph, y, x)); /* -0 stays -0 */
}

FLOAT_OP(acosh) {
    pb_value below = plus(graph, x, -1);
    pb_value above = plus(graph, x, 1);
    pb_value root = multiply(graph, unary(graph, PB_SQRT, below), unary(graph, PB_SQRT, above));
    return inverse_hyperbolic(graph, x, add(graph, below, root));
}

FLOAT_OP(atanh) {
    pb_value size = distance_from_zero(graph, x);
    pb_value excess = times(graph, divide(graph, size, one_minus(graph, size)), 2);
    return with_sign_of(graph, times(graph, unary(graph, PB_LOG1P, excess), 0.5), x);
}

/* ---- Rectifiers ---- */

static pb_value below_zero(pb_graph *graph, pb_value x, pb_value replacement) {
    return choose(graph, is_negative(graph, x), replacement, x);
}

OP(relu) {
    pb_value x = pb_call_input(call, 0, PB_NUMBER);
    return maximum(graph, x, number(graph, x, 0));
}

FLOAT_OP(leaky_relu) {
    return below_zero(graph, x, times(graph, x, pb_call_real(call, "alpha")));
}

OP(prelu) {
    pb_value x = pb_call_input(call, 0, PB_NUMBER);
    pb_value slope = pb_stretch(graph, pb_call_input(call, 1, LIKE(0)), shape_of(graph, x));
    return below_zero(graph, x, multiply(graph, x, slope));
}

FLOAT_OP(thresholded_relu) {
    pb_value is_low = at_most(graph, x, number(graph, x, pb_call_real(call, "alpha")));
    return choose(graph, is_low, number(graph, x, 0), x);
}

FLOAT_OP(elu) {
    pb_value curve = times(graph, unary(graph, PB_EXPM1, x), pb_call_real(call, "alpha"));
    return below_zero(graph, x, curve);
}

FLOAT_OP(celu) {
    double alpha = pb_call_real(call, "alpha");
    pb_value curve = unary(graph, PB_EXPM1, divide(graph, x, number(graph, x, alpha)));
    return below_zero(graph, x, times(graph, curve, alpha));
}

FLOAT_OP(selu) {
    return times(graph, elu_of(graph, call, x), pb_call_real(call, "gamma"));
}

OP(shrink) {
    pb_value input = pb_call_input(call, 0, PB_NUMBER);
    pb_value x = to_float(graph, input);
    double threshold = pb_call_real(call, "lambd");
    double bias = pb_call_real(call, "bias");
    pb_value is_low = less(graph, x, number(graph, x, -threshold));
    pb_value is_small = at_most(graph, x, number(graph, x, threshold));
    pb_value otherwise = choose(graph, is_small, number(graph, x, 0), plus(graph, x, -bias));
    return cast_like(graph, choose(graph, is_low, plus(graph, x, bias), otherwise), input);
}

/* ---- Smooth activations ---- */

/* 1 + exp(-x) */
static pb_value logistic_divisor(pb_graph *graph, pb_value x) {
    return plus(graph, unary(graph, PB_EXP, unary(graph, PB_NEG, x)), 1);
}

FLOAT_OP(sigmoid) {
    return reciprocal(graph, logistic_divisor(graph, x));
}

FLOAT_OP(swish) {
    return divide(graph, x, logistic_divisor(graph, times(graph, x, pb_call_real(call, "alpha"))));
}

FLOAT_OP(hard_sigmoid) {
    pb_value scaled = times(graph, x, pb_call_real(call, "alpha"));
    return clamp(graph, plus(graph, scaled, pb_call_real(call, "beta")), 0, 1);
}

/* The slope is rounded up, so that the factor is 0 at -3 even where the product is not rounded. */
FLOAT_OP(hard_swish) {
    pb_value scaled = times(graph, x, nextafter(1.0 / 6, 1));
    return multiply(graph, x, clamp(graph, plus(graph, scaled, 0.5), 0, 1));
}

FLOAT_OP(gelu) {
    const double cubic_coefficient = 0.044715; /* of the approximation's definition */
    pb_value s_curve = PB_NONE;
    if (pb_call_chose(call, "approximate", "tanh")) {
        pb_value cubic = times(graph, pb_fixed_power(graph, x, 3), cubic_coefficient);
        s_curve = unary(graph, PB_TANH, times(graph, add(graph, x, cubic), sqrt(M_2_PI)));
    } else {
        s_curve = unary(graph, PB_ERF, times(graph, x, M_SQRT1_2));
    }
    return multiply(graph, times(graph, x, 0.5), plus(graph, s_curve, 1));
}

FLOAT_OP(softplus) {
    pb_value tail = unary(graph, PB_EXP, unary(graph, PB_NEG, distance_from_zero(graph, x)));
    return add(graph, below_zero(graph, x, number(graph, x, 0)), unary(graph, PB_LOG1P, tail));
}

FLOAT_OP(softsign) {
    return divide(graph, x, plus(graph, unary(graph, PB_ABS, x), 1));
}

FLOAT_OP(mish) {
    return multiply(graph, x, unary(graph, PB_TANH, softplus_of(graph, call, x)));
}

/* ---- Gated activations ---- */

static pb_value gated_input(const pb_call *call, pb_value gate) {
    return widen(call->graph, pb_call_shaped(call, 1, LIKE(0), shape_of(call->graph, gate)));
}

FLOAT_OP(swiglu) {
    return multiply(graph, swish_of(graph, call, x), gated_input(call, x));
}

FLOAT_OP(geglu) {
    return multiply(graph, gelu_of(graph, call, x), gated_input(call, x));
}
