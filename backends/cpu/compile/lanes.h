/* Choosing which axis a kernel's lanes run along, and how its work is cut into tasks. Costs are in
 * simple instructions, with symbols at their typical sizes. */
#ifndef PB_CPU_COMPILE_LANES_H
#define PB_CPU_COMPILE_LANES_H

#include "cpu/compile/plans.h"
#include "cpu/compile/writer.h"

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
                        int32_t width);

/* Some axes, split into the one with lanes (none, if there were none) and the rest. */
typedef struct pb_cpu_lanes {
    pb_axes along, rest;
    int32_t width;
    double cost; /* of all their points */
} pb_cpu_lanes;

pb_cpu_lanes pb_cpu_choose_lanes(pb_schedule *schedule, const pb_cpu_work *work,
                                 const pb_axes *axes);

/* How many of `count` items, which together cost `cost`, make one task. */
int64_t pb_cpu_task_items(double count, double cost);

/* Sets up kernels/sweep.h for work that costs `cost` in all. It returns the number of tasks, and
 * starts *hook with the parameters `batch` and `row`. */
pb_index pb_cpu_sweep(pb_cpu_writer *writer, pb_schedule *schedule, const pb_cpu_work *work,
                      const pb_cpu_lanes *lanes, double cost, int64_t group, pb_hook *hook);

#endif
