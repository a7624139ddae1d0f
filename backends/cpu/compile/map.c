/* The method of kernels/map.c and kernels/map_watched.c. */
#include "cpu/compile/emit.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/selectors.h"

static void emit(pb_kernel *kernel, const void *settings) {
    const pb_plan *plan = kernel->plan;
    pb_hook store = {.name = "store", .result = plan->watch.size, .stores = plan->stores};
    pb_axes along;
    pb_index tasks = pb_cpu_begin_sweep(kernel, settings, &store, &along);
    pb_kernel_size(kernel, "STEPS", pb_axes_size(kernel->indices, &plan->inner));
    pb_hook_axes(kernel, &store, &plan->inner);
    pb_cpu_lane_hook(kernel, store, &along, PB_NO_TERM);
    if (plan->watch.size) {
        pb_kernel_pointer(kernel, "alarm", plan->watch.alarm, PB_READS | PB_WRITES);
        pb_kernel_real(kernel, "LIMIT", plan->watch.limit);
    }
    pb_cpu_finish(kernel, plan->watch.size ? "cpu/kernels/map_watched.c" : "cpu/kernels/map.c",
                  tasks, 0);
}

static const pb_method method = {"map", PB_WITH_SETTINGS(pb_cpu_sweep), .emit = emit};

bool pb_cpu_propose_map(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    pb_cpu_work work = {.stores = plan->stores};
    pb_cpu_lanes lanes = pb_cpu_choose_lanes(schedule, &work, &plan->rows);
    double cost = lanes.cost * (double)pb_axes_typical(schedule->indices, &plan->inner);
    pb_cpu_sweep sweep = pb_cpu_choose_sweep(schedule, &work, &lanes, cost, 1);
    return pb_offer(list, &method, plan, &sweep, 0);
}
