/* What the compile side asks about NVIDIA's driver. */
#ifndef PB_CUDA_RUN_DRIVER_H
#define PB_CUDA_RUN_DRIVER_H

#include <stdint.h>

/* 12040 for a driver of CUDA 12.4, or 0 if there is none. It does not start the driver, so the
 * process can still fork. */
int32_t pb_cuda_driver_version(void);

#endif
