#include "graph/custom.h"

enum {
    USUAL_THREADS = 128,
    MOST_THREADS = 1024,
};

pb_value pb_node_custom(pb_graph *graph, const pb_custom_call *call, pb_value_vector inputs,
                        int32_t position) {
    return pb_node_add(graph, &(pb_node){.kind = PB_NODE_CUSTOM,
                                         .type = call->results.items[position].type,
                                         .shape = call->results.items[position].shape,
                                         .input_count = inputs.count,
                                         .inputs = inputs.items,
                                         .data = call,
                                         .position = position});
}

pb_custom_kernel pb_scan_kernel_head(pb_scanner *in) {
    static const char *const backends[] = {"cpu", "gpu", "cuda", "hip"};
    pb_custom_kernel kernel = {0};
    for (int32_t i = 0; i < PB_COUNT(backends) && !kernel.backend; i++) {
        kernel.backend = pb_scan_accept(in, backends[i]) ? backends[i] : NULL;
    }
    if (!kernel.backend) {
        pb_scan_fail(in, "cpu, gpu, cuda or hip");
    }
    kernel.tasks =
        pb_scan_accept(in, "tasks") ? pb_scan_index(in, NULL) : pb_index_constant(in->pool, 1);
    kernel.threads = pb_scan_accept(in, "threads") ? (int32_t)pb_scan_integer(in, 1, MOST_THREADS)
                                                   : USUAL_THREADS;
    return kernel;
}
