/* The cost model of the portable contraction skeletons, which lists their tilings. */
#ifndef PB_GPU_COMPILE_TILING_H
#define PB_GPU_COMPILE_TILING_H

#include "gpu/compile/contract/product.h"

/* The left matrix has the tile's rows, and the right one its columns. */
typedef struct pb_gpu_contraction {
    pb_gpu_matrix left, right;
    bool is_exact;
} pb_gpu_contraction;

/* Offers every tiling that fits, at its cycles for the typical sizes, launch included. Each is
 * settled as far as its `shared_bytes`. */
void pb_gpu_offer_tilings(pb_candidates *list, const pb_method *method,
                          const pb_gpu_contraction *contraction);

#endif
