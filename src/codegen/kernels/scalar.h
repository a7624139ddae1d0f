/* The part of generated code that C and the GPU languages share: type names, index arithmetic, and
 * the scalar operations that need no instruction of their own. graph/scalar.h defines them.
 *
 * Hooks call `op_type(...)`, such as add_f32, with the type of the last operand. Casts are
 * `cast_from_to`, and so are bitcasts. The 16-bit floats are held as their bits, and only go
 * through select, a bitcast, and casts to and from f32.
 *
 * A product may be fused into `add`, but never into `sub`. Lowering chooses between the two.
 *
 * Before including this file, a prelude defines `bool` and:
 *   HOOK                  the qualifiers of an inline function
 *   COPY_BITS(to, from)   copies one variable's bytes to another of the same size
 * Anywhere, it defines:
 *   cast_f16_f32, cast_f32_f16, cast_bf16_f32, cast_f32_bf16
 *   for f32 and f64: abs, floor, ceil, round, sqrt, exp, exp2, expm1, log, log1p, tanh, erf, sin,
 *     cos, tan, atan, rem and pow
 *   LOAD(pointer)         reads memory that no thread of this kernel writes
 *   LANES(type, n)        a type of n values that can be assigned and subscripted. Each lane of
 *                         LANES(bool, n) is 0 or 1, in an integer of any width
 *   EACH_LANE(n)          a loop header that counts `lane` from 0
 *   LOAD_LANES(type, n, pointer, alignment), STORE_LANES(type, n, pointer, alignment, value)
 *                         n neighbouring elements, never bools, whose offset in their storage is a
 *                         multiple of `alignment` elements. LOAD_LANES is an expression, as LOAD is
 *   RECORD_FAULT(pointer, number)   stores to an i32 that other threads may store to as well
 */
#ifndef PB_KERNELS_SCALAR_H
#define PB_KERNELS_SCALAR_H

typedef float f32;
typedef double f64;
typedef unsigned short f16;
typedef unsigned short bf16;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;

/* ---- Indices. The printer uses the first two where it can prove that signs do not matter. ---- */

HOOK index_t quotient(index_t a, index_t b) {
    return sizeof a == 4 ? (index_t)((u32)a / (u32)b) : (index_t)((u64)a / (u64)b);
}

HOOK index_t residue(index_t a, index_t b) {
    return a - quotient(a, b) * b;
}

HOOK index_t floor_quotient(index_t a, index_t b) {
    return b > 0 ? a / b - (a % b < 0) : 0;
}

HOOK index_t floor_residue(index_t a, index_t b) {
    return b > 0 ? a - floor_quotient(a, b) * b : 0;
}

HOOK index_t smaller(index_t a, index_t b) {
    return a < b ? a : b;
}

HOOK index_t larger(index_t a, index_t b) {
    return a > b ? a : b;
}

/* The printer writes this line where a kernel indexes by data. */
#define CHECKED_SUBSCRIPT                                                                          \
    HOOK index_t subscript(i64 position, i64 extent, i32 *status, i64 fault, index_t instead) {    \
        position += position < 0 ? extent : 0;                                                     \
        if ((u64)position >= (u64)extent) {                                                        \
            RECORD_FAULT(status, (i32)fault);                                                      \
            return instead;                                                                        \
        }                                                                                          \
        return (index_t)position;                                                                  \
    }

/* ---- Operations ---- */

#define UNARY(name, T, result, value)                                                              \
    HOOK result name(T a) {                                                                        \
        return (result)(value);                                                                    \
    }

#define BINARY(name, T, result, value)                                                             \
    HOOK result name(T a, T b) {                                                                   \
        return (result)(value);                                                                    \
    }

#define SELECT(name, T)                                                                            \
    HOOK T name(bool condition, T a, T b) {                                                        \
        return condition ? a : b;                                                                  \
    }

#define COMPARISONS(T)                                                                             \
    BINARY(eq_##T, T, bool, a == b)                                                                \
    BINARY(ne_##T, T, bool, a != b)                                                                \
    BINARY(lt_##T, T, bool, a < b)                                                                 \
    BINARY(le_##T, T, bool, a <= b)                                                                \
    SELECT(select_##T, T)                                                                          \
    UNARY(cast_##T##_bool, T, bool, a != 0)                                                        \
    UNARY(cast_bool_##T, bool, T, a)

#define FLOAT_OPS(T)                                                                               \
    COMPARISONS(T)                                                                                 \
    UNARY(neg_##T, T, T, -a)                                                                       \
    BINARY(add_##T, T, T, a + b)                                                                   \
    BINARY(sub_##T, T, T, a - b)                                                                   \
    BINARY(mul_##T, T, T, (a) * (b))                                                               \
    BINARY(div_##T, T, T, a / b)                                                                   \
    BINARY(min_##T, T, T, a < b || a != a ? a : b)                                                 \
    BINARY(max_##T, T, T, a > b || a != a ? a : b)

/* U is an unsigned type at least as wide as T and as int, in which overflow is defined. */
#define INTEGER_OPS(T, U, is_signed)                                                               \
    COMPARISONS(T)                                                                                 \
    UNARY(neg_##T, T, T, 0 - (U)a)                                                                 \
    UNARY(abs_##T, T, T, a > 0 || !(is_signed) ? (U)a : 0 - (U)a)                                  \
    UNARY(not_##T, T, T, ~(U)a)                                                                    \
    BINARY(add_##T, T, T, (U)a + (U)b)                                                             \
    BINARY(sub_##T, T, T, (U)a - (U)b)                                                             \
    BINARY(mul_##T, T, T, (U)a *(U)b)                                                              \
    BINARY(div_##T, T, T, b == 0 ? 0 : (is_signed) && b == (T)(-1) ? neg_##T(a) : a / b)           \
    BINARY(rem_##T, T, T, b == 0 || ((is_signed) && b == (T)(-1)) ? 0 : a % b)                     \
    BINARY(min_##T, T, T, a < b ? a : b)                                                           \
    BINARY(max_##T, T, T, a > b ? a : b)                                                           \
    BINARY(and_##T, T, T, (a) & (b))                                                               \
    BINARY(or_##T, T, T, a | b)                                                                    \
    BINARY(xor_##T, T, T, a ^ b)                                                                   \
    BINARY(shl_##T, T, T, (U)b < 8 * sizeof a ? (U)a << b : 0)                                     \
    BINARY(shr_##T, T, T, (U)b < 8 * sizeof a ? a >> b : a >> (8 * sizeof a - 1) >> 1)             \
    HOOK T pow_##T(T base, T exponent) {                                                           \
        bool inverse = (is_signed) && (i64)exponent < 0;                                           \
        U power = 1;                                                                               \
        U square = (U)(inverse ? div_##T(1, base) : base);                                         \
        for (U rest = inverse ? 0 - (U)exponent : (U)exponent; rest != 0; rest >>= 1) {            \
            power *= rest & 1 ? square : 1;                                                        \
            square *= square;                                                                      \
        }                                                                                          \
        return (T)power;                                                                           \
    }

FLOAT_OPS(f32)
FLOAT_OPS(f64)
INTEGER_OPS(i8, u32, 1)
INTEGER_OPS(i16, u32, 1)
INTEGER_OPS(i32, u32, 1)
INTEGER_OPS(i64, u64, 1)
INTEGER_OPS(u8, u32, 0)
INTEGER_OPS(u16, u32, 0)
INTEGER_OPS(u32, u32, 0)
INTEGER_OPS(u64, u64, 0)
SELECT(select_f16, f16)
SELECT(select_bf16, bf16)
SELECT(select_bool, bool)
UNARY(not_bool, bool, bool, !a)
BINARY(and_bool, bool, bool, (a) & (b))
BINARY(or_bool, bool, bool, a | b)
BINARY(xor_bool, bool, bool, a ^ b)
BINARY(eq_bool, bool, bool, a == b)
BINARY(ne_bool, bool, bool, a != b)

/* ---- Casts. There are too many pairs to define each in every kernel, so the printer writes the
 * line for each one that it uses, other than those above and those of the 16-bit floats. ---- */

#define PLAIN_CAST(From, To) UNARY(cast_##From##_##To, From, To, a)

/* `highest` may round up as a float, to the first value that is out of range. */
#define SATURATED(From, To, lowest, highest, x)                                                    \
    ((x) >= (From)(highest)  ? (To)(highest)                                                       \
     : (x) <= (From)(lowest) ? (To)(lowest)                                                        \
     : (x) == (x)            ? (To)(x)                                                             \
                             : 0)
#define SATURATING_CAST(From, To, lowest, highest)                                                 \
    UNARY(cast_##From##_##To, From, To, SATURATED(From, To, lowest, highest, a))

#define BIT_COPY(name, From, To)                                                                   \
    HOOK To name(From from) {                                                                      \
        To to;                                                                                     \
        COPY_BITS(to, from);                                                                       \
        return to;                                                                                 \
    }
#define BITCAST(From, To) BIT_COPY(bitcast_##From##_##To, From, To)

/* Constants reach source as bit patterns. */
BIT_COPY(bits_f32, u32, f32)
BIT_COPY(bits_f64, u64, f64)

#endif
