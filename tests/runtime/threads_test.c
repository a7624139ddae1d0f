/* The CPU's driver as a guest in a process: threads, signals, forks and the floating-point mode.
 * It is meant to be run under ThreadSanitizer too. */
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cpu/run/thread_pool.h"
#include "platform/float_mode.h"
#include "platform/threads.h"
#include "runtime/process_state.h"
#include "runtime/sample.h"

enum {
    MOST_TASKS = 300,
    CALLERS = 4,
};

/* A thread stays listed for a moment after it has been joined. */
static bool threads_come_to(int32_t count) {
    for (int32_t i = 0; i < 1000 && count_files("/proc/self/task") != count; i++) {
        usleep(1000);
    }
    return count_files("/proc/self/task") == count;
}

static int32_t threads_at_rest;

static void mark_tasks(const void *arguments, int64_t first, int64_t end, void *scratch) {
    int32_t *marks = (int32_t *)arguments;
    int64_t *own = scratch;
    for (*own = first; *own < end; ++*own) {
        marks[*own]++;
        if (*own % 64 == 63) {
            sched_yield();
        }
    }
}

/* Gives NULL if each task of each launch ran once. */
static void *launch_many(void *threads) {
    pb_thread_group *group;
    pb_error *error =
        pb_thread_group_create(*(int32_t *)threads, sizeof(int64_t), (pb_external_pool){0}, &group);
    for (int32_t tasks = 1; tasks < MOST_TASKS && !error; tasks++) {
        int32_t marks[MOST_TASKS] = {0};
        error = pb_thread_group_run(group, mark_tasks, marks, tasks);
        for (int32_t i = 0; i < MOST_TASKS && !error; i++) {
            error = marks[i] == (i < tasks) ? NULL : pb_error_new(PB_INTERNAL, "task %d", i);
        }
    }
    pb_thread_group_free(group);
    return error;
}

static void in_threads(void *(*body)(void *data), void *data) {
    pthread_t callers[CALLERS];
    for (int32_t i = 0; i < CALLERS; i++) {
        assert_int_equal(pthread_create(&callers[i], NULL, body, data), 0);
    }
    for (int32_t i = 0; i < CALLERS; i++) {
        void *error;
        pthread_join(callers[i], &error);
        assert_ok(error);
    }
}

static void each_task_runs_once(void **state) {
    (void)state;
    for (int32_t threads = 1; threads <= 9; threads += 4) {
        assert_ok(launch_many(&threads));
        in_threads(launch_many, &threads);
    }
}

static void count_tasks(const void *arguments, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    atomic_fetch_add((atomic_int_fast64_t *)arguments, end - first);
}

static void tasks_may_number_more_than_32_bits_hold(void **state) {
    (void)state;
    const int64_t tasks = (INT64_C(1) << 40) + 12345;
    atomic_int_fast64_t total = 0;
    pb_thread_group *group;
    assert_ok(pb_thread_group_create(3, 0, (pb_external_pool){0}, &group));
    assert_ok(pb_thread_group_run(group, count_tasks, &total, tasks));
    assert_int_equal(total, tasks);
    pb_thread_group_free(group);
}

typedef struct barrier {
    atomic_int present, shielded, in_mode;
} barrier;

/* Returns only when two threads are in it, which a real kernel must never rely on. */
static void meet(const void *arguments, int64_t first, int64_t end, void *scratch) {
    (void)first, (void)end, (void)scratch;
    barrier *room = (barrier *)arguments;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    room->shielded += sigismember(&blocked, SIGINT);
    room->in_mode += pb_float_mode_get() == PB_KERNEL_FLOAT_MODE;
    room->present++;
    while (room->present < 2) {
        sched_yield();
    }
}

static double processor_seconds(void) {
    return (double)clock() / CLOCKS_PER_SEC;
}

static void idle_workers_sleep_and_are_woken(void **state) {
    (void)state;
    pb_thread_group *group;
    fesetround(FE_UPWARD);
    assert_ok(pb_thread_group_create(2, 0, (pb_external_pool){0}, &group));
    usleep(50 * 1000);
    double before = processor_seconds();
    usleep(200 * 1000);
    double spent = processor_seconds() - before;

    barrier room = {0};
    assert_ok(pb_thread_group_run(group, meet, &room, 2));
    fesetround(FE_TONEAREST);
    pb_thread_group_free(group);
    assert_true(spent < 0.05);
    assert_int_equal(room.shielded, 1);
    assert_int_equal(room.in_mode, 1);
}

static void workers_are_shared_and_end_with_the_last_context(void **state) {
    (void)state;
    pb_context *alone = sample_context("1");
    assert_ok(sample_add(alone, 1000));
    assert_true(threads_come_to(threads_at_rest));

    char count[16];
    int32_t threads = pb_processor_count() + 1;
    snprintf(count, sizeof count, "%d", threads);
    pb_context *first = sample_context(count);
    pb_context *second = sample_context(count);
    pb_context_free(first);
    assert_ok(sample_add(second, 1000));
    assert_true(threads_come_to(threads_at_rest + threads - 1));
    pb_context_free(second);
    assert_true(threads_come_to(threads_at_rest));
    pb_context_free(alone);
}

typedef struct external_task {
    pb_task task;
    void *data;
} external_task;

static void *run_task(void *data) {
    external_task *given = data;
    given->task(given->data, 1);
    return NULL;
}

/* Runs the first task here, and the second on a thread of its own. */
static void lend_a_thread(void *calls, int32_t count, pb_task task, void *data) {
    pthread_t thread;
    assert_int_equal(count, 2);
    assert_int_equal(pthread_create(&thread, NULL, run_task, &(external_task){task, data}), 0);
    task(data, 0);
    pthread_join(thread, NULL);
    ++*(int32_t *)calls;
}

static void lend_nothing(void *calls, int32_t count, pb_task task, void *data) {
    while (count-- > 0) {
        task(data, count);
    }
    ++*(int32_t *)calls;
}

static void the_host_can_lend_its_own_threads(void **state) {
    (void)state;
    const pb_parallel_callback lenders[] = {lend_a_thread, lend_nothing};
    for (int32_t i = 0; i < PB_COUNT(lenders); i++) {
        int32_t calls = 0;
        pb_program *program = sample_program();
        pb_options *options = options_with("threads", "2");
        pb_options_set_parallel(options, lenders[i], &calls);
        pb_context *context;
        assert_ok(pb_context_create(program, options, &context));
        assert_ok(sample_add(context, 10000));
        assert_int_equal(calls, 2);
        assert_true(threads_come_to(threads_at_rest));
        pb_context_free(context);
        pb_options_free(options);
        pb_program_free(program);
    }
}

static void *use_program(void *program) {
    pb_error *error = NULL;
    for (int64_t round = 0; round < 10 && !error; round++) {
        pb_context *context;
        pb_options *options = options_with("threads", "8");
        error = pb_context_create(program, options, &context);
        for (int64_t n = 1; n < 3000 && !error; n += 500) {
            error = sample_add(context, n + round);
        }
        pb_context_free(context);
        pb_options_free(options);
    }
    return error;
}

static void threads_share_a_program(void **state) {
    (void)state;
    pb_program *program = sample_program();
    in_threads(use_program, program);
    pb_program_free(program);
}

static bool run_in_child(void *context) {
    bool works = !sample_add(context, 10000) && count_files("/proc/self/task") >= 3;
    pb_context_free(context);
    return works;
}

static bool free_in_child(void *context) {
    pb_context_free(context);
    return true;
}

static void a_forked_child_still_works(void **state) {
    (void)state;
#ifdef __SANITIZE_THREAD__
    print_message("ThreadSanitizer cannot start threads after a fork\n");
    skip();
#endif
    pb_context *context = sample_context("3");
    assert_ok(sample_add(context, 10000));
    usleep(100 * 1000); /* a sanitizer holds locks of its own while a thread starts */
    assert_in_child(run_in_child, context);
    assert_in_child(free_in_child, context);
    assert_ok(sample_add(context, 10000));
    pb_context_free(context);
}

static bool take_and_release(void *lock) {
    pb_lock_take(lock);
    pb_lock_release(lock);
    return true;
}

static void a_forked_child_finds_a_held_lock_open(void **state) {
    (void)state;
    pb_lock lock = {0};
    pb_lock_take(&lock);
    assert_in_child(take_and_release, &lock);
    pb_lock_release(&lock);
}

static bool pin_and_count(void *data) {
    (void)data;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    return sched_setaffinity(0, sizeof one, &one) == 0 && pb_processor_count() == 1;
}

static void the_default_count_respects_affinity(void **state) {
    (void)state;
    assert_in_child(pin_and_count, NULL);
}

static void the_hosts_float_mode_is_neither_used_nor_changed(void **state) {
    (void)state;
#ifdef __x86_64__
    const pb_float_mode hostile = 0xc040; /* to zero, no subnormals, every exception traps */
#else
    const pb_float_mode hostile = 0x1c00000; /* to zero, no subnormals */
#endif
    const float x[] = {3e-40F, 1, __builtin_inff(), 0};
    const float y[] = {1e-40F, 1e-10F, __builtin_inff(), 0};
    float results[2][4];
    pb_context *context = sample_context("2");
    pb_float_mode original = pb_float_mode_get();
    pb_float_mode_set(hostile);
    pb_error *error = pb_run(context, SAMPLE_ADD, (pb_bytes[]){{x, 16}, {y, 16}}, 2,
                             (pb_buffer[]){{results[0], 16}, {results[1], 16}}, 2);
    pb_float_mode after = pb_float_mode_get();
    pb_float_mode_set(original);
    assert_ok(error);
    assert_int_equal(after, hostile);
    assert_true(results[1][0] == x[0] - y[0] && results[1][0] > 0);
    assert_true(results[1][1] == 1);
    pb_context_free(context);
}

static void *do_nothing(void *data) {
    return data;
}

int main(void) {
    in_threads(do_nothing, NULL); /* a sanitizer starts its own thread with the first other one */
    usleep(50 * 1000);
    threads_at_rest = count_files("/proc/self/task");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once),
        cmocka_unit_test(tasks_may_number_more_than_32_bits_hold),
        cmocka_unit_test(idle_workers_sleep_and_are_woken),
        cmocka_unit_test(workers_are_shared_and_end_with_the_last_context),
        cmocka_unit_test(the_host_can_lend_its_own_threads),
        cmocka_unit_test(threads_share_a_program),
        cmocka_unit_test(a_forked_child_still_works),
        cmocka_unit_test(a_forked_child_finds_a_held_lock_open),
        cmocka_unit_test(the_default_count_respects_affinity),
        cmocka_unit_test(the_hosts_float_mode_is_neither_used_nor_changed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
