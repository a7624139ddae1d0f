/* hiprtc, AMD's compiler as a library, opened on first use. Any thread may call these. */
#ifndef PB_HIP_COMPILE_HIPRTC_H
#define PB_HIP_COMPILE_HIPRTC_H

#include "base/error.h"

typedef struct pb_hiprtc_identity {
    char name[64];       /* of its file, which has the release's number */
    char cache_key[384]; /* the libraries and the options, but for the architecture */
} pb_hiprtc_identity;

/* Fails with PB_UNAVAILABLE, and the way out, where there is no hiprtc of ROCm 6 or 7. */
pb_error *pb_hiprtc_identify(pb_hiprtc_identity *identity);

/* Once that has succeeded: an architecture that it knows, such as "gfx942"; NULL past the last. */
const char *pb_hiprtc_architecture(int32_t number);

/* PB_UNSUPPORTED for any other architecture, which would make hiprtc end the process. */
pb_error *pb_hiprtc_require(const char *architecture);

/* Compiles C++17 into a code object, from malloc. */
pb_error *pb_hiprtc_compile(const char *source, const char *architecture, pb_buffer *code);

#endif
