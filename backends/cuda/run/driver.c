/* The CUDA back end's run side: finding the driver and its devices, and choosing a target. The
 * rest is in backends/gpu/run. A failure to start is not remembered, so a later call tries again.
 */
#include "cuda/run/driver.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cuda/run/vendor.h"
#include "gpu/run/device.h"
#include "platform/loader.h"

enum {
    OLDEST_DRIVER = 12000 /* CUDA 12.0, which came with release 525 */
};

pb_gpu_calls pb_cuda_shared;
pb_cuda_calls pb_cuda;

#define OWN_ROW(name, version, ...) {#name, &pb_cuda.name, (version) > OLDEST_DRIVER},
#define SHARED_ROW(field, name) {#name, &pb_cuda_shared.field},
static const pb_wanted_library driver_library = {
    .title = "the NVIDIA driver",
    .advice = "install it",
    .variable = "PB_CUDA_LIBRARY",
    .names = (const char *[]){"libcuda.so.1", NULL},
    .symbols =
        (const pb_loader_symbol[]){PB_CUDA_OWN_CALLS(OWN_ROW) PB_CUDA_SHARED_CALLS(SHARED_ROW){0}},
};

static pb_once started;
static int32_t driver_version;

int32_t pb_cuda_driver_version(void) {
    void *library = pb_loader_search(&driver_library);
    int (*get_version)(int *) =
        library ? (int (*)(int *))pb_loader_address(library, "cuDriverGetVersion") : NULL;
    int version = 0;
    return get_version && get_version(&version) == 0 ? version : 0;
}

/* Fails with PB_UNAVAILABLE, and the way out, if the driver is missing or old or has no device. */
static pb_error *start(void) {
    /* The version comes first, since age is the likely reason for a missing symbol. */
    driver_version = pb_cuda_driver_version();
    if (driver_version > 0 && driver_version < OLDEST_DRIVER) {
        return pb_error_new(PB_UNAVAILABLE,
                            "the NVIDIA driver supports CUDA %d.%d, and pb needs 12.0; update it "
                            "to release 525 or later",
                            driver_version / 1000, driver_version % 1000 / 10);
    }
    PB_RETURN_IF_ERROR(pb_loader_open(&driver_library, NULL));
    int status = pb_cuda.cuInit(0);
    if (status == PB_CUDA_ERROR_NO_DEVICE) {
        return pb_error_new(PB_UNAVAILABLE, "the NVIDIA driver finds no GPU; check nvidia-smi and "
                                            "CUDA_VISIBLE_DEVICES");
    }
    if (status != 0) {
        return pb_error_new(PB_UNAVAILABLE,
                            "the NVIDIA driver cannot start: %s (status %d); check nvidia-smi",
                            pb_cuda_vendor.explain(status), status);
    }
    return NULL;
}

static pb_error *count_devices(int32_t *count) {
    *count = 0;
    PB_RETURN_IF_ERROR(pb_run_once(&started, start));
    if (pb_cuda.cuDeviceGetCount(count) != 0 || *count == 0) {
        return pb_error_new(PB_UNAVAILABLE, "the NVIDIA driver lists no GPU; check nvidia-smi");
    }
    return NULL;
}

/* 0 if the driver cannot tell. */
static int attribute(int device, int name) {
    int value = 0;
    return pb_cuda.cuDeviceGetAttribute(&value, name, device) == 0 ? value : 0;
}

/* The driver asks the card for its clock, which is slow, and each new context describes its device.
 * So the last answer is kept. */
static double memory_hertz(int device) {
    static pb_lock lock;
    static int asked = -1;
    static int kilohertz;
    pb_lock_take(&lock);
    if (asked != device) {
        kilohertz = attribute(device, PB_CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
        asked = device;
    }
    double hertz = 1e3 * kilohertz;
    pb_lock_release(&lock);
    return hertz;
}

static pb_error *describe(int32_t ordinal, pb_device_info *info) {
    PB_RETURN_IF_ERROR(pb_run_once(&started, start));
    *info = (pb_device_info){.driver_version = driver_version};
    int device = 0;
    int major = 0;
    int minor = 0;
    size_t memory_bytes = 0;
    if (pb_cuda_shared.get_device(&device, ordinal) ||
        pb_cuda.cuDeviceGetName(info->model, (int)sizeof info->model - 1, device) ||
        pb_cuda.cuDeviceGetAttribute(&major, PB_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                     device) ||
        pb_cuda.cuDeviceGetAttribute(&minor, PB_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                                     device) ||
        pb_cuda.cuDeviceTotalMem_v2(&memory_bytes, device)) {
        return pb_error_new(PB_UNAVAILABLE, "the NVIDIA driver has no GPU %d; see `pb devices`",
                            ordinal);
    }
    snprintf(info->architecture, sizeof info->architecture, "sm_%d%d", major, minor);
    info->memory_bytes = (int64_t)memory_bytes;
    info->processors = attribute(device, PB_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    info->l2_bytes = attribute(device, PB_CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
    double transfers = 2 * memory_hertz(device); /* a second, at two a cycle */
    info->memory_bytes_per_second =
        transfers * attribute(device, PB_CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
    return NULL;
}

/* The 86 of "sm_86", or 0 if the name has another form. */
static int32_t capability(const char *architecture, const char *prefix) {
    if (strncmp(architecture, prefix, strlen(prefix)) != 0) {
        return 0;
    }
    const char *digits = architecture + strlen(prefix);
    int64_t number = 0;
    bool is_whole = pb_parse_integer(&digits, &number) && !*digits;
    return is_whole && number > 0 && number <= INT16_MAX ? (int32_t)number : 0;
}

/* Jetson's Orin and Thor, which CUDA 13 renames sm_110. */
static bool is_tegra(int32_t number) {
    return number == 87 || number == 101 || number == 110;
}

/* A cubin runs on later GPUs of its own major version, but that promise leaves Tegra chips out.
 * PTX runs on all later ones. Any cubin is better than PTX, which the driver must compile first. */
static int32_t rate(const pb_device_info *info, const pb_program_target *target) {
    int32_t device = capability(info->architecture, "sm_");
    int32_t cubin = capability(target->architecture, "sm_");
    int32_t ptx = capability(target->architecture, "compute_");
    if (cubin) {
        bool is_inherited =
            cubin / 10 == device / 10 && cubin < device && !is_tegra(cubin) && !is_tegra(device);
        return cubin == device || is_inherited ? device + cubin : 0;
    }
    return ptx <= device ? ptx : 0;
}

static pb_error *load(int32_t ordinal, const pb_program *program, const pb_program_target *target,
                      void **constants, pb_image **image) {
    *image = NULL;
    PB_RETURN_IF_ERROR(pb_run_once(&started, start));
    return pb_gpu_load(&pb_cuda_vendor, ordinal, program, target, constants, image);
}

const pb_driver pb_cuda_driver = {
    .name = "cuda",
    .count_devices = count_devices,
    .describe = describe,
    .rate = rate,
    .load = load,
    PB_GPU_DRIVER_CALLS,
};
