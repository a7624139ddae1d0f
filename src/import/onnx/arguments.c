/* What the translators of single nodes share: reading a node's inputs and attributes, with errors
 * that say what was expected, and trying one translation before another. */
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
    if (value.kind != kind) {
        pb_graph_fail(call->graph, PB_INVALID, "input %d of %s must be %s, but it is %s", position,
                      call->node->op_type, kind_names[kind], kind_names[value.kind]);
    }
    return value;
}

pb_value pb_onnx_tensor_input(const pb_onnx_call *call, int32_t position) {
    return require_input(call, position, PB_ONNX_TENSOR).tensor;
}

pb_onnx_value pb_onnx_sequence_input(const pb_onnx_call *call, int32_t position) {
    return require_input(call, position, PB_ONNX_SEQUENCE);
}

int64_t pb_onnx_integer(const pb_onnx_call *call, const char *name, int32_t position,
                        int64_t fallback) {
    const pb_onnx_attribute *attribute = pb_onnx_attribute_find(call->attributes, name);
    if (!attribute) {
        return fallback;
    }
    if (position >= attribute->integers.count) {
        pb_graph_fail(call->graph, PB_INVALID, "the attribute '%s' of %s has too few integers",
                      name, call->node->op_type);
    }
    return attribute->integers.items[position];
}

const pb_onnx_graph *pb_onnx_subgraph(const pb_onnx_call *call, const char *name) {
    const pb_onnx_attribute *attribute = pb_onnx_attribute_find(call->attributes, name);
    if (!attribute || !attribute->graph) {
        pb_graph_fail(call->graph, PB_INVALID, "%s needs a graph as its attribute '%s'",
                      call->node->op_type, name);
    }
    return attribute->graph;
}

pb_index pb_onnx_known_scalar(const pb_onnx_call *call, pb_value value) {
    pb_graph *graph = call->graph;
    const pb_node *node = pb_node_at(graph, value);
    if (!pb_type_is(node->type, PB_INTEGER | PB_BOOLEAN) ||
        !is_fixed_at(graph, volume(graph, node->shape), 1)) {
        pb_graph_fail(graph, PB_INVALID, "%s needs a single integer or bool here, not %s",
                      call->node->op_type, pb_value_format(graph, value));
    }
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
                      "loop can carry those only for a constant number of iterations",
                      call->node->op_type);
    }
    return value.tensor;
}

/* ---- Second tries ---- */

static pb_value_vector *effects_of(const pb_graph *graph) {
    return &graph->entries.items[graph->entries.count - 1].effects;
}

pb_onnx_mark pb_onnx_mark_here(const pb_graph *graph) {
    return (pb_onnx_mark){graph->block, effects_of(graph)->count, graph->origin};
}

void pb_onnx_go_back(pb_graph *graph, pb_onnx_mark mark) {
    graph->block = mark.block;
    graph->origin = mark.origin;
    effects_of(graph)->count = mark.effect_count;
}

const pb_error *pb_onnx_attempt(pb_graph *graph, void (*body)(void *data), void *data) {
    pb_onnx_mark mark = pb_onnx_mark_here(graph);
    pb_error *error = pb_try(graph->arena, body, data);
    if (!error) {
        return NULL;
    }
    if (pb_error_code(error) != PB_INVALID && pb_error_code(error) != PB_UNSUPPORTED) {
        pb_raise(graph->arena, error);
    }
    pb_adopt_error(graph->arena, error);
    pb_onnx_go_back(graph, mark);
    return error;
}
