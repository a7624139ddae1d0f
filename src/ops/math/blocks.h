/* Weights in blocks, for the ops and the importers. Kernels read them packed: their floats are
 * never stored. */
#ifndef PB_OPS_MATH_BLOCKS_H
#define PB_OPS_MATH_BLOCKS_H

#include "graph/block_format.h"
#include "graph/graph.h"

/* The f32 weights [..., k] of bytes whose last axis is whole blocks. */
pb_value pb_dequantize_blocks(pb_graph *graph, const pb_block_format *format, pb_value bytes);

/* Weights [rows, depth], as the op matmul_nbits takes them. The zeros may be PB_NONE. */
typedef struct pb_nbits {
    pb_value codes, scales, zeros;
    int64_t bits, block, rows, depth;
} pb_nbits;

pb_value pb_dequantize_nbits(pb_graph *graph, const pb_nbits *weights, pb_type type);

/* x[..., k] times the transpose of w[n, k]. If w is quantised, a target may round x to bytes. */
pb_value pb_rounded_product(pb_graph *graph, pb_value x, pb_value w);

/* The same, but that it may round only if the call's attribute "accuracy_level" allows. */
struct pb_call;
pb_value pb_product_at_level(const struct pb_call *call, pb_value x, pb_value w);

#endif
