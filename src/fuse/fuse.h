/* Fusion: from an entry point of a graph to its schedule, by the steps of steps.h. */
#ifndef PB_FUSE_FUSE_H
#define PB_FUSE_FUSE_H

#include "fuse/steps.h"

typedef struct pb_fusion {
    pb_schedule *schedule;

    /* How it came about, for dumps. */
    pb_fusion_input input;
    pb_materialization stored;
    pb_group_vector order;
    const pb_plan *const *plans; /* by group */
} pb_fusion;

/* `graph` gains nodes only for the codes and scales of quantised weights. */
pb_fusion pb_fuse(pb_graph *graph, const pb_graph_entry_point *entry, const pb_layout_plan *layout,
                  const pb_target *target);

#endif
