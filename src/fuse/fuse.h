/* Fusion: from an entry point to its schedule. */
#ifndef PB_FUSE_FUSE_H
#define PB_FUSE_FUSE_H

#include "fuse/fusion.h"

pb_fusion pb_fuse(pb_graph *graph, const pb_graph_entry_point *entry, const pb_layout_plan *layout,
                  const pb_target *target);

#endif
