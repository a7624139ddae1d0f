/* Spares the C compiler the part of the prelude that a kernel does not use. */
#ifndef PB_CPU_COMPILE_PRUNE_H
#define PB_CPU_COMPILE_PRUNE_H

#include "plan/target.h"

/* As pb_backend has it. */
void pb_cpu_prune(pb_arena *arena, const pb_target *target, const char **sources, int32_t count);

#endif
