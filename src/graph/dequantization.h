/* What a quantised matrix of weights is made of. passes/quantized_matrix.h finds it. */
#ifndef PB_GRAPH_DEQUANTIZATION_H
#define PB_GRAPH_DEQUANTIZATION_H

#include "graph/graph.h"

/* Weights [depth, columns] that are (codes - zeros) * scales + offsets. The codes are one to a u8,
 * and those of a signed format are biased to be unsigned. The others are f32, and have a row for
 * each `group` rows of the codes. The zeros are small integers, and the offsets may be PB_NONE. */
typedef struct pb_dequantization {
    const pb_format_info *format;
    pb_value codes, zeros, scales, offsets;
    int32_t group;

    pb_type scale_type; /* the narrowest that holds the scales and the offsets */

    /* What those are made of, if they are quantised in their turn; else NULL. */
    const struct pb_dequantization *coded_scales, *coded_offsets;
} pb_dequantization;

#endif
