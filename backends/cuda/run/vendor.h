/* NVIDIA's driver library, opened on first use. */
#ifndef PB_CUDA_RUN_VENDOR_H
#define PB_CUDA_RUN_VENDOR_H

#include "cuda/run/symbols.h"
#include "gpu/run/vendor.h"

/* Fails with PB_UNAVAILABLE, and the way out, if the driver is missing or old or has no device.
 * The rest may be used once it has succeeded. */
pb_error *pb_cuda_start(void);

extern pb_gpu_calls pb_cuda_shared;
extern pb_cuda_calls pb_cuda;
extern const pb_gpu_vendor pb_cuda_vendor;

#endif
