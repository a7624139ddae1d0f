/* The method of kernels/extreme.c. Where rows are too few for the threads, it finds the extremes of
 * their pieces, and an ordinary reduction then chooses among those. */
#include "select/extreme.h"

#include "base/integer.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"

enum {
    STRIP = 64,     /* chunks: their leaders stay in the first cache, and loads run long */
    FOLD_COST = 48, /* of choosing among a vector's lanes; mostly latency */
    PIECE_ELEMENTS = 1 << 15,
    PIECE_GRANULE = 64, /* any vector's lanes divide it */
    GIVEN_ELEMENT = 2,  /* as the skeleton has it */
};

/* Across the rows, lanes run along that `axis` of them. With a `piece` of 0, rows stay whole. */
PB_SETTINGS(search, is_across, axis, piece, task_items);

/* ---- A search alone ---- */

/* Vectors of narrower integers would only have to be widened to match their positions. */
static pb_type lane_type(pb_type type) {
    return pb_type_bits(type) < 32 ? PB_I32 : type;
}

/* The plan's `columns` count a row's pieces, if it is cut. */
static void write_hooks(pb_kernel *kernel, const pb_extreme *extreme, const pb_axes *rows,
                        const pb_axes *across, bool is_across) {
    const pb_plan *plan = kernel->plan;
    pb_term_pool *terms = kernel->terms;
    pb_type type = pb_term_type(terms, extreme->element);
    pb_hook load = {.name = "load",
                    .result = pb_term_cast(terms, extreme->element, lane_type(type))};
    pb_hook_axes(kernel, &load, rows);
    if (is_across) {
        pb_hook_axes(kernel, &load, &plan->inner);
    }
    pb_cpu_lane_hook(kernel, load, is_across ? across : &plan->inner, PB_NO_TERM);

    pb_term element = pb_term_given(terms, lane_type(type), GIVEN_ELEMENT);
    pb_substitution passed = {terms};
    pb_substitute_given(&passed, 0, pb_term_cast(terms, element, type));
    pb_hook store = {.name = "store", .stores = pb_substitute_stores(&passed, plan->row_stores)};
    pb_hook_axes(kernel, &store, rows);
    pb_hook_axes(kernel, &store, across);
    pb_hook_axes(kernel, &store, &plan->columns);
    pb_hook_take(kernel, &store, element, false);
    pb_hook_take(kernel, &store, pb_term_given(terms, PB_I64, 1), false);
    pb_kernel_hook(kernel, &store);
}

static void emit(pb_kernel *kernel, const void *settings) {
    const search *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    const pb_reduction *reductions = plan->reductions.items;
    pb_extreme extreme;
    pb_find_extreme(kernel->schedule, plan, &extreme);
    pb_type type = pb_term_type(kernel->terms, extreme.element);
    pb_axes rows = plan->rows;
    pb_axes across =
        chosen->is_across ? pb_axes_take(indices, &rows, (int32_t)chosen->axis) : (pb_axes){0};
    pb_cpu_begin(kernel, pb_cpu_lanes_of(kernel->schedule->target, type));
    write_hooks(kernel, &extreme, &rows, &across, chosen->is_across);

    pb_index length = pb_axes_size(indices, &plan->inner);
    pb_index pieces = pb_axes_size(indices, &plan->columns);
    pb_index items = pb_index_mul(indices, pb_axes_size(indices, &rows),
                                  pb_axes_tiles(indices, &across, STRIP * kernel->width));
    bool has_wide_steps =
        pb_type_bits(type) == 64 || pb_axes_most(indices, &plan->inner) > INT32_MAX - PIECE_GRANULE;
    pb_bits identity =
        pb_bits_cast(lane_type(type), type, pb_scalar_identity(reductions[0].combiner, type));
    pb_kernel_define(kernel, "ELEMENT", "%s", pb_type_name(lane_type(type)));
    pb_kernel_define(kernel, "STEP", "%s", has_wide_steps ? "i64" : "i32");
    pb_kernel_define(kernel, "IDENTITY", "%s",
                     pb_kernel_literal(kernel, lane_type(type), identity));
    pb_kernel_define(
        kernel, "NOWHERE", "%s",
        pb_kernel_literal(kernel, PB_I64, pb_scalar_identity(reductions[1].combiner, PB_I64)));
    pb_kernel_constant(kernel, "IS_GREATEST", extreme.is_greatest);
    pb_kernel_constant(kernel, "IS_LAST", extreme.is_last);
    pb_kernel_constant(kernel, "IS_ACROSS", chosen->is_across);
    pb_kernel_constant(kernel, "STRIP", STRIP);
    pb_kernel_constant(kernel, "TASK_ITEMS", chosen->task_items);
    pb_kernel_size(kernel, "COLUMNS", pb_axes_size(indices, &across));
    pb_kernel_size(kernel, "LENGTH", length);
    pb_kernel_size(kernel, "PIECE",
                   chosen->piece ? pb_index_constant(indices, chosen->piece) : length);
    pb_kernel_size(kernel, "PIECES", pieces);
    pb_kernel_size(kernel, "ITEMS", items);
    pb_cpu_finish(
        kernel, "cpu/kernels/extreme.c",
        pb_index_ceiling_div(indices, pb_index_mul(indices, items, pieces), chosen->task_items), 0);
}

static const pb_method method;

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    const search *chosen = settings;
    pb_schedule *schedule = selection->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    if (!chosen->piece) {
        pb_add_launch(selection, &method, plan, chosen);
        return;
    }
    pb_plan parts = *plan;
    parts.columns = pb_plan_fresh_axes(
        indices, plan, &(pb_tuple){1, {pb_axes_tiles(indices, &plan->inner, chosen->piece)}}, 0);
    parts.row_stores = (pb_store_vector){0};
    pb_axes all = pb_axes_join(indices, &parts.columns, &plan->rows);
    pb_term loads[2];
    for (int32_t i = 0; i < PB_COUNT(loads); i++) {
        pb_type type = pb_term_type(terms, plan->reductions.items[i].operand);
        pb_store store = {pb_storage_temporary(schedule, type, pb_axes_size(indices, &all)),
                          pb_axes_position(indices, &all), pb_term_given(terms, type, i)};
        PB_PUSH(schedule->arena, parts.row_stores, store);
        loads[i] = pb_term_load(terms, type, store.storage, store.offset);
    }
    pb_add_launch(selection, &method, &parts, chosen);

    pb_extreme extreme;
    pb_find_extreme(schedule, plan, &extreme);
    extreme.element = loads[0];
    pb_plan whole = {PB_PLAN_REDUCE, plan->label, .rows = plan->rows, .inner = parts.columns,
                     .row_stores = plan->row_stores};
    PB_PUSH(schedule->arena, whole.reductions, {plan->reductions.items[0].combiner, loads[0]});
    PB_PUSH(schedule->arena, whole.reductions,
            pb_extreme_place(terms, &extreme, loads[1], pb_axes_size(indices, &plan->inner)));
    pb_select(selection, &whole);
}

static const pb_method method = {"extreme", PB_WITH_SETTINGS(search), 0, expand, emit};

/* ---- A search among other work ---- */

/* Runs the first `count` reductions, which store their results for the rest of the plan to load. */
PB_SETTINGS(division, count);

static void divide(pb_selection *selection, const pb_plan *plan, const void *settings) {
    pb_schedule *schedule = selection->schedule;
    pb_term_pool *terms = &schedule->terms;
    pb_index row = pb_axes_position(schedule->indices, &plan->rows);
    pb_plan first = {PB_PLAN_REDUCE, plan->label, .rows = plan->rows, .inner = plan->inner};
    pb_plan rest = first;
    pb_substitution results = {terms};
    for (int32_t i = 0; i < plan->reductions.count; i++) {
        pb_reduction reduction = plan->reductions.items[i];
        pb_type type = pb_term_type(terms, reduction.operand);
        if (i < ((const division *)settings)->count) {
            pb_storage stored =
                pb_storage_temporary(schedule, type, pb_axes_size(schedule->indices, &plan->rows));
            PB_PUSH(schedule->arena, first.reductions, reduction);
            PB_PUSH(schedule->arena, first.row_stores,
                    {stored, row, pb_term_given(terms, type, i)});
            pb_substitute_given(&results, i, pb_term_load(terms, type, stored, row));
        } else {
            PB_PUSH(schedule->arena, rest.reductions,
                    {reduction.combiner, pb_substitute_term(&results, reduction.operand)});
            pb_substitute_given(&results, i, pb_term_given(terms, type, rest.reductions.count - 1));
        }
    }
    pb_select(selection, &first);
    rest.row_stores = pb_substitute_stores(&results, plan->row_stores);
    rest.stores = pb_substitute_stores(&results, plan->stores);
    if (rest.reductions.count > 0) {
        pb_select(selection, &rest);
        return;
    }
    pb_cpu_select_map(selection, plan->label, plan->rows, rest.row_stores);
    pb_cpu_select_map(selection, plan->label,
                      pb_axes_join(schedule->indices, &plan->rows, &plan->inner), rest.stores);
}

static const pb_method dividing_method = {"divide", PB_WITH_SETTINGS(division), .expand = divide};

/* ---- Choosing ---- */

bool pb_cpu_propose_extreme(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_extreme extreme;
    if (!pb_find_extreme(schedule, plan, &extreme)) {
        return false;
    }
    if (plan->reductions.count > 2 || plan->stores.count > 0) {
        return plan->rows.extents.rank + plan->inner.extents.rank <= PB_MAX_RANK &&
               pb_offer(list, &dividing_method, plan,
                        &(division){extreme.number > 0 ? extreme.number : 2}, 0);
    }
    pb_cpu_work load = {0};
    PB_PUSH(schedule->arena, load.results, extreme.element);
    int64_t width =
        pb_cpu_lanes_of(schedule->target, pb_term_type(&schedule->terms, extreme.element));
    int64_t length = pb_axes_planned(indices, &plan->inner);
    int64_t items = pb_axes_planned(indices, &plan->rows);
    int64_t step_elements = 1;
    pb_cpu_lanes across = pb_cpu_choose_lanes(schedule, &load, &plan->rows);
    double cost =
        (double)items * (pb_cpu_lane_cost(schedule, &load, &plan->inner, width) + FOLD_COST);
    search chosen = {plan->rows.extents.rank > 0 && across.cost * (double)length < cost};
    if (chosen.is_across) {
        chosen.axis = across.axis;
        cost = across.cost * (double)length;
        step_elements = pb_smaller(pb_axes_planned(indices, &across.along), STRIP * width);
        items = pb_ceiling_divide(items, step_elements);
    }
    int64_t piece = pb_round_up(PIECE_ELEMENTS / step_elements, PIECE_GRANULE);
    if (items < (int64_t)PB_CPU_ITEMS_FOR_A_CORE * pb_cpu_machine_of(schedule->target)->cores &&
        length >= 2 * piece && plan->rows.extents.rank < PB_MAX_RANK) {
        chosen.piece = piece;
        items *= pb_ceiling_divide(length, piece);
    }
    chosen.task_items = pb_cpu_task_items((double)items, cost);
    return pb_offer(list, &method, plan, &chosen, 0);
}
