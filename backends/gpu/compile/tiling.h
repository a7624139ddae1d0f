/* Choosing how a contraction is tiled, with no device at hand. */
#ifndef PB_GPU_COMPILE_TILING_H
#define PB_GPU_COMPILE_TILING_H

#include "gpu/compile/product.h"

/* The left matrix has the tile's rows, and the right one its columns. */
typedef struct pb_gpu_contraction {
    pb_gpu_matrix left, right;
    bool is_exact;
} pb_gpu_contraction;

/* The tiling that has the emitter's rank at the typical sizes. */
pb_gpu_tiling pb_gpu_choose_tiling(pb_gpu_writer *writer, const pb_gpu_contraction *contraction);

#endif
