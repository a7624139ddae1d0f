/* Dequantisation in kernels. Quantised weights that a contraction multiplies as floats stay codes
 * in memory, in an order that suits the kernel, which dequantises them as it goes. */
#include "layout/dequantize.h"

#include "base/integer.h"
#include "passes/quantized.h"

enum {
    BLOCK = 64,             /* codes that lie together along the axis of a kernel's lanes */
    MOST_FIXED_NODES = 512, /* behind the weights, counting each use */
};

/* ---- Finding them ---- */

static bool is_fixed(const pb_graph *graph, pb_value value) {
    pb_value pending[MOST_FIXED_NODES] = {value};
    for (int32_t count = 1, next = 0; next < count; next++) {
        const pb_node *node = pb_node_at(graph, pending[next]);
        bool is_leaf = node->kind == PB_NODE_WEIGHT || node->kind == PB_NODE_LITERAL;
        if (!(is_leaf || pb_node_computes(node)) || pb_node_has_symbols(graph, node) ||
            count + node->input_count > MOST_FIXED_NODES) {
            return false;
        }
        for (int32_t i = 0; i < node->input_count; i++) {
            pending[count++] = node->inputs[i];
        }
    }
    return true;
}

/* Whether a [depth, columns] value is the same within each `group` of the depth. */
static bool is_grouped(pb_graph *graph, pb_value value, int64_t group) {
    pb_index_pool *indices = graph->indices;
    const pb_tuple *shape = &pb_node_at(graph, value)->shape;
    pb_tuple split = {3,
                      {pb_index_ceiling_div(indices, shape->at[0], group),
                       pb_index_constant(indices, group), shape->at[1]}};
    return pb_index_at(indices, shape->at[0])->divisor % group == 0 &&
           !(pb_varying_axes(graph, pb_node_reshape(graph, value, &split)) & 1U << 1);
}

/* The first of each group. */
static pb_value one_a_group(pb_graph *graph, pb_value value, int64_t group, pb_type type) {
    pb_index_pool *indices = graph->indices;
    pb_tuple shape = pb_node_at(graph, value)->shape;
    shape.at[0] = pb_index_ceiling_div(indices, shape.at[0], group);
    pb_tuple at = pb_shape_coordinates(indices, &shape);
    at.at[0] = pb_index_times(indices, at.at[0], group);
    return pb_node_cast(graph, pb_node_view(graph, value, &shape, &at), type);
}

static bool dequantize_matrix(pb_graph *graph, pb_value matrix, pb_dequantization *found) {
    pb_quantized number;
    if (!pb_as_quantized(graph, matrix, &number) || number.format->class == PB_FLOAT ||
        !number.scale) {
        return false;
    }
    int64_t group = PB_LONGEST_GROUP;
    while (group >= PB_SHORTEST_GROUP &&
           !(is_grouped(graph, number.scale, group) && is_grouped(graph, number.zero, group))) {
        group /= 2;
    }
    if (group < PB_SHORTEST_GROUP) {
        return false;
    }
    pb_quantized biased = pb_bias_codes(graph, number);
    *found = (pb_dequantization){number.format, pb_node_cast(graph, biased.codes, PB_U8),
                                 one_a_group(graph, biased.zero, group, PB_F32),
                                 one_a_group(graph, number.scale, group, PB_F32), (int32_t)group};
    return true;
}

static pb_value as_matrix(pb_graph *graph, pb_value operand, int32_t sums) {
    const pb_tuple *shape = &pb_node_at(graph, operand)->shape;
    pb_tuple depth = pb_tuple_slice(shape, 0, sums);
    pb_tuple columns = pb_tuple_slice(shape, sums, shape->rank - sums);
    return pb_node_reshape(
        graph, operand,
        &(pb_tuple){
            2, {pb_shape_size(graph->indices, &depth), pb_shape_size(graph->indices, &columns)}});
}

static pb_value side_by_side(pb_graph *graph, pb_value a, pb_value b) {
    return pb_node_concat(graph, (pb_value[]){a, b}, 2, 1);
}

bool pb_find_dequantization(pb_graph *graph, const pb_node *contraction, pb_dequantization *found) {
    pb_contraction axes = contraction->contraction;
    const pb_node *right = pb_node_at(graph, contraction->inputs[1]);
    if (axes.batch > 0 || pb_type_widened(right->type) != PB_F32 || axes.format ||
        pb_typical_size(graph, &right->shape) == 0 || !is_fixed(graph, contraction->inputs[1])) {
        return false;
    }
    /* Merged projections are a concatenation. */
    bool is_merged = right->kind == PB_NODE_CONCAT && axes.columns == 1 && right->axis == axes.sums;
    const pb_value *pieces = is_merged ? right->inputs : &contraction->inputs[1];
    for (int32_t i = 0; i < (is_merged ? right->input_count : 1); i++) {
        pb_dequantization piece;
        if (!dequantize_matrix(graph, as_matrix(graph, pieces[i], axes.sums), &piece) ||
            (i > 0 && (piece.group != found->group ||
                       piece.format->stored_bits != found->format->stored_bits))) {
            return false;
        }
        *found = i == 0 ? piece
                        : (pb_dequantization){
                              piece.format, side_by_side(graph, found->codes, piece.codes),
                              side_by_side(graph, found->zeros, piece.zeros),
                              side_by_side(graph, found->scales, piece.scales), piece.group};
    }
    return true;
}

/* ---- As terms ---- */

static pb_term with_integer(pb_term_pool *terms, pb_scalar_op op, pb_term term, int64_t number) {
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
        code = with_integer(terms, PB_SHL, code, spare_bits);
    } else if (spare_bits > 0) {
        code = with_integer(terms, PB_AND, code, 2 * half - 1);
        code = row->class == PB_SIGNED ? with_integer(terms, PB_SUB, code, half) : code;
    }
    if (row->class == PB_FLOAT) {
        /* Moved to their places in an f16, its bits are exactly its value over a power of two,
         * subnormal ones too. The mask clears the copies of the sign that widening leaves. */
        const pb_format_info *f16 = pb_format_info_of(PB_FORMAT_F16);
        int32_t shift = f16->fraction_bits - row->fraction_bits;
        int64_t mask = INT16_MIN | (half - 1) << shift;
        code = with_integer(terms, PB_SHL, pb_term_cast(terms, code, PB_I16), shift - spare_bits);
        code = pb_term_bitcast(terms, with_integer(terms, PB_AND, code, mask), PB_F16);
        int64_t power = INT64_C(1) << (pb_format_bias(f16) - pb_format_bias(row));
        if (zero == pb_term_constant(terms, type, 0)) { /* a constant scale then absorbs it */
            scale = with_integer(terms, PB_MUL, scale, power);
        } else {
            code = with_integer(terms, PB_MUL, pb_term_cast(terms, code, type), power);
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

/* Loads element `point` of a matrix from a copy that is [blocks of axis `laned`][the other axis]
 * [BLOCK / fields]. An element of that holds so many fields, one from each part of the block. */
static pb_term load_blocked(pb_schedule *schedule, pb_value matrix, pb_tuple point, int32_t laned,
                            int32_t fields) {
    pb_graph *graph = schedule->graph;
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    const pb_node *node = pb_node_at(graph, matrix);
    pb_index width = pb_index_constant(indices, BLOCK / fields);
    pb_index block = pb_index_constant(indices, BLOCK);
    pb_index blocks = pb_index_ceiling_div(indices, node->shape.at[laned], BLOCK);

    /* Either way, each column's codes are near each other. */
    pb_tuple shape = {3, {[2] = width}};
    shape.at[!laned] = blocks;
    shape.at[laned] = node->shape.at[!laned];
    pb_tuple own = pb_shape_coordinates(indices, &shape);
    pb_value parts[CHAR_BIT] = {0};
    for (int32_t part = 0; part < fields; part++) {
        pb_index at[2];
        at[laned] = pb_index_add(indices, pb_index_times(indices, own.at[!laned], BLOCK),
                                 pb_index_plus(indices, own.at[2], part * BLOCK / fields));
        at[!laned] = own.at[laned];
        parts[part] = pb_matrix_view(graph, matrix, &shape, at[0], at[1]);
    }
    pb_value packed = fields > 1 ? pb_pack_fields(graph, parts, fields, PB_U8) : parts[0];

    pb_tuple place = {3, {[2] = pb_index_mod(indices, point.at[laned], width)}};
    place.at[!laned] = pb_index_div(indices, point.at[laned], block);
    place.at[laned] = point.at[!laned];
    pb_term loaded =
        pb_term_load(terms, node->type, pb_storage_constant(schedule, packed, node->type),
                     pb_flatten(indices, &place, &shape));
    if (fields == 1) {
        return loaded;
    }
    int32_t bits = CHAR_BIT / fields;
    pb_index part = pb_index_div(indices, pb_index_mod(indices, point.at[laned], block), width);
    pb_term shift =
        pb_term_cast(terms, pb_term_index(terms, pb_index_times(indices, part, bits)), PB_I32);
    pb_term shifted =
        pb_term_op(terms, PB_SHR, pb_term_cast(terms, loaded, PB_I32), shift, PB_NO_TERM);
    return with_integer(terms, PB_AND, shifted, (1 << bits) - 1);
}

static pb_term load_of_group(pb_schedule *schedule, pb_value matrix, pb_tuple point,
                             int32_t laned) {
    if (laned == 1) {
        return load_blocked(schedule, matrix, point, laned, 1);
    }
    pb_value turned = pb_node_transpose(schedule->graph, matrix, (const int32_t[]){1, 0});
    pb_index offset = pb_flatten(schedule->indices, &(pb_tuple){2, {point.at[1], point.at[0]}},
                                 &pb_node_at(schedule->graph, turned)->shape);
    return pb_term_load(&schedule->terms, PB_F32, pb_storage_constant(schedule, turned, PB_F32),
                        offset);
}

pb_term pb_dequantized_element(pb_schedule *schedule, const pb_dequantization *dequantization,
                               pb_index depth, pb_index column) {
    int32_t laned = schedule->target->dequantizes_along_columns;
    pb_term code = load_blocked(schedule, dequantization->codes, (pb_tuple){2, {depth, column}},
                                laned, CHAR_BIT / dequantization->format->stored_bits);
    pb_tuple group = {2,
                      {pb_index_div(schedule->indices, depth,
                                    pb_index_constant(schedule->indices, dequantization->group)),
                       column}};
    pb_term zero = load_of_group(schedule, dequantization->zeros, group, laned);
    return pb_term_dequantize(&schedule->terms, PB_FORMAT_U8, code, zero,
                              load_of_group(schedule, dequantization->scales, group, laned));
}
