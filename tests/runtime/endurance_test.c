/* Long use, and use from many threads at once, through the public API alone. */
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/process_state.h"
#include "runtime/sample.h"
#include "support/random.h"

enum {
    SIDE = 96,
    THREADS = 6,
    SLACK_BYTES = 64 << 10, /* the C library keeps a little for threads and loaded code */
};

/* y = x times a matrix that is all `fill`, so every element of y tells which model made it. */
static pb_error *compile_model(float fill, const char *cache, pb_program **program) {
    static _Thread_local float weights[SIDE * SIDE];
    for (int32_t i = 0; i < SIDE * SIDE; i++) {
        weights[i] = fill;
    }
    pb_graph *graph = pb_graph_create();
    pb_value operands[] = {
        pb_input(graph, "x", PB_F32, (pb_dim[]){pb_graph_dim(graph, "rows", 1, 2, SIDE), SIDE}, 2),
        pb_weight(graph, "w", PB_F32, (pb_dim[]){SIDE, SIDE}, 2, weights, sizeof weights)};
    pb_output(graph, "y", pb_op(graph, "matmul", operands, 2, NULL, NULL, 0));
    pb_options *options = options_with("cache", cache);
    pb_error *error = pb_compile(graph, options, program);
    pb_options_free(options);
    pb_graph_free(graph);
    return error;
}

/* The model's fill, or -1 if the run fails or its elements disagree. */
static float fill_of(pb_context *context, int64_t rows) {
    static _Thread_local float x[SIDE * SIDE];
    static _Thread_local float y[SIDE * SIDE];
    size_t size = (size_t)rows * SIDE * sizeof(float);
    for (int64_t row = 0; row < rows; row++) {
        x[row * SIDE + row] = 1;
    }
    pb_error *error = pb_set_shape(context, 0, 0, (int64_t[]){rows, SIDE}, 2);
    error = error ? error : pb_run(context, 0, &(pb_bytes){x, size}, 1, &(pb_buffer){y, size}, 1);
    bool is_whole = !error;
    for (int64_t i = 0; i < rows * SIDE; i++) {
        is_whole &= y[i] == y[0];
    }
    pb_error_free(error);
    return is_whole ? y[0] : -1;
}

/* Frees the program. */
static float run_once(pb_program *program) {
    pb_options *options = options_with("threads", "2");
    pb_context *context = NULL;
    pb_error_free(pb_context_create(program, options, &context));
    pb_options_free(options);
    pb_program_free(program);
    float fill = fill_of(context, SIDE);
    pb_context_free(context);
    return fill;
}

/* ---- Nothing grows ---- */

typedef struct holdings {
    size_t heap;
    int32_t mappings, descriptors, threads;
} holdings;

static holdings holdings_now(pb_arena *arena) {
    pb_arena scratch = {.outer = arena};
    int32_t mappings = 0;
    for (const char *text = read_test_file(&scratch, "/proc/self/maps").data; *text; text++) {
        mappings += *text == '\n';
    }
    pb_arena_release(&scratch);
    struct mallinfo2 heap = mallinfo2();
    return (holdings){heap.uordblks + heap.hblkhd, mappings, count_descriptors(),
                      count_files("/proc/self/task")};
}

/* A sanitizer has a heap and mappings of its own. A thread that was joined may linger in /proc. */
static void assert_flat(pb_arena *arena, holdings before) {
    holdings after = holdings_now(arena);
    for (int32_t tries = 0; tries < 100 && after.threads > before.threads; tries++) {
        usleep(10000);
        after = holdings_now(arena);
    }
    assert_int_equal(after.descriptors, before.descriptors);
    assert_in_range(after.threads, 1, before.threads);
    if (before.heap > 0) {
        assert_in_range(after.heap, 0, before.heap + SLACK_BYTES);
        assert_in_range(after.mappings, 0, before.mappings + 2);
    }
}

ARENA_TEST(a_million_runs_leave_the_process_as_it_was) {
    pb_program *program;
    pb_context *context;
    assert_ok(compile_model(3, "off", &program));
    assert_ok(pb_context_create(program, NULL, &context));
    assert_true(fill_of(context, SIDE) == 3);
    holdings before = holdings_now(arena);
    for (int32_t run = sample_size(20000, 1000000); run > 0; run--) {
        assert_true(fill_of(context, run % 1000 ? 1 + run % 3 : SIDE) == 3);
    }
    assert_flat(arena, before);
    pb_context_free(context);
    pb_program_free(program);
}

ARENA_TEST(so_do_ten_thousand_loads) {
    const char *path = pb_format(arena, "%s/model.pbart", make_test_folder(arena));
    pb_program *program;
    assert_ok(compile_model(3, "off", &program));
    assert_ok(pb_save(program, path));
    assert_true(run_once(program) == 3);
    holdings before = holdings_now(arena);
    for (int32_t cycle = sample_size(500, 10000); cycle > 0; cycle--) {
        pb_options *options = options_with("map", cycle % 2 ? "on" : "off");
        assert_ok(pb_load(path, options, &program));
        pb_options_free(options);
        assert_true(run_once(program) == 3);
    }
    assert_flat(arena, before);
}

/* ---- Many threads ---- */

typedef struct crowd {
    const char *path;
    atomic_int started, wrong, refusals, answers[2];
    atomic_bool is_over;
    pthread_t threads[THREADS];
} crowd;

static void start_crowd(crowd *all, void *(*body)(void *)) {
    for (int32_t i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&all->threads[i], NULL, body, all), 0);
    }
}

static void end_crowd(crowd *all) {
    all->is_over = true;
    for (int32_t i = 0; i < THREADS; i++) {
        pthread_join(all->threads[i], NULL);
    }
    assert_int_equal(all->wrong, 0);
}

static void *compile_and_run(void *data) {
    crowd *all = data;
    for (int32_t iteration = 0; iteration < 2; iteration++) {
        float fill = (float)++all->started;
        pb_program *program;
        pb_error_free(compile_model(fill, all->path, &program));
        all->wrong += run_once(program) != fill;
    }
    return NULL;
}

ARENA_TEST(threads_compile_and_run_at_once_over_one_cache) {
    crowd all = {make_test_folder(arena)};
    start_crowd(&all, compile_and_run);
    end_crowd(&all);
}

static void *reload(void *data) {
    crowd *all = data;
    while (!all->is_over) {
        pb_program *program;
        pb_error *error = pb_load(all->path, NULL, &program);
        float fill = error ? 0 : run_once(program);
        all->refusals += pb_error_code(error) == PB_CORRUPT;
        all->answers[0] += fill == 1;
        all->answers[1] += fill == 2;
        all->wrong += error ? pb_error_code(error) != PB_CORRUPT : fill != 1 && fill != 2;
        pb_error_free(error);
    }
    return NULL;
}

/* The file is written as careless tools write it: in place, in pieces, and sometimes cut first. */
ARENA_TEST(an_answer_is_wholly_one_models_while_the_file_changes) {
    crowd all = {pb_format(arena, "%s/model.pbart", make_test_folder(arena))};
    pb_buffer files[2];
    for (int32_t i = 0; i < 2; i++) {
        pb_program *program;
        assert_ok(compile_model((float)(1 + i), "off", &program));
        assert_ok(pb_save(program, all.path));
        pb_program_free(program);
        files[i] = read_test_file(arena, all.path);
    }
    FILE *file = fopen(all.path, "r+");
    assert_non_null(file);
    start_crowd(&all, reload);
    uint64_t seed = 1;
    const int32_t wanted = sample_size(50, 2000);
    bool is_written = true;
    for (int32_t iteration = 0;
         is_written && !all.wrong &&
         (all.answers[0] < wanted || all.answers[1] < wanted || all.refusals < wanted);
         iteration++) {
        pb_buffer next = files[iteration % 2];
        size_t cut = (size_t)random_between(&seed, 0, (int32_t)next.size);
        is_written = (random_one_in(&seed, 2) || ftruncate(fileno(file), (off_t)cut) == 0) &&
                     pwrite(fileno(file), next.data, cut, 0) == (ssize_t)cut && usleep(200) == 0 &&
                     pwrite(fileno(file), next.data, next.size, 0) == (ssize_t)next.size &&
                     ftruncate(fileno(file), (off_t)next.size) == 0 && usleep(2000) == 0;
    }
    end_crowd(&all);
    fclose(file);
    assert_true(is_written);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_million_runs_leave_the_process_as_it_was),
        cmocka_unit_test(so_do_ten_thousand_loads),
        cmocka_unit_test(threads_compile_and_run_at_once_over_one_cache),
        cmocka_unit_test(an_answer_is_wholly_one_models_while_the_file_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
