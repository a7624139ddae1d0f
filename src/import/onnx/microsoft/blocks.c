/* Weights of a few bits, whose blocks share a scale: products with them, and look-ups in them. */
#include <inttypes.h>

#include "import/onnx/microsoft/microsoft.h"
#include "ops/linalg/product.h"
#include "ops/math/blocks.h"
#include "ops/math/packing.h"

/* The first `count` fields of the last axis, each in a byte of its own. */
static pb_value fields_of(pb_graph *graph, pb_value bytes, int32_t bits, pb_index count) {
    PB_REQUIRE(graph, type_of(graph, bytes) == PB_U8, "packed codes must be u8, not %s",
               pb_value_format(graph, bytes));
    pb_same_size(graph, last_extent(graph, bytes),
                 pb_index_ceiling_div(graph->indices, count, CHAR_BIT / bits),
                 "the bytes given and those that the codes need");
    pb_value fields = pb_unpack_codes(graph, &(pb_format_info){.stored_bits = bits}, bytes, count);
    if (bits == CHAR_BIT) {
        return fields;
    }
    return bits == 4 ? pb_node_decode(graph, PB_FORMAT_U4, fields)
                     : both(graph, fields, number(graph, fields, (1 << bits) - 1));
}

static pb_value dequantized(pb_graph *graph, pb_microsoft_codes x, int32_t axis,
                            int64_t block_size) {
    return PB_APPLY(graph, "dequantize_linear",
                    pb_format(graph->arena, "axis=%d block_size=%" PRId64, axis, block_size),
                    x.codes, x.scale, x.zero_point);
}

pb_value pb_microsoft_expand_blocks(pb_graph *graph, pb_microsoft_codes packed, int64_t bits,
                                    int64_t block_size) {
    if (bits != 2 && bits != 4 && bits != CHAR_BIT) {
        pb_graph_fail(graph, PB_UNSUPPORTED, "codes must have 2, 4 or 8 bits, not %" PRId64, bits);
    }
    int32_t rank = rank_of(graph, packed.codes);
    PB_REQUIRE(graph,
               rank > 0 && rank_of(graph, packed.scale) == rank &&
                   (!packed.zero_point || rank_of(graph, packed.zero_point) == rank),
               "codes, scales and zero points must have one rank");
    pb_index count =
        pb_index_times(graph->indices, last_extent(graph, packed.codes), CHAR_BIT / bits);
    pb_microsoft_codes x = {fields_of(graph, packed.codes, (int32_t)bits, count), packed.scale};
    x.zero_point = packed.zero_point ? fields_of(graph, packed.zero_point, (int32_t)bits,
                                                 last_extent(graph, x.scale))
                                     : pb_real_literal(graph, PB_U8, 1 << (bits - 1));
    return dequantized(graph, x, rank - 1, block_size);
}

/* Packed bytes as the weights of a MatMulNBits, so that an embedding which is tied to one is stored
 * once. PB_NONE if they could not be those. */
static pb_value as_product_weights(pb_graph *graph, pb_microsoft_codes table, int64_t bits,
                                   int64_t block_size) {
    pb_tuple shape = shape_of(graph, table.codes);
    if (shape.rank != 2 || !pb_shape_is_static(graph->indices, &shape) ||
        (bits != 4 && bits != CHAR_BIT) || !pb_type_is(type_of(graph, table.scale), PB_FLOAT)) {
        return PB_NONE;
    }
    pb_nbits weights = {table.codes,
                        table.scale,
                        table.zero_point,
                        bits,
                        block_size,
                        pb_index_typical(graph->indices, shape.at[0]),
                        pb_index_typical(graph->indices, shape.at[1]) * CHAR_BIT / bits};
    return weights.depth % block_size == 0
               ? pb_dequantize_nbits(graph, &weights, type_of(graph, table.scale))
               : PB_NONE;
}

/* Only the rows that are taken are expanded. Four-bit integers arrive as eight-bit
 * ones, under the function that unpacks them. */
static void gather_blocks(const pb_onnx_call *call) {
    const int64_t usual_block_size = 128;
    pb_graph *graph = call->graph;
    pb_microsoft_codes table = pb_microsoft_read_codes(call, 0, 2, 3);
    pb_value indices = pb_onnx_tensor_input(call, 1);
    int32_t rank = rank_of(graph, table.codes);
    int32_t axis = pb_resolve_axis(graph, pb_onnx_integer(call, "gather_axis", 0, 0), rank);
    int32_t blocked = pb_resolve_axis(graph, pb_onnx_integer(call, "quantize_axis", 0, 1), rank);
    int64_t block_size = pb_onnx_size(call, "block_size", 1, usual_block_size);
    int64_t bits = pb_onnx_integer(call, "bits", 0, 4);
    bool is_packed = pb_node_at(graph, pb_under_views(graph, table.codes))->op != PB_DEQUANTIZE;
    PB_REQUIRE(graph, is_packed ? blocked == rank - 1 && axis != blocked : bits == 4,
               "bytes must hold blocks along their last axis, and four-bit integers four bits");
    const char *along = pb_format(graph->arena, "axis=%d", axis);
    pb_value whole = axis == blocked ? dequantized(graph, table, blocked, block_size)
                     : is_packed     ? as_product_weights(graph, table, bits, block_size)
                                     : PB_NONE;
    if (whole) {
        pb_onnx_give(call, 0, PB_APPLY(graph, "gather", along, whole, indices));
        return;
    }
    pb_microsoft_codes rows = {
        PB_APPLY(graph, "gather", along, table.codes, indices),
        PB_APPLY(graph, "gather", along, table.scale, indices),
        table.zero_point ? PB_APPLY(graph, "gather", along, table.zero_point, indices) : PB_NONE};
    blocked += blocked > axis ? rank_of(graph, indices) - 1 : 0;
    pb_onnx_give(call, 0,
                 is_packed ? pb_microsoft_expand_blocks(graph, rows, bits, block_size)
                           : dequantized(graph, rows, blocked, block_size));
}

static void product_in_blocks(const pb_onnx_call *call) {
    enum {
        A,
        B,
        SCALES,
        ZERO_POINTS,
        GROUP_INDICES,
        BIAS
    };
    pb_graph *graph = call->graph;
    if (pb_onnx_optional_input(call, GROUP_INDICES)) {
        pb_graph_fail(graph, PB_UNSUPPORTED,
                      "MatMulNBits cannot have 'g_idx': quantise the model without reordering");
    }
    const char *attributes =
        pb_format(graph->arena,
                  "k=%" PRId64 " n=%" PRId64 " bits=%" PRId64 " block_size=%" PRId64
                  " accuracy_level=%" PRId64,
                  pb_onnx_integer(call, "K", 0, 0), pb_onnx_integer(call, "N", 0, 0),
                  pb_onnx_integer(call, "bits", 0, 4), pb_onnx_integer(call, "block_size", 0, 0),
                  pb_onnx_integer(call, "accuracy_level", 0, 0));
    pb_onnx_give(call, 0,
                 PB_APPLY(graph, "matmul_nbits", attributes, pb_onnx_tensor_input(call, A),
                          pb_onnx_tensor_input(call, B), pb_onnx_tensor_input(call, SCALES),
                          pb_onnx_optional_input(call, ZERO_POINTS),
                          pb_onnx_optional_input(call, BIAS)));
}

/* The formats FP4 and NF4 of bitsandbytes. A code picks a share of its block's greatest magnitude.
 * Blocks run on from one row into the next, and a byte has its first code in the high bits. */
static void product_by_table(const pb_onnx_call *call) {
    enum {
        BITS = 4
    };
    static const double shares[][1 << BITS] = {
        {0, 1 / 192., 2 / 3., 1, 1 / 3., 1 / 2., 1 / 6., 1 / 4., -0., -1 / 192., -2 / 3., -1,
         -1 / 3., -1 / 2., -1 / 6., -1 / 4.},
        {-1, -0.696192801, -0.525073051, -0.394917488, -0.284441382, -0.184773430, -0.0910500363, 0,
         0.0795802996, 0.160930201, 0.246112302, 0.337915242, 0.440709829, 0.562617004, 0.722956836,
         1}};
    pb_graph *graph = call->graph;
    int64_t kind = pb_onnx_size(call, "quant_type", 0, -1);
    PB_REQUIRE(graph, kind < PB_COUNT(shares), "the attribute 'quant_type' must be 0 or 1");
    pb_tuple shape = TUPLE(fixed(graph, pb_onnx_size(call, "N", 1, 0)),
                           fixed(graph, pb_onnx_size(call, "K", 1, 0)));
    pb_index count = volume(graph, shape);
    pb_value bytes = pb_onnx_tensor_input(call, 1);
    bytes = reshape(graph, bytes, TUPLE(size_of(graph, bytes)));
    bytes = either(graph, shifted(graph, PB_SHL, bytes, BITS), shifted(graph, PB_SHR, bytes, BITS));
    pb_value codes = cast(graph, fields_of(graph, bytes, BITS, count), PB_I32);
    pb_value weights =
        pb_take(graph, pb_onnx_reals_literal(graph, shares[kind], 1 << BITS), codes, 0);

    int64_t block_size = pb_onnx_size(call, "block_size", 1, 0);
    pb_value largest = reshape(graph, widen(graph, pb_onnx_tensor_input(call, 2)),
                               TUPLE(pb_index_ceiling_div(graph->indices, count, block_size)));
    pb_index block = pb_index_div(graph->indices, coordinates(graph, TUPLE(count)).at[0],
                                  fixed(graph, block_size));
    weights = multiply(graph, weights, view(graph, largest, TUPLE(count), TUPLE(block)));

    pb_value a = pb_onnx_tensor_input(call, 0);
    weights = reshape(graph, cast_like(graph, weights, a), shape);
    weights = pb_onnx_integer(call, "transB", 0, 1) ? pb_move_axis(graph, weights, 0, 1) : weights;
    pb_onnx_give(call, 0, pb_matrix_product(graph, a, weights, type_of(graph, a)));
}

/* A training_mode changes no result. */
const pb_onnx_rule pb_microsoft_block_rules[] = {
    {"GatherBlockQuantized", gather_blocks, 4, 1, "bits block_size gather_axis quantize_axis"},
    {"MatMulBnb4", product_by_table, 3, 1, "K N block_size quant_type training_mode transB"},
    {"MatMulNBits", product_in_blocks, 6, 1,
     "K N bits block_size accuracy_level weight_prepacked=0"},
    {0},
};
