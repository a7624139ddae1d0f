/* How hooks are spelled in CUDA. */
#ifndef PB_CUDA_COMPILE_DIALECT_H
#define PB_CUDA_COMPILE_DIALECT_H

#include "codegen/kernel.h"

extern const pb_dialect pb_cuda_dialect;

#endif
