/* AMD's runtime library, opened on first use. */
#ifndef PB_HIP_RUN_DRIVER_H
#define PB_HIP_RUN_DRIVER_H

#include "gpu/run/vendor.h"
#include "hip/run/symbols.h"

/* Where ROCm may be, for pb_wanted_library. */
extern const char *const pb_rocm_roots[];

/* These work once the driver has counted its devices. */
extern pb_gpu_calls pb_hip_shared;
extern pb_hip_calls pb_hip;

#endif
