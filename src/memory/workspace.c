/* Packs temporaries into the workspace: largest first, each into the lowest gap among those that
 * are alive with it, at the typical sizes. Only the resulting order is kept, not the offsets.
 *
 * That takes time for each pair that is alive together. So where very many are, those that live
 * longest become permanent: they are stacked at the bottom, and all the others lie above them. So
 * do slight ones, whose steps would otherwise wait for unrelated work to leave a few bytes. */
#include "memory/workspace.h"

#include <stdlib.h>

#include "base/integer.h"

enum {
    MOST_ALIVE = 512,
    /* As divisors of the largest temporary: the most that a slight one takes, and all of them. */
    SLIGHT_SHARE = 512,
    ALL_SLIGHT_SHARE = 8,
};

typedef PB_VECTOR(int32_t) number_vector;

static pb_allotment allotment_for(pb_schedule *schedule, pb_storage storage, int32_t step) {
    pb_index_pool *indices = schedule->indices;
    const pb_storage_info *info = &schedule->storages.items[storage];
    pb_index bytes = pb_index_times(indices, pb_index_upper_bound(indices, info->size),
                                    (int64_t)pb_type_size(info->type));
    bytes = pb_index_times(indices, pb_index_ceiling_div(indices, bytes, PB_WORKSPACE_ALIGNMENT),
                           PB_WORKSPACE_ALIGNMENT);
    /* One that is typically empty still needs a place in the order. */
    int64_t typical = pb_larger(pb_index_typical(indices, bytes), 1);
    return (pb_allotment){storage, step, step, bytes, .typical_bytes = typical};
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
                plan->places[touch->storage] = plan->allotments.count;
                PB_PUSH(schedule->arena, plan->allotments,
                        allotment_for(schedule, touch->storage, step));
            }
            pb_allotment *allotment = &plan->allotments.items[plan->places[touch->storage]];
            int64_t last = pb_larger(allotment->last_step, step);
            PB_EACH (loop, loops) { /* what a loop uses from outside, it uses in every round */
                if (allotment->first_step <= *loop) {
                    last = pb_larger(last, *loop + steps[*loop].length);
                }
            }
            allotment->last_step = (int32_t)last;
        }
    }
}

static void keep_slight_apart(pb_memory_plan *plan) {
    int64_t largest = 0;
    PB_EACH (allotment, plan->allotments) {
        largest = pb_larger(largest, allotment->typical_bytes);
    }
    int64_t room = largest / ALL_SLIGHT_SHARE;
    PB_EACH (allotment, plan->allotments) {
        if (allotment->typical_bytes <= pb_smaller(room, largest / SLIGHT_SHARE)) {
            allotment->is_permanent = true;
            room -= allotment->typical_bytes;
        }
    }
}

static void limit_those_alive(pb_memory_plan *plan) {
    pb_allotment *alive[MOST_ALIVE + 1];
    int32_t count = 0;
    PB_EACH (allotment, plan->allotments) {
        alive[count++] = allotment;
        int32_t kept = 0;
        int32_t longest = 0;
        for (int32_t i = 0; i < count; i++) {
            if (!alive[i]->is_permanent && alive[i]->last_step >= allotment->first_step) {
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

/* For each allotment, the storages that it must not overlap. A permanent one has the one before it,
 * and any other has the last of those, and the others that are alive at some step where it is. */
static number_vector *find_neighbours(pb_schedule *schedule, const pb_memory_plan *plan) {
    number_vector *neighbours = PB_NEW(schedule->arena, number_vector, schedule->storages.count);
    PB_VECTOR(const pb_allotment *) alive = {0};
    pb_storage top = PB_NO_STORAGE;
    for (pb_storage storage = 0; storage < schedule->storages.count; storage++) {
        if (plan->places[storage] >= 0 &&
            plan->allotments.items[plan->places[storage]].is_permanent) {
            if (top != PB_NO_STORAGE) {
                PB_PUSH(schedule->arena, neighbours[storage], top);
            }
            top = storage;
        }
    }
    PB_EACH (allotment, plan->allotments) {
        if (allotment->is_permanent) {
            continue;
        }
        if (top != PB_NO_STORAGE) {
            PB_PUSH(schedule->arena, neighbours[allotment->storage], top);
        }
        int32_t kept = 0;
        PB_EACH (other, alive) {
            if ((*other)->last_step >= allotment->first_step) {
                PB_PUSH(schedule->arena, neighbours[allotment->storage], (*other)->storage);
                PB_PUSH(schedule->arena, neighbours[(*other)->storage], allotment->storage);
                alive.items[kept++] = *other;
            }
        }
        alive.count = kept;
        PB_PUSH(schedule->arena, alive, allotment);
    }
    return neighbours;
}

static int largest_first(const void *left, const void *right) {
    const pb_allotment *a = left;
    const pb_allotment *b = right;
    int order = b->is_permanent - a->is_permanent;
    order = order || a->is_permanent ? order : pb_compare(b->typical_bytes, a->typical_bytes);
    return order ? order : pb_compare(a->storage, b->storage);
}

static int lowest_first(const void *left, const void *right) {
    const pb_allotment *a = left;
    const pb_allotment *b = right;
    int order = pb_compare(a->typical_offset, b->typical_offset);
    return order ? order : pb_compare(a->storage, b->storage);
}

static void sort_allotments(pb_memory_plan *plan, int (*compare)(const void *, const void *)) {
    if (plan->allotments.count > 0) {
        qsort(plan->allotments.items, (size_t)plan->allotments.count, sizeof(pb_allotment),
              compare);
    }
    for (int32_t i = 0; i < plan->allotments.count; i++) {
        plan->places[plan->allotments.items[i].storage] = i;
    }
}

pb_memory_plan pb_plan_memory(pb_schedule *schedule, const pb_memory_step *steps, int32_t count) {
    pb_memory_plan plan = {.places = PB_NEW(schedule->arena, int32_t, schedule->storages.count),
                           .is_static = true};
    for (pb_storage storage = 0; storage < schedule->storages.count; storage++) {
        plan.places[storage] = -1;
    }
    find_lifetimes(schedule, steps, count, &plan);
    PB_EACH (allotment, plan.allotments) {
        plan.is_static &= pb_index_is_constant(schedule->indices, allotment->bytes, NULL);
    }
    if (plan.is_static) { /* other plans run in order anyway */
        keep_slight_apart(&plan);
    }
    limit_those_alive(&plan);
    const number_vector *neighbours = find_neighbours(schedule, &plan);

    sort_allotments(&plan, largest_first);
    pb_allotment *obstacles = PB_NEW(schedule->arena, pb_allotment, plan.allotments.count);
    for (int32_t i = 0; i < plan.allotments.count; i++) {
        pb_allotment *allotment = &plan.allotments.items[i];
        size_t obstacle_count = 0;
        PB_EACH (neighbour, neighbours[allotment->storage]) {
            if (plan.places[*neighbour] < i) {
                obstacles[obstacle_count++] = plan.allotments.items[plan.places[*neighbour]];
            }
        }
        qsort(obstacles, obstacle_count, sizeof *obstacles, lowest_first);
        if (obstacle_count > 0 && obstacles[0].is_permanent) { /* there is no gap under it */
            allotment->typical_offset = obstacles[0].typical_offset;
        }
        for (size_t k = 0;
             k < obstacle_count &&
             obstacles[k].typical_offset - allotment->typical_offset < allotment->typical_bytes;
             k++) {
            allotment->typical_offset =
                pb_larger(allotment->typical_offset,
                          obstacles[k].typical_offset + obstacles[k].typical_bytes);
        }
        if (allotment->typical_bytes > INT64_MAX / 2 - allotment->typical_offset) {
            pb_fail(schedule->arena, PB_LIMIT, "the workspace would need more than 2^62 bytes");
        }
    }

    sort_allotments(&plan, lowest_first);
    for (int32_t i = 0; i < plan.allotments.count; i++) {
        pb_allotment *allotment = &plan.allotments.items[i];
        PB_EACH (neighbour, neighbours[allotment->storage]) {
            if (plan.places[*neighbour] < i) {
                PB_PUSH(schedule->arena, allotment->below, plan.places[*neighbour]);
            }
        }
    }
    return plan;
}

/* ---- The verifier ---- */

typedef struct range {
    const pb_allotment *allotment;
    double start, end;
} range;

static int earliest_first(const void *left, const void *right) {
    return pb_compare(((const range *)left)->allotment->first_step,
                      ((const range *)right)->allotment->first_step);
}

static void verify_at(pb_schedule *schedule, const pb_memory_plan *plan, const int64_t *symbols) {
    int32_t count = plan->allotments.count;
    range *ranges = PB_NEW(schedule->arena, range, count);
    for (int32_t i = 0; i < count; i++) {
        const pb_allotment *allotment = &plan->allotments.items[i];
        double start = 0;
        PB_EACH (lower, allotment->below) {
            start = ranges[*lower].end > start ? ranges[*lower].end : start;
        }
        double bytes =
            (double)pb_index_evaluate(schedule->indices, allotment->bytes, symbols, NULL);
        ranges[i] = (range){allotment, start, start + bytes};
    }
    double floor = 0;
    for (; count > 0 && ranges->allotment->is_permanent; ranges++, count--) {
        PB_ASSERT(schedule->arena, ranges->start >= floor);
        floor = ranges->end;
    }
    qsort(ranges, (size_t)count, sizeof *ranges, earliest_first);
    for (int32_t i = 0; i < count; i++) {
        PB_ASSERT(schedule->arena, ranges[i].start >= floor);
        for (int32_t k = i + 1;
             k < count && ranges[k].allotment->first_step <= ranges[i].allotment->last_step; k++) {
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
