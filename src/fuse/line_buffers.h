/* Giving a map plan line buffers for the intermediate values of a stencil. */
#ifndef PB_FUSE_LINE_BUFFERS_H
#define PB_FUSE_LINE_BUFFERS_H

#include "fuse/lowering.h"

/* `plan` has been lowered by `recomputing`, and is not yet normalised. This adds line buffers, and
 * gives a lowering that reads them, with which its stores must be made anew. NULL if it has
 * none, and then the plan is spoilt. */
pb_lowering *pb_add_line_buffers(pb_lowering *recomputing, pb_plan *plan);

#endif
