/* Weights of four or eight bits, in blocks along the sum. */
#include "ops/call.h"
#include "ops/math/blocks.h"
#include "ops/math/packing.h"

/* Input `position` as [rows, count], whatever shape it comes in. */
static pb_value read_matrix(const pb_call *call, int32_t position, pb_index rows, int64_t count) {
    pb_graph *graph = call->graph;
    pb_value x = call->inputs[position];
    pb_index size = pb_index_times(graph->indices, rows, count);
    PB_REQUIRE(graph, size_of(graph, x) == size, "%s must have %s elements, but is %s",
               pb_call_input_name(call, position), index_text(graph, size),
               pb_value_format(graph, x));
    return reshape(graph, x, TUPLE(rows, fixed(graph, count)));
}

static pb_value read_codes(const pb_call *call, int32_t position, pb_index rows, int64_t count,
                           const pb_format_info *format) {
    pb_graph *graph = call->graph;
    PB_REQUIRE(graph, type_of(graph, call->inputs[position]) == PB_U8, "%s must be u8",
               pb_call_input_name(call, position));
    pb_value bytes = read_matrix(call, position, rows, (count * format->stored_bits + 7) / 8);
    return pb_unpack_codes(graph, format, bytes, fixed(graph, count));
}

OP(matmul_nbits) {
    enum {
        A,
        B,
        SCALES,
        ZERO_POINTS,
        BIAS
    };
    pb_value a = pb_call_input(call, A, PB_FLOAT);
    int64_t bits = pb_call_integer(call, "bits");
    int64_t block = pb_call_size(call, "block_size", 2);
    int64_t depth = pb_call_size(call, "k", 1);
    pb_index columns = fixed(graph, pb_call_size(call, "n", 1));
    if (bits != 4 && bits != 8) {
        pb_graph_fail(graph, PB_UNSUPPORTED, "attribute 'bits' must be 4 or 8");
    }
    const pb_format_info *format = pb_format_info_of(bits == 4 ? PB_FORMAT_U4 : PB_FORMAT_U8);
    int64_t blocks = (depth + block - 1) / block;
    pb_tuple shape = TUPLE(columns, fixed(graph, blocks), fixed(graph, block));
    uint32_t per_block = axes_between(0, 2);

    pb_value codes = reshape(graph, read_codes(call, B, columns, blocks * block, format), shape);
    pb_value zeros = filled(graph, PB_F32, shape, 1 << (bits - 1));
    if (pb_call_input(call, ZERO_POINTS, PB_NUMBER)) {
        zeros = pb_type_is(type_of(graph, call->inputs[ZERO_POINTS]), PB_FLOAT)
                    ? read_matrix(call, ZERO_POINTS, columns, blocks)
                    : pb_node_decode(graph, format->format,
                                     read_codes(call, ZERO_POINTS, columns, blocks, format));
        zeros = pb_place(graph, cast(graph, zeros, PB_F32), shape, per_block);
    }
    pb_call_input(call, SCALES, PB_FLOAT);
    pb_value scales = pb_place(
        graph, cast(graph, read_matrix(call, SCALES, columns, blocks), PB_F32), shape, per_block);
    pb_value weights = pb_node_narrow(
        graph, pb_node_dequantize(graph, format->format, codes, zeros, scales), type_of(graph, a));
    weights =
        pb_node_slice(graph, reshape(graph, weights, TUPLE(columns, fixed(graph, blocks * block))),
                      1, fixed(graph, 0), fixed(graph, depth));
    pb_value y = pb_product_at_level(call, a, weights);
    pb_value bias = pb_call_shaped(call, BIAS, LIKE(A), TUPLE(columns));
    return bias ? add(graph, y, bias) : y;
}
