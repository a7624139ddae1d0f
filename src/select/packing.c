#include "select/packing.h"

pb_tuple pb_packing_shape(const pb_packing *packing) {
    pb_tuple shape = {packing->count};
    for (int32_t i = 0; i < packing->count; i++) {
        shape.at[packing->digits[i].axis] = packing->digits[i].extent;
    }
    return shape;
}

/* The digits of the same axes as digit `first`, as axes whose variables are taken from `point`. It
 * gives none unless that digit is their most significant. */
static pb_axes digits_from(pb_index_pool *indices, const pb_packing *packing, int32_t first,
                           const pb_tuple *point) {
    pb_axes digits = {0};
    for (int32_t i = 0; i < packing->count; i++) {
        const pb_digit *digit = &packing->digits[i];
        if (digit->of != packing->digits[first].of) {
            continue;
        }
        if (i < first) {
            break;
        }
        pb_tuple_append(indices, &digits.variables, point->at[digit->axis]);
        pb_tuple_append(indices, &digits.extents, digit->extent);
    }
    return digits;
}

/* Where each element of the packed tensor comes from: a value for each of the plan's variables, in
 * the tensor's own coordinates. Outside the guard there is none. */
typedef struct origin {
    pb_axes own;
    pb_index_vector variables, values;
    pb_guard guard;
} origin;

static origin origin_of(pb_index_pool *indices, const pb_packing *packing) {
    pb_tuple shape = pb_packing_shape(packing);
    origin found = {{pb_shape_coordinates(indices, &shape), shape}};
    for (int32_t i = 0; i < packing->count; i++) {
        const pb_axes *axes = packing->digits[i].of;
        pb_axes digits = digits_from(indices, packing, i, &found.own.variables);
        if (digits.extents.rank == 0) {
            continue;
        }
        pb_index position = pb_axes_position(indices, &digits);
        pb_tuple point = pb_unflatten(indices, position, &axes->extents);
        for (int32_t axis = 0; axis < point.rank; axis++) {
            PB_PUSH(indices->arena, found.variables, axes->variables.at[axis]);
            PB_PUSH(indices->arena, found.values, point.at[axis]);
        }
        found.guard =
            pb_guard_require_within(indices, found.guard, position, pb_axes_size(indices, axes));
    }
    return found;
}

pb_type pb_packed_type(const pb_schedule *schedule, const pb_matrix *matrix) {
    const pb_term_node *term = pb_term_at(&schedule->terms, matrix->operand->term);
    bool is_cast = matrix->is_weights && term->kind == PB_TERM_OP && term->op == PB_CAST;
    pb_type source = is_cast ? pb_term_type(&schedule->terms, term->operands[0]) : matrix->type;
    return matrix->type == PB_F32 && pb_type_widened(source) == PB_F32 ? source : matrix->type;
}

pb_storage pb_pack_weights(pb_schedule *schedule, const pb_matrix *matrix,
                           const pb_packing *packing) {
    pb_index_pool *indices = schedule->indices;
    PB_ASSERT(schedule->arena, matrix->is_weights);
    origin from = origin_of(indices, packing);

    /* The node is [batch, rows, sum] or [batch, sum, columns]. Where the operand is the same along
     * a batch axis, the first matrix serves. */
    const pb_axes *batch = &matrix->plan->batch;
    const pb_axes *sides[] = {batch, matrix->number == 0 ? matrix->free : matrix->sum,
                              matrix->number == 0 ? matrix->sum : matrix->free};
    pb_tuple first = pb_tuple_of_constants(indices, (int64_t[PB_MAX_RANK]){0}, batch->extents.rank);
    pb_rearrangement view = {.shape = from.own.extents, .guard = from.guard};
    for (int32_t i = 0; i < PB_COUNT(sides); i++) {
        pb_index position =
            pb_index_substitute(indices, pb_axes_position(indices, sides[i]), from.variables.items,
                                from.values.items, from.variables.count);
        position =
            pb_index_substitute(indices, position, batch->variables.at, first.at, first.rank);
        pb_tuple_append(indices, &view.source_shape, pb_axes_size(indices, sides[i]));
        pb_tuple_append(indices, &view.subscripts, position);
    }
    return pb_storage_rearranged(schedule, matrix->operand->constant,
                                 pb_packed_type(schedule, matrix), &view);
}

pb_storage pb_select_copy(pb_selection *selection, const pb_matrix *matrix,
                          const pb_packing *packing) {
    pb_schedule *schedule = selection->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    origin from = origin_of(indices, packing);
    pb_term value = pb_term_substitute(terms, matrix->operand->term, from.variables.items,
                                       from.values.items, from.variables.count);
    value = pb_term_guard(terms, from.guard, value, pb_term_constant(terms, matrix->type, 0));

    pb_storage storage =
        pb_storage_temporary(schedule, matrix->type, pb_axes_size(indices, &from.own));
    pb_plan copy = {PB_PLAN_MAP, matrix->plan->label, .rows = from.own};
    PB_PUSH(schedule->arena, copy.stores, {storage, pb_axes_position(indices, &from.own), value});
    pb_plan_normalize(terms, &copy);
    pb_select(selection, &copy);
    return storage;
}

/* A load of the element at the plan's own variables. */
static pb_term packed_element(pb_schedule *schedule, pb_storage storage,
                              const pb_packing *packing) {
    pb_index_pool *indices = schedule->indices;
    pb_tuple shape = pb_packing_shape(packing);
    pb_tuple own = pb_shape_coordinates(indices, &shape);
    pb_index offset = pb_flatten(indices, &own, &shape);
    for (int32_t i = 0; i < packing->count; i++) {
        pb_axes digits = digits_from(indices, packing, i, &own);
        pb_tuple values = pb_unflatten(indices, pb_axes_position(indices, packing->digits[i].of),
                                       &digits.extents);
        offset = pb_index_substitute(indices, offset, digits.variables.at, values.at, values.rank);
    }
    return pb_term_load(&schedule->terms, schedule->storages.items[storage].type, storage, offset);
}

pb_operand pb_packed_operand(pb_schedule *schedule, const pb_matrix *matrix,
                             const pb_packing *packing) {
    pb_term element = packed_element(schedule, pb_pack_weights(schedule, matrix, packing), packing);
    return (pb_operand){pb_term_cast(&schedule->terms, element, matrix->type),
                        .format = matrix->operand->format};
}

pb_term pb_select_copy_along_sum(pb_selection *selection, const pb_matrix *matrix) {
    pb_index_pool *indices = selection->schedule->indices;
    pb_axes axes = pb_axes_join(indices, &matrix->batch, matrix->free);
    axes = pb_axes_join(indices, &axes, matrix->sum);
    pb_axes each[PB_MAX_RANK];
    pb_packing packing = {axes.extents.rank};
    for (int32_t axis = 0; axis < packing.count; axis++) {
        each[axis] = pb_axes_slice(&axes, axis, 1);
        packing.digits[axis] = (pb_digit){&each[axis], axes.extents.at[axis], axis};
    }
    return packed_element(selection->schedule, pb_select_copy(selection, matrix, &packing),
                          &packing);
}
