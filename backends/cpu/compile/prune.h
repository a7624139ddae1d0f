/* Writes translation units, sparing the C compiler the part of the prelude that they do not use. */
#ifndef PB_CPU_COMPILE_PRUNE_H
#define PB_CPU_COMPILE_PRUNE_H

#include "codegen/backend.h"

/* As pb_backend has them. A family's kernels expand their prelude in the same way. */
const int32_t *pb_cpu_find_families(pb_arena *arena, const char *const *sources, int32_t count);
void pb_cpu_write_units(pb_arena *arena, const pb_target *target, pb_unit *const *units,
                        int32_t count);

#endif
