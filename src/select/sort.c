#include "select/sort.h"

#include "base/integer.h"

enum {
    /* Leaves an i32 room for what skeletons add to a position: padding, or a second buffer. */
    LONGEST_NARROW_ROW = INT32_MAX / 4
};

static pb_term narrowest_key(pb_term_pool *terms, pb_term operand) {
    const pb_term_node *node = pb_term_at(terms, operand);
    if (node->type == PB_BOOL) {
        return pb_term_cast(terms, operand, PB_U8);
    }
    bool widens = node->kind == PB_TERM_OP && node->op == PB_CAST &&
                  pb_type_widened(pb_term_type(terms, node->operands[0])) == node->type;
    return widens ? node->operands[0] : operand;
}

static bool stores_positions(pb_term_pool *terms, const pb_plan *plan) {
    pb_term_vector all = pb_plan_terms(terms, plan);
    bool found = false;
    PB_EACH (term, all) {
        found |= *term == pb_term_given(terms, PB_I64, PB_GIVEN_POSITION);
    }
    return found;
}

pb_sort pb_sort_of(pb_schedule *schedule, const pb_plan *plan) {
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    pb_term key = narrowest_key(terms, plan->operands[0].term);
    pb_term origin = plan->operands[1].term;
    bool is_wide = pb_axes_most(indices, &plan->inner) > LONGEST_NARROW_ROW ||
                   (origin != PB_NO_TERM && pb_term_type(terms, origin) == PB_I64);
    return (pb_sort){
        .rows = pb_axes_size(indices, &plan->rows),
        .length = pb_axes_size(indices, &plan->inner),
        .first = plan->first_rank,
        .count = plan->rank_count,
        .key = key,
        .key_type = pb_term_type(terms, key),
        .position_type = is_wide ? PB_I64 : PB_I32,
        .has_positions = stores_positions(terms, plan),
    };
}

bool pb_sort_drops_first(pb_index_pool *indices, const pb_sort *sort) {
    return !pb_index_equals(indices, sort->first, 0);
}

bool pb_sort_drops_last(pb_index_pool *indices, const pb_sort *sort) {
    return pb_index_add(indices, sort->first, sort->count) != sort->length;
}

bool pb_sort_is_selection(pb_index_pool *indices, const pb_sort *sort, int64_t length) {
    pb_index_vector symbols = {0};
    pb_index_collect(indices, sort->count, PB_INDEX_SYMBOL, &symbols);
    bool is_read = false;
    PB_EACH (symbol, symbols) {
        is_read |=
            indices->symbols.items[pb_index_at(indices, *symbol)->number].kind == PB_SYMBOL_DATA &&
            !pb_index_uses(indices, sort->length, *symbol);
    }
    return sort->count != sort->length &&
           (is_read || pb_index_typical(indices, sort->count) <= length / 2);
}

static int64_t typical_unless_growing(pb_index_pool *indices, pb_index distance, pb_index length) {
    pb_index_vector symbols = {0};
    pb_index_collect(indices, length, PB_INDEX_SYMBOL, &symbols);
    bool grows = false;
    PB_EACH (symbol, symbols) {
        grows |= pb_index_uses(indices, distance, *symbol);
    }
    return grows ? pb_index_at(indices, distance)->high : pb_index_typical(indices, distance);
}

int64_t pb_sort_distance_from_end(pb_index_pool *indices, const pb_sort *sort) {
    pb_index from_start = pb_index_add(indices, sort->first, sort->count);
    pb_index from_end = pb_index_sub(indices, sort->length, sort->first);
    return pb_smaller(typical_unless_growing(indices, from_start, sort->length),
                      typical_unless_growing(indices, from_end, sort->length));
}

static pb_axes fresh_axis(pb_index_pool *indices, const pb_plan *plan, pb_index extent) {
    return pb_plan_fresh_axes(indices, plan, &(pb_tuple){1, {extent}}, 0);
}

/* A store of `value` to a new temporary that has an element for each point of `axes`. */
static pb_store store_densely(pb_schedule *schedule, const pb_axes *axes, pb_term value) {
    pb_storage storage = pb_storage_temporary(schedule, pb_term_type(&schedule->terms, value),
                                              pb_axes_size(schedule->indices, axes));
    return (pb_store){storage, pb_axes_position(schedule->indices, axes), value};
}

static pb_term load_stored(pb_term_pool *terms, pb_store store) {
    return pb_term_load(terms, pb_term_type(terms, store.value), store.storage, store.offset);
}

/* A step that stores `length` of each row's elements. It and *plan keep the window. */
static pb_plan split_off_step(pb_schedule *schedule, pb_plan *plan, pb_index length) {
    pb_term_pool *terms = &schedule->terms;
    pb_sort sort = pb_sort_of(schedule, plan);
    pb_type type = pb_term_type(terms, plan->operands[0].term);
    pb_plan step = *plan;
    step.columns = plan->inner = fresh_axis(schedule->indices, plan, length);
    step.stores = (pb_store_vector){0};
    pb_axes all = pb_axes_join(schedule->indices, &step.rows, &step.columns);

    pb_term key = pb_term_cast(terms, pb_term_given(terms, type, PB_GIVEN_KEY), sort.key_type);
    pb_store keys = store_densely(schedule, &all, key);
    PB_PUSH(schedule->arena, step.stores, keys);
    plan->operands[0].term = pb_term_cast(terms, load_stored(terms, keys), type);
    if (sort.has_positions) {
        pb_term position = pb_term_given(terms, PB_I64, PB_GIVEN_POSITION);
        pb_store positions =
            store_densely(schedule, &all, pb_term_cast(terms, position, sort.position_type));
        PB_PUSH(schedule->arena, step.stores, positions);
        plan->operands[1].term = load_stored(terms, positions);
    }
    return step;
}

pb_plan pb_sort_digit_step(pb_schedule *schedule, pb_plan *plan, int64_t digit) {
    pb_sort sort = pb_sort_of(schedule, plan);
    if (digit == (int64_t)pb_type_size(sort.key_type) - 1) {
        return *plan;
    }
    pb_plan step = split_off_step(schedule, plan, sort.length);
    step.first_rank = pb_index_constant(schedule->indices, 0);
    step.rank_count = sort.length;
    return step;
}

pb_plan pb_sort_selection_step(pb_schedule *schedule, pb_plan *plan) {
    pb_plan step = split_off_step(schedule, plan, plan->rank_count);
    plan->first_rank = pb_index_constant(schedule->indices, 0);
    return step;
}

/* An element's rank in its row is at most its rank in a piece plus all that is outside the piece.
 * So this many of a piece are surely before the window. */
static pb_index surely_before(pb_index_pool *indices, const pb_sort *sort, pb_index piece) {
    pb_index zero = pb_index_constant(indices, 0);
    pb_index outside = pb_index_sub(indices, sort->length, piece);
    return pb_sort_drops_first(indices, sort)
               ? pb_index_max(indices, pb_index_sub(indices, sort->first, outside), zero)
               : zero;
}

static pb_index candidates(pb_index_pool *indices, const pb_sort *sort, pb_index piece) {
    pb_index end = pb_index_min(indices, pb_index_add(indices, sort->first, sort->count), piece);
    return pb_index_sub(indices, pb_sort_drops_last(indices, sort) ? end : piece,
                        surely_before(indices, sort, piece));
}

typedef pb_index measure(pb_index_pool *indices, const pb_sort *sort, pb_index piece);

static pb_index sum_over_pieces(pb_index_pool *indices, const pb_sort *sort, int64_t piece,
                                measure *of) {
    pb_index whole = pb_index_constant(indices, piece);
    pb_index count = pb_index_div(indices, sort->length, whole);
    return pb_index_add(indices, pb_index_mul(indices, count, of(indices, sort, whole)),
                        of(indices, sort, pb_index_mod(indices, sort->length, whole)));
}

pb_plan pb_sort_tournament_step(pb_schedule *schedule, pb_plan *plan, int64_t piece) {
    pb_index_pool *indices = schedule->indices;
    pb_sort sort = pb_sort_of(schedule, plan);
    pb_plan step =
        split_off_step(schedule, plan, sum_over_pieces(indices, &sort, piece, candidates));
    plan->first_rank =
        pb_index_sub(indices, sort.first, sum_over_pieces(indices, &sort, piece, surely_before));
    return step;
}

void pb_sort_store_keys(pb_selection *selection, pb_plan *plan) {
    pb_schedule *schedule = selection->schedule;
    pb_term_pool *terms = &schedule->terms;
    pb_term key = pb_sort_of(schedule, plan).key;
    pb_access access;
    if (pb_term_is_access(terms, key, &access) &&
        pb_runs_along(schedule->indices, access.offset, &plan->inner)) {
        return;
    }
    pb_plan map = {PB_PLAN_MAP, plan->label,
                   .rows = pb_axes_join(schedule->indices, &plan->rows, &plan->inner)};
    pb_store keys = store_densely(schedule, &map.rows, key);
    PB_PUSH(schedule->arena, map.stores, keys);
    pb_plan_normalize(terms, &map);
    pb_select(selection, &map);
    plan->operands[0].term =
        pb_term_cast(terms, load_stored(terms, keys), pb_term_type(terms, plan->operands[0].term));
}

pb_plan pb_sort_where(pb_schedule *schedule, const pb_plan *plan, pb_index condition) {
    pb_index_pool *indices = schedule->indices;
    pb_index holds =
        pb_index_max(indices, pb_index_plus(indices, condition, 1), pb_index_constant(indices, 0));
    holds = pb_index_min(indices, holds, pb_index_constant(indices, 1));
    pb_plan part = *plan;
    part.rows =
        fresh_axis(indices, plan, pb_index_mul(indices, pb_axes_size(indices, &plan->rows), holds));
    pb_tuple point =
        pb_unflatten(indices, pb_axes_position(indices, &part.rows), &plan->rows.extents);
    pb_plan_substitute(&schedule->terms, &part, plan->rows.variables.at, point.at, point.rank);
    return part;
}
