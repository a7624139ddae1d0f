/* Finds which steps of a launch sequence must wait for which, so that a GPU can run the others
 * side by side. A step waits for the writers of what it touches, for the readers of what it writes,
 * and for the last users of the workspace that it takes over. The pieces of a concatenation do not
 * wait for each other. Where more than a few steps could run at once, they are queued in streams.
 * Edges that others imply are dropped. */
#include "memory/memory.h"

enum {
    /* Ancestors are kept as one bit for each pair of steps. A longer sequence runs in order. */
    LONGEST_ORDERED_SEQUENCE = 8192,
    WORD_BITS = 64,
    /* A driver starts and joins each parallel path of a graph apart, which costs microseconds. */
    MOST_STREAMS = 8,
};

typedef struct users {
    pb_numbers writers;           /* of its present contents */
    pb_numbers readers;           /* of those */
    PB_VECTOR(pb_storage) former; /* the temporaries that had its memory last */
} users;

typedef struct orderer {
    pb_arena *arena;
    const pb_storage_info *storages;
    const pb_memory_step *steps;
    const pb_workspace *workspace;
    pb_numbers *dependencies; /* by step */
    users *by_storage;
    PB_VECTOR(const pb_allocation *) occupants; /* not yet wholly overlaid by later ones */
    pb_numbers needed;                          /* by the current step */
} orderer;

static void wait_for(orderer *state, pb_storage storage, bool readers_too) {
    const users *known = &state->by_storage[storage];
    PB_EACH (writer, known->writers) {
        PB_PUSH(state->arena, state->needed, *writer);
    }
    for (int32_t i = 0; readers_too && i < known->readers.count; i++) {
        PB_PUSH(state->arena, state->needed, known->readers.items[i]);
    }
}

static void take_over(orderer *state, const pb_allocation *allocation) {
    int64_t start = allocation->typical_offset;
    int64_t end = start + allocation->typical_bytes;
    int32_t kept = 0;
    PB_EACH (occupant, state->occupants) {
        int64_t other_start = (*occupant)->typical_offset;
        int64_t other_end = other_start + (*occupant)->typical_bytes;
        if (other_start < end && start < other_end) {
            PB_PUSH(state->arena, state->by_storage[allocation->storage].former,
                    (*occupant)->storage);
        }
        if (other_start < start || other_end > end) {
            state->occupants.items[kept++] = *occupant;
        }
    }
    state->occupants.count = kept;
    PB_PUSH(state->arena, state->occupants, allocation);
}

static void find_needs(orderer *state, int32_t step) {
    state->needed.count = 0;
    PB_EACH (touch, state->steps[step].touches) {
        int32_t place = state->workspace->allocation_of[touch->storage];
        if (place >= 0 && state->workspace->allocations.items[place].first_step == step &&
            !state->workspace->allocations.items[place].is_exclusive) {
            take_over(state, &state->workspace->allocations.items[place]);
        }
        PB_EACH (former, state->by_storage[touch->storage].former) {
            wait_for(state, *former, true);
        }
        if (!touch->writes || !state->storages[touch->storage].is_assembled) {
            wait_for(state, touch->storage, touch->writes);
        }
    }
    PB_EACH (touch, state->steps[step].touches) {
        users *known = &state->by_storage[touch->storage];
        if (!touch->writes) {
            PB_PUSH(state->arena, known->readers, step);
            continue;
        }
        if (!state->storages[touch->storage].is_assembled) {
            *known = (users){0};
        }
        PB_PUSH(state->arena, known->writers, step);
    }
}

/* The order so far. Steps are counted from the start of the program. */
typedef struct sequence {
    int32_t first, words;
    uint64_t *ancestors;               /* `words` for each step */
    int32_t stream_ends[MOST_STREAMS]; /* before `first` while a stream is unused */
} sequence;

static uint64_t *ancestors_of(const sequence *order, int32_t step) {
    return order->ancestors + (size_t)(step - order->first) * (size_t)order->words;
}

/* Steps before the sequence are all over when it starts. */
static bool comes_after(const sequence *order, int32_t step, int32_t earlier) {
    int32_t position = earlier - order->first;
    return position < 0 ||
           ancestors_of(order, step)[position / WORD_BITS] >> position % WORD_BITS & 1;
}

static void inherit(sequence *order, int32_t step, int32_t earlier) {
    for (int32_t i = 0; earlier >= order->first && i < order->words; i++) {
        ancestors_of(order, step)[i] |= ancestors_of(order, earlier)[i];
    }
}

/* Of the streams whose end a step waits for anyway, the latest. Failing that, the stalest. */
static int32_t *choose_stream(sequence *order, pb_numbers needed, int32_t step) {
    int32_t *awaited = NULL;
    int32_t *stalest = order->stream_ends;
    for (int32_t *end = order->stream_ends; end < order->stream_ends + MOST_STREAMS; end++) {
        bool is_awaited = comes_after(order, step, *end);
        PB_EACH (earlier, needed) {
            is_awaited |= *earlier == *end;
        }
        awaited = is_awaited && (!awaited || *end > *awaited) ? end : awaited;
        stalest = *end < *stalest ? end : stalest;
    }
    return awaited ? awaited : stalest;
}

static void order_sequence(orderer *state, int32_t first, int32_t end) {
    sequence order = {first, (end - first + WORD_BITS - 1) / WORD_BITS};
    order.ancestors = PB_NEW(state->arena, uint64_t, (size_t)(end - first) * (size_t)order.words);
    for (int32_t stream = 0; stream < MOST_STREAMS; stream++) {
        order.stream_ends[stream] = first - 1;
    }
    for (int32_t step = first; step < end; step++) {
        find_needs(state, step);
        PB_EACH (needed, state->needed) {
            inherit(&order, step, *needed);
        }
        int32_t *stream_end = choose_stream(&order, state->needed, step);
        inherit(&order, step, *stream_end);
        PB_PUSH(state->arena, state->needed, *stream_end);
        *stream_end = step;
        PB_EACH (needed, state->needed) {
            int32_t position = *needed - first;
            if (!comes_after(&order, step, *needed)) {
                ancestors_of(&order, step)[position / WORD_BITS] |= UINT64_C(1)
                                                                    << position % WORD_BITS;
                PB_PUSH(state->arena, state->dependencies[step], *needed);
            }
        }
    }
}

/* By step: whether it starts a sequence. Only launches and copies of one block share one. */
static const bool *find_sequence_starts(pb_arena *arena, pb_memory_steps steps) {
    bool *starts = PB_NEW(arena, bool, steps.count + 1);
    for (int32_t i = 0; i < steps.count; i++) {
        const pb_memory_step *step = &steps.items[i];
        if (!pb_step_is_straight(step->kind)) {
            starts[i] = starts[i + 1] = true;
            starts[i + 1 + step->lengths[0]] = true;
            starts[i + 1 + step->lengths[0] + step->lengths[1]] = true;
        }
    }
    starts[steps.count] = true;
    return starts;
}

static void run_in_order(orderer *state, int32_t first, int32_t end) {
    for (int32_t step = first; step < end; step++) {
        find_needs(state, step);
        if (step > first) {
            PB_PUSH(state->arena, state->dependencies[step], step - 1);
        }
    }
}

const pb_numbers *pb_find_dependencies(const pb_schedule *schedule, pb_memory_steps steps,
                                       const pb_workspace *workspace) {
    pb_arena *arena = schedule->arena;
    orderer state = {arena,
                     schedule->storages.items,
                     steps.items,
                     workspace,
                     PB_NEW(arena, pb_numbers, steps.count),
                     PB_NEW(arena, users, schedule->storages.count)};
    const bool *starts = find_sequence_starts(arena, steps);
    for (int32_t first = 0, end = 1; end <= steps.count; end++) {
        if (!starts[end]) {
            continue;
        }
        /* With symbolic sizes, any two temporaries that are not alive together may overlap. */
        if (workspace->is_static && end - first <= LONGEST_ORDERED_SEQUENCE) {
            order_sequence(&state, first, end);
        } else {
            run_in_order(&state, first, end);
        }
        first = end;
    }
    return state.dependencies;
}
