/* Rounding a matrix of weights to codes, on the host's threads. The result is the same for any
 * number of them. `elements` are row-major, and need not be aligned. */
#ifndef PB_QUANTIZE_ROUNDING_H
#define PB_QUANTIZE_ROUNDING_H

#include "quantize/matrix.h"

typedef struct pb_elements {
    pb_type type; /* f32, f16 or bf16 */
    const void *data;
} pb_elements;

/* Fails if a weight is not finite. */
void pb_survey_matrix(pb_arena *arena, pb_weight_matrix *matrix, pb_elements elements,
                      int32_t threads);

/* It must have been surveyed. */
void pb_round_matrix(pb_arena *arena, pb_weight_matrix *matrix, pb_elements elements,
                     int32_t threads);

#endif
