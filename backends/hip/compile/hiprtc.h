/* hiprtc, AMD's compiler as a library, opened on first use. Any thread may call these. */
#ifndef PB_HIP_COMPILE_HIPRTC_H
#define PB_HIP_COMPILE_HIPRTC_H

#include "codegen/backend.h"

typedef PB_VECTOR(const char *) pb_architecture_vector;

/* Those that it knows, such as "gfx942". Fails with PB_UNAVAILABLE, and the way out, where there is
 * no hiprtc of ROCm 6 or 7. */
pb_architecture_vector pb_hiprtc_architectures(pb_arena *arena);

/* Gives a target its toolchain and its cache key. PB_UNSUPPORTED for any other architecture, which
 * would make hiprtc end the process. */
void pb_hiprtc_describe(pb_arena *arena, pb_target *target);

/* Compiles C++17 for such a target into a code object, from malloc. */
pb_error *pb_hiprtc_compile(const pb_target *target, const char *source, pb_buffer *code);

#endif
