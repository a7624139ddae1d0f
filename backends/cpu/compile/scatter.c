/* Scatter plans. Updates are applied in order where that is accurate and as quick as any other way.
 * Many updates of few places go to private copies, and wide or sparse ones are sorted by place. */
#include "select/scatter.h"
#include "base/integer.h"
#include "codegen/combiner.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"

enum {
    WIDE_SLICE = 32,         /* beside which sorting an update costs little */
    FEWEST_SORTED = 256,     /* updates, for sorting to pay by sharing them among threads */
    FEWEST_IN_PIECE = 16384, /* elements of updates, for the same */
    UPDATES_PER_PLACE = 8,   /* in a piece, beside which filling and adding its copy costs little */
    PLACES_PER_UPDATE = 4,   /* with more, even one copy costs more than sorting */
    PIECES_EACH = 2,         /* for each core */
    MOST_PIECES = 32,        /* each is a term of the last launch */
    MOST_GROUPED = 8,        /* chunks, whose totals take half of the fewest registers */
    GROUPED_TERMS = 64,      /* in a group's copies of the hook, which take time to compile */
};

/* Whether neighbours in the data take their updates from the same index. */
static bool has_dense_slices(pb_schedule *schedule, const pb_plan *plan) {
    pb_axes slice = pb_scatter_rows_of(schedule, plan).slice;
    bool found = false;
    for (int32_t axis = 0; axis < slice.extents.rank; axis++) {
        pb_axes single = pb_axes_slice(&slice, axis, 1);
        found |= pb_runs_along(schedule->indices, plan->stores.items[0].offset, &single);
    }
    return found;
}

/* The rows, with slices that are not dense counted as batch. */
static pb_scatter_rows rows_for_lanes(pb_schedule *schedule, const pb_plan *plan) {
    return has_dense_slices(schedule, plan) ? pb_scatter_rows_of(schedule, plan)
                                            : (pb_scatter_rows){plan->rows};
}

/* ---- Sorted by place ---- */

/* The lanes run along that one of a slice's axes. */
PB_SETTINGS(segmenting, axis, width, run, group);

static void emit_segments(pb_kernel *kernel, const void *settings) {
    const segmenting *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    pb_term update = plan->reductions.items[0].operand;
    pb_scatter_rows rows = pb_scatter_rows_of(kernel->schedule, plan);
    pb_axes outer = rows.slice;
    pb_axes columns = pb_axes_take(indices, &outer, (int32_t)chosen->axis);
    pb_cpu_begin(kernel, chosen->width);
    pb_kernel_combiner(kernel, &plan->reductions.items[0]);

    pb_hook hooks[] = {{"update", .result = update}, {"store", .stores = plan->stores}};
    pb_hook_take(kernel, &hooks[1],
                 pb_term_given(kernel->terms, pb_term_type(kernel->terms, update), 0), true);
    for (int32_t i = 0; i < PB_COUNT(hooks); i++) {
        pb_hook_axes(kernel, &hooks[i], &rows.batch);
        pb_hook_axes(kernel, &hooks[i], i == 0 ? &plan->inner : &plan->columns);
        pb_hook_axes(kernel, &hooks[i], &outer);
    }
    pb_cpu_hoist_subscripts(kernel, &hooks[0], &columns);
    for (int32_t i = 0; i < PB_COUNT(hooks); i++) {
        pb_cpu_lane_hook(kernel, hooks[i], &columns, PB_NO_TERM);
    }

    pb_kernel_pointer(kernel, "places", plan->storages.items[0], PB_READS);
    pb_kernel_pointer(kernel, "numbers", plan->storages.items[1], PB_READS);
    pb_kernel_size(kernel, "UPDATES", pb_axes_size(indices, &plan->inner));
    pb_kernel_size(kernel, "OUTER", pb_axes_size(indices, &outer));
    pb_kernel_size(kernel, "COLUMNS", pb_axes_size(indices, &columns));
    pb_kernel_constant(kernel, "RUN", chosen->run);
    pb_kernel_constant(kernel, "GROUP", chosen->group);
    pb_axes lists = pb_axes_join(indices, &rows.batch, &outer);
    pb_cpu_finish(kernel, "cpu/kernels/segments.c",
                  pb_index_mul(indices, pb_axes_size(indices, &lists),
                               pb_axes_tiles(indices, &plan->inner, chosen->run)),
                  0);
}

static const pb_method by_segments;

static void expand_segments(pb_selection *selection, const pb_plan *plan, const void *settings) {
    pb_plan sorted = pb_sort_updates(selection, plan);
    pb_add_launch(selection, &by_segments, &sorted, settings);
}

static const pb_method by_segments = {"segments", PB_WITH_SETTINGS(segmenting), 0, expand_segments,
                                      emit_segments};

static bool offer_segments(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    pb_axes slice = pb_scatter_rows_of(schedule, plan).slice;
    pb_cpu_work work = {pb_reduced_terms(schedule->arena, plan), plan->stores};
    pb_cpu_lanes lanes = pb_cpu_choose_lanes(schedule, &work, &slice);
    double updates = (double)pb_axes_planned(schedule->indices, &plan->inner);
    double cost = updates * lanes.cost / (double)pb_axes_planned(schedule->indices, &lanes.rest);
    segmenting chosen = {lanes.axis, lanes.width, pb_cpu_task_items(updates, cost), MOST_GROUPED};
    int64_t chunks = pb_axes_planned(schedule->indices, &lanes.along) / lanes.width;
    int64_t terms = pb_term_closure(&schedule->terms, work.results.items, 1).count;
    while (chosen.group > 1 && (chosen.group > chunks || chosen.group * terms > GROUPED_TERMS)) {
        chosen.group /= 2;
    }
    return pb_offer(list, &by_segments, plan, &chosen, 0);
}

/* ---- In private copies ---- */

/* The updates are cut into so many pieces, each with a copy of all the places. */
PB_SETTINGS(copying, pieces);

typedef struct copies {
    pb_storage storage;
    pb_type type;
    pb_axes elements; /* of one copy */
    int64_t count;
} copies;

/* Combines the updates of each piece into its own copy. */
static void scatter_pieces(pb_selection *selection, const pb_plan *plan, const copies *own) {
    pb_schedule *schedule = selection->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    pb_index updates = pb_axes_size(indices, &plan->inner);
    pb_index length = pb_index_ceiling_div(indices, updates, own->count);
    pb_axes pieces = pb_plan_fresh_axes(
        indices, plan, &(pb_tuple){1, {pb_index_constant(indices, own->count)}}, 0);
    pb_axes within = pb_plan_fresh_axes(indices, plan, &(pb_tuple){1, {length}}, 1);
    pb_index number =
        pb_index_add(indices, pb_index_mul(indices, pb_axes_position(indices, &pieces), length),
                     pb_axes_position(indices, &within));
    pb_index last = pb_index_plus(indices, updates, -1);

    pb_axes all = pb_axes_join(indices, &pieces, &own->elements);
    pb_store store = {own->storage, pb_axes_position(indices, &all),
                      .guard = plan->stores.items[0].guard};
    pb_term old = pb_term_load(terms, own->type, store.storage, store.offset);
    pb_term update = pb_term_cast(terms, plan->reductions.items[0].operand, own->type);
    store.value = pb_term_op(terms, plan->reductions.items[0].combiner,
                             pb_term_or_zero(terms, store.guard, old), update, PB_NO_TERM);
    pb_plan piece = *plan;
    piece.stores = (pb_store_vector){&store, 1, 1};
    store = pb_scatter_step(schedule, &piece);

    pb_tuple point =
        pb_unflatten(indices, pb_index_min(indices, number, last), &plan->inner.extents);
    pb_substitution cut = {terms, plan->inner.variables.at, point.at, point.rank};
    store = pb_substitute_stores(&cut, piece.stores).items[0];
    store.guard = pb_guard_require(indices, store.guard, pb_index_sub(indices, last, number));
    pb_select_map(selection, plan->label, pb_axes_join(indices, &pieces, &plan->rows), within,
                  store);
}

/* Combines the copies into the data. */
static void fold_copies(pb_selection *selection, const pb_plan *plan, const copies *own) {
    pb_index_pool *indices = selection->schedule->indices;
    pb_term_pool *terms = &selection->schedule->terms;
    const pb_reduction *updates = &plan->reductions.items[0];
    pb_term total = PB_NO_TERM;
    for (int64_t piece = 0; piece < own->count; piece++) {
        pb_index start = pb_index_times(indices, pb_axes_size(indices, &own->elements), piece);
        pb_term part =
            pb_term_load(terms, own->type, own->storage,
                         pb_index_add(indices, start, pb_axes_position(indices, &own->elements)));
        total = total ? pb_term_op(terms, updates->combiner, total, part, PB_NO_TERM) : part;
    }
    pb_substitution given = {terms};
    pb_substitute_given(&given, 0,
                        pb_term_cast(terms, total, pb_term_type(terms, updates->operand)));
    pb_select_map(selection, plan->label, own->elements, (pb_axes){0},
                  pb_substitute_stores(&given, plan->stores).items[0]);
}

static void expand_copies(pb_selection *selection, const pb_plan *plan, const void *settings) {
    pb_schedule *schedule = selection->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_scatter_rows rows = rows_for_lanes(schedule, plan);
    pb_axes places = pb_axes_join(indices, &rows.batch, &plan->columns);
    copies own = {.type = pb_type_widened(pb_scatter_sum_type(schedule, plan)),
                  .elements = pb_axes_join(indices, &places, &rows.slice),
                  .count = ((const copying *)settings)->pieces};
    pb_tuple size = {1, {pb_index_times(indices, pb_axes_size(indices, &own.elements), own.count)}};
    own.storage = pb_storage_temporary(schedule, own.type, size.at[0]);

    /* Adding minus zero changes nothing, not even the sign of a zero. */
    pb_scalar_op combiner = plan->reductions.items[0].combiner;
    pb_bits identity = combiner == PB_ADD ? pb_bits_from_real(own.type, -0.0)
                                          : pb_scalar_identity(combiner, own.type);
    pb_axes all = pb_plan_fresh_axes(indices, plan, &size, 0);
    pb_select_map(selection, plan->label, all, (pb_axes){0},
                  (pb_store){own.storage, pb_axes_position(indices, &all),
                             pb_term_constant(&schedule->terms, own.type, identity)});
    scatter_pieces(selection, plan, &own);
    fold_copies(selection, plan, &own);
}

static const pb_method in_copies = {"private-copies", PB_WITH_SETTINGS(copying),
                                    .expand = expand_copies};

bool pb_cpu_propose_scatter(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_scatter_rows rows = rows_for_lanes(schedule, plan);
    int64_t slice = pb_axes_planned(indices, &rows.slice);
    int64_t updates = pb_axes_typical(indices, &plan->inner);
    int64_t places = pb_axes_planned(indices, &plan->columns);
    int64_t wanted_tasks = (int64_t)pb_cpu_machine_of(schedule->target)->cores * PIECES_EACH;
    int64_t pieces = pb_smaller(
        pb_smaller(wanted_tasks / pb_axes_planned(indices, &rows.batch), MOST_PIECES),
        pb_smaller(updates / places / UPDATES_PER_PLACE, updates * slice / FEWEST_IN_PIECE));

    pb_scalar_op combiner = plan->reductions.items[0].combiner;
    bool is_careful = pb_scatter_needs_wider_sums(schedule, plan);
    bool is_wide = slice >= WIDE_SLICE && updates >= FEWEST_SORTED;
    bool may_reorder = combiner != PB_COPY && combiner != PB_MUL;
    if (may_reorder && !is_wide &&
        (pieces > 1 || (is_careful && places / PLACES_PER_UPDATE <= updates))) {
        return pb_offer(list, &in_copies, plan, &(copying){pb_larger(pieces, 1)}, 0);
    }
    return is_careful || (is_wide && combiner != PB_MUL)
               ? offer_segments(list, plan)
               : pb_propose(list, pb_scatter_in_order(schedule, plan));
}
