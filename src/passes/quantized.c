#include "passes/quantized.h"

#include "passes/contractions.h"
#include "passes/index_values.h"

bool pb_is_splat_of(const pb_graph *graph, pb_value value, int64_t number) {
    pb_bits bits;
    return pb_node_is_splat(graph, value, &bits) &&
           pb_bits_to_real(type_of(graph, value), bits) == (double)number;
}

/* ---- Views ---- */

pb_value pb_operand_source(const pb_graph *graph, pb_value operand) {
    const pb_node *node = pb_node_at(graph, operand);
    return node->kind == PB_NODE_VIEW && node->fill == 0 ? node->inputs[0] : operand;
}

pb_value pb_view_like(pb_graph *graph, pb_value operand, pb_value source, pb_bits fill) {
    const pb_node *view = pb_node_at(graph, operand);
    return pb_operand_source(graph, operand) == operand
               ? source
               : pb_node_guarded_view(graph, source, &view->shape, &view->subscripts, view->guard,
                                      fill);
}

pb_value pb_unguarded_view_like(pb_graph *graph, pb_value operand, pb_value source) {
    const pb_node *view = pb_node_at(graph, operand);
    if (pb_operand_source(graph, operand) == operand) {
        return source;
    }
    pb_tuple subscripts = view->subscripts;
    for (int32_t axis = 0; view->guard.count > 0 && axis < subscripts.rank; axis++) {
        pb_index last = pb_index_plus(graph->indices, extent_of(graph, source, axis), -1);
        subscripts.at[axis] =
            at_least_zero(graph, pb_index_min(graph->indices, subscripts.at[axis], last));
    }
    return pb_node_view(graph, source, &view->shape, &subscripts);
}

pb_viewed_map pb_map_under(pb_graph *graph, pb_value value) {
    const pb_node *view = pb_node_at(graph, value);
    pb_value source = view->guard.count == 0 ? pb_operand_source(graph, value) : value;
    const pb_node *node = pb_node_at(graph, source);
    if (node->kind != PB_NODE_MAP) {
        return (pb_viewed_map){PB_COPY};
    }
    pb_viewed_map found = {node->op, node->format};
    for (int32_t i = 0; i < node->input_count; i++) {
        found.operands[i] =
            source == value ? node->inputs[i] : pb_view_like(graph, value, node->inputs[i], 0);
    }
    return found;
}

/* The cast goes under the view, which says where the value varies. */
static pb_value cast_sparingly(pb_graph *graph, pb_value value, pb_type type) {
    const pb_node *node = pb_node_at(graph, value);
    pb_bits bits;
    return pb_node_is_splat(graph, value, &bits)
               ? pb_node_splat(graph, type, &node->shape, pb_bits_cast(type, node->type, bits))
               : pb_view_like(graph, value, cast(graph, pb_operand_source(graph, value), type), 0);
}

/* ---- Codes ---- */

static bool is_byte(const pb_graph *graph, pb_value value) {
    pb_type type = type_of(graph, value);
    return type == PB_U8 || type == PB_I8;
}

static bool keeps_value(pb_type from, pb_type to) {
    return pb_type_is(to, PB_FLOAT) || (pb_type_is(from, PB_INTEGER) && pb_type_is(to, PB_SIGNED) &&
                                        pb_type_size(to) > pb_type_size(from));
}

pb_value pb_under_casts(pb_graph *graph, pb_value value) {
    for (;;) {
        pb_viewed_map top = pb_map_under(graph, value);
        if (is_byte(graph, value) || (top.op != PB_CAST && top.op != PB_NARROW) ||
            !keeps_value(type_of(graph, top.operands[0]), type_of(graph, value))) {
            return value;
        }
        value = top.operands[0];
    }
}

pb_value pb_as_zero_point(pb_graph *graph, pb_value value, bool is_negated) {
    const pb_node *node = pb_node_at(graph, value);
    pb_bits bits;
    if (pb_node_is_splat(graph, value, &bits)) {
        double real = pb_bits_to_real(node->type, bits) * (is_negated ? -1 : 1);
        bits = pb_bits_from_real(PB_I16, real);
        bool fits =
            real >= -UINT8_MAX && real <= UINT8_MAX && pb_bits_to_real(PB_I16, bits) == real;
        return fits ? pb_node_splat(graph, PB_I16, &node->shape, bits) : PB_NONE;
    }
    value = pb_under_casts(graph, value);
    return is_byte(graph, value) && !is_negated ? cast_sparingly(graph, value, PB_I16) : PB_NONE;
}

/* They have the format that they were decoded from, or else that of their type. */
static pb_quantized of_bytes(pb_graph *graph, pb_value bytes) {
    const pb_node *node = pb_node_at(graph, bytes);
    pb_viewed_map top = pb_map_under(graph, bytes);
    bool is_decoded =
        top.op == PB_DEQUANTIZE && pb_format_info_of(top.format)->type == node->type &&
        pb_is_splat_of(graph, top.operands[1], 0) && pb_is_splat_of(graph, top.operands[2], 1);
    return (pb_quantized){
        pb_format_info_of(is_decoded ? top.format : pb_format_of_type(node->type)), bytes,
        pb_node_splat(graph, PB_I16, &node->shape, 0)};
}

bool pb_as_quantized(pb_graph *graph, pb_value value, pb_quantized *found) {
    value = pb_under_casts(graph, value);
    if (is_byte(graph, value)) {
        *found = of_bytes(graph, value);
        return true;
    }
    pb_viewed_map top = pb_map_under(graph, value);
    if (top.op != PB_DEQUANTIZE) {
        return false;
    }
    const pb_format_info *format = pb_format_info_of(top.format);
    *found = format->class == PB_FLOAT
                 ? (pb_quantized){format, top.operands[0]}
                 : of_bytes(graph, pb_node_decode(graph, top.format, top.operands[0]));
    found->zero = pb_as_zero_point(graph, top.operands[1], false);
    found->scale = pb_is_splat_of(graph, top.operands[2], 1) ? PB_NONE : top.operands[2];

    /* Other integers might wrap. */
    return found->zero &&
           pb_type_is(type_of(graph, value), found->scale ? PB_FLOAT : PB_FLOAT | PB_SIGNED);
}

pb_value pb_dequantized(pb_graph *graph, pb_quantized number, pb_type type) {
    pb_type own = number.scale ? type_of(graph, number.scale) : type;
    pb_number_format format = number.format->class == PB_FLOAT
                                  ? number.format->format
                                  : pb_format_of_type(number.format->type);
    pb_value zero = cast_sparingly(graph, pb_under_casts(graph, number.zero), own);
    return pb_node_narrow(
        graph, pb_node_dequantize(graph, format, number.codes, zero, number.scale), type);
}

/* A map with a number, and a cast. They go under any view, so its padding is mapped too. */
static pb_value map_under_view(pb_graph *graph, pb_scalar_op op, pb_value value, int64_t number,
                               pb_type type) {
    const pb_node *node = pb_node_at(graph, value);
    pb_bits pair[] = {0, pb_bits_from_integer(node->type, number)};
    bool is_splat = pb_node_is_splat(graph, value, &pair[0]);
    pb_bits fill =
        pb_bits_cast(type, node->type, pb_scalar_evaluate(op, node->type, node->type, pair));
    if (is_splat) {
        return pb_node_splat(graph, type, &node->shape, fill);
    }
    pb_value source = pb_node_map_with_bits(graph, op, pb_operand_source(graph, value), pair[1]);
    return pb_view_like(graph, value, pb_node_cast(graph, source, type),
                        node->guard.count > 0 ? fill : 0);
}

pb_quantized pb_flip_sign(pb_graph *graph, pb_quantized number) {
    const int32_t sign_bit = 0x80;
    bool was_signed = number.format->type == PB_I8;
    const pb_format_info *other = pb_format_info_of(was_signed ? PB_FORMAT_U8 : PB_FORMAT_I8);
    return (pb_quantized){
        other, map_under_view(graph, PB_XOR, number.codes, sign_bit, other->type),
        map_under_view(graph, PB_ADD, number.zero, was_signed ? sign_bit : -sign_bit, PB_I16),
        number.scale};
}

pb_quantized pb_bias_codes(pb_graph *graph, pb_quantized number) {
    if (number.format->class == PB_UNSIGNED) {
        return number;
    }
    if (number.format->bits == CHAR_BIT) {
        return pb_flip_sign(graph, number);
    }
    int32_t half = 1 << (number.format->bits - 1);
    pb_value fields = pb_map_under(graph, number.codes).operands[0]; /* they are stored so */
    return (pb_quantized){pb_format_info_of(PB_FORMAT_I8),
                          map_under_view(graph, PB_AND, fields, 2 * half - 1, PB_I8),
                          map_under_view(graph, PB_ADD, number.zero, half, PB_I16), number.scale};
}

/* ---- Contractions ---- */

pb_value pb_spread_over_result(pb_graph *graph, const pb_node *contraction, int32_t side,
                               pb_value value) {
    pb_contraction axes = contraction->contraction;
    pb_tuple own = coordinates(graph, contraction->shape);
    int32_t outer = axes.batch + axes.rows;
    return view(graph, value, contraction->shape,
                side == 0 ? part(own, 0, outer)
                          : spliced(graph, own, axes.batch, outer, (pb_tuple){0}));
}

pb_value pb_hoist_out_of_sums(pb_graph *graph, const pb_node *contraction, int32_t side,
                              pb_value value) {
    uint32_t sums = summed_axes(contraction->contraction, side);
    const pb_tuple *whole = &pb_node_at(graph, value)->shape;
    pb_tuple shape = {0};
    pb_tuple subscripts = {whole->rank};
    for (int32_t axis = 0; axis < whole->rank; axis++) {
        if (sums >> axis & 1) {
            if (!(pb_repeated_axes(graph, value) >> axis & 1) &&
                !is_fixed_at(graph, whole->at[axis], 1)) {
                return PB_NONE;
            }
            subscripts.at[axis] = fixed(graph, 0);
        } else {
            subscripts.at[axis] = pb_index_variable(graph->indices, shape.rank, whole->at[axis]);
            pb_tuple_append(graph->indices, &shape, whole->at[axis]);
        }
    }
    return pb_spread_over_result(graph, contraction, side,
                                 pb_node_view(graph, value, &shape, &subscripts));
}

pb_value pb_map_sparingly(pb_graph *graph, pb_scalar_op op, pb_value a, pb_value b) {
    uint32_t repeated = pb_repeated_axes(graph, a) & pb_repeated_axes(graph, b);
    const pb_tuple *whole = &pb_node_at(graph, a)->shape;
    pb_tuple shape = *whole;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (repeated >> axis & 1) {
            shape.at[axis] = fixed(graph, 1);
        }
    }
    pb_tuple own = pb_shape_coordinates(graph->indices, &shape);
    a = cast(graph, pb_node_view(graph, a, &shape, &own), type_of(graph, b));
    b = pb_node_view(graph, b, &shape, &own);
    return pb_node_broadcast(graph, pb_node_map(graph, op, a, b, PB_NONE), whole);
}

pb_value pb_correct_for_zero(pb_graph *graph, const pb_node *contraction, pb_value sums,
                             int32_t side, pb_value zero, pb_value other) {
    if (pb_is_splat_of(graph, zero, 0)) {
        return sums;
    }
    pb_value totals = pb_node_reduce(graph, PB_ADD, cast(graph, other, PB_I32),
                                     summed_axes(contraction->contraction, !side));
    pb_value zeros = pb_hoist_out_of_sums(graph, contraction, side, zero);
    pb_value excess = pb_map_sparingly(graph, PB_MUL, zeros,
                                       pb_spread_over_result(graph, contraction, !side, totals));
    return pb_node_map(graph, PB_SUB, sums, excess, PB_NONE);
}
