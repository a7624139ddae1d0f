/* NVIDIA's driver library. These may be used once driver.c has opened it. */
#ifndef PB_CUDA_RUN_VENDOR_H
#define PB_CUDA_RUN_VENDOR_H

#include "cuda/run/symbols.h"
#include "gpu/run/vendor.h"

extern pb_gpu_calls pb_cuda_shared;
extern pb_cuda_calls pb_cuda;
extern const pb_gpu_vendor pb_cuda_vendor;

#endif
