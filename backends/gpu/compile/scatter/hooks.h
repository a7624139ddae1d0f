/* The hooks that the scatter skeletons share. */
#ifndef PB_GPU_COMPILE_SCATTER_HOOKS_H
#define PB_GPU_COMPILE_SCATTER_HOOKS_H

#include "codegen/kernel.h"

/* A scatter plan's axes, as a skeleton counts them. */
typedef struct pb_gpu_scatter_axes {
    pb_axes batch, updates, places, slice;
} pb_gpu_scatter_axes;

/* Each writes a hook, and defines the `fetched` that calls it. A chunk is `lanes` of a slice.
 *
 *     find_place(a, batch, number)                 PLACE_LOADS, of a batch and a number
 *     load_update(a, batch, number, chunk)         UPDATE_LOADS, of the same
 *     store_total(a, batch, place, chunk, total)   OLD_VALUE, of a batch, a place and a chunk */
void pb_gpu_place_hook(pb_kernel *kernel, const pb_gpu_scatter_axes *axes, pb_index place);
void pb_gpu_update_hook(pb_kernel *kernel, const pb_gpu_scatter_axes *axes, int64_t lanes);
void pb_gpu_total_hook(pb_kernel *kernel, const pb_gpu_scatter_axes *axes, int64_t lanes);

#endif
