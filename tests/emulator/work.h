/* What streams and graphs hold. */
#ifndef PB_EMULATOR_WORK_H
#define PB_EMULATOR_WORK_H

#include "emulator/driver.h"

typedef enum work_kind {
    WORK_LAUNCH,
    WORK_COPY,
    WORK_FILL,
    WORK_EVENT,
} work_kind;

typedef struct event {
    struct stream *stream; /* where it was last recorded */
    bool is_pending;
    double seconds;
} event;

typedef struct work {
    work_kind kind;
    launch launch;
    void *to;
    const void *from;
    size_t size;
    unsigned char value;
    event *event;
    const void *executable; /* that queued it, or NULL */
} work;

/* An independent copy. Release it by freeing its launch's parameter. */
work clone_work(const work *original);

/* A launch of a copy of the kernel's parameter. */
work launch_work(void *function, pb_cuda_geometry geometry, void **parameters);

/* Fails for a stream that has been destroyed. */
int check_stream(void *handle);

bool is_capturing(void *stream);

/* Whether any stream still has work of this executable graph's. */
bool is_running(const void *executable);

/* These take over the work, for a stream and for a graph, where it follows the last node. */
void queue_work(void *handle, work item);
void capture_work(void *handle, work item);

/* A pseudo-random number below `limit`, from a sequence that PB_EMULATOR_SEED starts. */
unsigned random_below(unsigned limit);

#endif
