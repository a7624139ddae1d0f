/* Copying a row of pixels once for all the taps that slide along it.
 *
 * With a stride of 1, the pixels that one tap reads are those of the tap before, a few lines on. So
 * a stage can hold one tile of pixels with a halo, and the weights of several taps. For that to
 * hold across the end of a row, each row gets further positions, whose results are not stored. */
#ifndef PB_CUDA_COMPILE_HOPPER_SLIDING_H
#define PB_CUDA_COMPILE_HOPPER_SLIDING_H

#include "cuda/compile/hopper/tiling.h"

/* The same contraction, with a plan of longer rows and a step of all the innermost taps. False if
 * neither operand is such a window. */
bool pb_hopper_slide(pb_schedule *schedule, const pb_hopper_contraction *plain,
                     pb_hopper_contraction *sliding);

/* The lines of a stage that an operand takes, for a tile of `size` that `sharers` blocks copy. */
int64_t pb_hopper_stage_lines(const pb_hopper_contraction *contraction,
                              const pb_hopper_operand *operand, int64_t size, int64_t sharers);

#endif
