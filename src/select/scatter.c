#include "select/scatter.h"

#include "select/sort.h"

enum {
    /* The most updates that one element may take in f32 for an error of about 1e-5. */
    SHORT_SUM = 1 << 10,
    /* With fewer updates than places, care costs most and is needed least, and is taken only where
     * more than this many could meet. */
    SHORT_SPARSE_SUM = 1 << 13,
};

pb_scatter_rows pb_scatter_rows_of(pb_schedule *schedule, const pb_plan *plan) {
    pb_scatter_rows rows = {0};
    for (int32_t axis = 0; axis < plan->rows.variables.rank; axis++) {
        pb_axes single = pb_axes_slice(&plan->rows, axis, 1);
        bool decides =
            pb_term_uses(&schedule->terms, plan->operands[0].term, single.variables.at[0]);
        pb_axes *group = decides ? &rows.batch : &rows.slice;
        *group = pb_axes_join(schedule->indices, group, &single);
    }
    return rows;
}

pb_index pb_scatter_place(pb_schedule *schedule, const pb_plan *plan) {
    return pb_term_as_index(&schedule->terms, plan->operands[0].term);
}

static pb_type data_type(const pb_schedule *schedule, const pb_plan *plan) {
    return schedule->storages.items[plan->stores.items[0].storage].type;
}

pb_type pb_scatter_sum_type(pb_schedule *schedule, const pb_plan *plan) {
    pb_index_pool *indices = schedule->indices;
    pb_type type = data_type(schedule, plan);
    int64_t most = pb_axes_most(indices, &plan->inner);
    if (plan->reductions.items[0].combiner != PB_ADD || !pb_type_is(type, PB_FLOAT) || most < 2) {
        return type;
    }
    bool is_sparse =
        pb_axes_typical(indices, &plan->inner) < pb_axes_typical(indices, &plan->columns);
    return most > (is_sparse ? SHORT_SPARSE_SUM : SHORT_SUM) ? PB_F64 : pb_type_widened(type);
}

bool pb_scatter_needs_wider_sums(pb_schedule *schedule, const pb_plan *plan) {
    return pb_scatter_sum_type(schedule, plan) != data_type(schedule, plan);
}

pb_store pb_scatter_step(pb_schedule *schedule, const pb_plan *plan) {
    pb_tuple point =
        pb_unflatten(schedule->indices, pb_scatter_place(schedule, plan), &plan->columns.extents);
    pb_substitution step = {&schedule->terms, plan->columns.variables.at, point.at, point.rank};
    pb_substitute_given(&step, 0, plan->reductions.items[0].operand);
    return pb_substitute_stores(&step, plan->stores).items[0];
}

static pb_plan *map_of(pb_schedule *schedule, const char *label, pb_axes rows, pb_axes inner,
                       pb_store store) {
    pb_plan map = {PB_PLAN_MAP, label, .rows = rows, .inner = inner};
    PB_PUSH(schedule->arena, map.stores, store);
    pb_plan_normalize(&schedule->terms, &map);
    return pb_plan_copy(schedule->arena, &map);
}

pb_plan *pb_scatter_in_order(pb_schedule *schedule, const pb_plan *plan) {
    return map_of(schedule, plan->label, plan->rows, plan->inner, pb_scatter_step(schedule, plan));
}

void pb_select_map(pb_selection *selection, const char *label, pb_axes rows, pb_axes inner,
                   pb_store store) {
    pb_select(selection, map_of(selection->schedule, label, rows, inner, store));
}

/* A radix sort takes a pass for each byte. */
static pb_type narrowest_type(int64_t count) {
    return count <= UINT8_MAX + 1    ? PB_U8
           : count <= UINT16_MAX + 1 ? PB_U16
           : count <= UINT32_MAX     ? PB_U32
                                     : PB_U64;
}

pb_plan pb_sort_updates(pb_selection *selection, const pb_plan *plan) {
    pb_schedule *schedule = selection->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    pb_tuple count = {1, {pb_axes_size(indices, &plan->inner)}};
    pb_plan sort = {PB_PLAN_SORT,
                    plan->label,
                    .rows = pb_scatter_rows_of(schedule, plan).batch,
                    .columns = pb_plan_fresh_axes(indices, plan, &count, 0),
                    .inner = pb_plan_fresh_axes(indices, plan, &count, 1),
                    .first_rank = pb_index_constant(indices, 0),
                    .rank_count = count.at[0]};

    pb_type place_type = narrowest_type(pb_axes_most(indices, &plan->columns));
    pb_tuple point =
        pb_unflatten(indices, pb_axes_position(indices, &sort.inner), &plan->inner.extents);
    pb_term place = pb_term_substitute(terms, plan->operands[0].term, plan->inner.variables.at,
                                       point.at, point.rank);
    sort.operands[0].term = pb_term_cast(terms, place, place_type);

    pb_type number_type = pb_axes_most(indices, &plan->inner) <= INT32_MAX ? PB_I32 : PB_I64;
    const pb_term results[] = {
        pb_term_given(terms, place_type, PB_GIVEN_KEY),
        pb_term_cast(terms, pb_term_given(terms, PB_I64, PB_GIVEN_POSITION), number_type)};
    pb_axes entries = pb_axes_join(indices, &sort.rows, &sort.columns);
    pb_plan sorted = *plan;
    for (int32_t i = 0; i < PB_COUNT(results); i++) {
        pb_storage list = pb_storage_temporary(schedule, pb_term_type(terms, results[i]),
                                               pb_axes_size(indices, &entries));
        PB_PUSH(schedule->arena, sort.stores,
                {list, pb_axes_position(indices, &entries), results[i]});
        PB_PUSH(schedule->arena, sorted.storages, list);
    }
    pb_plan_normalize(terms, &sort);
    pb_select(selection, &sort);
    return sorted;
}
