/* A queue's cache of sequences. Each sequence of a routine is kept for a few shapes, so that a
 * caller who alternates between them pays for no patches. Past that, the one used longest ago is
 * taken over for the new shape: patching a graph is far cheaper than building one. */
#include "gpu/run/sequence.h"

#include <stdlib.h>

#include "base/map.h"

enum {
    SHAPES_KEPT = 8 /* the usual count of batch-size buckets; a graph holds device memory */
};

static uint64_t hash_shape(const pb_frame *frame, const pb_step *steps, int32_t count) {
    uint64_t shape = 0;
    for (int32_t i = 0; i < count; i++) {
        if (steps[i].kind == PB_STEP_LAUNCH) {
            const pb_slot *grid = steps[i].launch.grid;
            int64_t key[] = {(int64_t)shape, frame->values[grid[0]], frame->values[grid[1]],
                             frame->values[grid[2]]};
            shape = pb_hash(key, sizeof key);
        }
    }
    return shape;
}

void pb_gpu_sequence_free_all(const pb_gpu_image *image, pb_gpu_sequence *cache) {
    while (cache) {
        pb_gpu_sequence *next = cache->next;
        pb_gpu_drop_graph(image, cache);
        for (int32_t i = 0; i < cache->count; i++) {
            free(cache->records[i].work.arguments);
        }
        free(cache);
        cache = next;
    }
}

static pb_error *make_records(const pb_gpu_image *image, const pb_routine *routine,
                              int32_t first_step, int32_t count, pb_gpu_sequence *sequence) {
    *sequence = (pb_gpu_sequence){.routine = routine, .first_step = first_step, .count = count};
    for (int32_t i = 0; i < count; i++) {
        PB_RETURN_IF_ERROR(pb_gpu_record_make(image, &routine->steps.items[first_step + i],
                                              &sequence->records[i]));
    }
    return NULL;
}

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
            sequence->count != count) {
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
        sequence = calloc(1, sizeof *sequence + (size_t)count * sizeof(pb_gpu_record));
        if (!sequence) {
            return pb_out_of_memory();
        }
        pb_error *error = make_records(image, routine, first_step, count, sequence);
        if (error) {
            pb_gpu_sequence_free_all(image, sequence);
            return error;
        }
    }
    sequence->next = *cache;
    *cache = *result = sequence;
    if (sequence->is_current && sequence->version == frame->version) {
        return NULL;
    }

    sequence->is_current = false;
    sequence->version = frame->version;
    sequence->shape = hash_shape(frame, routine->steps.items + first_step, count);
    for (int32_t i = 0; i < count; i++) {
        PB_RETURN_IF_ERROR(pb_gpu_record_refresh(image, frame, &sequence->records[i]));
    }
    sequence->is_current = true;
    return NULL;
}

pb_error *pb_gpu_run_steps(const pb_gpu_image *image, const pb_gpu_sequence *sequence,
                           void *stream) {
    for (int32_t i = 0; i < sequence->count; i++) {
        const pb_gpu_record *record = &sequence->records[i];
        const pb_gpu_work *work = &record->work;
        if (record->is_empty) {
            continue;
        }
        int status = work->function ? image->vendor->launch(work, stream)
                                    : image->calls->copy(work->to, work->from, work->size, stream);
        PB_RETURN_IF_ERROR(pb_error_wrap(pb_gpu_check(image->vendor, status, "queue a step"), "%s",
                                         record->step->label));
    }
    return NULL;
}
