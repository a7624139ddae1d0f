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
    pb_window_axis down, across;
    pb_term source; /* the left operand, at a position of the two sources */
    bool is_planar; /* a load of it runs across */
} pb_convolution;

/* Unless the kernel `strides_across`, taps with a stride along the line count as planes. */
pb_convolution pb_convolution_of(pb_schedule *schedule, const pb_plan *contraction,
                                 bool strides_across);

/* The plan, if it is a contraction in f32 of static depth, whose groups are as narrow and as many
 * as the target's planar kernel takes. A sum of products, such as a depthwise convolution, is first
 * made a contraction with no columns. Otherwise NULL. */
const pb_plan *pb_as_narrow_contraction(pb_schedule *schedule, const pb_plan *plan);

/* The first of a term's loads that runs along some axes, or NULL. */
const pb_term_node *pb_load_along(pb_schedule *schedule, pb_term term, const pb_axes *axes);

#endif
