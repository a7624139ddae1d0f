/* The calls in which CUDA differs from other vendors: those that take structs of its own. */
#include "cuda/run/vendor.h"

#include "base/integer.h"
#include "cuda/tensor_map.h"
#include "gpu/run/image.h"

static const char *explain(int status) {
    const char *words = NULL;
    return pb_cuda.cuGetErrorString(status, &words) == 0 && words ? words : "unknown error";
}

/* Unlike the call for one attribute, this one accepts any address and needs no current context. */
static bool holds(int32_t ordinal, const void *address) {
    int attributes[] = {PB_CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                        PB_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    int type = 0;
    int owner = -1;
    void *values[] = {&type, &owner};
    return pb_cuda.cuPointerGetAttributes(PB_COUNT(attributes), attributes, values, address) == 0 &&
           type == PB_CU_MEMORYTYPE_DEVICE && owner == ordinal;
}

static int prepare(void *function, const pb_kernel_traits *traits) {
    return pb_cuda.cuFuncSetAttribute(function, PB_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      (int)traits->scratch_bytes);
}

/* ---- Launches and graphs ---- */

static pb_cuda_geometry geometry_of(const pb_gpu_work *work) {
    return (pb_cuda_geometry){{work->grid[0], work->grid[1], work->grid[2]},
                              {(unsigned)work->traits.threads, 1, 1},
                              (unsigned)work->traits.scratch_bytes};
}

static pb_cuda_attribute cluster_of(const pb_gpu_work *work) {
    return (pb_cuda_attribute){PB_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                               {.numbers = {(unsigned)work->traits.cluster, 1, 1}}};
}

static pb_cuda_copy_node copy_of(const pb_gpu_work *work) {
    return (pb_cuda_copy_node){{.memory_type = PB_CU_MEMORYTYPE_DEVICE, .device = work->from},
                               {.memory_type = PB_CU_MEMORYTYPE_DEVICE, .device = work->to},
                               {work->size, 1, 1}};
}

static int launch(const pb_gpu_work *work, bool early, void *stream) {
    pb_cuda_attribute attributes[2];
    unsigned count = 0;
    if (work->traits.cluster > 1) {
        attributes[count++] = cluster_of(work);
    }
    if (early) {
        attributes[count++] = (pb_cuda_attribute){
            PB_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {.numbers = {1}}};
    }
    void *parameter = work->arguments;
    pb_cuda_launch configuration = {geometry_of(work), stream, attributes, count};
    return pb_cuda.cuLaunchKernelEx(&configuration, work->function, &parameter, NULL);
}

static int add_node(void *graph, void *context, const pb_gpu_work *work, void **node) {
    if (!work->function) {
        pb_cuda_copy_node copy = copy_of(work);
        return pb_cuda.cuGraphAddMemcpyNode(node, graph, NULL, 0, &copy, context);
    }
    void *parameter = work->arguments;
    pb_cuda_kernel_node kernel = {work->function, geometry_of(work), &parameter};
    int status = pb_cuda.cuGraphAddKernelNode_v2(node, graph, NULL, 0, &kernel);
    if (status != 0 || work->traits.cluster <= 1) {
        return status;
    }
    pb_cuda_attribute cluster = cluster_of(work);
    return pb_cuda.cuGraphKernelNodeSetAttribute(*node, cluster.id, &cluster.value);
}

static int update_node(void *executable, void *context, void *node, const pb_gpu_work *work) {
    if (!work->function) {
        pb_cuda_copy_node copy = copy_of(work);
        return pb_cuda.cuGraphExecMemcpyNodeSetParams(executable, node, &copy, context);
    }
    void *parameter = work->arguments;
    pb_cuda_kernel_node kernel = {work->function, geometry_of(work), &parameter};
    return pb_cuda.cuGraphExecKernelNodeSetParams_v2(executable, node, &kernel);
}

/* Starting early is only a permission, so a driver that has no such edges gets a plain one. */
static int add_edge(void *graph, void *from, void *to, bool early) {
    if (!early || !pb_cuda.cuGraphAddDependencies_v2) {
        return pb_cuda.cuGraphAddDependencies(graph, &from, &to, 1);
    }
    pb_cuda_edge edge = {.from_port = PB_CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                         .type = PB_CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    return pb_cuda.cuGraphAddDependencies_v2(graph, &from, &to, &edge, 1);
}

/* ---- Tensor maps ---- */

static int element_code(int64_t bytes) {
    return bytes == 1   ? PB_CU_TENSOR_MAP_DATA_TYPE_UINT8
           : bytes == 2 ? PB_CU_TENSOR_MAP_DATA_TYPE_UINT16
                        : PB_CU_TENSOR_MAP_DATA_TYPE_UINT32;
}

static int swizzle_code(int64_t bytes) {
    return bytes == 128  ? PB_CU_TENSOR_MAP_SWIZZLE_128B
           : bytes == 64 ? PB_CU_TENSOR_MAP_SWIZZLE_64B
           : bytes == 32 ? PB_CU_TENSOR_MAP_SWIZZLE_32B
                         : PB_CU_TENSOR_MAP_SWIZZLE_NONE;
}

static pb_error *encode_tensor_map(void *address, const int64_t *recipe, int32_t count, void *map) {
    int32_t rank = (count - PB_TENSOR_MAP_HEADER_FIELDS) / PB_TENSOR_AXIS_FIELDS;
    if (rank < 1 || rank > PB_TENSOR_MAP_MAX_RANK) {
        return pb_error_new(PB_CORRUPT, "a tensor map's recipe has %d fields", count);
    }
    uint64_t extents[PB_TENSOR_MAP_MAX_RANK], strides[PB_TENSOR_MAP_MAX_RANK];
    uint32_t box[PB_TENSOR_MAP_MAX_RANK], steps[PB_TENSOR_MAP_MAX_RANK];
    int lower[PB_TENSOR_MAP_MAX_RANK], upper[PB_TENSOR_MAP_MAX_RANK];
    const int64_t *fields = recipe + PB_TENSOR_MAP_HEADER_FIELDS;
    for (int32_t axis = 0; axis < rank; axis++, fields += PB_TENSOR_AXIS_FIELDS) {
        /* The driver refuses an empty tensor, from which no kernel copies. */
        extents[axis] = (uint64_t)pb_larger(fields[PB_TENSOR_AXIS_EXTENT], 1);
        strides[axis] = (uint64_t)fields[PB_TENSOR_AXIS_STRIDE];
        box[axis] = (uint32_t)fields[PB_TENSOR_AXIS_BOX];
        steps[axis] = (uint32_t)fields[PB_TENSOR_AXIS_STEP];
        lower[axis] = (int)fields[PB_TENSOR_AXIS_LOWER];
        upper[axis] = (int)fields[PB_TENSOR_AXIS_UPPER];
    }

    int type = element_code(recipe[PB_TENSOR_MAP_ELEMENT_BYTES]);
    int swizzle = swizzle_code(recipe[PB_TENSOR_MAP_SWIZZLE_BYTES]);
    uint32_t pixels = (uint32_t)recipe[PB_TENSOR_MAP_PIXELS];
    int status =
        pixels == 0
            ? pb_cuda.cuTensorMapEncodeTiled(
                  map, type, (uint32_t)rank, address, extents, strides + 1, box, steps,
                  PB_CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, PB_CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                  PB_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
            : pb_cuda.cuTensorMapEncodeIm2col(
                  map, type, (uint32_t)rank, address, extents, strides + 1, lower + 1, upper + 1,
                  box[0], pixels, steps, PB_CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                  PB_CU_TENSOR_MAP_L2_PROMOTION_L2_128B, PB_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    return pb_gpu_check(&pb_cuda_vendor, status, "describe a tensor to the copy engine");
}

const pb_gpu_vendor pb_cuda_vendor = {
    .name = "CUDA",
    .calls = &pb_cuda_shared,
    .most_threads = INT64_MAX,
    .explain = explain,
    .holds = holds,
    .prepare = prepare,
    .launch = launch,
    .add_node = add_node,
    .add_edge = add_edge,
    .update_node = update_node,
    .encode_tensor_map = encode_tensor_map,
};
