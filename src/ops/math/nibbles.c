/* Weights of four or eight bits, in blocks along the sum. */
#include "ops/math/nibbles.h"

#include "ops/linalg/product.h"

pb_value pb_unpack_nibbles(pb_graph *graph, pb_value bytes, pb_index count) {
    int32_t last = rank_of(graph, bytes) - 1;
    pb_tuple shape = replaced(shape_of(graph, bytes), last, count);
    pb_tuple at = coordinates(graph, shape);
    pb_index two = fixed(graph, 2);
    pb_value own = view(graph, bytes, shape,
                        replaced(at, last, pb_index_div(graph->indices, at.at[last], two)));
    pb_value shift =
        indexed(graph, shape,
                pb_index_times(graph->indices, pb_index_mod(graph->indices, at.at[last], two),
                               PB_NIBBLE_BITS));
    return both(graph, pb_elementwise(graph, PB_SHR, own, cast_like(graph, shift, own), PB_NONE),
                number(graph, own, PB_LARGEST_NIBBLE));
}

/* Input `position` as [rows, count], whatever shape it comes in. */
static pb_value read_matrix(const pb_call *call, int32_t position, pb_index rows, int64_t count) {
    pb_graph *graph = call->graph;
    pb_value x = call->inputs[position];
    pb_index size = pb_index_times(graph->indices, rows, count);
    PB_REQUIRE(graph, size_of(graph, x) == size, "input '%s' must have %s elements, but is %s",
               pb_call_input_name(call, position), index_text(graph, size),
               pb_value_format(graph, x));
    return reshape(graph, x, TUPLE(rows, fixed(graph, count)));
}

static pb_value read_codes(const pb_call *call, int32_t position, pb_index rows, int64_t count,
                           int64_t bits) {
    pb_graph *graph = call->graph;
    PB_REQUIRE(graph, type_of(graph, call->inputs[position]) == PB_U8, "input '%s' must be u8",
               pb_call_input_name(call, position));
    pb_value bytes = read_matrix(call, position, rows, (count * bits + 7) / 8);
    return bits == PB_NIBBLE_BITS ? pb_unpack_nibbles(graph, bytes, fixed(graph, count)) : bytes;
}

pb_value pb_op_matmul_nbits(const pb_call *call) {
    enum {
        A,
        B,
        SCALES,
        ZERO_POINTS,
        BIAS
    };
    pb_graph *graph = call->graph;
    pb_value a = pb_call_input(call, A, PB_FLOAT);
    int64_t bits = pb_call_integer(call, "bits");
    int64_t block = pb_call_size(call, "block_size", 2);
    int64_t depth = pb_call_size(call, "k", 1);
    pb_index columns = fixed(graph, pb_call_size(call, "n", 1));
    if (bits != PB_NIBBLE_BITS && bits != 8) {
        pb_graph_fail(graph, PB_UNSUPPORTED, "attribute 'bits' must be 4 or 8");
    }
    int64_t blocks = (depth + block - 1) / block;
    pb_tuple shape = TUPLE(columns, fixed(graph, blocks), fixed(graph, block));
    uint32_t per_block = axes_between(0, 2);

    pb_value codes = cast(
        graph, reshape(graph, read_codes(call, B, columns, blocks * block, bits), shape), PB_F32);
    pb_value zeros = number(graph, codes, 1 << (bits - 1));
    if (pb_call_input(call, ZERO_POINTS, PB_NUMBER)) {
        zeros = pb_type_is(type_of(graph, call->inputs[ZERO_POINTS]), PB_FLOAT)
                    ? read_matrix(call, ZERO_POINTS, columns, blocks)
                    : read_codes(call, ZERO_POINTS, columns, blocks, bits);
        zeros = pb_place(graph, cast(graph, zeros, PB_F32), shape, per_block);
    }
    pb_call_input(call, SCALES, PB_FLOAT);
    pb_value scales = pb_place(
        graph, cast(graph, read_matrix(call, SCALES, columns, blocks), PB_F32), shape, per_block);
    pb_value weights = pb_node_narrow(graph, multiply(graph, subtract(graph, codes, zeros), scales),
                                      type_of(graph, a));
    weights =
        pb_node_slice(graph, reshape(graph, weights, TUPLE(columns, fixed(graph, blocks * block))),
                      1, fixed(graph, 0), fixed(graph, depth));
    pb_value y = pb_matrix_product(graph, a, pb_move_axis(graph, weights, 0, 1), type_of(graph, a));
    return pb_call_input_like(call, BIAS, A)
               ? add(graph, y, pb_call_shaped(call, BIAS, TUPLE(columns)))
               : y;
}
