/* Quantised weights that stay codes in memory, and that a kernel dequantises as it multiplies. */
#ifndef PB_LAYOUT_DEQUANTIZE_H
#define PB_LAYOUT_DEQUANTIZE_H

#include "plan/schedule.h"

/* `op` on a term and a constant of its type. */
pb_term pb_term_with_integer(pb_term_pool *terms, pb_scalar_op op, pb_term term, int64_t number);

/* The operation dequantize, spelled out. */
pb_term pb_term_dequantize(pb_term_pool *terms, pb_number_format format, pb_term code, pb_term zero,
                           pb_term scale);

/* One of the weights, as an f32. */
pb_term pb_dequantized_element(pb_schedule *schedule, const pb_dequantization *matrix,
                               pb_index depth, pb_index column);

/* The same for a product, in its `type`. A GPU rounds the scale to that too. */
pb_term pb_dequantized_operand(pb_schedule *schedule, const pb_dequantization *matrix, pb_type type,
                               pb_index depth, pb_index column);

/* What it shares with its group, as f32. The offset may be PB_NO_TERM. */
typedef struct pb_group_terms {
    pb_term zero, scale, offset;
} pb_group_terms;

pb_group_terms pb_group_terms_at(pb_schedule *schedule, const pb_dequantization *matrix,
                                 pb_index depth, pb_index column);

/* A view of a matrix, with zeros past its edges. */
pb_value pb_matrix_view(pb_graph *graph, pb_value matrix, const pb_tuple *shape, pb_index row,
                        pb_index column);

/* Unsigned values side by side in the bits of an unsigned `type`, the first lowest. */
pb_value pb_pack_fields(pb_graph *graph, const pb_value *fields, int32_t count, pb_type type);

#endif
