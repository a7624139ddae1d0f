/* Rounding tensors to codes, in primitives. */
#ifndef PB_QUANTIZE_CODES_H
#define PB_QUANTIZE_CODES_H

#include "quantize/calibrate.h"

typedef enum pb_coding {
    PB_CODING_INT4,
    PB_CODING_INT8,
    PB_CODING_E4M3,
} pb_coding;

/* What stands for a tensor: `value * scale`, where a scale of PB_NONE is 1. A contraction of e4m3
 * values is scaled afterwards, since they are multiplied as f16. */
typedef struct pb_coded {
    pb_value value, scale;
    pb_value codes, scales, zeros; /* of weights: what is stored. There may be no zeros */
} pb_coded;

/* An f32 matrix, with a scale for each `group` elements of a row. With e4m3 that is the whole row,
 * and `scale` is a vector. */
pb_coded pb_code_weights(pb_graph *graph, pb_value matrix, pb_coding coding, int64_t group);

/* An f32 activation. With int8 it is first divided, along `channel_axis`, by what `factors` then
 * gets, and the weights must be multiplied by those; they are PB_NONE for ones. With `is_padded`
 * the zero point is 0. With e4m3 `scale` is a scalar. */
pb_coded pb_code_activation(pb_graph *graph, pb_value x, pb_coding coding, const pb_ranges *ranges,
                            int32_t channel_axis, bool is_padded, pb_value *factors);

#endif
