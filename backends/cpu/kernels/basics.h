/* What the CPU's two preludes share, whatever the lanes hold. Each defines `bool` first. */
#ifndef PB_CPU_KERNELS_BASICS_H
#define PB_CPU_KERNELS_BASICS_H

enum {
    false,
    true
};

#define HOOK static inline __attribute__((always_inline, unused))
#define OUT_OF_LINE static __attribute__((noinline, unused))
#define COPY_BITS(to, from) __builtin_memcpy(&(to), &(from), sizeof(to))
#define LOAD(pointer) (*(pointer))
#define RECORD_FAULT(pointer, number) __atomic_store_n(pointer, number, __ATOMIC_RELAXED)

/* Arrays of vectors stay in registers only if the loops over them are unrolled. */
#define PRAGMA(text) _Pragma(#text)
#define UNROLL(count) PRAGMA(GCC unroll count)
#if defined(__clang__) /* given a count, it unrolls before inlining has made the bounds constant   \
                        */
#define UNROLLED PRAGMA(clang loop unroll(full))
#else
#define UNROLLED UNROLL(32)
#endif

#define CONCATENATE(a, b) a##b
#define JOIN(a, b) CONCATENATE(a, b)

/* `restrict` lets the arguments stay in registers across the kernel's stores. */
#define KERNEL_PARAMETERS                                                                          \
    const arguments *restrict a, i64 first_task, i64 end_task, void *restrict scratch
#define EXPORTED __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden")))
#ifdef IS_CONDITIONAL
#define KERNEL_FUNCTION                                                                            \
    OUT_OF_LINE void run_tasks(KERNEL_PARAMETERS);                                                 \
    EXPORTED void KERNEL(KERNEL_PARAMETERS) {                                                      \
        if (*a->condition) {                                                                       \
            run_tasks(a, first_task, end_task, scratch);                                           \
        }                                                                                          \
    }                                                                                              \
    OUT_OF_LINE void run_tasks(KERNEL_PARAMETERS)
#else
#define KERNEL_FUNCTION EXPORTED void KERNEL(KERNEL_PARAMETERS)
#endif

#include "codegen/kernels/scalar.h"

/* ---- Vectors ---- */

#define LANES(type, n) __typeof__(type __attribute__((vector_size((n) * sizeof(type)))))
#define EACH_LANE(n) UNROLLED for (int lane = 0; lane < (n); lane++)
#define EACH_LANE_ROLLED(n) UNROLL(1) for (int lane = 0; lane < (n); lane++)

/* A caller's tensor is aligned only as its elements are, so no alignment is assumed. */
#define UNALIGNED(type, n)                                                                         \
    struct __attribute__((packed, may_alias)) {                                                    \
        LANES(type, n) lanes;                                                                      \
    }
#define LOAD_LANES(type, n, pointer, alignment) (((const UNALIGNED(type, n) *)(pointer))->lanes)
#define STORE_LANES(type, n, pointer, alignment, value)                                            \
    (((UNALIGNED(type, n) *)(pointer))->lanes = (value))

#define VECTOR(type) LANES(type, WIDTH)
#define LOAD_VECTOR(type, pointer) LOAD_LANES(type, WIDTH, pointer, 1)
#define STORE_VECTOR(type, pointer, value) STORE_LANES(type, WIDTH, pointer, 1, value)
#define CONVERT(vector, type) __builtin_convertvector(vector, VECTOR(type))

/* The name of an operation on a whole vector: WIDE(exp_f32) is exp_f32x8. */
#define WIDE(name) JOIN(JOIN(name, x), WIDTH)

/* Subtracting zero spreads a scalar over the lanes and, unlike adding it, keeps -0. */
#define SPLAT(type, value) ((type)(value) - (VECTOR(type)){0})

typedef VECTOR(i32) integers;
typedef integers mask; /* each lane is 0 or all ones, as a comparison gives it */

/* This test also lets both preludes use WIDTH, as prelude.h explains. */
#if WIDTH > 64
#error "there are more lanes than numbers for them"
#endif
#define EIGHT_FROM(n) n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7
HOOK integers lane_numbers(void) {
    static const i32 numbers[] = {EIGHT_FROM(0),  EIGHT_FROM(8),  EIGHT_FROM(16), EIGHT_FROM(24),
                                  EIGHT_FROM(32), EIGHT_FROM(40), EIGHT_FROM(48), EIGHT_FROM(56)};
    return LOAD_VECTOR(i32, numbers);
}

/* Lane i of the result is lane picks[i] of `a` and `b` end to end. The picks should be constant. */
#if defined(__clang__)
#define SHUFFLE(a, b, picks)                                                                       \
    ({                                                                                             \
        __typeof__(a) shuffled = (a);                                                              \
        UNROLLED for (int lane = 0; lane < WIDTH; lane++) {                                        \
            shuffled[lane] = ((picks)[lane] < WIDTH ? (a) : (b))[(picks)[lane] % WIDTH];           \
        }                                                                                          \
        shuffled;                                                                                  \
    })
#else
#define SHUFFLE(a, b, picks)                                                                       \
    __builtin_shuffle(a, b, __builtin_convertvector(picks, __typeof__((a) == (b))))
#endif

#define WIDE_UNARY(name, T, result, value) UNARY(WIDE(name), VECTOR(T), VECTOR(result), value)
#define WIDE_BINARY(name, T, result, value) BINARY(WIDE(name), VECTOR(T), VECTOR(result), value)

#define TRUTH_OPS                                                                                  \
    UNARY(WIDE(splat_bool), bool, VECTOR(bool), SPLAT(bool, a))                                    \
    WIDE_UNARY(not_bool, bool, bool, a ^ 1)                                                        \
    WIDE_BINARY(and_bool, bool, bool, (a) & (b))                                                   \
    WIDE_BINARY(or_bool, bool, bool, a | b)                                                        \
    WIDE_BINARY(xor_bool, bool, bool, a ^ b)

/* For integers of any width. */
#define WRAPPING_OPS(T)                                                                            \
    UNARY(WIDE(splat_##T), T, VECTOR(T), SPLAT(T, a))                                              \
    WIDE_UNARY(neg_##T, T, T, -a)                                                                  \
    WIDE_UNARY(not_##T, T, T, ~a)                                                                  \
    WIDE_BINARY(add_##T, T, T, a + b)                                                              \
    WIDE_BINARY(sub_##T, T, T, a - b)                                                              \
    WIDE_BINARY(and_##T, T, T, (a) & (b))                                                          \
    WIDE_BINARY(or_##T, T, T, a | b)                                                               \
    WIDE_BINARY(xor_##T, T, T, a ^ b)

#define PRODUCT(T) WIDE_BINARY(mul_##T, T, T, (a) * (b))

#define EXTREMES(T)                                                                                \
    WIDE_BINARY(min_##T, T, T, b ^ ((a ^ b) & (VECTOR(T))(a <= b)))                                \
    WIDE_BINARY(max_##T, T, T, a ^ ((a ^ b) & (VECTOR(T))(a <= b)))

/* ---- Chunks and shares ---- */

/* An axis that lanes run along is cut into chunks of WIDTH, of which the last may be a partial one,
 * the tail. Each hook along it comes in two forms, and `is_tail` should be known when compiling. */
#define ON_CHUNK(hook, is_tail, ...)                                                               \
    ((is_tail) ? JOIN(hook, _tail)(__VA_ARGS__) : JOIN(hook, _whole)(__VA_ARGS__))

/* For a hook whose subscripts are hoisted. The first takes its parameters before the chunk, and
 * declares them. The second is a comma and a name for each, and follows its last argument. */
#define FIND_SUBSCRIPTS(hook, ...) FIND_SUBSCRIPTS_##hook(__VA_ARGS__)
#define SUBSCRIPTS(hook) SUBSCRIPTS_##hook

HOOK index_t ceiling_quotient(index_t a, index_t b) {
    return quotient(a + b - 1, b);
}

/* Where part number `part` starts, when `count` things are dealt into `parts` runs whose lengths
 * differ by one at most. */
HOOK index_t share_start(index_t count, index_t parts, index_t part) {
    return quotient(part * count, parts);
}

#endif
