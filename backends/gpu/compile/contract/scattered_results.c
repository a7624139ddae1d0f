/* A product whose results lie apart in memory along both its rows and its columns, as when the
 * phases of a transposed convolution go to an NCHW tensor, would write a few bytes of each sector.
 * It stores them densely instead, and a map moves them to their places. */
#include "gpu/compile/selectors.h"
#include "select/select.h"

enum {
    LONGEST_STRIDE = 2,       /* at which a warp's stores still fill half of their sectors */
    FEWEST_RESULTS = 1 << 18, /* that pay for a launch */
    SHORTEST_LINE = 64,       /* elements that the map stores in a row */
};

/* 0 if it is not a constant. */
static int64_t stride_along(pb_index_pool *indices, pb_index offset, pb_index variable) {
    pb_index stride = pb_index_stride(indices, offset, variable);
    int64_t value;
    return stride && pb_index_is_constant(indices, stride, &value) ? value : 0;
}

static bool is_scattered(pb_index_pool *indices, pb_index offset, const pb_axes *axes) {
    return pb_axes_last_stride(indices, offset, axes) > LONGEST_STRIDE;
}

/* Takes out of `axes` those along which `offset` is contiguous, until they are long enough. */
static pb_axes take_line(pb_index_pool *indices, pb_axes *axes, pb_index offset) {
    pb_axes line = {0};
    int64_t length = 1;
    for (int32_t axis = 0; axis < axes->variables.rank && length < SHORTEST_LINE; axis++) {
        if (stride_along(indices, offset, axes->variables.at[axis]) == length) {
            pb_axes taken = pb_axes_take(indices, axes, axis);
            line = pb_axes_join(indices, &taken, &line);
            length = pb_axes_most(indices, &line);
            axis = -1;
        }
    }
    return line;
}

static pb_axes all_results(pb_index_pool *indices, const pb_plan *plan) {
    pb_axes axes = pb_axes_join(indices, &plan->batch, &plan->rows);
    return pb_axes_join(indices, &axes, &plan->columns);
}

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    (void)settings;
    pb_schedule *schedule = selection->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_store store = plan->stores.items[0];
    pb_type type = pb_term_type(&schedule->terms, store.value);
    pb_axes results = all_results(indices, plan);
    pb_store dense = {pb_storage_temporary(schedule, type, pb_axes_size(indices, &results)),
                      pb_axes_position(indices, &results), store.value};
    pb_plan *product = pb_plan_copy(schedule->arena, plan);
    product->stores = (pb_store_vector){0};
    PB_PUSH(schedule->arena, product->stores, dense);
    pb_select(selection, product);

    /* A line is one axis of the map, so that its stores are wide. Normalising would split it. */
    pb_axes line = take_line(indices, &results, store.offset);
    pb_axes whole =
        pb_plan_fresh_axes(indices, plan, &(pb_tuple){1, {pb_axes_size(indices, &line)}}, 0);
    pb_plan map = {PB_PLAN_MAP, plan->label, .rows = pb_axes_join(indices, &results, &whole)};
    store.value = pb_term_load(&schedule->terms, type, dense.storage, dense.offset);
    PB_PUSH(schedule->arena, map.stores, store);
    pb_tuple point = pb_unflatten(indices, pb_axes_position(indices, &whole), &line.extents);
    pb_plan_substitute(&schedule->terms, &map, line.variables.at, point.at, point.rank);
    pb_select(selection, pb_plan_copy(schedule->arena, &map));
}

bool pb_gpu_propose_scattered_results(pb_candidates *list, const pb_plan *plan) {
    static const pb_method method = {"transpose-last", .expand = expand};
    pb_index_pool *indices = list->schedule->indices;
    pb_index offset = plan->stores.items[0].offset;
    if (plan->stores.count > 1 || plan->has_gates || !is_scattered(indices, offset, &plan->rows) ||
        !is_scattered(indices, offset, &plan->columns) ||
        plan->batch.extents.rank + plan->rows.extents.rank + plan->columns.extents.rank >
            PB_MAX_RANK) {
        return false;
    }
    pb_axes results = all_results(indices, plan);
    return pb_axes_typical(indices, &results) >= FEWEST_RESULTS &&
           take_line(indices, &results, offset).extents.rank > 0 &&
           pb_offer(list, &method, plan, NULL, 0);
}
