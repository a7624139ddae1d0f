/* Sizes that a model computes from its data: the frames that a speech model predicts, the corners
 * of a crop. The ops need sizes as expressions, so each becomes a symbol that a run reads from the
 * tensor.
 *
 * A size that comes only from small inputs is left alone unless the bound is given as an option. It
 * is probably the same in every run, and the op's error then advises to make those inputs
 * constants, which gives far better code. */
#include "graph/known_values.h"
#include "import/onnx/importer.h"

enum {
    MOST_SIZES = 2 * PB_MAX_RANK, /* Pad has two for each axis */
    TYPICAL_SIZE = 256,           /* frames of a sentence, or pixels along a crop */
};

/* The number of elements, or -1 if there may be too many for a list of sizes. */
static int32_t small_count(pb_graph *graph, pb_value value) {
    int64_t count;
    bool is_fixed = pb_index_is_constant(graph->indices, size_of(graph, value), &count);
    return is_fixed && count <= MOST_SIZES ? (int32_t)count : -1;
}

static bool comes_from_data(pb_graph *graph, pb_value value) {
    const bool *is_source = pb_graph_sources(graph, value);
    for (pb_value source = 1; source <= value; source++) {
        pb_node_kind kind = pb_node_at(graph, source)->kind;
        if (is_source[source] && (kind == PB_NODE_VARIABLE || kind == PB_NODE_PARAMETER ||
                                  (kind == PB_NODE_INPUT && small_count(graph, source) < 0))) {
            return true;
        }
    }
    return false;
}

pb_index pb_onnx_data_bound(const pb_onnx_importer *importer) {
    return importer->data_bound == PB_UNBOUNDED
               ? pb_add_capacity(importer->graph, NULL, TYPICAL_SIZE)
               : fixed(importer->graph, importer->data_bound);
}

/* A size of the tensor that the op works on is always within the bound. */
static pb_index bound_for(const pb_onnx_importer *importer, pb_value tensor) {
    pb_graph *graph = importer->graph;
    pb_index bound = pb_onnx_data_bound(importer);
    bool is_given = !pb_index_is_capacity(graph->indices, bound);
    for (int32_t axis = 0; is_given && tensor && axis < rank_of(graph, tensor); axis++) {
        bound = pb_index_max(graph->indices, bound, extent_of(graph, tensor, axis));
    }
    return bound;
}

static void append_sizes(const pb_onnx_importer *importer, pb_value value, pb_value tensor,
                         pb_index_vector *sizes) {
    pb_graph *graph = importer->graph;
    const pb_index *known = pb_known_indices(graph, value);
    pb_value elements = cast(graph, reshape(graph, value, TUPLE(size_of(graph, value))), PB_I64);
    for (int32_t i = 0; i < small_count(graph, value); i++) {
        PB_PUSH(graph->arena, *sizes,
                known ? known[i]
                      : pb_add_size(graph, pb_pick(graph, elements, 0, fixed(graph, i)),
                                    bound_for(importer, tensor)));
    }
}

/* Shapes are put together by Concat, and the parts that are known stay so. */
static pb_value read_sizes(const pb_onnx_importer *importer, pb_value value, pb_value tensor) {
    pb_graph *graph = importer->graph;
    const pb_node *node = pb_node_at(graph, value);
    pb_index_vector sizes = {0};
    if (node->kind == PB_NODE_CONCAT && node->axis == 0) {
        for (int32_t i = 0; i < node->input_count; i++) {
            append_sizes(importer, node->inputs[i], tensor, &sizes);
        }
    } else {
        append_sizes(importer, value, tensor, &sizes);
    }
    return cast(graph, reshape(graph, pb_sizes_value(graph, sizes.items, sizes.count), node->shape),
                node->type);
}

void pb_onnx_read_data_sizes(const pb_onnx_table_call *node, uint32_t positions) {
    const pb_onnx_importer *importer = node->call->importer;
    pb_graph *graph = node->graph;
    pb_value_vector inputs = node->inputs;
    for (int32_t i = 0; i < inputs.count && positions >> i; i++) {
        pb_value input = inputs.items[i];
        if ((positions >> i & 1) && input && pb_type_is(type_of(graph, input), PB_INTEGER) &&
            small_count(graph, input) > 0 && !pb_known_indices(graph, input) &&
            (importer->has_given_data_bound || comes_from_data(graph, input))) {
            inputs.items[i] = read_sizes(importer, input, inputs.items[0]);
        }
    }
}
