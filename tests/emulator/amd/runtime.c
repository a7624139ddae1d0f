/* A double of libamdhip64, made from the calls of the CUDA driver's double. HIP has a current
 * device in place of contexts, so each call runs in the context of that one. */
#include <stdio.h>

#include "emulator/amd/chip.h"
#include "emulator/driver.h"
#include "hip/run/symbols.h"

#pragma GCC visibility push(default)
#define DECLARE_HIP(result, name, ...) result name(__VA_ARGS__);
PB_HIP_SHARED_CALLS(DECLARE_SHARED)
PB_HIP_OWN_CALLS(DECLARE_HIP)
int hipStreamBeginCapture(void *stream, int mode);
int hipStreamEndCapture(void *stream, void **graph);
int hipGraphExecKernelNodeSetParams(void *executable, void *node, const pb_hip_kernel_node *kernel);
#pragma GCC visibility pop

static _Thread_local int chosen_device;
static _Thread_local int last_failure;

static void enter(void) {
    void *context;
    cuDevicePrimaryCtxRetain(&context, chosen_device);
    cuCtxPushCurrent_v2(context);
}

static int leave(int status) {
    void *context;
    cuCtxPopCurrent_v2(&context);
    cuDevicePrimaryCtxRelease_v2(chosen_device);
    last_failure = status ? status : last_failure;
    return status;
}

#define ON_DEVICE(call) (enter(), leave(call))

/* A function that is one call of CUDA's. */
#define ALIKE(name, parameters, call)                                                              \
    int name parameters {                                                                          \
        return ON_DEVICE(call);                                                                    \
    }

/* clang-format off */
ALIKE(hipInit, (unsigned flags), cuInit(flags))
ALIKE(hipGetDeviceCount, (int *count), cuDeviceGetCount(count))
ALIKE(hipDeviceGet, (int *device, int ordinal), cuDeviceGet(device, ordinal))
ALIKE(hipDeviceSynchronize, (void), cuCtxSynchronize())
ALIKE(hipModuleLoadData, (void **module, const void *code), cuModuleLoadData(module, code))
ALIKE(hipModuleUnload, (void *module), cuModuleUnload(module))
ALIKE(hipModuleGetFunction, (void **function, void *module, const char *name),
      cuModuleGetFunction(function, module, name))
ALIKE(hipMalloc, (void **memory, size_t size), cuMemAlloc_v2(memory, size))
ALIKE(hipFree, (void *memory), cuMemFree_v2(memory))
ALIKE(hipHostMalloc, (void **memory, size_t size, unsigned flags),
      cuMemHostAlloc(memory, size, flags))
ALIKE(hipHostFree, (void *memory), cuMemFreeHost(memory))
ALIKE(hipMemsetD8Async, (void *memory, unsigned char value, size_t size, void *stream),
      cuMemsetD8Async(memory, value, size, stream))
ALIKE(hipStreamCreateWithFlags, (void **stream, unsigned flags), cuStreamCreate(stream, flags))
ALIKE(hipStreamDestroy, (void *stream), cuStreamDestroy_v2(stream))
ALIKE(hipStreamSynchronize, (void *stream), cuStreamSynchronize(stream))
ALIKE(hipStreamWaitEvent, (void *stream, void *event, unsigned flags),
      cuStreamWaitEvent(stream, event, flags))
ALIKE(hipStreamIsCapturing, (void *stream, int *status), cuStreamIsCapturing(stream, status))
ALIKE(hipStreamBeginCapture, (void *stream, int mode), cuStreamBeginCapture_v2(stream, mode))
ALIKE(hipStreamEndCapture, (void *stream, void **graph), cuStreamEndCapture(stream, graph))
ALIKE(hipThreadExchangeStreamCaptureMode, (int *mode), cuThreadExchangeStreamCaptureMode(mode))
ALIKE(hipEventCreateWithFlags, (void **event, unsigned flags), cuEventCreate(event, flags))
ALIKE(hipEventDestroy, (void *event), cuEventDestroy_v2(event))
ALIKE(hipEventRecord, (void *event, void *stream), cuEventRecord(event, stream))
ALIKE(hipEventSynchronize, (void *event), cuEventSynchronize(event))
ALIKE(hipEventElapsedTime, (float *milliseconds, void *start, void *end),
      cuEventElapsedTime(milliseconds, start, end))
ALIKE(hipGraphCreate, (void **graph, unsigned flags), cuGraphCreate(graph, flags))
ALIKE(hipGraphDestroy, (void *graph), cuGraphDestroy(graph))
ALIKE(hipGraphAddEventRecordNode,
      (void **node, void *graph, void *const *after, size_t count, void *event),
      cuGraphAddEventRecordNode(node, graph, after, count, event))
ALIKE(hipGraphAddDependencies, (void *graph, void *const *from, void *const *to, size_t count),
      cuGraphAddDependencies(graph, from, to, count))
ALIKE(hipGraphInstantiateWithFlags, (void **executable, void *graph, unsigned long long flags),
      cuGraphInstantiateWithFlags(executable, graph, flags))
ALIKE(hipGraphExecDestroy, (void *executable), cuGraphExecDestroy(executable))
ALIKE(hipGraphLaunch, (void *executable, void *stream), cuGraphLaunch(executable, stream))
/* clang-format on */

/* ---- Devices ---- */

int hipRuntimeGetVersion(int *version) {
    *version = (int)setting("PB_EMULATOR_HIP_VERSION", 60342134);
    return 0;
}

const char *hipGetErrorString(int status) {
    const char *words;
    cuGetErrorString(status, &words);
    return words;
}

int hipGetLastError(void) {
    int status = last_failure;
    last_failure = 0;
    return status;
}

int hipPeekAtLastError(void) {
    return last_failure;
}

int hipGetDevice(int *device) {
    *device = chosen_device;
    return 0;
}

int hipSetDevice(int device) {
    return cuDeviceGet(&chosen_device, device);
}

int hipGetDevicePropertiesR0600(pb_hip_properties *properties, int device) {
    *properties =
        (pb_hip_properties){.memory_bytes = device_memory_bytes(),
                            .block_shared_bytes = (size_t)device_chip().most_shared_bytes};
    cuDeviceGetName(properties->name, sizeof properties->name, device);
    snprintf(properties->architecture, sizeof properties->architecture, "%s%s", amd_architecture(),
             device_chip().warp_size == 64 ? ":sramecc+:xnack-" : "");
    return cuDeviceGet(&device, device);
}

/* ---- Memory ---- */

int hipPointerGetAttributes(pb_hip_pointer *pointer, const void *address) {
    int attributes[] = {PB_CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                        PB_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    return cuPointerGetAttributes(2, attributes, (void *[]){&pointer->type, &pointer->device},
                                  address);
}

#define REQUIRE_DEFAULT(kind)                                                                      \
    REQUIRE((kind) == PB_hipMemcpyDefault, INVALID_VALUE, "only hipMemcpyDefault is emulated")

int hipMemcpyAsync(void *to, const void *from, size_t size, int kind, void *stream) {
    REQUIRE_DEFAULT(kind);
    return ON_DEVICE(cuMemcpyAsync(to, from, size, stream));
}

static pb_cuda_copy_node copy_of(void *to, const void *from, size_t size) {
    return (pb_cuda_copy_node){{.device = from}, {.device = to}, {size, 1, 1}};
}

int hipGraphAddMemcpyNode1D(void **node, void *graph, void *const *after, size_t count, void *to,
                            const void *from, size_t size, int kind) {
    REQUIRE_DEFAULT(kind);
    pb_cuda_copy_node copy = copy_of(to, from, size);
    return ON_DEVICE(cuGraphAddMemcpyNode(node, graph, after, count, &copy, NULL));
}

/* ---- Kernels ---- */

int hipModuleLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z,
                          unsigned shared_bytes, void *stream, void **parameters, void **extra) {
    pb_cuda_launch request = {{{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes},
                              stream};
    return ON_DEVICE(cuLaunchKernelEx(&request, function, parameters, extra));
}

static pb_cuda_kernel_node kernel_of(const pb_hip_kernel_node *kernel) {
    const unsigned *grid = kernel->grid;
    const unsigned *block = kernel->block;
    return (pb_cuda_kernel_node){
        kernel->function,
        {{grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]}, kernel->shared_bytes},
        kernel->parameters};
}

int hipGraphAddKernelNode(void **node, void *graph, void *const *after, size_t count,
                          const pb_hip_kernel_node *kernel) {
    pb_cuda_kernel_node same = kernel_of(kernel);
    return ON_DEVICE(cuGraphAddKernelNode_v2(node, graph, after, count, &same));
}

int hipGraphExecKernelNodeSetParams(void *executable, void *node,
                                    const pb_hip_kernel_node *kernel) {
    pb_cuda_kernel_node same = kernel_of(kernel);
    return ON_DEVICE(cuGraphExecKernelNodeSetParams_v2(executable, node, &same));
}
