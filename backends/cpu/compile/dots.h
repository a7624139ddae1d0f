/* Contractions for the processor's dot-product instructions. */
#ifndef PB_CPU_COMPILE_DOTS_H
#define PB_CPU_COMPILE_DOTS_H

#include "select/packed_dot.h"

/* The contraction in words of the accumulator's type, or no plan if no instruction suits it. It may
 * change which operand must be the skeleton's right one. */
pb_wording pb_cpu_in_words(pb_schedule *schedule, const pb_plan *plan, int32_t *right_operand);

#endif
