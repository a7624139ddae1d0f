/* What the vendors' compilers, as libraries, have in common. */
#ifndef PB_GPU_COMPILE_COMPILER_H
#define PB_GPU_COMPILE_COMPILER_H

#include "pb.h"

/* Statuses. 0 is success. */
enum {
    PB_GPU_COMPILER_OUT_OF_MEMORY = 1,
    PB_GPU_COMPILER_BAD_SOURCE = 6,
};

/* The two calls that give one of a program's results. */
typedef struct pb_gpu_result {
    int (*get_size)(void *program, size_t *size);
    int (*get)(void *program, char *contents);
} pb_gpu_result;

typedef struct pb_gpu_compiler {
    const char *name;
    int (*compile)(void *program, int option_count, const char *const *options);
    int (*destroy)(void **program);
    pb_gpu_result log, code;
} pb_gpu_compiler;

/* Compiles a program and destroys it. The code is terminated, and from malloc. So is the log, which
 * goes to `report` unless that is NULL. */
pb_error *pb_gpu_compile(const pb_gpu_compiler *compiler, void *program, const char *const *options,
                         int option_count, pb_buffer *code, char **report);

/* Tells a library from others for the kernel cache. Releases may share a version, but no file. */
typedef struct pb_gpu_stamp {
    char text[64];
} pb_gpu_stamp;
pb_gpu_stamp pb_gpu_stamp_of(const char *path);

#endif
