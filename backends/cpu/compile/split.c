/* Rewrites a reduction as plans with more rows.
 *
 * One inner axis is cut into pieces of a fixed length. Reductions that need no result of each other
 * share a pass, in which one plan reduces the whole pieces, a second any remainder, and a third
 * combines what they stored. The pieces depend on the shape alone, so the result does not depend on
 * the number of threads. */

#include "base/integer.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"
#include "select/select.h"

enum {
    /* Below this, the extra launches cost about as much as more threads would save. */
    SMALLEST_TOTAL_ELEMENTS = 1 << 17,
    SMALLEST_ROW_ELEMENTS = 1 << 12,

    /* A piece is at least this long and never itself worth splitting. */
    PIECE_ELEMENTS = SMALLEST_ROW_ELEMENTS / 2,

    FEWEST_PIECES = 16, /* that are enough to share */

    /* A processor fetches ahead along this many lines at once, but not down lines this long. */
    BAND_LINES = 16,
    LONG_LINE_BYTES = 2048,
    FEWEST_BANDS = 8,
};

typedef struct split {
    pb_selection *selection;
    const pb_plan *plan;
    pb_index row; /* a flat position */
    pb_index rows;
    pb_axes others; /* the inner axes that stay whole */
    pb_index variable;
    int64_t piece;
    pb_index whole_pieces, remainder, pieces;
    pb_substitution results; /* loads, in the place of those found so far */
} split;

static pb_axes new_axis(const split *cut, pb_index extent) {
    return pb_plan_fresh_axes(cut->selection->schedule->indices, cut->plan,
                              &(pb_tuple){1, {extent}}, 0);
}

/* Reductions number `first` to `end` of the plan. The partials of each are [piece, row]. */
typedef struct pass {
    int32_t first, end;
    pb_storage *partials;
} pass;

static bool needs_result_from(const split *cut, int32_t number, int32_t first) {
    pb_term_pool *terms = &cut->selection->schedule->terms;
    pb_term_vector all = pb_term_closure(terms, &cut->plan->reductions.items[number].operand, 1);
    bool needs = false;
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(terms, *term);
        needs |= node->kind == PB_TERM_GIVEN && node->number >= first;
    }
    return needs;
}

static pb_type type_of_result(const split *cut, int32_t number) {
    return pb_term_type(&cut->selection->schedule->terms,
                        cut->plan->reductions.items[number].operand);
}

static pass begin_pass(const split *cut, int32_t first) {
    pb_schedule *schedule = cut->selection->schedule;
    pass next = {first, first, PB_NEW(schedule->arena, pb_storage, cut->plan->reductions.count)};
    pb_index size = pb_index_mul(schedule->indices, cut->pieces, cut->rows);
    for (; next.end < cut->plan->reductions.count && !needs_result_from(cut, next.end, first);
         next.end++) {
        next.partials[next.end] =
            pb_storage_temporary(schedule, type_of_result(cut, next.end), size);
    }
    return next;
}

/* Gives the term for its result. */
static pb_term add_reduction(const split *cut, pb_plan *part, int32_t number, pb_term operand) {
    pb_schedule *schedule = cut->selection->schedule;
    pb_reduction reduction = cut->plan->reductions.items[number];
    reduction.operand = operand;
    PB_PUSH(schedule->arena, part->reductions, reduction);
    return pb_term_given(&schedule->terms, type_of_result(cut, number), part->reductions.count - 1);
}

/* Reduces `count` pieces of `length`, from piece number `first` on. */
static void reduce_pieces(split *cut, pass work, pb_index first, pb_index count, pb_index length) {
    pb_schedule *schedule = cut->selection->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_axes pieces = new_axis(cut, count);
    pb_axes within = pb_plan_fresh_axes(schedule->indices, cut->plan, &(pb_tuple){1, {length}}, 1);
    pb_index piece = pb_index_add(indices, first, pb_axes_position(indices, &pieces));
    pb_index position =
        pb_position_in_tile(indices, piece, cut->piece, pb_axes_position(indices, &within));
    pb_index place = pb_index_add(indices, pb_index_mul(indices, piece, cut->rows), cut->row);
    pb_plan part = {PB_PLAN_REDUCE, cut->plan->label,
                    .rows = pb_axes_join(indices, &pieces, &cut->plan->rows),
                    .inner = pb_axes_join(indices, &cut->others, &within)};
    for (int32_t k = work.first; k < work.end; k++) {
        pb_term operand = pb_substitute_term(&cut->results, cut->plan->reductions.items[k].operand);
        operand = pb_term_substitute(&schedule->terms, operand, &cut->variable, &position, 1);
        pb_term result = add_reduction(cut, &part, k, operand);
        PB_PUSH(schedule->arena, part.row_stores, {work.partials[k], place, result});
    }
    pb_select(cut->selection, &part);
}

/* The last pass also makes the plan's stores for each row. */
static void combine_pieces(split *cut, pass work) {
    pb_schedule *schedule = cut->selection->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    const pb_plan *plan = cut->plan;
    bool is_last = work.end == plan->reductions.count;
    pb_plan part = {PB_PLAN_REDUCE, plan->label, .rows = plan->rows,
                    .inner = new_axis(cut, cut->pieces)};
    pb_index place = pb_index_add(
        indices, pb_index_mul(indices, pb_axes_position(indices, &part.inner), cut->rows),
        cut->row);
    pb_substitution at_hand = {terms};
    for (int32_t k = 0; k < work.first; k++) {
        pb_term given = pb_term_given(terms, type_of_result(cut, k), k);
        pb_substitute_whole(&at_hand, given, pb_substitute_term(&cut->results, given));
    }
    for (int32_t k = work.first; k < work.end; k++) {
        pb_type type = type_of_result(cut, k);
        pb_term result =
            add_reduction(cut, &part, k, pb_term_load(terms, type, work.partials[k], place));
        pb_substitute_given(&at_hand, k, result);
        if (!is_last || plan->stores.count > 0) {
            pb_storage kept = pb_storage_temporary(schedule, type, cut->rows);
            PB_PUSH(schedule->arena, part.row_stores, {kept, cut->row, result});
            pb_substitute_given(&cut->results, k, pb_term_load(terms, type, kept, cut->row));
        }
    }
    if (is_last) {
        pb_store_vector own = pb_substitute_stores(&at_hand, plan->row_stores);
        PB_EACH (store, own) {
            PB_PUSH(schedule->arena, part.row_stores, *store);
        }
    }
    pb_select(cut->selection, &part);
}

void pb_cpu_select_map(pb_selection *selection, const char *label, pb_axes axes,
                       pb_store_vector stores) {
    if (stores.count > 0) {
        pb_plan plan = {PB_PLAN_MAP, label, .rows = axes, .stores = stores};
        pb_plan_normalize(&selection->schedule->terms, &plan);
        pb_select(selection, &plan);
    }
}

/* That inner axis is cut into pieces of this length. */
PB_SETTINGS(split_settings, axis, piece);

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    const split_settings *chosen = settings;
    pb_index_pool *indices = selection->schedule->indices;
    split cut = {selection,
                 plan,
                 pb_axes_position(indices, &plan->rows),
                 pb_axes_size(indices, &plan->rows),
                 plan->inner,
                 .piece = chosen->piece,
                 .results = {&selection->schedule->terms}};
    pb_axes axis = pb_axes_take(indices, &cut.others, (int32_t)chosen->axis);
    cut.variable = axis.variables.at[0];
    pb_index piece = pb_index_constant(indices, cut.piece);
    cut.whole_pieces = pb_index_div(indices, axis.extents.at[0], piece);
    cut.remainder = pb_index_mod(indices, axis.extents.at[0], piece);
    cut.pieces =
        pb_index_plus(indices, cut.whole_pieces, !pb_index_equals(indices, cut.remainder, 0));

    for (int32_t first = 0; first < plan->reductions.count;) {
        pass work = begin_pass(&cut, first);
        reduce_pieces(&cut, work, pb_index_constant(indices, 0), cut.whole_pieces, piece);
        if (cut.pieces != cut.whole_pieces) {
            reduce_pieces(&cut, work, cut.whole_pieces, pb_index_constant(indices, 1),
                          cut.remainder);
        }
        combine_pieces(&cut, work);
        first = work.end;
    }
    pb_cpu_select_map(selection, plan->label, pb_axes_join(indices, &plan->rows, &plan->inner),
                      pb_substitute_stores(&cut.results, plan->stores));
}

static const pb_method method = {"split", PB_WITH_SETTINGS(split_settings), .expand = expand};

bool pb_cpu_propose_bands(pb_candidates *list, const pb_plan *plan, const pb_axes *columns) {
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    if (plan->reductions.count > 1 || plan->stores.count > 0 || plan->inner.extents.rank != 1 ||
        plan->rows.extents.rank > PB_MAX_RANK - 2) {
        return false;
    }
    pb_type type = pb_term_type(&schedule->terms, plan->reductions.items[0].operand);
    int64_t line_bytes = pb_axes_typical(indices, columns) * (int64_t)pb_type_size(type);
    int64_t lines = pb_axes_typical(indices, &plan->inner);
    return line_bytes >= LONG_LINE_BYTES && lines > FEWEST_BANDS * BAND_LINES &&
           lines > pb_cpu_machine_of(schedule->target)->cache_bytes / line_bytes &&
           pb_offer(list, &method, plan, &(split_settings){0, BAND_LINES}, 0);
}

/* The longest, but not the one that lanes run along if another gives enough pieces: short pieces of
 * that one would fill no vectors. */
static int32_t choose_axis(pb_index_pool *indices, const pb_axes *inner, int64_t lane_axis) {
    int32_t best = 0;
    int64_t best_worth = -1;
    for (int32_t axis = 0; axis < inner->extents.rank; axis++) {
        int64_t worth = pb_index_typical(indices, inner->extents.at[axis]);
        worth = axis == lane_axis ? pb_smaller(worth, FEWEST_PIECES - 1) : worth;
        if (worth > best_worth) {
            best = axis;
            best_worth = worth;
        }
    }
    return best;
}

bool pb_cpu_propose_split(pb_candidates *list, const pb_plan *plan, double parallel_items,
                          int64_t lane_axis) {
    pb_index_pool *indices = list->schedule->indices;
    double row_elements = (double)pb_axes_typical(indices, &plan->inner);
    if (parallel_items >=
            PB_CPU_ITEMS_FOR_A_CORE * pb_cpu_machine_of(list->schedule->target)->cores ||
        row_elements < SMALLEST_ROW_ELEMENTS ||
        row_elements * (double)pb_axes_typical(indices, &plan->rows) < SMALLEST_TOTAL_ELEMENTS ||
        plan->rows.extents.rank + plan->inner.extents.rank > PB_MAX_RANK - 1) {
        return false;
    }
    int32_t axis = choose_axis(indices, &plan->inner, lane_axis);
    pb_axes others = plan->inner;
    pb_axes_take(indices, &others, axis);
    int64_t piece = pb_larger(PIECE_ELEMENTS / pb_axes_planned(indices, &others), 1);
    return pb_offer(list, &method, plan, &(split_settings){axis, piece}, 0);
}
