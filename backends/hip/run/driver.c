/* The HIP back end's run side: finding the runtime and its devices, choosing a target, and the
 * calls in which HIP differs from CUDA. The rest is in backends/gpu/run. A failure to start is not
 * remembered, so a later call tries again. */
#include "hip/run/driver.h"

#include <stdio.h>
#include <string.h>

#include "gpu/run/device.h"
#include "platform/loader.h"

enum {
    OLDEST_MAJOR = 6
};

pb_hip_calls pb_hip;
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

/* ---- The runtime and its devices ---- */

/* HIP keeps each thread's last failure, which the host would take for one of its own. Leaving a
 * context clears any of pb's, and the status of each call outside one passes through here. */
static int forgotten(int status) {
    if (status != 0) {
        pb_hip.hipGetLastError();
    }
    return status;
}

static pb_error *start(void) {
    PB_RETURN_IF_ERROR(pb_loader_open(&runtime_library, NULL));
    int version = 0; /* 60342134 for 6.3.42134 */
    int status = pb_hip.hipInit(0);
    status = status ? status : pb_hip.hipRuntimeGetVersion(&version);
    if (forgotten(status) != 0) {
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
    if (forgotten(pb_hip.hipGetDeviceCount(count)) != 0 || *count == 0) {
        return pb_error_new(PB_UNAVAILABLE, "the HIP runtime lists no GPU; check rocminfo");
    }
    return NULL;
}

static pb_error *get_properties(int32_t ordinal, pb_hip_properties *properties) {
    *properties = (pb_hip_properties){0};
    PB_RETURN_IF_ERROR(pb_run_once(&started, start));
    if (forgotten(pb_hip.hipGetDevicePropertiesR0600(properties, ordinal)) != 0) {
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

/* ---- Statuses and memory ---- */

static const char *explain(int status) {
    const char *words = pb_hip.hipGetErrorString(status);
    return words ? words : "unknown error";
}

static bool holds(int32_t ordinal, const void *address) {
    pb_hip_pointer pointer = {0};
    return forgotten(pb_hip.hipPointerGetAttributes(&pointer, address)) == 0 &&
           pointer.type == PB_hipMemoryTypeDevice && pointer.device == ordinal;
}

static int copy(void *to, const void *from, size_t size, void *stream) {
    return pb_hip.hipMemcpyAsync(to, from, size, PB_hipMemcpyDefault, stream);
}

/* ---- Contexts. HIP's are deprecated, and popping one does not bring back the device before it. So
 * a context here is a device's number, plus one so that it is never null. ---- */

static _Thread_local int callers_device, callers_failure;

static int get_device(int *device, int ordinal) {
    return forgotten(pb_hip.hipDeviceGet(device, ordinal));
}

static int retain_context(void **context, int device) {
    *context = (void *)((intptr_t)device + 1); /* NOLINT(performance-no-int-to-ptr) */
    return 0;
}

static int release_context(int device) {
    (void)device;
    return 0;
}

static int push_context(void *context) {
    callers_failure = pb_hip.hipPeekAtLastError();
    int status = pb_hip.hipGetDevice(&callers_device);
    return forgotten(status ? status : pb_hip.hipSetDevice((int)((intptr_t)context - 1)));
}

static int pop_context(void **context) {
    *context = NULL;
    int status = pb_hip.hipSetDevice(callers_device);
    if (pb_hip.hipPeekAtLastError() != callers_failure) {
        pb_hip.hipGetLastError();
    }
    return status;
}

pb_gpu_calls pb_hip_shared = {
    .get_device = get_device,
    .retain_context = retain_context,
    .release_context = release_context,
    .push_context = push_context,
    .pop_context = pop_context,
    .copy = copy,
};

/* ---- Launches and graphs. No kernel starts early. No graph is patched either: from ROCm 6.2, each
 * patch takes device memory that only destroying the graph gives back. ---- */

static int launch(const pb_gpu_work *work, void *stream) {
    void *parameter = work->arguments;
    return pb_hip.hipModuleLaunchKernel(
        work->function, work->grid[0], work->grid[1], work->grid[2], (unsigned)work->traits.threads,
        1, 1, (unsigned)work->traits.scratch_bytes, stream, &parameter, NULL);
}

static int add_node(void *graph, void *context, const pb_gpu_work *work, void **node) {
    (void)context;
    if (!work->function) {
        return pb_hip.hipGraphAddMemcpyNode1D(node, graph, NULL, 0, work->to, work->from,
                                              work->size, PB_hipMemcpyDefault);
    }
    void *parameter = work->arguments;
    pb_hip_kernel_node kernel = {.block = {(unsigned)work->traits.threads, 1, 1},
                                 .function = work->function,
                                 .grid = {work->grid[0], work->grid[1], work->grid[2]},
                                 .parameters = &parameter,
                                 .shared_bytes = (unsigned)work->traits.scratch_bytes};
    return pb_hip.hipGraphAddKernelNode(node, graph, NULL, 0, &kernel);
}

static int add_edge(void *graph, void *from, void *to, bool early) {
    (void)early;
    return pb_hip.hipGraphAddDependencies(graph, &from, &to, 1);
}

/* ---- The tables ---- */

static const pb_gpu_vendor vendor = {
    .name = "HIP",
    .calls = &pb_hip_shared,
    .most_threads = UINT32_MAX,
    .explain = explain,
    .holds = holds,
    .launch = launch,
    .add_node = add_node,
    .add_edge = add_edge,
};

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
    return pb_gpu_load(&vendor, ordinal, program, target, constants, image);
}

const pb_driver pb_hip_driver = {
    .name = "hip",
    .count_devices = count_devices,
    .describe = describe,
    .rate = rate,
    .load = load,
    PB_GPU_DRIVER_CALLS,
};
