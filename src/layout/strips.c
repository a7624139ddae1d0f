#include "layout/strips.h"

#include "layout/dequantize.h"

enum {
    UNIT_BITS = 16,
    HALF = PB_STRIP / 2,
    NIBBLE = 4,
    MOST_HIGH_BITS = 2,
    HIGH_FIELDS = 2 * 2 * UNIT_BITS / NIBBLE, /* [column / 8][unit / 8][f] */
};

pb_strip_layout pb_strip_layout_of(const pb_graph *graph, const pb_dequantization *matrix) {
    const pb_format_info *format = matrix->format;
    bool is_cut = format->bits > NIBBLE && format->bits <= NIBBLE + MOST_HIGH_BITS;
    pb_strip_layout layout = {is_cut ? NIBBLE : format->stored_bits,
                              is_cut ? format->bits - NIBBLE : 0};
    pb_bits zero = 0;
    layout.step_depth = PB_STRIP * UNIT_BITS / layout.low_bits;
    layout.has_zeros = !pb_node_is_splat(graph, matrix->zeros, &zero);
    layout.zero = pb_bits_to_real(PB_F32, zero);
    layout.group_numbers = 1 + layout.has_zeros + (matrix->offsets != PB_NONE);
    return layout;
}

/* A byte does not fit a bf16's fraction, so it is taken in two parts, which cancel their bias. */
int64_t pb_strip_bias(const pb_strip_layout *layout, pb_type type) {
    int32_t fraction_bits = pb_format_info_of(pb_format_of_type(type))->fraction_bits;
    return layout->low_bits > fraction_bits ? 0 : INT64_C(1) << fraction_bits;
}

/* ---- Packing ---- */

/* [strip][piece of `depth`], and then `rank` more extents. */
static pb_tuple strips_of(pb_graph *graph, pb_value matrix, int64_t depth, const int64_t *more,
                          int32_t rank) {
    pb_index_pool *indices = graph->indices;
    const pb_tuple *whole = &pb_node_at(graph, matrix)->shape;
    pb_tuple outer = {2,
                      {pb_index_ceiling_div(indices, whole->at[1], PB_STRIP),
                       pb_index_ceiling_div(indices, whole->at[0], depth)}};
    pb_tuple inner = pb_tuple_of_constants(indices, more, rank);
    return pb_tuple_join(indices, &outer, &inner);
}

static pb_value bits_of(pb_graph *graph, pb_value codes, int32_t first, int32_t count) {
    pb_value moved = pb_node_map_with_bits(graph, PB_SHR, codes, (pb_bits)first);
    return pb_node_map_with_bits(graph, PB_AND, moved, (1U << count) - 1);
}

static pb_value pack_low(pb_graph *graph, const pb_dequantization *matrix) {
    pb_index_pool *indices = graph->indices;
    pb_strip_layout layout = pb_strip_layout_of(graph, matrix);
    pb_tuple shape =
        strips_of(graph, matrix->codes, layout.step_depth, (int64_t[]){PB_STRIP, PB_STRIP}, 2);
    pb_tuple at = pb_shape_coordinates(indices, &shape);
    pb_index column = pb_position_in_tile(indices, at.at[0], PB_STRIP, at.at[2]);
    pb_index first = pb_position_in_tile(indices, at.at[1], layout.step_depth, at.at[3]);
    pb_value fields[UNIT_BITS];
    int32_t count = UNIT_BITS / layout.low_bits;
    for (int32_t i = 0; i < count; i++) {
        pb_index depth = pb_index_plus(indices, first, (int64_t)i * PB_STRIP);
        fields[i] = pb_matrix_view(graph, matrix->codes, &shape, depth, column);
        fields[i] = layout.high_bits ? bits_of(graph, fields[i], 0, NIBBLE) : fields[i];
    }
    return pb_pack_fields(graph, fields, count, PB_U16);
}

/* With two high bits, a unit has one half of the columns. */
static pb_value pack_high(pb_graph *graph, const pb_dequantization *matrix) {
    pb_index_pool *indices = graph->indices;
    pb_strip_layout layout = pb_strip_layout_of(graph, matrix);
    pb_tuple shape = strips_of(graph, matrix->codes, layout.step_depth,
                               (int64_t[]){layout.high_bits, HALF, HALF}, 3);
    pb_tuple at = pb_shape_coordinates(indices, &shape);
    pb_index column = pb_position_in_tile(indices, at.at[0], PB_STRIP,
                                          pb_position_in_tile(indices, at.at[2], HALF, at.at[3]));
    pb_index first = pb_position_in_tile(indices, at.at[1], layout.step_depth, at.at[4]);
    pb_value fields[HIGH_FIELDS];
    PB_ASSERT(graph->arena, layout.high_bits > 0);
    int32_t count = HIGH_FIELDS / layout.high_bits;
    int32_t low_fields = UNIT_BITS / NIBBLE;
    for (int32_t i = 0; i < count; i++) {
        int32_t deeper = i % low_fields * PB_STRIP + i / low_fields % 2 * HALF;
        int32_t across = i / low_fields / 2 * HALF;
        pb_value codes =
            pb_matrix_view(graph, matrix->codes, &shape, pb_index_plus(indices, first, deeper),
                           pb_index_plus(indices, column, across));
        fields[i] = bits_of(graph, codes, NIBBLE, layout.high_bits);
    }
    return pb_pack_fields(graph, fields, count, PB_U16);
}

static pb_value pack_groups(pb_graph *graph, const pb_dequantization *matrix, pb_type type) {
    pb_index_pool *indices = graph->indices;
    pb_strip_layout layout = pb_strip_layout_of(graph, matrix);
    pb_value numbers[3] = {matrix->scales};
    if (layout.has_zeros) {
        pb_value least = pb_node_splat(graph, PB_F32, &pb_node_at(graph, matrix->zeros)->shape,
                                       pb_bits_from_integer(PB_F32, -pb_strip_bias(&layout, type)));
        numbers[1] = pb_node_map(graph, PB_SUB, least, matrix->zeros, PB_NONE);
    }
    numbers[1 + layout.has_zeros] = matrix->offsets;

    pb_tuple shape = strips_of(graph, matrix->scales, 1, (int64_t[]){1, HALF, 2}, 3);
    pb_tuple at = pb_shape_coordinates(indices, &shape);
    pb_index column = pb_position_in_tile(indices, at.at[0], PB_STRIP,
                                          pb_position_in_tile(indices, at.at[4], HALF, at.at[3]));
    for (int32_t i = 0; i < layout.group_numbers; i++) {
        numbers[i] =
            pb_matrix_view(graph, pb_node_cast(graph, numbers[i], type), &shape, at.at[1], column);
    }
    return layout.group_numbers == 1 ? numbers[0]
                                     : pb_node_concat(graph, numbers, layout.group_numbers, 2);
}

static pb_graph *graph_for(pb_schedule *schedule, const pb_dequantization *matrix) {
    schedule->graph->origin = pb_node_at(schedule->graph, matrix->codes)->origin;
    return schedule->graph;
}

pb_storage pb_strip_low_plane(pb_schedule *schedule, const pb_dequantization *matrix) {
    return pb_storage_constant(schedule, pack_low(graph_for(schedule, matrix), matrix), PB_U16);
}

pb_storage pb_strip_high_plane(pb_schedule *schedule, const pb_dequantization *matrix) {
    return pb_storage_constant(schedule, pack_high(graph_for(schedule, matrix), matrix), PB_U16);
}

pb_storage pb_strip_groups(pb_schedule *schedule, const pb_dequantization *matrix, pb_type type) {
    return pb_storage_constant(schedule, pack_groups(graph_for(schedule, matrix), matrix, type),
                               type);
}

/* ---- Reading one weight ---- */

/* position / unit % count */
static pb_index digit(pb_index_pool *indices, pb_index position, int64_t unit, int64_t count) {
    return pb_index_mod(indices, pb_index_div(indices, position, pb_index_constant(indices, unit)),
                        pb_index_constant(indices, count));
}

/* From the strip and the piece of `depth` that hold a point, the element at `inner`. */
static pb_term load_at(pb_schedule *schedule, pb_storage storage, pb_tuple point, int64_t depth,
                       pb_tuple inner) {
    pb_index_pool *indices = schedule->indices;
    const pb_storage_info *info = &schedule->storages.items[storage];
    pb_tuple outer = {2,
                      {pb_index_div(indices, point.at[1], pb_index_constant(indices, PB_STRIP)),
                       pb_index_div(indices, point.at[0], pb_index_constant(indices, depth))}};
    pb_tuple place = pb_tuple_join(indices, &outer, &inner);
    pb_index offset =
        pb_flatten(indices, &place, &pb_node_at(schedule->graph, info->constant)->shape);
    return pb_term_load(&schedule->terms, info->type, storage, offset);
}

static pb_term field_of(pb_term_pool *terms, pb_term unit, pb_index number, int32_t bits) {
    pb_term shift = pb_term_index(terms, pb_index_times(terms->indices, number, bits));
    pb_term moved = pb_term_op(terms, PB_SHR, pb_term_cast(terms, unit, PB_I32),
                               pb_term_cast(terms, shift, PB_I32), PB_NO_TERM);
    return pb_term_with_integer(terms, PB_AND, moved, (1 << bits) - 1);
}

pb_term pb_strip_code(pb_schedule *schedule, const pb_dequantization *matrix, pb_tuple point) {
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    pb_strip_layout layout = pb_strip_layout_of(schedule->graph, matrix);
    pb_index depth = point.at[0];
    pb_index column = point.at[1];
    int32_t low_fields = UNIT_BITS / layout.low_bits;
    pb_index field = digit(indices, depth, PB_STRIP, low_fields);
    pb_term unit = load_at(
        schedule, pb_strip_low_plane(schedule, matrix), point, layout.step_depth,
        (pb_tuple){2, {digit(indices, column, 1, PB_STRIP), digit(indices, depth, 1, PB_STRIP)}});
    pb_term code = field_of(terms, unit, field, layout.low_bits);
    if (layout.high_bits == 0) {
        return code;
    }
    pb_index column_half = digit(indices, column, HALF, 2);
    pb_index zero = pb_index_constant(indices, 0);
    bool has_unit_each = layout.high_bits == MOST_HIGH_BITS;
    pb_index quarter = pb_position_in_tile(indices, has_unit_each ? zero : column_half, 2,
                                           digit(indices, depth, HALF, 2));
    unit = load_at(schedule, pb_strip_high_plane(schedule, matrix), point, layout.step_depth,
                   (pb_tuple){3,
                              {has_unit_each ? column_half : zero, digit(indices, column, 1, HALF),
                               digit(indices, depth, 1, HALF)}});
    pb_term high = field_of(terms, unit, pb_position_in_tile(indices, quarter, low_fields, field),
                            layout.high_bits);
    return pb_term_op(terms, PB_OR, code, pb_term_with_integer(terms, PB_SHL, high, NIBBLE),
                      PB_NO_TERM);
}

pb_term pb_strip_weight(pb_schedule *schedule, const pb_dequantization *matrix, pb_type type,
                        pb_tuple point) {
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    pb_strip_layout layout = pb_strip_layout_of(schedule->graph, matrix);
    pb_storage groups = pb_strip_groups(schedule, matrix, type);
    pb_term numbers[3] = {0};
    for (int32_t i = 0; i < layout.group_numbers; i++) {
        pb_tuple inner = {3,
                          {pb_index_constant(indices, i), digit(indices, point.at[1], 1, HALF),
                           digit(indices, point.at[1], HALF, 2)}};
        numbers[i] =
            pb_term_cast(terms, load_at(schedule, groups, point, matrix->group, inner), PB_F32);
    }
    pb_term least = pb_term_real(terms, PB_F32, (double)-pb_strip_bias(&layout, type));
    pb_term zero = layout.has_zeros ? pb_term_op(terms, PB_SUB, least, numbers[1], PB_NO_TERM)
                                    : pb_term_real(terms, PB_F32, layout.zero);
    pb_term weight = pb_term_dequantize(terms, PB_FORMAT_U8, pb_strip_code(schedule, matrix, point),
                                        zero, numbers[0]);
    if (matrix->offsets) {
        weight = pb_term_op(terms, PB_ADD, weight, numbers[1 + layout.has_zeros], PB_NO_TERM);
    }
    return pb_term_cast(terms, weight, type);
}
