/* The floating-point mode that kernels run in: round to nearest, exceptions masked, subnormals
 * kept. It belongs to a thread, and a host program may have set another. */
#ifndef PB_PLATFORM_FLOAT_MODE_H
#define PB_PLATFORM_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)

typedef uint32_t pb_float_mode; /* MXCSR */
enum {
    PB_KERNEL_FLOAT_MODE = 0x1f80
};

static inline pb_float_mode pb_float_mode_get(void) {
    return __builtin_ia32_stmxcsr();
}

static inline void pb_float_mode_set(pb_float_mode mode) {
    __builtin_ia32_ldmxcsr(mode);
}

#else

typedef uint64_t pb_float_mode; /* FPCR */
enum {
    PB_KERNEL_FLOAT_MODE = 0
};

static inline pb_float_mode pb_float_mode_get(void) {
    pb_float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void pb_float_mode_set(pb_float_mode mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

#endif
#endif
