/* Chooses among the methods for scatters, and has the simplest: in order, where a thread has few
 * updates or there are rows for every thread; and with atomics, where the order makes no
 * difference. */
#include "gpu/compile/emit.h"
#include "gpu/compile/loads.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/scatter/methods.h"
#include "gpu/compile/selectors.h"
#include "select/scatter.h"

enum {
    /* Each step in order waits for memory. So many take about as long as another method's launches.
     */
    MOST_STEPS = 8,
    /* Sums that meet at one address more often than this, on average, are sooner added in bins. */
    MOST_CONTENDERS = 256,
    MOST_ITEMS = 4, /* of a thread that applies atomics, whose loads are in flight together */
};

/* All of a scatter's points, with neighbours in memory last. */
static pb_axes points_of(pb_schedule *schedule, const pb_plan *plan) {
    pb_scatter_rows rows = pb_scatter_rows_of(schedule, plan);
    pb_axes updates = pb_axes_join(schedule->indices, &rows.batch, &plan->inner);
    return pb_axes_join(schedule->indices, &updates, &rows.slice);
}

/* ---- With atomics ---- */

PB_SETTINGS(atomics, threads, items);

static void emit_atomics(pb_kernel *kernel, const void *settings) {
    const atomics *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_term_pool *terms = kernel->terms;
    const pb_reduction *updates = &plan->reductions.items[0];
    pb_type type = pb_term_type(terms, updates->operand);
    pb_store step = pb_scatter_step(kernel->schedule, plan);
    pb_axes points = points_of(kernel->schedule, plan);

    pb_hook hook = {.name = "load_update", .result = updates->operand};
    pb_hook_axes(kernel, &hook, &points);
    pb_kernel_hook(kernel, &hook);
    hook.name = "target";
    hook.result = pb_term_guard(terms, step.guard, pb_term_index(terms, step.offset),
                                pb_term_constant(terms, PB_I64, (pb_bits)-1));
    pb_gpu_fetch(kernel, "TARGET_LOADS", &hook,
                 pb_gpu_subscript_loads(kernel->schedule, &step.offset, 1));
    pb_kernel_hook(kernel, &hook);

    pb_index count = pb_axes_size(kernel->indices, &points);
    pb_kernel_pointer(kernel, "data", step.storage, PB_READS | PB_WRITES);
    pb_kernel_define(kernel, "ELEMENT", "%s", pb_type_name(type));
    pb_kernel_define(kernel, "UNSIGNED", "u%d", pb_type_bits(type));
    pb_kernel_constant(kernel, "IS_FLOAT", pb_type_is(type, PB_FLOAT));
    pb_kernel_constant(kernel, "IS_SUM", updates->combiner == PB_ADD);
    pb_kernel_constant(kernel, "IS_GREATEST", updates->combiner == PB_MAX);
    pb_kernel_constant(kernel, "ITEMS", chosen->items);
    pb_kernel_size(kernel, "POINTS", count);
    pb_gpu_finish(kernel, "gpu/kernels/scatter/atomic.cu",
                  pb_kernel_cover(kernel, count, chosen->threads * chosen->items),
                  (pb_gpu_block){chosen->threads});
}

static const pb_method with_atomics = {"atomics", PB_WITH_SETTINGS(atomics), .emit = emit_atomics};

static bool suits_atomics(pb_schedule *schedule, const pb_plan *plan) {
    pb_type type = schedule->storages.items[plan->stores.items[0].storage].type;
    pb_scalar_op combiner = plan->reductions.items[0].combiner;
    bool is_spread = pb_axes_typical(schedule->indices, &plan->inner) / MOST_CONTENDERS <=
                     pb_axes_typical(schedule->indices, &plan->columns);
    return pb_type_size(type) >= sizeof(int32_t) &&
           (combiner == PB_MAX || combiner == PB_MIN ||
            (combiner == PB_ADD && pb_type_is(type, PB_INTEGER) && is_spread));
}

/* ---- Replacing: the last update of each place wins ---- */

/* Finds the greatest number among the updates of each place that has any. It returns a load of
 * that, for the place of a point's own update. */
static pb_term find_winners(pb_selection *selection, const pb_plan *plan) {
    pb_schedule *schedule = selection->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    pb_plan contest = {PB_PLAN_SCATTER,
                       plan->label,
                       .rows = pb_scatter_rows_of(schedule, plan).batch,
                       .columns = plan->columns,
                       .inner = plan->inner,
                       .operands = {plan->operands[0]}};
    pb_axes places = pb_axes_join(indices, &contest.rows, &contest.columns);
    pb_type type = pb_axes_most(indices, &plan->inner) <= INT32_MAX ? PB_I32 : PB_I64;
    pb_store store = {pb_storage_temporary(schedule, type, pb_axes_size(indices, &places)),
                      pb_axes_position(indices, &places), .guard = plan->stores.items[0].guard};
    pb_term old = pb_term_load(terms, type, store.storage, store.offset);
    store.value = pb_term_op(terms, PB_MAX, pb_term_or_zero(terms, store.guard, old),
                             pb_term_given(terms, type, 0), PB_NO_TERM);
    PB_PUSH(schedule->arena, contest.stores, store);
    pb_term number = pb_term_index(terms, pb_axes_position(indices, &plan->inner));
    PB_PUSH(schedule->arena, contest.reductions, {PB_MAX, pb_term_cast(terms, number, type)});

    /* Any of a place's own updates will do to start from, and most often it is the only one. */
    pb_store start = pb_scatter_step(schedule, &contest);
    start.value = contest.reductions.items[0].operand;
    pb_select_map(selection, plan->label, points_of(schedule, &contest), (pb_axes){0}, start);
    pb_select(selection, &contest);
    return pb_term_or_zero(terms, start.guard,
                           pb_term_load(terms, type, store.storage, start.offset));
}

static void expand_winners(pb_selection *selection, const pb_plan *plan, const void *settings) {
    (void)settings;
    pb_schedule *schedule = selection->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_term winner = pb_term_cast(&schedule->terms, find_winners(selection, plan), PB_I64);
    /* Only as a subscript can it be in a guard. It is never out of range. */
    pb_index last =
        pb_term_subscript(&schedule->terms, winner, pb_axes_size(indices, &plan->inner), 0);
    pb_store step = pb_scatter_step(schedule, plan);
    step.guard = pb_guard_require(
        indices, step.guard, pb_index_sub(indices, pb_axes_position(indices, &plan->inner), last));
    pb_select_map(selection, plan->label, points_of(schedule, plan), (pb_axes){0}, step);
}

static const pb_method by_winners = {"last-update", .expand = expand_winners};

/* Whether it only ever replaces an element by one value, as a one-hot encoding does. */
static bool has_equal_updates(pb_schedule *schedule, const pb_plan *plan) {
    const pb_reduction *updates = &plan->reductions.items[0];
    bool are_equal = updates->combiner == PB_COPY;
    for (int32_t axis = 0; axis < plan->inner.variables.rank; axis++) {
        are_equal &=
            !pb_term_uses(&schedule->terms, updates->operand, plan->inner.variables.at[axis]);
    }
    return are_equal;
}

bool pb_gpu_propose_scatter(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    int64_t rows = pb_axes_typical(indices, &plan->rows);
    int64_t steps = pb_axes_typical(indices, &plan->inner);
    if (has_equal_updates(schedule, plan)) {
        pb_plan unordered = *plan;
        unordered.rows = points_of(schedule, plan);
        unordered.inner = (pb_axes){0};
        return pb_propose(list, pb_scatter_in_order(schedule, &unordered));
    }
    if (plan->inner.extents.rank > 0 && suits_atomics(schedule, plan)) {
        atomics chosen = {
            pb_gpu_block_threads(pb_gpu_of(schedule), rows * steps),
            rows * steps / MOST_ITEMS >= schedule->target->filling_threads ? MOST_ITEMS : 1};
        return pb_offer(list, &with_atomics, plan, &chosen, 0);
    }
    bool may_step = !pb_scatter_needs_wider_sums(schedule, plan);
    bool has_many_rows = rows >= schedule->target->filling_threads / 2;
    pb_term_vector loaded = pb_reduced_terms(schedule->arena, plan);
    PB_PUSH(schedule->arena, loaded, plan->operands[0].term);
    bool steps_well =
        steps <= MOST_STEPS ||
        (has_many_rows && pb_gpu_lies_along(schedule, loaded, &plan->rows, &plan->inner));
    if (!(may_step && steps_well) && pb_gpu_offer_bins(list, plan)) {
        return true;
    }
    if (may_step && (steps_well || has_many_rows)) {
        return pb_propose(list, pb_scatter_in_order(schedule, plan));
    }
    return plan->reductions.items[0].combiner == PB_COPY
               ? pb_offer(list, &by_winners, plan, NULL, 0)
               : pb_gpu_offer_segments(list, plan);
}
