/* What the GPU's emitters share. */
#ifndef PB_GPU_COMPILE_EMIT_H
#define PB_GPU_COMPILE_EMIT_H

#include "codegen/kernel.h"

/* For a pb_dialect whose prelude includes gpu/kernels/prelude.cuh. */
bool pb_gpu_has_vector_form(const pb_target *target, pb_scalar_op op, pb_type type,
                            pb_type result_type, int32_t lanes);

/* A compiler moves no load above a store or a barrier, so a hook that loads for itself waits for
 * memory each time. This writes a hook like `hook` for each load, which the skeleton calls as early
 * as it likes, and makes what they give inputs of `hook`. It defines `type` as the `fetched`, of
 * gpu/kernels/fetched.cuh, that calls them. */
void pb_gpu_fetch(pb_kernel *kernel, const char *type, pb_hook *hook, pb_term_vector loads);

typedef struct pb_gpu_block {
    int64_t threads;
    int64_t shared_bytes;
    int64_t cluster; /* the blocks in one; 0 or 1 for none */
} pb_gpu_block;

/* An emitter's last call. `skeleton` is a path such as "gpu/kernels/map.cu". It defines THREADS and
 * SHARED_BYTES, and lets the kernel start early where the GPU can. */
void pb_gpu_finish(pb_kernel *kernel, const char *skeleton, pb_index blocks, pb_gpu_block block);

#endif
