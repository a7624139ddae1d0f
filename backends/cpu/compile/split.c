/* Rewrites a reduction as plans with more rows.
 *
 * The longest inner axis is cut into pieces of a fixed length. For each reduction in turn, one plan
 * reduces the whole pieces, a second any remainder, and a third combines what they stored. Maps
 * then make the original stores. The pieces depend on the shape alone, so the result does not
 * depend on the number of threads. */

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

static void reduce_into(const split *cut, pb_axes rows, pb_axes inner, pb_reduction reduction,
                        pb_storage storage, pb_index offset) {
    pb_schedule *schedule = cut->selection->schedule;
    pb_type type = pb_term_type(&schedule->terms, reduction.operand);
    pb_plan plan = {PB_PLAN_REDUCE, cut->plan->label, .rows = rows, .inner = inner};
    PB_PUSH(schedule->arena, plan.reductions, reduction);
    PB_PUSH(schedule->arena, plan.row_stores,
            {storage, offset, pb_term_given(&schedule->terms, type, 0)});
    pb_select(cut->selection, &plan);
}

/* Reduces `count` pieces of `length`, from piece number `first` on, into partials[piece, row]. */
static void reduce_pieces(const split *cut, pb_reduction reduction, pb_storage partials,
                          pb_index first, pb_index count, pb_index length) {
    pb_schedule *schedule = cut->selection->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_axes pieces = new_axis(cut, count);
    pb_axes within = pb_plan_fresh_axes(schedule->indices, cut->plan, &(pb_tuple){1, {length}}, 1);
    pb_index piece = pb_index_add(indices, first, pb_axes_position(indices, &pieces));
    pb_index position =
        pb_position_in_tile(indices, piece, cut->piece, pb_axes_position(indices, &within));
    reduction.operand =
        pb_term_substitute(&schedule->terms, reduction.operand, &cut->variable, &position, 1);
    reduce_into(cut, pb_axes_join(indices, &pieces, &cut->plan->rows),
                pb_axes_join(indices, &cut->others, &within), reduction, partials,
                pb_index_add(indices, pb_index_mul(indices, piece, cut->rows), cut->row));
}

static void reduce_in_pieces(split *cut, int32_t number) {
    pb_reduction reduction = cut->plan->reductions.items[number];
    pb_schedule *schedule = cut->selection->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    pb_type type = pb_term_type(terms, reduction.operand);
    reduction.operand = pb_substitute_term(&cut->results, reduction.operand);

    pb_storage partials =
        pb_storage_temporary(schedule, type, pb_index_mul(indices, cut->pieces, cut->rows));
    reduce_pieces(cut, reduction, partials, pb_index_constant(indices, 0), cut->whole_pieces,
                  pb_index_constant(indices, cut->piece));
    if (cut->pieces != cut->whole_pieces) {
        reduce_pieces(cut, reduction, partials, cut->whole_pieces, pb_index_constant(indices, 1),
                      cut->remainder);
    }

    pb_axes pieces = new_axis(cut, cut->pieces);
    pb_index start = pb_index_mul(indices, pb_axes_position(indices, &pieces), cut->rows);
    reduction.operand = pb_term_load(terms, type, partials, pb_index_add(indices, start, cut->row));
    pb_storage results = pb_storage_temporary(schedule, type, cut->rows);
    reduce_into(cut, cut->plan->rows, pieces, reduction, results, cut->row);
    pb_substitute_given(&cut->results, number, pb_term_load(terms, type, results, cut->row));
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

    for (int32_t k = 0; k < plan->reductions.count; k++) {
        reduce_in_pieces(&cut, k);
    }
    pb_cpu_select_map(selection, plan->label, plan->rows,
                      pb_substitute_stores(&cut.results, plan->row_stores));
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

bool pb_cpu_propose_split(pb_candidates *list, const pb_plan *plan, double parallel_items) {
    pb_index_pool *indices = list->schedule->indices;
    double row_elements = (double)pb_axes_typical(indices, &plan->inner);
    if (parallel_items >=
            PB_CPU_ITEMS_FOR_A_CORE * pb_cpu_machine_of(list->schedule->target)->cores ||
        row_elements < SMALLEST_ROW_ELEMENTS ||
        row_elements * (double)pb_axes_typical(indices, &plan->rows) < SMALLEST_TOTAL_ELEMENTS ||
        plan->rows.extents.rank + plan->inner.extents.rank > PB_MAX_RANK - 1) {
        return false;
    }
    int32_t longest = 0;
    for (int32_t axis = 1; axis < plan->inner.extents.rank; axis++) {
        if (pb_index_typical(indices, plan->inner.extents.at[axis]) >
            pb_index_typical(indices, plan->inner.extents.at[longest])) {
            longest = axis;
        }
    }
    pb_axes others = plan->inner;
    pb_axes_take(indices, &others, longest);
    int64_t piece = pb_larger(PIECE_ELEMENTS / pb_axes_planned(indices, &others), 1);
    return pb_offer(list, &method, plan, &(split_settings){longest, piece}, 0);
}
