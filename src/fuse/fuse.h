/* Fusion: from an entry point of a graph to its schedule.
 *
 * It is a chain of steps, which pb_fuse lists. Each has a header, reads the results of earlier
 * ones, and returns its own. All that they share and add to are the tables that results refer to:
 * the pool of index expressions, and the schedule's storages, terms and faults. */
#ifndef PB_FUSE_FUSE_H
#define PB_FUSE_FUSE_H

#include "fuse/materialize.h"

typedef struct pb_fusion {
    pb_schedule *schedule;

    /* How it came about, for dumps. */
    pb_fusion_input input;
    pb_materialization materialization;
    pb_group_vector order;
    const pb_plan *const *plans; /* by group */
} pb_fusion;

/* `graph` gains nodes only for the codes and scales of quantised weights. */
pb_fusion pb_fuse(pb_graph *graph, const pb_graph_entry_point *entry, const pb_layout_plan *layout,
                  const pb_target *target);

#endif
