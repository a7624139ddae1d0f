/* Turns initializers and Constant nodes into leaves of the graph.
 *
 * What was learned is a weight, which keeps its name. What belongs to the model's structure
 * (scalars, shapes, axes, small tables) is a literal, which may be folded into code. */
#include <string.h>

#include "import/onnx_import.h"

enum {
    LARGEST_STRUCTURE = 4 * PB_MAX_RANK, /* integers: room for two pads an axis, and to spare */
    LARGEST_CONSTANT_LITERAL = 256,      /* some converters keep all weights in Constant nodes */
};

static pb_value find_weight(const pb_onnx_importer *importer, const char *name) {
    return (pb_value)pb_map_get(&importer->weights, name, strlen(name), PB_NONE);
}

static void note_weight(pb_onnx_importer *importer, pb_value weight) {
    const char *name = pb_node_at(importer->graph, weight)->name;
    pb_map_set(importer->arena, &importer->weights, name, strlen(name), weight);
}

void pb_onnx_note_weights(pb_onnx_importer *importer) {
    for (pb_value value = 1; value < importer->graph->nodes.count; value++) {
        if (pb_node_at(importer->graph, value)->kind == PB_NODE_WEIGHT) {
            note_weight(importer, value);
        }
    }
}

static bool holds(const pb_node *weight, const pb_dense_tensor *tensor, const pb_tuple *shape) {
    return weight->type == tensor->type && pb_tuple_equal(&weight->shape, shape) &&
           memcmp(weight->data, tensor->data, (size_t)tensor->count * pb_type_size(tensor->type)) ==
               0;
}

static pb_value add_literal(pb_graph *graph, const pb_dense_tensor *tensor) {
    pb_tuple shape = pb_tuple_of_constants(graph->indices, tensor->shape, tensor->rank);
    return pb_node_literal(graph, tensor->type, &shape, tensor->data);
}

/* Subgraphs, functions and other models may use a name again. With equal contents they share the
 * weight; otherwise the later one is "name#2". */
pb_value pb_onnx_add_weight(pb_onnx_importer *importer, const char *name,
                            const pb_dense_tensor *tensor) {
    pb_graph *graph = importer->graph;
    if (tensor->count <= (pb_type_is(tensor->type, PB_FLOAT) ? 1 : LARGEST_STRUCTURE)) {
        return add_literal(graph, tensor);
    }
    pb_tuple shape = pb_tuple_of_constants(graph->indices, tensor->shape, tensor->rank);
    const char *unique = name;
    for (int32_t number = 2; find_weight(importer, unique); number++) {
        if (holds(pb_node_at(graph, find_weight(importer, unique)), tensor, &shape)) {
            return find_weight(importer, unique);
        }
        unique = pb_format(importer->arena, "%s#%d", name, number);
    }
    pb_value weight = pb_node_weight(graph, unique, tensor->type, &shape, tensor->data);
    note_weight(importer, weight);
    return weight;
}

static pb_value add_encoded(pb_onnx_importer *importer, const pb_onnx_tensor *encoded,
                            const char *name, int64_t largest_literal) {
    const void *key = encoded->message.data;
    pb_value value = (pb_value)pb_map_get(&importer->decoded_tensors, &key, sizeof key, PB_NONE);
    if (!value) {
        pb_onnx_tensor named = {name, encoded->message, encoded->sparse};
        pb_dense_tensor tensor = pb_onnx_tensor_decode(&importer->files, &named);
        value = tensor.count <= largest_literal ? add_literal(importer->graph, &tensor)
                                                : pb_onnx_add_weight(importer, name, &tensor);
        pb_map_set(importer->arena, &importer->decoded_tensors, &key, sizeof key, value);
    }
    return value;
}

pb_value pb_onnx_add_initializer(pb_onnx_importer *importer, const pb_onnx_tensor *tensor) {
    return add_encoded(importer, tensor, tensor->name, 0);
}

pb_value pb_onnx_add_attribute_tensor(const pb_onnx_call *call, const pb_onnx_tensor *tensor) {
    return add_encoded(call->importer, tensor, call->node->outputs.items[0],
                       LARGEST_CONSTANT_LITERAL);
}

pb_value pb_onnx_reals_literal(pb_graph *graph, const double *values, int32_t count) {
    float *elements = PB_NEW(graph->arena, float, count);
    for (int32_t i = 0; i < count; i++) {
        elements[i] = (float)values[i];
    }
    return add_literal(graph, &(pb_dense_tensor){PB_F32, 1, {count}, count, elements});
}

static pb_value constant_value(const pb_onnx_call *call, const pb_onnx_attribute *attribute) {
    pb_graph *graph = call->graph;
    const char *name = attribute->name;
    if (attribute->tensor.message.data) {
        return pb_onnx_add_attribute_tensor(call, &attribute->tensor);
    }
    if (strcmp(name, "value_floats") == 0) {
        return pb_onnx_reals_literal(graph, attribute->reals.items, attribute->reals.count);
    }
    if (strcmp(name, "value_ints") == 0) {
        return pb_integers_literal(graph, attribute->integers.items, attribute->integers.count);
    }
    if (strcmp(name, "value_float") == 0 && attribute->reals.count == 1) {
        return pb_real_literal(graph, PB_F32, attribute->reals.items[0]);
    }
    if (strcmp(name, "value_int") == 0 && attribute->integers.count == 1) {
        return pb_node_literal(graph, PB_I64, &(pb_tuple){0}, attribute->integers.items);
    }
    pb_graph_fail(graph, PB_UNSUPPORTED, "pb has only numeric constants, and '%s' is not one",
                  name);
}

void pb_onnx_constant(const pb_onnx_call *call) {
    if (call->attributes.count != 1) {
        pb_graph_fail(call->graph, PB_INVALID, "a Constant needs exactly one value, not %d",
                      call->attributes.count);
    }
    call->outputs[0] = pb_onnx_value_of(constant_value(call, &call->attributes.items[0]));
}
