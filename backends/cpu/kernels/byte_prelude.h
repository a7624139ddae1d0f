/* The prelude of a map whose lanes hold only bytes and truths, so that WIDTH of them fill a
 * register. compile/dialect/bytes.c says which maps those are. */
#ifndef PB_CPU_KERNELS_BYTE_PRELUDE_H
#define PB_CPU_KERNELS_BYTE_PRELUDE_H

typedef unsigned char bool; /* 0 or 1 */

#include "cpu/kernels/basics.h"

#include "cpu/kernels/strides.h"

/* Only a tail goes lane by lane, and it has too many to unroll. */
#undef EACH_LANE
#define EACH_LANE EACH_LANE_ROLLED

#define BYTE_OPS(T)                                                                                \
    WIDE_BINARY(eq_##T, T, bool, -(a == b))                                                        \
    WIDE_BINARY(ne_##T, T, bool, -(a != b))                                                        \
    HOOK VECTOR(T) WIDE(select_##T)(VECTOR(bool) condition, VECTOR(T) a, VECTOR(T) b) {            \
        return b ^ ((a ^ b) & (VECTOR(T))(-condition));                                            \
    }

#define BYTE_NUMBER_OPS(T, Other)                                                                  \
    BYTE_OPS(T)                                                                                    \
    WRAPPING_OPS(T)                                                                                \
    PRODUCT(T)                                                                                     \
    EXTREMES(T)                                                                                    \
    WIDE_BINARY(lt_##T, T, bool, -(a < b))                                                         \
    WIDE_BINARY(le_##T, T, bool, -(a <= b))                                                        \
    WIDE_UNARY(abs_##T, T, T, a ^ ((a ^ -a) & (VECTOR(T))(a < 0)))                                 \
    WIDE_UNARY(cast_##T##_##Other, T, Other, a)                                                    \
    WIDE_UNARY(cast_##T##_bool, T, bool, -(a != 0))                                                \
    WIDE_UNARY(cast_bool_##T, bool, T, a)

BYTE_NUMBER_OPS(i8, u8)
BYTE_NUMBER_OPS(u8, i8)
BYTE_OPS(bool)
TRUTH_OPS

#endif
