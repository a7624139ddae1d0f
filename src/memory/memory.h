/* Memory planning: which temporaries share the workspace, and so which steps wait for which. */
#ifndef PB_MEMORY_MEMORY_H
#define PB_MEMORY_MEMORY_H

#include "memory/dependencies.h"
#include "memory/workspace.h"

typedef struct pb_memory_plan {
    pb_memory_steps steps; /* that it was made for */
    pb_workspace workspace;
    const pb_step_numbers *dependencies; /* by step */
} pb_memory_plan;

/* The steps name the schedule's storages. */
pb_memory_plan pb_plan_memory(const pb_schedule *schedule, pb_memory_steps steps);

#endif
