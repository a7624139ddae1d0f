/* All that the CPU's cost models know about a processor. backend.c has the table. */
#ifndef PB_CPU_COMPILE_MACHINE_H
#define PB_CPU_COMPILE_MACHINE_H

#include "plan/target.h"

typedef struct pb_cpu_machine {
    const char *architecture;
    const char *family; /* how its compilers' triples start */
    const char *flags[32];
    int32_t width;            /* f32 lanes in a register */
    int32_t registers;        /* for vectors */
    bool has_fma;             /* without it, a product needs a register of its own */
    int64_t cache_bytes;      /* the second level of one core */
    pb_number_format formats; /* that it has dot products for */
    bool has_matrix_unit;     /* for those same formats */
    int32_t cores;            /* that kernels are likeliest to run on */
} pb_cpu_machine;

/* What is about the same on all of them, for one core. */
enum {
    PB_CPU_CACHE_LINE = 64,
    PB_CPU_NARROWEST_WIDTH = 4,         /* of a kernel's vectors */
    PB_CPU_LONGEST_SHUFFLED_STRIDE = 3, /* past it, an access is as quick lane by lane */
    PB_CPU_INSTRUCTIONS_PER_CYCLE =
        2, /* on vectors: multiply-adds, and as many loads beside them */
    PB_CPU_MULTIPLY_ADD_LATENCY = 4,
    PB_CPU_PANEL_VECTORS = 2, /* across a panel of quantised weights: each broadcast serves two */
    PB_CPU_MEMORY_BYTES_PER_CYCLE = 2, /* its share, when all cores read and write */
    PB_CPU_LAUNCH_CYCLES = 3000,   /* to hand a kernel to the threads, or to wait for the last */
    PB_CPU_ITEMS_FOR_A_CORE = 4,   /* to share evenly; with fewer, rows are cut into pieces */
    PB_CPU_CACHED_BYTES = 8 << 20, /* of one tensor, that the last cache keeps between kernels */
};

/* What a CPU target's `details` point to. */
typedef struct pb_cpu_details {
    const pb_cpu_machine *machine;
    const char *const *command; /* the compiler and every kernel's flags, up to a NULL */
} pb_cpu_details;

static inline const pb_cpu_machine *pb_cpu_machine_of(const pb_target *target) {
    return ((const pb_cpu_details *)target->details)->machine;
}

/* The lanes of a type that fill a register, but never fewer than a kernel's vectors can have. */
static inline int32_t pb_cpu_lanes_of(const pb_target *target, pb_type type) {
    int32_t width = pb_cpu_machine_of(target)->width;
    return pb_type_bits(type) == 64 && width > 4 ? width / 2 : width;
}

#endif
