/* Dequantisation in kernels. Quantised weights that a contraction multiplies as floats stay codes
 * in memory, in an order that suits the kernel, which dequantises them as it goes. */
#include "layout/dequantize.h"

#include "layout/panels.h"
#include "layout/strips.h"

pb_term pb_term_with_integer(pb_term_pool *terms, pb_scalar_op op, pb_term term, int64_t number) {
    pb_type type = pb_term_at(terms, term)->type;
    return pb_term_op(terms, op, term,
                      pb_term_constant(terms, type, pb_bits_from_integer(type, number)),
                      PB_NO_TERM);
}

static pb_term unless_identity(pb_term_pool *terms, pb_scalar_op op, pb_term a, pb_term b,
                               int64_t identity) {
    pb_type type = pb_term_at(terms, b)->type;
    return b == pb_term_constant(terms, type, pb_bits_from_integer(type, identity))
               ? a
               : pb_term_op(terms, op, a, b, PB_NO_TERM);
}

pb_term pb_term_dequantize(pb_term_pool *terms, pb_number_format format, pb_term code, pb_term zero,
                           pb_term scale) {
    const pb_format_info *row = pb_format_info_of(format);
    pb_type type = pb_term_at(terms, scale)->type;
    int32_t half = 1 << (row->bits - 1);
    int32_t spare_bits = CHAR_BIT - row->bits;
    if (spare_bits > 0 && row->class == PB_FLOAT) { /* puts its sign where a byte's is */
        code = pb_term_with_integer(terms, PB_SHL, code, spare_bits);
    } else if (spare_bits > 0) {
        code = pb_term_with_integer(terms, PB_AND, code, 2 * half - 1);
        code = row->class == PB_SIGNED ? pb_term_with_integer(terms, PB_SUB, code, half) : code;
    }
    if (row->class == PB_FLOAT) {
        /* Moved to their places in an f16, its bits are exactly its value over a power of two,
         * subnormal ones too. The mask clears the copies of the sign that widening leaves. */
        const pb_format_info *f16 = pb_format_info_of(PB_FORMAT_F16);
        int32_t shift = f16->fraction_bits - row->fraction_bits;
        int64_t mask = INT16_MIN | (half - 1) << shift;
        code = pb_term_with_integer(terms, PB_SHL, pb_term_cast(terms, code, PB_I16),
                                    shift - spare_bits);
        code = pb_term_bitcast(terms, pb_term_with_integer(terms, PB_AND, code, mask), PB_F16);
        int64_t power = INT64_C(1) << (pb_format_bias(f16) - pb_format_bias(row));
        if (zero == pb_term_constant(terms, type, 0)) { /* a constant scale then absorbs it */
            scale = pb_term_with_integer(terms, PB_MUL, scale, power);
        } else {
            code = pb_term_with_integer(terms, PB_MUL, pb_term_cast(terms, code, type), power);
        }
    }
    pb_term steps = unless_identity(terms, PB_SUB, pb_term_cast(terms, code, type), zero, 0);
    return unless_identity(terms, PB_MUL, steps, scale, 1);
}

pb_value pb_pack_fields(pb_graph *graph, const pb_value *fields, int32_t count, pb_type type) {
    pb_value word = PB_NONE;
    for (int32_t i = 0; i < count; i++) {
        pb_value field = pb_node_map_with_bits(graph, PB_SHL, pb_node_cast(graph, fields[i], type),
                                               (pb_bits)(i * pb_type_bits(type) / count));
        word = word ? pb_node_map(graph, PB_OR, word, field, PB_NONE) : field;
    }
    return word;
}

pb_value pb_matrix_view(pb_graph *graph, pb_value matrix, const pb_tuple *shape, pb_index row,
                        pb_index column) {
    const pb_tuple *extents = &pb_node_at(graph, matrix)->shape;
    pb_guard inside = pb_guard_require_within(graph->indices, (pb_guard){0}, row, extents->at[0]);
    inside = pb_guard_require_within(graph->indices, inside, column, extents->at[1]);
    return pb_node_guarded_view(graph, matrix, shape, &(pb_tuple){2, {row, column}}, inside, 0);
}

/* Of [groups, columns] numbers that `type` can hold. */
static pb_term load_number(pb_schedule *schedule, pb_value numbers, pb_type type, pb_tuple point) {
    pb_term_pool *terms = &schedule->terms;
    pb_bits bits;
    if (pb_node_is_splat(schedule->graph, numbers, &bits)) {
        return pb_term_constant(terms, PB_F32, bits);
    }
    if (schedule->target->panel_columns > 0) {
        return pb_term_cast(terms, pb_panel_element(schedule, numbers, type, point), PB_F32);
    }
    pb_value turned = pb_node_transpose(schedule->graph, numbers, (const int32_t[]){1, 0});
    pb_index offset = pb_flatten(schedule->indices, &(pb_tuple){2, {point.at[1], point.at[0]}},
                                 &pb_node_at(schedule->graph, turned)->shape);
    pb_storage storage = pb_storage_constant(schedule, turned, type);
    return pb_term_cast(terms, pb_term_load(terms, type, storage, offset), PB_F32);
}

/* A scale or an offset. */
static pb_term load_scale(pb_schedule *schedule, pb_value scales, pb_type type,
                          const pb_dequantization *coded, pb_tuple point) {
    return coded ? pb_dequantized_element(schedule, coded, point.at[0], point.at[1])
                 : load_number(schedule, scales, type, point);
}

pb_group_terms pb_group_terms_at(pb_schedule *schedule, const pb_dequantization *matrix,
                                 pb_index depth, pb_index column) {
    pb_index_pool *indices = schedule->indices;
    pb_tuple point = {
        2, {pb_index_div(indices, depth, pb_index_constant(indices, matrix->group)), column}};
    pb_type type = matrix->scale_type;
    pb_group_terms group = {load_number(schedule, matrix->zeros, PB_I16, point)};
    group.scale = load_scale(schedule, matrix->scales, type, matrix->coded_scales, point);
    if (matrix->offsets) {
        group.offset = load_scale(schedule, matrix->offsets, type, matrix->coded_offsets, point);
    }
    return group;
}

pb_term pb_dequantized_element(pb_schedule *schedule, const pb_dequantization *matrix,
                               pb_index depth, pb_index column) {
    pb_term_pool *terms = &schedule->terms;
    pb_tuple point = {2, {depth, column}};
    pb_term code = schedule->target->panel_columns > 0
                       ? pb_term_cast(terms, pb_panel_code(schedule, matrix, point), PB_I32)
                       : pb_strip_code(schedule, matrix, point);
    pb_group_terms group = pb_group_terms_at(schedule, matrix, depth, column);
    pb_term element = pb_term_dequantize(terms, PB_FORMAT_U8, code, group.zero, group.scale);
    return group.offset ? pb_term_op(terms, PB_ADD, element, group.offset, PB_NO_TERM) : element;
}

pb_term pb_dequantized_operand(pb_schedule *schedule, const pb_dequantization *matrix, pb_type type,
                               pb_index depth, pb_index column) {
    if (schedule->target->panel_columns == 0 && type != PB_F32) {
        return pb_strip_weight(schedule, matrix, type, (pb_tuple){2, {depth, column}});
    }
    return pb_term_cast(&schedule->terms, pb_dequantized_element(schedule, matrix, depth, column),
                        type);
}
