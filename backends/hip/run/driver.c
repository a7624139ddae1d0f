/* The HIP back end's run side: finding the runtime and its devices, and choosing a target. The rest
 * is in backends/gpu/run. A failure to start is not remembered, so a later call tries again. */
#include <stdio.h>
#include <string.h>

#include "gpu/run/device.h"
#include "hip/run/vendor.h"
#include "platform/loader.h"

enum {
    OLDEST_MAJOR = 6
};

const char *const pb_rocm_roots[] = {"ROCM_PATH", "HIP_PATH", "CONDA_PREFIX", "/opt/rocm", NULL};

#define OWN_ROW(result, name, ...) {#name, &pb_hip.name},
#define SHARED_ROW(field, name) {#name, &pb_hip_shared.field},
static const pb_wanted_library runtime_library = {
    .title = "AMD's HIP runtime",
    .advice = "install ROCm 6 or 7",
    .variable = "PB_HIP_LIBRARY",
    .names = (const char *[]){"libamdhip64.so.7", "libamdhip64.so.6", NULL},
    .roots = pb_rocm_roots,
    .symbols =
        (const pb_loader_symbol[]){PB_HIP_OWN_CALLS(OWN_ROW) PB_HIP_SHARED_CALLS(SHARED_ROW){0}},
};

static pb_once started;
static int runtime_version; /* 6030 for 6.3 */

static pb_error *start(void) {
    PB_RETURN_IF_ERROR(pb_loader_open(&runtime_library, NULL));
    int version = 0; /* 60342134 for 6.3.42134 */
    int status = pb_hip.hipInit(0);
    status = status ? status : pb_hip.hipRuntimeGetVersion(&version);
    if (pb_hip_forgotten(status) != 0) {
        return pb_error_new(PB_UNAVAILABLE,
                            "the HIP runtime %s (status %d); check rocminfo, the access to "
                            "/dev/kfd and HIP_VISIBLE_DEVICES",
                            status == PB_hipErrorNoDevice ? "finds no GPU" : "cannot start",
                            status);
    }
    int major = version / 10000000;
    int minor = version / 100000 % 100;
    if (major < OLDEST_MAJOR) {
        return pb_error_new(PB_UNAVAILABLE,
                            "the HIP runtime is version %d.%d; pb needs ROCm 6 or 7", major, minor);
    }
    runtime_version = major * 1000 + minor * 10;
    return NULL;
}

static pb_error *count_devices(int32_t *count) {
    *count = 0;
    PB_RETURN_IF_ERROR(pb_run_once(&started, start));
    if (pb_hip_forgotten(pb_hip.hipGetDeviceCount(count)) != 0 || *count == 0) {
        return pb_error_new(PB_UNAVAILABLE, "the HIP runtime lists no GPU; check rocminfo");
    }
    return NULL;
}

static pb_error *get_properties(int32_t ordinal, pb_hip_properties *properties) {
    *properties = (pb_hip_properties){0};
    PB_RETURN_IF_ERROR(pb_run_once(&started, start));
    if (pb_hip_forgotten(pb_hip.hipGetDevicePropertiesR0600(properties, ordinal)) != 0) {
        return pb_error_new(PB_UNAVAILABLE, "the HIP runtime has no GPU %d; see `pb devices`",
                            ordinal);
    }
    return NULL;
}

/* The architecture's features are left out: code that names none runs with any. */
static pb_error *describe(int32_t ordinal, pb_device_info *info) {
    pb_hip_properties found;
    PB_RETURN_IF_ERROR(get_properties(ordinal, &found));
    *info = (pb_device_info){.driver_version = runtime_version,
                             .memory_bytes = (int64_t)found.memory_bytes};
    snprintf(info->model, sizeof info->model, "%.*s", (int)sizeof info->model - 1, found.name);
    snprintf(info->architecture, sizeof info->architecture, "%.*s",
             (int)strcspn(found.architecture, ":"), found.architecture);
    return NULL;
}

static int32_t rate(const pb_device_info *info, const pb_program_target *target) {
    return strcmp(info->architecture, target->architecture) == 0;
}

static pb_error *load(int32_t ordinal, const pb_program *program, const pb_program_target *target,
                      void **constants, pb_image **image) {
    *image = NULL;
    pb_hip_properties found;
    PB_RETURN_IF_ERROR(get_properties(ordinal, &found));
    PB_EACH (kernel, target->kernels) {
        if ((size_t)kernel->traits.scratch_bytes > found.block_shared_bytes) {
            return pb_error_new(PB_UNSUPPORTED,
                                "a kernel needs %lld bytes of LDS, and this GPU has %zu",
                                (long long)kernel->traits.scratch_bytes, found.block_shared_bytes);
        }
    }
    return pb_gpu_load(&pb_hip_vendor, ordinal, program, target, constants, image);
}

const pb_driver pb_hip_driver = {
    .name = "hip",
    .count_devices = count_devices,
    .describe = describe,
    .rate = rate,
    .load = load,
    PB_GPU_DRIVER_CALLS,
};
