/* The parts of hiprtc.h and amd_comgr.h that pb uses, so that building pb needs no ROCm. tests/hip
 * checks them against AMD's headers. */
#ifndef PB_HIP_COMPILE_HIPRTC_SYMBOLS_H
#define PB_HIP_COMPILE_HIPRTC_SYMBOLS_H

#include <stddef.h>

/* X(name, parameters...). Each returns an int status, which is 0 for success. */
#define PB_HIPRTC_FUNCTIONS(X)                                                                     \
    X(hiprtcCreateProgram, void **program, const char *source, const char *name, int header_count, \
      const char *const *headers, const char *const *header_names)                                 \
    X(hiprtcDestroyProgram, void **program)                                                        \
    X(hiprtcCompileProgram, void *program, int option_count, const char *const *options)           \
    X(hiprtcGetProgramLogSize, void *program, size_t *size)                                        \
    X(hiprtcGetProgramLog, void *program, char *log)                                               \
    X(hiprtcGetCodeSize, void *program, size_t *size)                                              \
    X(hiprtcGetCode, void *program, char *code)

/* comgr holds the compiler itself. Its version has a function that returns nothing. */
typedef void (*pb_comgr_version_function)(size_t *major, size_t *minor);
#define PB_COMGR_FUNCTIONS(X)                                                                      \
    X(amd_comgr_get_isa_count, size_t *count)                                                      \
    X(amd_comgr_get_isa_name, size_t number, const char **name)

#endif
