/* Decodes a ModelProto, with one function for each kind of message. The field numbers are those of
 * onnx.proto. Fields that inference has no use for are skipped. */
#include "import/onnx/proto/model.h"

#include <string.h>

#include "base/text.h"
#include "base/type.h"
#include "import/onnx/proto/tensor.h"

static void decode_graph(pb_message message, int32_t depth, pb_onnx_graph *graph);

/* ONNX's own domain has two spellings. */
static const char *domain_at(pb_message message, uint32_t number) {
    const char *domain = pb_message_string(message, number);
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

/* The version of ONNX's own ops among a list of opsets, or 0. */
static int64_t opset_at(pb_message message, uint32_t number) {
    int64_t opset = 0;
    PB_EACH_FIELD (field, message, number) {
        int64_t version = pb_message_integer(pb_field_message(&field), 2, 0);
        opset = domain_at(pb_field_message(&field), 1)[0] ? opset : version;
    }
    return opset;
}

static pb_name_vector names_at(pb_message message, uint32_t number) {
    pb_name_vector names = {0};
    PB_EACH_FIELD (name, message, number) {
        PB_PUSH(message.arena, names, pb_field_string(&name));
    }
    return names;
}

/* Converters write these for "any size", with no claim that two such sizes are equal. */
static bool is_placeholder(const char *name) {
    return !name[0] || strcmp(name, "?") == 0 || strcmp(name, "None") == 0 ||
           strcmp(name, "-1") == 0;
}

static pb_onnx_port decode_port(pb_message message) {
    static const char *const containers[] = {[4] = "a sequence",
                                             [5] = "a map",
                                             [7] = "an opaque value",
                                             [8] = "a sparse tensor",
                                             [9] = "an optional"};
    pb_message type = pb_message_child(message, 2);
    pb_message tensor_type = pb_message_child(type, 1);
    pb_message shape = pb_message_child(tensor_type, 2);
    pb_onnx_port port = {.name = pb_message_string(message, 1),
                         .element_type = pb_message_integer(tensor_type, 1, 0),
                         .has_shape = shape.bytes.data != NULL};
    for (int32_t number = 0; number < PB_COUNT(containers); number++) {
        if (containers[number] && pb_message_has(type, (uint32_t)number)) {
            port.container = containers[number];
        }
    }
    PB_EACH_FIELD (field, shape, 1) {
        pb_onnx_dim dim = {pb_message_integer(pb_field_message(&field), 1, -1),
                           pb_message_string(pb_field_message(&field), 2)};
        if (dim.size < 0 && is_placeholder(dim.name)) {
            dim.name = pb_format(message.arena, "%s.%d", port.name, port.dims.count);
        }
        PB_PUSH(message.arena, port.dims, dim);
    }
    return port;
}

/* A sequence of maps is what ZipMap makes of a tensor, and pb gives that tensor instead. */
static pb_onnx_port decode_output(pb_message message) {
    pb_onnx_port port = decode_port(message);
    pb_message sequence = pb_message_child(pb_message_child(message, 2), 4);
    if (pb_message_has(pb_message_child(sequence, 1), 5)) {
        port.container = NULL;
    }
    return port;
}

/* Foreign ops keep whole files in strings, so a zero byte is no fault here: it ends the word. */
static const char *decode_word(pb_message word) {
    char *text = PB_NEW(word.arena, char, word.bytes.size + 1);
    return word.bytes.size > 0 ? memcpy(text, word.bytes.data, word.bytes.size) : text;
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

static pb_onnx_attribute decode_attribute(pb_message message, int32_t depth) {
    static const struct {
        uint32_t real, integer, word;
    } fields[] = {{2, 3, 4}, {7, 8, 9}}; /* of a single value, and of a list */
    pb_arena *arena = message.arena;
    pb_onnx_attribute attribute = {.name = pb_message_string(message, 1),
                                   .reference = pb_message_string(message, 21)};
    for (int32_t i = 0; i < PB_COUNT(fields); i++) {
        PB_EACH_NUMBER (at, message, fields[i].real, PB_WIRE_FIXED32) {
            PB_PUSH(arena, attribute.reals, pb_bits_to_real(PB_F32, at.bits));
        }
        PB_EACH_NUMBER (at, message, fields[i].integer, PB_WIRE_VARINT) {
            PB_PUSH(arena, attribute.integers, (int64_t)at.bits);
        }
        PB_EACH_FIELD (word, message, fields[i].word) {
            PB_PUSH(arena, attribute.words, decode_word(pb_field_message(&word)));
        }
    }
    pb_message sparse = pb_message_child(message, 22);
    attribute.tensor = sparse.bytes.data ? pb_onnx_tensor_wrap(sparse, true)
                                         : pb_onnx_tensor_wrap(pb_message_child(message, 5), false);
    PB_EACH_FIELD (subgraph, message, 6) {
        pb_onnx_graph *graph = PB_NEW(arena, pb_onnx_graph, 1);
        decode_graph(pb_field_message(&subgraph), depth + 1, graph);
        attribute.graph = graph;
    }
    restore_omitted_value(arena, &attribute, pb_message_integer(message, 20, 0));
    return attribute;
}

static pb_onnx_node decode_node(pb_message message, int32_t depth) {
    pb_onnx_node node = {
        .inputs = names_at(message, 1),
        .outputs = names_at(message, 2),
        .name = pb_message_string(message, 3),
        .op_type = pb_message_string(message, 4),
        .domain = domain_at(message, 7),
        .overload = pb_message_string(message, 8),
    };
    PB_EACH_FIELD (attribute, message, 5) {
        PB_PUSH(message.arena, node.attributes,
                decode_attribute(pb_field_message(&attribute), depth));
    }
    return node;
}

static void decode_graph(pb_message message, int32_t depth, pb_onnx_graph *graph) {
    pb_arena *arena = message.arena;
    if (depth > PB_ONNX_MAX_NESTING) {
        pb_fail(arena, PB_LIMIT, "graphs are nested more than %d deep", PB_ONNX_MAX_NESTING);
    }
    PB_EACH_FIELD (node, message, 1) {
        PB_PUSH(arena, graph->nodes, decode_node(pb_field_message(&node), depth));
    }
    PB_EACH_FIELD (dense, message, 5) {
        PB_PUSH(arena, graph->initializers, pb_onnx_tensor_wrap(pb_field_message(&dense), false));
    }
    PB_EACH_FIELD (input, message, 11) {
        PB_PUSH(arena, graph->inputs, decode_port(pb_field_message(&input)));
    }
    PB_EACH_FIELD (output, message, 12) {
        PB_PUSH(arena, graph->outputs, decode_output(pb_field_message(&output)));
    }
    PB_EACH_FIELD (sparse, message, 15) {
        PB_PUSH(arena, graph->initializers, pb_onnx_tensor_wrap(pb_field_message(&sparse), true));
    }
    pb_onnx_graph_order(arena, graph);
}

/* The lengths keep different triples from giving the same text. */
static const char *function_key(pb_arena *arena, const pb_onnx_node *call) {
    return pb_format(arena, "%zu %zu %s%s%s", strlen(call->domain), strlen(call->op_type),
                     call->domain, call->op_type, call->overload);
}

static void decode_function(pb_message message, pb_onnx_model *model) {
    pb_arena *arena = message.arena;
    pb_onnx_node call = {.op_type = pb_message_string(message, 1),
                         .domain = domain_at(message, 10),
                         .overload = pb_message_string(message, 13)};
    pb_onnx_function function = {.opset = opset_at(message, 9)};
    PB_EACH_FIELD (input, message, 4) {
        PB_PUSH(arena, function.body.inputs, {.name = pb_field_string(&input)});
    }
    PB_EACH_FIELD (output, message, 5) {
        PB_PUSH(arena, function.body.outputs, {.name = pb_field_string(&output)});
    }
    PB_EACH_FIELD (node, message, 7) {
        PB_PUSH(arena, function.body.nodes, decode_node(pb_field_message(&node), 0));
    }
    PB_EACH_FIELD (attribute, message, 11) {
        PB_PUSH(arena, function.defaults, decode_attribute(pb_field_message(&attribute), 0));
    }
    pb_onnx_graph_order(arena, &function.body);
    const char *key = function_key(arena, &call);
    pb_map_set(arena, &model->function_positions, key, strlen(key), model->functions.count);
    PB_PUSH(arena, model->functions, function);
}

pb_onnx_model *pb_onnx_model_decode(pb_arena *arena, pb_bytes contents) {
    const uint32_t opsets = 8;
    pb_message message = {arena, contents};
    pb_onnx_model *model = PB_NEW(arena, pb_onnx_model, 1);
    model->opset = opset_at(message, opsets);
    PB_EACH_FIELD (graph, message, 7) {
        decode_graph(pb_field_message(&graph), 0, &model->graph);
    }
    PB_EACH_FIELD (function, message, 25) {
        decode_function(pb_field_message(&function), model);
    }
    PB_EACH_FIELD (field, message, 14) {
        pb_message entry = pb_field_message(&field);
        PB_PUSH(arena, model->metadata,
                {pb_message_string(entry, 1), decode_word(pb_message_child(entry, 2))});
    }
    if (model->graph.outputs.count == 0 || !pb_message_has(message, opsets)) {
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
