/* What every CPU kernel starts with: all that codegen/kernels/scalar.h asks of a prelude.
 *
 * Kernels are freestanding C with the vector extensions of gcc and clang. Each has one vector
 * width, the constant WIDTH (4, 8 or 16 lanes), whatever the type of the lanes. They are compiled
 * without floating-point contraction, so a result depends on the source alone and never on how a
 * loop was unrolled: a fused multiply-add happens only where it is written.
 *
 * Kernels share one expansion of these files if they agree on the constants that `#if` tests here
 * (compile/prune.c). So a function here may use no other constant. */
#ifndef PB_CPU_KERNELS_PRELUDE_H
#define PB_CPU_KERNELS_PRELUDE_H

/* Truth values are 0 or 1. With 32 bits, their lanes line up with the floats that they usually
 * choose between. */
typedef int bool;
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

#include "cpu/kernels/lanes.h"

#include "cpu/kernels/instructions.h"

#include "cpu/kernels/vector_ops.h"

#include "cpu/kernels/integer_ops.h"

#include "cpu/kernels/gather.h"

#include "cpu/kernels/math_f64.h"

#include "cpu/kernels/math_f32.h"

/* An axis that lanes run along is cut into chunks of WIDTH, of which the last may be a partial one,
 * the tail. Each hook along it comes in two forms, and `is_tail` should be known when compiling. */
#define ON_CHUNK(hook, is_tail, ...)                                                               \
    ((is_tail) ? JOIN(hook, _tail)(__VA_ARGS__) : JOIN(hook, _whole)(__VA_ARGS__))

HOOK index_t ceiling_quotient(index_t a, index_t b) {
    return quotient(a + b - 1, b);
}

/* Where part number `part` starts, when `count` things are dealt into `parts` runs whose lengths
 * differ by one at most. */
HOOK index_t share_start(index_t count, index_t parts, index_t part) {
    return quotient(part * count, parts);
}

#endif
