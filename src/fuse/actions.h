/* Lists the plans' launches, between the steps of control flow and the late copies. */
#ifndef PB_FUSE_ACTIONS_H
#define PB_FUSE_ACTIONS_H

#include "fuse/binding.h"

/* `order` is from pb_order_groups, and `plans` is by group. */
pb_action_vector pb_list_actions(const pb_graph *graph, const pb_bindings *bindings,
                                 pb_group_vector order, const pb_plan *const *plans);

#endif
