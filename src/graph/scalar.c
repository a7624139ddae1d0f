/* The definition of each scalar operation. Floats are computed in double and rounded once, and
 * integers in 64 bits and cut to size. */
#include "graph/scalar.h"

#include <math.h>

const pb_scalar_info pb_scalar_infos[PB_SCALAR_OP_COUNT] = {
#define X(identifier, name, operand_count, classes, cost) {#name, operand_count, classes, cost},
    PB_SCALAR_OPS(X)
#undef X
};

bool pb_scalar_compares(pb_scalar_op op) {
    return op == PB_EQ || op == PB_NE || op == PB_LT || op == PB_LE;
}

bool pb_scalar_converts(pb_scalar_op op) {
    return op == PB_CAST || op == PB_NARROW || op == PB_BITCAST;
}

bool pb_scalar_combines(pb_scalar_op op) {
    return op == PB_ADD || op == PB_MUL || op == PB_MIN || op == PB_MAX || op == PB_AND ||
           op == PB_OR || op == PB_XOR;
}

/* Arithmetic or a comparison on floats, before rounding. */
static double evaluate_real(pb_scalar_op op, double a, double b) {
    static double (*const functions[PB_SCALAR_OP_COUNT])(double) = {
        [PB_ABS] = fabs,  [PB_FLOOR] = floor, [PB_CEIL] = ceil, [PB_ROUND] = nearbyint,
        [PB_SQRT] = sqrt, [PB_EXP] = exp,     [PB_EXP2] = exp2, [PB_EXPM1] = expm1,
        [PB_LOG] = log,   [PB_LOG1P] = log1p, [PB_TANH] = tanh, [PB_ERF] = erf,
        [PB_SIN] = sin,   [PB_COS] = cos,     [PB_TAN] = tan,   [PB_ATAN] = atan};
    switch (op) {
    case PB_NEG:
        return -a;
    case PB_ADD:
        return a + b;
    case PB_SUB:
        return a - b;
    case PB_MUL:
        return a * b;
    case PB_DIV:
        return a / b;
    case PB_REM:
        return fmod(a, b);
    case PB_POW:
        return pow(a, b);
    case PB_MIN:
        return a < b || isnan(a) ? a : b;
    case PB_MAX:
        return a > b || isnan(a) ? a : b;
    case PB_EQ:
        return a == b;
    case PB_NE:
        return a != b;
    case PB_LT:
        return a < b;
    case PB_LE:
        return a <= b;
    default:
        return functions[op] ? functions[op](a) : a;
    }
}

/* Wide enough to hold every integer type's values, so that signs need no cases. */
__extension__ typedef __int128 wide;

static wide widen(pb_type type, pb_bits bits) {
    return pb_type_is(type, PB_SIGNED) ? (wide)pb_bits_to_integer(type, bits) : (wide)bits;
}

static uint64_t integer_power(wide base, wide exponent) {
    uint64_t square = (uint64_t)(exponent >= 0 ? base : base == 0 ? 0 : 1 / base);
    uint64_t power = 1;
    for (wide rest = exponent < 0 ? -exponent : exponent; rest != 0; rest /= 2) {
        power *= rest % 2 ? square : 1;
        square *= square;
    }
    return power;
}

static wide evaluate_integer(pb_scalar_op op, pb_type type, wide a, wide b) {
    bool shifts_out = b < 0 || b >= pb_type_bits(type);
    switch (op) {
    case PB_NEG:
        return -a;
    case PB_ABS:
        return a < 0 ? -a : a;
    case PB_NOT:
        return type == PB_BOOL ? !a : ~a;
    case PB_ADD:
        return a + b;
    case PB_SUB:
        return a - b;
    case PB_MUL:
        return (uint64_t)a * (uint64_t)b;
    case PB_DIV:
        return b == 0 ? 0 : a / b;
    case PB_REM:
        return b == 0 ? 0 : a % b;
    case PB_POW:
        return integer_power(a, b);
    case PB_MIN:
        return a < b ? a : b;
    case PB_MAX:
        return a > b ? a : b;
    case PB_AND:
        return a & b;
    case PB_OR:
        return a | b;
    case PB_XOR:
        return a ^ b;
    case PB_SHL:
        return shifts_out ? 0 : (uint64_t)a << b;
    case PB_SHR:
        return a >> (shifts_out ? 64 : b);
    case PB_EQ:
        return a == b;
    case PB_NE:
        return a != b;
    case PB_LT:
        return a < b;
    default:
        return a <= b;
    }
}

pb_bits pb_scalar_evaluate(pb_scalar_op op, pb_type result_type, pb_type operand_type,
                           const pb_bits *operands) {
    if (op == PB_COPY || op == PB_BITCAST) {
        return operands[0];
    }
    if (op == PB_CAST || op == PB_NARROW) {
        return pb_bits_cast(result_type, operand_type, operands[0]);
    }
    if (op == PB_SELECT) {
        return operands[0] ? operands[1] : operands[2];
    }
    pb_bits a = operands[0];
    pb_bits b = operands[pb_scalar_infos[op].operand_count - 1];
    if (pb_type_is(operand_type, PB_FLOAT)) {
        return pb_bits_from_real(result_type, evaluate_real(op, pb_bits_to_real(operand_type, a),
                                                            pb_bits_to_real(operand_type, b)));
    }
    wide result =
        evaluate_integer(op, operand_type, widen(operand_type, a), widen(operand_type, b));
    return pb_bits_from_integer(result_type, (int64_t)result);
}

pb_bits pb_scalar_identity(pb_scalar_op combiner, pb_type type) {
    switch (combiner) {
    case PB_MUL:
        return pb_bits_from_integer(type, 1);
    case PB_MIN:
        return pb_bits_from_real(type, INFINITY);
    case PB_MAX:
        return pb_bits_from_real(type, -INFINITY);
    case PB_AND:
        return pb_bits_from_integer(type, -1);
    default:
        return 0;
    }
}
