/* The calls in which HIP differs from CUDA. */
#include "hip/run/vendor.h"

pb_hip_calls pb_hip;

int pb_hip_forgotten(int status) {
    if (status != 0) {
        pb_hip.hipGetLastError();
    }
    return status;
}

static const char *explain(int status) {
    const char *words = pb_hip.hipGetErrorString(status);
    return words ? words : "unknown error";
}

static bool holds(int32_t ordinal, const void *address) {
    pb_hip_pointer pointer = {0};
    return pb_hip_forgotten(pb_hip.hipPointerGetAttributes(&pointer, address)) == 0 &&
           pointer.type == PB_hipMemoryTypeDevice && pointer.device == ordinal;
}

static int copy(void *to, const void *from, size_t size, void *stream) {
    return pb_hip.hipMemcpyAsync(to, from, size, PB_hipMemcpyDefault, stream);
}

/* ---- Contexts. HIP's are deprecated, and popping one does not bring back the device before it. So
 * a context here is a device's number, plus one so that it is never null. ---- */

static _Thread_local int callers_device, callers_failure;

static int get_device(int *device, int ordinal) {
    return pb_hip_forgotten(pb_hip.hipDeviceGet(device, ordinal));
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
    return pb_hip_forgotten(status ? status : pb_hip.hipSetDevice((int)((intptr_t)context - 1)));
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

static int launch(const pb_gpu_work *work, bool early, void *stream) {
    (void)early;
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

const pb_gpu_vendor pb_hip_vendor = {
    .name = "HIP",
    .calls = &pb_hip_shared,
    .most_threads = UINT32_MAX,
    .explain = explain,
    .holds = holds,
    .launch = launch,
    .add_node = add_node,
    .add_edge = add_edge,
};
