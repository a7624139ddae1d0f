#include "codegen/descent.h"

#include "graph/descent.h"

void pb_kernel_descent(pb_kernel *kernel) {
    const pb_plan *plan = kernel->plan;
    pb_kernel_size(kernel, "ROWS", pb_axes_size(kernel->indices, &plan->rows));
    pb_kernel_size(kernel, "TREES", pb_axes_size(kernel->indices, &plan->inner));
    pb_kernel_constant(kernel, "LINK_SHIFT", PB_LINK_SHIFT);

    pb_hook feature = {.name = "load_feature", .result = plan->operands[0].term};
    pb_hook_axes(kernel, &feature, &plan->rows);
    pb_hook_axes(kernel, &feature, &plan->depth);
    pb_kernel_hook(kernel, &feature);

    for (int32_t i = 1; i < PB_COUNT(plan->operands); i++) {
        pb_hook table = {.name = i == 1 ? "load_link" : "load_threshold",
                         .result = plan->operands[i].term};
        pb_hook_axes(kernel, &table, &plan->columns);
        pb_kernel_hook(kernel, &table);
    }

    pb_hook store = {.name = "store", .stores = plan->stores};
    pb_hook_axes(kernel, &store, &plan->rows);
    pb_hook_axes(kernel, &store, &plan->inner);
    pb_hook_take(kernel, &store, pb_term_given(kernel->terms, PB_I32, 0), false);
    pb_kernel_hook(kernel, &store);
}
