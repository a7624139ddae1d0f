/* One use of an op whose kernels the user wrote. Each result is a node of kind PB_NODE_CUSTOM with
 * this as its `data`, and together they are one launch. */
#ifndef PB_GRAPH_CUSTOM_H
#define PB_GRAPH_CUSTOM_H

#include "graph/graph.h"
#include "graph/text/syntax.h"

typedef struct pb_custom_result {
    pb_type type;
    pb_tuple shape;
} pb_custom_result;

typedef struct pb_custom_kernel {
    const char *backend; /* cpu, cuda, hip, or gpu for both of those */
    pb_index tasks;
    int32_t threads; /* for each task, on a GPU */
    int32_t line;    /* the user's number for the first line of `source` */
    const char *source;
} pb_custom_kernel;

typedef struct pb_custom_call {
    const char *name;
    PB_VECTOR(pb_custom_result) results;
    pb_tuple sizes;
    PB_VECTOR(double) attributes;
    PB_VECTOR(pb_custom_kernel) kernels;
} pb_custom_call;

pb_value pb_node_custom(pb_graph *graph, const pb_custom_call *call, pb_value_vector inputs,
                        int32_t position);

/* Reads `BACKEND [tasks INDEX] [threads N]`. */
pb_custom_kernel pb_scan_kernel_head(pb_scanner *in);

#endif
