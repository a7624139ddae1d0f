/* The method of gpu/kernels/serial.cu, for map plans with inner axes: scans and scatters. */
#include "base/integer.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"

enum {
    LARGEST_GROUP = 32, /* the smallest warp, and the bits of a mask */
};

/* `group` neighbouring rows are sure to agree about which steps store anything. */
PB_SETTINGS(serial, threads, group);

static pb_guard step_guard(const pb_plan *plan) {
    return plan->stores.count == 1 ? plan->stores.items[0].guard : (pb_guard){0};
}

static pb_term takes_step(pb_term_pool *terms, const pb_plan *plan) {
    return pb_term_guard(terms, step_guard(plan), pb_term_constant(terms, PB_BOOL, 1),
                         pb_term_constant(terms, PB_BOOL, 0));
}

static void emit(pb_kernel *kernel, const void *settings) {
    const serial *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_hook hook = {.name = "store_step", .stores = plan->stores};
    pb_hook_axes(kernel, &hook, &plan->rows);
    pb_hook_axes(kernel, &hook, &plan->inner);
    pb_kernel_hook(kernel, &hook);

    hook.name = "takes_step";
    hook.stores = (pb_store_vector){0};
    hook.result = takes_step(kernel->terms, plan);
    pb_kernel_hook(kernel, &hook);

    pb_index rows = pb_axes_size(kernel->indices, &plan->rows);
    pb_index steps = pb_axes_size(kernel->indices, &plan->inner);
    pb_kernel_constant(kernel, "GROUP_THREADS", chosen->group);
    pb_kernel_reach(kernel, pb_index_plus(kernel->indices, steps, LARGEST_GROUP));
    pb_kernel_size(kernel, "ROWS", rows);
    pb_kernel_size(kernel, "STEPS", steps);
    pb_gpu_finish(kernel, "gpu/kernels/serial.cu", pb_kernel_cover(kernel, rows, chosen->threads),
                  (pb_gpu_block){chosen->threads});
}

static const pb_method method = {"serial", PB_WITH_SETTINGS(serial), .emit = emit};

static int64_t choose_group(pb_schedule *schedule, const pb_plan *plan) {
    pb_index_pool *indices = schedule->indices;
    pb_term is_taken = takes_step(&schedule->terms, plan);
    pb_index alike = pb_index_constant(indices, 1);
    for (int32_t axis = plan->rows.extents.rank - 1;
         axis >= 0 && !pb_term_uses(&schedule->terms, is_taken, plan->rows.variables.at[axis]);
         axis--) {
        alike = pb_index_mul(indices, alike, plan->rows.extents.at[axis]);
    }
    return pb_greatest_common_divisor(pb_index_at(indices, alike)->divisor, LARGEST_GROUP);
}

bool pb_gpu_propose_serial(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    if (plan->inner.variables.rank == 0) {
        return false;
    }
    serial chosen = {
        pb_gpu_block_threads(pb_gpu_of(schedule), pb_axes_typical(schedule->indices, &plan->rows)),
        step_guard(plan).count > 0 ? choose_group(schedule, plan) : 1};
    return pb_offer(list, &method, plan, &chosen, 0);
}
