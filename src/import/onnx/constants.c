/* Turns initializers and Constant nodes into leaves of the graph.
 *
 * What was learned is a weight, which keeps its name. What seems to belong to the model's structure
 * (scalars, shapes, axes, small tables) is a literal, which may be folded into code. That is only a
 * guess, so the graph notes each of those, and binding refuses weights in which one has changed. */
#include <string.h>

#include "base/text.h"
#include "import/onnx/importer.h"
#include "ops/math/packing.h"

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
        const pb_node *node = pb_node_at(importer->graph, value);
        if (node->kind == PB_NODE_WEIGHT || (node->kind == PB_NODE_VARIABLE && node->data)) {
            note_weight(importer, value);
        }
    }
}

static bool holds(const pb_node *weight, const pb_array *tensor, const pb_tuple *shape) {
    return weight->type == tensor->type && pb_tuple_equal(&weight->shape, shape) &&
           memcmp(weight->data, tensor->data, (size_t)tensor->count * pb_type_size(tensor->type)) ==
               0;
}

static pb_value add_literal(pb_graph *graph, const pb_array *tensor) {
    pb_tuple shape = pb_tuple_of_constants(graph->indices, tensor->shape, tensor->rank);
    return pb_node_literal(graph, tensor->type, &shape, tensor->data);
}

/* A scalar is taken for part of a formula, unless it is named outright. */
static bool is_trainable(const pb_onnx_importer *importer, const char *name,
                         const pb_array *tensor) {
    bool is_named = false;
    const char *pattern;
    for (int32_t i = 0; (pattern = pb_options_get_nth(importer->options, "trainable", i)); i++) {
        is_named |=
            strcmp(pattern, name) == 0 || (tensor->rank > 0 && pb_matches_pattern(name, pattern));
    }
    return is_named && pb_type_is(tensor->type, PB_FLOAT) && tensor->count > 0;
}

static bool seems_structure(const pb_array *tensor) {
    return pb_type_is(tensor->type, PB_FLOAT) ? tensor->rank == 0 || tensor->count == 0
                                              : tensor->count <= LARGEST_STRUCTURE;
}

static pb_value add_folded(pb_graph *graph, const char *name, const pb_array *tensor) {
    return pb_note_folded(graph, name, add_literal(graph, tensor));
}

/* Which uses share a weight depends on the values, so a retrained model must agree on that too. */
static void note_sharing(pb_graph *graph, const char *name, int64_t number) {
    const int64_t *kept = pb_duplicate(graph->arena, &number, 1, sizeof number);
    add_folded(graph, pb_format(graph->arena, "%s (used again)", name),
               &(pb_array){PB_I64, .count = 1, .data = kept});
}

/* Subgraphs, functions and other models may use a name again. With equal contents they share the
 * weight; otherwise the later one is "name#2". */
static pb_value add_weight(pb_onnx_importer *importer, const char *name, const pb_array *tensor) {
    pb_graph *graph = importer->graph;
    bool is_variable = is_trainable(importer, name, tensor);
    if (!is_variable && seems_structure(tensor)) {
        return add_folded(graph, name, tensor);
    }
    pb_tuple shape = pb_tuple_of_constants(graph->indices, tensor->shape, tensor->rank);
    const char *unique = name;
    int32_t number = 1;
    while (find_weight(importer, unique) &&
           !holds(pb_node_at(graph, find_weight(importer, unique)), tensor, &shape)) {
        unique = pb_format(importer->arena, "%s#%d", name, ++number);
    }
    if (find_weight(importer, name)) {
        note_sharing(graph, name, number);
    }
    if (find_weight(importer, unique)) {
        return find_weight(importer, unique);
    }
    pb_value weight = (is_variable ? pb_node_variable : pb_node_weight)(graph, unique, tensor->type,
                                                                        &shape, tensor->data);
    note_weight(importer, weight);
    return weight;
}

pb_value pb_onnx_add_fixed_input(pb_onnx_importer *importer, const char *name,
                                 const pb_array *tensor) {
    bool is_small = tensor->count == 1 || seems_structure(tensor);
    return is_small && !is_trainable(importer, name, tensor) ? add_literal(importer->graph, tensor)
                                                             : add_weight(importer, name, tensor);
}

static pb_value add_encoded(pb_onnx_importer *importer, const pb_onnx_tensor *encoded,
                            const char *name, int64_t largest_literal) {
    const void *key = encoded->message.data;
    pb_value value = (pb_value)pb_map_get(&importer->decoded_tensors, &key, sizeof key, PB_NONE);
    if (!value) {
        pb_onnx_tensor named = {name, encoded->message, encoded->sparse};
        pb_array tensor = pb_onnx_tensor_decode(&importer->files, &named);
        value = tensor.count <= largest_literal ? add_folded(importer->graph, name, &tensor)
                                                : add_weight(importer, name, &tensor);
        pb_map_set(importer->arena, &importer->decoded_tensors, &key, sizeof key, value);
    }
    return value;
}

/* They stay packed, and are eight-bit integers only as a function of their bytes. */
static pb_value add_nibbles(pb_onnx_importer *importer, const char *name, pb_array codes) {
    pb_graph *graph = importer->graph;
    const pb_format_info *format =
        pb_format_info_of(codes.type == PB_I8 ? PB_FORMAT_I4 : PB_FORMAT_U4);
    pb_tuple shape = pb_tuple_of_constants(graph->indices, codes.shape, codes.rank);
    pb_value bytes = add_weight(importer, name,
                                &(pb_array){codes.type, 1, {codes.count}, codes.count, codes.data});
    if (codes.type == PB_I8) { /* from two's complement: flipping the top bit of each code adds 8 */
        bytes = pb_elementwise(graph, PB_XOR, bytes, number(graph, bytes, (int8_t)0x88), PB_NONE);
    }
    pb_value all = pb_unpack_codes(graph, format, bytes, volume(graph, shape));
    return reshape(graph, pb_node_decode(graph, format->format, all), shape);
}

/* Symmetric quantisers write a zero point for each channel, all the same. As one number, a zero
 * costs nothing in a run. */
static pb_value as_one_zero_point(pb_graph *graph, pb_value value) {
    const pb_node *node = pb_node_at(graph, value);
    if (node->kind != PB_NODE_WEIGHT || node->shape.rank != 1 ||
        !pb_type_is(node->type, PB_INTEGER)) {
        return value;
    }
    size_t step = pb_type_size(node->type);
    size_t size = (size_t)pb_index_typical(graph->indices, node->shape.at[0]) * step;
    if (memcmp(node->data, (const char *)node->data + step, size - step) != 0) {
        return value;
    }
    pb_note_folded(graph, node->name, value);
    return pb_stretch(graph, pb_node_literal(graph, node->type, &(pb_tuple){0}, node->data),
                      node->shape);
}

pb_value pb_onnx_add_initializer(pb_onnx_importer *importer, const pb_onnx_tensor *tensor,
                                 const char *reader) {
    bool dequantizes =
        strcmp(reader, "DequantizeLinear") == 0 || strcmp(reader, "GatherBlockQuantized") == 0;
    pb_array codes;
    if (dequantizes && pb_onnx_nibbles_decode(&importer->files, tensor, &codes)) {
        return add_nibbles(importer, tensor->name, codes);
    }
    pb_name_vector labels;
    if (pb_onnx_strings_decode(importer->arena, tensor, &labels)) {
        return pb_onnx_label_positions(importer, tensor->name, labels);
    }
    pb_value value = add_encoded(importer, tensor, tensor->name, 0);
    bool takes_zero_points = dequantizes || reader[0] == 'Q' || strstr(reader, "Integer") ||
                             strcmp(reader, "DynamicQuantizeMatMul") == 0;
    return takes_zero_points ? as_one_zero_point(importer->graph, value) : value;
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
    return add_literal(graph, &(pb_array){PB_F32, 1, {count}, count, elements});
}

static pb_value listed_numbers(const pb_onnx_call *call, const pb_onnx_attribute *attribute) {
    pb_graph *graph = call->graph;
    const char *name = attribute->name;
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
    PB_REQUIRE(call->graph, call->attributes.count == 1,
               "a Constant needs exactly one value, not %d", call->attributes.count);
    const pb_onnx_attribute *attribute = &call->attributes.items[0];
    call->outputs[0] = pb_onnx_value_of(
        attribute->tensor.message.data ? pb_onnx_add_attribute_tensor(call, &attribute->tensor)
                                       : pb_note_folded(call->graph, call->node->outputs.items[0],
                                                        listed_numbers(call, attribute)));
}
