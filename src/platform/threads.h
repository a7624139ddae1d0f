/* Threads that stay out of the host program's way. */
#ifndef PB_PLATFORM_THREADS_H
#define PB_PLATFORM_THREADS_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/error.h"

enum {
    PB_MAX_THREADS = 1024
};

/* How many threads can run at once, given the affinity mask and any cgroup quota. At least 1. Where
 * OpenMP has bound the caller to one of its places, the mask is that of them all. */
int32_t pb_processor_count(void);

/* A clock that never goes back. */
int64_t pb_nanoseconds(void);

typedef uintptr_t pb_thread;

/* Starts a thread that has that mask, and takes none of the process's signals. Gives 0 or the
 * number of the error. */
int pb_thread_start(pb_thread *thread, void *(*body)(void *data), void *data);
void pb_thread_join(pb_thread thread);
pb_thread pb_thread_self(void);

/* Three ways to let time pass: in a spin loop, offering the core to other threads, and asleep. */
static inline void pb_thread_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}
void pb_thread_yield(void);
void pb_thread_sleep(int32_t nanoseconds); /* less than a second */

/* Sleeps if the word holds `value`, until a wake, or for no reason. A wake ends one sleep. */
void pb_futex_wait(atomic_int *word, int value);
void pb_futex_wake(atomic_int *word);

/* Has these called around every fork. Gives 0 or the number of the error. */
int pb_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* A lock that a forked child finds open, even if another thread held it. So what it guards must be
 * whole at all times. A zeroed one is open. */
typedef struct pb_lock {
    atomic_int holder; /* a process's id, or 0 */
} pb_lock;

void pb_lock_take(pb_lock *lock);
void pb_lock_release(pb_lock *lock);

/* A start that must succeed once in a process. A zeroed one has not yet. */
typedef struct pb_once {
    pb_lock lock;
    bool is_done;
} pb_once;

/* Calls `start`, on one thread at a time, unless it has succeeded before. */
pb_error *pb_run_once(pb_once *once, pb_error *(*start)(void));

typedef pb_error *(*pb_loop_body)(void *data, int64_t item, bool on_caller);

/* Starts the items in order, on the caller and on as many other threads as can be had, up to
 * `threads` in all. It is for coarse work: those threads end before it returns. After an error no
 * further item is started, and the first error is the result. */
pb_error *pb_parallel_for(int64_t count, int32_t threads, pb_loop_body body, void *data);

#endif
