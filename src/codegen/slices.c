#include "codegen/slices.h"

static pb_slice slice_at(pb_schedule *schedule, const pb_plan *plan, pb_storage storage,
                         pb_index offset) {
    pb_index_pool *indices = schedule->indices;
    const pb_tuple *variables = &plan->rows.variables;
    pb_tuple origin = *variables;
    for (int32_t axis = 0; axis < origin.rank; axis++) {
        origin.at[axis] = pb_index_constant(indices, 0);
    }
    pb_index first = pb_index_substitute(indices, offset, variables->at, origin.at, origin.rank);
    int64_t start;
    bool is_slice = pb_index_is_constant(indices, first, &start) && start > 0 &&
                    !schedule->storages.items[storage].is_line_buffer;
    return (pb_slice){storage, is_slice ? start : 0};
}

pb_slice pb_find_slice(pb_schedule *schedule, const pb_plan *plan, pb_use use) {
    if (plan->kind != PB_PLAN_MAP || plan->stores.count != 1 ||
        plan->stores.items[0].guard.count > 0) {
        return (pb_slice){0};
    }
    if (use == PB_WRITES) {
        return slice_at(schedule, plan, plan->stores.items[0].storage,
                        plan->stores.items[0].offset);
    }
    const pb_term_node *load = NULL;
    pb_term_vector terms = pb_plan_terms(&schedule->terms, plan);
    PB_EACH (term, terms) {
        const pb_term_node *node = pb_term_at(&schedule->terms, *term);
        if (node->kind == PB_TERM_GUARD || (load && node->kind == PB_TERM_LOAD)) {
            return (pb_slice){0};
        }
        load = node->kind == PB_TERM_LOAD ? node : load;
    }
    return load ? slice_at(schedule, plan, load->number, load->index) : (pb_slice){0};
}
