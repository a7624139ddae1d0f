/* Weights of four or eight bits, in blocks along the sum. */
#include "base/integer.h"
#include "ops/call.h"
#include "ops/math/blocks.h"
#include "ops/math/packing.h"

/* As [rows, count], whatever shape it comes in. */
static pb_value as_matrix(pb_graph *graph, pb_value x, const char *name, pb_index rows,
                          int64_t count) {
    pb_index size = pb_index_times(graph->indices, rows, count);
    PB_REQUIRE(graph, size_of(graph, x) == size, "input '%s' must have %s elements, but is %s",
               name, index_text(graph, size), pb_value_format(graph, x));
    return reshape(graph, x, TUPLE(rows, fixed(graph, count)));
}

static pb_value as_codes(pb_graph *graph, pb_value x, const char *name, pb_index rows,
                         int64_t count, const pb_format_info *format) {
    PB_REQUIRE(graph, type_of(graph, x) == PB_U8, "input '%s' must be u8", name);
    pb_value bytes = as_matrix(graph, x, name, rows, (count * format->stored_bits + 7) / 8);
    return pb_unpack_codes(graph, format, bytes, fixed(graph, count));
}

pb_value pb_dequantize_nbits(pb_graph *graph, const pb_nbits *weights, pb_type type) {
    if (weights->bits != 4 && weights->bits != 8) {
        pb_graph_fail(graph, PB_UNSUPPORTED, "attribute 'bits' must be 4 or 8");
    }
    const pb_format_info *format =
        pb_format_info_of(weights->bits == 4 ? PB_FORMAT_U4 : PB_FORMAT_U8);
    pb_index rows = fixed(graph, weights->rows);
    int64_t blocks = pb_ceiling_divide(weights->depth, weights->block);
    int64_t padded = blocks * weights->block;
    pb_tuple shape = TUPLE(rows, fixed(graph, blocks), fixed(graph, weights->block));
    uint32_t per_block = axes_between(0, 2);

    pb_value codes =
        reshape(graph, as_codes(graph, weights->codes, "b", rows, padded, format), shape);
    pb_value zeros = filled(graph, PB_F32, shape, 1 << (weights->bits - 1));
    if (weights->zeros) {
        const char *name = "zero_points";
        zeros = pb_type_is(type_of(graph, weights->zeros), PB_FLOAT)
                    ? as_matrix(graph, weights->zeros, name, rows, blocks)
                    : pb_node_decode(graph, format->format,
                                     as_codes(graph, weights->zeros, name, rows, blocks, format));
        zeros = pb_place(graph, cast(graph, zeros, PB_F32), shape, per_block);
    }
    pb_value scales = as_matrix(graph, weights->scales, "scales", rows, blocks);
    scales = pb_place(graph, cast(graph, scales, PB_F32), shape, per_block);
    pb_value all = pb_node_narrow(
        graph, pb_node_dequantize(graph, format->format, codes, zeros, scales), type);
    return pb_node_slice(graph, reshape(graph, all, TUPLE(rows, fixed(graph, padded))), 1,
                         fixed(graph, 0), fixed(graph, weights->depth));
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
    pb_nbits weights = {.codes = call->inputs[B], .bits = pb_call_integer(call, "bits")};
    weights.block = pb_call_size(call, "block_size", 2);
    weights.depth = pb_call_size(call, "k", 1);
    weights.rows = pb_call_size(call, "n", 1);
    weights.scales = pb_call_input(call, SCALES, PB_FLOAT);
    weights.zeros = pb_call_input(call, ZERO_POINTS, PB_NUMBER);
    pb_value y =
        pb_product_at_level(call, a, pb_dequantize_nbits(graph, &weights, type_of(graph, a)));
    pb_value bias = pb_call_shaped(call, BIAS, LIKE(A), TUPLE(fixed(graph, weights.rows)));
    return bias ? add(graph, y, bias) : y;
}
