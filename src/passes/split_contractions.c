/* Distances and affine maps are often written as one product, with norms or ones appended to its
 * operands. Those few terms become elementwise work on its result, so that the long piece is read
 * where it lies, with its own aligned length.
 *
 * It runs before pb_simplify, which finds the pieces under the slices. It keeps results up to the
 * order of the sum. */
#include "passes/contractions.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

/* Of a left operand that is a concatenation along the one sum, of a long piece and a few single
 * elements: where the long piece starts, and its length. Else the length is 0. */
static int64_t long_piece(const pb_graph *graph, const pb_node *node, int64_t *start) {
    const int32_t most_pieces = 3; /* each further one is a product for every result */
    const pb_node *concat = pb_node_at(graph, node->inputs[0]);
    if (node->contraction.sums != 1 || concat->kind != PB_NODE_CONCAT ||
        concat->axis != concat->shape.rank - 1 || concat->input_count > most_pieces ||
        !pb_index_is_constant(graph->indices, concat->shape.at[concat->axis], NULL)) {
        return 0;
    }
    int64_t length =
        pb_index_typical(graph->indices, concat->shape.at[concat->axis]) - concat->input_count + 1;
    for (*start = 0; length > 1 && *start < concat->input_count; ++*start) {
        pb_index extent = extent_of(graph, concat->inputs[*start], concat->axis);
        if (!is_fixed_at(graph, extent, 1)) {
            return is_fixed_at(graph, extent, length) ? length : 0;
        }
    }
    return 0;
}

static pb_value without_appendages(pb_graph *graph, const pb_node *node, int64_t start,
                                   int64_t length) {
    pb_contraction axes = node->contraction;
    pb_value operands[2];
    for (int32_t side = 0; side < 2; side++) {
        operands[side] =
            pb_node_slice(graph, node->inputs[side], axes.batch + (side == 0 ? axes.rows : 0),
                          fixed(graph, start), fixed(graph, length));
    }
    pb_value sum =
        pb_node_contract(graph, operands[0], operands[1], axes, pb_type_widened(node->type));
    int64_t depth = pb_index_typical(graph->indices, sizes_of(graph, node).sums);
    for (int64_t i = 0; i < depth - length; i++) {
        pb_index place = fixed(graph, i < start ? i : i + length);
        pb_value term = contraction_terms(graph, node, node->shape, coordinates(graph, node->shape),
                                          TUPLE(place));
        sum = pb_node_map(graph, PB_ADD, sum, term, PB_NONE);
    }
    return pb_node_narrow(graph, sum, node->type);
}

static pb_value split(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    if (node->kind != PB_NODE_CONTRACT || !pb_type_is(node->type, PB_FLOAT) ||
        rewrite->is_constant[original]) {
        return PB_NONE;
    }
    int64_t start = 0;
    int64_t length = long_piece(rewrite->to, node, &start);
    return length > 0 ? without_appendages(rewrite->to, node, start, length) : PB_NONE;
}

pb_graph *pb_split_contractions(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, split, NULL);
}
