/* What the vendors' compilers, as libraries, have in common. */
#ifndef PB_GPU_COMPILE_COMPILER_H
#define PB_GPU_COMPILE_COMPILER_H

#include "base/error.h"

/* Opens the library of this name in the folder of `path`, or gives NULL. */
void *pb_gpu_open_beside(const char *path, const char *name);

/* Tells a library from others for the kernel cache. Releases may share a version, but not a file.
 */
typedef struct pb_gpu_stamp {
    char text[64];
} pb_gpu_stamp;
pb_gpu_stamp pb_gpu_stamp_of(const char *path);

/* One of a program's results, terminated, from malloc. `data` is NULL if it cannot be had. */
pb_buffer pb_gpu_fetch_result(void *program, int (*get_size)(void *, size_t *),
                              int (*get)(void *, char *));

#endif
