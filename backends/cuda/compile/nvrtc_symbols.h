/* The part of nvrtc.h that pb uses, so that building pb needs no CUDA toolkit. */
#ifndef PB_CUDA_COMPILE_NVRTC_SYMBOLS_H
#define PB_CUDA_COMPILE_NVRTC_SYMBOLS_H

#include <stddef.h>

/* X(name, parameters...). Each returns an int status, which is 0 for success. */
#define PB_NVRTC_FUNCTIONS(X)                                                                      \
    X(nvrtcVersion, int *major, int *minor)                                                        \
    X(nvrtcGetNumSupportedArchs, int *count)                                                       \
    X(nvrtcGetSupportedArchs, int *capabilities)                                                   \
    X(nvrtcCreateProgram, void **program, const char *source, const char *name, int header_count,  \
      const char *const *headers, const char *const *header_names)                                 \
    X(nvrtcDestroyProgram, void **program)                                                         \
    X(nvrtcCompileProgram, void *program, int option_count, const char *const *options)            \
    X(nvrtcGetProgramLogSize, void *program, size_t *size)                                         \
    X(nvrtcGetProgramLog, void *program, char *log)                                                \
    X(nvrtcGetCUBINSize, void *program, size_t *size)                                              \
    X(nvrtcGetCUBIN, void *program, char *cubin)                                                   \
    X(nvrtcGetPTXSize, void *program, size_t *size)                                                \
    X(nvrtcGetPTX, void *program, char *ptx)

#endif
