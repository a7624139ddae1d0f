/* Giving a map plan the earlier stages of a stencil. */
#ifndef PB_FUSE_LINE_BUFFERS_H
#define PB_FUSE_LINE_BUFFERS_H

#include "fuse/lowering.h"

/* `plan` has been lowered by `recomputing`, and is not yet normalised. This adds its stages, and
 * gives a lowering that reads their rings, with which its stores must be made anew. NULL if it has
 * none, and then the plan is spoilt. */
pb_lowering *pb_add_stages(pb_lowering *recomputing, pb_plan *plan);

#endif
