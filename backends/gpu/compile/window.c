/* A large reduction over small windows is a stencil. Written out term by term it is a map plan, in
 * which a thread can take a run of points and load and widen only once what their windows share. */
#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"

enum {
    LARGEST_WINDOW = 9,  /* the loads of a run of larger ones do not fit in registers */
    POINTS_A_THREAD = 8, /* at least, on a full GPU: with fewer, parallelism is worth more */
};

static pb_term write_out(pb_schedule *schedule, const pb_plan *plan, int64_t size) {
    const pb_reduction *reduction = &plan->reductions.items[0];
    const pb_axes *inner = &plan->inner;
    pb_term total = PB_NO_TERM;
    for (int64_t tap = 0; tap < size; tap++) {
        pb_tuple point = pb_unflatten(schedule->indices, pb_index_constant(schedule->indices, tap),
                                      &inner->extents);
        pb_term term = pb_term_substitute(&schedule->terms, reduction->operand, inner->variables.at,
                                          point.at, point.rank);
        total = tap == 0
                    ? term
                    : pb_term_op(&schedule->terms, reduction->combiner, total, term, PB_NO_TERM);
    }
    return total;
}

bool pb_gpu_propose_windows(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    int64_t full =
        (int64_t)pb_gpu_of(schedule)->processors * pb_gpu_of(schedule)->processor_threads;
    int64_t size;
    if (plan->reductions.count != 1 || plan->stores.count > 0 || plan->inner.extents.rank < 2 ||
        !pb_index_is_constant(schedule->indices, pb_axes_size(schedule->indices, &plan->inner),
                              &size) ||
        size == 0 || size > LARGEST_WINDOW ||
        pb_axes_typical(schedule->indices, &plan->rows) < full * POINTS_A_THREAD) {
        return false;
    }

    pb_substitution result = {&schedule->terms};
    pb_substitute_given(&result, 0, write_out(schedule, plan, size));
    pb_plan map = {.kind = PB_PLAN_MAP,
                   .label = plan->label,
                   .rows = plan->rows,
                   .stores = pb_substitute_stores(&result, plan->row_stores)};
    pb_tile_stencil(schedule, &map);
    return map.stores.count > plan->row_stores.count &&
           pb_propose(list, pb_plan_copy(schedule->arena, &map));
}
