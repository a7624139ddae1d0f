/* The part of hip_runtime_api.h that pb uses, so that building pb needs no ROCm. It is the same in
 * ROCm 6 and 7. tests/hip checks all this against AMD's header. */
#ifndef PB_HIP_RUN_SYMBOLS_H
#define PB_HIP_RUN_SYMBOLS_H

#include <stddef.h>

/* X(field of pb_gpu_calls, symbol) */
#define PB_HIP_SHARED_CALLS(X)                                                                     \
    X(wait_for_device, hipDeviceSynchronize)                                                       \
    X(load_module, hipModuleLoadData)                                                              \
    X(unload_module, hipModuleUnload)                                                              \
    X(get_function, hipModuleGetFunction)                                                          \
    X(allocate, hipMalloc)                                                                         \
    X(release, hipFree)                                                                            \
    X(allocate_on_host, hipHostMalloc)                                                             \
    X(release_on_host, hipHostFree)                                                                \
    X(fill, hipMemsetD8Async)                                                                      \
    X(create_stream, hipStreamCreateWithFlags)                                                     \
    X(destroy_stream, hipStreamDestroy)                                                            \
    X(wait_for_stream, hipStreamSynchronize)                                                       \
    X(queue_wait, hipStreamWaitEvent)                                                              \
    X(is_capturing, hipStreamIsCapturing)                                                          \
    X(exchange_capture_mode, hipThreadExchangeStreamCaptureMode)                                   \
    X(create_event, hipEventCreateWithFlags)                                                       \
    X(destroy_event, hipEventDestroy)                                                              \
    X(record_event, hipEventRecord)                                                                \
    X(wait_for_event, hipEventSynchronize)                                                         \
    X(time_between, hipEventElapsedTime)                                                           \
    X(create_graph, hipGraphCreate)                                                                \
    X(destroy_graph, hipGraphDestroy)                                                              \
    X(add_event_node, hipGraphAddEventRecordNode)                                                  \
    X(instantiate, hipGraphInstantiateWithFlags)                                                   \
    X(destroy_executable, hipGraphExecDestroy)                                                     \
    X(launch_graph, hipGraphLaunch)

/* X(result, symbol, parameters...). An int is a status. The properties' bare name has the layout of
 * ROCm 5. */
#define PB_HIP_OWN_CALLS(X)                                                                        \
    X(int, hipRuntimeGetVersion, int *version)                                                     \
    X(int, hipInit, unsigned flags)                                                                \
    X(const char *, hipGetErrorString, int status)                                                 \
    X(int, hipGetLastError, void)                                                                  \
    X(int, hipPeekAtLastError, void)                                                               \
    X(int, hipGetDeviceCount, int *count)                                                          \
    X(int, hipGetDevicePropertiesR0600, pb_hip_properties *properties, int device)                 \
    X(int, hipDeviceGet, int *device, int ordinal)                                                 \
    X(int, hipGetDevice, int *device)                                                              \
    X(int, hipSetDevice, int device)                                                               \
    X(int, hipPointerGetAttributes, pb_hip_pointer *pointer, const void *address)                  \
    X(int, hipMemcpyAsync, void *to, const void *from, size_t size, int kind, void *stream)        \
    X(int, hipModuleLaunchKernel, void *function, unsigned grid_x, unsigned grid_y,                \
      unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,                       \
      unsigned shared_bytes, void *stream, void **parameters, void **extra)                        \
    X(int, hipGraphAddKernelNode, void **node, void *graph, void *const *after, size_t count,      \
      const pb_hip_kernel_node *kernel)                                                            \
    X(int, hipGraphAddMemcpyNode1D, void **node, void *graph, void *const *after, size_t count,    \
      void *to, const void *from, size_t size, int kind)                                           \
    X(int, hipGraphAddDependencies, void *graph, void *const *from, void *const *to, size_t count)

/* X(name, value). Each is declared here as PB_name. */
#define PB_HIP_CONSTANTS(X)                                                                        \
    X(hipErrorNoDevice, 100)                                                                       \
    X(hipMemoryTypeDevice, 2)                                                                      \
    X(hipMemcpyDefault, 4)

#define PB_HIP_CONSTANT(name, value) PB_##name = (value),
enum {
    PB_HIP_CONSTANTS(PB_HIP_CONSTANT)
};

/* hipDeviceProp_tR0600 */
typedef struct pb_hip_properties {
    char name[256];
    char before_memory[32];
    size_t memory_bytes;
    size_t block_shared_bytes;
    char before_architecture[856];
    char architecture[256]; /* with its features: "gfx90a:sramecc+:xnack-" */
    char rest[56];
} pb_hip_properties;

/* hipPointerAttribute_t */
typedef struct pb_hip_pointer {
    int type, device;
    void *unused[3];
} pb_hip_pointer;

/* hipKernelNodeParams */
typedef struct pb_hip_kernel_node {
    unsigned block[3];
    void **extra;
    void *function; /* a module's will do */
    unsigned grid[3];
    void **parameters;
    unsigned shared_bytes;
} pb_hip_kernel_node;

#define PB_HIP_FIELD(result, name, ...) result (*name)(__VA_ARGS__);
typedef struct pb_hip_calls {
    PB_HIP_OWN_CALLS(PB_HIP_FIELD)
} pb_hip_calls;

#endif
