/* Gives a plan the simplest axes that its addresses allow.
 *
 * An axis that some address divides is split in two, which makes that address linear. Neighbours
 * that every address uses only as `outer * extent + inner` are merged, which gives longer runs.
 * Neither changes the row-major order of the points. Last, variables are numbered by position, so
 * that plans of equal structure are equal. */
#include "plan/plan.h"

#include <stdlib.h>

enum {
    GROUP_COUNT = 5,
    /* The final numbers come first, then those that splits and merges use on the way. */
    FIRST_PASSING_VARIABLE = PB_FIRST_PLAN_VARIABLE + GROUP_COUNT * PB_MAX_RANK,
    MOST_AXES_FROM_SPLITS = 8,
};

typedef struct normalizer {
    pb_term_pool *terms;
    pb_index_pool *indices;
    pb_plan *plan;
    int32_t next_number;
} normalizer;

static pb_axes new_axes(normalizer *state, pb_tuple extents) {
    state->next_number += extents.rank;
    return pb_axes_make(state->indices, state->next_number - extents.rank, &extents);
}

static bool is_variable(const pb_index_pool *indices, pb_index index) {
    return pb_index_at(indices, index)->kind == PB_INDEX_VARIABLE;
}

/* Replaces `count` axes, from `first`, by `replacement`. */
static void splice(pb_index_pool *indices, pb_axes *axes, int32_t first, int32_t count,
                   const pb_axes *replacement) {
    pb_axes head = pb_axes_slice(axes, 0, first);
    pb_axes tail = pb_axes_slice(axes, first + count, axes->extents.rank - first - count);
    head = pb_axes_join(indices, &head, replacement);
    *axes = pb_axes_join(indices, &head, &tail);
}

/* The extent of the inner part, if splitting the axis would cancel this division; else none. */
static pb_index split_extent(pb_index_pool *indices, pb_index division, pb_index variable,
                             pb_index extent) {
    const pb_index_node *node = pb_index_at(indices, division);
    pb_index stride = pb_index_stride(indices, node->left, variable);
    if (stride == PB_NO_INDEX || pb_index_at(indices, stride)->low < 0 ||
        pb_index_equals(indices, stride, 0) || pb_index_at(indices, stride)->has_variables ||
        pb_index_at(indices, node->right)->has_variables ||
        !pb_index_equals(indices, pb_index_mod(indices, node->right, stride), 0)) {
        return PB_NO_INDEX;
    }
    pb_index inner = pb_index_div(indices, node->right, stride);
    bool splits = inner != extent && pb_index_at(indices, inner)->high > 1 &&
                  pb_index_equals(indices, pb_index_mod(indices, extent, inner), 0);
    return splits ? inner : PB_NO_INDEX;
}

static bool split_one(normalizer *state, pb_axes *axes) {
    pb_index_pool *indices = state->indices;
    pb_index_vector expressions = pb_plan_indices(state->terms, state->plan);
    pb_index_vector divisions = {0};
    PB_EACH (expression, expressions) {
        pb_index_collect(indices, *expression, PB_INDEX_DIV, &divisions);
        pb_index_collect(indices, *expression, PB_INDEX_MOD, &divisions);
    }
    for (int32_t axis = 0; axis < axes->variables.rank; axis++) {
        pb_index variable = axes->variables.at[axis];
        pb_index extent = axes->extents.at[axis];
        PB_EACH (division, divisions) {
            pb_index inner = is_variable(indices, variable)
                                 ? split_extent(indices, *division, variable, extent)
                                 : PB_NO_INDEX;
            if (inner == PB_NO_INDEX) {
                continue;
            }
            pb_index outer = pb_index_div(indices, extent, inner);
            pb_axes parts = new_axes(state, (pb_tuple){2, {outer, inner}});
            pb_index whole = pb_axes_position(indices, &parts);
            pb_plan_substitute(state->terms, state->plan, &variable, &whole, 1);
            splice(indices, axes, axis, 1, &parts);
            return true;
        }
    }
    return false;
}

/* Merges an axis with the next, if putting the merged variable for the inner one and 0 for the
 * outer one loses nothing. */
static void merge(normalizer *state, pb_axes *axes, int32_t axis) {
    pb_index_pool *indices = state->indices;
    pb_axes pair = pb_axes_slice(axes, axis, 2);
    const pb_index *variables = pair.variables.at;
    if (!is_variable(indices, variables[0]) || !is_variable(indices, variables[1])) {
        return;
    }
    pb_axes merged = new_axes(state, (pb_tuple){1, {pb_axes_size(indices, &pair)}});
    pb_index whole = pb_axes_position(indices, &pair);
    pb_index shortcut[] = {pb_index_constant(indices, 0), merged.variables.at[0]};
    pb_index_vector expressions = pb_plan_indices(state->terms, state->plan);
    PB_EACH (expression, expressions) {
        pb_index there = pb_index_substitute(indices, *expression, variables, shortcut, 2);
        if (pb_index_substitute(indices, there, merged.variables.at, &whole, 1) != *expression) {
            return;
        }
    }
    pb_plan_substitute(state->terms, state->plan, variables, shortcut, 2);
    splice(indices, axes, axis, 2, &merged);
}

static void drop_unit_axes(pb_index_pool *indices, pb_axes *axes) {
    for (int32_t axis = axes->extents.rank - 1; axis >= 0; axis--) {
        if (pb_index_equals(indices, axes->extents.at[axis], 1)) {
            pb_axes_take(indices, axes, axis);
        }
    }
}

void pb_plan_normalize(pb_term_pool *terms, pb_plan *plan) {
    normalizer state = {terms, terms->indices, plan, FIRST_PASSING_VARIABLE};
    pb_axes *groups[GROUP_COUNT] = {&plan->batch, &plan->rows, &plan->columns, &plan->inner,
                                    &plan->depth};
    for (int32_t i = 0; i < GROUP_COUNT; i++) {
        /* Positions in a scan or a sort, and attention's keys, are whole numbers. */
        bool stays_whole = groups[i] == &plan->inner &&
                           (plan->kind == PB_PLAN_SCAN || plan->kind == PB_PLAN_SORT ||
                            plan->kind == PB_PLAN_ATTENTION);
        drop_unit_axes(state.indices, groups[i]);
        while (!stays_whole && groups[i]->extents.rank < MOST_AXES_FROM_SPLITS &&
               split_one(&state, groups[i])) {
        }
    }
    pb_index_vector from = {0};
    pb_index_vector to = {0};
    for (int32_t i = 0; i < GROUP_COUNT; i++) {
        drop_unit_axes(state.indices, groups[i]);
        for (int32_t axis = groups[i]->extents.rank - 2; axis >= 0; axis--) {
            merge(&state, groups[i], axis);
        }
        pb_axes numbered = pb_axes_make(state.indices, PB_FIRST_PLAN_VARIABLE + i * PB_MAX_RANK,
                                        &groups[i]->extents);
        for (int32_t axis = 0; axis < numbered.variables.rank; axis++) {
            PB_PUSH(state.indices->arena, from, groups[i]->variables.at[axis]);
            PB_PUSH(state.indices->arena, to, numbered.variables.at[axis]);
        }
        *groups[i] = numbered;
    }
    pb_plan_substitute(terms, plan, from.items, to.items, from.count);
}

void pb_plan_follow_store(pb_term_pool *terms, pb_plan *plan) {
    pb_index_pool *indices = terms->indices;
    int64_t distances[PB_MAX_RANK];
    for (int32_t axis = 0; axis < plan->rows.extents.rank; axis++) {
        pb_index stride =
            pb_index_stride(indices, plan->stores.items[0].offset, plan->rows.variables.at[axis]);
        if (stride == PB_NO_INDEX) {
            return;
        }
        distances[axis] = llabs(pb_index_typical(indices, stride));
    }
    pb_axes ordered = {0};
    for (int32_t place = 0; place < plan->rows.extents.rank; place++) {
        int32_t farthest = 0;
        for (int32_t axis = 1; axis < plan->rows.extents.rank; axis++) {
            farthest = distances[axis] > distances[farthest] ? axis : farthest;
        }
        distances[farthest] = -1;
        pb_axes next = pb_axes_slice(&plan->rows, farthest, 1);
        ordered = pb_axes_join(indices, &ordered, &next);
    }
    if (!pb_tuple_equal(&ordered.variables, &plan->rows.variables)) {
        plan->rows = ordered;
        pb_plan_normalize(terms, plan);
    }
}
