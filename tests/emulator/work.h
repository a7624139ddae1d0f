/* What streams and graphs hold. */
#ifndef PB_EMULATOR_WORK_H
#define PB_EMULATOR_WORK_H

#include "emulator/driver.h"

typedef enum work_kind {
    WORK_LAUNCH,
    WORK_COPY,
    WORK_FILL,
    WORK_EVENT,
    WORK_CONDITIONAL,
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
    uint64_t handle;
    void *bodies[2];        /* a conditional's graphs, which it owns. A loop has one */
    const void *executable; /* that queued it, or NULL */
} work;

/* An independent copy. */
work clone_work(const work *original);
void free_work(const work *item);

/* Copies of a graph's nodes, from malloc, in a random order that keeps to its edges. */
work *order_nodes(const void *handle, const void *executable, size_t *count);

/* The value that a kernel has given a conditional node's handle since this was last asked. */
int take_condition(uint64_t handle, bool *value);

/* A launch of a copy of the kernel's parameter. */
work launch_work(void *function, pb_cuda_geometry geometry, void **parameters);

/* Fails for a stream that has been destroyed. */
int check_stream(void *handle);

bool is_capturing(void *stream);

/* Whether any stream still has work of this executable graph's. */
bool is_running(const void *executable);

/* These take over the work, for a stream and for a graph, where it follows the node `last`, if
 * there is one, and takes its place. */
void queue_work(void *handle, work item);
void capture_work(void *handle, work item, void **last);

/* A pseudo-random number below `limit`, from a sequence that PB_EMULATOR_SEED starts. */
unsigned random_below(unsigned limit);

#endif
