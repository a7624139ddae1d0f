/* The method of kernels/linalg/solve.cu. */
#include "gpu/compile/emit.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"

static void emit(pb_kernel *kernel, const void *settings) {
    (void)settings;
    const pb_plan *plan = kernel->plan;
    pb_index systems = pb_axes_size(kernel->indices, &plan->rows);
    pb_kernel_define(kernel, "REAL", "%s", pb_type_name(plan->accumulator));
    pb_kernel_size(kernel, "SYSTEMS", systems);
    PB_ASSERT(kernel->arena, pb_shape_is_static(kernel->indices, &plan->inner.extents));
    pb_kernel_constant(kernel, "SIZE", pb_axes_most(kernel->indices, &plan->inner));

    pb_hook right = {"load_right", .result = plan->operands[1].term};
    pb_hook_axes(kernel, &right, &plan->rows);
    pb_hook_axes(kernel, &right, &plan->inner);
    pb_kernel_hook(kernel, &right);
    pb_hook coefficient = right;
    coefficient.name = "load_coefficient";
    coefficient.result = plan->operands[0].term;
    pb_hook_axes(kernel, &coefficient, &plan->depth);
    pb_kernel_hook(kernel, &coefficient);
    pb_hook store = {"store", right.parameters, .bound = right.bound, .bindings = right.bindings,
                     .stores = plan->stores};
    pb_hook_take(kernel, &store, pb_term_given(kernel->terms, plan->accumulator, 0), false);
    pb_kernel_hook(kernel, &store);

    /* A thread has much to do, so small blocks spread them over the processors. */
    pb_gpu_finish(kernel, "gpu/kernels/linalg/solve.cu",
                  pb_kernel_cover(kernel, systems, PB_GPU_SMALL_BLOCK),
                  (pb_gpu_block){PB_GPU_SMALL_BLOCK});
}

bool pb_gpu_propose_solve(pb_candidates *list, const pb_plan *plan) {
    static const pb_method method = {"substitute", .emit = emit};
    return pb_offer(list, &method, plan, NULL, 0);
}
