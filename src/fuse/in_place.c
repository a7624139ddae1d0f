/* A variable's next value is written to a temporary, and copied once all else has read the old one.
 * Where a map kernel writes it, nothing later reads the old one, and that kernel reads each element
 * only at the point that replaces it, this has the kernel write the variable itself. The
 * same goes for an input that an output updates. */
#include "fuse/fuse.h"

#include "base/integer.h"

typedef struct usage {
    int32_t last_action; /* that reads or writes the storage in a kernel */
    int32_t store_count;
} usage;

static usage *find_usages(pb_schedule *schedule, pb_action_vector actions) {
    usage *usages = PB_NEW(schedule->arena, usage, schedule->storages.count);
    for (int32_t i = 0; i < actions.count; i++) {
        const pb_plan *plan = actions.items[i].plan;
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
    pb_term_vector terms = pb_plan_terms(&schedule->terms, plan);
    PB_EACH (term, terms) {
        const pb_term_node *node = pb_term_at(&schedule->terms, *term);
        if (node->kind == PB_TERM_LOAD && node->number == storage && node->index != offset) {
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
    if (plan->kind != PB_PLAN_MAP || plan->line_buffers.count + plan->inner.extents.rank > 0) {
        return false;
    }
    pb_plan direct = *plan;
    direct.stores.items = pb_duplicate(schedule->arena, plan->stores.items,
                                       (size_t)plan->stores.count, sizeof(pb_store));
    direct.stores.capacity = direct.stores.count;
    PB_EACH (store, direct.stores) {
        if (store->storage == copy.from &&
            reads_only_there(schedule, plan, copy.to, store->offset)) {
            store->storage = copy.to;
            actions[next.last_action].plan = pb_plan_copy(schedule->arena, &direct);
            return true;
        }
    }
    return false;
}

/* The copies outside blocks are the last actions, so dropping one moves no launch and no block. */
pb_action_vector pb_update_in_place(pb_schedule *schedule, pb_action_vector actions) {
    const usage *usages = NULL;
    pb_action *result = PB_NEW(schedule->arena, pb_action, actions.count);
    int32_t count = 0;
    int64_t blocks_end = 0;
    PB_EACH (action, actions) {
        bool updates = action->kind == PB_STEP_COPY && count >= blocks_end;
        blocks_end = pb_larger(blocks_end, count + 1 + action->lengths[0] + action->lengths[1]);
        if (updates && !usages) {
            usages = find_usages(schedule, actions);
        }
        if (!updates || !redirect(schedule, usages, *action, result)) {
            result[count++] = *action;
        }
    }
    return (pb_action_vector){result, count, actions.count};
}
