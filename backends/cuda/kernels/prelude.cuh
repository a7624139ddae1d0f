/* What hooks and portable skeletons need of CUDA. */
#ifndef PB_CUDA_PRELUDE_CUH
#define PB_CUDA_PRELUDE_CUH

constexpr int WARP_SIZE = 32;

#include "cuda/kernels/instructions.cuh"
#include "gpu/kernels/prelude.cuh"

#if __CUDA_ARCH__ >= 800
#define min_f32 min_with_nan
#define max_f32 max_with_nan
#endif

#include "cuda/kernels/tile.cuh"

#endif
