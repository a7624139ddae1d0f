/* The method of gpu/kernels/serial.cu, for map plans with inner axes. */
#include "gpu/compile/emit.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"

PB_SETTINGS(serial, threads);

static void emit(pb_kernel *kernel, const void *settings) {
    const serial *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_hook hook = {.name = "store_step", .stores = plan->stores};
    pb_hook_axes(kernel, &hook, &plan->rows);
    pb_hook_axes(kernel, &hook, &plan->inner);
    pb_kernel_hook(kernel, &hook);

    pb_index rows = pb_axes_size(kernel->indices, &plan->rows);
    pb_kernel_size(kernel, "ROWS", rows);
    pb_kernel_size(kernel, "STEPS", pb_axes_size(kernel->indices, &plan->inner));
    pb_gpu_finish(kernel, "gpu/kernels/serial.cu", pb_kernel_cover(kernel, rows, chosen->threads),
                  (pb_gpu_block){chosen->threads});
}

static const pb_method method = {"serial", PB_WITH_SETTINGS(serial), .emit = emit};

bool pb_gpu_propose_serial(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    serial chosen = {
        pb_gpu_block_threads(pb_gpu_of(schedule), pb_axes_typical(schedule->indices, &plan->rows))};
    return plan->inner.variables.rank > 0 && pb_offer(list, &method, plan, &chosen, 0);
}
