/* Rounding tensors to codes, in primitives. */
#ifndef PB_QUANTIZE_CODES_H
#define PB_QUANTIZE_CODES_H

#include "quantize/calibrate.h"

/* What stands for a tensor: `value * scale`, where a scale of PB_NONE is 1. A contraction of a
 * float format's values is scaled afterwards, since they are multiplied as f16. */
typedef struct pb_coded {
    pb_value value, scale;
    pb_value codes, scales, zeros; /* of weights: what is stored. There may be no zeros */
} pb_coded;

/* An f32 matrix, with a scale for each `group` elements of a row. A group of 0 is the whole row,
 * and with floats `scale` is then a vector. */
pb_coded pb_code_weights(pb_graph *graph, pb_value matrix, const pb_format_info *format,
                         int64_t group);

/* An f32 activation. With integers, which are bytes, it is first divided, along `channel_axis`, by
 * what `factors` then gets, and the weights must be multiplied by those; they are PB_NONE for ones.
 * With `is_padded` the zero point is 0. With floats `scale` is a scalar. */
pb_coded pb_code_activation(pb_graph *graph, pb_value x, const pb_format_info *format,
                            const pb_ranges *ranges, int32_t channel_axis, bool is_padded,
                            pb_value *factors);

#endif
