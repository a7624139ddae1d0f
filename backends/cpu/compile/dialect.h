/* C with vector extensions, as cpu/kernels/prelude.h sets it up. */
#ifndef PB_CPU_COMPILE_DIALECT_H
#define PB_CPU_COMPILE_DIALECT_H

#include "codegen/kernel.h"

extern const pb_dialect pb_cpu_dialect;

#endif
