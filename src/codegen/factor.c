#include "codegen/factor.h"

#include "graph/factor.h"

static bool loads_down_columns(pb_kernel *kernel) {
    pb_term_vector terms = pb_plan_terms(kernel->terms, kernel->plan);
    PB_EACH (term, terms) {
        const pb_term_node *node = pb_term_at(kernel->terms, *term);
        if (node->kind == PB_TERM_LOAD &&
            pb_uses_axes(kernel->indices, node->index, &kernel->plan->depth)) {
            return pb_runs_along(kernel->indices, node->index, &kernel->plan->inner);
        }
    }
    return false;
}

void pb_kernel_factor(pb_kernel *kernel) {
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    int64_t columns = pb_axes_most(indices, &plan->depth);
    pb_kernel_define(kernel, "REAL", "%s", pb_type_name(plan->accumulator));
    pb_kernel_size(kernel, "MATRICES", pb_axes_size(indices, &plan->rows));
    pb_kernel_size(kernel, "ROWS", pb_axes_size(indices, &plan->inner));
    pb_kernel_constant(kernel, "COLUMNS", columns);
    pb_kernel_constant(kernel, "RESULT_COLUMNS", pb_axes_most(indices, &plan->columns));
    pb_kernel_constant(kernel, "IS_LU", plan->factorization == PB_LU);
    pb_kernel_constant(kernel, "PERMUTATION_COLUMN", columns + PB_LU_PERMUTATION);
    pb_kernel_constant(kernel, "PIVOT_COLUMN", columns + PB_LU_PIVOTS);
    pb_kernel_constant(kernel, "LOADS_DOWN_COLUMNS", loads_down_columns(kernel));
    pb_kernel_constant(kernel, "STORES_DOWN_COLUMNS",
                       pb_runs_along(indices, plan->stores.items[0].offset, &plan->inner));

    pb_hook load = {"load"};
    pb_hook_axes(kernel, &load, &plan->rows);
    pb_hook_axes(kernel, &load, &plan->inner);
    pb_hook store = load;
    load.result = plan->operands[0].term;
    pb_hook_axes(kernel, &load, &plan->depth);
    pb_kernel_hook(kernel, &load);

    store.name = "store";
    store.stores = plan->stores;
    pb_hook_axes(kernel, &store, &plan->columns);
    pb_hook_take(kernel, &store, pb_term_given(kernel->terms, plan->accumulator, 0), false);
    pb_kernel_hook(kernel, &store);
}
