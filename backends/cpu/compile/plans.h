/* Measuring plans, and making new ones out of them. */
#ifndef PB_CPU_COMPILE_PLANS_H
#define PB_CPU_COMPILE_PLANS_H

#include "plan/schedule.h"

/* The number of points, with symbols at their typical sizes. */
double pb_cpu_points(pb_schedule *schedule, const pb_axes *axes);

/* The same as an integer, and at least 1. */
int64_t pb_cpu_typical_size(pb_schedule *schedule, const pb_axes *axes);

/* Moves the axis at `position` out of `rest`, and returns it. */
pb_axes pb_cpu_take_axis(pb_index_pool *indices, pb_axes *rest, int32_t position);

pb_axes pb_cpu_join_axes(pb_index_pool *indices, const pb_axes *a, const pb_axes *b);

/* Axes whose variables the plan does not have, skipping `taken` more such variables. Those of
 * extent 1 are dropped. */
pb_axes pb_cpu_fresh_axes(pb_schedule *schedule, const pb_plan *plan, const pb_tuple *extents,
                          int32_t taken);

/* The row-major position of the axes' own variables. */
pb_index pb_cpu_position(pb_index_pool *indices, const pb_axes *axes);

/* Makes a substitution put `value` in the place of given value `number`. */
void pb_cpu_replace_given(pb_substitution *substitution, int32_t number, pb_term value);

#endif
