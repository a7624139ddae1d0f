/* Finds which steps of a straight stretch must wait for which, so that a GPU can run the others
 * side by side. A step waits for the writers of what it touches, for the readers of what it writes,
 * and for the last users of the workspace that it takes over. Edges that others imply are dropped.
 */
#include "schedule/memory.h"

enum {
    /* Ancestors are kept as one bit for each pair of steps. A longer stretch runs in order. */
    LONGEST_ORDERED_STRETCH = 8192,
    WORD_BITS = 64,
};

typedef PB_VECTOR(int32_t) step_vector;

/* A storage's users since, and including, its last write. */
typedef struct users {
    int32_t writer; /* plus 1 */
    step_vector readers;
} users;

typedef struct orderer {
    pb_arena *arena;
    const pb_memory_plan *plan;
    users *by_storage;
    PB_VECTOR(const pb_allotment *) tenants; /* whose memory no later one has wholly taken over */
    step_vector needed;                      /* by the current step */
} orderer;

static void wait_for(orderer *state, pb_storage storage, bool readers_too) {
    const users *known = &state->by_storage[storage];
    PB_PUSH(state->arena, state->needed, known->writer - 1);
    for (int32_t i = 0; readers_too && i < known->readers.count; i++) {
        PB_PUSH(state->arena, state->needed, known->readers.items[i]);
    }
}

static void take_over(orderer *state, const pb_allotment *newcomer) {
    int64_t start = newcomer->typical_offset;
    int64_t end = start + newcomer->typical_bytes;
    int32_t kept = 0;
    PB_EACH (tenant, state->tenants) {
        int64_t other_start = (*tenant)->typical_offset;
        int64_t other_end = other_start + (*tenant)->typical_bytes;
        if (other_start < end && start < other_end) {
            wait_for(state, (*tenant)->storage, true);
        }
        if (other_start < start || other_end > end) {
            state->tenants.items[kept++] = *tenant;
        }
    }
    state->tenants.count = kept;
    PB_PUSH(state->arena, state->tenants, newcomer);
}

static void find_needs(orderer *state, const pb_memory_step *steps, int32_t step) {
    state->needed.count = 0;
    PB_EACH (touch, steps[step].touches) {
        int32_t place = state->plan->places[touch->storage];
        if (place >= 0 && state->plan->allotments.items[place].first_step == step &&
            !state->plan->allotments.items[place].is_permanent) {
            take_over(state, &state->plan->allotments.items[place]);
        }
        wait_for(state, touch->storage, touch->writes);
    }
    PB_EACH (touch, steps[step].touches) {
        users *known = &state->by_storage[touch->storage];
        if (touch->writes) {
            *known = (users){step + 1};
        } else {
            PB_PUSH(state->arena, known->readers, step);
        }
    }
}

static bool has_bit(const uint64_t *bits, int32_t position) {
    return bits[position / WORD_BITS] >> position % WORD_BITS & 1;
}

static void order_stretch(orderer *state, pb_memory_step *steps, int32_t first, int32_t end) {
    int32_t words = (end - first + WORD_BITS - 1) / WORD_BITS;
    uint64_t *ancestors = PB_NEW(state->arena, uint64_t, (size_t)(end - first) * (size_t)words);
    for (int32_t step = first; step < end; step++) {
        uint64_t *own = ancestors + (size_t)(step - first) * (size_t)words;
        find_needs(state, steps, step);
        PB_EACH (needed, state->needed) {
            for (int32_t i = 0; *needed >= first && i < words; i++) {
                own[i] |= ancestors[(size_t)(*needed - first) * (size_t)words + (size_t)i];
            }
        }
        PB_EACH (needed, state->needed) {
            int32_t position = *needed - first;
            if (position >= 0 && !has_bit(own, position)) {
                own[position / WORD_BITS] |= UINT64_C(1) << position % WORD_BITS;
                PB_PUSH(state->arena, steps[step].after, *needed);
            }
        }
    }
}

static bool is_straight(const pb_memory_step *step) {
    return step->kind == PB_STEP_LAUNCH || step->kind == PB_STEP_COPY;
}

void pb_order_steps(pb_schedule *schedule, const pb_memory_plan *plan, pb_memory_step *steps,
                    int32_t count) {
    orderer state = {schedule->arena, plan,
                     PB_NEW(schedule->arena, users, schedule->storages.count)};
    for (int32_t first = 0, end = 0; first < count; first = end) {
        for (end = first + 1; end < count && is_straight(&steps[first]) &&
                              is_straight(&steps[end]) && !steps[end].starts_stretch;
             end++) {
        }
        /* With symbolic sizes, any two temporaries that are not alive together may overlap. */
        if (plan->is_static && end - first <= LONGEST_ORDERED_STRETCH) {
            order_stretch(&state, steps, first, end);
            continue;
        }
        for (int32_t step = first; step < end; step++) {
            find_needs(&state, steps, step);
            if (step > first) {
                PB_PUSH(state.arena, steps[step].after, step - 1);
            }
        }
    }
}
