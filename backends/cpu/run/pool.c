/* A launch's tasks are dealt into seats, one contiguous range each. The caller takes the first seat
 * and offers the others to idle workers, through a mailbox that each worker watches. Worker k
 * usually gets seat k + 1, so from launch to launch a core finds the same rows in its cache.
 *
 * Whoever empties a seat goes on to empty the others, and the caller takes back any offer that has
 * not been accepted by then. So a launch never waits for a worker that is asleep, descheduled or
 * busy for another caller; only for tasks that are under way. */
#include "cpu/run/pool.h"

#include <linux/futex.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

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

/* A mailbox holds one of these, or a seat's address, with ACCEPTED added once work has begun. */
enum {
    IDLE = 0,
    ACCEPTED = 1,
    QUIT = 2,
};

typedef struct worker {
    alignas(SEPARATION) atomic_uintptr_t mailbox;
    atomic_int is_asleep; /* a futex */
    pthread_t thread;
} worker;

/* All that a worker needs to start is in its seat, within one cache line. */
typedef struct seat {
    alignas(SEPARATION) _Atomic(uint64_t) left; /* a range: first << 32 | end, in grains */
    int64_t grain;                              /* 1 task, unless there are billions */
    int64_t tasks;
    pb_cpu_kernel kernel;
    const void *arguments;
    void *scratch;
    int32_t number, seat_count;
} seat;

struct pb_team {
    int32_t threads;
    pb_lender lender;
    bool uses_pool;
    int32_t processors; /* what concurrent callers share */
    int32_t workers;    /* how many the pool should have, with this team in it */
    seat *seats;
    worker **helpers; /* by seat, during a launch */
    void *scratch;
};

static struct {
    pthread_mutex_t lock; /* for starting and stopping workers */
    bool handles_forks;
    int32_t demand; /* the helpers that all teams would like */
    atomic_int started;
    alignas(SEPARATION) atomic_int callers; /* launches under way */
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static worker workers[PB_MAX_THREADS];

/* ---- Waiting ---- */

static void spin(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

/* Waits for a mailbox to hold something else than `held`. False if it is time to sleep instead. */
static bool watch(atomic_uintptr_t *mailbox, uintptr_t held) {
    for (int64_t start = 0;;) {
        for (int32_t i = 0; i < SPINS_PER_LOOK; i++) {
            if (atomic_load_explicit(mailbox, memory_order_acquire) != held) {
                return true;
            }
            spin();
        }
        int64_t now = pb_nanoseconds();
        start = start ? start : now;
        if (now - start > YIELD_NANOSECONDS) {
            return false;
        }
        if (now - start > SPIN_NANOSECONDS) {
            sched_yield();
        }
    }
}

/* The worker sets its flag and then reads its mailbox; a caller does the reverse. Both are
 * sequentially consistent, so at least one sees the other's write. */
static void sleep_until_woken(worker *self) {
    atomic_store(&self->is_asleep, 1);
    if (atomic_load(&self->mailbox) == IDLE) {
        syscall(SYS_futex, &self->is_asleep, FUTEX_WAIT_PRIVATE, 1, NULL, NULL, 0);
    }
    atomic_store(&self->is_asleep, 0);
}

static void wake(worker *sleeper) {
    if (atomic_load(&sleeper->is_asleep) && atomic_exchange(&sleeper->is_asleep, 0)) {
        syscall(SYS_futex, &sleeper->is_asleep, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
    }
}

/* ---- Working ---- */

/* Taking half of what is left makes few, long calls at first, and small ones at the end, where
 * balance matters. Neighbouring tasks share operands, so the seat's owner goes front to back, and
 * others take from the far end. */
static void empty_seat(seat *source, const seat *own) {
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

static void work_from(seat *own) {
    seat *seats = own - own->number;
    for (int32_t i = 0; i < own->seat_count; i++) {
        empty_seat(&seats[(own->number + i) % own->seat_count], own);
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
            work_from((seat *)offer);
            atomic_store_explicit(&self->mailbox, IDLE, memory_order_release);
        }
    }
    return NULL;
}

/* ---- Starting and stopping ---- */

static void lock_pool(void) {
    pthread_mutex_lock(&pool.lock);
}

static void unlock_pool(void) {
    pthread_mutex_unlock(&pool.lock);
}

/* A forked child has the parent's teams, but none of its threads. */
static void forget_workers(void) {
    atomic_store(&pool.started, 0);
    atomic_store(&pool.callers, 0);
    unlock_pool();
}

static pb_error *start_workers(int32_t count) {
    lock_pool();
    int failure = 0;
    if (!pool.handles_forks) {
        failure = pthread_atfork(lock_pool, unlock_pool, forget_workers);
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
    char buffer[128];
    return pb_error_new(PB_OUT_OF_MEMORY, "cannot start %d threads: %s; lower the option 'threads'",
                        count, strerror_r(failure, buffer, sizeof buffer));
}

static void stop_workers(void) {
    int32_t count = atomic_exchange(&pool.started, 0);
    for (int32_t i = 0; i < count; i++) {
        atomic_store(&workers[i].mailbox, QUIT);
        wake(&workers[i]);
    }
    for (int32_t i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
    }
}

static pb_error *furnish(pb_team *team, size_t scratch_bytes) {
    size_t threads = (size_t)team->threads;
    size_t stride = (size_t)pb_round_up((int64_t)scratch_bytes, SEPARATION);
    PB_RETURN_IF_ERROR(pb_pages_allocate(threads * stride, &team->scratch));
    team->seats = aligned_alloc(SEPARATION, threads * sizeof(seat));
    team->helpers = calloc(threads, sizeof(worker *));
    if (!team->seats || !team->helpers) {
        return pb_out_of_memory();
    }
    for (int32_t i = 0; i < team->threads; i++) {
        team->seats[i] = (seat){.scratch = (char *)team->scratch + (size_t)i * stride, .number = i};
    }
    return team->uses_pool ? start_workers(team->workers) : NULL;
}

pb_error *pb_team_create(int32_t threads, size_t scratch_bytes, pb_lender lender, pb_team **team) {
    pb_team *made = calloc(1, sizeof *made);
    *team = NULL;
    if (!made) {
        return pb_out_of_memory();
    }
    made->threads = threads;
    made->lender = lender;
    made->uses_pool = threads > 1 && !lender.run;
    if (made->uses_pool) {
        made->processors = (int32_t)pb_larger(pb_processor_count(), threads);
        lock_pool();
        pool.demand += threads - 1;
        made->workers = (int32_t)pb_smaller(pool.demand, made->processors - 1);
        unlock_pool();
    }
    pb_error *error = furnish(made, scratch_bytes);
    if (error) {
        pb_team_free(made);
        return error;
    }
    *team = made;
    return NULL;
}

void pb_team_free(pb_team *team) {
    if (!team) {
        return;
    }
    if (team->uses_pool) {
        lock_pool();
        pool.demand -= team->threads - 1;
        if (pool.demand == 0) {
            stop_workers();
        }
        unlock_pool();
    }
    free(team->scratch);
    free(team->seats);
    free((void *)team->helpers);
    free(team);
}

/* ---- Launching ---- */

static void deal(pb_team *team, pb_cpu_kernel kernel, const void *arguments, int64_t tasks,
                 int32_t seat_count) {
    int64_t grain = pb_ceiling_divide(tasks, UINT32_MAX);
    int64_t grains = pb_ceiling_divide(tasks, grain);
    for (int32_t i = 0; i < seat_count; i++) {
        seat *place = &team->seats[i];
        uint64_t first = (uint64_t)pb_ceiling_divide(grains * i, seat_count);
        uint64_t end = (uint64_t)pb_ceiling_divide(grains * (i + 1), seat_count);
        atomic_store_explicit(&place->left, first << 32 | end, memory_order_relaxed);
        place->grain = grain;
        place->tasks = tasks;
        place->kernel = kernel;
        place->arguments = arguments;
        place->seat_count = seat_count;
    }
}

/* Gives how many seats are taken or on offer, the caller's included. */
static int32_t offer_seats(pb_team *team, int32_t seat_count) {
    int32_t started = atomic_load(&pool.started);
    int32_t offered = 1;
    for (worker *next = workers; next < workers + started && offered < seat_count; next++) {
        uintptr_t idle = IDLE;
        if (atomic_compare_exchange_strong(&next->mailbox, &idle,
                                           (uintptr_t)&team->seats[offered])) {
            team->helpers[offered++] = next;
            wake(next);
        }
    }
    return offered;
}

static void reclaim_seat(const seat *place, worker *helper) {
    uintptr_t offer = (uintptr_t)place;
    uintptr_t held = atomic_load(&helper->mailbox);
    if (held == offer && atomic_compare_exchange_strong(&helper->mailbox, &held, IDLE)) {
        return;
    }
    /* Only sleeping lets a helper of lower priority finish on the caller's core. */
    while (!watch(&helper->mailbox, offer + ACCEPTED)) {
        nanosleep(&(struct timespec){.tv_nsec = SPIN_NANOSECONDS}, NULL);
    }
}

static void work_on_loan(void *seats, int32_t number) {
    pb_float_mode lenders_mode = pb_float_mode_get();
    pb_float_mode_set(PB_KERNEL_FLOAT_MODE);
    work_from((seat *)seats + number);
    pb_float_mode_set(lenders_mode);
}

pb_error *pb_team_run(pb_team *team, pb_cpu_kernel kernel, const void *arguments, int64_t tasks) {
    if (team->threads == 1 || tasks == 1) {
        kernel(arguments, 0, tasks, team->seats[0].scratch);
        return NULL;
    }
    if (team->lender.run) {
        int32_t seat_count = (int32_t)pb_smaller(team->threads, tasks);
        deal(team, kernel, arguments, tasks, seat_count);
        team->lender.run(team->lender.user, seat_count, work_on_loan, team->seats);
        return NULL;
    }
    if (atomic_load(&pool.started) < team->workers) {
        PB_RETURN_IF_ERROR(start_workers(team->workers));
    }
    /* Concurrent callers divide the processors, so that threads never outnumber them. */
    int32_t fair_share = team->processors / (atomic_fetch_add(&pool.callers, 1) + 1);
    int32_t seat_count = (int32_t)pb_smaller(pb_smaller(team->threads, fair_share), tasks);
    if (seat_count <= 1) {
        kernel(arguments, 0, tasks, team->seats[0].scratch);
    } else {
        deal(team, kernel, arguments, tasks, seat_count);
        int32_t offered = offer_seats(team, seat_count);
        work_from(&team->seats[0]);
        for (int32_t i = 1; i < offered; i++) {
            reclaim_seat(&team->seats[i], team->helpers[i]);
        }
    }
    atomic_fetch_sub(&pool.callers, 1);
    return NULL;
}
