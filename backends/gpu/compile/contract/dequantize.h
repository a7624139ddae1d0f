/* Quantised weights for gpu/kernels/codes.cuh, which describes their packing. It is the same for
 * every tiling, so all kernels that use a matrix share one copy. */
#ifndef PB_GPU_COMPILE_DEQUANTIZE_H
#define PB_GPU_COMPILE_DEQUANTIZE_H

#include "gpu/compile/contract/matrix.h"

/* Makes a right matrix one of codes, if it can be. */
bool pb_gpu_read_codes(pb_schedule *schedule, pb_gpu_matrix *matrix);

/* The depth that a warp takes from a right matrix at once. */
int64_t pb_gpu_warp_depth(const pb_gpu_matrix *matrix);

/* Adds the packing to the graph, and gives its storages to the operand. */
void pb_gpu_pack_codes(pb_schedule *schedule, const pb_gpu_matrix *matrix, pb_operand *operand);

void pb_gpu_write_codes(pb_kernel *kernel, const pb_gpu_matrix *matrix);

#endif
