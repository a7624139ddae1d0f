/* AMD's runtime library, opened on first use. */
#ifndef PB_HIP_RUN_VENDOR_H
#define PB_HIP_RUN_VENDOR_H

#include "gpu/run/vendor.h"
#include "hip/run/symbols.h"

/* Where ROCm may be, for pb_wanted_library. */
extern const char *const pb_rocm_roots[];

/* These work once the driver has counted its devices. */
extern pb_gpu_calls pb_hip_shared;
extern pb_hip_calls pb_hip;
extern const pb_gpu_vendor pb_hip_vendor;

/* HIP keeps each thread's last failure, which the host would take for one of its own. Leaving a
 * context clears any of pb's, and the status of each call outside one passes through here. */
int pb_hip_forgotten(int status);

#endif
