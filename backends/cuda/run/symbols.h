/* The part of cuda.h that pb uses, so that building pb needs no CUDA toolkit. Symbols have their
 * exact names, because the bare ones are older forms. tests/cuda checks all this against cuda.h. */
#ifndef PB_CUDA_RUN_SYMBOLS_H
#define PB_CUDA_RUN_SYMBOLS_H

#include <stddef.h>
#include <stdint.h>

/* X(field of pb_gpu_calls, symbol) */
#define PB_CUDA_SHARED_CALLS(X)                                                                    \
    X(get_device, cuDeviceGet)                                                                     \
    X(retain_context, cuDevicePrimaryCtxRetain)                                                    \
    X(release_context, cuDevicePrimaryCtxRelease_v2)                                               \
    X(push_context, cuCtxPushCurrent_v2)                                                           \
    X(pop_context, cuCtxPopCurrent_v2)                                                             \
    X(wait_for_device, cuCtxSynchronize)                                                           \
    X(load_module, cuModuleLoadData)                                                               \
    X(unload_module, cuModuleUnload)                                                               \
    X(get_function, cuModuleGetFunction)                                                           \
    X(allocate, cuMemAlloc_v2)                                                                     \
    X(release, cuMemFree_v2)                                                                       \
    X(allocate_on_host, cuMemHostAlloc)                                                            \
    X(release_on_host, cuMemFreeHost)                                                              \
    X(copy, cuMemcpyAsync)                                                                         \
    X(fill, cuMemsetD8Async)                                                                       \
    X(create_stream, cuStreamCreate)                                                               \
    X(destroy_stream, cuStreamDestroy_v2)                                                          \
    X(wait_for_stream, cuStreamSynchronize)                                                        \
    X(queue_wait, cuStreamWaitEvent)                                                               \
    X(is_capturing, cuStreamIsCapturing)                                                           \
    X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode)                                    \
    X(create_event, cuEventCreate)                                                                 \
    X(destroy_event, cuEventDestroy_v2)                                                            \
    X(record_event, cuEventRecord)                                                                 \
    X(wait_for_event, cuEventSynchronize)                                                          \
    X(time_between, cuEventElapsedTime)                                                            \
    X(create_graph, cuGraphCreate)                                                                 \
    X(destroy_graph, cuGraphDestroy)                                                               \
    X(add_event_node, cuGraphAddEventRecordNode)                                                   \
    X(instantiate, cuGraphInstantiateWithFlags)                                                    \
    X(destroy_executable, cuGraphExecDestroy)                                                      \
    X(launch_graph, cuGraphLaunch)

/* X(symbol, first driver version that has it, parameters...). Each returns an int status. */
#define PB_CUDA_OWN_CALLS(X)                                                                       \
    X(cuDriverGetVersion, 0, int *version)                                                         \
    X(cuInit, 0, unsigned flags)                                                                   \
    X(cuGetErrorString, 0, int status, const char **words)                                         \
    X(cuDeviceGetCount, 0, int *count)                                                             \
    X(cuDeviceGetName, 0, char *name, int size, int device)                                        \
    X(cuDeviceGetAttribute, 0, int *value, int attribute, int device)                              \
    X(cuDeviceTotalMem_v2, 0, size_t *bytes, int device)                                           \
    X(cuPointerGetAttributes, 0, unsigned count, int *attributes, void **values,                   \
      const void *address)                                                                         \
    X(cuFuncSetAttribute, 0, void *function, int attribute, int value)                             \
    X(cuLaunchKernelEx, 0, const pb_cuda_launch *launch, void *function, void **parameters,        \
      void **extra)                                                                                \
    X(cuGraphAddKernelNode_v2, 0, void **node, void *graph, void *const *after, size_t count,      \
      const pb_cuda_kernel_node *kernel)                                                           \
    X(cuGraphKernelNodeSetAttribute, 0, void *node, int attribute, const pb_cuda_value *value)     \
    X(cuGraphExecKernelNodeSetParams_v2, 0, void *executable, void *node,                          \
      const pb_cuda_kernel_node *kernel)                                                           \
    X(cuGraphAddMemcpyNode, 0, void **node, void *graph, void *const *after, size_t count,         \
      const pb_cuda_copy_node *copy, void *context)                                                \
    X(cuGraphExecMemcpyNodeSetParams, 0, void *executable, void *node,                             \
      const pb_cuda_copy_node *copy, void *context)                                                \
    X(cuGraphAddDependencies, 0, void *graph, void *const *from, void *const *to, size_t count)    \
    X(cuGraphAddDependencies_v2, 12030, void *graph, void *const *from, void *const *to,           \
      const pb_cuda_edge *edges, size_t count)                                                     \
    X(cuStreamQuery, 0, void *stream)                                                              \
    X(cuGraphConditionalHandleCreate, 12030, uint64_t *handle, void *graph, void *context,         \
      unsigned start, unsigned flags)                                                              \
    X(cuGraphAddNode_v2, 12030, void **node, void *graph, void *const *after,                      \
      const pb_cuda_edge *edges, size_t count, pb_cuda_conditional_node *conditional)              \
    X(cuStreamGetCaptureInfo_v3, 12030, void *stream, int *status, uint64_t *id, void **graph,     \
      void *const **after, const pb_cuda_edge **edges, size_t *count)                              \
    X(cuStreamUpdateCaptureDependencies_v2, 12030, void *stream, void **after,                     \
      const pb_cuda_edge *edges, size_t count, unsigned flags)                                     \
    X(cuTensorMapEncodeTiled, 0, void *map, int type, uint32_t rank, void *address,                \
      const uint64_t *extents, const uint64_t *strides, const uint32_t *box,                       \
      const uint32_t *steps, int interleave, int swizzle, int promotion, int fill)                 \
    X(cuTensorMapEncodeIm2col, 0, void *map, int type, uint32_t rank, void *address,               \
      const uint64_t *extents, const uint64_t *strides, const int *lower, const int *upper,        \
      uint32_t channels, uint32_t pixels, const uint32_t *steps, int interleave, int swizzle,      \
      int promotion, int fill)

/* X(name, value). Each is declared here as PB_name. */
#define PB_CUDA_CONSTANTS(X)                                                                       \
    X(CUDA_ERROR_NO_DEVICE, 100)                                                                   \
    X(CUDA_ERROR_NOT_READY, 600)                                                                   \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                \
    X(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 36)                                                   \
    X(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 37)                                             \
    X(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38)                                                       \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                            \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                            \
    X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                                         \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                                                      \
    X(CU_MEMORYTYPE_DEVICE, 2)                                                                     \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                                          \
    X(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                                                    \
    X(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)                                    \
    X(CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 1)                                                   \
    X(CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC, 1)                                                    \
    X(CU_GRAPH_NODE_TYPE_CONDITIONAL, 13)                                                          \
    X(CU_GRAPH_COND_TYPE_IF, 0)                                                                    \
    X(CU_GRAPH_COND_TYPE_WHILE, 1)                                                                 \
    X(CU_STREAM_SET_CAPTURE_DEPENDENCIES, 1)                                                       \
    X(CU_TENSOR_MAP_DATA_TYPE_UINT8, 0)                                                            \
    X(CU_TENSOR_MAP_DATA_TYPE_UINT16, 1)                                                           \
    X(CU_TENSOR_MAP_DATA_TYPE_UINT32, 2)                                                           \
    X(CU_TENSOR_MAP_INTERLEAVE_NONE, 0)                                                            \
    X(CU_TENSOR_MAP_SWIZZLE_NONE, 0)                                                               \
    X(CU_TENSOR_MAP_SWIZZLE_32B, 1)                                                                \
    X(CU_TENSOR_MAP_SWIZZLE_64B, 2)                                                                \
    X(CU_TENSOR_MAP_SWIZZLE_128B, 3)                                                               \
    X(CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)                                                       \
    X(CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0)

#define PB_CUDA_CONSTANT(name, value) PB_##name = (value),
enum {
    PB_CUDA_CONSTANTS(PB_CUDA_CONSTANT)
};

/* CUlaunchAttributeValue */
typedef union pb_cuda_value {
    unsigned numbers[3];
    uint64_t padding[8];
} pb_cuda_value;

/* CUlaunchAttribute */
typedef struct pb_cuda_attribute {
    int id;
    pb_cuda_value value;
} pb_cuda_attribute;

typedef struct pb_cuda_geometry {
    unsigned grid[3], block[3];
    unsigned shared_bytes;
} pb_cuda_geometry;

/* CUlaunchConfig */
typedef struct pb_cuda_launch {
    pb_cuda_geometry geometry;
    void *stream;
    pb_cuda_attribute *attributes;
    unsigned attribute_count;
} pb_cuda_launch;

/* CUDA_KERNEL_NODE_PARAMS_v2 */
typedef struct pb_cuda_kernel_node {
    void *function;
    pb_cuda_geometry geometry;
    void **parameters;
    void *unused[3];
} pb_cuda_kernel_node;

typedef struct pb_cuda_copy_side {
    size_t corner[4];
    int memory_type;
    const void *host;
    const void *device;
    void *unused[2];
    size_t pitch, height;
} pb_cuda_copy_side;

/* CUDA_MEMCPY3D */
typedef struct pb_cuda_copy_node {
    pb_cuda_copy_side from, to;
    size_t extents[3];
} pb_cuda_copy_node;

/* CUgraphNodeParams, of a conditional node */
typedef struct pb_cuda_conditional_node {
    int node_type, reserved[3];
    uint64_t handle;
    int type;
    unsigned body_count;
    void **bodies;
    void *context;
    uint64_t padding[26];
} pb_cuda_conditional_node;

/* CUgraphEdgeData */
typedef struct pb_cuda_edge {
    unsigned char from_port, to_port, type, reserved[5];
} pb_cuda_edge;

#define PB_CUDA_FIELD(name, version, ...) int (*name)(__VA_ARGS__);
typedef struct pb_cuda_calls {
    PB_CUDA_OWN_CALLS(PB_CUDA_FIELD)
} pb_cuda_calls;

#endif
