/* A recurrent cell, or a gated layer such as SwiGLU, multiplies one value by the weights of several
 * gates, and combines their results. No epilogue can do that, since it sees one column at a time.
 * So this looks at two finished plans: a contraction for all the gates and then a map, or a
 * contraction for each of two. It matches each address that the second loads with one that the
 * first stores. */
#include "fuse/neighbours.h"

#include "passes/quantized_matrix.h"

/* A contraction of up to this many multiply-adds, for each instruction that a launch costs, gains
 * more from saving one than it loses by storing single elements. */
static const double most_products_in_a_launch = 2.5;

enum {
    STORED_RUN = 8 /* of a gated layer's units, which lose nothing to single stores */
};

typedef struct matcher {
    pb_schedule *schedule;
    pb_term_pool *terms;
    pb_index_pool *indices;
    const pb_plan *product; /* the first plan */
    int64_t gate_count;
    pb_plan fused; /* with the stores of the second plan, at the fused plan's own points */
} matcher;

/* Gives the fused plan its axes. */
static void span(matcher *state, int64_t gates, int64_t units) {
    pb_tuple extents = pb_tuple_of_constants(state->indices, (int64_t[]){gates, units}, 2);
    pb_axes own = pb_plan_fresh_axes(state->indices, state->product, &extents, 0);
    state->gate_count = gates;
    state->fused = *state->product;
    state->fused.kind = PB_PLAN_GATES;
    state->fused.depth = pb_axes_slice(&own, 0, 1);
    state->fused.columns = pb_axes_slice(&own, 1, 1);
}

/* Moves a contraction to the column of one gate at the fused plan's own point. The gate's sum is
 * then given value `given`. */
static pb_substitution at_gate(const matcher *state, const pb_plan *product, pb_index gate,
                               int32_t given) {
    const pb_axes *units = &state->fused.columns;
    pb_index column =
        pb_index_add(state->indices, pb_index_mul(state->indices, gate, units->extents.at[0]),
                     units->variables.at[0]);
    pb_tuple *point = PB_NEW(state->schedule->arena, pb_tuple, 1);
    *point = pb_unflatten(state->indices, column, &product->columns.extents);
    pb_substitution moved = {state->terms, product->columns.variables.at, point->at, point->rank};
    pb_substitute_whole(&moved, pb_term_given(state->terms, product->accumulator, 0),
                        pb_term_given(state->terms, product->accumulator, given));
    return moved;
}

/* Replaces the loads of what the first plan stores, for its `gates`, by the values that it would
 * store. False if any is left, since it is at another point. */
static bool forward_stores(matcher *state, int64_t gates) {
    pb_term_pool *terms = state->terms;
    const pb_plan *product = state->product;
    pb_substitution forwarded = {terms};
    for (int32_t gate = 0; gate < gates; gate++) {
        pb_substitution of_gate =
            at_gate(state, product, pb_index_constant(state->indices, gate), gate);
        pb_store_vector stores = pb_substitute_stores(&of_gate, product->stores);
        PB_EACH (store, stores) {
            pb_type type = pb_term_type(terms, store->value);
            pb_substitute_whole(
                &forwarded, pb_term_load(terms, type, store->storage, store->offset), store->value);
        }
    }
    state->fused.stores = pb_substitute_stores(&forwarded, state->fused.stores);

    bool is_whole = pb_plan_terms(terms, &state->fused).count <= PB_MOST_FUSED_TERMS;
    PB_EACH (store, product->stores) {
        is_whole &= pb_count_loads(terms, &state->fused, store->storage) == 0;
    }
    return is_whole;
}

/* ---- A contraction and a map ---- */

/* How many gates there are, if the map has a point for each unit of two or more; else 0. */
static int64_t count_gates(const matcher *state, const pb_plan *map, int64_t columns) {
    pb_index_pool *indices = state->indices;
    pb_axes rows = pb_axes_join(indices, &state->product->batch, &state->product->rows);
    pb_index points = pb_index_times(indices, pb_axes_size(indices, &rows), columns);
    for (int64_t gates = 2; gates <= PB_MOST_GATES && gates < columns; gates++) {
        if (columns % gates == 0 &&
            pb_index_times(indices, pb_axes_size(indices, &map->rows), gates) == points) {
            return gates;
        }
    }
    return 0;
}

static bool join_map(matcher *state, const pb_plan *map, int64_t columns) {
    pb_index_pool *indices = state->indices;
    const pb_plan *product = state->product;
    int64_t gates = count_gates(state, map, columns);
    if (gates == 0) {
        return false;
    }
    span(state, gates, columns / gates);
    pb_substitution any_gate = at_gate(state, product, state->fused.depth.variables.at[0], 0);
    state->fused.operands[1].term = pb_substitute_term(&any_gate, product->operands[1].term);

    pb_axes all = pb_axes_join(indices, &product->batch, &product->rows);
    all = pb_axes_join(indices, &all, &state->fused.columns);
    pb_tuple point = pb_unflatten(indices, pb_axes_position(indices, &all), &map->rows.extents);
    pb_substitution moved = {state->terms, map->rows.variables.at, point.at, point.rank};
    state->fused.stores = pb_substitute_stores(&moved, map->stores);
    return forward_stores(state, gates);
}

/* ---- Two contractions ---- */

static bool have_equal_axes(const pb_axes *a, const pb_axes *b) {
    return pb_tuple_equal(&a->variables, &b->variables);
}

/* A weights node as [depth, columns]. */
static pb_value as_matrix(const matcher *state, pb_value weights) {
    pb_tuple shape = {2,
                      {pb_axes_size(state->indices, &state->product->inner),
                       pb_axes_size(state->indices, &state->product->columns)}};
    return pb_node_reshape(state->schedule->graph, weights, &shape);
}

static void join_weights(matcher *state, const pb_operand *second) {
    pb_graph *graph = state->schedule->graph;
    pb_operand *first = &state->fused.operands[1];
    graph->origin = state->product->label;
    if (first->constant == PB_NONE) {
        first->dequantization =
            *pb_join_quantized(graph, &first->dequantization, &second->dequantization);
        return;
    }
    pb_value both[] = {as_matrix(state, first->constant), as_matrix(state, second->constant)};
    first->constant = pb_node_concat(graph, both, PB_COUNT(both), 1);
}

static bool are_stored_alike(const pb_graph *graph, const pb_operand *a, const pb_operand *b) {
    if (a->constant != PB_NONE && b->constant != PB_NONE) {
        return pb_node_at(graph, a->constant)->type == pb_node_at(graph, b->constant)->type;
    }
    return a->dequantization.format && b->dequantization.format &&
           pb_are_quantized_alike(&a->dequantization, &b->dequantization);
}

static bool join_product(matcher *state, const pb_plan *second, int64_t columns) {
    pb_index_pool *indices = state->indices;
    const pb_plan *first = state->product;
    if (columns < 2 || first->operands[0].term != second->operands[0].term ||
        !have_equal_axes(&first->rows, &second->rows) ||
        !have_equal_axes(&first->inner, &second->inner) ||
        !pb_index_equals(indices, pb_axes_size(indices, &second->columns), columns) ||
        !are_stored_alike(state->schedule->graph, &first->operands[1], &second->operands[1])) {
        return false;
    }
    span(state, 2, columns);
    pb_index zero = pb_index_constant(indices, 0);
    pb_substitution moved[] = {at_gate(state, first, zero, 0), at_gate(state, second, zero, 1)};
    pb_guard is_second = pb_guard_require(
        indices, (pb_guard){0}, pb_index_plus(indices, state->fused.depth.variables.at[0], -1));
    state->fused.operands[1].term = pb_term_guard(
        state->terms, is_second, pb_substitute_term(&moved[1], second->operands[1].term),
        pb_substitute_term(&moved[0], first->operands[1].term));
    state->fused.stores = pb_substitute_stores(&moved[1], second->stores);
    if (!forward_stores(state, 1)) {
        return false;
    }
    join_weights(state, &second->operands[1]);
    return true;
}

/* ---- Where it pays ---- */

static bool is_small_plain_product(pb_schedule *schedule, const pb_plan *plan) {
    double products =
        (double)pb_index_typical(schedule->indices, pb_plan_operations(schedule, plan)) / 2;
    bool is_plain = pb_type_is(plan->accumulator, PB_FLOAT) && plan->columns.extents.rank == 1;
    for (int32_t i = 0; i < 2; i++) {
        is_plain &= !plan->operands[i].format && !plan->operands[i].dequantization.format;
    }
    return is_plain && products <= most_products_in_a_launch * schedule->target->launch_cost;
}

static bool stores_runs(const matcher *state) {
    const pb_axes *units = &state->fused.columns;
    return state->gate_count == 2 &&
           pb_axes_lanes(state->indices, units, STORED_RUN) == STORED_RUN &&
           pb_runs_along(state->indices, state->fused.stores.items[0].offset, units);
}

const pb_plan *pb_join_as_gates(pb_neighbours pair) {
    pb_schedule *schedule = pair.schedule;
    int64_t columns;
    if (pair.first->kind != PB_PLAN_CONTRACT ||
        !pb_index_is_constant(schedule->indices,
                              pb_axes_size(schedule->indices, &pair.first->columns), &columns)) {
        return NULL;
    }
    bool is_cell = pair.is_repeated && is_small_plain_product(schedule, pair.first);
    bool is_layer = pb_is_narrow_layer(schedule, pair.first);
    matcher state = {schedule, &schedule->terms, schedule->indices, pair.first};
    bool joins = pair.second->kind == PB_PLAN_MAP
                     ? (is_cell || is_layer) && join_map(&state, pair.second, columns)
                     : is_layer && pair.second->kind == PB_PLAN_CONTRACT &&
                           pb_is_narrow_layer(schedule, pair.second) &&
                           join_product(&state, pair.second, columns);
    return joins && (is_cell || stores_runs(&state)) ? pb_plan_copy(schedule->arena, &state.fused)
                                                     : NULL;
}
