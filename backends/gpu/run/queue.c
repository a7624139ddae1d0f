/* One context's line of work on a GPU: a stream, its own or the caller's, and cached stretches. */
#include <stdlib.h>

#include "gpu/run/device.h"
#include "gpu/run/stretch.h"

typedef struct gpu_queue {
    const pb_gpu_image *image;
    void *own_stream;
    void *stream;
    void *handover;    /* an event, by which the next stream waits for this one */
    bool is_capturing; /* the caller is recording `stream` into a graph, so nothing runs yet */
    bool is_busy;
    void *busy_stream; /* touched only while `is_busy`: later its owner may destroy it */
    void *shared_word; /* with unified addressing, the device knows it by the same address */
    pb_gpu_stretch *stretches;
} gpu_queue;

static pb_error *leave(const gpu_queue *queue, int status, const char *action) {
    return pb_gpu_leave(queue->image, pb_gpu_check(queue->image->vendor, status, action));
}

static pb_error *enter_to_queue_work(gpu_queue *queue) {
    if (!queue->is_capturing) {
        queue->is_busy = true;
        queue->busy_stream = queue->stream;
    }
    return pb_gpu_enter(queue->image);
}

static int drain(gpu_queue *queue) {
    int status = queue->is_busy ? queue->image->calls->wait_for_stream(queue->busy_stream) : 0;
    queue->is_busy = false;
    return status;
}

pb_error *pb_gpu_open(pb_image *handle, int32_t threads, pb_queue **result) {
    (void)threads;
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
        status =
            status ? status : calls->create_event(&queue->handover, PB_GPU_EVENT_DISABLE_TIMING);
        status = status ? status
                        : calls->allocate_on_host(&queue->shared_word, sizeof(int32_t),
                                                  PB_GPU_HOST_MEMORY_MAPPED);
        error = leave(queue, status, "create a stream");
    }
    if (error) {
        pb_gpu_close((pb_queue *)queue);
        return error;
    }
    queue->stream = queue->own_stream;
    *(int32_t *)queue->shared_word = 0;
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
    pb_gpu_stretch_free_all(queue->image, queue->stretches);
    if (queue->shared_word) {
        calls->release_on_host(queue->shared_word);
    }
    if (queue->handover) {
        calls->destroy_event(queue->handover);
    }
    if (queue->own_stream) {
        calls->destroy_stream(queue->own_stream);
    }
    if (entered) {
        pb_gpu_leave(queue->image, NULL);
    }
    free(queue);
}

pb_error *pb_gpu_use_stream(pb_queue *handle, bool callers, void *stream) {
    gpu_queue *queue = (gpu_queue *)handle;
    if (!callers && queue->stream == queue->own_stream) {
        return NULL;
    }
    stream = callers ? stream : queue->own_stream;
    const pb_gpu_calls *calls = queue->image->calls;
    PB_RETURN_IF_ERROR(pb_gpu_enter(queue->image));
    int capturing = 0;
    int status = callers ? calls->is_capturing(stream, &capturing) : 0;
    /* What is captured runs when its graph is launched, so its order is the caller's concern. */
    if (status == 0 && !capturing && queue->is_busy && stream != queue->busy_stream) {
        status = calls->record_event(queue->handover, queue->busy_stream);
        status = status ? status : calls->queue_wait(stream, queue->handover, 0);
        queue->busy_stream = status ? queue->busy_stream : stream;
    }
    if (status == 0) {
        queue->stream = stream;
        queue->is_capturing = capturing != 0;
    }
    return leave(queue, status, "use the stream");
}

pb_error *pb_gpu_allocate(pb_queue *handle, size_t size, void **memory) {
    const pb_gpu_image *image = ((gpu_queue *)handle)->image;
    *memory = NULL;
    PB_RETURN_IF_ERROR(pb_gpu_enter(image));
    return pb_gpu_leave(image, pb_gpu_take_memory(image, size, memory));
}

void pb_gpu_release(pb_queue *handle, void *memory) {
    gpu_queue *queue = (gpu_queue *)handle;
    if (memory && queue->image->calls->push_context(queue->image->context) == 0) {
        /* After a failure the queue stays busy, so that the next wait reports it. */
        queue->is_busy = drain(queue) != 0;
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

/* A single step is cheaper without a graph, and a stream being captured takes no graph. */
static pb_error *run_stretch(gpu_queue *queue, pb_gpu_stretch *stretch, double *seconds) {
    if (seconds) {
        return pb_gpu_run_timed(queue->image, stretch, queue->stream, seconds);
    }
    if (stretch->count <= 1 || queue->is_capturing) {
        return pb_gpu_run_steps(queue->image, stretch, queue->stream);
    }
    return pb_gpu_run_graph(queue->image, stretch, queue->stream);
}

pb_error *pb_gpu_execute(pb_queue *handle, const pb_frame *frame, const pb_routine *routine,
                         int32_t first_step, int32_t end_step) {
    gpu_queue *queue = (gpu_queue *)handle;
    PB_RETURN_IF_ERROR(enter_to_queue_work(queue));
    pb_gpu_stretch *stretch = NULL;
    pb_error *error = pb_gpu_stretch_get(queue->image, &queue->stretches, frame, routine,
                                         first_step, end_step, &stretch);
    return pb_gpu_leave(queue->image, error ? error : run_stretch(queue, stretch, frame->seconds));
}

pb_error *pb_gpu_wait(pb_queue *handle) {
    gpu_queue *queue = (gpu_queue *)handle;
    PB_RETURN_IF_ERROR(pb_gpu_enter(queue->image));
    return leave(queue, drain(queue), "finish the work");
}
