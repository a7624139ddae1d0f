/* The methods for map plans: kernels/map.c, kernels/map_watched.c and kernels/serial.c. */
#include "cpu/compile/emit.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"

enum {
    STEP_CHUNKS = 4 /* that a step in order takes together, so that it uses whole cache lines */
};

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
    int64_t chunks = pb_axes_planned(schedule->indices, &lanes.along) / lanes.width;
    int64_t group = plan->inner.extents.rank > 0 && chunks >= STEP_CHUNKS ? STEP_CHUNKS : 1;
    pb_cpu_sweep sweep = pb_cpu_choose_sweep(schedule, &work, &lanes, cost, group);
    return pb_offer(list, &method, plan, &sweep, 0);
}

/* ---- In order, without lanes ---- */

PB_SETTINGS(serial, task_rows);

static void emit_serial(pb_kernel *kernel, const void *settings) {
    const serial *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_cpu_begin(kernel, PB_CPU_NARROWEST_WIDTH);
    pb_hook step = {.name = "store_step", .stores = plan->stores};
    pb_hook_axes(kernel, &step, &plan->rows);
    pb_hook_axes(kernel, &step, &plan->inner);
    pb_kernel_hook(kernel, &step);
    pb_kernel_size(kernel, "ROWS", pb_axes_size(kernel->indices, &plan->rows));
    pb_kernel_size(kernel, "STEPS", pb_axes_size(kernel->indices, &plan->inner));
    pb_kernel_task_size(kernel, "TASK_ROWS", chosen->task_rows,
                        pb_axes_size(kernel->indices, &plan->rows));
    pb_cpu_finish(kernel, "cpu/kernels/serial.c",
                  pb_axes_tiles(kernel->indices, &plan->rows, chosen->task_rows), 0);
}

bool pb_cpu_propose_serial(pb_candidates *list, const pb_plan *plan) {
    static const pb_method in_order = {"serial", PB_WITH_SETTINGS(serial), .emit = emit_serial};
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    if (plan->inner.extents.rank == 0) {
        return false;
    }
    /* Lanes pay only along an axis whose rows go to the same place. */
    pb_term address = pb_term_index(&schedule->terms, plan->stores.items[0].offset);
    pb_term_vector subscripts = pb_term_dependencies(&schedule->terms, address);
    for (int32_t axis = 0; axis < plan->rows.extents.rank; axis++) {
        pb_axes single = pb_axes_slice(&plan->rows, axis, 1);
        bool has_lanes = pb_runs_along(indices, plan->stores.items[0].offset, &single);
        PB_EACH (subscript, subscripts) {
            has_lanes &= !pb_term_uses(&schedule->terms, *subscript, single.variables.at[0]);
        }
        if (has_lanes) {
            return false;
        }
    }
    double rows = (double)pb_axes_typical(indices, &plan->rows);
    double each = pb_cpu_lane_cost(schedule, &(pb_cpu_work){.stores = plan->stores}, &(pb_axes){0},
                                   PB_CPU_NARROWEST_WIDTH);
    double cost = rows * (double)pb_axes_typical(indices, &plan->inner) * each;
    return pb_offer(list, &in_order, plan, &(serial){pb_cpu_task_items(rows, cost)}, 0);
}
