/* Where a loop keeps what it carries, so that no iteration ends with copies.
 *
 * A counted loop gives a value two halves of one storage, and the counter's parity says which an
 * iteration reads and which it writes. A stack, which gets one row in each iteration, stays where
 * it is, and the kernel that computes the row writes it there. */
#ifndef PB_FUSE_CARRY_H
#define PB_FUSE_CARRY_H

#include "fuse/fuse.h"
#include "graph/loop.h"

/* Whether a parameter's next value is itself, but for what scatters may change in place. */
bool pb_is_only_scattered_into(const pb_fusion_input *input, pb_value parameter);

/* The home of any other parameter, in a new temporary. Its offset may use the counter. */
pb_placement pb_place_parameter(pb_schedule *schedule, const pb_fusion_input *input,
                                pb_value parameter);

/* Where `value` must lie to be the parameter of iteration `counter`. */
pb_placement pb_place_in_iteration(const pb_fusion_input *input, const pb_node *loop,
                                   pb_placement parameter, pb_value value, pb_index counter);

/* Whether nothing reads a counted loop's first carried value, which says to go on. */
bool pb_condition_is_unread(const pb_fusion_input *input, pb_value loop);

/* Whether a scatter only puts one row in a stack that a loop carries, at a place that sizes decide.
 * It then needs no kernel. */
bool pb_stacks_row(const pb_fusion_input *input, pb_value scatter);

/* Whether a loop writes every row of the stack that is its parameter, whose initial value is then
 * never read. */
bool pb_fills_stack(const pb_fusion_input *input, pb_value parameter);

/* A scatter's row's place, given the stack's. */
pb_placement pb_place_row(const pb_fusion_input *input, pb_value scatter, pb_placement stack);

#endif
