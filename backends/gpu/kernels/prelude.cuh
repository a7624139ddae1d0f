/* The definitions that codegen/kernels/scalar.h asks for, on any vendor's instructions. A vendor's
 * own prelude includes those first, and afterwards its tile layer. */
#ifndef PB_GPU_PRELUDE_CUH
#define PB_GPU_PRELUDE_CUH

#define HOOK __device__ __forceinline__
#define COPY_BITS(to, from) memcpy(&(to), &(from), sizeof(to))

#include "codegen/kernels/scalar.h"
#include "gpu/kernels/lanes.cuh"

/* These compilers would fuse a product into a difference, which scalar.h forbids. */
#define sub_f32 unfused_difference
#define sub_f64 unfused_difference

/* What matrix units multiply: both operands' format, or the left one's by the right one's. */
enum class format {
    f16,
    bf16,
    tf32,
    e4m3,
    i8,
    u8_by_i8,
    i8_by_u8
};

HOOK f32 cast_f16_f32(f16 value) {
    return f16_to_f32(value);
}

HOOK f16 cast_f32_f16(f32 value) {
    return f32_to_f16(value);
}

HOOK f32 cast_bf16_f32(bf16 value) {
    return bf16_to_f32(value);
}

HOOK bf16 cast_f32_bf16(f32 value) {
    return f32_to_bf16(value);
}

template <auto pack, int count> HOOK lanes<u16, count> narrow_pairs(lanes<f32, count> wide) {
    lanes<u32, count / 2> pairs;
    EACH_LANE (count / 2) {
        pairs[lane] = pack(wide[2 * lane], wide[2 * lane + 1]);
    }
    lanes<u16, count> narrow;
    COPY_BITS(narrow, pairs);
    return narrow;
}

template <typename To, typename From, int count>
HOOK lanes<To, count> cast_lanes(lanes<From, count> from) {
    lanes<To, count> to;
    EACH_LANE (count) {
        to[lane] = (To)from[lane];
    }
    return to;
}

#define VECTOR_FORMS(count)                                                                        \
    HOOK lanes<f32, count> splat_f32x##count(f32 value) {                                          \
        return splat<count>(value);                                                                \
    }                                                                                              \
    HOOK lanes<bool, count> cast_u8_boolx##count(lanes<u8, count> from) {                          \
        return cast_lanes<bool>(from);                                                             \
    }                                                                                              \
    HOOK lanes<u8, count> cast_bool_u8x##count(lanes<bool, count> from) {                          \
        return cast_lanes<u8>(from);                                                               \
    }                                                                                              \
    HOOK lanes<f16, count> cast_f32_f16x##count(lanes<f32, count> wide) {                          \
        return narrow_pairs<pack_f16>(wide);                                                       \
    }                                                                                              \
    HOOK lanes<bf16, count> cast_f32_bf16x##count(lanes<f32, count> wide) {                        \
        return narrow_pairs<pack_bf16>(wide);                                                      \
    }

VECTOR_FORMS(2)
VECTOR_FORMS(4)
VECTOR_FORMS(8)

#define FROM_C(op, function)                                                                       \
    UNARY(op##_f32, f32, f32, function##f(a))                                                      \
    UNARY(op##_f64, f64, f64, function(a))

FROM_C(abs, fabs)
FROM_C(floor, floor)
FROM_C(ceil, ceil)
FROM_C(round, rint)
FROM_C(sqrt, sqrt)
FROM_C(exp, exp)
FROM_C(expm1, expm1)
FROM_C(log, log)
FROM_C(log1p, log1p)
FROM_C(tanh, tanh)
FROM_C(erf, erf)
FROM_C(sin, sin)
FROM_C(cos, cos)
FROM_C(tan, tan)
FROM_C(atan, atan)
UNARY(exp2_f64, f64, f64, exp2(a))
/* CUDA reaches a subnormal result by squaring, which is inexact at a whole power. */
UNARY(exp2_f32, f32, f32, exp2f(a < -126 ? a + 64 : a) * (a < -126 ? 0x1p-64f : 1))
BINARY(rem_f32, f32, f32, fmodf(a, b))
BINARY(rem_f64, f64, f64, fmod(a, b))

/* The vendors' powers may be off in the last place, even that of 3 to the 1, which a truncation
 * would show. So the whole power of a whole number is rounded. */
#define POWER(T, function)                                                                         \
    HOOK T pow_##T(T base, T exponent) {                                                           \
        T power = function(base, exponent);                                                        \
        bool is_whole = base == round_##T(base) && exponent == round_##T(abs_##T(exponent));       \
        return is_whole ? round_##T(power) : power;                                                \
    }

POWER(f32, powf)
POWER(f64, pow)

/* Waits for the kernels before this one, and only then lets those after it start. If they started
 * sooner, so would theirs, and blocks would pile up on whichever processors still had room.
 *
 * A small kernel takes next to no room, and is over too soon for its successors to load their
 * weights meanwhile. It lets them in at once. */
HOOK void start_in_order(bool is_small = false) {
    if (is_small) {
        launch_dependents();
    }
    wait_for_predecessors();
    if (!is_small) {
        launch_dependents();
    }
}

#endif
