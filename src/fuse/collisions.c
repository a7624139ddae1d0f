/* Finds the axes along which a scatter's updates never meet in one element, and so need no order.
 */
#include "fuse/lowering.h"

/* Whether `index` is a nonzero multiple of the variable, plus sizes. */
static bool steps_with(pb_index_pool *indices, pb_index index, pb_index variable) {
    pb_index_vector used = {0};
    pb_index_collect(indices, index, PB_INDEX_VARIABLE, &used);
    if (used.count != 1 || used.items[0] != variable) {
        return false;
    }
    pb_index stride = pb_index_stride(indices, index, variable);
    return stride != PB_NO_INDEX && pb_index_at(indices, stride)->low > 0;
}

/* Whether `index` is a subscript that adds the position along `axis` to a start that none of
 * `others` changes. Counting from the end then repeats no place, unless the run is longer than all.
 */
static bool is_run_from_data(pb_term_pool *terms, pb_index index, const pb_axes *others,
                             int32_t axis) {
    bool is_variable = pb_index_at(terms->indices, index)->kind == PB_INDEX_VARIABLE;
    pb_term subscript = is_variable ? pb_term_of_variable(terms, index) : PB_NO_TERM;
    if (subscript == PB_NO_TERM) {
        return false;
    }
    const pb_term_node *sum = pb_term_at(terms, pb_term_at(terms, subscript)->operands[0]);
    pb_index spare =
        pb_index_sub(terms->indices, pb_term_at(terms, subscript)->index, others->extents.at[axis]);
    if (sum->kind != PB_TERM_OP || sum->op != PB_ADD ||
        !pb_index_proves_nonnegative(terms->indices, spare)) {
        return false;
    }
    for (int32_t side = 0; side < 2; side++) {
        bool found = pb_term_as_index(terms, sum->operands[side]) == others->variables.at[axis];
        for (int32_t i = 0; found && i < others->variables.rank; i++) {
            found = !pb_term_uses(terms, sum->operands[1 - side], others->variables.at[i]);
        }
        if (found) {
            return true;
        }
    }
    return false;
}

void pb_span_updates(pb_term_pool *terms, const pb_axes *all, uint32_t agreeing,
                     const pb_tuple *target, pb_plan *plan) {
    pb_index_pool *indices = terms->indices;
    for (int32_t axis = 0; axis < all->extents.rank; axis++) {
        pb_axes single = pb_axes_slice(all, axis, 1);
        bool is_apart =
            agreeing >> axis & 1 || pb_index_at(indices, single.extents.at[0])->high <= 1;
        for (int32_t i = 0; i < target->rank; i++) {
            is_apart |= steps_with(indices, target->at[i], single.variables.at[0]);
        }
        pb_axes *axes = is_apart ? &plan->rows : &plan->inner;
        *axes = pb_axes_join(indices, axes, &single);
    }
    /* Methods that combine updates take each row's places for its own, so runs count only if they
     * leave nothing to combine. */
    for (int32_t axis = 0; axis < plan->inner.extents.rank; axis++) {
        bool is_run = false;
        for (int32_t i = 0; i < target->rank; i++) {
            is_run |= is_run_from_data(terms, target->at[i], &plan->inner, axis);
        }
        if (!is_run) {
            return;
        }
    }
    plan->rows = *all;
    plan->inner = (pb_axes){0};
}

bool pb_follows_rows(pb_term_pool *terms, const pb_plan *plan, pb_index subscript) {
    pb_term_vector from_data = {0};
    pb_index_subscripts(terms, subscript, &from_data);
    return from_data.count == 0 && !pb_uses_axes(terms->indices, subscript, &plan->inner);
}
