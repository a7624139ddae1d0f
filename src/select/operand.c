#include "select/operand.h"

static bool guard_uses(pb_index_pool *indices, pb_guard guard, pb_index variable) {
    bool uses = false;
    for (int32_t i = 0; i < guard.count; i++) {
        uses |= pb_index_uses(indices, guard.conditions[i], variable);
    }
    return uses;
}

static void find_run(pb_index_pool *indices, pb_matrix *matrix) {
    for (int32_t axis = matrix->sum->variables.rank - 1; axis >= 0; axis--) {
        pb_index variable = matrix->sum->variables.at[axis];
        if (guard_uses(indices, matrix->access.guard, variable) ||
            pb_index_stride(indices, matrix->access.offset, variable) !=
                pb_axes_size(indices, &matrix->run)) {
            return;
        }
        pb_axes taken = pb_axes_take(indices, &matrix->segments, axis);
        matrix->run = pb_axes_join(indices, &taken, &matrix->run);
    }
}

pb_matrix pb_matrix_of(pb_schedule *schedule, const pb_plan *plan, int32_t number) {
    const pb_axes *of_contraction[][2] = {{&plan->rows, &plan->inner},
                                          {&plan->columns, &plan->inner}};
    const pb_axes *of_attention[][2] = {
        {&plan->rows, &plan->depth}, {&plan->inner, &plan->depth}, {&plan->columns, &plan->inner}};
    bool is_contraction = plan->kind == PB_PLAN_CONTRACT;
    const pb_axes **sides = is_contraction ? of_contraction[number] : of_attention[number];
    const pb_operand *operand = &plan->operands[number];
    pb_matrix matrix = {
        .plan = plan,
        .operand = operand,
        .number = number,
        .type = pb_term_type(&schedule->terms, operand->term),
        .batch = plan->batch,
        .free = sides[0],
        .sum = sides[1],
        .kind = operand->dequantization.codes ? PB_MATRIX_DEQUANTIZED : PB_MATRIX_COMPUTED,
        .is_weights = is_contraction && operand->constant != PB_NONE,
        .is_windowed = is_contraction && number == 0 && plan->inner.variables.rank > 1,
        .segments = *sides[1],
    };
    for (int32_t axis = plan->batch.variables.rank - 1; axis >= 0; axis--) {
        if (!pb_term_uses(&schedule->terms, operand->term, plan->batch.variables.at[axis])) {
            pb_axes_take(schedule->indices, &matrix.batch, axis);
        }
    }
    if (pb_term_is_access(&schedule->terms, operand->term, &matrix.access)) {
        matrix.kind = PB_MATRIX_STRIDED;
        find_run(schedule->indices, &matrix);
    }
    return matrix;
}

bool pb_matrix_has_vectors(pb_index_pool *indices, const pb_matrix *matrix, const pb_axes *axes,
                           int64_t lanes) {
    if (matrix->kind != PB_MATRIX_STRIDED || pb_axes_lanes(indices, axes, lanes) != lanes) {
        return false;
    }
    pb_axes last = pb_axes_slice(axes, axes->variables.rank - 1, 1);
    pb_tuple shape = {2, {pb_axes_tiles(indices, &last, lanes), pb_index_constant(indices, lanes)}};
    pb_axes vectors = pb_axes_make(indices, PB_FIRST_BACKEND_VARIABLE, &shape);
    pb_index lane = vectors.variables.at[1];
    pb_index position = pb_axes_position(indices, &vectors);

    pb_guard guard = matrix->access.guard;
    for (int32_t i = 0; i < guard.count; i++) {
        pb_index condition =
            pb_index_substitute(indices, guard.conditions[i], last.variables.at, &position, 1);
        if (pb_index_uses(indices, condition, lane)) {
            return false;
        }
    }
    pb_index offset =
        pb_index_substitute(indices, matrix->access.offset, last.variables.at, &position, 1);
    pb_index start = pb_index_sub(indices, offset, lane);
    return !pb_index_uses(indices, start, lane) &&
           pb_index_at(indices, start)->divisor % lanes == 0;
}

bool pb_matrix_slides(pb_index_pool *indices, const pb_matrix *matrix, pb_index place,
                      pb_index tap) {
    bool slides = matrix->kind == PB_MATRIX_STRIDED;
    for (int32_t i = -1; slides && i < matrix->access.guard.count; i++) {
        pb_index index = i < 0 ? matrix->access.offset : matrix->access.guard.conditions[i];
        pb_index stride = pb_index_stride(indices, index, place);
        slides = stride && stride == pb_index_stride(indices, index, tap);
    }
    return slides;
}

/* Either way the sum is given value 0. */
const pb_plan *pb_contraction_as_reduction(pb_schedule *schedule, const pb_plan *plan,
                                           bool rows_are_innermost) {
    pb_term_pool *terms = &schedule->terms;
    pb_axes points = rows_are_innermost
                         ? pb_axes_join(schedule->indices, &plan->columns, &plan->rows)
                         : pb_axes_join(schedule->indices, &plan->rows, &plan->columns);
    pb_plan sum = {PB_PLAN_REDUCE, plan->label,
                   .rows = pb_axes_join(schedule->indices, &plan->batch, &points),
                   .inner = plan->inner, .row_stores = plan->stores};
    pb_term left = pb_term_cast(terms, plan->operands[0].term, plan->accumulator);
    pb_term right = pb_term_cast(terms, plan->operands[1].term, plan->accumulator);
    PB_PUSH(schedule->arena, sum.reductions,
            {PB_ADD, pb_term_op(terms, PB_MUL, left, right, PB_NO_TERM)});
    pb_plan_normalize(terms, &sum);
    return pb_plan_copy(schedule->arena, &sum);
}
