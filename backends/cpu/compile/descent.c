/* The method of kernels/descent.c. */
#include "codegen/descent.h"

#include "base/integer.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"

enum {
    GROUP = 8,       /* hides a step's three loads in a row, and still fits x86's registers */
    MOST_ROWS = 256, /* reuse a group's trees well, and their features stay in cache */
    WALK_COST = 100, /* in instructions: a dozen steps */
};

PB_SETTINGS(descent, group, task_rows, task_groups);

static void emit(pb_kernel *kernel, const void *settings) {
    const descent *chosen = settings;
    pb_index_pool *indices = kernel->indices;
    pb_index rows = pb_axes_size(indices, &kernel->plan->rows);
    pb_index groups = pb_axes_tiles(indices, &kernel->plan->inner, chosen->group);
    pb_cpu_begin(kernel, pb_cpu_machine_of(kernel->schedule->target)->width);
    pb_kernel_descent(kernel);
    pb_kernel_constant(kernel, "GROUP", chosen->group);
    pb_kernel_grid_size(kernel, "TASK_ROWS", pb_index_constant(indices, chosen->task_rows));
    pb_kernel_grid_size(kernel, "TASK_GROUPS", pb_index_constant(indices, chosen->task_groups));
    pb_index tasks = pb_index_mul(indices, pb_index_ceiling_div(indices, rows, chosen->task_rows),
                                  pb_index_ceiling_div(indices, groups, chosen->task_groups));
    pb_cpu_finish(kernel, "cpu/kernels/descent.c", tasks, 0);
}

static const pb_method method = {"descend", PB_WITH_SETTINGS(descent), .emit = emit};

bool pb_cpu_propose_descent(pb_candidates *list, const pb_plan *plan) {
    pb_index_pool *indices = list->schedule->indices;
    int64_t trees = pb_axes_planned(indices, &plan->inner);
    double rows = (double)pb_smaller(pb_axes_planned(indices, &plan->rows), MOST_ROWS);
    descent chosen = {pb_smaller(trees, GROUP), MOST_ROWS};
    double groups = (double)trees / (double)chosen.group;
    chosen.task_groups = pb_cpu_task_items(groups, rows * (double)trees * WALK_COST);
    return pb_offer(list, &method, plan, &chosen, 0);
}
