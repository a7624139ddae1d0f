/* The derivative of each primitive that is not control flow. */
#ifndef PB_GRADIENT_RULES_H
#define PB_GRADIENT_RULES_H

#include "graph/graph.h"

/* A node, its value, and the gradient of that value. */
typedef struct pb_backward_step {
    pb_graph *graph;
    const pb_node *node;
    pb_value result;
    pb_value gradient;
    bool has_constant_input; /* one that does not vary with the sources */
} pb_backward_step;

/* `total`, which may be PB_NONE for 0, plus what the step gives one of its inputs. */
pb_value pb_pull_back(const pb_backward_step *step, int32_t input, pb_value total);

/* Whether a gradient passes through the node at all. */
bool pb_is_differentiable(const pb_node *node);

/* Whether its rule reads none of the floats that it takes or gives. */
bool pb_is_linear(const pb_node *node);

/* ---- Private to src/gradient ---- */

pb_value pb_accumulate(pb_graph *graph, pb_value total, pb_value term);

/* The total, or zeros like `value` in place of PB_NONE. */
pb_value pb_or_zeros(pb_graph *graph, pb_value total, pb_value value);

/* `product`, but 0 where `gradient` is, for a slope that may be infinite. A branch that a select
 * did not take gets a gradient of 0, and must hand that on whatever it computed. */
pb_value pb_unless_unused(pb_graph *graph, pb_value gradient, pb_value product);

pb_value pb_pull_back_map(const pb_backward_step *step, int32_t input);
pb_value pb_pull_back_fourier(const pb_backward_step *step, int32_t input, pb_value total);
pb_value pb_pull_back_factor(const pb_backward_step *step);
pb_value pb_pull_back_solve(const pb_backward_step *step, int32_t input);
pb_value pb_pull_back_view(const pb_backward_step *step, pb_value total);

#endif
