/* A caller's streams and captured graphs, through the public API. It runs on each vendor's
 * emulator; with PB_TEST_GPU=cuda or hip, on this machine's GPU, leaving out what only the emulator
 * counts. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/context.h"
#include "support/captures.h"
#include "support/emulator.h"
#include "support/model.h"
#include "support/test.h"

enum {
    WIDTH = 64,
    FEW_ROWS = 2,
    MOST_ROWS = 64,
    ROW_BYTES = WIDTH * sizeof(float),
    TENSOR_BYTES = (MOST_ROWS + 1) * ROW_BYTES, /* with room for a misaligned start */
    LONG_BURST = 40,                            /* runs in a row */
};

enum {
    PRODUCTS, /* x: f32[rows, WIDTH] -> 4 x, by two launches with a temporary between them */
    LOOKUP,   /* index: i64 -> a row of the weights, or a fault */
    NONZERO,  /* x: f32[4] -> its places that are not zero, of a size that the data gives */
    NEGATION, /* flag: bool -> not flag */
};

static struct {
    const char *name;
    bool is_emulated;
    const pb_gpu_calls *calls;
    gpu_captures captures;
    pb_program *program;
} gpu;

/* What each test starts with. The caller's own context is current. */
static pb_context *context;
static void *stream;
static char *input, *output;
static emulated_counts before;

#define COUNTED(field) (gpu.is_emulated ? emulator_counts_now()->field - before.field : 0)

static pb_program *compile(void) {
    float doubling[WIDTH][WIDTH] = {0};
    for (int32_t i = 0; i < WIDTH; i++) {
        doubling[i][i] = 2;
    }
    pb_graph *graph = pb_graph_create();
    pb_dim square[] = {WIDTH, WIDTH};
    pb_dim shape[] = {pb_graph_dim(graph, "rows", 1, MOST_ROWS, MOST_ROWS), WIDTH};
    pb_value w = pb_weight(graph, "w", PB_F32, square, 2, doubling, sizeof doubling);
    pb_graph_entry(graph, "products");
    pb_value hidden =
        OP("relu", NULL, OP("matmul", NULL, pb_input(graph, "x", PB_F32, shape, 2), w));
    pb_output(graph, "y", OP("matmul", NULL, hidden, w));
    pb_graph_entry(graph, "lookup");
    pb_output(graph, "row", OP("gather", NULL, w, pb_input(graph, "index", PB_I64, NULL, 0)));
    pb_graph_entry(graph, "nonzero");
    pb_output(graph, "places",
              OP("non_zero", NULL, pb_input(graph, "x", PB_F32, (pb_dim[]){4}, 1)));
    pb_graph_entry(graph, "negation");
    pb_output(graph, "opposite", OP("not", NULL, pb_input(graph, "flag", PB_BOOL, NULL, 0)));

    pb_options *options = pb_options_create();
    pb_options_set(options, "target", gpu.name);
    pb_program *program;
    assert_ok(pb_compile(graph, options, &program));
    pb_options_free(options);
    pb_graph_free(graph);
    return program;
}

static void *new_stream(void) {
    void *made;
    assert_false(gpu.calls->create_stream(&made, PB_GPU_STREAM_NON_BLOCKING));
    return made;
}

static void end_stream(void *used) {
    assert_false(gpu.calls->wait_for_stream(used) || gpu.calls->destroy_stream(used));
}

static int set_up(void **state) {
    (void)state;
    assert_ok(pb_context_create(gpu.program, NULL, &context));
    before = gpu.is_emulated ? *emulator_counts_now() : before;
    assert_false(gpu.calls->allocate((void **)&input, TENSOR_BYTES) ||
                 gpu.calls->allocate((void **)&output, TENSOR_BYTES));
    float ones[TENSOR_BYTES / sizeof(float)];
    for (int32_t i = 0; i < PB_COUNT(ones); i++) {
        ones[i] = 1;
    }
    assert_ok(pb_device_copy(context, input, ones, sizeof ones));
    stream = new_stream();
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    end_stream(stream);
    pb_context_free(context);
    assert_false(gpu.calls->release(input) || gpu.calls->release(output));
    assert_int_equal(COUNTED(misuses), 0);
    return 0;
}

static pb_error *enqueue_products(int64_t rows, const void *from, void *to, void *on) {
    size_t size = (size_t)rows * ROW_BYTES;
    PB_RETURN_IF_ERROR(pb_set_shape(context, PRODUCTS, 0, (int64_t[]){rows, WIDTH}, 2));
    return pb_enqueue(context, PRODUCTS, &(pb_bytes){from, size}, 1, &(pb_buffer){to, size}, 1, on);
}

/* Checks the rows, and then clears them for the next run. */
static void assert_rows_hold(void *rows, int64_t count, float expected) {
    float found[MOST_ROWS * WIDTH];
    size_t size = (size_t)count * ROW_BYTES;
    assert_ok(pb_device_copy(context, found, rows, size));
    for (int64_t i = 0; i < count * WIDTH; i++) {
        assert_true(found[i] == expected);
    }
    assert_ok(pb_device_copy(context, rows, memset(found, 0, size), size));
}

/* ---- Captures ---- */

static void begin_capture(void) {
    assert_false(gpu.captures.begin(stream, 0));
}

static void *end_capture(void) {
    void *graph = NULL;
    assert_false(gpu.captures.end(stream, &graph));
    return graph;
}

static void replay_and_destroy(void *graph) {
    void *executable;
    assert_false(gpu.calls->instantiate(&executable, graph, 0) ||
                 gpu.calls->launch_graph(executable, stream));
    assert_false(gpu.calls->wait_for_stream(stream));
    assert_false(gpu.calls->destroy_executable(executable) || gpu.calls->destroy_graph(graph));
}

/* Misaligned tensors go through copies of the context's, which grow as the workspace does. */
static void a_captured_run_outlasts_a_larger_one(void **state) {
    (void)state;
    for (size_t offset = 0; offset <= sizeof(float); offset += sizeof(float)) {
        assert_ok(enqueue_products(FEW_ROWS, input + offset, output + offset, stream));
        begin_capture();
        assert_ok(enqueue_products(FEW_ROWS, input + offset, output + offset, stream));
        void *graph = end_capture();
        assert_ok(enqueue_products(MOST_ROWS, input + offset, output + offset, stream));
        assert_rows_hold(output + offset, MOST_ROWS, 4);
        replay_and_destroy(graph);
        assert_rows_hold(output + offset, FEW_ROWS, 4);
    }
    assert_int_equal(pb_captured_runs(context), 2);
}

static void a_captured_run_outlasts_a_change_of_workspace(void **state) {
    (void)state;
    assert_ok(enqueue_products(FEW_ROWS, input, output, stream));
    begin_capture();
    assert_ok(enqueue_products(FEW_ROWS, input, output, stream));
    void *graph = end_capture();
    assert_ok(pb_set_workspace(context, NULL, 0));
    assert_rows_hold(output, FEW_ROWS, 4);
    replay_and_destroy(graph);
    assert_rows_hold(output, FEW_ROWS, 4);
}

static void the_workspace_can_grow_during_a_capture(void **state) {
    (void)state;
    assert_ok(enqueue_products(1, input, output, stream));
    assert_rows_hold(output, 1, 4);
    begin_capture();
    assert_ok(enqueue_products(FEW_ROWS, input, input, stream));
    assert_ok(enqueue_products(MOST_ROWS, input, output, stream));
    replay_and_destroy(end_capture());
    assert_rows_hold(output, FEW_ROWS, 16);
    assert_rows_hold(output + (size_t)FEW_ROWS * ROW_BYTES, MOST_ROWS - FEW_ROWS, 4);
}

static void memory_that_no_capture_has_seen_is_freed(void **state) {
    (void)state;
    begin_capture();
    assert_ok(enqueue_products(1, input, output, stream));
    replay_and_destroy(end_capture());
    assert_ok(enqueue_products(FEW_ROWS, input, output, stream));
    for (int64_t rows = 2 * FEW_ROWS; rows <= MOST_ROWS; rows *= 2) {
        assert_ok(enqueue_products(rows, input, output, stream));
    }
    assert_int_equal(context->retired.count, 1);
}

/* The second may load an input before it waits, so the first waits for the caller's work. */
static void only_the_second_of_two_captured_launches_starts_early(void **state) {
    (void)state;
    begin_capture();
    assert_ok(enqueue_products(FEW_ROWS, input, output, stream));
    replay_and_destroy(end_capture());
    assert_rows_hold(output, FEW_ROWS, 4);
    assert_int_equal(COUNTED(early_launches), gpu.is_emulated && strcmp(gpu.name, "cuda") == 0);
}

static void what_a_replay_could_not_repeat_is_refused(void **state) {
    (void)state;
    begin_capture();
    assert_fails(pb_enqueue(context, NONZERO, &(pb_bytes){input, 16}, 1, &(pb_buffer){output, 64},
                            1, stream),
                 PB_UNSUPPORTED, "cannot be captured");
    assert_fails(
        pb_enqueue(context, NEGATION, &(pb_bytes){"\2", 1}, 1, &(pb_buffer){output, 1}, 1, stream),
        PB_INVALID, "only 0 and 1");
    assert_ok(enqueue_products(FEW_ROWS, input, output, stream));
    replay_and_destroy(end_capture());
    assert_rows_hold(output, FEW_ROWS, 4);
}

static void a_replays_fault_is_reported(void **state) {
    (void)state;
    assert_ok(pb_device_copy(context, input, &(int64_t){WIDTH}, sizeof(int64_t)));
    begin_capture();
    assert_ok(pb_enqueue(context, LOOKUP, &(pb_bytes){input, sizeof(int64_t)}, 1,
                         &(pb_buffer){output, ROW_BYTES}, 1, stream));
    void *graph = end_capture();
    assert_ok(pb_wait(context));
    replay_and_destroy(graph);
    assert_fails(pb_wait(context), PB_INVALID, "index");
    assert_ok(pb_wait(context));
}

/* ---- Streams ---- */

static void run_on_a_passing_stream(int32_t runs) {
    void *passing = new_stream();
    for (int32_t run = 0; run < runs; run++) {
        assert_ok(enqueue_products(FEW_ROWS, input, output, passing));
    }
    end_stream(passing);
}

static void a_stream_may_be_destroyed_once_its_work_is_done(void **state) {
    (void)state;
    for (int32_t runs = 1; runs <= LONG_BURST; runs += LONG_BURST - 1) {
        run_on_a_passing_stream(runs);
        assert_ok(pb_wait(context));
        run_on_a_passing_stream(runs);
        assert_rows_hold(output, FEW_ROWS, 4);
        run_on_a_passing_stream(runs);
        assert_ok(enqueue_products(FEW_ROWS, input, output, stream));
        run_on_a_passing_stream(runs);
        assert_ok(pb_set_workspace(context, NULL, 0));
        run_on_a_passing_stream(runs);
        pb_context_free(context);
        assert_ok(pb_context_create(gpu.program, NULL, &context));
    }
}

static void runs_keep_their_order_across_streams(void **state) {
    (void)state;
    void *other = new_stream();
    for (int32_t runs = 1; runs <= LONG_BURST; runs += LONG_BURST - 1) {
        for (int32_t run = 0; run < runs; run++) {
            assert_ok(enqueue_products(FEW_ROWS, input, output, other));
        }
        assert_ok(enqueue_products(FEW_ROWS, output, output, stream));
        assert_false(gpu.calls->wait_for_stream(stream));
        assert_rows_hold(output, FEW_ROWS, 16);
        assert_true(runs == LONG_BURST || COUNTED(device_waits) == 0);
    }
    end_stream(other);
}

static void *const per_thread_stream = (void *)PB_GPU_STREAM_PER_THREAD;

static void *enqueue_on_own_default_stream(void *data) {
    (void)data;
    return enqueue_products(FEW_ROWS, input, output, per_thread_stream);
}

static void runs_keep_their_order_across_threads_default_streams(void **state) {
    (void)state;
    pthread_t thread;
    void *error = NULL;
    assert_false(pthread_create(&thread, NULL, enqueue_on_own_default_stream, NULL) ||
                 pthread_join(thread, &error));
    assert_ok(error);
    assert_ok(enqueue_products(FEW_ROWS, output, output, per_thread_stream));
    assert_rows_hold(output, FEW_ROWS, 16);
}

/* ---- pb's own graphs ---- */

static void runs_that_keep_changing_leak_nothing(void **state) {
    (void)state;
    for (int64_t run = 0; run < MOST_ROWS; run++) {
        assert_ok(enqueue_products(1, input, output + run * ROW_BYTES, stream));
    }
    assert_rows_hold(output, MOST_ROWS, 4);
    assert_int_equal(COUNTED(argument_slots), 0);
    assert_in_range(COUNTED(graphs_built), 0, 1);
}

static void a_run_that_has_settled_is_a_graph_again(void **state) {
    (void)state;
    assert_ok(enqueue_products(1, input, output, stream));
    for (int32_t run = 0; run < LONG_BURST; run++) {
        assert_ok(enqueue_products(1, input, output + ROW_BYTES, stream));
    }
    assert_rows_hold(output, 2, 4);
    assert_true(!gpu.is_emulated || COUNTED(graphs_run) > LONG_BURST / 2);
    assert_in_range(COUNTED(graphs_built), 0, 2);
}

/* ---- Each vendor ---- */

static int open_gpu(void **current) {
    gpu.program = compile();
    gpu.calls = vendor_calls(gpu.name);
    gpu.captures = find_captures(gpu.name, gpu.is_emulated);
    return gpu.calls->retain_context(current, 0) || gpu.calls->push_context(*current);
}

static int close_gpu(void **current) {
    pb_program_free(gpu.program);
    return gpu.calls->pop_context(current) || gpu.calls->release_context(0);
}

static int test_vendor(const char *name) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_captured_run_outlasts_a_larger_one),
        TEST(a_captured_run_outlasts_a_change_of_workspace),
        TEST(the_workspace_can_grow_during_a_capture),
        TEST(memory_that_no_capture_has_seen_is_freed),
        TEST(only_the_second_of_two_captured_launches_starts_early),
        TEST(what_a_replay_could_not_repeat_is_refused),
        TEST(a_replays_fault_is_reported),
        TEST(a_stream_may_be_destroyed_once_its_work_is_done),
        TEST(runs_keep_their_order_across_streams),
        TEST(runs_keep_their_order_across_threads_default_streams),
        TEST(runs_that_keep_changing_leak_nothing),
        TEST(a_run_that_has_settled_is_a_graph_again),
    };
    gpu.name = name;
    return cmocka_run_group_tests_name(name, tests, open_gpu, close_gpu);
}

int main(void) {
    const char *present = getenv("PB_TEST_GPU");
    if (present) {
        return test_vendor(present);
    }
    gpu.is_emulated = true;
    int failures = test_vendor(use_emulator("sm_90"));
    return failures + test_vendor(use_emulator("gfx942"));
}
