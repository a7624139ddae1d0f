/* What the matrix units multiply. Operands of any format reach them as 16-bit words, so copies,
 * tiles and fragments are the same for all, and only the instruction differs. */
#ifndef PB_GPU_COMPILE_FORMATS_H
#define PB_GPU_COMPILE_FORMATS_H

#include "codegen/kernel.h"

bool pb_gpu_is_packed_dot(pb_schedule *schedule, const pb_plan *plan);
bool pb_gpu_suits_matrix_units(pb_schedule *schedule, const pb_plan *plan);
bool pb_gpu_fills_no_fragment(pb_index_pool *indices, const pb_plan *plan);

void pb_gpu_define_format(pb_kernel *kernel, int32_t left_operand);

#endif
