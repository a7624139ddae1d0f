/* A number format's codes, packed along the last axis of a tensor of bytes as its row says. */
#ifndef PB_OPS_MATH_PACKING_H
#define PB_OPS_MATH_PACKING_H

#include "graph/graph.h"

/* The first `count` codes, as dequantize takes them: each in the low bits of a byte of its own. */
pb_value pb_unpack_codes(pb_graph *graph, const pb_format_info *format, pb_value bytes,
                         pb_index count);

#endif
