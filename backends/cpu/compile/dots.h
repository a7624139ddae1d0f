/* Contractions for the processor's dot-product instructions. */
#ifndef PB_CPU_COMPILE_DOTS_H
#define PB_CPU_COMPILE_DOTS_H

#include "select/packed_dot.h"

/* As packed dot products, in words of the accumulator's type; no plan if no instruction suits. It
 * may change which operand must be the skeleton's right one. */
pb_packed_dot pb_cpu_packed_dot(pb_schedule *schedule, const pb_plan *plan, int32_t *right_operand);

#endif
