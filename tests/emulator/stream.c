/* Streams and events. Work runs as late as is legal: only when something waits for its stream. A
 * kernel's failure is reported by the next wait and then forgotten, so that tests can go on. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "emulator/work.h"

typedef struct stream {
    struct stream *next;
    work *queued;
    size_t count, done;
    void *capture;  /* the graph that it is being recorded into */
    void *last;     /* the node there that its next work follows */
    bool is_spoilt; /* that capture can only fail */
    bool is_destroyed;
    int status;
    char failure[512];
} stream;

static stream default_stream;
static stream *streams = &default_stream;

static stream *destroyed_streams; /* kept, so that no handle is given out twice */
static _Thread_local stream *thread_stream;
static _Thread_local int capture_mode;

static stream *stream_of(void *handle) {
    if ((uintptr_t)handle != PB_GPU_STREAM_PER_THREAD) {
        return handle ? handle : &default_stream;
    }
    if (!thread_stream) {
        thread_stream = NEW(stream);
        thread_stream->next = streams;
        streams = thread_stream;
    }
    return thread_stream;
}

int check_stream(void *handle) {
    ASSUME(!stream_of(handle)->is_destroyed, INVALID_HANDLE, "the stream has been destroyed");
    return 0;
}

unsigned random_below(unsigned limit) {
    static uint64_t state;
    state = state ? state : (uint64_t)setting("PB_EMULATOR_SEED", 1);
    state = state * 6364136223846793005u + 1442695040888963407u; /* Knuth's generator */
    return (unsigned)((state >> 32) * limit >> 32);
}

work launch_work(void *function, pb_cuda_geometry geometry, void **parameters) {
    return clone_work(&(work){WORK_LAUNCH, {function, geometry, 1, .parameter = parameters[0]}});
}

static int run_work(const work *item) {
    struct timespec now;
    switch (item->kind) {
    case WORK_LAUNCH:
        return run_launch(&item->launch);
    case WORK_COPY:
        REQUIRE(!was_freed(item->to) && !was_freed(item->from), LAUNCH_FAILED,
                "a copy uses memory that has been freed");
        if (is_device_memory(item->to, 1) && !is_device_memory(item->from, 1)) {
            note_upload(item->to);
        }
        memmove(item->to, item->from, item->size);
        break;
    case WORK_FILL:
        memset(item->to, item->value, item->size);
        break;
    case WORK_EVENT:
        clock_gettime(CLOCK_MONOTONIC, &now);
        item->event->seconds = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
        item->event->is_pending = false;
        break;
    case WORK_CONDITIONAL:
        break;
    }
    return 0;
}

/* Puts the body that a conditional node's handle chooses in the place of the node, which is next in
 * its stream. A loop comes again after that. */
static int expand_conditional(stream *line) {
    work node = line->queued[line->done];
    bool holds = false;
    TRY(take_condition(node.handle, &holds));
    size_t count = 0;
    const void *body = node.bodies[holds ? 0 : 1];
    work *items = body ? order_nodes(body, node.executable, &count) : NULL;
    bool repeats = holds && !node.bodies[1];
    size_t rest = line->count - line->done - !repeats;
    items = grow(items, count * sizeof node, (count + rest + 1) * sizeof node);
    memcpy(items + count, line->queued + line->count - rest, rest * sizeof node);
    if (!repeats) {
        free_work(&node);
    }
    free(line->queued);
    line->queued = items;
    line->count = count + rest;
    line->done = 0;
    return 0;
}

static void run_next(stream *line) {
    const work *item = &line->queued[line->done];
    int status = 0;
    if (line->status == 0 && item->kind == WORK_CONDITIONAL) {
        status = expand_conditional(line);
        if (status == 0) {
            return;
        }
    } else if (line->status == 0 || item->kind == WORK_EVENT) {
        status = run_work(item);
    }
    if (status != 0) {
        const char *words;
        cuGetErrorString(status, &words);
        snprintf(line->failure, sizeof line->failure, "%s", words);
        line->status = status;
    }
    free_work(item);
    line->done++;
}

static void drain(stream *line) {
    while (line->done < line->count) {
        run_next(line);
    }
    free(line->queued);
    line->queued = NULL;
    line->count = line->done = 0;
}

void drain_all_streams(void) {
    for (stream *line = streams; line; line = line->next) {
        drain(line);
    }
}

bool is_capturing(void *handle) {
    return stream_of(handle)->capture;
}

bool is_running(const void *executable) {
    for (const stream *line = streams; line; line = line->next) {
        for (size_t i = line->done; i < line->count; i++) {
            if (line->queued[i].executable == executable) {
                return true;
            }
        }
    }
    return false;
}

int check_captures(const char *function, bool waits_for_device) {
    bool is_allowed = true;
    for (stream *line = streams; line; line = line->next) {
        if (line->capture && (waits_for_device || capture_mode != PB_GPU_CAPTURE_MODE_RELAXED)) {
            line->is_spoilt = true;
            is_allowed = false;
        }
    }
    REQUIRE(is_allowed, CAPTURE_UNSUPPORTED, "%s is not allowed during a capture", function);
    return 0;
}

/* Ends a wait, with the stream's failure. */
static int report(stream *line) {
    REQUIRE(!setting("PB_EMULATOR_POISONED", 0), LAUNCH_FAILED, "an illegal memory access");
    int status = line->status;
    line->status = 0;
    return status ? refuse(status, "%s", line->failure) : 0;
}

void queue_work(void *handle, work item) {
    stream *line = stream_of(handle);
    if (line->capture) {
        capture_work(line->capture, item, &line->last);
        return;
    }
    if (item.kind == WORK_EVENT) {
        item.event->stream = line;
        item.event->is_pending = true;
    }
    line->queued = grow(line->queued, line->count * sizeof item, (line->count + 1) * sizeof item);
    line->queued[line->count++] = item;
}

/* ---- Streams ---- */

int cuStreamCreate(void **handle, unsigned flags) {
    IN_CONTEXT;
    REQUIRE(flags == PB_GPU_STREAM_NON_BLOCKING, INVALID_VALUE, "only such streams are emulated");
    stream *line = NEW(stream);
    line->next = streams;
    *handle = streams = line;
    emulator_counts.live_objects++;
    return 0;
}

int cuStreamDestroy_v2(void *handle) {
    LOCKED;
    TRY(check_stream(handle));
    stream **link = &streams;
    while (*link != handle) {
        link = &(*link)->next;
    }
    stream *line = handle;
    *link = line->next;
    drain(line);
    line->is_destroyed = true;
    line->next = destroyed_streams;
    destroyed_streams = line;
    emulator_counts.live_objects--;
    return 0;
}

int cuStreamSynchronize(void *handle) {
    LOCKED;
    REQUIRE_CONTEXT;
    TRY(check_stream(handle));
    stream *line = stream_of(handle);
    REQUIRE(!line->capture, CAPTURE_UNSUPPORTED, "a stream being captured cannot be waited for");
    emulator_counts.stream_waits++;
    drain(line);
    MAY_FAIL; /* even a wait that fails leaves no copy still to land in the host's memory */
    return report(line);
}

/* Each call lets the stream get one piece of work further. */
int cuStreamQuery(void *handle) {
    LOCKED;
    REQUIRE_CONTEXT;
    TRY(check_stream(handle));
    stream *line = stream_of(handle);
    REQUIRE(!line->capture, CAPTURE_UNSUPPORTED, "a stream being captured cannot be queried");
    if (line->done < line->count) {
        run_next(line);
    }
    return line->done < line->count ? PB_CUDA_ERROR_NOT_READY : line->status;
}

int cuCtxSynchronize(void) {
    IN_CONTEXT;
    TRY(check_captures(__func__, true));
    emulator_counts.device_waits++;
    drain_all_streams();
    for (stream *line = streams; line; line = line->next) {
        TRY(report(line));
    }
    return 0;
}

int cuStreamIsCapturing(void *handle, int *status) {
    IN_CONTEXT;
    TRY(check_stream(handle));
    *status = is_capturing(handle);
    return 0;
}

/* Every capture is in the global mode, which is the strictest. */
int cuStreamBeginCapture_v2(void *handle, int mode) {
    (void)mode;
    stream_of(handle)->is_spoilt = false;
    stream_of(handle)->last = NULL;
    return cuGraphCreate(&stream_of(handle)->capture, 0);
}

int cuStreamGetCaptureInfo_v3(void *handle, int *status, uint64_t *id, void **graph,
                              void *const **after, const pb_cuda_edge **edges, size_t *count) {
    IN_CONTEXT;
    REQUIRE(!id, INVALID_VALUE, "a capture's id is not emulated");
    stream *line = stream_of(handle);
    *status = line->capture != NULL;
    *graph = line->capture;
    *after = &line->last;
    *edges = NULL;
    *count = line->last != NULL;
    return 0;
}

int cuStreamUpdateCaptureDependencies_v2(void *handle, void **after, const pb_cuda_edge *edges,
                                         size_t count, unsigned flags) {
    IN_CONTEXT;
    REQUIRE(is_capturing(handle), INVALID_VALUE, "the stream is not being captured");
    REQUIRE(count == 1 && !edges && flags == PB_CU_STREAM_SET_CAPTURE_DEPENDENCIES, INVALID_VALUE,
            "only setting one plain dependency is emulated");
    stream_of(handle)->last = after[0];
    return 0;
}

int cuStreamEndCapture(void *handle, void **graph) {
    stream *line = stream_of(handle);
    *graph = line->capture;
    line->capture = NULL;
    if (line->is_spoilt) {
        cuGraphDestroy(*graph);
        *graph = NULL;
        return refuse(CAPTURE_INVALIDATED, "an earlier call has spoilt the capture");
    }
    return 0;
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
    int previous = capture_mode;
    capture_mode = *mode;
    *mode = previous;
    return 0;
}

int cuMemcpyAsync(void *to, const void *from, size_t size, void *handle) {
    IN_CONTEXT;
    TRY(check_stream(handle));
    bool writes_device = is_device_memory(to, 1);
    bool reads_device = is_device_memory(from, 1);
    REQUIRE(is_device_memory(to, size) == writes_device &&
                is_device_memory(from, size) == reads_device,
            INVALID_VALUE, "a copy of %zu bytes runs past its allocation", size);
    queue_work(handle, (work){WORK_COPY, .to = to, .from = from, .size = size});
    return 0;
}

int cuMemsetD8Async(void *memory, unsigned char value, size_t size, void *handle) {
    IN_CONTEXT;
    TRY(check_stream(handle));
    REQUIRE(is_device_memory(memory, size), INVALID_VALUE, "a fill is not within an allocation");
    queue_work(handle, (work){WORK_FILL, .to = memory, .size = size, .value = value});
    return 0;
}

int cuLaunchKernelEx(const pb_cuda_launch *request, void *function, void **parameters,
                     void **extra) {
    IN_CONTEXT;
    (void)extra;
    TRY(check_stream(request->stream));
    work item = launch_work(function, request->geometry, parameters);
    for (unsigned i = 0; i < request->attribute_count; i++) {
        const pb_cuda_attribute *attribute = &request->attributes[i];
        if (attribute->id == PB_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
            item.launch.cluster = (int)attribute->value.numbers[0];
        } else if (attribute->id == PB_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
            item.launch.is_early = attribute->value.numbers[0];
            emulator_counts.early_launches += item.launch.is_early;
        }
    }
    int status = check_launch(&item.launch);
    if (status != 0) {
        free(item.launch.parameter);
        return status;
    }
    queue_work(request->stream, item);
    return 0;
}

/* ---- Events ---- */

int cuEventCreate(void **handle, unsigned flags) {
    IN_CONTEXT;
    (void)flags;
    *handle = NEW(event);
    emulator_counts.live_objects++;
    return 0;
}

static void wait_for_event(const event *awaited) {
    if (awaited->is_pending) {
        drain(awaited->stream);
    }
}

int cuEventDestroy_v2(void *handle) {
    LOCKED;
    wait_for_event(handle);
    free(handle);
    emulator_counts.live_objects--;
    return 0;
}

int cuEventRecord(void *handle, void *line) {
    IN_CONTEXT;
    TRY(check_stream(line));
    queue_work(line, (work){WORK_EVENT, .event = handle});
    return 0;
}

int cuEventSynchronize(void *handle) {
    IN_CONTEXT;
    const event *awaited = handle;
    wait_for_event(awaited);
    return awaited->stream ? report(awaited->stream) : 0;
}

/* The waiting stream takes over the other's failure, which on a GPU belongs to the context. */
int cuStreamWaitEvent(void *handle, void *awaited, unsigned flags) {
    IN_CONTEXT;
    (void)flags;
    TRY(check_stream(handle));
    stream *line = stream_of(handle);
    stream *other = ((event *)awaited)->stream;
    wait_for_event(awaited);
    if (other && other != line && other->status != 0) {
        memcpy(line->failure, other->failure, sizeof line->failure);
        line->status = other->status;
        other->status = 0;
    }
    return 0;
}

int cuEventElapsedTime(float *milliseconds, void *start, void *end) {
    LOCKED;
    const event *first = start;
    const event *last = end;
    REQUIRE(!first->is_pending && !last->is_pending, INVALID_VALUE,
            "an event has not happened yet");
    *milliseconds = (float)((last->seconds - first->seconds) * 1e3);
    return 0;
}
