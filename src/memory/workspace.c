/* Packs temporaries into the workspace: largest first, each into the lowest gap among those that
 * are alive with it, at the typical sizes. Only the resulting order is kept, not the offsets.
 *
 * That takes time for each pair that is alive together. So where very many are, those that live
 * longest become exclusive: they are stacked at the bottom, and all the others lie above them.
 * Small temporaries are exclusive too, because sharing adds a dependency between two launches. */
#include "memory/memory.h"

#include <stdlib.h>

#include "base/integer.h"

enum {
    /* Among those that share memory. It keeps planning linear in the number of temporaries. */
    MOST_ALIVE = 512,
    /* As divisors of the largest temporary: the most that a small one takes, and all of them. So
     * keeping them apart makes the workspace at most an eighth larger. */
    SMALL_SHARE = 512,
    ALL_SMALL_SHARE = 8,
};

/* The steps between which a data symbol keeps the value that it is given. */
typedef struct reading {
    int32_t step, end_of_block;
} reading;

static void note_readings(const pb_index_pool *indices, const pb_memory_step *steps, int32_t first,
                          int32_t end, reading *readings) {
    for (int32_t i = first; i < end;) {
        const pb_memory_step *step = &steps[i++];
        if (step->kind == PB_STEP_READ) {
            readings[pb_index_at(indices, step->symbol)->number] = (reading){i - 1, end};
        }
        for (int32_t k = 0; k < PB_COUNT(step->lengths); i += step->lengths[k++]) {
            note_readings(indices, steps, i, i + step->lengths[k], readings);
        }
    }
}

/* Gives the allocations their sizes, which are exact unless one is needed before it is read, or
 * outside the block that reads it. */
static void find_sizes(const pb_schedule *schedule, pb_memory_steps steps,
                       pb_workspace *workspace) {
    pb_index_pool *indices = schedule->indices;
    reading *readings = PB_NEW(schedule->arena, reading, indices->symbols.count);
    note_readings(indices, steps.items, 0, steps.count, readings);
    PB_EACH (allocation, workspace->allocations) {
        const pb_storage_info *info = &schedule->storages.items[allocation->storage];
        pb_index size = pb_index_data_bound(indices, info->size);
        pb_index_vector symbols = {0};
        pb_index_collect(indices, size, PB_INDEX_SYMBOL, &symbols);
        allocation->sized_at = PB_SIZED_AT_START;
        PB_EACH (symbol, symbols) {
            if (pb_index_as_symbol(indices, *symbol)->kind != PB_SYMBOL_DATA) {
                continue;
            }
            reading read = readings[pb_index_at(indices, *symbol)->number];
            if (allocation->first_step <= read.step || allocation->last_step >= read.end_of_block) {
                size = pb_index_upper_bound(indices, size);
                allocation->sized_at = PB_SIZED_AT_START;
                break;
            }
            allocation->sized_at = (int32_t)pb_larger(allocation->sized_at, read.step);
        }
        pb_index bytes = pb_index_times(indices, size, (int64_t)pb_type_size(info->type));
        allocation->bytes =
            pb_index_times(indices, pb_index_ceiling_div(indices, bytes, PB_WORKSPACE_ALIGNMENT),
                           PB_WORKSPACE_ALIGNMENT);
        /* One that is typically empty still needs a place in the order. */
        allocation->typical_bytes = pb_larger(pb_index_typical(indices, allocation->bytes), 1);
    }
}

static int32_t last_step_of_loop(pb_memory_steps steps, int32_t loop) {
    return loop + steps.items[loop].lengths[0];
}

/* Lists the temporaries in the order of first use. */
static void find_lifetimes(const pb_schedule *schedule, pb_memory_steps steps,
                           pb_workspace *workspace) {
    pb_numbers loops = {0}; /* around the current step, outermost first */
    for (int32_t step = 0; step < steps.count; step++) {
        while (loops.count > 0 && last_step_of_loop(steps, loops.items[loops.count - 1]) < step) {
            loops.count--;
        }
        if (pb_step_iterates(steps.items[step].kind)) {
            PB_PUSH(schedule->arena, loops, step);
        }
        PB_EACH (touch, steps.items[step].touches) {
            if (schedule->storages.items[touch->storage].region != PB_REGION_WORKSPACE) {
                continue;
            }
            int32_t *number = &workspace->allocation_of[touch->storage];
            if (*number < 0) {
                *number = workspace->allocations.count;
                PB_PUSH(schedule->arena, workspace->allocations, {touch->storage, step, step});
            }
            pb_allocation *allocation = &workspace->allocations.items[*number];
            int64_t last = pb_larger(allocation->last_step, step);
            PB_EACH (loop, loops) { /* what a loop uses from outside, it uses in every iteration */
                if (allocation->first_step <= *loop) {
                    last = pb_larger(last, last_step_of_loop(steps, *loop));
                }
            }
            allocation->last_step = (int32_t)last;
        }
    }
}

static void keep_small_apart(pb_workspace *workspace) {
    int64_t largest = 0;
    PB_EACH (allocation, workspace->allocations) {
        largest = pb_larger(largest, allocation->typical_bytes);
    }
    int64_t room = largest / ALL_SMALL_SHARE;
    PB_EACH (allocation, workspace->allocations) {
        if (allocation->typical_bytes <= pb_smaller(room, largest / SMALL_SHARE)) {
            allocation->is_exclusive = true;
            room -= allocation->typical_bytes;
        }
    }
}

static void limit_those_alive(pb_workspace *workspace) {
    pb_allocation *alive[MOST_ALIVE + 1];
    int32_t count = 0;
    PB_EACH (allocation, workspace->allocations) {
        if (allocation->sized_at != PB_SIZED_AT_START) { /* it cannot lie at the bottom */
            continue;
        }
        alive[count++] = allocation;
        int32_t kept = 0;
        int32_t longest = 0;
        for (int32_t i = 0; i < count; i++) {
            if (!alive[i]->is_exclusive && alive[i]->last_step >= allocation->first_step) {
                alive[kept] = alive[i];
                longest = alive[kept]->last_step > alive[longest]->last_step ? kept : longest;
                kept++;
            }
        }
        count = kept;
        if (count > MOST_ALIVE) {
            alive[longest]->is_exclusive = true;
            alive[longest] = alive[--count];
        }
    }
}

/* For each allocation, the storages that it must not overlap. An exclusive one has the one before
 * it, and any other has the last of those, and the others that are alive at some step where it is.
 */
static pb_numbers *find_neighbours(const pb_schedule *schedule, const pb_workspace *workspace) {
    pb_numbers *neighbours = PB_NEW(schedule->arena, pb_numbers, schedule->storages.count);
    PB_VECTOR(const pb_allocation *) alive = {0};
    pb_storage top = PB_NO_STORAGE;
    for (pb_storage storage = 0; storage < schedule->storages.count; storage++) {
        if (workspace->allocation_of[storage] >= 0 &&
            workspace->allocations.items[workspace->allocation_of[storage]].is_exclusive) {
            if (top != PB_NO_STORAGE) {
                PB_PUSH(schedule->arena, neighbours[storage], top);
            }
            top = storage;
        }
    }
    PB_EACH (allocation, workspace->allocations) {
        if (allocation->is_exclusive) {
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
    int order = b->is_exclusive - a->is_exclusive;
    order = order ? order : pb_compare(a->sized_at, b->sized_at);
    order = order || a->is_exclusive ? order : pb_compare(b->typical_bytes, a->typical_bytes);
    return order ? order : pb_compare(a->storage, b->storage);
}

static int lowest_first(const void *left, const void *right) {
    const pb_allocation *a = left;
    const pb_allocation *b = right;
    int order = pb_compare(a->typical_offset, b->typical_offset);
    return order ? order : pb_compare(a->storage, b->storage);
}

static int bottom_up(const void *left, const void *right) {
    int order = pb_compare(((const pb_allocation *)left)->sized_at,
                           ((const pb_allocation *)right)->sized_at);
    return order ? order : lowest_first(left, right);
}

/* Sorts the allocations, and puts below each those of its neighbours that come before it. */
static void stack(pb_arena *arena, pb_workspace *workspace, const pb_numbers *neighbours,
                  int (*compare)(const void *, const void *)) {
    pb_allocation *all = workspace->allocations.items;
    if (!all) {
        return;
    }
    qsort(all, (size_t)workspace->allocations.count, sizeof *all, compare);
    for (int32_t i = 0; i < workspace->allocations.count; i++) {
        workspace->allocation_of[all[i].storage] = i;
    }
    PB_EACH (allocation, workspace->allocations) {
        allocation->below.count = 0;
        PB_EACH (neighbour, neighbours[allocation->storage]) {
            if (workspace->allocation_of[*neighbour] < allocation - all) {
                PB_PUSH(arena, allocation->below, workspace->allocation_of[*neighbour]);
            }
        }
    }
}

/* The lowest offset, from this one up, at which so many bytes overlap no obstacle. It sorts them.
 */
static int64_t lowest_gap(pb_allocation *obstacles, size_t count, int64_t offset, int64_t bytes) {
    qsort(obstacles, count, sizeof *obstacles, lowest_first);
    for (size_t i = 0; i < count && obstacles[i].typical_offset - offset < bytes; i++) {
        offset = pb_larger(offset, obstacles[i].typical_offset + obstacles[i].typical_bytes);
    }
    return offset;
}

/* Each allocation in turn avoids those that are listed below it. */
static void choose_offsets(pb_arena *arena, pb_workspace *workspace) {
    pb_allocation *obstacles = PB_NEW(arena, pb_allocation, workspace->allocations.count);
    PB_EACH (allocation, workspace->allocations) {
        size_t count = 0;
        int64_t floor = 0; /* there is no gap under one that is exclusive, or is sized sooner */
        PB_EACH (placed, allocation->below) {
            const pb_allocation *other = &workspace->allocations.items[*placed];
            if (other->is_exclusive || other->sized_at < allocation->sized_at) {
                floor = pb_larger(floor, other->typical_offset);
            }
            obstacles[count++] = *other;
        }
        allocation->typical_offset = lowest_gap(obstacles, count, floor, allocation->typical_bytes);
        if (allocation->typical_bytes > INT64_MAX / 2 - allocation->typical_offset) {
            pb_fail(arena, PB_LIMIT, "the workspace would need more than 2^62 bytes");
        }
    }
}

pb_workspace pb_plan_workspace(const pb_schedule *schedule, pb_memory_steps steps) {
    pb_workspace workspace = {.is_static = true};
    workspace.allocation_of = PB_NEW(schedule->arena, int32_t, schedule->storages.count);
    for (pb_storage storage = 0; storage < schedule->storages.count; storage++) {
        workspace.allocation_of[storage] = -1;
    }
    find_lifetimes(schedule, steps, &workspace);
    find_sizes(schedule, steps, &workspace);
    PB_EACH (allocation, workspace.allocations) {
        workspace.is_static &= pb_index_is_constant(schedule->indices, allocation->bytes, NULL);
    }
    if (workspace.is_static) { /* with any other, steps run in order anyway */
        keep_small_apart(&workspace);
    }
    limit_those_alive(&workspace);
    const pb_numbers *neighbours = find_neighbours(schedule, &workspace);
    stack(schedule->arena, &workspace, neighbours, largest_first);
    choose_offsets(schedule->arena, &workspace);
    stack(schedule->arena, &workspace, neighbours, bottom_up);
    pb_verify_workspace(schedule, &workspace);
    return workspace;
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

/* `symbols` is NULL for the typical sizes. */
static void verify_at(const pb_schedule *schedule, const pb_workspace *workspace,
                      const int64_t *symbols) {
    int32_t count = workspace->allocations.count;
    range *ranges = PB_NEW(schedule->arena, range, count);
    for (int32_t i = 0; i < count; i++) {
        const pb_allocation *allocation = &workspace->allocations.items[i];
        double start = 0;
        PB_EACH (lower, allocation->below) {
            start = ranges[*lower].end > start ? ranges[*lower].end : start;
        }
        double bytes =
            (double)pb_index_evaluate(schedule->indices, allocation->bytes, symbols, NULL);
        ranges[i] = (range){allocation, start, start + bytes};
    }
    double floor = 0;
    for (; count > 0 && ranges->allocation->is_exclusive; ranges++, count--) {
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

void pb_verify_workspace(const pb_schedule *schedule, const pb_workspace *workspace) {
    int32_t count = schedule->indices->symbols.count;
    int64_t *least = PB_NEW(schedule->arena, int64_t, count);
    for (int32_t i = 0; i < count; i++) {
        least[i] = schedule->indices->symbols.items[i].minimum;
    }
    verify_at(schedule, workspace, least);
    verify_at(schedule, workspace, NULL);
}
