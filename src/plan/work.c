/* How much a plan does, as profiles report it. */
#include "plan/schedule.h"

#include <math.h>

#include "base/type.h"
#include "plan/fourier.h"

pb_index pb_plan_operations(pb_schedule *schedule, const pb_plan *plan) {
    pb_index_pool *indices = schedule->indices;
    pb_index width = pb_axes_size(indices, &plan->columns);
    if (plan->kind == PB_PLAN_FOURIER) { /* by convention 5 n log2(n), and half that if real */
        double each =
            5 * (double)pb_fourier_points(plan->form, plan->length) * log2((double)plan->length);
        return pb_index_times(indices, pb_axes_size(indices, &plan->rows), (int64_t)each);
    }
    if (plan->kind == PB_PLAN_SORT || plan->kind == PB_PLAN_DESCEND) {
        width = pb_index_constant(indices, 1);
    }
    if (plan->kind == PB_PLAN_ATTENTION) {
        width = pb_index_add(indices, width, pb_axes_size(indices, &plan->depth));
    }
    bool has_gates = plan->kind == PB_PLAN_GATES || plan->kind == PB_PLAN_RECURRENCE;
    if (has_gates || plan->kind == PB_PLAN_FACTOR || plan->kind == PB_PLAN_SOLVE) {
        width = pb_index_mul(indices, width, pb_axes_size(indices, &plan->depth));
    }
    if (plan->recurrence) {
        width = pb_index_mul(indices, width, pb_axes_size(indices, &plan->recurrence->steps));
    }
    bool multiplies =
        plan->kind == PB_PLAN_CONTRACT || has_gates || plan->kind == PB_PLAN_ATTENTION;
    pb_index count = pb_index_times(indices, width, multiplies ? 2 : 1);
    const pb_axes *others[] = {&plan->batch, &plan->rows, &plan->inner};
    for (int32_t i = 0; i < PB_COUNT(others); i++) {
        count = pb_index_mul(indices, count, pb_axes_size(indices, others[i]));
    }
    return count;
}

/* The elements of one storage that a plan reaches. */
typedef struct tally {
    pb_storage storage;
    pb_index elements;
} tally;

typedef PB_VECTOR(tally) tally_vector;

/* An access reaches an element for each point of the axes that its offset varies along, and all
 * accesses together no more than the storage has. */
static void count_access(pb_schedule *schedule, const pb_plan *plan, pb_storage storage,
                         pb_index offset, tally_vector *tallies) {
    pb_index_pool *indices = schedule->indices;
    const pb_axes *groups[] = {&plan->batch, &plan->rows, &plan->columns, &plan->inner,
                               &plan->depth};
    pb_term address = pb_term_index(&schedule->terms, offset);
    pb_index points = pb_index_constant(indices, 1);
    for (int32_t i = 0; i < PB_COUNT(groups); i++) {
        for (int32_t axis = 0; axis < groups[i]->variables.rank; axis++) {
            if (pb_term_uses(&schedule->terms, address, groups[i]->variables.at[axis])) {
                points = pb_index_mul(indices, points, groups[i]->extents.at[axis]);
            }
        }
    }
    PB_EACH (buffer, plan->line_buffers) {
        if (pb_term_uses(&schedule->terms, address, buffer->axes.variables.at[1])) {
            points = pb_index_mul(indices, points, pb_axes_size(indices, &buffer->axes));
        }
    }
    PB_EACH (earlier, *tallies) {
        if (earlier->storage == storage) {
            earlier->elements = pb_index_add(indices, earlier->elements, points);
            return;
        }
    }
    PB_PUSH(schedule->arena, *tallies, {storage, points});
}

pb_index pb_plan_bytes(pb_schedule *schedule, const pb_plan *plan) {
    pb_index_pool *indices = schedule->indices;
    tally_vector tallies = {0};
    /* A back end that packs weights need not say how it reads them. */
    for (int32_t i = 0; plan->kind == PB_PLAN_CONTRACT && i < 2; i++) {
        pb_access access;
        if (plan->operands[i].constant != PB_NONE &&
            pb_term_is_access(&schedule->terms, plan->operands[i].term, &access)) {
            PB_PUSH(schedule->arena, tallies,
                    {access.storage, schedule->storages.items[access.storage].size});
        }
    }
    pb_term_vector terms = pb_plan_terms(&schedule->terms, plan);
    PB_EACH (term, terms) {
        const pb_term_node *node = pb_term_at(&schedule->terms, *term);
        if (node->kind == PB_TERM_LOAD && !schedule->storages.items[node->number].is_line_buffer) {
            count_access(schedule, plan, node->number, node->index, &tallies);
        }
    }
    const pb_store_vector lists[] = {plan->stores, plan->row_stores};
    for (int32_t i = 0; i < PB_COUNT(lists); i++) {
        PB_EACH (store, lists[i]) {
            count_access(schedule, plan, store->storage, store->offset, &tallies);
        }
    }

    pb_index bytes = pb_index_constant(indices, 0);
    PB_EACH (reached, tallies) {
        const pb_storage_info *info = &schedule->storages.items[reached->storage];
        pb_index elements = pb_index_min(indices, reached->elements, info->size);
        bytes = pb_index_add(indices, bytes,
                             pb_index_times(indices, elements, (int64_t)pb_type_size(info->type)));
    }
    return bytes;
}
