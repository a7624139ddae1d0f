/* A matrix of weights on its way to codes. Each step of the quantiser fills in its own fields. */
#ifndef PB_QUANTIZE_MATRIX_H
#define PB_QUANTIZE_MATRIX_H

#include "graph/graph.h"

typedef struct pb_weight_matrix {
    /* From layers.h. A row holds the weights of one sum, or an entry of a table. */
    const char *name, *origin;
    pb_value value; /* f32, f16 or bf16 [rows, length] */
    int64_t rows, length;
    const pb_format_info *format;
    int64_t group; /* neighbours in a row that share a bf16 scale; with 0 each row has an f32 */

    /* If there are any, column k is first multiplied by factors[k % factor_count]. */
    const float *factors;
    int64_t factor_count;

    pb_value product;   /* the first contraction that reads it, or PB_NONE */
    bool has_one_input; /* it meets nothing but that one's left operand, in the samples' entry */
    bool is_decisive;   /* no other layer depends on its product, or that is sorted */
    bool holds_vectors; /* it is a table of those, and not of matrices */

    /* From moments.h, or NULL. */
    const struct pb_moments *moments;

    /* From pb_survey_matrix. */
    double squares;      /* the sum of them all */
    float peak;          /* the greatest magnitude, over the root of the mean square */
    float *column_sizes; /* each column's mean square, over that of the whole */

    /* From pb_round_matrix. Codes are packed along each row, as their format says. */
    const void *codes, *scales;
    double squared_errors;
} pb_weight_matrix;

typedef PB_VECTOR(pb_weight_matrix *) pb_weight_matrix_vector;

static inline pb_type pb_scale_type(const pb_weight_matrix *matrix) {
    return matrix->group ? PB_BF16 : PB_F32;
}

/* The code that stands for 0. */
static inline int32_t pb_zero_point(const pb_format_info *format) {
    return format->class == PB_UNSIGNED ? 1 << (format->bits - 1) : 0;
}

/* Whether searching for scales, more bits and compensation are worth their cost. */
static inline bool pb_is_coarse(const pb_format_info *format) {
    return format->bits < CHAR_BIT;
}

#endif
