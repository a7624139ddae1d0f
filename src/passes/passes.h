/* The passes. Each gives a new graph, in the same arena and pool, with the same entry points. */
#ifndef PB_PASSES_PASSES_H
#define PB_PASSES_PASSES_H

#include "graph/graph.h"

/* Leaves only the factorisations and solves that one kernel takes. Others become loops. */
pb_graph *pb_expand_factors(const pb_graph *graph);

/* Has a sort give its keys, where they would be gathered at its positions. */
pb_graph *pb_take_sorted_keys(const pb_graph *graph);

/* The sort, if the node is a gather that puts a tensor of that sort's shape in its order. */
const pb_node *pb_sort_behind_gather(const pb_graph *graph, const pb_node *gather);

/* Replaces small values that depend only on literals, or only on shapes, by literals and indices.
 * Weights are left for the prepare entry point. */
pb_graph *pb_fold_constants(const pb_graph *graph);

/* Takes single elements that were appended to a contraction's operands out of its sum. */
pb_graph *pb_split_contractions(const pb_graph *graph);

/* Algebra that keeps results within the rules of docs/numbers.md. */
pb_graph *pb_simplify(const pb_graph *graph);

/* Drops the results of an `if` that are never read, or that repeat another. */
pb_graph *pb_drop_results(const pb_graph *graph);

/* Looks up a quantised table's codes, and expands only the rows that it finds. */
pb_graph *pb_gather_codes(const pb_graph *graph);

/* Makes a counted loop of one that compares a carried integer with a size, and drops the carried
 * values that never change or are never read. */
pb_graph *pb_count_loops(const pb_graph *graph);

/* Moves out of loops what is the same in every iteration, and contractions that need no carried
 * value. */
pb_graph *pb_hoist(const pb_graph *graph);

/* Makes one scatter of two, where one changes a part of a tensor and the other puts that back. */
pb_graph *pb_compose_scatters(const pb_graph *graph);

/* Multiplies by a constant divisor's reciprocal, where no result can show the difference. */
pb_graph *pb_use_reciprocals(const pb_graph *graph);

/* Moves scalar factors from a contraction's operands to its result, and turns one that reuses
 * neither operand's elements across columns or rows (a depthwise convolution, a dot product) into a
 * product and a sum. */
pb_graph *pb_simplify_contractions(const pb_graph *graph);

/* Computes only the part of each value that is read. */
pb_graph *pb_trim(const pb_graph *graph);

/* Writes a small filter with one output channel as the sum of its taps, so that it fuses. */
pb_graph *pb_unroll_filters(const pb_graph *graph);

/* Writes a reduction over a concatenation of two elements as one operation. */
pb_graph *pb_unroll_pairs(const pb_graph *graph);

/* Writes a reduction over a few gathered elements as a chain of maps. */
pb_graph *pb_unroll_taps(const pb_graph *graph);

/* Writes a concatenation of two floats along the last axis as a select, if maps compute them. */
pb_graph *pb_interleave_pairs(const pb_graph *graph);

/* Makes a `dequantize` node of a contraction's operand that spells one out in arithmetic. */
pb_graph *pb_find_formats(const pb_graph *graph);

/* Turns a contraction of two quantised operands into one of integers. */
pb_graph *pb_make_contractions_integer(const pb_graph *graph);

/* Makes one contraction of those that multiply the same value by different weights. */
pb_graph *pb_merge_contractions(const pb_graph *graph);

/* For one target: leaves only transforms that plan/fourier.h allows, and whose points take at most
 * `most_bytes`. A graph that has none is given back as it is. */
const pb_graph *pb_split_transforms(const pb_graph *graph, int64_t most_bytes);

#endif
