#include "support/captures.h"

#include <dlfcn.h>
#include <string.h>

#include "cuda/run/driver.h"
#include "hip/run/driver.h"
#include "platform/loader.h"
#include "support/emulator.h"

const pb_gpu_calls *vendor_calls(const char *vendor) {
    return strcmp(vendor, "hip") == 0 ? &pb_hip_shared : &pb_cuda_shared;
}

static void *vendor_symbol(bool is_hip, bool is_emulated, const char *name) {
    static const char *const cuda[] = {"libcuda.so.1", NULL};
    static const char *const hip[] = {"libamdhip64.so.7", "libamdhip64.so.6", NULL};
    pb_wanted_library wanted = {.variable = "PB_CUDA_LIBRARY", .names = cuda};
    if (is_hip) {
        wanted =
            (pb_wanted_library){.variable = "PB_HIP_LIBRARY", .names = hip, .roots = pb_rocm_roots};
    }
    return is_emulated ? emulator_symbol(name) : dlsym(pb_loader_search(&wanted), name);
}

gpu_captures find_captures(const char *vendor, bool is_emulated) {
    bool is_hip = vendor_calls(vendor) == &pb_hip_shared;
    const char *begin = is_hip ? "hipStreamBeginCapture" : "cuStreamBeginCapture_v2";
    const char *end = is_hip ? "hipStreamEndCapture" : "cuStreamEndCapture";
    return (gpu_captures){(int (*)(void *, int))vendor_symbol(is_hip, is_emulated, begin),
                          (int (*)(void *, void **))vendor_symbol(is_hip, is_emulated, end)};
}
