/* Recognises quantised values, whichever front end or op wrote them. These may add views and
 * constants to the graph. */
#ifndef PB_PASSES_QUANTIZED_H
#define PB_PASSES_QUANTIZED_H

#include "graph/graph.h"

/* Of codes that share a scale, for the kernels that dequantise them. */
enum {
    PB_SHORTEST_GROUP = 16,
    PB_LONGEST_GROUP = 128,
};

/* A value is (codes - zero) * scale. All three have its shape. */
typedef struct pb_quantized {
    pb_value codes;  /* u8 or i8 */
    pb_value zero;   /* i16 */
    pb_value scale;  /* a float, or PB_NONE for 1 */
    bool is_nibbles; /* the codes are from 0 to 15 */
} pb_quantized;

/* It looks through views that have no guard. */
bool pb_find_quantized(pb_graph *graph, pb_value value, pb_quantized *found);

/* The same number with codes of the other sign. */
pb_quantized pb_flip_sign(pb_graph *graph, pb_quantized number);

/* An i8 holds the bits of an e4m3 float. Moved to their places in an f16 they are exactly its
 * value over 256, subnormal ones too, so graphs need no type for it. */
enum {
    PB_E4M3_DIVISOR = 256
};
pb_value pb_e4m3_as_f16(pb_graph *graph, pb_value codes);
pb_value pb_find_e4m3(pb_graph *graph, pb_value value); /* the codes, or PB_NONE */

/* A contraction's operand is a source, and perhaps a view of it that fills with zeros. */
pb_value pb_operand_source(const pb_graph *graph, pb_value operand);

/* The operand's view, of another source. Without its guard, an element outside is arbitrary, which
 * suits a source that does not vary there. */
pb_value pb_view_like(pb_graph *graph, pb_value operand, pb_value source, pb_bits fill);
pb_value pb_unguarded_view_like(pb_graph *graph, pb_value operand, pb_value source);

/* Spreads a value with the shape of an operand, less its sums, over the contraction's result. */
pb_value pb_spread_over_result(pb_graph *graph, const pb_node *contraction, int32_t side,
                               pb_value value);

/* The same for one with the operand's whole shape. PB_NONE if it varies along a sum. */
pb_value pb_hoist_out_of_sums(pb_graph *graph, const pb_node *contraction, int32_t side,
                              pb_value value);

/* A map in b's type, done once for each axis along which both repeat, and then broadcast. */
pb_value pb_map_sparingly(pb_graph *graph, pb_scalar_op op, pb_value a, pb_value b);

/* The i32 `sums`, less zero * (the sum of `other`'s elements), where the contraction's operand on
 * `side` should have had `zero` taken off and `other` is its other one. */
pb_value pb_correct_for_zero(pb_graph *graph, const pb_node *contraction, pb_value sums,
                             int32_t side, pb_value zero, pb_value other);

bool pb_is_zero_splat(const pb_graph *graph, pb_value value);

#endif
