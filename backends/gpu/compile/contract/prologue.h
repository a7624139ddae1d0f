/* A product's prologue, as gpu/kernels/prologue.cuh runs it. */
#ifndef PB_GPU_COMPILE_PROLOGUE_H
#define PB_GPU_COMPILE_PROLOGUE_H

#include "gpu/compile/contract/product.h"

/* What it adds to each thread's registers, and to the shared memory after the ring. */
int64_t pb_gpu_prologue_registers(pb_schedule *schedule, const pb_plan *prologue,
                                  const pb_gpu_tiling *tiling);
int64_t pb_gpu_prologue_bytes(pb_index_pool *indices, const pb_plan *prologue,
                              const pb_gpu_tiling *tiling);

/* Writes the hooks of the kernel's prologue, which is then its left operand. */
void pb_gpu_write_prologue(pb_kernel *kernel);

#endif
