/* How much a plan does, as profiles report it. */
#ifndef PB_PLAN_WORK_H
#define PB_PLAN_WORK_H

#include "plan/schedule.h"

/* Multiplications and additions for a contraction, and one for each element otherwise. */
pb_index pb_plan_operations(pb_schedule *schedule, const pb_plan *plan);

/* The least that it must move: each element that it loads or stores, once. */
pb_index pb_plan_bytes(pb_schedule *schedule, const pb_plan *plan);

#endif
