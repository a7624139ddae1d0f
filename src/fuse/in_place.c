/* A variable's next value is written to a temporary, and copied once all else has read the old one.
 * Where a map kernel writes it, nothing later reads the old one, and that kernel reads each element
 * only at the point that replaces it, this has the kernel write the variable itself. */
#include "fuse/fusion.h"

typedef struct usage {
    int32_t last_action; /* that reads or writes the storage in a kernel */
    int32_t store_count;
} usage;

static usage *find_usages(pb_schedule *schedule) {
    usage *usages = PB_NEW(schedule->arena, usage, schedule->storages.count);
    for (int32_t i = 0; i < schedule->actions.count; i++) {
        const pb_plan *plan = schedule->actions.items[i].plan;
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

static bool redirect(pb_schedule *schedule, const usage *usages, pb_action copy) {
    usage next = usages[copy.from];
    const pb_plan *plan = schedule->actions.items[next.last_action].plan;
    if (next.store_count != 1 || usages[copy.to].store_count > 0 ||
        usages[copy.to].last_action > next.last_action || plan->skeleton != PB_SKELETON_MAP ||
        plan->line_buffers.count + plan->inner.extents.rank > 0) {
        return false;
    }
    PB_EACH (store, plan->stores) {
        if (store->storage == copy.from &&
            reads_only_there(schedule, plan, copy.to, store->offset)) {
            store->storage = copy.to;
            return true;
        }
    }
    return false;
}

/* These copies are the last actions, so removing one moves no block's. */
void pb_update_in_place(pb_schedule *schedule) {
    const usage *usages = NULL;
    int32_t kept = 0;
    PB_EACH (action, schedule->actions) {
        bool updates = action->kind == PB_STEP_COPY &&
                       schedule->storages.items[action->to].region == PB_REGION_VARIABLE;
        usages = usages || !updates ? usages : find_usages(schedule);
        if (!updates || !redirect(schedule, usages, *action)) {
            schedule->actions.items[kept++] = *action;
        }
    }
    schedule->actions.count = kept;
}
