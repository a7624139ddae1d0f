/* Small operations on a plan's axes and terms. */
#include "cpu/compile/plans.h"

#include "base/integer.h"

double pb_cpu_points(pb_schedule *schedule, const pb_axes *axes) {
    return (double)pb_index_typical(schedule->indices, pb_axes_size(schedule->indices, axes));
}

int64_t pb_cpu_typical_size(pb_schedule *schedule, const pb_axes *axes) {
    return pb_larger(pb_index_typical(schedule->indices, pb_axes_size(schedule->indices, axes)), 1);
}

pb_axes pb_cpu_join_axes(pb_index_pool *indices, const pb_axes *a, const pb_axes *b) {
    return (pb_axes){pb_tuple_join(indices, &a->variables, &b->variables),
                     pb_tuple_join(indices, &a->extents, &b->extents)};
}

static pb_axes slice_axes(const pb_axes *axes, int32_t first, int32_t count) {
    return (pb_axes){pb_tuple_slice(&axes->variables, first, count),
                     pb_tuple_slice(&axes->extents, first, count)};
}

pb_axes pb_cpu_take_axis(pb_index_pool *indices, pb_axes *rest, int32_t position) {
    if (rest->extents.rank == 0) {
        return *rest;
    }
    pb_axes taken = slice_axes(rest, position, 1);
    pb_axes before = slice_axes(rest, 0, position);
    pb_axes after = slice_axes(rest, position + 1, rest->extents.rank - position - 1);
    *rest = pb_cpu_join_axes(indices, &before, &after);
    return taken;
}

pb_axes pb_cpu_fresh_axes(pb_schedule *schedule, const pb_plan *plan, const pb_tuple *extents,
                          int32_t taken) {
    pb_index_pool *indices = schedule->indices;
    const pb_axes *groups[] = {&plan->batch, &plan->rows, &plan->columns, &plan->inner,
                               &plan->depth};
    int64_t first = PB_FIRST_PLAN_VARIABLE;
    for (int32_t i = 0; i < PB_COUNT(groups); i++) {
        for (int32_t axis = 0; axis < groups[i]->variables.rank; axis++) {
            first =
                pb_larger(first, pb_index_at(indices, groups[i]->variables.at[axis])->number + 1);
        }
    }
    pb_tuple kept = {0};
    for (int32_t axis = 0; axis < extents->rank; axis++) {
        if (!pb_index_equals(indices, extents->at[axis], 1)) {
            pb_tuple_append(indices, &kept, extents->at[axis]);
        }
    }
    return pb_axes_make(indices, (int32_t)first + taken, &kept);
}

pb_index pb_cpu_position(pb_index_pool *indices, const pb_axes *axes) {
    return pb_flatten(indices, &axes->variables, &axes->extents);
}

void pb_cpu_replace_given(pb_substitution *substitution, int32_t number, pb_term value) {
    pb_term_pool *terms = substitution->terms;
    pb_term given = pb_term_given(terms, pb_term_at(terms, value)->type, number);
    pb_map_set(terms->indices->arena, &substitution->done, &given, sizeof given, value);
}
