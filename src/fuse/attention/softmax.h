/* The algebra of an attention's weights, between its score and its second contraction.
 *
 * A weight may be any expression that is exp(rate * score) times a factor of its row. If M is the
 * row's greatest score and L the sum of exp(rate * (score - M)), then such an expression w sums to
 * w(M) * L, and the greatest of an increasing one, f, is f(M). An online softmax finds M and L, so
 * whatever the graph makes of its maxima and sums can be computed afterwards, once for each row. */
#ifndef PB_FUSE_SOFTMAX_H
#define PB_FUSE_SOFTMAX_H

#include "fuse/fuse.h"

/* An element on the way down from the weight. Past the exponential, the weight is proportional to
 * exp(rate * element); before it, `rate` is 0. */
typedef struct pb_weight_step {
    pb_element element;
    double rate;
} pb_weight_step;

typedef PB_VECTOR(pb_weight_step) pb_weight_path;

/* As far down as the algebra reaches. Any step with a rate may be taken for the score. */
pb_weight_path pb_descend_from_weight(const pb_fusion_input *input, const pb_attention *match);

/* Takes in all that depends on the last step of `path` and on the key, and what that needs of its
 * own reductions. False if any of it is outside the algebra. Adds its other inputs to `leaves`. */
bool pb_match_softmax(const pb_fusion_input *input, pb_weight_path path, pb_attention *match,
                      pb_value_vector *leaves);

/* What `match` has taken in of a value, or NULL. */
const pb_element *pb_find_inside(const pb_attention *match, pb_value value);

/* Whether only the kernel uses a value that is inside. */
bool pb_is_private(const pb_fusion_input *input, const pb_attention *match, pb_value value);

/* The element that an unguarded view reads; for any other node, the same element. */
pb_element pb_past_view(const pb_graph *graph, pb_element at);

bool pb_point_uses(pb_index_pool *indices, const pb_tuple *point, const pb_axes *axes);

#endif
