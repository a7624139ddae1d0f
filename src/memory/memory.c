#include "memory/memory.h"

pb_memory_plan pb_plan_memory(const pb_schedule *schedule, pb_memory_steps steps) {
    pb_workspace workspace = pb_plan_workspace(schedule, steps);
    pb_verify_workspace(schedule, &workspace);
    return (pb_memory_plan){workspace, pb_find_dependencies(schedule, steps, &workspace)};
}
