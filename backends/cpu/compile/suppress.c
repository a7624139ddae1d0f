/* The method of kernels/sort/suppress.c. */
#include "codegen/sort.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"
#include "graph/suppression.h"

enum {
    FIELDS = PB_BOX_EDGES + 1, /* of a kept box, with its area */
    MOST_TASKS = 32, /* each has room of its own, so there are only enough to share well */
};

static void emit(pb_kernel *kernel, const void *settings) {
    (void)settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    pb_type type = pb_kernel_suppression(kernel);
    pb_cpu_begin(kernel, pb_cpu_lanes_of(kernel->schedule->target, type));
    pb_index tasks = pb_index_min(indices, pb_axes_size(indices, &plan->rows),
                                  pb_index_constant(indices, MOST_TASKS));
    pb_index room = pb_index_plus(indices, pb_axes_size(indices, &plan->inner), kernel->width);
    pb_index size = pb_index_times(indices, pb_index_mul(indices, tasks, room), FIELDS);
    pb_kernel_constant(kernel, "FIELDS", FIELDS);
    pb_kernel_constant(kernel, "IS_F32", type == PB_F32);
    pb_kernel_size(kernel, "TASKS", tasks);
    pb_kernel_size(kernel, "ROOM", room);
    pb_kernel_pointer(kernel, "kept", pb_storage_temporary(kernel->schedule, type, size),
                      PB_WRITES);
    pb_cpu_finish(kernel, "cpu/kernels/sort/suppress.c", tasks, 0);
}

static const pb_method method = {"suppress", .emit = emit};

bool pb_cpu_propose_suppression(pb_candidates *list, const pb_plan *plan) {
    return pb_offer(list, &method, plan, NULL, 0);
}
