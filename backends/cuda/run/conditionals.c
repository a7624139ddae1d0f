/* CUDA's conditional graph nodes, as gpu/run/vendor.h asks for them. */
#include "cuda/run/driver.h"

enum {
    OLDEST_DRIVER = 12080 /* CUDA 12.8, of release 570: the first whose branches have two bodies */
};

static bool are_available(void) {
    int version = 0;
    return pb_cuda.cuDriverGetVersion(&version) == 0 && version >= OLDEST_DRIVER;
}

static int create_handle(void *graph, void *context, uint64_t *handle) {
    return pb_cuda.cuGraphConditionalHandleCreate(handle, graph, context, 0, 0);
}

static int add_node(void *graph, void *context, uint64_t handle, int32_t body_count, void **node,
                    void **bodies) {
    pb_cuda_conditional_node conditional = {
        .node_type = PB_CU_GRAPH_NODE_TYPE_CONDITIONAL,
        .handle = handle,
        .type = body_count == 1 ? PB_CU_GRAPH_COND_TYPE_WHILE : PB_CU_GRAPH_COND_TYPE_IF,
        .body_count = (unsigned)body_count,
        .context = context,
    };
    int status = pb_cuda.cuGraphAddNode_v2(node, graph, NULL, NULL, 0, &conditional);
    for (int32_t i = 0; status == 0 && i < body_count; i++) {
        bodies[i] = conditional.bodies[i];
    }
    return status;
}

static int find_capture(void *stream, void **graph, void **last) {
    int capturing = 0;
    void *const *nodes = NULL;
    const pb_cuda_edge *edges = NULL;
    size_t count = 0;
    int status =
        pb_cuda.cuStreamGetCaptureInfo_v3(stream, &capturing, NULL, graph, &nodes, &edges, &count);
    *last = count > 0 ? nodes[0] : NULL;
    return status;
}

static int resume_capture(void *stream, void *last) {
    return pb_cuda.cuStreamUpdateCaptureDependencies_v2(stream, &last, NULL, 1,
                                                        PB_CU_STREAM_SET_CAPTURE_DEPENDENCIES);
}

static bool is_working(void *stream) {
    return pb_cuda.cuStreamQuery(stream) == PB_CUDA_ERROR_NOT_READY;
}

const pb_gpu_conditionals pb_cuda_conditionals = {
    are_available, create_handle, add_node, find_capture, resume_capture, is_working,
};
