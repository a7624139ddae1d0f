#include "layout/panels.h"

#include "layout/dequantize.h"

enum {
    WORD_BITS = 32,
    NIBBLE_BITS = 4,
};

int32_t pb_plane_bits(const pb_format_info *format, int32_t plane) {
    int32_t high = format->bits - NIBBLE_BITS;
    if (high == 1 || high == 2) {
        return plane == 0 ? NIBBLE_BITS : high;
    }
    return plane == 0 ? format->stored_bits : 0;
}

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

/* The matrix in that shape, with a last axis for the `count` rows. */
static pb_value in_panels(const pb_schedule *schedule, pb_value matrix, int64_t count) {
    pb_graph *graph = schedule->graph;
    pb_tuple shape = panel_shape(schedule, matrix, count);
    pb_tuple_append(graph->indices, &shape, pb_index_constant(graph->indices, count));
    pb_tuple at = pb_shape_coordinates(graph->indices, &shape);
    return pb_matrix_view(
        graph, matrix, &shape, pb_position_in_tile(graph->indices, at.at[1], count, at.at[3]),
        pb_position_in_tile(graph->indices, at.at[0], schedule->target->panel_columns, at.at[2]));
}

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

/* Where the code at this depth starts in its word. */
static pb_index shift_of(pb_index_pool *indices, pb_index depth, int32_t bits) {
    pb_index byte = pb_index_mod(indices, depth, pb_index_constant(indices, PB_QUAD));
    pb_index quad =
        pb_index_mod(indices, pb_index_div(indices, depth, pb_index_constant(indices, PB_QUAD)),
                     pb_index_constant(indices, CHAR_BIT / bits));
    return pb_position_in_tile(indices, byte, CHAR_BIT, pb_index_times(indices, quad, bits));
}

static int32_t first_bit_of(const pb_format_info *format, int32_t plane) {
    return plane == 0 ? 0 : pb_plane_bits(format, 0);
}

pb_storage pb_plane_storage(pb_schedule *schedule, const pb_dequantization *matrix, int32_t plane) {
    pb_graph *graph = schedule->graph;
    int32_t bits = pb_plane_bits(matrix->format, plane);
    pb_value codes =
        pb_node_cast(graph, in_panels(schedule, matrix->codes, WORD_BITS / bits), PB_U32);
    codes =
        pb_node_map_with_bits(graph, PB_SHR, codes, (pb_bits)first_bit_of(matrix->format, plane));
    codes = pb_node_map_with_bits(graph, PB_AND, codes, (1U << bits) - 1);

    pb_tuple shape = pb_node_at(graph, codes)->shape;
    int32_t last = shape.rank - 1;
    pb_index depth = pb_shape_coordinates(graph->indices, &shape).at[last];
    pb_value shifts = pb_node_index(graph, &shape, shift_of(graph->indices, depth, bits));
    codes = pb_node_map(graph, PB_SHL, codes, pb_node_cast(graph, shifts, PB_U32), PB_NONE);
    return pb_storage_constant(schedule, pb_node_reduce(graph, PB_OR, codes, 1U << last), PB_U32);
}

pb_term pb_panel_code(pb_schedule *schedule, const pb_dequantization *matrix, pb_tuple point) {
    pb_term_pool *terms = &schedule->terms;
    pb_term code = PB_NO_TERM;
    for (int32_t plane = 0; plane < PB_PLANES && pb_plane_bits(matrix->format, plane); plane++) {
        int32_t bits = pb_plane_bits(matrix->format, plane);
        pb_term word = pb_term_load(terms, PB_U32, pb_plane_storage(schedule, matrix, plane),
                                    offset_of(schedule, matrix->codes, WORD_BITS / bits, point));
        pb_term shift = pb_term_index(terms, shift_of(schedule->indices, point.at[0], bits));
        pb_term field = pb_term_op(terms, PB_SHR, word, pb_term_cast(terms, shift, PB_U32), 0);
        field = pb_term_with_integer(terms, PB_AND, field, (1 << bits) - 1);
        if (code) {
            field = pb_term_with_integer(terms, PB_SHL, field, first_bit_of(matrix->format, plane));
            field = pb_term_op(terms, PB_OR, code, field, PB_NO_TERM);
        }
        code = field;
    }
    return code;
}

pb_term pb_panel_number(pb_schedule *schedule, pb_value numbers, pb_type type, pb_tuple point) {
    return pb_term_load(&schedule->terms, type,
                        pb_storage_constant(schedule, in_panels(schedule, numbers, 1), type),
                        offset_of(schedule, numbers, 1, point));
}
