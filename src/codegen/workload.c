/* A plan's time is estimated from its operations and its bytes alone. What is nested in a block is
 * left out of it, since how often that runs may not be known. */
#include "codegen/workload.h"

/* That a core does while it moves a byte from an outer cache. */
static const double operations_per_byte = 4;

typedef struct plan_class {
    pb_index operations, bytes;
    int32_t count;
} plan_class;

struct pb_plan_classes {
    PB_VECTOR(plan_class) all;
};

static int32_t classify(pb_schedule *schedule, struct pb_plan_classes *block, const pb_plan *plan) {
    plan_class own = {pb_plan_operations(schedule, plan), pb_plan_bytes(schedule, plan), 1};
    PB_EACH (known, block->all) {
        if (known->operations == own.operations && known->bytes == own.bytes) {
            known->count++;
            return (int32_t)(known - block->all.items);
        }
    }
    PB_PUSH(schedule->arena, block->all, own);
    return block->all.count - 1;
}

/* The graph limits the nesting. */
static void find_in_block(pb_schedule *schedule, int32_t first, int32_t end, pb_workload *found) {
    struct pb_plan_classes *block = PB_NEW(schedule->arena, struct pb_plan_classes, 1);
    for (int32_t i = first; i < end;) {
        const pb_action *action = &schedule->actions.items[i];
        if (action->kind == PB_STEP_LAUNCH) {
            found[i] = (pb_workload){block, classify(schedule, block, action->plan)};
        }
        i++;
        for (int32_t k = 0; k < PB_COUNT(action->lengths); i += action->lengths[k++]) {
            if (action->lengths[k] > 0) {
                find_in_block(schedule, i, i + action->lengths[k], found);
            }
        }
    }
}

const pb_workload *pb_find_workloads(pb_schedule *schedule) {
    pb_workload *found = PB_NEW(schedule->arena, pb_workload, schedule->actions.count);
    if (schedule->indices->symbols.count > 0) {
        find_in_block(schedule, 0, schedule->actions.count, found);
    }
    return found;
}

static double cost_of(const pb_index_pool *indices, const plan_class *plans) {
    return plans->count * ((double)pb_index_typical(indices, plans->operations) +
                           (double)pb_index_typical(indices, plans->bytes) * operations_per_byte);
}

double pb_workload_share(const pb_index_pool *indices, pb_workload workload) {
    double total = 0;
    PB_EACH (plans, workload.block->all) {
        total += cost_of(indices, plans);
    }
    return total > 0 ? cost_of(indices, &workload.block->all.items[workload.class]) / total : 1;
}
