/* How much of a block's time each of its plans takes, roughly, at whatever sizes are typical now.
 */
#ifndef PB_CODEGEN_WORKLOAD_H
#define PB_CODEGEN_WORKLOAD_H

#include "plan/schedule.h"

/* A plan's place among those of its branch, its loop's body or its entry point. */
typedef struct pb_workload {
    const struct pb_plan_classes *block;
    int32_t class; /* plans of equal work, such as those of equal layers, which share kernels */
} pb_workload;

/* One for each action. They are empty where there are no symbols, and so nothing to compare. */
const pb_workload *pb_find_workloads(pb_schedule *schedule);

/* Of the plan's whole class, from 0 to 1. */
double pb_workload_share(const pb_index_pool *indices, pb_workload workload);

#endif
