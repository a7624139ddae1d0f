#include "layout/panels.h"

#include "layout/dequantize.h"

enum {
    WORD_BITS = 32,
    NIBBLE_BITS = 4,
};

/* [panel][row][column], where a row stands for `count` rows of the matrix. */
static pb_tuple panel_shape(const pb_schedule *schedule, pb_value matrix, int64_t count) {
    pb_index_pool *indices = schedule->indices;
    const pb_tuple *extents = &pb_node_at(schedule->graph, matrix)->shape;
    int64_t width = schedule->target->panel_columns;
    return (pb_tuple){3,
                      {pb_index_ceiling_div(indices, extents->at[1], width),
                       pb_index_ceiling_div(indices, extents->at[0], count),
                       pb_index_constant(indices, width)}};
}

/* Of the matrix, for a point in that shape. */
static pb_index column_at(const pb_schedule *schedule, const pb_tuple *at) {
    return pb_position_in_tile(schedule->indices, at->at[0], schedule->target->panel_columns,
                               at->at[2]);
}

/* The other way. */
static pb_index offset_of(const pb_schedule *schedule, pb_value matrix, int64_t count,
                          pb_tuple point) {
    pb_index_pool *indices = schedule->indices;
    pb_tuple shape = panel_shape(schedule, matrix, count);
    pb_tuple place = {3,
                      {pb_index_div(indices, point.at[1], shape.at[2]),
                       pb_index_div(indices, point.at[0], pb_index_constant(indices, count)),
                       pb_index_mod(indices, point.at[1], shape.at[2])}};
    return pb_flatten(indices, &place, &shape);
}

pb_term pb_panel_element(pb_schedule *schedule, pb_value matrix, pb_type type, pb_tuple point) {
    pb_tuple shape = panel_shape(schedule, matrix, 1);
    pb_tuple at = pb_shape_coordinates(schedule->indices, &shape);
    pb_value panels =
        pb_matrix_view(schedule->graph, matrix, &shape, at.at[1], column_at(schedule, &at));
    return pb_term_load(&schedule->terms, type, pb_storage_constant(schedule, panels, type),
                        offset_of(schedule, matrix, 1, point));
}

/* ---- Codes ---- */

int32_t pb_plane_bits(const pb_format_info *format, int32_t plane) {
    int32_t high = format->bits - NIBBLE_BITS;
    if (high == 1 || high == 2) {
        return plane == 0 ? NIBBLE_BITS : high;
    }
    return plane == 0 ? format->stored_bits : 0;
}

static int32_t first_bit_of(const pb_format_info *format, int32_t plane) {
    return plane == 0 ? 0 : pb_plane_bits(format, 0);
}

/* With a last axis for the bytes of each word. */
static pb_value plane_bytes(const pb_schedule *schedule, const pb_dequantization *matrix,
                            int32_t plane) {
    pb_graph *graph = schedule->graph;
    pb_index_pool *indices = schedule->indices;
    int32_t bits = pb_plane_bits(matrix->format, plane);
    pb_tuple shape = panel_shape(schedule, matrix->codes, WORD_BITS / bits);
    pb_tuple_append(indices, &shape, pb_index_constant(indices, PB_QUAD));
    pb_tuple at = pb_shape_coordinates(indices, &shape);
    pb_index depth = pb_position_in_tile(indices, at.at[1], WORD_BITS / bits, at.at[3]);
    pb_value quads[CHAR_BIT] = {0};
    for (int32_t quad = 0; quad < CHAR_BIT / bits; quad++) {
        pb_value codes = pb_matrix_view(graph, matrix->codes, &shape,
                                        pb_index_plus(indices, depth, (int64_t)quad * PB_QUAD),
                                        column_at(schedule, &at));
        codes = pb_node_map_with_bits(graph, PB_SHR, codes,
                                      (pb_bits)first_bit_of(matrix->format, plane));
        quads[quad] = pb_node_map_with_bits(graph, PB_AND, codes, (1U << bits) - 1);
    }
    return pb_pack_fields(graph, quads, CHAR_BIT / bits, PB_U8);
}

pb_storage pb_plane_storage(pb_schedule *schedule, const pb_dequantization *matrix, int32_t plane) {
    pb_storage bytes = pb_storage_constant(schedule, plane_bytes(schedule, matrix, plane), PB_U8);
    pb_storage_info words = schedule->storages.items[bytes];
    words.type = PB_U32;
    words.size = pb_index_ceiling_div(schedule->indices, words.size, PB_QUAD);
    words.aliased = bytes;
    return pb_storage_add(schedule, words);
}

static pb_term shifted_down(pb_term_pool *terms, pb_term word, pb_index bits) {
    pb_term count = pb_term_cast(terms, pb_term_index(terms, bits), PB_U32);
    return pb_term_op(terms, PB_SHR, word, count, PB_NO_TERM);
}

/* The word that has the point's field, and where its quad starts in each byte. */
static pb_term load_word(pb_schedule *schedule, const pb_dequantization *matrix, int32_t plane,
                         pb_tuple point, pb_index *start) {
    pb_index_pool *indices = schedule->indices;
    int32_t bits = pb_plane_bits(matrix->format, plane);
    pb_index quad = pb_index_div(indices, point.at[0], pb_index_constant(indices, PB_QUAD));
    *start = pb_index_times(
        indices, pb_index_mod(indices, quad, pb_index_constant(indices, CHAR_BIT / bits)), bits);
    return pb_term_load(&schedule->terms, PB_U32, pb_plane_storage(schedule, matrix, plane),
                        offset_of(schedule, matrix->codes, WORD_BITS / bits, point));
}

/* One plane's part of the point's quad. */
static pb_term load_quad(pb_schedule *schedule, const pb_dequantization *matrix, int32_t plane,
                         pb_tuple point) {
    const int64_t each_byte = 0x01010101;
    pb_term_pool *terms = &schedule->terms;
    pb_index start;
    pb_term word = load_word(schedule, matrix, plane, point, &start);
    return pb_term_with_integer(terms, PB_AND, shifted_down(terms, word, start),
                                ((1 << pb_plane_bits(matrix->format, plane)) - 1) * each_byte);
}

/* Two planes are joined a quad at a time, so that neighbours along the depth share that work. */
pb_term pb_panel_code(pb_schedule *schedule, const pb_dequantization *matrix, pb_tuple point) {
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    int32_t low_bits = pb_plane_bits(matrix->format, 0);
    pb_index byte = pb_index_mod(indices, point.at[0], pb_index_constant(indices, PB_QUAD));
    if (pb_plane_bits(matrix->format, 1) == 0) {
        pb_index start;
        pb_term word = load_word(schedule, matrix, 0, point, &start);
        word = shifted_down(terms, word, pb_position_in_tile(indices, byte, CHAR_BIT, start));
        return pb_term_with_integer(terms, PB_AND, word, (1 << low_bits) - 1);
    }
    pb_term high =
        pb_term_with_integer(terms, PB_SHL, load_quad(schedule, matrix, 1, point), low_bits);
    pb_term quad =
        pb_term_op(terms, PB_OR, load_quad(schedule, matrix, 0, point), high, PB_NO_TERM);
    quad = shifted_down(terms, quad, pb_index_times(indices, byte, CHAR_BIT));
    return pb_term_with_integer(terms, PB_AND, quad, UINT8_MAX);
}
