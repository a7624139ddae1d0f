/* POSIX threads, and the count of processors that Linux lets this process keep busy. */
#include "platform/threads.h"

#include <dlfcn.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/integer.h"
#include "platform/cgroup.h"

/* With OMP_PROC_BIND, an OpenMP runtime binds the main thread to one place, GNU's as soon as it is
 * loaded, and threads that start later inherit that. Only its list of places still tells what the
 * process was given. A mask that is no place is the host's own choice, and stays as it is.
 * It gives whether the mask was a place. */
static bool undo_openmp_binding(cpu_set_t *mask) {
    int (*binding)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "omp_get_proc_bind");
    int (*count_places)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "omp_get_num_places");
    int (*place_size)(int) = (int (*)(int))dlsym(RTLD_DEFAULT, "omp_get_place_num_procs");
    void (*list_place)(int, int *) =
        (void (*)(int, int *))dlsym(RTLD_DEFAULT, "omp_get_place_proc_ids");
    if (!binding || !count_places || !place_size || !list_place || !binding()) {
        return false;
    }
    cpu_set_t all;
    CPU_ZERO(&all);
    bool is_bound = false;
    for (int place = count_places() - 1; place >= 0; place--) {
        int size = place_size(place);
        if (size > CPU_SETSIZE) {
            return false;
        }
        int members[CPU_SETSIZE];
        list_place(place, members);
        cpu_set_t own;
        CPU_ZERO(&own);
        for (int i = 0; i < size; i++) {
            CPU_SET(members[i], &own);
        }
        is_bound |= CPU_EQUAL(&own, mask);
        CPU_OR(&all, &all, &own);
    }
    if (is_bound) {
        *mask = all;
    }
    return is_bound;
}

int32_t pb_processor_count(void) {
    int64_t processors = sysconf(_SC_NPROCESSORS_ONLN);
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        undo_openmp_binding(&allowed);
        processors = CPU_COUNT(&allowed);
    }
    return (int32_t)pb_larger(
        1, pb_smaller(pb_smaller(processors, pb_cgroup_processors()), PB_MAX_THREADS));
}

int64_t pb_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int pb_thread_start(pb_thread *thread, void *(*body)(void *data), void *data) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    cpu_set_t mask;
    bool is_bound = sched_getaffinity(0, sizeof mask, &mask) == 0 && undo_openmp_binding(&mask);
    int failure = is_bound ? pthread_attr_setaffinity_np(&attributes, sizeof mask, &mask) : 0;

    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t started = 0;
    failure = failure ? failure : pthread_create(&started, &attributes, body, data);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    *thread = (pb_thread)started;
    return failure;
}

void pb_thread_join(pb_thread thread) {
    pthread_join((pthread_t)thread, NULL);
}

pb_thread pb_thread_self(void) {
    return (pb_thread)pthread_self();
}

void pb_thread_yield(void) {
    sched_yield();
}

void pb_thread_sleep(int32_t nanoseconds) {
    nanosleep(&(struct timespec){.tv_nsec = nanoseconds}, NULL);
}

void pb_futex_wait(atomic_int *word, int value) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
}

void pb_futex_wake(atomic_int *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

int pb_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    return pthread_atfork(before, in_parent, in_child);
}

void pb_lock_take(pb_lock *lock) {
    int process = getpid();
    while (atomic_exchange(&lock->holder, process) == process) {
        pb_futex_wait(&lock->holder, process);
    }
}

void pb_lock_release(pb_lock *lock) {
    atomic_store(&lock->holder, 0);
    pb_futex_wake(&lock->holder);
}

pb_error *pb_run_once(pb_once *once, pb_error *(*start)(void)) {
    pb_lock_take(&once->lock);
    pb_error *error = once->is_done ? NULL : start();
    once->is_done = !error;
    pb_lock_release(&once->lock);
    return error;
}

typedef struct loop {
    pb_loop_body body;
    void *data;
    int64_t count;
    atomic_int_fast64_t next;
    pb_error *_Atomic error;
} loop;

static void take_items(loop *shared, bool on_caller) {
    for (int64_t item; !shared->error && (item = shared->next++) < shared->count;) {
        pb_error *error = shared->body(shared->data, item, on_caller);
        if (!atomic_compare_exchange_strong(&shared->error, &(pb_error *){NULL}, error)) {
            pb_error_free(error);
        }
    }
}

static void *work(void *shared) {
    take_items(shared, false);
    return NULL;
}

pb_error *pb_parallel_for(int64_t count, int32_t threads, pb_loop_body body, void *data) {
    loop shared = {body, data, count};
    pb_thread workers[PB_MAX_THREADS];
    int64_t wanted = pb_smaller(pb_smaller(threads, PB_MAX_THREADS), count) - 1;
    int32_t started = 0;
    while (started < wanted && pb_thread_start(&workers[started], work, &shared) == 0) {
        started++;
    }
    take_items(&shared, true);
    while (started > 0) {
        pb_thread_join(workers[--started]);
    }
    return shared.error;
}
