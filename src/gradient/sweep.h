/* The state of one differentiation. The backward pass is added to the same graph.
 *
 * A branch or a loop body has ended by the time its gradient is wanted, so it is computed again
 * beside its backward pass. The sweep still walks the original nodes, and `moved` says where each
 * one's value is to be had at present. */
#ifndef PB_GRADIENT_SWEEP_H
#define PB_GRADIENT_SWEEP_H

#include "graph/graph.h"
#include "ops/loop.h"

typedef struct pb_sweep {
    pb_graph *graph;
    pb_value_vector *members; /* for each original block: its own nodes, in order */

    /* For each original value. */
    bool *is_active; /* it varies with the sources */
    pb_value *moved;
    pb_value *gradients; /* PB_NONE for 0 */
    pb_value **results;  /* of an if or a loop: those that have a gradient, by position */

    pb_index_vector symbols, replacements; /* counters and sizes that stand for others at present */
} pb_sweep;

/* The gradient of the sum of `result` for each of the sources, which are leaves. */
pb_value *pb_differentiate(pb_graph *graph, pb_value result, pb_value_vector sources);

/* For each value, whether the gradient of `result` reaches it. */
bool *pb_reached_by_gradient(const pb_graph *graph, pb_value result);

/* ---- Private to src/gradient ---- */

/* Hands the gradients of a block's nodes back to their inputs, from the last to the first. */
void pb_sweep_block(pb_sweep *sweep, int32_t block);
void pb_sweep_add(pb_sweep *sweep, pb_value value, pb_value gradient);

void pb_sweep_primitive(pb_sweep *sweep, pb_value value);
bool pb_sweep_formula(pb_sweep *sweep, pb_value value); /* false unless the value ends one */
bool pb_sweep_softmax(pb_sweep *sweep, pb_value value); /* likewise */
void pb_sweep_if(pb_sweep *sweep, pb_value value);
void pb_sweep_loop(pb_sweep *sweep, pb_value value);

/* The node with its inputs and symbols as they are at present. */
pb_node pb_moved_node(const pb_sweep *sweep, pb_value value);

/* Builds an original block's nodes again, in the current block. */
void pb_replay_block(pb_sweep *sweep, int32_t block);

/* The same for a loop's body, with these carried values, and `counter` for its own. */
void pb_replay_body(pb_sweep *sweep, const pb_node *loop, const pb_value *carried,
                    pb_index counter);

/* The present values of `count` inputs from `first` on, with room for `spare` more. */
pb_value *pb_moved_inputs(const pb_sweep *sweep, const pb_node *node, int32_t first, int32_t count,
                          int32_t spare);

#endif
