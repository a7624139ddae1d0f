/* NVIDIA's driver library, opened on first use. */
#ifndef PB_CUDA_RUN_DRIVER_H
#define PB_CUDA_RUN_DRIVER_H

#include "cuda/run/symbols.h"
#include "gpu/run/vendor.h"

/* These work once the driver has counted its devices. */
extern pb_gpu_calls pb_cuda_shared;
extern pb_cuda_calls pb_cuda;
extern const pb_gpu_conditionals pb_cuda_conditionals;

/* 12040 for a driver of CUDA 12.4, or 0 if there is none. It does not start the driver, so the
 * process can still fork. */
int32_t pb_cuda_driver_version(void);

#endif
