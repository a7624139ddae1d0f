/* The option "quantize": rewrites a graph's layers with narrow weights, and perhaps narrow
 * activations. The result is an ordinary graph, such as a quantised ONNX model gives. */
#ifndef PB_QUANTIZE_QUANTIZE_H
#define PB_QUANTIZE_QUANTIZE_H

#include "base/options.h"
#include "graph/graph.h"

/* Fails for options that mean nothing without it. */
bool pb_asks_to_quantize(pb_arena *arena, const pb_options *options);

/* A copy for reading, with none of the quantiser's settings or samples. */
pb_options pb_without_quantizing(pb_arena *arena, const pb_options *options);

/* The format to which the options ask the graph itself to round activations, or NULL. */
const pb_format_info *pb_activation_format(const pb_options *options);

/* `graph` has been through the passes, and the result needs them again. `report`, unless it is
 * NULL, gets lines that give the error against it. */
pb_graph *pb_quantize(const pb_graph *graph, const pb_options *options, pb_text *report);

#endif
