/* A target's code and constants on one GPU. */
#ifndef PB_GPU_RUN_IMAGE_H
#define PB_GPU_RUN_IMAGE_H

#include "gpu/run/vendor.h"

typedef struct pb_gpu_image {
    const pb_gpu_vendor *vendor;
    const pb_gpu_calls *calls;
    const pb_program_target *target;
    int32_t ordinal;
    int device;
    void *context; /* the device's primary one */
    void *constants;
    const pb_gpu_conditionals *conditionals; /* NULL unless the driver has them */
    void **functions;                        /* they follow the modules */
    void *modules[];
} pb_gpu_image;

/* The error for a driver's status, or NULL. `action` completes "could not ...". */
pb_error *pb_gpu_check(const pb_gpu_vendor *vendor, int status, const char *action);

/* Makes the image's context current, until the matching leave. That passes `error` on. */
pb_error *pb_gpu_enter(const pb_gpu_image *image);
pb_error *pb_gpu_leave(const pb_gpu_image *image, pb_error *error);

/* In an entered context. */
pb_error *pb_gpu_take_memory(const pb_gpu_image *image, size_t size, void **memory);

#endif
