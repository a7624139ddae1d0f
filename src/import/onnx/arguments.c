/* Reading a node's inputs and attributes, with errors that say what was expected. */
#include <inttypes.h>
#include <string.h>

#include "graph/known_values.h"
#include "import/onnx/importer.h"

pb_onnx_value pb_onnx_input(const pb_onnx_call *call, int32_t position) {
    return position < call->input_count ? call->inputs[position] : pb_onnx_value_of(PB_NONE);
}

static pb_onnx_value require_input(const pb_onnx_call *call, int32_t position,
                                   pb_onnx_value_kind kind) {
    static const char *const kind_names[] = {[PB_ONNX_NOTHING] = "missing",
                                             [PB_ONNX_TENSOR] = "a tensor",
                                             [PB_ONNX_SEQUENCE] = "a sequence"};
    pb_onnx_value value = pb_onnx_input(call, position);
    PB_REQUIRE(call->graph, value.kind == kind, "input %d of %s must be %s, but it is %s", position,
               call->node->op_type, kind_names[kind], kind_names[value.kind]);
    return value;
}

pb_value pb_onnx_tensor_input(const pb_onnx_call *call, int32_t position) {
    return require_input(call, position, PB_ONNX_TENSOR).tensor;
}

pb_onnx_value pb_onnx_sequence_input(const pb_onnx_call *call, int32_t position) {
    return require_input(call, position, PB_ONNX_SEQUENCE);
}

pb_value pb_onnx_optional_input(const pb_onnx_call *call, int32_t position) {
    bool is_absent = pb_onnx_input(call, position).kind == PB_ONNX_NOTHING;
    return is_absent ? PB_NONE : pb_onnx_tensor_input(call, position);
}

pb_value pb_onnx_ranked_input(const pb_onnx_call *call, int32_t position, int32_t least,
                              int32_t most) {
    pb_graph *graph = call->graph;
    pb_value input = pb_onnx_tensor_input(call, position);
    int32_t rank = rank_of(graph, input);
    PB_REQUIRE(graph, rank >= least && rank <= most,
               "input %d of %s must have rank %d%s, but is %s", position, call->node->op_type,
               rank < least ? least : most,
               least == most  ? ""
               : rank < least ? " or more"
                              : " or less",
               pb_value_format(graph, input));
    return input;
}

pb_value pb_onnx_shaped_input(const pb_onnx_call *call, int32_t position, pb_tuple shape) {
    pb_graph *graph = call->graph;
    if (!pb_onnx_optional_input(call, position)) {
        return PB_NONE;
    }
    pb_value input = pb_onnx_ranked_input(call, position, shape.rank, shape.rank);
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (shape.at[axis] == ANY_SIZE) {
            shape.at[axis] = extent_of(graph, input, axis);
        }
    }
    input = pb_node_conform(graph, input, &shape);
    PB_REQUIRE(graph, pb_tuple_equal(&pb_node_at(graph, input)->shape, &shape),
               "input %d of %s must have the shape %s, but is %s", position, call->node->op_type,
               pb_tuple_format(graph->indices, &shape), pb_value_format(graph, input));
    return input;
}

bool pb_onnx_wants(const pb_onnx_call *call, int32_t position) {
    return position < call->output_count && call->node->outputs.items[position][0];
}

void pb_onnx_give(const pb_onnx_call *call, int32_t position, pb_value tensor) {
    if (position < call->output_count) {
        call->outputs[position] = pb_onnx_value_of(tensor);
    }
}

pb_onnx_attribute pb_onnx_list(const pb_onnx_call *call, const char *name) {
    const pb_onnx_attribute *attribute = pb_onnx_attribute_find(call->attributes, name);
    return attribute ? *attribute : (pb_onnx_attribute){name};
}

double pb_onnx_real(const pb_onnx_call *call, const char *name, double fallback) {
    const pb_onnx_attribute *attribute = pb_onnx_attribute_find(call->attributes, name);
    if (!attribute) {
        return fallback;
    }
    PB_REQUIRE(call->graph, attribute->reals.count == 1,
               "the attribute '%s' of %s must be one float", name, call->node->op_type);
    return attribute->reals.items[0];
}

int64_t pb_onnx_size(const pb_onnx_call *call, const char *name, int64_t least, int64_t fallback) {
    int64_t size = pb_onnx_integer(call, name, 0, fallback);
    PB_REQUIRE(call->graph, size >= least && size <= INT32_MAX,
               "%s needs the attribute '%s' to be from %" PRId64 " to %d", call->node->op_type,
               name, least, INT32_MAX);
    return size;
}

int32_t pb_onnx_choice(const pb_onnx_call *call, const char *name, const char *const *choices) {
    const pb_onnx_attribute *attribute = pb_onnx_attribute_find(call->attributes, name);
    if (!attribute) {
        return 0;
    }
    PB_REQUIRE(call->graph, attribute->words.count == 1,
               "the attribute '%s' of %s must be one string", name, call->node->op_type);
    for (int32_t i = 0; choices[i]; i++) {
        if (strcmp(choices[i], attribute->words.items[0]) == 0) {
            return i;
        }
    }
    pb_graph_fail(call->graph, PB_UNSUPPORTED, "pb's %s cannot have '%s' as its attribute '%s'",
                  call->node->op_type, attribute->words.items[0], name);
}

int64_t pb_onnx_integer(const pb_onnx_call *call, const char *name, int32_t position,
                        int64_t fallback) {
    const pb_onnx_attribute *attribute = pb_onnx_attribute_find(call->attributes, name);
    if (!attribute) {
        return fallback;
    }
    PB_REQUIRE(call->graph, position < attribute->integers.count,
               "the attribute '%s' of %s has too few integers", name, call->node->op_type);
    return attribute->integers.items[position];
}

const pb_onnx_graph *pb_onnx_subgraph(const pb_onnx_call *call, const char *name) {
    const pb_onnx_attribute *attribute = pb_onnx_attribute_find(call->attributes, name);
    PB_REQUIRE(call->graph, attribute && attribute->graph, "%s needs a graph as its attribute '%s'",
               call->node->op_type, name);
    return attribute->graph;
}

pb_index pb_onnx_known_scalar(const pb_onnx_call *call, pb_value value) {
    pb_graph *graph = call->graph;
    PB_REQUIRE(graph,
               pb_type_is(type_of(graph, value), PB_INTEGER | PB_BOOLEAN) &&
                   pb_assume_equal(graph, size_of(graph, value), fixed(graph, 1)),
               "%s needs a single integer or bool here, not %s", call->node->op_type,
               pb_value_format(graph, value));
    const pb_index *known = pb_known_indices(graph, value);
    return known ? known[0] : PB_NO_INDEX;
}

bool pb_onnx_is_constant(const pb_onnx_call *call, pb_value value, int64_t *element) {
    pb_index known = pb_onnx_known_scalar(call, value);
    return known && pb_index_is_constant(call->graph->indices, known, element);
}

pb_value pb_onnx_require_tensor(const pb_onnx_call *call, pb_onnx_value value) {
    if (value.kind != PB_ONNX_TENSOR) {
        pb_graph_fail(call->graph, PB_UNSUPPORTED,
                      "the body of %s passes a sequence or an optional where pb needs a tensor; a "
                      "loop can carry an optional only for a constant number of iterations",
                      call->node->op_type);
    }
    return value.tensor;
}
