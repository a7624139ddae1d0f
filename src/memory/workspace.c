/* Packs temporaries into the workspace: largest first, each into the lowest gap among those that
 * are alive with it, at the typical sizes. Only the resulting order is kept, not the offsets.
 *
 * That takes time for each pair that is alive together. So where very many are, those that live
 * longest become permanent: they are stacked at the bottom, and all the others lie above them. So
 * do small ones, whose steps would otherwise wait for unrelated work to leave a few bytes. */
#include "memory/workspace.h"

#include <stdlib.h>

#include "base/integer.h"

enum {
    MOST_ALIVE = 512,
    /* As divisors of the largest temporary: the most that a small one takes, and all of them. */
    SMALL_SHARE = 512,
    ALL_SMALL_SHARE = 8,
};

typedef PB_VECTOR(int32_t) number_vector;

static pb_allocation allocation_for(pb_schedule *schedule, pb_storage storage, int32_t step) {
    pb_index_pool *indices = schedule->indices;
    const pb_storage_info *info = &schedule->storages.items[storage];
    pb_index bytes = pb_index_times(indices, pb_index_upper_bound(indices, info->size),
                                    (int64_t)pb_type_size(info->type));
    bytes = pb_index_times(indices, pb_index_ceiling_div(indices, bytes, PB_WORKSPACE_ALIGNMENT),
                           PB_WORKSPACE_ALIGNMENT);
    /* One that is typically empty still needs a place in the order. */
    int64_t typical = pb_larger(pb_index_typical(indices, bytes), 1);
    return (pb_allocation){storage, step, step, bytes, .typical_bytes = typical};
}

/* Lists the temporaries in the order of first use. */
static void find_lifetimes(pb_schedule *schedule, const pb_memory_step *steps, int32_t count,
                           pb_memory_plan *plan) {
    number_vector loops = {0}; /* around the current step, outermost first */
    for (int32_t step = 0; step < count; step++) {
        while (loops.count > 0 &&
               loops.items[loops.count - 1] + steps[loops.items[loops.count - 1]].length < step) {
            loops.count--;
        }
        if (steps[step].kind == PB_STEP_LOOP) {
            PB_PUSH(schedule->arena, loops, step);
        }
        PB_EACH (touch, steps[step].touches) {
            if (schedule->storages.items[touch->storage].region != PB_REGION_WORKSPACE) {
                continue;
            }
            if (plan->places[touch->storage] < 0) {
                plan->places[touch->storage] = plan->allocations.count;
                PB_PUSH(schedule->arena, plan->allocations,
                        allocation_for(schedule, touch->storage, step));
            }
            pb_allocation *allocation = &plan->allocations.items[plan->places[touch->storage]];
            int64_t last = pb_larger(allocation->last_step, step);
            PB_EACH (loop, loops) { /* what a loop uses from outside, it uses in every round */
                if (allocation->first_step <= *loop) {
                    last = pb_larger(last, *loop + steps[*loop].length);
                }
            }
            allocation->last_step = (int32_t)last;
        }
    }
}

static void keep_small_apart(pb_memory_plan *plan) {
    int64_t largest = 0;
    PB_EACH (allocation, plan->allocations) {
        largest = pb_larger(largest, allocation->typical_bytes);
    }
    int64_t room = largest / ALL_SMALL_SHARE;
    PB_EACH (allocation, plan->allocations) {
        if (allocation->typical_bytes <= pb_smaller(room, largest / SMALL_SHARE)) {
            allocation->is_permanent = true;
            room -= allocation->typical_bytes;
        }
    }
}

static void limit_those_alive(pb_memory_plan *plan) {
    pb_allocation *alive[MOST_ALIVE + 1];
    int32_t count = 0;
    PB_EACH (allocation, plan->allocations) {
        alive[count++] = allocation;
        int32_t kept = 0;
        int32_t longest = 0;
        for (int32_t i = 0; i < count; i++) {
            if (!alive[i]->is_permanent && alive[i]->last_step >= allocation->first_step) {
                alive[kept] = alive[i];
                longest = alive[kept]->last_step > alive[longest]->last_step ? kept : longest;
                kept++;
            }
        }
        count = kept;
        if (count > MOST_ALIVE) {
            alive[longest]->is_permanent = true;
            alive[longest] = alive[--count];
        }
    }
}

/* For each allocation, the storages that it must not overlap. A permanent one has the one before
 * it, and any other has the last of those, and the others that are alive at some step where it is.
 */
static number_vector *find_neighbours(pb_schedule *schedule, const pb_memory_plan *plan) {
    number_vector *neighbours = PB_NEW(schedule->arena, number_vector, schedule->storages.count);
    PB_VECTOR(const pb_allocation *) alive = {0};
    pb_storage top = PB_NO_STORAGE;
    for (pb_storage storage = 0; storage < schedule->storages.count; storage++) {
        if (plan->places[storage] >= 0 &&
            plan->allocations.items[plan->places[storage]].is_permanent) {
            if (top != PB_NO_STORAGE) {
                PB_PUSH(schedule->arena, neighbours[storage], top);
            }
            top = storage;
        }
    }
    PB_EACH (allocation, plan->allocations) {
        if (allocation->is_permanent) {
            continue;
        }
        if (top != PB_NO_STORAGE) {
            PB_PUSH(schedule->arena, neighbours[allocation->storage], top);
        }
        int32_t kept = 0;
        PB_EACH (other, alive) {
            if ((*other)->last_step >= allocation->first_step) {
                PB_PUSH(schedule->arena, neighbours[allocation->storage], (*other)->storage);
                PB_PUSH(schedule->arena, neighbours[(*other)->storage], allocation->storage);
                alive.items[kept++] = *other;
            }
        }
        alive.count = kept;
        PB_PUSH(schedule->arena, alive, allocation);
    }
    return neighbours;
}

static int largest_first(const void *left, const void *right) {
    const pb_allocation *a = left;
    const pb_allocation *b = right;
    int order = b->is_permanent - a->is_permanent;
    order = order || a->is_permanent ? order : pb_compare(b->typical_bytes, a->typical_bytes);
    return order ? order : pb_compare(a->storage, b->storage);
}

static int lowest_first(const void *left, const void *right) {
    const pb_allocation *a = left;
    const pb_allocation *b = right;
    int order = pb_compare(a->typical_offset, b->typical_offset);
    return order ? order : pb_compare(a->storage, b->storage);
}

static void sort_allocations(pb_memory_plan *plan, int (*compare)(const void *, const void *)) {
    if (plan->allocations.count > 0) {
        qsort(plan->allocations.items, (size_t)plan->allocations.count, sizeof(pb_allocation),
              compare);
    }
    for (int32_t i = 0; i < plan->allocations.count; i++) {
        plan->places[plan->allocations.items[i].storage] = i;
    }
}

pb_memory_plan pb_plan_memory(pb_schedule *schedule, const pb_memory_step *steps, int32_t count) {
    pb_memory_plan plan = {.places = PB_NEW(schedule->arena, int32_t, schedule->storages.count),
                           .is_static = true};
    for (pb_storage storage = 0; storage < schedule->storages.count; storage++) {
        plan.places[storage] = -1;
    }
    find_lifetimes(schedule, steps, count, &plan);
    PB_EACH (allocation, plan.allocations) {
        plan.is_static &= pb_index_is_constant(schedule->indices, allocation->bytes, NULL);
    }
    if (plan.is_static) { /* other plans run in order anyway */
        keep_small_apart(&plan);
    }
    limit_those_alive(&plan);
    const number_vector *neighbours = find_neighbours(schedule, &plan);

    sort_allocations(&plan, largest_first);
    pb_allocation *obstacles = PB_NEW(schedule->arena, pb_allocation, plan.allocations.count);
    for (int32_t i = 0; i < plan.allocations.count; i++) {
        pb_allocation *allocation = &plan.allocations.items[i];
        size_t obstacle_count = 0;
        PB_EACH (neighbour, neighbours[allocation->storage]) {
            if (plan.places[*neighbour] < i) {
                obstacles[obstacle_count++] = plan.allocations.items[plan.places[*neighbour]];
            }
        }
        qsort(obstacles, obstacle_count, sizeof *obstacles, lowest_first);
        if (obstacle_count > 0 && obstacles[0].is_permanent) { /* there is no gap under it */
            allocation->typical_offset = obstacles[0].typical_offset;
        }
        for (size_t k = 0;
             k < obstacle_count &&
             obstacles[k].typical_offset - allocation->typical_offset < allocation->typical_bytes;
             k++) {
            allocation->typical_offset =
                pb_larger(allocation->typical_offset,
                          obstacles[k].typical_offset + obstacles[k].typical_bytes);
        }
        if (allocation->typical_bytes > INT64_MAX / 2 - allocation->typical_offset) {
            pb_fail(schedule->arena, PB_LIMIT, "the workspace would need more than 2^62 bytes");
        }
    }

    sort_allocations(&plan, lowest_first);
    for (int32_t i = 0; i < plan.allocations.count; i++) {
        pb_allocation *allocation = &plan.allocations.items[i];
        PB_EACH (neighbour, neighbours[allocation->storage]) {
            if (plan.places[*neighbour] < i) {
                PB_PUSH(schedule->arena, allocation->below, plan.places[*neighbour]);
            }
        }
    }
    return plan;
}

/* ---- The verifier ---- */

typedef struct range {
    const pb_allocation *allocation;
    double start, end;
} range;

static int earliest_first(const void *left, const void *right) {
    return pb_compare(((const range *)left)->allocation->first_step,
                      ((const range *)right)->allocation->first_step);
}

static void verify_at(pb_schedule *schedule, const pb_memory_plan *plan, const int64_t *symbols) {
    int32_t count = plan->allocations.count;
    range *ranges = PB_NEW(schedule->arena, range, count);
    for (int32_t i = 0; i < count; i++) {
        const pb_allocation *allocation = &plan->allocations.items[i];
        double start = 0;
        PB_EACH (lower, allocation->below) {
            start = ranges[*lower].end > start ? ranges[*lower].end : start;
        }
        double bytes =
            (double)pb_index_evaluate(schedule->indices, allocation->bytes, symbols, NULL);
        ranges[i] = (range){allocation, start, start + bytes};
    }
    double floor = 0;
    for (; count > 0 && ranges->allocation->is_permanent; ranges++, count--) {
        PB_ASSERT(schedule->arena, ranges->start >= floor);
        floor = ranges->end;
    }
    qsort(ranges, (size_t)count, sizeof *ranges, earliest_first);
    for (int32_t i = 0; i < count; i++) {
        PB_ASSERT(schedule->arena, ranges[i].start >= floor);
        for (int32_t k = i + 1;
             k < count && ranges[k].allocation->first_step <= ranges[i].allocation->last_step;
             k++) {
            PB_ASSERT(schedule->arena,
                      ranges[i].end <= ranges[k].start || ranges[k].end <= ranges[i].start);
        }
    }
}

void pb_verify_memory(pb_schedule *schedule, const pb_memory_plan *plan) {
    int32_t count = schedule->indices->symbols.count;
    int64_t *least = PB_NEW(schedule->arena, int64_t, count);
    int64_t *typical = PB_NEW(schedule->arena, int64_t, count);
    for (int32_t i = 0; i < count; i++) {
        least[i] = schedule->indices->symbols.items[i].minimum;
        typical[i] = schedule->indices->symbols.items[i].typical;
    }
    verify_at(schedule, plan, least);
    verify_at(schedule, plan, typical);
}
