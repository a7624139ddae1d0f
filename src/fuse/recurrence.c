/* A loop whose body is one small product needs no launch for each step if its rows are independent:
 * a few processors keep the weights, and take one row through all the steps. That is so when each
 * point loads, of all that the body stores, only what the same point stored an iteration earlier;
 * and the product's operand is such a value of its row's other columns. */
#include "fuse/fuse.h"

enum {
    FEWEST_STEPS = 4 /* that repay loading the weights into few processors */
};

typedef struct forwarder {
    pb_term_pool *terms;
    pb_index_pool *indices;
    pb_index counter;
    pb_plan plan;
    pb_recurrence carried;
} forwarder;

static bool has_square_weights(pb_index_pool *indices, const pb_plan *plan) {
    bool is_product = plan->kind == PB_PLAN_GATES || plan->kind == PB_PLAN_CONTRACT;
    bool is_plain = is_product && plan->accumulator == PB_F32 && plan->columns.extents.rank == 1 &&
                    pb_tuple_equal(&plan->columns.extents, &plan->inner.extents) &&
                    pb_shape_is_static(indices, &plan->inner.extents);
    for (int32_t i = 0; i < 2; i++) {
        is_plain &= !plan->operands[i].format && !plan->operands[i].dequantization.format;
    }
    return is_plain;
}

/* The store that gives a load its element an iteration earlier; else NULL. */
static const pb_store *store_before(const forwarder *state, const pb_term_node *load) {
    pb_index following = pb_index_plus(state->indices, state->counter, 1);
    pb_index offset =
        pb_index_substitute(state->indices, load->index, &state->counter, &following, 1);
    const pb_store *found = NULL;
    int32_t count = 0;
    PB_EACH (store, state->plan.stores) {
        if (store->storage == load->number) {
            found = store;
            count++;
        }
    }
    return count == 1 && found->offset == offset && found->guard.count == 0 ? found : NULL;
}

static bool is_stored(const pb_plan *plan, const pb_term_node *node) {
    bool found = false;
    PB_EACH (store, plan->stores) {
        found |= node->kind == PB_TERM_LOAD && store->storage == node->number;
    }
    return found;
}

/* Makes a carried value of each load of what the plan stores. False if one cannot be. */
static bool forward_carried(forwarder *state) {
    pb_term_pool *terms = state->terms;
    pb_plan *plan = &state->plan;
    pb_recurrence *carried = &state->carried;
    pb_substitution forwarded = {terms};
    pb_term_vector all = pb_plan_terms(terms, plan);
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(terms, *term);
        if (!is_stored(plan, node)) {
            continue;
        }
        const pb_store *store = store_before(state, node);
        if (!store || carried->count == PB_MOST_CARRIED || pb_type_widened(node->type) != PB_F32) {
            return false;
        }
        pb_term given = pb_term_given(terms, PB_F32, PB_MOST_GATES + carried->count);
        pb_substitute_whole(&forwarded, *term, pb_term_cast(terms, given, node->type));
        pb_index first = pb_index_constant(state->indices, 0);
        carried->initial[carried->count] = pb_term_cast(
            terms, pb_term_substitute(terms, *term, &state->counter, &first, 1), PB_F32);
        carried->next[carried->count++] = pb_term_cast(terms, store->value, PB_F32);
    }
    for (int32_t i = 0; i < carried->count; i++) {
        carried->next[i] = pb_substitute_term(&forwarded, carried->next[i]);
    }
    plan->stores = pb_substitute_stores(&forwarded, plan->stores);
    plan->operands[0].term = pb_substitute_term(&forwarded, plan->operands[0].term);
    return pb_substitute_term(&forwarded, plan->operands[1].term) == plan->operands[1].term;
}

/* Whether the weights are the same in every step, and the other operand needs only carried values.
 */
static bool has_recurrent_operands(const forwarder *state) {
    pb_term_vector all = pb_term_closure(state->terms, &state->plan.operands[0].term, 1);
    bool is_carried = true;
    PB_EACH (term, all) {
        pb_term_kind kind = pb_term_at(state->terms, *term)->kind;
        is_carried &= kind == PB_TERM_GIVEN || kind == PB_TERM_OP || kind == PB_TERM_CONSTANT;
    }
    return is_carried && !pb_term_uses(state->terms, state->plan.operands[1].term, state->counter);
}

/* 1 where `margin` is not negative, and else 0. */
static pb_index truth_of(pb_index_pool *indices, pb_index margin) {
    pb_index above =
        pb_index_max(indices, pb_index_plus(indices, margin, 1), pb_index_constant(indices, 0));
    return pb_index_min(indices, above, pb_index_constant(indices, 1));
}

/* 1 at the sizes that suit a recurrence, and else 0. */
static pb_index when_suited(const pb_schedule *schedule, const pb_plan *plan, pb_index trips) {
    pb_index_pool *indices = schedule->indices;
    const pb_target *target = schedule->target;
    int64_t most = target->most_recurrent_rows(
        target, pb_term_type(&schedule->terms, plan->operands[1].term),
        pb_axes_typical(indices, &plan->depth), pb_axes_typical(indices, &plan->columns));
    if (most == 0) {
        return pb_index_constant(indices, 0);
    }
    pb_axes rows = pb_axes_join(indices, &plan->batch, &plan->rows);
    pb_index spare =
        pb_index_sub(indices, pb_index_constant(indices, most), pb_axes_size(indices, &rows));
    return pb_index_mul(indices, truth_of(indices, spare),
                        truth_of(indices, pb_index_plus(indices, trips, -FEWEST_STEPS)));
}

pb_fused_repeat pb_fuse_recurrence(pb_schedule *schedule, const pb_action *repeat,
                                   const pb_plan *body) {
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    const pb_fused_repeat unfused = {NULL, repeat->value};
    if (!schedule->target->most_recurrent_rows || !has_square_weights(indices, body)) {
        return unfused;
    }
    pb_index suited = when_suited(schedule, body, repeat->value);
    forwarder state = {terms, indices, repeat->symbol, *body};
    pb_plan *plan = &state.plan;
    plan->operands[0].term = pb_term_substitute(
        terms, body->operands[0].term, body->inner.variables.at, body->columns.variables.at, 1);
    pb_axes rows = pb_axes_join(indices, &body->batch, &body->rows);
    if (pb_index_equals(indices, suited, 0) ||
        pb_index_uses(indices, pb_axes_size(indices, &rows), repeat->symbol) ||
        !forward_carried(&state) || !has_recurrent_operands(&state)) {
        return unfused;
    }

    pb_recurrence *carried = &state.carried;
    carried->steps = pb_plan_fresh_axes(indices, body, &(pb_tuple){1, {repeat->value}}, 0);
    carried->runs = suited;
    pb_substitution stepped = {terms, &repeat->symbol, carried->steps.variables.at, 1};
    plan->stores = pb_substitute_stores(&stepped, plan->stores);
    for (int32_t i = 0; i < carried->count; i++) {
        carried->next[i] = pb_substitute_term(&stepped, carried->next[i]);
    }
    plan->kind = PB_PLAN_RECURRENCE;
    plan->recurrence = pb_duplicate(schedule->arena, carried, 1, sizeof *carried);
    pb_index taken = pb_index_mul(indices, repeat->value, suited);
    return (pb_fused_repeat){pb_plan_copy(schedule->arena, plan),
                             pb_index_sub(indices, repeat->value, taken)};
}
