/* A variable's next value is written to a temporary, and copied once all else has read the old one.
 * Where nothing later reads the old one, this has the kernel that computes it write the variable
 * itself: if it does not read that, or is a map that reads each element only at the point that
 * replaces it. The same goes for an input that an output updates, and for what a loop carries. */
#include "fuse/fuse.h"

typedef struct usage {
    int32_t last_action; /* that reads or writes the storage in a kernel */
    int32_t store_count;
} usage;

static usage *find_usages(pb_schedule *schedule, pb_action_vector actions) {
    usage *usages = PB_NEW(schedule->arena, usage, schedule->storages.count);
    for (int32_t i = 0; i < actions.count; i++) {
        const pb_plan *plan = actions.items[i].plan;
        if (actions.items[i].kind == PB_STEP_COPY) {
            usages[actions.items[i].to].store_count++;
        }
        /* The run may yet start again, and then needs what it started with. */
        for (pb_storage storage = 0;
             actions.items[i].kind == PB_STEP_READ && storage < schedule->storages.count;
             storage++) {
            if (schedule->storages.items[storage].region != PB_REGION_WORKSPACE) {
                usages[storage].last_action = i;
            }
        }
        if (!plan) {
            continue;
        }
        pb_term_vector terms = pb_plan_terms(&schedule->terms, plan);
        PB_EACH (term, terms) {
            const pb_term_node *node = pb_term_at(&schedule->terms, *term);
            if (node->kind == PB_TERM_LOAD) {
                usages[node->number].last_action = i;
            }
        }
        const pb_store_vector lists[] = {plan->stores, plan->row_stores};
        for (int32_t k = 0; k < PB_COUNT(lists); k++) {
            PB_EACH (store, lists[k]) {
                usages[store->storage] = (usage){i, usages[store->storage].store_count + 1};
            }
        }
        PB_EACH (storage, plan->storages) {
            usages[*storage].last_action = i;
        }
    }
    return usages;
}

static bool reads_only_there(pb_schedule *schedule, const pb_plan *plan, pb_storage storage,
                             pb_index offset) {
    bool is_pointwise =
        plan->kind == PB_PLAN_MAP && plan->line_buffers.count + plan->inner.extents.rank == 0;
    pb_term_vector terms = pb_plan_terms(&schedule->terms, plan);
    PB_EACH (term, terms) {
        const pb_term_node *node = pb_term_at(&schedule->terms, *term);
        if (node->kind == PB_TERM_LOAD && node->number == storage &&
            (!is_pointwise || node->index != offset)) {
            return false;
        }
    }
    return true;
}

/* If it may, has the action that writes a copy's source write its destination. */
static bool redirect(pb_schedule *schedule, const usage *usages, pb_action copy,
                     pb_action *actions) {
    usage next = usages[copy.from];
    if (next.store_count != 1 || usages[copy.to].store_count > 0 ||
        usages[copy.to].last_action > next.last_action) {
        return false;
    }
    const pb_plan *plan = actions[next.last_action].plan;
    pb_plan direct = *plan;
    pb_store_vector *lists[] = {&direct.stores, &direct.row_stores};
    for (int32_t i = 0; i < PB_COUNT(lists); i++) {
        lists[i]->items = pb_duplicate(schedule->arena, lists[i]->items, (size_t)lists[i]->count,
                                       sizeof(pb_store));
        lists[i]->capacity = lists[i]->count;
        PB_EACH (store, *lists[i]) {
            if (store->storage == copy.from &&
                reads_only_there(schedule, plan, copy.to, store->offset)) {
                store->storage = copy.to;
                actions[next.last_action].plan = pb_plan_copy(schedule->arena, &direct);
                return true;
            }
        }
    }
    return false;
}

/* Appends a block's actions to `result`, and gives how many are left. Its copies come last. The
 * graph limits the nesting. */
static int32_t update_block(pb_schedule *schedule, const pb_action *actions, int32_t count,
                            pb_action_vector *result) {
    int32_t first = result->count;
    const usage *usages = NULL;
    for (const pb_action *action = actions; action < actions + count;) {
        pb_action_vector block = {result->items + first, result->count - first};
        bool is_copy = action->kind == PB_STEP_COPY;
        if (is_copy && !usages) {
            usages = find_usages(schedule, block);
        }
        if (is_copy && redirect(schedule, usages, *action, block.items)) {
            action++;
            continue;
        }
        pb_action *kept = &result->items[result->count++];
        *kept = *action++;
        for (int32_t i = 0; i < PB_COUNT(kept->lengths); i++) {
            int32_t length = kept->lengths[i];
            kept->lengths[i] = update_block(schedule, action, length, result);
            action += length;
        }
    }
    return result->count - first;
}

pb_action_vector pb_update_in_place(pb_schedule *schedule, pb_action_vector actions) {
    if (actions.count == 0) { /* it then has no items to point into */
        return actions;
    }
    pb_action_vector result = {PB_NEW(schedule->arena, pb_action, actions.count), 0, actions.count};
    update_block(schedule, actions.items, actions.count, &result);
    return result;
}
