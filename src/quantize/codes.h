/* What stands for a layer's operands in the quantised graph. */
#ifndef PB_QUANTIZE_CODES_H
#define PB_QUANTIZE_CODES_H

#include "quantize/calibrate.h"
#include "quantize/matrix.h"

/* A tensor is `value * scale`, where a scale of PB_NONE is 1. A contraction of a float format's
 * values is scaled afterwards, since they are multiplied as f16. */
typedef struct pb_coded {
    pb_value value, scale;
} pb_coded;

/* Of a matrix that has been rounded. Only floats with no groups have a `scale`: one for each row.
 */
pb_coded pb_coded_weights(pb_graph *graph, const pb_weight_matrix *matrix);

/* What each channel of a contraction's activations is divided by, before it is rounded. Its weights
 * must be multiplied by the same. NULL for ones. */
const float *pb_channel_factors(const pb_graph *graph, const pb_node *contraction,
                                const pb_format_info *format, const pb_ranges *ranges);

/* The source of a contraction's left operand, rounded in the graph. Integers are bytes. With floats
 * `scale` is a scalar. */
pb_coded pb_code_activation(pb_graph *graph, const pb_node *contraction,
                            const pb_weight_matrix *matrix, const pb_ranges *ranges);

#endif
