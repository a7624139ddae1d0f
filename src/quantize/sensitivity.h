/* Gives more bits to the matrices whose rounding costs the most. */
#ifndef PB_QUANTIZE_SENSITIVITY_H
#define PB_QUANTIZE_SENSITIVITY_H

#include "quantize/matrix.h"

/* They must have been surveyed. It changes their formats. */
void pb_widen_sensitive(const pb_graph *graph, pb_weight_matrix_vector matrices);

#endif
