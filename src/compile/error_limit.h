/* How far a compiled graph's results may be from the interpreter's, for pb_check. */
#ifndef PB_COMPILE_ERROR_LIMIT_H
#define PB_COMPILE_ERROR_LIMIT_H

#include "base/options.h"
#include "graph/graph.h"

/* The norm of the difference, over that of the reference. `activations` is the format to which the
 * quantiser has made the graph round its layers' inputs, or NULL. */
double pb_error_limit(pb_graph *graph, const pb_options *options,
                      const pb_format_info *activations);

/* How many products have quantised weights, and let a target round their other operand. */
int32_t pb_count_rounded_products(pb_graph *graph);

/* Whether the options ask for f16, which may overflow. */
bool pb_narrows_to_f16(const pb_options *options);

#endif
