/* The order in which groups run. */
#ifndef PB_FUSE_ORDER_H
#define PB_FUSE_ORDER_H

#include "fuse/grouping.h"

/* Whether `a` runs before `b`, which is of the same block. */
bool pb_runs_before(const pb_group *a, const pb_group *b);

/* The top level's groups in order, each if or loop followed by those of its blocks. */
pb_group_vector pb_order_groups(const pb_graph *graph, pb_group_vector groups);

#endif
