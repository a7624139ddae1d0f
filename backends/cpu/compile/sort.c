/* The method of kernels/sort.c. */
#include "cpu/compile/emit.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"

enum {
    /* Each task has room of its own to sort in, so there are only enough to share well. */
    MOST_TASKS = 32,
    SMALLEST_TASK_ELEMENTS = 256,
};

static void emit(pb_kernel *kernel, const void *settings) {
    (void)settings;
    const pb_plan *plan = kernel->plan;
    pb_schedule *schedule = kernel->schedule;
    pb_index_pool *indices = kernel->indices;
    pb_cpu_begin(kernel, pb_cpu_machine_of(schedule->target)->width);

    pb_index rows = pb_axes_size(indices, &plan->rows);
    pb_index length = pb_axes_size(indices, &plan->inner);
    pb_index worthwhile =
        pb_index_ceiling_div(indices, pb_index_mul(indices, rows, length), SMALLEST_TASK_ELEMENTS);
    pb_index tasks = pb_index_min(indices, pb_index_min(indices, rows, worthwhile),
                                  pb_index_constant(indices, MOST_TASKS));
    pb_kernel_size(kernel, "ROWS", rows);
    pb_kernel_size(kernel, "LENGTH", length);
    pb_kernel_size(kernel, "TASKS", tasks);
    pb_kernel_constant(kernel, "DESCENDING", plan->descending);

    pb_type type = pb_type_widened(pb_term_type(kernel->terms, plan->operands[0].term));
    pb_index room = pb_index_mul(indices, tasks, length);
    pb_kernel_define(kernel, "KEY", "%s", pb_type_name(type));
    pb_kernel_pointer(kernel, "keys", pb_storage_temporary(schedule, type, room), PB_WRITES);
    pb_kernel_pointer(kernel, "positions",
                      pb_storage_temporary(schedule, PB_I64, pb_index_times(indices, room, 2)),
                      PB_WRITES);

    pb_hook place = {0};
    pb_hook_axes(kernel, &place, &plan->rows);
    pb_hook_axes(kernel, &place, &plan->inner);

    pb_hook key = place;
    key.name = "key";
    key.result = pb_term_cast(kernel->terms, plan->operands[0].term, type);
    pb_kernel_hook(kernel, &key);

    pb_hook store = place;
    store.name = "store";
    store.stores = plan->stores;
    pb_hook_take(kernel, &store, pb_term_given(kernel->terms, PB_I64, 0), false);
    pb_kernel_hook(kernel, &store);
    pb_cpu_finish(kernel, "cpu/kernels/sort.c", tasks, 0);
}

static const pb_method method = {"merge-sort", .emit = emit};

bool pb_cpu_propose_sort(pb_candidates *list, const pb_plan *plan) {
    return pb_offer(list, &method, plan, NULL, 0);
}
