/* The CUDA back end's run side: finding the driver and its devices, choosing a target, and the
 * calls that take structs of CUDA's own. The rest is in backends/gpu/run. A failure to start is not
 * remembered, so a later call tries again. */
#include "cuda/run/driver.h"

#include <stdio.h>
#include <string.h>

#include "base/integer.h"
#include "base/text.h"
#include "cuda/tensor_map.h"
#include "gpu/run/device.h"
#include "gpu/run/image.h"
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
static const pb_gpu_vendor vendor;

/* ---- The driver and its devices ---- */

static const char *explain(int status) {
    const char *words = NULL;
    return pb_cuda.cuGetErrorString(status, &words) == 0 && words ? words : "unknown error";
}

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
                            explain(status), status);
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

/* ---- Memory, launches and graphs ---- */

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

static int launch(const pb_gpu_work *work, void *stream) {
    pb_cuda_attribute attributes[2];
    unsigned count = 0;
    if (work->traits.cluster > 1) {
        attributes[count++] = cluster_of(work);
    }
    if (work->traits.starts_early) {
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
    return pb_gpu_check(&vendor, status, "describe a tensor to the copy engine");
}

/* ---- The tables ---- */

static const pb_gpu_vendor vendor = {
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
    .conditionals = &pb_cuda_conditionals,
};

static pb_error *load(int32_t ordinal, const pb_program *program, const pb_program_target *target,
                      void **constants, pb_image **image) {
    *image = NULL;
    PB_RETURN_IF_ERROR(pb_run_once(&started, start));
    return pb_gpu_load(&vendor, ordinal, program, target, constants, image);
}

const pb_driver pb_cuda_driver = {
    .name = "cuda",
    .count_devices = count_devices,
    .describe = describe,
    .rate = rate,
    .load = load,
    PB_GPU_DRIVER_CALLS,
};
