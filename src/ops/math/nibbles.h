/* Four-bit codes, two to a byte with the first lowest, as ONNX stores them. */
#ifndef PB_OPS_MATH_NIBBLES_H
#define PB_OPS_MATH_NIBBLES_H

#include "graph/graph.h"

/* The first `count` codes along the last axis, from 0 to 15, in the type of the bytes. This is the
 * form that passes/quantized.c knows. */
pb_value pb_unpack_nibbles(pb_graph *graph, pb_value bytes, pb_index count);

#endif
