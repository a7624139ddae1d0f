/* Linear quantisation, where a real is (integer - zero point) * scale, and products of quantised
 * operands. Quantising rounds first, then adds the zero point as a float, and saturates last, in
 * the cast. Products are exact in i32, and are scaled once. */
#include "ops/linalg/product.h"

static bool is_single(pb_graph *graph, pb_value value) {
    return is_fixed_at(graph, size_of(graph, value), 1);
}

/* A scale or a zero point that is one for all of x, or else a vector along `axis`. */
static pb_value per_axis(pb_graph *graph, pb_value parameter, pb_value x, int32_t axis) {
    if (is_single(graph, parameter)) {
        return reshape(graph, parameter, (pb_tuple){0});
    }
    return pb_place(graph, parameter, shape_of(graph, x), axis_bit(axis));
}

/* Input `position` in `type`, for each element of input 0: one for all, one for each position of an
 * axis, or one for each block of an axis. */
static pb_value spread(const pb_call *call, int32_t position, pb_type type) {
    pb_graph *graph = call->graph;
    pb_value x = call->inputs[0];
    pb_tuple shape = shape_of(graph, x);
    if (is_single(graph, call->inputs[position])) {
        return cast(graph, pb_call_scalar(call, position, PB_NUMBER), type);
    }
    int32_t axis = pb_call_axis(call, shape.rank);
    int64_t block = pb_call_size(call, "block_size", 0);
    if (block == 0) {
        pb_value vector = pb_call_shaped(call, position, PB_NUMBER, TUPLE(shape.at[axis]));
        return per_axis(graph, cast(graph, vector, type), x, axis);
    }
    pb_index blocks = pb_index_ceiling_div(graph->indices, shape.at[axis], block);
    pb_value parameter = cast(
        graph, pb_call_shaped(call, position, PB_ANY_CLASS, replaced(shape, axis, blocks)), type);
    pb_tuple at = coordinates(graph, shape);
    return view(graph, parameter, shape,
                replaced(at, axis, pb_index_div(graph->indices, at.at[axis], fixed(graph, block))));
}

/* `steps` is a real divided by its scale. The zero point may be PB_NONE. */
static pb_value to_integers(pb_graph *graph, pb_value steps, pb_value zero_point, pb_type type) {
    pb_value rounded = unary(graph, PB_ROUND, steps);
    return cast(graph,
                zero_point ? add(graph, rounded, cast_like(graph, zero_point, steps)) : rounded,
                type);
}

OP(quantize_linear) {
    pb_value x = pb_call_input(call, 0, PB_NUMBER);
    pb_type scale_type = type_of(graph, pb_call_input(call, 1, PB_NUMBER));
    pb_value zero_point = pb_call_input(call, 2, PB_INTEGER);
    pb_type type =
        pb_call_type(call, "output_dtype", zero_point ? type_of(graph, zero_point) : PB_U8);
    PB_REQUIRE(graph,
               pb_type_is(type, PB_INTEGER) && (!zero_point || type_of(graph, zero_point) == type),
               "attribute 'output_dtype' must be an integer type, and that of the zero point");
    pb_type precision =
        pb_call_type(call, "precision", pb_type_is(scale_type, PB_FLOAT) ? scale_type : PB_F64);
    PB_REQUIRE(graph, pb_type_is(precision, PB_FLOAT),
               "attribute 'precision' must be a float type");

    pb_value scale = widen(graph, spread(call, 1, precision));
    pb_value steps = divide(graph, widen(graph, cast(graph, x, precision)), scale);
    steps = widen(graph, cast(graph, steps, precision));
    return to_integers(graph, steps, zero_point ? spread(call, 2, type_of(graph, steps)) : PB_NONE,
                       type);
}

static bool is_constant_codes(const pb_graph *graph, pb_value x) {
    const pb_node *node = pb_node_at(graph, x);
    node = node->kind == PB_NODE_VIEW ? pb_node_at(graph, node->inputs[0]) : node;
    return pb_type_size(node->type) == 1 &&
           (node->kind == PB_NODE_WEIGHT || node->kind == PB_NODE_LITERAL ||
            node->op == PB_DEQUANTIZE);
}

/* An activation is left as arithmetic, so that passes can move its scale past a contraction. */
OP(dequantize_linear) {
    pb_type scale_type = type_of(graph, pb_call_input(call, 1, PB_FLOAT));
    pb_type wide = pb_type_widened(scale_type);
    pb_value x = pb_call_input(call, 0, PB_INTEGER);
    pb_tuple shape = shape_of(graph, x);
    pb_value zeros =
        pb_call_input(call, 2, LIKE(0)) ? pb_stretch(graph, spread(call, 2, wide), shape) : PB_NONE;
    pb_value scales = pb_stretch(graph, spread(call, 1, wide), shape);
    if (is_constant_codes(graph, x)) {
        x = pb_node_dequantize(graph, pb_format_of_type(type_of(graph, x)), x, zeros, scales);
    } else {
        x = cast(graph, x, wide);
        x = multiply(graph, zeros ? subtract(graph, x, zeros) : x, scales);
    }
    return cast(graph, x, pb_call_type(call, "output_dtype", scale_type));
}

OP(dynamic_quantize_linear) {
    pb_value x = widen(graph, pb_call_input(call, 0, PB_FLOAT));
    uint32_t all = axes_between(0, rank_of(graph, x));
    pb_value low = minimum(graph, reduce(graph, PB_MIN, x, all), number(graph, x, 0));
    pb_value high = maximum(graph, reduce(graph, PB_MAX, x, all), number(graph, x, 0));
    pb_value scale = divide(graph, subtract(graph, high, low), number(graph, x, UINT8_MAX));
    scale = choose(graph, is_zero(graph, scale), number(graph, x, 1), scale);
    pb_value zero_point =
        to_integers(graph, divide(graph, unary(graph, PB_NEG, low), scale), PB_NONE, PB_U8);
    pb_call_give(call, 1, cast_like(graph, scale, call->inputs[0]));
    pb_call_give(call, 2, zero_point);
    return to_integers(graph, divide(graph, x, scale), zero_point, PB_U8);
}

/* ---- Products ---- */

/* Where an op has its two operands and their zero points among its inputs. */
typedef struct operand_positions {
    int32_t value[2];
    int32_t zero_point[2];
} operand_positions;

static const operand_positions integer_positions = {{0, 1}, {2, 3}};

/* The qlinear ops take (a, scale, zero point, b, scale, zero point, y's scale, y's zero point). */
static const operand_positions qlinear_positions = {{0, 3}, {2, 5}};
enum {
    A_SCALE = 1,
    B_SCALE = 4,
    Y_SCALE = 6,
    Y_ZERO_POINT,
    BIAS
};

/* An operand minus its zero point, which is one for all, a vector along `axis`, or broadcasts. A
 * difference of bytes fits i16, and both operands must share a type. */
static pb_value centred(const pb_call *call, const operand_positions *where, int32_t operand,
                        int32_t axis) {
    pb_graph *graph = call->graph;
    bool bytes =
        pb_type_bits(type_of(graph, pb_call_input(call, where->value[0], PB_INTEGER))) == 8 &&
        pb_type_bits(type_of(graph, pb_call_input(call, where->value[1], PB_INTEGER))) == 8;
    pb_value x = cast(graph, pb_call_input(call, where->value[operand], PB_INTEGER),
                      bytes ? PB_I16 : PB_I32);
    pb_value zero_point =
        pb_call_input(call, where->zero_point[operand], LIKE(where->value[operand]));
    if (!zero_point) {
        return x;
    }
    zero_point = cast_like(graph, zero_point, x);
    if (rank_of(graph, zero_point) == 1) {
        zero_point = per_axis(graph, zero_point, x, axis);
    }
    return subtract(graph, x, pb_stretch(graph, zero_point, shape_of(graph, x)));
}

/* The axis that is `distance` before the last, or the first if there is none. */
static int32_t axis_from_end(pb_graph *graph, pb_value x, int32_t distance) {
    return rank_of(graph, x) > distance ? rank_of(graph, x) - 1 - distance : 0;
}

static pb_value integer_product(pb_graph *graph, const pb_call *call,
                                const operand_positions *where) {
    pb_value a = centred(call, where, 0, axis_from_end(graph, call->inputs[where->value[0]], 1));
    pb_value b = centred(call, where, 1, axis_from_end(graph, call->inputs[where->value[1]], 0));
    return pb_matrix_product(graph, a, b, PB_I32);
}

static pb_value integer_convolution(pb_graph *graph, const pb_call *call,
                                    const operand_positions *where) {
    pb_value x = centred(call, where, 0, 1);
    return pb_convolve(graph, call, x, centred(call, where, 1, 0), PB_I32);
}

FAMILY_OP(matmul_integer, integer_product, &integer_positions)
FAMILY_OP(conv_integer, integer_convolution, &integer_positions)

/* A scale in f32. A vector gets `trailing` axes of size 1, to broadcast along the right one. */
static pb_value read_scale(const pb_call *call, int32_t position, int32_t trailing) {
    pb_graph *graph = call->graph;
    pb_value scale = cast(graph, pb_call_input(call, position, PB_FLOAT), PB_F32);
    if (is_single(graph, scale)) {
        return reshape(graph, scale, (pb_tuple){0});
    }
    return rank_of(graph, scale) == 1 ? pb_unsqueeze(graph, scale, axes_between(1, 1 + trailing))
                                      : scale;
}

static pb_value requantize(const pb_call *call, pb_value sums, pb_value a_scale, pb_value b_scale) {
    pb_graph *graph = call->graph;
    pb_value y_scale = cast(graph, pb_call_scalar(call, Y_SCALE, PB_FLOAT), PB_F32);
    pb_value factor = divide(graph, multiply(graph, a_scale, b_scale), y_scale);
    pb_value steps = multiply(graph, cast(graph, sums, PB_F32),
                              pb_stretch(graph, factor, shape_of(graph, sums)));
    pb_value zero_point = pb_call_scalar(call, Y_ZERO_POINT, PB_INTEGER);
    return to_integers(graph, steps, zero_point, type_of(graph, zero_point));
}

OP(qlinear_matmul) {
    pb_value sums = integer_product(graph, call, &qlinear_positions);
    return requantize(call, sums, read_scale(call, A_SCALE, 1), read_scale(call, B_SCALE, 0));
}

OP(qlinear_conv) {
    pb_call_scalar(call, A_SCALE, PB_FLOAT);
    pb_value sums = integer_convolution(graph, call, &qlinear_positions);
    sums = pb_add_channel_bias(graph, call, sums, BIAS, PB_INTEGER);
    return requantize(call, sums, read_scale(call, A_SCALE, 0),
                      read_scale(call, B_SCALE, rank_of(graph, sums) - 2));
}
