/* The selectors for the skeletons that only sm_90 has. docs/hopper.md has their methods. */
#ifndef PB_CUDA_COMPILE_HOPPER_SELECTORS_H
#define PB_CUDA_COMPILE_HOPPER_SELECTORS_H

#include "select/candidates.h"

/* The portable tilings compete with this skeleton's own. */
bool pb_hopper_propose_contraction(pb_candidates *list, const pb_plan *plan);

bool pb_hopper_propose_attention(pb_candidates *list, const pb_plan *plan);

#endif
