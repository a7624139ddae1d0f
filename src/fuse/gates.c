/* A recurrent cell multiplies its state by one matrix, cuts the result into gates, and combines
 * those. No epilogue can do that, since it sees one column at a time. So this looks at the two
 * finished plans, a contraction and then a map, and matches each address that the map loads with
 * one that the contraction stores. */
#include "fuse/fuse.h"

/* A contraction of up to this many multiply-adds, for each instruction that a launch costs, gains
 * more from saving one than it loses by storing single elements. */
static const double most_products_in_a_launch = 2.5;

typedef struct matcher {
    pb_schedule *schedule;
    pb_term_pool *terms;
    pb_index_pool *indices;
    const pb_plan *product;
    int64_t gate_count;
    pb_plan fused; /* with the stores of the map, at the fused plan's own points */
} matcher;

/* By storage: how many plans load or take it. */
static const int32_t *count_readers(pb_schedule *schedule, pb_group_vector order,
                                    const pb_plan *const *plans) {
    int32_t *counts = PB_NEW(schedule->arena, int32_t, schedule->storages.count);
    const pb_plan **latest = PB_NEW(schedule->arena, const pb_plan *, schedule->storages.count);
    PB_EACH (group, order) {
        const pb_plan *plan = plans[(*group)->number];
        if (!plan) {
            continue;
        }
        pb_term_vector terms = pb_plan_terms(&schedule->terms, plan);
        PB_EACH (term, terms) {
            const pb_term_node *node = pb_term_at(&schedule->terms, *term);
            if (node->kind == PB_TERM_LOAD && latest[node->number] != plan) {
                latest[node->number] = plan;
                counts[node->number]++;
            }
        }
        PB_EACH (storage, plan->storages) {
            counts[*storage]++;
        }
    }
    return counts;
}

/* Whether the storage only holds a value of the group, and so no step of control or copy reads it.
 */
static bool is_own_temporary(const pb_schedule *schedule, const pb_materialization *stored,
                             const pb_group *group, pb_storage storage) {
    PB_EACH (write, stored->writes.items[group->number]) {
        if (write->storage == storage) {
            return stored->homes[write->value].storage == storage &&
                   schedule->storages.items[storage].region == PB_REGION_WORKSPACE;
        }
    }
    return false;
}

static bool is_small_plain_product(pb_schedule *schedule, const pb_plan *plan) {
    double products =
        (double)pb_index_typical(schedule->indices, pb_plan_operations(schedule, plan)) / 2;
    bool is_plain = pb_type_is(plan->accumulator, PB_FLOAT) && plan->columns.extents.rank == 1;
    for (int32_t i = 0; i < 2; i++) {
        is_plain &= !plan->operands[i].format && !plan->operands[i].dequantization.format;
    }
    return is_plain && products <= most_products_in_a_launch * schedule->target->launch_cost;
}

/* The contraction's column for one gate at the fused plan's own point. */
static pb_index column_of(const matcher *state, pb_index gate) {
    const pb_axes *units = &state->fused.columns;
    return pb_index_add(state->indices, pb_index_mul(state->indices, gate, units->extents.at[0]),
                        units->variables.at[0]);
}

/* Gives the fused plan its axes, if the map has a point for each unit of two or more gates. */
static bool span(matcher *state, const pb_plan *map) {
    pb_index_pool *indices = state->indices;
    const pb_plan *product = state->product;
    pb_axes rows = pb_axes_join(indices, &product->batch, &product->rows);
    pb_index points =
        pb_index_mul(indices, pb_axes_size(indices, &rows), product->columns.extents.at[0]);
    int64_t gates = 2;
    while (gates <= PB_MOST_GATES &&
           pb_index_times(indices, pb_axes_size(indices, &map->rows), gates) != points) {
        gates++;
    }
    int64_t columns = 0;
    if (gates > PB_MOST_GATES ||
        !pb_index_is_constant(indices, product->columns.extents.at[0], &columns) ||
        columns % gates != 0 || columns == gates) {
        return false;
    }
    pb_tuple extents = pb_tuple_of_constants(indices, (int64_t[]){gates, columns / gates}, 2);
    pb_axes own = pb_plan_fresh_axes(indices, product, &extents, 0);
    state->gate_count = gates;
    state->fused = *product;
    state->fused.kind = PB_PLAN_GATES;
    state->fused.depth = pb_axes_slice(&own, 0, 1);
    state->fused.columns = pb_axes_slice(&own, 1, 1);

    pb_index column = column_of(state, state->fused.depth.variables.at[0]);
    state->fused.operands[1].term = pb_term_substitute(state->terms, product->operands[1].term,
                                                       product->columns.variables.at, &column, 1);
    pb_axes all = pb_axes_join(indices, &rows, &state->fused.columns);
    pb_tuple point = pb_unflatten(indices, pb_axes_position(indices, &all), &map->rows.extents);
    pb_substitution moved = {state->terms, map->rows.variables.at, point.at, point.rank};
    state->fused.stores = pb_substitute_stores(&moved, map->stores);
    return true;
}

/* Replaces the loads of what the contraction stores by the values that it would store. False if any
 * is left, since it is at another point. */
static bool forward_stores(matcher *state) {
    pb_term_pool *terms = state->terms;
    const pb_plan *product = state->product;
    pb_substitution forwarded = {terms};
    for (int32_t gate = 0; gate < state->gate_count; gate++) {
        pb_index column = column_of(state, pb_index_constant(state->indices, gate));
        pb_substitution of_gate = {terms, product->columns.variables.at, &column, 1};
        pb_substitute_whole(&of_gate, pb_term_given(terms, product->accumulator, 0),
                            pb_term_given(terms, product->accumulator, gate));
        pb_store_vector stores = pb_substitute_stores(&of_gate, product->stores);
        PB_EACH (store, stores) {
            pb_type type = pb_term_type(terms, store->value);
            pb_substitute_whole(
                &forwarded, pb_term_load(terms, type, store->storage, store->offset), store->value);
        }
    }
    state->fused.stores = pb_substitute_stores(&forwarded, state->fused.stores);

    pb_term_vector left = pb_plan_terms(terms, &state->fused);
    bool is_whole = left.count <= PB_MOST_FUSED_TERMS;
    PB_EACH (term, left) {
        const pb_term_node *node = pb_term_at(terms, *term);
        PB_EACH (store, product->stores) {
            is_whole &= node->kind != PB_TERM_LOAD || node->number != store->storage;
        }
    }
    return is_whole;
}

static bool loads_from(pb_term_pool *terms, const pb_plan *plan, pb_storage storage) {
    pb_term_vector all = pb_plan_terms(terms, plan);
    bool found = false;
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(terms, *term);
        found |= node->kind == PB_TERM_LOAD && node->number == storage;
    }
    return found;
}

/* By block: whether it is a loop's body, or lies in one. */
static const bool *find_repeated_blocks(const pb_graph *graph, pb_group_vector order) {
    bool *is_repeated = PB_NEW(graph->arena, bool, graph->block_parents.count);
    PB_EACH (group, order) {
        const pb_node *node = pb_node_at(graph, (*group)->root);
        for (int32_t i = 0; i < PB_COUNT(node->blocks) && node->blocks[i] != 0; i++) {
            is_repeated[node->blocks[i]] = node->kind == PB_NODE_LOOP || is_repeated[node->block];
        }
    }
    return is_repeated;
}

const pb_plan *const *pb_fuse_gates(pb_schedule *schedule, const pb_materialization *stored,
                                    pb_group_vector order, const pb_plan *const *plans) {
    if (!schedule->target->fuses_gates || schedule->graph->block_parents.count <= 1) {
        return plans;
    }
    const pb_plan **fused =
        pb_duplicate(schedule->arena, plans, (size_t)stored->groups.count, sizeof(const pb_plan *));
    const bool *is_repeated = find_repeated_blocks(schedule->graph, order);
    const int32_t *readers = count_readers(schedule, order, plans);
    for (int32_t i = 0; i + 1 < order.count; i++) {
        const pb_group *first = order.items[i];
        const pb_group *second = order.items[i + 1];
        const pb_plan *product = plans[first->number];
        const pb_plan *map = plans[second->number];
        bool may_fuse = is_repeated[first->block] && first->block == second->block &&
                        first->kind == PB_GROUP_CONTRACT && second->kind == PB_GROUP_MAP &&
                        product && map && is_small_plain_product(schedule, product);
        for (int32_t k = 0; may_fuse && k < product->stores.count; k++) {
            pb_storage storage = product->stores.items[k].storage;
            may_fuse = is_own_temporary(schedule, stored, first, storage) &&
                       readers[storage] == 1 && loads_from(&schedule->terms, map, storage);
        }
        matcher state = {schedule, &schedule->terms, schedule->indices, product};
        if (may_fuse && span(&state, map) && forward_stores(&state)) {
            fused[first->number] = pb_plan_copy(schedule->arena, &state.fused);
            fused[second->number] = NULL;
        }
    }
    return fused;
}
