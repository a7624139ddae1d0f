/* The lines that tell a user what quantising cost. */
#ifndef PB_QUANTIZE_REPORT_H
#define PB_QUANTIZE_REPORT_H

#include "base/options.h"
#include "base/text.h"
#include "quantize/matrix.h"

void pb_report_weights(pb_text *report, const char *mode, pb_weight_matrix_vector matrices);

/* Runs both graphs on the first samples, if there are any. */
void pb_report_outputs(pb_text *report, const pb_options *options, const pb_graph *original,
                       const pb_graph *quantized);

#endif
