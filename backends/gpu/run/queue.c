/* One context's line of work on a GPU: a stream, its own or the caller's, and cached sequences.
 *
 * A caller's stream is only borrowed: once a run has been queued, its owner may destroy it. So an
 * event is recorded after the run, and later waits use that. But an event costs about a microsecond
 * and keeps kernels from overlapping, which a long burst of short runs cannot afford. Such a burst
 * records none, and whatever must wait for it waits for the whole device. */
#include <stdlib.h>

#include "gpu/run/device.h"
#include "gpu/run/sequence.h"
#include "runtime/decision.h"

enum {
    LONG_BURST = 8 /* runs in a row on one stream, with no wait between them */
};

/* How to wait for the work that has been queued. */
typedef enum tracking {
    NOTHING_QUEUED,
    BY_STREAM,
    BY_EVENT,
    BY_DEVICE,
} tracking;

typedef struct gpu_queue {
    const pb_gpu_image *image;
    void *own_stream;
    void *stream;
    bool is_capturing; /* the caller is recording `stream` into a graph, so nothing runs yet */

    tracking tracking;
    void *busy_stream; /* has the queued work; it may be gone unless that is tracked by stream */
    pb_thread busy_thread;
    void *event;
    int32_t burst;

    void *shared_word; /* with unified addressing, the device knows it by the same address */
    pb_gpu_sequence *sequences;
} gpu_queue;

static pb_error *leave(const gpu_queue *queue, int status, const char *action) {
    return pb_gpu_leave(queue->image, pb_gpu_check(queue->image->vendor, status, action));
}

static void track_by_stream(gpu_queue *queue, void *stream) {
    queue->tracking = BY_STREAM;
    queue->busy_stream = stream;
    queue->busy_thread = pb_thread_self();
}

static pb_error *enter_to_queue_work(gpu_queue *queue) {
    if (!queue->is_capturing) {
        track_by_stream(queue, queue->stream);
    }
    return pb_gpu_enter(queue->image);
}

static int wait_for_work(const gpu_queue *queue) {
    const pb_gpu_calls *calls = queue->image->calls;
    switch (queue->tracking) {
    case BY_STREAM:
        return calls->wait_for_stream(queue->busy_stream);
    case BY_EVENT:
        return calls->wait_for_event(queue->event);
    case BY_DEVICE:
        return calls->wait_for_device();
    case NOTHING_QUEUED:
        break;
    }
    return 0;
}

static void forget_work(gpu_queue *queue) {
    queue->tracking = NOTHING_QUEUED;
    queue->burst = 0;
}

static int drain(gpu_queue *queue) {
    int status = wait_for_work(queue);
    forget_work(queue);
    return status;
}

pb_error *pb_gpu_open(pb_image *handle, int32_t threads, pb_external_pool external_pool,
                      pb_queue **result) {
    (void)threads, (void)external_pool;
    *result = NULL;
    gpu_queue *queue = calloc(1, sizeof *queue);
    if (!queue) {
        return pb_out_of_memory();
    }
    queue->image = (const pb_gpu_image *)handle;
    const pb_gpu_calls *calls = queue->image->calls;
    pb_error *error = pb_gpu_enter(queue->image);
    if (!error) {
        int status = calls->create_stream(&queue->own_stream, PB_GPU_STREAM_NON_BLOCKING);
        status = status ? status : calls->create_event(&queue->event, PB_GPU_EVENT_DISABLE_TIMING);
        status = status ? status
                        : calls->allocate_on_host(&queue->shared_word, sizeof(pb_loop_status),
                                                  PB_GPU_HOST_MEMORY_MAPPED);
        error = leave(queue, status, "create a stream");
    }
    if (error) {
        pb_gpu_close((pb_queue *)queue);
        return error;
    }
    queue->stream = queue->own_stream;
    *(pb_loop_status *)queue->shared_word = (pb_loop_status){0};
    *result = (pb_queue *)queue;
    return NULL;
}

void pb_gpu_close(pb_queue *handle) {
    gpu_queue *queue = (gpu_queue *)handle;
    if (!queue) {
        return;
    }
    const pb_gpu_calls *calls = queue->image->calls;
    bool entered = calls->push_context(queue->image->context) == 0;
    drain(queue);
    pb_gpu_sequence_free_all(queue->image, queue->sequences);
    if (queue->shared_word) {
        calls->release_on_host(queue->shared_word);
    }
    if (queue->event) {
        calls->destroy_event(queue->event);
    }
    if (queue->own_stream) {
        calls->destroy_stream(queue->own_stream);
    }
    if (entered) {
        pb_gpu_leave(queue->image, NULL);
    }
    free(queue);
}

/* One handle stands for a different stream on each thread. */
static bool is_busy_stream(const gpu_queue *queue, const void *stream) {
    return stream == queue->busy_stream && ((uintptr_t)stream != PB_GPU_STREAM_PER_THREAD ||
                                            queue->busy_thread == pb_thread_self());
}

/* Makes what is later put on `stream` follow the work that is on another. */
static int hand_over(gpu_queue *queue, void *stream) {
    const pb_gpu_calls *calls = queue->image->calls;
    if (queue->tracking == BY_DEVICE) {
        return drain(queue);
    }
    int status =
        queue->tracking == BY_STREAM ? calls->record_event(queue->event, queue->busy_stream) : 0;
    status = status ? status : calls->queue_wait(stream, queue->event, 0);
    if (status == 0) {
        track_by_stream(queue, stream);
        queue->burst = 0;
    }
    return status;
}

pb_error *pb_gpu_use_stream(pb_queue *handle, bool callers, void *stream) {
    gpu_queue *queue = (gpu_queue *)handle;
    stream = callers ? stream : queue->own_stream;
    bool changes = queue->tracking != NOTHING_QUEUED && !is_busy_stream(queue, stream);
    if (!callers && !changes) {
        queue->stream = stream;
        queue->is_capturing = false;
        return NULL;
    }
    PB_RETURN_IF_ERROR(pb_gpu_enter(queue->image));
    int capturing = 0;
    int status = callers ? queue->image->calls->is_capturing(stream, &capturing) : 0;
    /* What is captured runs when its graph is launched, so its order is the caller's concern. */
    if (status == 0 && !capturing && changes) {
        status = hand_over(queue, stream);
    }
    if (status == 0) {
        queue->stream = stream;
        queue->is_capturing = capturing != 0;
    }
    return leave(queue, status, "use the stream");
}

bool pb_gpu_is_capturing(pb_queue *handle) {
    return ((gpu_queue *)handle)->is_capturing;
}

static bool record_event(gpu_queue *queue) {
    const pb_gpu_calls *calls = queue->image->calls;
    if (calls->push_context(queue->image->context) != 0) {
        return false;
    }
    int status = calls->record_event(queue->event, queue->busy_stream);
    pb_gpu_leave(queue->image, NULL);
    return status == 0;
}

void pb_gpu_return_stream(pb_queue *handle) {
    gpu_queue *queue = (gpu_queue *)handle;
    bool stays_valid = queue->busy_stream == NULL || queue->busy_stream == queue->own_stream;
    if (queue->tracking == BY_STREAM && !stays_valid) {
        queue->burst += queue->burst < LONG_BURST;
        queue->tracking = queue->burst < LONG_BURST && record_event(queue) ? BY_EVENT : BY_DEVICE;
    }
    queue->stream = queue->own_stream;
    queue->is_capturing = false;
}

/* By default, an allocation spoils any capture that is under way, on any thread. */
pb_error *pb_gpu_allocate(pb_queue *handle, size_t size, void **memory) {
    const pb_gpu_image *image = ((gpu_queue *)handle)->image;
    *memory = NULL;
    PB_RETURN_IF_ERROR(pb_gpu_enter(image));
    int mode = PB_GPU_CAPTURE_MODE_RELAXED;
    int status = image->calls->exchange_capture_mode(&mode);
    pb_error *error = pb_gpu_check(image->vendor, status, "allocate memory");
    if (!error) {
        error = pb_gpu_take_memory(image, size, memory);
        image->calls->exchange_capture_mode(&mode);
    }
    return pb_gpu_leave(image, error);
}

void pb_gpu_release(pb_queue *handle, void *memory) {
    gpu_queue *queue = (gpu_queue *)handle;
    if (memory && queue->image->calls->push_context(queue->image->context) == 0) {
        /* After a failure the work is still tracked, so that the next wait reports it. */
        if (wait_for_work(queue) == 0) {
            forget_work(queue);
        }
        queue->image->calls->release(memory);
        pb_gpu_leave(queue->image, NULL);
    }
}

int32_t *pb_gpu_shared_word(pb_queue *handle) {
    return ((gpu_queue *)handle)->shared_word;
}

bool pb_gpu_holds(pb_queue *handle, const void *address) {
    const pb_gpu_image *image = ((gpu_queue *)handle)->image;
    return image->vendor->holds(image->ordinal, address);
}

pb_error *pb_gpu_copy(pb_queue *handle, void *to, const void *from, size_t size) {
    gpu_queue *queue = (gpu_queue *)handle;
    PB_RETURN_IF_ERROR(enter_to_queue_work(queue));
    return leave(queue, size ? queue->image->calls->copy(to, from, size, queue->stream) : 0,
                 "copy memory");
}

pb_error *pb_gpu_clear(pb_queue *handle, void *memory, size_t size) {
    gpu_queue *queue = (gpu_queue *)handle;
    PB_RETURN_IF_ERROR(enter_to_queue_work(queue));
    return leave(queue, size ? queue->image->calls->fill(memory, 0, size, queue->stream) : 0,
                 "clear memory");
}

/* A stream being captured takes no graph, and a single step is cheaper without one. So is a repeat
 * whose trip count may never come again: a node takes longer to build than a kernel to launch. */
static pb_error *run_sequence(gpu_queue *queue, pb_gpu_sequence *sequence, double *seconds) {
    if (seconds) {
        return pb_gpu_run_timed(queue->image, sequence, queue->stream, seconds);
    }
    bool is_unproven = sequence->has_repeat && !sequence->has_run;
    sequence->has_run = true;
    if (queue->is_capturing || (!sequence->has_decision && (sequence->count <= 1 || is_unproven))) {
        return pb_gpu_run_steps(queue->image, sequence, queue->stream);
    }
    return pb_gpu_run_graph(queue->image, sequence, queue->stream);
}

/* A capture's records get the nodes of the caller's graph, so they are not kept. */
pb_error *pb_gpu_execute(pb_queue *handle, const pb_frame *frame, const pb_routine *routine,
                         int32_t first_step, int32_t end_step) {
    gpu_queue *queue = (gpu_queue *)handle;
    PB_RETURN_IF_ERROR(enter_to_queue_work(queue));
    pb_gpu_sequence *captured = NULL;
    pb_gpu_sequence *sequence = NULL;
    pb_error *error =
        pb_gpu_sequence_get(queue->image, queue->is_capturing ? &captured : &queue->sequences,
                            frame, routine, first_step, end_step, &sequence);
    error = error ? error : run_sequence(queue, sequence, frame->seconds);
    pb_gpu_sequence_free_all(queue->image, captured);
    return pb_gpu_leave(queue->image, error);
}

bool pb_gpu_takes(pb_queue *handle, pb_step_kind kind) {
    bool needs_decision = kind == PB_STEP_BRANCH || kind == PB_STEP_LOOP;
    return needs_decision ? ((gpu_queue *)handle)->image->conditionals != NULL
                          : kind != PB_STEP_READ;
}

bool pb_gpu_is_working(pb_queue *handle) {
    gpu_queue *queue = (gpu_queue *)handle;
    if (queue->image->calls->push_context(queue->image->context) != 0) {
        return false;
    }
    bool is_working = queue->image->conditionals->is_working(queue->stream);
    pb_gpu_leave(queue->image, NULL);
    return is_working;
}

pb_error *pb_gpu_wait(pb_queue *handle) {
    gpu_queue *queue = (gpu_queue *)handle;
    PB_RETURN_IF_ERROR(pb_gpu_enter(queue->image));
    return leave(queue, drain(queue), "finish the work");
}
