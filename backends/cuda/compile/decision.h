#ifndef PB_CUDA_COMPILE_DECISION_H
#define PB_CUDA_COMPILE_DECISION_H

#include "select/candidates.h"

/* For a pb_target's `decision`. */
extern const pb_method pb_cuda_decision;

#endif
