/* The scalar operations, listed once for the graph, the interpreter and generated code. */
#ifndef PB_GRAPH_SCALAR_H
#define PB_GRAPH_SCALAR_H

#include "base/type.h"

/* X(identifier, name, operand count, classes of the operands, cost in simple instructions).
 *
 * Operands share one type, and so does the result, except that comparisons give bool, select's
 * first operand is bool, dequantize's is bytes, and cast, narrow and bitcast give the type they are
 * asked for.
 *
 * copy gives its operand, and asks for it to be stored in row-major order. narrow is a cast from
 * f32 to a 16-bit float that fused code need not round, since the user did not ask for it. round
 * goes to the even neighbour on a tie. Integers wrap. Integer div truncates; rem has the dividend's
 * sign, as fmod has; both give 0 for a zero integer divisor. An integer pow with a negative
 * exponent is the truncated quotient (0 for a base of 0). min and max propagate NaN. A shift count
 * outside the width shifts everything out; shr of a signed integer is arithmetic.
 *
 * dequantize is (number - zero) * scale, of the number whose code is in the low bits of a byte. It
 * needs its node's format, so number_format.h defines it, and kernels spell it out. */
#define PB_SCALAR_OPS(X)                                                                           \
    X(COPY, copy, 1, PB_ANY_CLASS, 0)                                                              \
    X(CAST, cast, 1, PB_ANY_CLASS, 1)                                                              \
    X(NARROW, narrow, 1, PB_FLOAT, 0)                                                              \
    X(BITCAST, bitcast, 1, PB_NUMBER, 0)                                                           \
    X(DEQUANTIZE, dequantize, 3, PB_NUMBER, 2)                                                     \
    X(NEG, neg, 1, PB_NUMBER, 1)                                                                   \
    X(ABS, abs, 1, PB_NUMBER, 1)                                                                   \
    X(NOT, not, 1, PB_INTEGER | PB_BOOLEAN, 1)                                                     \
    X(FLOOR, floor, 1, PB_FLOAT, 1)                                                                \
    X(CEIL, ceil, 1, PB_FLOAT, 1)                                                                  \
    X(ROUND, round, 1, PB_FLOAT, 1)                                                                \
    X(SQRT, sqrt, 1, PB_FLOAT, 8)                                                                  \
    X(EXP, exp, 1, PB_FLOAT, 14)                                                                   \
    X(EXP2, exp2, 1, PB_FLOAT, 14)                                                                 \
    X(EXPM1, expm1, 1, PB_FLOAT, 18)                                                               \
    X(LOG, log, 1, PB_FLOAT, 20)                                                                   \
    X(LOG1P, log1p, 1, PB_FLOAT, 26)                                                               \
    X(TANH, tanh, 1, PB_FLOAT, 24)                                                                 \
    X(ERF, erf, 1, PB_FLOAT, 28)                                                                   \
    X(SIN, sin, 1, PB_FLOAT, 30)                                                                   \
    X(COS, cos, 1, PB_FLOAT, 30)                                                                   \
    X(TAN, tan, 1, PB_FLOAT, 36)                                                                   \
    X(ATAN, atan, 1, PB_FLOAT, 26)                                                                 \
    X(ADD, add, 2, PB_NUMBER, 1)                                                                   \
    X(SUB, sub, 2, PB_NUMBER, 1)                                                                   \
    X(MUL, mul, 2, PB_NUMBER, 1)                                                                   \
    X(DIV, div, 2, PB_NUMBER, 8)                                                                   \
    X(REM, rem, 2, PB_NUMBER, 30)                                                                  \
    X(POW, pow, 2, PB_NUMBER, 60)                                                                  \
    X(MIN, min, 2, PB_NUMBER, 2)                                                                   \
    X(MAX, max, 2, PB_NUMBER, 2)                                                                   \
    X(AND, and, 2, PB_INTEGER | PB_BOOLEAN, 1)                                                     \
    X(OR, or, 2, PB_INTEGER | PB_BOOLEAN, 1)                                                       \
    X(XOR, xor, 2, PB_INTEGER | PB_BOOLEAN, 1)                                                     \
    X(SHL, shl, 2, PB_INTEGER, 2)                                                                  \
    X(SHR, shr, 2, PB_INTEGER, 2)                                                                  \
    X(EQ, eq, 2, PB_ANY_CLASS, 1)                                                                  \
    X(NE, ne, 2, PB_ANY_CLASS, 1)                                                                  \
    X(LT, lt, 2, PB_NUMBER, 1)                                                                     \
    X(LE, le, 2, PB_NUMBER, 1)                                                                     \
    X(SELECT, select, 3, PB_ANY_CLASS, 1)

typedef enum pb_scalar_op {
#define X(identifier, name, operand_count, classes, cost) PB_##identifier,
    PB_SCALAR_OPS(X)
#undef X
    PB_SCALAR_OP_COUNT
} pb_scalar_op;

enum {
    PB_MAX_OPERANDS = 3
};

typedef struct pb_scalar_info {
    const char *name;
    int32_t operand_count;
    pb_type_class classes;
    int32_t cost;
} pb_scalar_info;

extern const pb_scalar_info pb_scalar_infos[PB_SCALAR_OP_COUNT];

bool pb_scalar_compares(pb_scalar_op op);
bool pb_scalar_converts(pb_scalar_op op); /* cast, narrow, bitcast */
bool pb_scalar_combines(pb_scalar_op op); /* add, mul, min, max, and, or, xor */

/* The definition of each operation. `operand_type` is the type of the last operand. */
pb_bits pb_scalar_evaluate(pb_scalar_op op, pb_type result_type, pb_type operand_type,
                           const pb_bits *operands);

/* The result of combining nothing. */
pb_bits pb_scalar_identity(pb_scalar_op combiner, pb_type type);

#endif
