/* The simple operations on whole vectors of floats and truths. compile/dialect.c tells the printer
 * which exist, here and in integer_ops.h; for any other it loops over the lanes with the scalar
 * operation. */
#ifndef PB_CPU_KERNELS_VECTOR_OPS_H
#define PB_CPU_KERNELS_VECTOR_OPS_H

#define WIDE_ARITHMETIC(T)                                                                         \
    UNARY(WIDE(splat_##T), T, VECTOR(T), SPLAT(T, a))                                              \
    WIDE_BINARY(add_##T, T, T, a + b)                                                              \
    WIDE_BINARY(sub_##T, T, T, a - b)                                                              \
    WIDE_BINARY(mul_##T, T, T, (a) * (b))

#define WIDE_COMPARISONS(T)                                                                        \
    WIDE_BINARY(eq_##T, T, bool, -(a == b))                                                        \
    WIDE_BINARY(ne_##T, T, bool, -(a != b))                                                        \
    WIDE_BINARY(lt_##T, T, bool, -(a < b))                                                         \
    WIDE_BINARY(le_##T, T, bool, -(a <= b))                                                        \
    HOOK VECTOR(T) WIDE(select_##T)(truths condition, VECTOR(T) a, VECTOR(T) b) {                  \
        return (VECTOR(T))choose(-condition, (floats)a, (floats)b);                                \
    }

WIDE_ARITHMETIC(f32)
WIDE_COMPARISONS(f32)
WIDE_UNARY(neg_f32, f32, f32, -a)
WIDE_UNARY(abs_f32, f32, f32, (words)a & 0x7fffffff)
WIDE_BINARY(div_f32, f32, f32, a / b)

/* Against a constant, as in a clip, one instruction keeps NaN. Otherwise all ones is a NaN. */
#define EXTREME(name, instruction)                                                                 \
    HOOK floats WIDE(name)(floats a, floats b) {                                                   \
        if (__builtin_constant_p(b) && !any_lane(b != b)) {                                        \
            return instruction(b, a);                                                              \
        }                                                                                          \
        return (floats)((mask)instruction(a, b) | (a != a));                                       \
    }
EXTREME(min_f32, lesser_of)
EXTREME(max_f32, greater_of)

WIDE_ARITHMETIC(f64)
WIDE_UNARY(neg_f64, f64, f64, -a)
WIDE_UNARY(abs_f64, f64, f64, (VECTOR(u64))a & ~0ull >> 1)
WIDE_BINARY(div_f64, f64, f64, a / b)

/* `Packed` is one register of such 64-bit lanes. */
#define LONG_COMPARISON(name, T, Packed, relation)                                                 \
    WIDE_BINARY(name, T, bool,                                                                     \
                -WIDE(cast_i64_i32)((VECTOR(i64))BY_REGISTER(                                      \
                    (Packed)REGISTER((doubles)a) relation(Packed) REGISTER((doubles)b))))

#define LONG_COMPARISONS(T, Packed)                                                                \
    LONG_COMPARISON(eq_##T, T, Packed, ==)                                                         \
    LONG_COMPARISON(ne_##T, T, Packed, !=)                                                         \
    LONG_COMPARISON(lt_##T, T, Packed, <)                                                          \
    LONG_COMPARISON(le_##T, T, Packed, <=)                                                         \
    HOOK VECTOR(T) WIDE(select_##T)(truths condition, VECTOR(T) a, VECTOR(T) b) {                  \
        doubles chosen = (doubles)WIDE(cast_i32_i64)(-condition);                                  \
        return (VECTOR(T))BY_REGISTER(packed_choose((packed_mask)REGISTER(chosen),                 \
                                                    REGISTER((doubles)a), REGISTER((doubles)b)));  \
    }

LONG_COMPARISONS(f64, packed)

#define EXTREME_F64(name, instruction)                                                             \
    WIDE_BINARY(name, f64, f64,                                                                    \
                BY_REGISTER((packed_mask)instruction(REGISTER(a), REGISTER(b)) |                   \
                            (REGISTER(a) != REGISTER(a))))
EXTREME_F64(min_f64, packed_lesser_of)
EXTREME_F64(max_f64, packed_greater_of)

WIDE_COMPARISONS(bool)
TRUTH_OPS

/* ---- Casts between floats ---- */

UNARY(WIDE(splat_f16), f16, halves, SPLAT(f16, a))
UNARY(WIDE(splat_bf16), bf16, halves, SPLAT(bf16, a))

WIDE_UNARY(cast_f64_f32, f64, f32, CONVERT(a, f32))
WIDE_UNARY(cast_bf16_f32, bf16, f32, widen_halves(a) << 16)

HOOK halves WIDE(cast_f32_bf16)(floats x) {
    words bits = (words)x;
    words nearest_even = bits + 0x7fff + (bits >> 16 & 1);
    words quiet_nan = bits | 0x400000;
    return CONVERT((words)choose(x != x, (floats)quiet_nan, (floats)nearest_even) >> 16, u16);
}

/* A scalar function that is one lane of the vector one, and so gives the same bits. */
#define ONE_LANE(name, T, result) UNARY(name, T, result, WIDE(name)(SPLAT(T, a))[0])

ONE_LANE(abs_f32, f32, f32)
ONE_LANE(cast_f16_f32, f16, f32)
ONE_LANE(cast_f32_f16, f32, f16)
ONE_LANE(cast_bf16_f32, bf16, f32)
ONE_LANE(cast_f32_bf16, f32, bf16)

#endif
