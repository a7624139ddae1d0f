/* Operations on whole vectors of integers, and casts to and from them. Signed overflow wraps, by
 * the compiler's flags. */
#ifndef PB_CPU_KERNELS_INTEGER_OPS_H
#define PB_CPU_KERNELS_INTEGER_OPS_H

/* ---- Casts between integers. instructions.h has those that compilers do badly. ---- */

#define CONVERSION(From, To) WIDE_UNARY(cast_##From##_##To, From, To, CONVERT(a, To))

/* Right wherever one of the two types fits in an i32. */
#define THROUGH_I32(From, To)                                                                      \
    WIDE_UNARY(cast_##From##_##To, From, To, WIDE(cast_i32_##To)(WIDE(cast_##From##_i32)(a)))

WIDE_UNARY(cast_i32_i8, i32, i8, low_bytes(a))
WIDE_UNARY(cast_i32_u8, i32, u8, low_bytes(a))
WIDE_UNARY(cast_i32_bool, i32, bool, -(a != 0))
CONVERSION(i32, i16)
CONVERSION(i32, u16)
CONVERSION(i32, u32)
CONVERSION(i32, f32)
CONVERSION(bool, i32)
CONVERSION(u32, i32)
CONVERSION(i8, u8)
CONVERSION(u8, i8)

#define CASTS_OF_SMALL(T)                                                                          \
    THROUGH_I32(T, i64)                                                                            \
    THROUGH_I32(T, f32)                                                                            \
    THROUGH_I32(T, f64)

#define CASTS_OF_NARROW(T)                                                                         \
    CASTS_OF_SMALL(T)                                                                              \
    THROUGH_I32(T, bool)                                                                           \
    THROUGH_I32(bool, T)                                                                           \
    THROUGH_I32(i64, T)

CASTS_OF_SMALL(bool)
CASTS_OF_NARROW(i8)
CASTS_OF_NARROW(u8)
CASTS_OF_NARROW(i16)
CASTS_OF_NARROW(u16)

/* ---- Casts from floats, which saturate, and give 0 for NaN ---- */

HOOK floats without_nan(floats x) {
    return (floats)((mask)x & (x == x));
}

HOOK integers truncate_within(floats x, f32 lowest, f32 highest) {
    /* greater_of gives its second operand for a NaN. */
    floats raised = greater_of(lowest == 0 ? x : without_nan(x), splat(lowest));
    return CONVERT(lesser_of(raised, splat(highest)), i32);
}

/* `through` is a cast to T and back, with no shuffles to pack the lanes and to spread them again.
 */
#define NARROWING(T, lowest, highest)                                                              \
    WIDE_UNARY(through_##T, f32, f32, CONVERT(truncate_within(a, lowest, highest), f32))           \
    WIDE_UNARY(cast_f32_##T, f32, T, WIDE(cast_i32_##T)(truncate_within(a, lowest, highest)))
NARROWING(i8, -128, 127)
NARROWING(u8, 0, 255)
NARROWING(i16, -32768, 32767)
NARROWING(u16, 0, 65535)

/* The last float below 2^31 lacks the last seven bits of the largest i32. */
WIDE_UNARY(cast_f32_i32, f32, i32,
           truncate_within(a, -0x1p31f, 0x1p31f - 128) | ((a >= 0x1p31f) & 127))
WIDE_UNARY(cast_f32_bool, f32, bool, -(a != 0))

HOOK integers WIDE(cast_f64_i32)(doubles x) {
    doubles numbers = BY_REGISTER((packed_mask)REGISTER(x) & (REGISTER(x) == REGISTER(x)));
    doubles raised = BY_REGISTER(packed_greater_of(REGISTER(numbers), packed_splat(-0x1p31)));
    return CONVERT(BY_REGISTER(packed_lesser_of(REGISTER(raised), packed_splat(0x1p31 - 1))), i32);
}

/* Few processors convert vectors of i64, but most values fit in an i32. */
#define CAST_TO_LONG(T)                                                                            \
    HOOK VECTOR(i64) WIDE(cast_##T##_i64)(VECTOR(T) x) {                                           \
        VECTOR(i64) result = WIDE(cast_i32_i64)(WIDE(cast_##T##_i32)(x));                          \
        if (__builtin_expect(is_any_set(-WIDE(le_##T)(SPLAT(T, 0x1p31), WIDE(abs_##T)(x))), 0)) {  \
            EACH_LANE (WIDTH) {                                                                    \
                result[lane] = SATURATED(T, i64, ~__LONG_LONG_MAX__, __LONG_LONG_MAX__, x[lane]);  \
            }                                                                                      \
        }                                                                                          \
        return result;                                                                             \
    }
CAST_TO_LONG(f32)
CAST_TO_LONG(f64)

#define BITCASTS(Float, Integer)                                                                   \
    WIDE_UNARY(bitcast_##Float##_##Integer, Float, Integer, a)                                     \
    WIDE_UNARY(bitcast_##Integer##_##Float, Integer, Float, a)
BITCASTS(f32, i32)
BITCASTS(f32, u32)
BITCASTS(f64, i64)

/* ---- Operations of every width, besides those of basics.h ---- */

#define REMAINDER(T)                                                                               \
    WIDE_BINARY(rem_##T, T, T,                                                                     \
                WIDE(select_##T)(WIDE(eq_##T)(b, SPLAT(T, 0)), b, a - WIDE(div_##T)(a, b) * b))

/* ---- 32 bits ---- */

#define WORD_OPS(T)                                                                                \
    WRAPPING_OPS(T)                                                                                \
    PRODUCT(T)                                                                                     \
    EXTREMES(T)                                                                                    \
    WIDE_COMPARISONS(T)                                                                            \
    WIDE_BINARY(shl_##T, T, T, ((words)a << ((words)b & 31)) & (words)((words)b < 32))

WORD_OPS(i32)
WORD_OPS(u32)
WIDE_BINARY(shr_i32, i32, i32, a >> ((b | ((words)b > 31)) & 31))
WIDE_BINARY(shr_u32, u32, u32, (a >> (b & 31)) & (words)(b < 32))

/* No processor divides vectors of integers, but a quotient of doubles is near enough to truncate.
 * The divisors 0 and -1, whose quotients may not fit, multiply instead. */
HOOK integers WIDE(div_i32)(integers a, integers b) {
    mask multiplies = (b == 0) | (b == -1);
    integers divisor = (integers)choose(multiplies, (floats)SPLAT(i32, 1), (floats)b);
    integers whole = CONVERT(WIDE(cast_i32_f64)(a) / WIDE(cast_i32_f64)(divisor), i32);
    return (integers)choose(multiplies, (floats)(-a & b), (floats)whole);
}
REMAINDER(i32)

/* ---- 8 and 16 bits. What has no instruction at that width is done in 32. ---- */

#define WIDENED(T, x) WIDE(cast_##T##_i32)(x)
#define IN_I32(op, T, result)                                                                      \
    WIDE_BINARY(op##_##T, T, result,                                                               \
                WIDE(cast_i32_##result)(WIDE(op##_i32)(WIDENED(T, a), WIDENED(T, b))))

#define NARROW_OPS(T)                                                                              \
    WRAPPING_OPS(T)                                                                                \
    EXTREMES(T)                                                                                    \
    IN_I32(eq, T, bool)                                                                            \
    IN_I32(ne, T, bool)                                                                            \
    IN_I32(lt, T, bool)                                                                            \
    IN_I32(le, T, bool)                                                                            \
    IN_I32(shl, T, T)                                                                              \
    IN_I32(shr, T, T)                                                                              \
    IN_I32(div, T, T)                                                                              \
    IN_I32(rem, T, T)                                                                              \
    HOOK VECTOR(T) WIDE(select_##T)(truths condition, VECTOR(T) a, VECTOR(T) b) {                  \
        return b ^ ((a ^ b) & WIDE(cast_i32_##T)(-condition));                                     \
    }

NARROW_OPS(i8)
NARROW_OPS(u8)
NARROW_OPS(i16)
NARROW_OPS(u16)
IN_I32(mul, i8, i8)
IN_I32(mul, u8, u8)
PRODUCT(i16)
PRODUCT(u16)

/* ---- 64 bits, a register at a time as doubles are ---- */

#define LONG_REGISTER(x) ((packed_mask)REGISTER((doubles)(x)))
#define LONG_BINARY(name, value)                                                                   \
    HOOK packed_mask packed_##name(packed_mask a, packed_mask b) {                                 \
        return (packed_mask)(value);                                                               \
    }                                                                                              \
    WIDE_BINARY(name, i64, i64, BY_REGISTER(packed_##name(LONG_REGISTER(a), LONG_REGISTER(b))))

WRAPPING_OPS(i64)
PRODUCT(i64)
LONG_COMPARISONS(i64, packed_mask)
LONG_BINARY(min_i64, b ^ ((a ^ b) & (a < b)))
LONG_BINARY(max_i64, b ^ ((a ^ b) & (a > b)))
LONG_BINARY(shl_i64,
            (packed_mask)((packed_words)a << (packed_words)(b & 63)) & ((packed_words)b < 64))
LONG_BINARY(shr_i64, a >> ((b | ((packed_words)b > 63)) & 63))
WIDE_UNARY(cast_i64_bool, i64, bool, WIDE(ne_i64)(a, SPLAT(i64, 0)))

/* As i32 if all lanes are from -2^30 up to 2^30, so that the quotient fits too. */
#define LONG_DIVISION(op)                                                                          \
    HOOK VECTOR(i64) WIDE(op##_i64)(VECTOR(i64) a, VECTOR(i64) b) {                                \
        VECTOR(i64) excess = ((a + (1 << 30)) | (b + (1 << 30))) & -(1ll << 31);                   \
        if (!is_any_set(-WIDE(cast_i64_bool)(excess))) {                                           \
            return WIDE(cast_i32_i64)(                                                             \
                WIDE(op##_i32)(WIDE(cast_i64_i32)(a), WIDE(cast_i64_i32)(b)));                     \
        }                                                                                          \
        VECTOR(i64) result;                                                                        \
        EACH_LANE (WIDTH) {                                                                        \
            result[lane] = op##_i64(a[lane], b[lane]);                                             \
        }                                                                                          \
        return result;                                                                             \
    }
LONG_DIVISION(div)
LONG_DIVISION(rem)

UNARY(WIDE(count_from_i32), i32, integers, a + lane_numbers())
UNARY(WIDE(count_from_i64), i64, VECTOR(i64), a + CONVERT(lane_numbers(), i64))

#define MAGNITUDE(T) WIDE_UNARY(abs_##T, T, T, WIDE(max_##T)(a, -a))
MAGNITUDE(i8)
MAGNITUDE(i16)
MAGNITUDE(i32)
MAGNITUDE(i64)

#endif
