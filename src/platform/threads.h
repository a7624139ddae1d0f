/* Threads that stay out of the host program's way. */
#ifndef PB_PLATFORM_THREADS_H
#define PB_PLATFORM_THREADS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "pb.h"

enum {
    PB_MAX_THREADS = 1024
};

/* The host program's own threads, if it has offered them. */
typedef struct pb_external_pool {
    pb_parallel_callback run; /* or NULL */
    void *user;
} pb_external_pool;

/* How many threads can run at once, given the affinity mask and any cgroup quota. At least 1. Where
 * OpenMP has bound the caller to one of its places, the mask is that of them all. */
int32_t pb_processor_count(void);

/* A clock that never goes back. */
int64_t pb_nanoseconds(void);

/* Starts a thread that has that mask, and takes none of the process's signals. Gives 0 or the
 * number of the error. */
int pb_thread_start(pthread_t *thread, void *(*body)(void *data), void *data);

/* A lock that a forked child finds open, even if another thread held it. So what it guards must be
 * whole at all times. A zeroed one is open. */
typedef struct pb_lock {
    atomic_int holder; /* a process's id, or 0 */
} pb_lock;

void pb_lock_take(pb_lock *lock);
void pb_lock_release(pb_lock *lock);

/* Does one item. After a false result, no further item is started. */
typedef bool (*pb_loop_body)(void *data, int64_t item, bool on_caller);

/* Starts the items in order, on the caller and on as many other threads as can be had, up to
 * `threads` in all. It is for coarse work: those threads end before it returns. */
void pb_parallel_for(int64_t count, int32_t threads, pb_loop_body body, void *data);

#endif
