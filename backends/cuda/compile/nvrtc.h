/* NVRTC, NVIDIA's compiler as a library, opened on first use. Any thread may call these.
 *
 * A machine may have both NVRTC 12 and 13. Each architecture gets the first that knows it, and the
 * first is one whose code this machine's driver can run, if it has a driver. */
#ifndef PB_CUDA_COMPILE_NVRTC_H
#define PB_CUDA_COMPILE_NVRTC_H

#include "base/error.h"

typedef struct pb_nvrtc_identity {
    int32_t major, minor;
    int32_t minimum_driver; /* that loads its code, as pb_program_target has it */
    char cache_key[256];    /* the library and the options, but for the architecture */
} pb_nvrtc_identity;

/* The NVRTC that compiles for an architecture. Fails with PB_UNAVAILABLE, and the way out, where
 * there is no NVRTC 12 or 13, and with PB_UNSUPPORTED where none knows the architecture. */
pb_error *pb_nvrtc_identify(const char *architecture, pb_nvrtc_identity *identity);

/* Compiles C++17, in which functions are device functions by default, into memory from malloc:
 * a cubin for an architecture such as "sm_90a", or terminated PTX for one such as "compute_80".
 * Unless `report` is NULL, it gets the log, from malloc, with each kernel's registers and
 * spills. */
pb_error *pb_nvrtc_compile(const char *source, const char *architecture, pb_buffer *code,
                           char **report);

#endif
