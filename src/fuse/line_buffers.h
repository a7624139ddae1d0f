/* Giving a map plan line buffers for the intermediate values of a stencil. */
#ifndef PB_FUSE_LINE_BUFFERS_H
#define PB_FUSE_LINE_BUFFERS_H

#include "fuse/lowering.h"

typedef struct pb_buffered_plan {
    pb_plan plan;              /* with line buffers, and as yet no stores */
    pb_buffered_vector values; /* that its stores are to load from those; none if it gets none */
} pb_buffered_plan;

/* `plan` has been lowered by `recomputing`, and is not yet normalised. */
pb_buffered_plan pb_add_line_buffers(pb_lowering *recomputing, const pb_plan *plan);

#endif
