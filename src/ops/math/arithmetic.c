/* Elementwise arithmetic, comparisons, logic and casts. Most are one scalar operation. */
#include <math.h>

#include "graph/known_values.h"
#include "ops/call.h"

static pb_value map_one(pb_graph *graph, const pb_call *call, pb_scalar_op op,
                        pb_type_class classes) {
    return unary(graph, op, pb_call_input(call, 0, classes));
}

/* Combines the inputs from left to right. */
static pb_value map_all(pb_graph *graph, const pb_call *call, pb_scalar_op op,
                        pb_type_class classes) {
    pb_value result = pb_call_input(call, 0, classes);
    for (int32_t i = 1; i < call->input_count; i++) {
        result = pb_elementwise(graph, op, result, pb_call_input(call, i, LIKE(0)), PB_NONE);
    }
    return result;
}

static pb_value map_swapped(pb_graph *graph, const pb_call *call, pb_scalar_op op,
                            pb_type_class classes) {
    pb_value a = pb_call_input(call, 0, classes);
    return pb_elementwise(graph, op, pb_call_input(call, 1, LIKE(0)), a, PB_NONE);
}

FAMILY_OP(neg, map_one, PB_NEG, PB_NUMBER)
FAMILY_OP(abs, map_one, PB_ABS, PB_NUMBER)
FAMILY_OP(floor, map_one, PB_FLOOR, PB_FLOAT)
FAMILY_OP(ceil, map_one, PB_CEIL, PB_FLOAT)
FAMILY_OP(round, map_one, PB_ROUND, PB_FLOAT)
FAMILY_OP(sqrt, map_one, PB_SQRT, PB_FLOAT)
FAMILY_OP(exp, map_one, PB_EXP, PB_FLOAT)
FAMILY_OP(expm1, map_one, PB_EXPM1, PB_FLOAT)
FAMILY_OP(log, map_one, PB_LOG, PB_FLOAT)
FAMILY_OP(log1p, map_one, PB_LOG1P, PB_FLOAT)
FAMILY_OP(erf, map_one, PB_ERF, PB_FLOAT)
FAMILY_OP(sin, map_one, PB_SIN, PB_FLOAT)
FAMILY_OP(cos, map_one, PB_COS, PB_FLOAT)
FAMILY_OP(tan, map_one, PB_TAN, PB_FLOAT)
FAMILY_OP(atan, map_one, PB_ATAN, PB_FLOAT)
FAMILY_OP(tanh, map_one, PB_TANH, PB_FLOAT)
FAMILY_OP(not, map_one, PB_NOT, PB_BOOLEAN)
FAMILY_OP(bitwise_not, map_one, PB_NOT, PB_INTEGER)
FAMILY_OP(add, map_all, PB_ADD, PB_NUMBER)
FAMILY_OP(sub, map_all, PB_SUB, PB_NUMBER)
FAMILY_OP(mul, map_all, PB_MUL, PB_NUMBER)
FAMILY_OP(div, map_all, PB_DIV, PB_NUMBER)
FAMILY_OP(max, map_all, PB_MAX, PB_NUMBER)
FAMILY_OP(min, map_all, PB_MIN, PB_NUMBER)
FAMILY_OP(equal, map_all, PB_EQ, PB_ANY_CLASS)
FAMILY_OP(less, map_all, PB_LT, PB_NUMBER)
FAMILY_OP(less_or_equal, map_all, PB_LE, PB_NUMBER)
FAMILY_OP(greater, map_swapped, PB_LT, PB_NUMBER)
FAMILY_OP(greater_or_equal, map_swapped, PB_LE, PB_NUMBER)
FAMILY_OP(and, map_all, PB_AND, PB_BOOLEAN)
FAMILY_OP(or, map_all, PB_OR, PB_BOOLEAN)
FAMILY_OP(xor, map_all, PB_XOR, PB_BOOLEAN)
FAMILY_OP(bitwise_and, map_all, PB_AND, PB_INTEGER)
FAMILY_OP(bitwise_or, map_all, PB_OR, PB_INTEGER)
FAMILY_OP(bitwise_xor, map_all, PB_XOR, PB_INTEGER)

/* ---- Arithmetic ---- */

static pb_value wide_sum(const pb_call *call) {
    pb_graph *graph = call->graph;
    pb_value sum = widen(graph, pb_call_input(call, 0, PB_NUMBER));
    for (int32_t i = 1; i < call->input_count; i++) {
        sum = add(graph, sum, widen(graph, pb_call_input(call, i, LIKE(0))));
    }
    return sum;
}

OP(sum) {
    return cast_like(graph, wide_sum(call), call->inputs[0]);
}

OP(mean) {
    pb_value first = pb_call_input(call, 0, PB_FLOAT);
    pb_value sum = wide_sum(call);
    return cast_like(graph, divide(graph, sum, number(graph, sum, call->input_count)), first);
}

pb_value pb_floored_remainder(pb_graph *graph, pb_value a, pb_value b) {
    pb_value truncated = pb_elementwise(graph, PB_REM, a, b, PB_NONE);
    if (pb_type_is(type_of(graph, a), PB_UNSIGNED)) {
        return truncated;
    }
    pb_value signs_differ = unequal(graph, is_negative(graph, truncated), is_negative(graph, b));
    pb_value floored = choose(graph, signs_differ, add(graph, truncated, b), truncated);
    pb_value zero = number(graph, a, 0);
    if (pb_type_is(type_of(graph, a), PB_FLOAT)) {
        zero = choose(graph, is_negative(graph, b), number(graph, a, -0.0), zero);
    }
    return choose(graph, is_zero(graph, truncated), zero, floored);
}

OP(mod) {
    if (pb_call_flag(call, "fmod")) {
        return map_all(graph, call, PB_REM, PB_NUMBER);
    }
    pb_value a = pb_call_input(call, 0, PB_NUMBER);
    return pb_floored_remainder(graph, a, pb_call_input(call, 1, LIKE(0)));
}

static const pb_index *known_size(pb_graph *graph, pb_value x) {
    return type_of(graph, x) == PB_I64 && rank_of(graph, x) == 0 ? pb_known_indices(graph, x)
                                                                 : NULL;
}

/* A quotient of sizes stays known, whatever the dividend's sign. */
OP(floor_div) {
    pb_value a = widen(graph, pb_call_input(call, 0, PB_NUMBER));
    pb_value b = widen(graph, pb_call_input(call, 1, LIKE(0)));
    const pb_index *sizes[] = {known_size(graph, a), known_size(graph, b)};
    if (sizes[0] && sizes[1] && pb_index_at(graph->indices, *sizes[1])->low > 0) {
        return pb_size_value(graph, pb_index_div(graph->indices, *sizes[0], *sizes[1]), PB_I64);
    }
    /* The truncated quotient is corrected, since a less its floored remainder may overflow. */
    pb_value quotient = divide(graph, a, b);
    if (pb_type_is(type_of(graph, a), PB_UNSIGNED)) {
        return quotient;
    }
    if (pb_type_is(type_of(graph, a), PB_SIGNED)) {
        pb_value rest = subtract(graph, a, multiply(graph, quotient, b));
        pb_value zero = number(graph, a, 0);
        pb_value is_high = either(graph, both(graph, less(graph, rest, zero), less(graph, zero, b)),
                                  both(graph, less(graph, zero, rest), less(graph, b, zero)));
        return subtract(graph, quotient, cast_like(graph, is_high, a));
    }
    pb_value remainder = pb_elementwise(graph, PB_REM, a, b, PB_NONE);
    pb_value excess =
        cast_like(graph, unequal(graph, remainder, pb_floored_remainder(graph, a, b)), a);
    /* floor(a / b) is one too many where the quotient rounds up to an integer. */
    pb_value whole = unary(graph, PB_ROUND, divide(graph, subtract(graph, a, remainder), b));
    pb_value y = choose(graph, is_zero(graph, b), quotient, subtract(graph, whole, excess));
    return cast_like(graph, y, call->inputs[0]);
}

pb_value pb_fixed_power(pb_graph *graph, pb_value x, double exponent) {
    bool is_float = pb_type_is(type_of(graph, x), PB_FLOAT);
    pb_value cheap = PB_NONE;
    double magnitude = is_float ? fabs(exponent) : exponent;
    if (magnitude == 1) {
        cheap = x;
    } else if (magnitude == 2) {
        cheap = square(graph, x);
    } else if (magnitude == 3) {
        cheap = multiply(graph, square(graph, x), x);
    } else if (magnitude == 0.5 && is_float) {
        cheap = unary(graph, PB_SQRT, x);
    } else {
        return power(graph, x, number(graph, x, exponent));
    }
    return exponent < 0 ? reciprocal(graph, cheap) : cheap;
}

OP(pow) {
    pb_value base = pb_call_input(call, 0, PB_NUMBER);
    pb_value exponent = pb_call_input(call, 1, PB_NUMBER);
    bool fractional = pb_type_is(type_of(graph, exponent), PB_FLOAT);
    pb_value x = fractional ? to_float(graph, base) : widen(graph, base);
    pb_tuple shape = pb_common_shape(graph, shape_of(graph, x), shape_of(graph, exponent));
    double known = 0;
    pb_value result = PB_NONE;
    if (pb_known_scalar(graph, exponent, &known) && fabs(known) <= INT32_MAX) {
        result = pb_stretch(graph, pb_fixed_power(graph, x, known), shape);
    } else if (pb_type_is(type_of(graph, x), PB_FLOAT) && pb_known_scalar(graph, base, &known) &&
               known == 2) {
        result = pb_stretch(graph, unary(graph, PB_EXP2, cast_like(graph, exponent, x)), shape);
    } else {
        result = power(graph, x, cast_like(graph, exponent, x));
    }
    return cast_like(graph, result, base);
}

OP(sign) {
    pb_value x = pb_call_input(call, 0, PB_NUMBER);
    pb_value otherwise = choose(graph, is_negative(graph, x), number(graph, x, -1), x);
    return choose(graph, less(graph, number(graph, x, 0), x), number(graph, x, 1), otherwise);
}

OP(trunc) {
    pb_value x = pb_call_input(call, 0, PB_FLOAT);
    return choose(graph, is_negative(graph, x), unary(graph, PB_CEIL, x),
                  unary(graph, PB_FLOOR, x));
}

OP(reciprocal) {
    return reciprocal(graph, pb_call_input(call, 0, PB_FLOAT));
}

OP(clip) {
    pb_value x = pb_call_input(call, 0, PB_NUMBER);
    pb_value low = pb_call_scalar(call, 1, LIKE(0));
    pb_value y = low ? maximum(graph, x, low) : x;
    pb_value high = pb_call_scalar(call, 2, LIKE(0));
    return high ? minimum(graph, y, high) : y;
}

/* ---- Comparisons and logic ---- */

OP(is_nan) {
    return is_nan(graph, pb_call_input(call, 0, PB_FLOAT));
}

OP(is_inf) {
    pb_value x = pb_call_input(call, 0, PB_FLOAT);
    bool negative = pb_call_flag(call, "detect_negative");
    bool positive = pb_call_flag(call, "detect_positive");
    if (!negative && !positive) {
        return filled(graph, PB_BOOL, shape_of(graph, x), 0);
    }
    pb_value tested = negative && positive ? unary(graph, PB_ABS, x) : x;
    return equal(graph, tested, number(graph, x, positive ? INFINITY : -INFINITY));
}

OP(where) {
    pb_value condition = pb_call_input(call, 0, PB_BOOLEAN);
    return choose(graph, condition, call->inputs[1], pb_call_input(call, 2, LIKE(1)));
}

OP(bit_shift) {
    return map_all(graph, call, pb_call_chose(call, "direction", "LEFT") ? PB_SHL : PB_SHR,
                   PB_INTEGER);
}

/* ---- Types ---- */

/* `saturate` and `round_mode` concern only 8-bit floats, which no tensor holds. */
OP(cast) {
    return cast(graph, call->inputs[0], pb_call_type(call, "to", 0));
}

OP(cast_like) {
    return cast_like(graph, call->inputs[0], call->inputs[1]);
}

OP(bit_cast) {
    pb_value x = call->inputs[0];
    pb_type from = type_of(graph, x);
    pb_type to = pb_call_type(call, "to", 0);
    PB_REQUIRE(graph, pb_type_bits(from) == pb_type_bits(to),
               "bit_cast needs types of one width, but has %s and %s", pb_type_name(from),
               pb_type_name(to));
    if (from == to || from == PB_BOOL || to == PB_BOOL) {
        return cast(graph, x, to);
    }
    return pb_node_bitcast(graph, x, to);
}
