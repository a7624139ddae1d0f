/* Joins finished plans that no epilogue could. Gates come first, so that the norm before a gated
 * layer's two products has one reader, whose prologue it can be. */
#include "fuse/neighbours.h"

#include "fuse/fuse.h"

enum {
    MOST_PROLOGUE_ROWS = 4 /* with more, no kernel gains by computing them again for each tile */
};

typedef struct joiner {
    pb_schedule *schedule;
    const pb_materialization *stored;
    pb_group_vector order; /* without the groups that others have absorbed */
    const pb_plan **plans;
} joiner;

int32_t pb_count_loads(pb_term_pool *terms, const pb_plan *plan, pb_storage storage) {
    pb_term_vector all = pb_plan_terms(terms, plan);
    int32_t count = 0;
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(terms, *term);
        count += node->kind == PB_TERM_LOAD && node->number == storage;
    }
    return count;
}

bool pb_is_narrow_layer(const pb_schedule *schedule, const pb_plan *plan) {
    const pb_operand *weights = &plan->operands[1];
    if ((plan->kind != PB_PLAN_CONTRACT && plan->kind != PB_PLAN_GATES) || weights->format) {
        return false;
    }
    pb_type type = pb_term_type(&schedule->terms, weights->term);
    return (type == PB_F16 || type == PB_BF16) && plan->batch.extents.rank == 0 &&
           (weights->constant != PB_NONE || weights->dequantization.format);
}

/* ---- Prologues ---- */

static bool is_row_major(pb_index_pool *indices, const pb_plan *plan, pb_index offset) {
    pb_axes all = pb_axes_join(indices, &plan->rows, &plan->inner);
    return offset == pb_axes_position(indices, &all);
}

static const pb_plan *join_as_prologue(pb_neighbours pair) {
    pb_index_pool *indices = pair.schedule->indices;
    pb_term_pool *terms = &pair.schedule->terms;
    const pb_plan *first = pair.first;
    const pb_plan *product = pair.second;
    pb_access left;
    if (first->kind != PB_PLAN_REDUCE || first->stores.count != 1 || first->row_stores.count > 0 ||
        !pb_is_narrow_layer(pair.schedule, product) ||
        !pb_term_is_access(terms, product->operands[0].term, &left)) {
        return NULL;
    }
    const pb_store *store = first->stores.items;
    pb_index rows = pb_axes_size(indices, &product->rows);
    bool joins = pb_index_at(indices, rows)->low <= MOST_PROLOGUE_ROWS &&
                 rows == pb_axes_size(indices, &first->rows) &&
                 pb_shape_is_static(indices, &first->inner.extents) &&
                 pb_axes_size(indices, &first->inner) == pb_axes_size(indices, &product->inner) &&
                 left.storage == store->storage && left.guard.count + store->guard.count == 0 &&
                 is_row_major(indices, first, store->offset) &&
                 is_row_major(indices, product, left.offset) &&
                 pb_count_loads(terms, product, left.storage) == 1;

    /* One tile may be stored while another's prologue still loads. */
    PB_EACH (result, product->stores) {
        joins = joins && pb_count_loads(terms, first, result->storage) == 0;
    }
    if (!joins) {
        return NULL;
    }
    pb_plan *joined = pb_plan_copy(pair.schedule->arena, product);
    joined->prologue = first;
    return joined;
}

/* ---- Finding pairs ---- */

/* By storage: how many plans load or take it. */
static const int32_t *count_readers(const joiner *state) {
    pb_schedule *schedule = state->schedule;
    int32_t *counts = PB_NEW(schedule->arena, int32_t, schedule->storages.count);
    const pb_plan **latest = PB_NEW(schedule->arena, const pb_plan *, schedule->storages.count);
    PB_EACH (group, state->order) {
        const pb_plan *plan = state->plans[(*group)->number];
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
static bool is_own_temporary(const joiner *state, const pb_group *group, pb_storage storage) {
    PB_EACH (write, state->stored->writes.items[group->number]) {
        if (write->storage == storage) {
            return state->stored->homes[write->value].storage == storage &&
                   state->schedule->storages.items[storage].region == PB_REGION_WORKSPACE;
        }
    }
    return false;
}

static bool only_feeds(const joiner *state, const int32_t *readers, const pb_group *first,
                       const pb_group *second) {
    const pb_plan *plan = state->plans[first->number];
    const pb_plan *next = state->plans[second->number];
    if (!plan || !next || first->block != second->block) {
        return false;
    }
    PB_EACH (store, plan->stores) {
        if (readers[store->storage] != 1 || !is_own_temporary(state, first, store->storage) ||
            pb_count_loads(&state->schedule->terms, next, store->storage) == 0) {
            return false;
        }
    }
    return true;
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

static void join_pairs(joiner *state, const pb_plan *(*join)(pb_neighbours pair)) {
    const bool *is_repeated = find_repeated_blocks(state->schedule->graph, state->order);
    const int32_t *readers = count_readers(state);
    pb_group_vector left = {0};
    for (int32_t i = 0; i < state->order.count; i++) {
        const pb_group *first = state->order.items[i];
        const pb_group *second = i + 1 < state->order.count ? state->order.items[i + 1] : NULL;
        const pb_plan *joined =
            second && only_feeds(state, readers, first, second)
                ? join((pb_neighbours){state->schedule, state->plans[first->number],
                                       state->plans[second->number], is_repeated[first->block]})
                : NULL;
        if (joined) {
            state->plans[first->number] = NULL;
            state->plans[second->number] = joined;
        } else {
            PB_PUSH(state->schedule->arena, left, first);
        }
    }
    state->order = left;
}

const pb_plan *const *pb_join_neighbours(pb_schedule *schedule, const pb_materialization *stored,
                                         pb_group_vector order, const pb_plan *const *plans) {
    if (!schedule->target->joins_neighbours) {
        return plans;
    }
    joiner state = {schedule, stored, order,
                    pb_duplicate(schedule->arena, plans, (size_t)stored->groups.count,
                                 sizeof(const pb_plan *))};
    join_pairs(&state, pb_join_as_gates);
    join_pairs(&state, join_as_prologue);
    return state.plans;
}
