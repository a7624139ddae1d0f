/* An ONNX model as plain structures in an arena. Strings are never NULL: one that the file leaves
 * out is empty. Tensors stay encoded, in the file's own memory, until tensor.h decodes them.
 */
#ifndef PB_IMPORT_ONNX_PROTO_MODEL_H
#define PB_IMPORT_ONNX_PROTO_MODEL_H

#include "base/map.h"
#include "base/metadata.h"

enum {
    /* Of graphs and function calls within one another. Each level is a few frames of C's stack. */
    PB_ONNX_MAX_NESTING = 64
};

typedef PB_VECTOR(const char *) pb_name_vector;

typedef struct pb_onnx_tensor {
    const char *name;
    pb_bytes message; /* a TensorProto or a SparseTensorProto; its data is NULL if there is none */
    bool sparse;
} pb_onnx_tensor;

typedef struct pb_onnx_dim {
    int64_t size;     /* negative unless it is fixed */
    const char *name; /* if it is not; "PORT.AXIS" where the file gives none */
} pb_onnx_dim;

/* An input or an output of a graph, as the file declares it. */
typedef struct pb_onnx_port {
    const char *name;
    const char *container; /* NULL for a tensor; otherwise "a sequence", "a map", ... */
    int64_t element_type;  /* ONNX's number for it */
    bool has_shape;
    PB_VECTOR(pb_onnx_dim) dims;
} pb_onnx_port;

/* A single number or string is a list of one. */
typedef struct pb_onnx_attribute {
    const char *name;
    const char *reference; /* inside a function: the function's attribute that gives the value */
    PB_VECTOR(int64_t) integers;
    PB_VECTOR(double) reals;
    pb_name_vector words;
    pb_onnx_tensor tensor;
    const struct pb_onnx_graph *graph;
} pb_onnx_attribute;

typedef PB_VECTOR(pb_onnx_attribute) pb_onnx_attribute_vector;

typedef struct pb_onnx_node {
    const char *name;
    const char *op_type;
    const char *domain; /* empty for ONNX's own ops */
    const char *overload;
    pb_name_vector inputs; /* an empty name leaves that one out */
    pb_name_vector outputs;
    pb_onnx_attribute_vector attributes;
} pb_onnx_node;

typedef PB_VECTOR(pb_onnx_node) pb_onnx_node_vector;

typedef struct pb_onnx_graph {
    PB_VECTOR(pb_onnx_port) inputs;
    PB_VECTOR(pb_onnx_port) outputs;
    PB_VECTOR(pb_onnx_tensor) initializers;
    pb_onnx_node_vector nodes; /* those that the outputs need, each after its producers */
    pb_name_vector captures;   /* the names that it takes from the graphs around it */
} pb_onnx_graph;

typedef struct pb_onnx_function {
    int64_t opset; /* of ONNX's own ops; 0 if it names none */
    pb_onnx_attribute_vector defaults;
    pb_onnx_graph body;
} pb_onnx_function;

typedef struct pb_onnx_model {
    int64_t opset;
    pb_onnx_graph graph;
    PB_VECTOR(pb_onnx_function) functions;
    pb_map function_positions;
    pb_metadata metadata;
} pb_onnx_model;

/* `contents` must outlive the result. */
pb_onnx_model *pb_onnx_model_decode(pb_arena *arena, pb_bytes contents);

/* The local function that a node calls, or NULL. */
const pb_onnx_function *pb_onnx_function_find(pb_arena *arena, const pb_onnx_model *model,
                                              const pb_onnx_node *node);

/* NULL if there is none. */
const pb_onnx_attribute *pb_onnx_attribute_find(pb_onnx_attribute_vector attributes,
                                                const char *name);

/* What messages and profiles call a node: its name, or else its op and first output. */
const char *pb_onnx_node_origin(pb_arena *arena, const pb_onnx_node *node);

/* Drops the nodes that no output needs, orders the others and finds the captures. The graphs in the
 * nodes' attributes must have been through it already. */
void pb_onnx_graph_order(pb_arena *arena, pb_onnx_graph *graph);

#endif
