/* Finds weights that a kernel can read as codes, with a scale for each group along the depth. These
 * add nodes for the codes and scales to the graph. */
#ifndef PB_PASSES_QUANTIZED_MATRIX_H
#define PB_PASSES_QUANTIZED_MATRIX_H

#include "graph/dequantization.h"

/* Of a contraction's right operand; or of the table whose rows a gather takes, which are then the
 * columns. False for any other node. */
bool pb_find_dequantization(pb_graph *graph, const pb_node *reader, pb_dequantization *found);

/* Whether two matrices are stored alike, so that one kernel can read them side by side. */
bool pb_are_quantized_alike(const pb_dequantization *a, const pb_dequantization *b);

/* The columns of one and then of the other, which is alike. NULL stays NULL, here and below. */
const pb_dequantization *pb_join_quantized(pb_graph *graph, const pb_dequantization *a,
                                           const pb_dequantization *b);

/* The columns are cut into equal parts, which then take turns. */
const pb_dequantization *pb_interleave_quantized(pb_graph *graph, const pb_dequantization *matrix,
                                                 int64_t parts);

#endif
