/* Reads quantised values, and moves their scales and zero points past contractions. These may add
 * views and constants to the graph. */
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
    const pb_format_info *format;
    pb_value codes; /* bytes: the integers themselves, or the bits of a float */
    pb_value zero;  /* i16, and no larger than a byte */
    pb_value scale; /* a float, or PB_NONE for 1 */
} pb_quantized;

/* Whether a value is bytes or a `dequantize` node, under casts and views that have no guard. */
bool pb_as_quantized(pb_graph *graph, pb_value value, pb_quantized *found);

/* The way back. */
pb_value pb_dequantized(pb_graph *graph, pb_quantized number, pb_type type);

/* The same number, as a byte of the other sign. */
pb_quantized pb_flip_sign(pb_graph *graph, pb_quantized number);

/* The same number, with codes that are not negative and use no more bits than before. */
pb_quantized pb_bias_codes(pb_graph *graph, pb_quantized number);

/* As an i16, or PB_NONE if it may be anything but a small integer. */
pb_value pb_as_zero_point(pb_graph *graph, pb_value value, bool is_negated);

bool pb_is_splat_of(const pb_graph *graph, pb_value value, int64_t number);

/* A map, with its operands seen as a view of it sees them. */
typedef struct pb_viewed_map {
    pb_scalar_op op; /* PB_COPY if the value is neither a map nor an unguarded view of one */
    pb_number_format format;
    pb_value operands[PB_MAX_OPERANDS];
} pb_viewed_map;

pb_viewed_map pb_map_under(pb_graph *graph, pb_value value);

/* Under the casts that keep a value, but for rounding a float. It stops at bytes. */
pb_value pb_under_casts(pb_graph *graph, pb_value value);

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

#endif
