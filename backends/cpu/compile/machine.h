/* The processors that the CPU back end generates code for. */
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
    int64_t cache_bytes;      /* the second level of one core, in the smaller common processors */
    pb_number_format formats; /* that it has dot products for */
    bool has_matrix_unit;     /* for those same formats */
} pb_cpu_machine;

/* What a CPU target's `details` point to. */
typedef struct pb_cpu_details {
    const pb_cpu_machine *machine;
    const char *const *command; /* the compiler and every kernel's flags, up to a NULL */
} pb_cpu_details;

static inline const pb_cpu_machine *pb_cpu_machine_of(const pb_target *target) {
    return ((const pb_cpu_details *)target->details)->machine;
}

#endif
