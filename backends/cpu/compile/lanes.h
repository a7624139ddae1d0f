/* Choosing which axis a kernel's lanes run along, and how its work is cut into tasks. Costs are in
 * simple instructions, with symbols at their typical sizes. */
#ifndef PB_CPU_COMPILE_LANES_H
#define PB_CPU_COMPILE_LANES_H

#include "codegen/kernel.h"

/* What is evaluated and stored at each point of some axes. */
typedef struct pb_cpu_work {
    pb_term_vector results;
    pb_store_vector stores;
} pb_cpu_work;

/* A load or a store. */
typedef struct pb_cpu_touch {
    pb_storage storage;
    pb_index offset;
    pb_use use;
} pb_cpu_touch;

typedef PB_VECTOR(pb_cpu_touch) pb_cpu_touch_vector;

pb_cpu_touch_vector pb_cpu_touches(pb_schedule *schedule, const pb_cpu_work *work);

/* The cost of the work at all points of `axes`, with lanes along their flat positions. */
double pb_cpu_lane_cost(pb_schedule *schedule, const pb_cpu_work *work, const pb_axes *axes,
                        int64_t width);

/* Some axes, split into the one with lanes (none, if there were none) and the rest. */
typedef struct pb_cpu_lanes {
    int32_t axis;
    pb_axes along, rest;
    int32_t width;
    double cost; /* of all their points */
} pb_cpu_lanes;

pb_cpu_lanes pb_cpu_choose_lanes(pb_schedule *schedule, const pb_cpu_work *work,
                                 const pb_axes *axes);

/* How many of `count` items, which together cost `cost`, make one task. */
int64_t pb_cpu_task_items(double count, double cost);

/* How kernels/sweep.h goes over a plan's rows. */
PB_SETTINGS(pb_cpu_sweep, axis, width, /* of the lanes */
            transposes, crossing_axis, /* a task's rows are that one of the other axes */
            task_rows, task_chunks, group, outer_unroll, inner_unroll /* of a reduction's loops */);

/* For work that costs `cost` in all, and is done on `group` chunks at a time. */
pb_cpu_sweep pb_cpu_choose_sweep(pb_schedule *schedule, const pb_cpu_work *work,
                                 const pb_cpu_lanes *lanes, double cost, int64_t group);

/* Begins a kernel, and returns its number of tasks. It gives *hook the parameters `batch` and
 * `row`, and *along the axis of the lanes. */
pb_index pb_cpu_begin_sweep(pb_kernel *kernel, const pb_cpu_sweep *sweep, pb_hook *hook,
                            pb_axes *along);

#endif
