/* Finding the sliding windows in a contraction's operand, whatever it computes under them. */
#ifndef PB_SELECT_WINDOW_H
#define PB_SELECT_WINDOW_H

#include "plan/schedule.h"

/* Each has one axis. A place's tap reads `source` at stride * place + dilation * tap, and every
 * position of `source` is read. */
typedef struct pb_window_axis {
    pb_axes place, tap, source;
    int64_t stride, dilation;
} pb_window_axis;

/* Whether *term depends on a place and a tap only in that way. If so, it becomes a term of the
 * source's variable, which is a fresh one of the plan, as for pb_plan_fresh_axes with `taken`. */
bool pb_find_window_axis(pb_schedule *schedule, const pb_plan *plan, const pb_axes *place,
                         const pb_axes *tap, int32_t taken, pb_term *term, pb_window_axis *found);

/* The positions of the source that so many neighbouring places read. The taps must be static. */
int64_t pb_window_reach_of(pb_index_pool *indices, const pb_window_axis *axis, int64_t places);

/* A contraction as a convolution of planes, for a kernel whose lanes run along a line of pixels.
 * Its rows are `images` and the two places. Its sum is `planes` and the two taps: the planes are
 * its channels, and any tap that slides along neither axis. Any of these may have no axes. */
typedef struct pb_convolution {
    pb_axes images, planes;
    pb_window_axis down, across; /* `across` has a stride of 1 */
    pb_term source;              /* the left operand, at a position of the two sources */
    bool is_planar;              /* a load of it runs across */
} pb_convolution;

pb_convolution pb_convolution_of(pb_schedule *schedule, const pb_plan *contraction);

/* A reduction as a contraction, if it is a depthwise convolution whose source is planar; else NULL.
 */
const pb_plan *pb_planar_depthwise(pb_schedule *schedule, const pb_plan *reduction);

#endif
