/* A queue's cache of sequences. Each sequence of a routine is kept for a few shapes, so that a
 * caller who alternates between them pays for no patches. Past that, the one used longest ago is
 * taken over for the new shape: patching a graph is far cheaper than building one. */
#include "gpu/run/sequence.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"

enum {
    SHAPES_KEPT = 8, /* the usual count of batch-size buckets; a graph holds device memory */
    /* Of records between barriers. Building a graph takes memory for each pair of them. */
    MOST_UNORDERED = 4096,
};

static uint64_t hash_shape(const pb_frame *frame, const pb_step *steps, int32_t count) {
    uint64_t shape = 0;
    for (int32_t i = 0; i < count; i++) {
        if (steps[i].kind == PB_STEP_LAUNCH) {
            const pb_slot *grid = steps[i].launch.grid;
            int64_t key[] = {(int64_t)shape, frame->values[grid[0]], frame->values[grid[1]],
                             frame->values[grid[2]]};
            shape = pb_hash(key, sizeof key);
        } else if (steps[i].kind == PB_STEP_REPEAT) {
            int64_t key[] = {(int64_t)shape, frame->values[steps[i].value]};
            shape = pb_hash(key, sizeof key);
        }
    }
    return shape;
}

static void keep_records(pb_gpu_sequence *sequence, int32_t count) {
    while (sequence->count > count) {
        free(sequence->records[--sequence->count].work.arguments);
        sequence->is_restructured = true;
    }
}

void pb_gpu_sequence_free_all(const pb_gpu_image *image, pb_gpu_sequence *cache) {
    while (cache) {
        pb_gpu_sequence *next = cache->next;
        pb_gpu_drop_graph(image, cache);
        keep_records(cache, 0);
        free(cache->records);
        free(cache);
        cache = next;
    }
}

/* ---- Bringing the records up to date ---- */

typedef struct recorder {
    const pb_gpu_image *image;
    pb_gpu_sequence *sequence;
    pb_frame frame;
    int64_t *symbols; /* and then the values: its own copies, once a repeat needs to count */
    int32_t next;     /* of the records */
} recorder;

/* False when memory has run out. */
static bool make_room(pb_gpu_sequence *sequence) {
    if (sequence->records && sequence->count < sequence->capacity) {
        return true;
    }
    int32_t capacity = 2 * sequence->capacity + sequence->end_step - sequence->first_step;
    pb_gpu_record *grown = realloc(sequence->records, (size_t)capacity * sizeof *grown);
    if (!grown) {
        return false;
    }
    sequence->records = grown;
    sequence->capacity = capacity;
    return true;
}

/* The next record is kept if it is this step's already. */
static pb_error *record_work(recorder *state, const pb_step *step, bool is_barrier) {
    pb_gpu_sequence *sequence = state->sequence;
    if (state->next == sequence->count || sequence->records[state->next].step != step) {
        keep_records(sequence, state->next);
        if (!make_room(sequence)) {
            return pb_out_of_memory();
        }
        PB_RETURN_IF_ERROR(pb_gpu_record_make(state->image, step, &sequence->records[state->next]));
        sequence->count++;
        sequence->is_restructured = true;
    }
    pb_gpu_record *record = &sequence->records[state->next++];
    record->is_barrier = is_barrier;
    record->position = (int32_t)(step - sequence->routine->steps.items);
    return pb_gpu_record_refresh(state->image, &state->frame, record);
}

static pb_error *set_counter(recorder *state, int32_t symbol, int64_t counter) {
    const pb_program *program = state->frame.program;
    size_t count = (size_t)program->symbols.count;
    if (!state->symbols) {
        state->symbols = malloc((count + (size_t)program->formulas.count) * sizeof(int64_t));
        if (!state->symbols) {
            return pb_out_of_memory();
        }
        memcpy(state->symbols, state->frame.symbols, count * sizeof(int64_t));
    }
    int64_t *values = state->symbols + count;
    state->symbols[symbol] = counter;
    state->frame.values = values;
    if (!pb_formulas_evaluate(program->formulas.items, program->formulas.count, state->symbols,
                              values)) {
        return pb_error_new(PB_LIMIT, "a size in a loop overflows 64 bits; use smaller shapes");
    }
    return NULL;
}

static pb_error *record_steps(recorder *state, const pb_step *first, int32_t count);

static pb_error *record_repeat(recorder *state, const pb_step *step) {
    int64_t trips = state->frame.values[step->value];
    if (step->symbol == PB_NO_SYMBOL) {
        return record_steps(state, step + 1, trips > 0 ? step->lengths[0] : 0);
    }
    state->sequence->has_repeat = true;
    for (int64_t counter = 0; counter < trips; counter++) {
        PB_RETURN_IF_ERROR(set_counter(state, step->symbol, counter));
        PB_RETURN_IF_ERROR(record_steps(state, step + 1, step->lengths[0]));
    }
    return NULL;
}

static pb_error *record_conditional(recorder *state, const pb_step *step) {
    int32_t decision = state->next;
    state->sequence->has_decision = true;
    PB_RETURN_IF_ERROR(record_work(state, step, true));
    int32_t lengths[PB_COUNT(step->lengths)];
    const pb_step *body = step + 1;
    for (int32_t i = 0; i < PB_COUNT(step->lengths); body += step->lengths[i++]) {
        int32_t start = state->next;
        PB_RETURN_IF_ERROR(record_steps(state, body, step->lengths[i]));
        if (step->kind == PB_STEP_LOOP && i == 0) {
            PB_RETURN_IF_ERROR(record_work(state, step, true));
        }
        lengths[i] = state->next - start;
    }
    pb_gpu_record *first = state->sequence->records + decision;
    first->decision.is_first = true;
    memcpy(first->lengths, lengths, sizeof lengths);
    return NULL;
}

static pb_error *record_steps(recorder *state, const pb_step *first, int32_t count) {
    int32_t unordered = 0;
    for (const pb_step *step = first; step < first + count; step += pb_step_length(step)) {
        if (pb_step_is_straight(step->kind)) {
            PB_RETURN_IF_ERROR(record_work(state, step, unordered++ % MOST_UNORDERED == 0));
            continue;
        }
        unordered = 0;
        if (step->kind == PB_STEP_REPEAT) {
            PB_RETURN_IF_ERROR(record_repeat(state, step));
        } else if (step->kind != PB_STEP_CHECK) {
            PB_RETURN_IF_ERROR(record_conditional(state, step));
        }
    }
    return NULL;
}

static pb_error *record_sequence(const pb_gpu_image *image, const pb_frame *frame,
                                 pb_gpu_sequence *sequence) {
    const pb_step *steps = sequence->routine->steps.items + sequence->first_step;
    int32_t count = sequence->end_step - sequence->first_step;
    uint64_t shape = hash_shape(frame, steps, count);
    sequence->has_run &= sequence->shape == shape;
    sequence->shape = shape;
    sequence->version = frame->version;

    recorder state = {image, sequence, *frame};
    pb_error *error = record_steps(&state, steps, count);
    keep_records(sequence, state.next);
    free(state.symbols);
    sequence->is_current = !error;
    return error;
}

/* ---- The cache ---- */

/* The link to the sequence that should serve this frame, or NULL if there is room for a new one. */
static pb_gpu_sequence **find_sequence(pb_gpu_sequence **cache, const pb_frame *frame,
                                       const pb_routine *routine, int32_t first_step,
                                       int32_t count) {
    pb_gpu_sequence **oldest = NULL;
    int32_t kept = 0;
    uint64_t shape = 0;
    for (pb_gpu_sequence **link = cache; *link; link = &(*link)->next) {
        const pb_gpu_sequence *sequence = *link;
        if (sequence->routine != routine || sequence->first_step != first_step ||
            sequence->end_step != first_step + count) {
            continue;
        }
        if (sequence->version == frame->version) {
            return link;
        }
        if (kept++ == 0) {
            shape = hash_shape(frame, routine->steps.items + first_step, count);
        }
        if (sequence->shape == shape) {
            return link;
        }
        oldest = link;
    }
    return kept < SHAPES_KEPT ? NULL : oldest;
}

pb_error *pb_gpu_sequence_get(const pb_gpu_image *image, pb_gpu_sequence **cache,
                              const pb_frame *frame, const pb_routine *routine, int32_t first_step,
                              int32_t end_step, pb_gpu_sequence **result) {
    int32_t count = end_step - first_step;
    pb_gpu_sequence *sequence = NULL;
    pb_gpu_sequence **link = find_sequence(cache, frame, routine, first_step, count);
    if (link) {
        sequence = *link;
        *link = sequence->next;
    } else {
        sequence = malloc(sizeof *sequence);
        if (!sequence) {
            return pb_out_of_memory();
        }
        *sequence = (pb_gpu_sequence){NULL, routine, first_step, end_step};
    }
    sequence->next = *cache;
    *cache = *result = sequence;
    bool is_current = sequence->is_current && sequence->version == frame->version;
    return is_current ? NULL : record_sequence(image, frame, sequence);
}

static pb_error *queue_record(const pb_gpu_image *image, pb_gpu_record *record,
                              bool may_start_early, void *stream) {
    if (pb_step_has_decision(record->step)) {
        return pb_gpu_capture_conditional(image, record, stream);
    }
    pb_gpu_work work = record->work;
    work.traits.starts_early &= may_start_early;
    int status = work.function ? image->vendor->launch(&work, stream)
                               : image->calls->copy(work.to, work.from, work.size, stream);
    return pb_gpu_check(image->vendor, status, "queue a step");
}

/* Where a routine has several steps, a kernel may load inputs before it waits. So the first must
 * not overlap the caller's kernels, which may be writing them. A graph's first never does. */
pb_error *pb_gpu_run_steps(const pb_gpu_image *image, pb_gpu_sequence *sequence, void *stream) {
    bool may_start_early = sequence->routine->steps.count == 1;
    for (int32_t i = 0; i < sequence->count; i += pb_gpu_record_length(&sequence->records[i])) {
        pb_gpu_record *record = &sequence->records[i];
        if (!record->is_empty) {
            PB_RETURN_IF_ERROR(pb_error_wrap(queue_record(image, record, may_start_early, stream),
                                             "%s", record->step->label));
            may_start_early = true;
        }
    }
    return NULL;
}
