/* Convolutions with a 3 x 3 window, in fewer multiplications. */
#ifndef PB_CPU_COMPILE_WINOGRAD_H
#define PB_CPU_COMPILE_WINOGRAD_H

#include "codegen/kernel.h"

/* Generates a contraction by Winograd's method, if it is such a convolution in f32 with constant
 * weights and that is faster. Otherwise it does nothing, and returns false; if that was its choice
 * for *rank, the rank is spent and becomes 0. */
bool pb_cpu_generate_winograd(pb_emitter *emitter, const pb_plan *plan, int32_t *rank);

#endif
