/* The skeletons that only sm_90 has. docs/hopper.md has the method. */
#ifndef PB_CUDA_COMPILE_HOPPER_H
#define PB_CUDA_COMPILE_HOPPER_H

#include "codegen/kernel.h"

/* Adds the launch that carries out a plan, if one of these skeletons suits it better than the
 * portable ones. Otherwise it does nothing and gives false. */
bool pb_hopper_generate(pb_emitter *emitter, const pb_plan *plan);

#endif
