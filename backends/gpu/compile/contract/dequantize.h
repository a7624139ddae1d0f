/* Quantised weights for gpu/kernels/codes.cuh. Their packing is the same for every tiling, so all
 * kernels that use a matrix share one copy. */
#ifndef PB_GPU_COMPILE_DEQUANTIZE_H
#define PB_GPU_COMPILE_DEQUANTIZE_H

#include "gpu/compile/contract/matrix.h"

/* Makes a right matrix one of codes, if it can be. */
bool pb_gpu_read_codes(pb_schedule *schedule, pb_gpu_matrix *matrix);

/* The depth that a warp takes from a right matrix at once. */
int64_t pb_gpu_warp_depth(const pb_gpu_matrix *matrix);

/* The instructions that turn one code into a float. */
double pb_gpu_dequantizing_instructions(const pb_gpu_matrix *matrix);

void pb_gpu_write_codes(pb_kernel *kernel, const pb_gpu_matrix *matrix);

#endif
