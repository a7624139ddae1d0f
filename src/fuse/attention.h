/* Finds each contraction, softmax and contraction that can be one attention kernel. */
#ifndef PB_FUSE_ATTENTION_H
#define PB_FUSE_ATTENTION_H

#include "fuse/input.h"
#include "fuse/points.h"

/* Points are in the axes of `space`: its rows are the queries, and its inner axis the keys. */
typedef struct pb_attention {
    pb_value root; /* the second contraction */
    pb_iteration_space space;
    pb_element_vector inside;   /* all else that the kernel computes. Nothing outside uses it */
    pb_value product;           /* of queries and keys */
    pb_element score;           /* what the softmax is taken of */
    pb_tuple operand_points[2]; /* of the product's inputs */
    bool keys_come_first;       /* among those inputs */
    pb_zeroed_rows zeroed_rows;
} pb_attention;

typedef struct pb_attention_matches {
    const pb_attention **of; /* by value: the match that it is the root of or is inside, or NULL */
} pb_attention_matches;

/* It matches only what the target has a skeleton for. */
pb_attention_matches pb_match_attention(const pb_fusion_input *input);

static inline bool pb_is_inside_attention(pb_attention_matches matches, pb_value value) {
    return matches.of[value] && matches.of[value]->root != value;
}

#endif
