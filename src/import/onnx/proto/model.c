/* Decodes a ModelProto, with one function for each kind of message. The field numbers are those of
 * onnx.proto. Fields that inference has no use for are skipped. */
#include "import/onnx/proto/model.h"

#include <string.h>

#include "base/text.h"
#include "base/type.h"
#include "import/onnx/proto/protobuf.h"
#include "import/onnx/proto/tensor.h"

static void decode_graph(pb_field field, int32_t depth, pb_onnx_graph *graph);

/* ONNX's own domain has two spellings. */
static const char *decode_domain(const pb_field *field) {
    const char *domain = pb_field_string(field);
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

/* Sets *opset if the entry is about ONNX's own ops. */
static void decode_opset(pb_field field, int64_t *opset) {
    enum {
        DOMAIN = 1,
        VERSION = 2
    };
    const char *domain = "";
    int64_t version = 0;
    while (pb_field_next(&field)) {
        if (field.number == DOMAIN) {
            domain = decode_domain(&field);
        } else if (field.number == VERSION) {
            version = pb_field_integer(&field);
        }
    }
    if (!domain[0]) {
        *opset = version;
    }
}

static pb_onnx_dim decode_dim(pb_field field) {
    enum {
        SIZE = 1,
        NAME = 2
    };
    pb_onnx_dim dim = {.size = -1, .name = ""};
    while (pb_field_next(&field)) {
        if (field.number == SIZE) {
            dim.size = pb_field_integer(&field);
        } else if (field.number == NAME) {
            dim.name = pb_field_string(&field);
        }
    }
    return dim;
}

static void decode_tensor_type(pb_field field, pb_onnx_port *port) {
    enum {
        ELEMENT_TYPE = 1,
        SHAPE = 2,
        SHAPE_DIM = 1
    };
    while (pb_field_next(&field)) {
        if (field.number == ELEMENT_TYPE) {
            port->element_type = pb_field_integer(&field);
        } else if (field.number == SHAPE) {
            port->has_shape = true;
            for (pb_field dim = pb_field_open(&field); pb_field_next(&dim);) {
                if (dim.number == SHAPE_DIM) {
                    PB_PUSH(field.arena, port->dims, decode_dim(pb_field_open(&dim)));
                }
            }
        }
    }
}

static void decode_type(pb_field field, pb_onnx_port *port) {
    enum {
        TENSOR = 1
    };
    static const char *const containers[] = {[4] = "a sequence",
                                             [5] = "a map",
                                             [7] = "an opaque value",
                                             [8] = "a sparse tensor",
                                             [9] = "an optional"};
    while (pb_field_next(&field)) {
        if (field.number == TENSOR) {
            decode_tensor_type(pb_field_open(&field), port);
        } else if (field.number < PB_COUNT(containers) && containers[field.number]) {
            port->container = containers[field.number];
        }
    }
}

static pb_onnx_port decode_port(pb_field field) {
    enum {
        NAME = 1,
        TYPE = 2
    };
    pb_onnx_port port = {.name = ""};
    while (pb_field_next(&field)) {
        if (field.number == NAME) {
            port.name = pb_field_string(&field);
        } else if (field.number == TYPE) {
            decode_type(pb_field_open(&field), &port);
        }
    }
    return port;
}

/* Foreign ops keep whole files in strings, so a zero byte is no fault here: it ends the word. */
static const char *decode_word(const pb_field *field) {
    pb_bytes bytes = pb_field_bytes(field);
    return memcpy(PB_NEW(field->arena, char, bytes.size + 1), bytes.data, bytes.size);
}

/* Writers that follow proto3 leave out a value that is zero or empty, and give only its kind. */
static void restore_omitted_value(pb_arena *arena, pb_onnx_attribute *attribute, int64_t kind) {
    enum {
        REAL = 1,
        INTEGER = 2,
        WORD = 3
    };
    if (kind == REAL && attribute->reals.count == 0) {
        PB_PUSH(arena, attribute->reals, 0.0);
    } else if (kind == INTEGER && attribute->integers.count == 0) {
        PB_PUSH(arena, attribute->integers, 0);
    } else if (kind == WORD && attribute->words.count == 0) {
        PB_PUSH(arena, attribute->words, "");
    }
}

static pb_onnx_attribute decode_attribute(pb_field field, int32_t depth) {
    enum {
        NAME = 1,
        REAL = 2,
        INTEGER = 3,
        WORD = 4,
        TENSOR = 5,
        GRAPH = 6,
        REALS = 7,
        INTEGERS = 8,
        WORDS = 9,
        KIND = 20,
        REFERENCE = 21,
        SPARSE_TENSOR = 22
    };
    pb_arena *arena = field.arena;
    pb_onnx_attribute attribute = {.name = "", .reference = ""};
    int64_t kind = 0;
    while (pb_field_next(&field)) {
        switch (field.number) {
        case NAME:
            attribute.name = pb_field_string(&field);
            break;
        case REFERENCE:
            attribute.reference = pb_field_string(&field);
            break;
        case KIND:
            kind = pb_field_integer(&field);
            break;
        case REAL:
        case REALS:
            for (pb_numbers at = pb_field_numbers(&field, PB_WIRE_FIXED32); pb_numbers_next(&at);) {
                PB_PUSH(arena, attribute.reals, pb_bits_to_real(PB_F32, at.bits));
            }
            break;
        case INTEGER:
        case INTEGERS:
            for (pb_numbers at = pb_field_numbers(&field, PB_WIRE_VARINT); pb_numbers_next(&at);) {
                PB_PUSH(arena, attribute.integers, (int64_t)at.bits);
            }
            break;
        case WORD:
        case WORDS:
            PB_PUSH(arena, attribute.words, decode_word(&field));
            break;
        case TENSOR:
        case SPARSE_TENSOR:
            attribute.tensor =
                pb_onnx_tensor_wrap(arena, pb_field_bytes(&field), field.number == SPARSE_TENSOR);
            break;
        case GRAPH: {
            pb_onnx_graph *graph = PB_NEW(arena, pb_onnx_graph, 1);
            decode_graph(pb_field_open(&field), depth + 1, graph);
            attribute.graph = graph;
            break;
        }
        default:
            break;
        }
    }
    restore_omitted_value(arena, &attribute, kind);
    return attribute;
}

static pb_onnx_node decode_node(pb_field field, int32_t depth) {
    enum {
        INPUT = 1,
        OUTPUT = 2,
        NAME = 3,
        OP_TYPE = 4,
        ATTRIBUTE = 5,
        DOMAIN = 7,
        OVERLOAD = 8
    };
    pb_onnx_node node = {.name = "", .op_type = "", .domain = "", .overload = ""};
    while (pb_field_next(&field)) {
        switch (field.number) {
        case INPUT:
            PB_PUSH(field.arena, node.inputs, pb_field_string(&field));
            break;
        case OUTPUT:
            PB_PUSH(field.arena, node.outputs, pb_field_string(&field));
            break;
        case NAME:
            node.name = pb_field_string(&field);
            break;
        case OP_TYPE:
            node.op_type = pb_field_string(&field);
            break;
        case ATTRIBUTE:
            PB_PUSH(field.arena, node.attributes, decode_attribute(pb_field_open(&field), depth));
            break;
        case DOMAIN:
            node.domain = decode_domain(&field);
            break;
        case OVERLOAD:
            node.overload = pb_field_string(&field);
            break;
        default:
            break;
        }
    }
    return node;
}

static void decode_graph(pb_field field, int32_t depth, pb_onnx_graph *graph) {
    enum {
        NODE = 1,
        INITIALIZER = 5,
        INPUT = 11,
        OUTPUT = 12,
        SPARSE_INITIALIZER = 15
    };
    pb_arena *arena = field.arena;
    if (depth > PB_ONNX_MAX_NESTING) {
        pb_fail(arena, PB_LIMIT, "graphs are nested more than %d deep", PB_ONNX_MAX_NESTING);
    }
    while (pb_field_next(&field)) {
        switch (field.number) {
        case NODE:
            PB_PUSH(arena, graph->nodes, decode_node(pb_field_open(&field), depth));
            break;
        case INITIALIZER:
        case SPARSE_INITIALIZER:
            PB_PUSH(arena, graph->initializers,
                    pb_onnx_tensor_wrap(arena, pb_field_bytes(&field),
                                        field.number == SPARSE_INITIALIZER));
            break;
        case INPUT:
            PB_PUSH(arena, graph->inputs, decode_port(pb_field_open(&field)));
            break;
        case OUTPUT:
            PB_PUSH(arena, graph->outputs, decode_port(pb_field_open(&field)));
            break;
        default:
            break;
        }
    }
    pb_onnx_graph_order(arena, graph);
}

/* The lengths keep different triples from giving the same text. */
static const char *function_key(pb_arena *arena, const pb_onnx_node *call) {
    return pb_format(arena, "%zu %zu %s%s%s", strlen(call->domain), strlen(call->op_type),
                     call->domain, call->op_type, call->overload);
}

static void decode_function(pb_field field, pb_onnx_model *model) {
    enum {
        NAME = 1,
        INPUT = 4,
        OUTPUT = 5,
        NODE = 7,
        OPSET = 9,
        DOMAIN = 10,
        DEFAULT = 11,
        OVERLOAD = 13
    };
    pb_arena *arena = field.arena;
    pb_onnx_function function = {0};
    pb_onnx_node call = {.op_type = "", .domain = "", .overload = ""};
    while (pb_field_next(&field)) {
        switch (field.number) {
        case NAME:
            call.op_type = pb_field_string(&field);
            break;
        case DOMAIN:
            call.domain = decode_domain(&field);
            break;
        case OVERLOAD:
            call.overload = pb_field_string(&field);
            break;
        case INPUT:
            PB_PUSH(arena, function.body.inputs, {.name = pb_field_string(&field)});
            break;
        case OUTPUT:
            PB_PUSH(arena, function.body.outputs, {.name = pb_field_string(&field)});
            break;
        case NODE:
            PB_PUSH(arena, function.body.nodes, decode_node(pb_field_open(&field), 0));
            break;
        case OPSET:
            decode_opset(pb_field_open(&field), &function.opset);
            break;
        case DEFAULT:
            PB_PUSH(arena, function.defaults, decode_attribute(pb_field_open(&field), 0));
            break;
        default:
            break;
        }
    }
    pb_onnx_graph_order(arena, &function.body);
    const char *key = function_key(arena, &call);
    pb_map_set(arena, &model->function_positions, key, strlen(key), model->functions.count);
    PB_PUSH(arena, model->functions, function);
}

const pb_onnx_model *pb_onnx_model_decode(pb_arena *arena, pb_bytes contents) {
    enum {
        GRAPH = 7,
        OPSET = 8,
        FUNCTION = 25
    };
    pb_onnx_model *model = PB_NEW(arena, pb_onnx_model, 1);
    bool has_opsets = false;
    for (pb_field field = pb_fields(arena, contents); pb_field_next(&field);) {
        if (field.number == GRAPH) {
            decode_graph(pb_field_open(&field), 0, &model->graph);
        } else if (field.number == OPSET) {
            decode_opset(pb_field_open(&field), &model->opset);
            has_opsets = true;
        } else if (field.number == FUNCTION) {
            decode_function(pb_field_open(&field), model);
        }
    }
    if (model->graph.outputs.count == 0 || !has_opsets) {
        pb_fail(arena, PB_CORRUPT, "the file is cut or is not an ONNX model (it has no %s)",
                model->graph.outputs.count == 0 ? "graph with outputs" : "opset");
    }
    return model;
}

const pb_onnx_function *pb_onnx_function_find(pb_arena *arena, const pb_onnx_model *model,
                                              const pb_onnx_node *node) {
    if (model->functions.count == 0) {
        return NULL;
    }
    const char *key = function_key(arena, node);
    int64_t position = pb_map_get(&model->function_positions, key, strlen(key), -1);
    return position < 0 ? NULL : &model->functions.items[position];
}

const pb_onnx_attribute *pb_onnx_attribute_find(pb_onnx_attribute_vector attributes,
                                                const char *name) {
    PB_EACH (attribute, attributes) {
        if (strcmp(attribute->name, name) == 0) {
            return attribute;
        }
    }
    return NULL;
}

const char *pb_onnx_node_origin(pb_arena *arena, const pb_onnx_node *node) {
    if (node->name[0]) {
        return node->name;
    }
    PB_EACH (output, node->outputs) {
        if (**output) {
            return pb_format(arena, "%s(%s)", node->op_type, *output);
        }
    }
    return node->op_type;
}
