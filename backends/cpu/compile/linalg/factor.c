/* The method of kernels/linalg/factor.c. */
#include "codegen/factor.h"

#include "base/integer.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"

enum {
    MOST_TASKS = 64,          /* each has room of its own, so there are only enough to share well */
    ELEMENT_INSTRUCTIONS = 8, /* to load, update and store one */
};

PB_SETTINGS(elimination, width, task_matrices);

static void emit(pb_kernel *kernel, const void *settings) {
    const elimination *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    pb_cpu_begin(kernel, chosen->width);
    pb_kernel_factor(kernel);

    /* An odd number of vectors keeps long columns out of each other's cache sets. */
    pb_index height = pb_index_upper_bound(indices, pb_axes_size(indices, &plan->inner));
    pb_index pairs = pb_index_ceiling_div(indices, pb_index_plus(indices, height, -chosen->width),
                                          2 * chosen->width);
    pb_index vectors = pb_index_plus(indices, pb_index_times(indices, pairs, 2), 1);
    pb_index room =
        pb_index_times(indices, vectors, chosen->width * pb_axes_most(indices, &plan->columns));
    room = pb_index_times(indices, pb_index_ceiling_div(indices, room, PB_CPU_CACHE_LINE),
                          PB_CPU_CACHE_LINE);
    pb_index tasks =
        pb_index_min(indices, pb_axes_tiles(indices, &plan->rows, chosen->task_matrices),
                     pb_index_constant(indices, MOST_TASKS));
    pb_index size = pb_index_mul(indices, tasks, room);
    pb_kernel_size(kernel, "COLUMN_VECTORS", vectors);
    pb_kernel_size(kernel, "ROOM", room);
    pb_kernel_size(kernel, "TASKS", tasks);
    pb_kernel_reach(kernel, size);
    pb_kernel_pointer(kernel, "work",
                      pb_storage_temporary(kernel->schedule, plan->accumulator, size), PB_WRITES);
    pb_cpu_finish(kernel, "cpu/kernels/linalg/factor.c", tasks, 0);
}

static const pb_method method = {"eliminate", PB_WITH_SETTINGS(elimination), .emit = emit};

bool pb_cpu_propose_factor(pb_candidates *list, const pb_plan *plan) {
    pb_index_pool *indices = list->schedule->indices;
    int64_t height = pb_axes_planned(indices, &plan->inner);
    elimination chosen = {pb_cpu_lanes_of(list->schedule->target, plan->accumulator)};
    while (chosen.width >= 2 * height && chosen.width > PB_CPU_NARROWEST_WIDTH) {
        chosen.width /= 2;
    }
    double matrices = (double)pb_axes_planned(indices, &plan->rows);
    double elements = matrices * (double)(height * pb_axes_planned(indices, &plan->depth));
    chosen.task_matrices = pb_cpu_task_items(matrices, elements * ELEMENT_INSTRUCTIONS);
    return pb_offer(list, &method, plan, &chosen, 0);
}
