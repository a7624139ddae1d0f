/* Rows that each have matrices of their own group's, as in a mixture of experts. */
#ifndef PB_OPS_LINALG_GROUPS_H
#define PB_OPS_LINALG_GROUPS_H

#include "graph/graph.h"

/* What is done to blocks of rows, x[B, H, K], of which each is one group's: groups[B]. It gives
 * [B, H, N], and must treat each row by itself. It may be called twice, for different sizes. */
typedef struct pb_block_function {
    pb_value (*apply)(const void *state, pb_value x, pb_value groups);
    const void *state;
} pb_block_function;

/* For such a function: x[B, H, K] times the transposes of w[B, N, K], in the widened type. */
pb_value pb_multiply_blocks(pb_graph *graph, pb_value x, pb_value w);

/* From x[T, K], each row by each of its groups[T, k], which are among `count`: [T, k, N]. */
pb_value pb_apply_by_group(pb_graph *graph, pb_value x, pb_value groups, pb_index count,
                           pb_block_function function);

/* The same for the k experts with the greatest logits[T, count], summed by the shares that a
 * softmax gives them: over those k if it `normalizes`, else over all. [T, N] */
pb_value pb_mix_experts(pb_graph *graph, pb_value x, pb_value logits, int64_t k, bool normalizes,
                        pb_block_function expert);

#endif
