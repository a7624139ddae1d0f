/* Reads the block formats. All tensors here are [..., blocks, something of each block]. */
#include "ops/math/blocks.h"

#include "ops/linalg/product.h"

static pb_tuple for_each_block(pb_graph *graph, pb_value like, int64_t count) {
    return replaced(shape_of(graph, like), rank_of(graph, like) - 1, fixed(graph, count));
}

static pb_index last_coordinate(pb_graph *graph, pb_tuple shape) {
    return coordinates(graph, shape).at[shape.rank - 1];
}

/* Throughout `shape`, the element of each block's x at `start + position`. */
static pb_value element_at(pb_graph *graph, pb_value x, pb_tuple shape, int64_t start,
                           pb_index position) {
    return view(graph, x, shape,
                replaced(coordinates(graph, shape), shape.rank - 1,
                         pb_index_plus(graph->indices, position, start)));
}

/* With each element repeated, until a block has `count`. */
static pb_value spread(pb_graph *graph, pb_value x, int64_t count) {
    pb_tuple shape = for_each_block(graph, x, count);
    int64_t own = pb_index_typical(graph->indices, extent_of(graph, x, shape.rank - 1));
    return element_at(
        graph, x, shape, 0,
        pb_index_div(graph->indices, last_coordinate(graph, shape), fixed(graph, count / own)));
}

static pb_value low_bits(pb_graph *graph, pb_value x, int32_t count) {
    return both(graph, x, number(graph, x, (1 << count) - 1));
}

/* Each of `count` codes' bits are the lowest of a byte. Those above them are arbitrary. */
static pb_value read_field(pb_graph *graph, pb_value blocks, pb_block_field field, int64_t count) {
    pb_index_pool *pool = graph->indices;
    pb_tuple shape = for_each_block(graph, blocks, count);
    pb_tuple runs = TUPLE(
        pb_index_ceiling_div(pool, fixed(graph, count * field.bits), (int64_t)field.run * CHAR_BIT),
        fixed(graph, CHAR_BIT / field.bits), fixed(graph, field.run));
    pb_tuple at = pb_unflatten(pool, last_coordinate(graph, shape), &runs);
    pb_value bytes =
        element_at(graph, blocks, shape, field.start,
                   pb_index_add(pool, pb_index_times(pool, at.at[0], field.run), at.at[2]));
    pb_value shift = indexed(graph, shape, pb_index_times(pool, at.at[1], field.bits));
    return pb_elementwise(graph, PB_SHR, bytes, cast(graph, shift, PB_U8), PB_NONE);
}

static pb_value join_bits(pb_graph *graph, pb_value low, int32_t low_count, pb_value high) {
    return either(graph, low_bits(graph, low, low_count), shifted(graph, PB_SHL, high, low_count));
}

static pb_value read_f16(pb_graph *graph, pb_value blocks, int32_t start) {
    pb_tuple shape = for_each_block(graph, blocks, 1);
    pb_value low = cast(graph, element_at(graph, blocks, shape, start, fixed(graph, 0)), PB_U16);
    pb_value high = cast(graph, element_at(graph, blocks, shape, start, fixed(graph, 1)), PB_U16);
    return pb_node_bitcast(graph, either(graph, low, shifted(graph, PB_SHL, high, CHAR_BIT)),
                           PB_F16);
}

/* Four bytes have the first four scales, and four more the first offsets. The last of each have
 * their high bits above those, and their low ones in the last four bytes. */
static pb_value read_six_bits(pb_graph *graph, pb_value blocks, int32_t start, bool of_offsets) {
    enum {
        HALF = 4,
        BITS = 6,
        LOW_BITS = 4
    };
    pb_tuple shape = for_each_block(graph, blocks, 2 * (int64_t)HALF);
    pb_index within =
        pb_index_mod(graph->indices, last_coordinate(graph, shape), fixed(graph, HALF));
    pb_value first = element_at(graph, blocks, shape, start + HALF * of_offsets, within);
    pb_value low = element_at(graph, blocks, shape, start + 2 * HALF, within);
    pb_value last = join_bits(graph, shifted(graph, PB_SHR, low, LOW_BITS * of_offsets), LOW_BITS,
                              shifted(graph, PB_SHR, first, BITS));
    pb_value group = positions(graph, shape, shape.rank - 1);
    return choose(graph, less(graph, group, number(graph, group, HALF)), first, last);
}

/* The scale or the offset of each weight. */
static pb_value read_scales(pb_graph *graph, const pb_block_format *format, pb_value blocks,
                            bool of_offsets) {
    int32_t groups = format->weights / format->group;
    bool has_six_bits = format->factors == PB_SIX_BIT_FACTORS;
    pb_value own = read_f16(graph, blocks, of_offsets ? format->offset_start : format->scale_start);
    own = cast(graph, of_offsets && has_six_bits ? unary(graph, PB_NEG, own) : own, PB_F32);
    if (format->factors != PB_NO_FACTORS) {
        pb_block_field bytes = {format->factors_start, CHAR_BIT, groups};
        pb_value factors = has_six_bits
                               ? read_six_bits(graph, blocks, format->factors_start, of_offsets)
                               : cast(graph, read_field(graph, blocks, bytes, groups), PB_I8);
        own = pb_node_dequantize(graph, has_six_bits ? PB_FORMAT_U6 : PB_FORMAT_I8, factors,
                                 PB_NONE, spread(graph, own, groups));
    }
    return spread(graph, own, format->weights);
}

pb_value pb_dequantize_blocks(pb_graph *graph, const pb_block_format *format, pb_value bytes) {
    int32_t last = rank_of(graph, bytes) - 1;
    PB_REQUIRE(graph, type_of(graph, bytes) == PB_U8 && last >= 0,
               "blocks must be rows of u8, not %s", pb_value_format(graph, bytes));
    pb_index size = fixed(graph, format->bytes);
    pb_index count =
        pb_exact_quotient(graph, extent_of(graph, bytes, last), size,
                          pb_format(graph->arena, "the bytes in a row of %s", format->name));
    pb_tuple rows = part(shape_of(graph, bytes), 0, last);
    pb_value blocks = reshape(graph, bytes, joined(graph, rows, TUPLE(count, size)));

    pb_value codes = read_field(graph, blocks, format->low, format->weights);
    if (format->high.bits > 0) {
        codes = join_bits(graph, codes, format->low.bits,
                          read_field(graph, blocks, format->high, format->weights));
    }
    pb_value weights = pb_node_dequantize(
        graph, format->codes, cast(graph, codes, pb_format_info_of(format->codes)->type),
        filled(graph, PB_F32, shape_of(graph, codes), format->zero),
        read_scales(graph, format, blocks, false));
    if (format->offset_start > 0) {
        weights = add(graph, weights, read_scales(graph, format, blocks, true));
    }
    append(graph, &rows, pb_index_times(graph->indices, count, format->weights));
    return reshape(graph, weights, rows);
}

/* ---- Products ---- */

pb_value pb_rounded_product(pb_graph *graph, pb_value x, pb_value w) {
    int32_t last = rank_of(graph, x) - 1;
    PB_REQUIRE(graph,
               last >= 0 && rank_of(graph, w) == 2 &&
                   pb_assume_equal(graph, extent_of(graph, x, last), extent_of(graph, w, 1)),
               "cannot multiply %s by the transpose of %s", pb_value_format(graph, x),
               pb_value_format(graph, w));
    pb_contraction axes = {0, last, 1, 1, .may_round_left = true};
    return pb_node_contract(graph, x, pb_move_axis(graph, w, 0, 1), axes, type_of(graph, x));
}

/* The levels are those of ONNX Runtime's MatMulNBits. Lower ones allow 16-bit floats at most. */
pb_value pb_product_at_level(const pb_call *call, pb_value x, pb_value w) {
    const int64_t level_of_bytes = 4;
    pb_graph *graph = call->graph;
    return pb_call_integer(call, "accuracy_level") == level_of_bytes
               ? pb_rounded_product(graph, x, w)
               : pb_matrix_product(graph, x, pb_move_axis(graph, w, 0, 1), type_of(graph, x));
}

/* ---- The ops ---- */

static pb_value weights_of(const pb_call *call, pb_value bytes) {
    const pb_block_format *format = pb_block_formats;
    while (format->name && !pb_call_chose(call, "format", format->name)) {
        format++;
    }
    PB_ASSERT(call->graph->arena, format->name);
    return pb_dequantize_blocks(call->graph, format, bytes);
}

OP(unpack_blocks) {
    return weights_of(call, call->inputs[0]);
}

OP(matmul_blocks) {
    pb_value a = pb_call_input(call, 0, PB_FLOAT);
    pb_value w = weights_of(call, pb_call_ranked(call, 1, PB_UNSIGNED, 2, 2));
    return pb_product_at_level(call, a, pb_node_narrow(graph, w, type_of(graph, a)));
}
