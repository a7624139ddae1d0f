/* Work stealing. A launch's tasks are split into contiguous ranges, one a thread. The caller takes
 * the first and offers the others to idle workers, through a mailbox that each worker watches.
 * Worker k usually gets range k + 1, so from launch to launch a core finds the same rows in its
 * cache.
 *
 * Whoever finishes a range goes on to steal from the others, and the caller takes back any offer
 * that has not been accepted by then. So a launch never waits for a worker that is asleep,
 * descheduled or busy for another caller; only for tasks that are under way. */
#include "cpu/run/thread_pool.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "platform/float_mode.h"
#include "platform/pages.h"
#include "platform/threads.h"

enum {
    /* What different cores write is kept this far apart: they fetch cache lines in pairs. */
    SEPARATION = 128,

    /* A waiting thread spins, then also yields, then sleeps. The gap between two launches falls in
     * the first phase; the gap between two runs of a busy caller, in the second. */
    SPIN_NANOSECONDS = 50 * 1000,
    YIELD_NANOSECONDS = 1000 * 1000,
    SPINS_PER_LOOK = 32, /* at the clock, which costs about as much as one spin */
};

/* A mailbox holds one of these, or a range's address, with ACCEPTED added once work has begun. */
enum {
    IDLE = 0,
    ACCEPTED = 1,
    QUIT = 2,
};

typedef struct worker {
    alignas(SEPARATION) atomic_uintptr_t mailbox;
    atomic_int is_asleep; /* a futex */
    pb_thread thread;
} worker;

/* All that a worker needs to start is in its range, within one cache line. */
typedef struct task_range {
    alignas(SEPARATION) _Atomic(uint64_t) left; /* first << 32 | end, in grains */
    int64_t grain;                              /* 1 task, unless there are billions */
    int64_t tasks;
    pb_cpu_kernel kernel;
    const void *arguments;
    void *scratch;
    int32_t number, range_count;
} task_range;

struct pb_thread_group {
    int32_t threads;
    pb_external_pool external_pool;
    bool uses_pool;
    int32_t processors; /* what concurrent callers share */
    int32_t workers;    /* how many the pool should have, with this group in it */
    void *scratch;
    task_range ranges[]; /* one for each thread */
};

static struct {
    pb_lock lock; /* for starting and stopping workers */
    bool handles_forks;
    int32_t demand; /* the workers that all groups would like */
    atomic_int started;
    alignas(SEPARATION) atomic_int callers; /* launches under way */
} pool;

static worker workers[PB_MAX_THREADS];

/* ---- Waiting ---- */

/* Waits for a mailbox to hold something else than `held`. False if it is time to sleep instead. */
static bool watch(atomic_uintptr_t *mailbox, uintptr_t held) {
    for (int64_t start = 0;;) {
        for (int32_t i = 0; i < SPINS_PER_LOOK; i++) {
            if (atomic_load_explicit(mailbox, memory_order_acquire) != held) {
                return true;
            }
            pb_thread_pause();
        }
        int64_t now = pb_nanoseconds();
        start = start ? start : now;
        if (now - start > YIELD_NANOSECONDS) {
            return false;
        }
        if (now - start > SPIN_NANOSECONDS) {
            pb_thread_yield();
        }
    }
}

/* The worker sets its flag and then reads its mailbox; a caller does the reverse. Both are
 * sequentially consistent, so at least one sees the other's write. */
static void sleep_until_woken(worker *self) {
    atomic_store(&self->is_asleep, 1);
    if (atomic_load(&self->mailbox) == IDLE) {
        pb_futex_wait(&self->is_asleep, 1);
    }
    atomic_store(&self->is_asleep, 0);
}

static void wake(worker *sleeper) {
    if (atomic_load(&sleeper->is_asleep) && atomic_exchange(&sleeper->is_asleep, 0)) {
        pb_futex_wake(&sleeper->is_asleep);
    }
}

/* ---- Working ---- */

/* Taking half of what is left makes few, long calls at first, and small ones at the end, where
 * balance matters. Neighbouring tasks share operands, so the range's owner goes front to back, and
 * others take from the far end. */
static void drain_range(task_range *source, const task_range *own) {
    uint64_t left = atomic_load_explicit(&source->left, memory_order_relaxed);
    while (left >> 32 < (uint32_t)left) {
        int64_t count = pb_larger(1, (int64_t)((uint32_t)left - (left >> 32)) / 2);
        int64_t first = source == own ? (int64_t)(left >> 32) : (uint32_t)left - count;
        uint64_t rest = source == own ? left + ((uint64_t)count << 32) : left - (uint64_t)count;
        if (atomic_compare_exchange_weak(&source->left, &left, rest)) {
            int64_t end = pb_smaller((first + count) * own->grain, own->tasks);
            own->kernel(own->arguments, first * own->grain, end, own->scratch);
            left = atomic_load_explicit(&source->left, memory_order_relaxed);
        }
    }
}

static void work_from(task_range *own) {
    task_range *ranges = own - own->number;
    for (int32_t i = 0; i < own->range_count; i++) {
        drain_range(&ranges[(own->number + i) % own->range_count], own);
    }
}

static void *serve(void *data) {
    worker *self = data;
    pb_float_mode_set(PB_KERNEL_FLOAT_MODE);
    for (uintptr_t offer = IDLE; offer != QUIT; offer = atomic_load(&self->mailbox)) {
        if (offer == IDLE) {
            if (!watch(&self->mailbox, IDLE)) {
                sleep_until_woken(self);
            }
        } else if (atomic_compare_exchange_strong(&self->mailbox, &offer, offer + ACCEPTED)) {
            work_from((task_range *)offer);
            atomic_store_explicit(&self->mailbox, IDLE, memory_order_release);
        }
    }
    return NULL;
}

/* ---- Starting and stopping ---- */

static void lock_pool(void) {
    pb_lock_take(&pool.lock);
}

static void unlock_pool(void) {
    pb_lock_release(&pool.lock);
}

/* A forked child has the parent's groups, but none of its threads. */
static void forget_workers(void) {
    atomic_store(&pool.started, 0);
    atomic_store(&pool.callers, 0);
    unlock_pool();
}

static pb_error *start_workers(int32_t count) {
    lock_pool();
    int failure = 0;
    if (!pool.handles_forks) {
        failure = pb_on_fork(lock_pool, unlock_pool, forget_workers);
        pool.handles_forks = !failure;
    }
    while (!failure && atomic_load(&pool.started) < count) {
        worker *next = &workers[atomic_load(&pool.started)];
        atomic_store(&next->mailbox, IDLE);
        atomic_store(&next->is_asleep, 0);
        failure = pb_thread_start(&next->thread, serve, next);
        atomic_fetch_add(&pool.started, !failure);
    }
    unlock_pool();
    if (!failure) {
        return NULL;
    }
    return pb_error_new(PB_OUT_OF_MEMORY, "cannot start %d threads: %s; lower the option 'threads'",
                        count, strerror(failure));
}

static void stop_workers(void) {
    int32_t count = atomic_exchange(&pool.started, 0);
    for (int32_t i = 0; i < count; i++) {
        atomic_store(&workers[i].mailbox, QUIT);
        wake(&workers[i]);
    }
    for (int32_t i = 0; i < count; i++) {
        pb_thread_join(workers[i].thread);
    }
}

static pb_error *allocate_and_start(pb_thread_group *group, size_t scratch_bytes) {
    size_t stride = (size_t)pb_round_up((int64_t)scratch_bytes, SEPARATION);
    PB_RETURN_IF_ERROR(pb_pages_allocate((size_t)group->threads * stride, &group->scratch));
    for (int32_t i = 0; i < group->threads; i++) {
        group->ranges[i] =
            (task_range){.scratch = (char *)group->scratch + (size_t)i * stride, .number = i};
    }
    return group->uses_pool ? start_workers(group->workers) : NULL;
}

pb_error *pb_thread_group_create(int32_t threads, size_t scratch_bytes,
                                 pb_external_pool external_pool, pb_thread_group **group) {
    pb_thread_group *made =
        aligned_alloc(SEPARATION, sizeof *made + (size_t)threads * sizeof(task_range));
    *group = NULL;
    if (!made) {
        return pb_out_of_memory();
    }
    *made =
        (pb_thread_group){threads, external_pool, .uses_pool = threads > 1 && !external_pool.run};
    if (made->uses_pool) {
        made->processors = (int32_t)pb_larger(pb_processor_count(), threads);
        lock_pool();
        pool.demand += threads - 1;
        made->workers = (int32_t)pb_smaller(pool.demand, made->processors - 1);
        unlock_pool();
    }
    pb_error *error = allocate_and_start(made, scratch_bytes);
    if (error) {
        pb_thread_group_free(made);
        return error;
    }
    *group = made;
    return NULL;
}

void pb_thread_group_free(pb_thread_group *group) {
    if (!group) {
        return;
    }
    if (group->uses_pool) {
        lock_pool();
        pool.demand -= group->threads - 1;
        if (pool.demand == 0) {
            stop_workers();
        }
        unlock_pool();
    }
    free(group->scratch);
    free(group);
}

/* ---- Launching ---- */

static void partition(pb_thread_group *group, pb_cpu_kernel kernel, const void *arguments,
                      int64_t tasks, int32_t range_count) {
    int64_t grain = pb_ceiling_divide(tasks, UINT32_MAX);
    int64_t grains = pb_ceiling_divide(tasks, grain);
    for (int32_t i = 0; i < range_count; i++) {
        task_range *place = &group->ranges[i];
        uint64_t first = (uint64_t)pb_ceiling_divide(grains * i, range_count);
        uint64_t end = (uint64_t)pb_ceiling_divide(grains * (i + 1), range_count);
        atomic_store_explicit(&place->left, first << 32 | end, memory_order_relaxed);
        place->grain = grain;
        place->tasks = tasks;
        place->kernel = kernel;
        place->arguments = arguments;
        place->range_count = range_count;
    }
}

/* Gives how many ranges are taken or on offer, the caller's included. */
static int32_t offer_ranges(pb_thread_group *group, int32_t range_count, worker **assigned) {
    int32_t started = atomic_load(&pool.started);
    int32_t offered = 1;
    for (worker *next = workers; next < workers + started && offered < range_count; next++) {
        uintptr_t idle = IDLE;
        if (atomic_compare_exchange_strong(&next->mailbox, &idle,
                                           (uintptr_t)&group->ranges[offered])) {
            assigned[offered++] = next;
            wake(next);
        }
    }
    return offered;
}

static void reclaim_range(const task_range *place, worker *assigned) {
    uintptr_t offer = (uintptr_t)place;
    uintptr_t held = atomic_load(&assigned->mailbox);
    if (held == offer && atomic_compare_exchange_strong(&assigned->mailbox, &held, IDLE)) {
        return;
    }
    /* Only sleeping lets a worker of lower priority finish on the caller's core. */
    while (!watch(&assigned->mailbox, offer + ACCEPTED)) {
        pb_thread_sleep(SPIN_NANOSECONDS);
    }
}

static void work_in_external_pool(void *ranges, int32_t number) {
    pb_float_mode earlier_mode = pb_float_mode_get();
    pb_float_mode_set(PB_KERNEL_FLOAT_MODE);
    work_from((task_range *)ranges + number);
    pb_float_mode_set(earlier_mode);
}

pb_error *pb_thread_group_run(pb_thread_group *group, pb_cpu_kernel kernel, const void *arguments,
                              int64_t tasks) {
    if (group->threads == 1 || tasks == 1) {
        kernel(arguments, 0, tasks, group->ranges[0].scratch);
        return NULL;
    }
    if (group->external_pool.run) {
        int32_t range_count = (int32_t)pb_smaller(group->threads, tasks);
        partition(group, kernel, arguments, tasks, range_count);
        group->external_pool.run(group->external_pool.user, range_count, work_in_external_pool,
                                 group->ranges);
        return NULL;
    }
    if (atomic_load(&pool.started) < group->workers) {
        PB_RETURN_IF_ERROR(start_workers(group->workers));
    }
    /* Concurrent callers divide the processors, so that threads never outnumber them. */
    int32_t fair_share = group->processors / (atomic_fetch_add(&pool.callers, 1) + 1);
    int32_t range_count = (int32_t)pb_smaller(pb_smaller(group->threads, fair_share), tasks);
    if (range_count <= 1) {
        kernel(arguments, 0, tasks, group->ranges[0].scratch);
    } else {
        partition(group, kernel, arguments, tasks, range_count);
        worker *assigned[PB_MAX_THREADS]; /* by range */
        int32_t offered = offer_ranges(group, range_count, assigned);
        work_from(&group->ranges[0]);
        for (int32_t i = 1; i < offered; i++) {
            reclaim_range(&group->ranges[i], assigned[i]);
        }
    }
    atomic_fetch_sub(&pool.callers, 1);
    return NULL;
}
