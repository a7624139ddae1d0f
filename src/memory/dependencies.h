/* Which steps must wait for which, so that a GPU can run the others side by side. */
#ifndef PB_MEMORY_DEPENDENCIES_H
#define PB_MEMORY_DEPENDENCIES_H

#include "memory/workspace.h"

typedef PB_VECTOR(int32_t) pb_step_numbers;

/* By step: its pb_step.after. Reusing memory makes a step wait, as using a result does. */
const pb_step_numbers *pb_find_dependencies(const pb_schedule *schedule, pb_memory_steps steps,
                                            const pb_workspace *workspace);

#endif
