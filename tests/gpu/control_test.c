/* Repeats, loops and branches that a GPU runs by itself. It runs on emulators of a new and an old
 * NVIDIA driver and of AMD's; with PB_TEST_GPU=cuda or hip, on this machine's GPU, leaving out what
 * only the emulator counts. */
#include <stdlib.h>
#include <string.h>

#include "cuda/run/driver.h"
#include "support/captures.h"
#include "support/emulator.h"
#include "support/test.h"

/* Each entry point takes an i64 vector x, and gives one i64. */
enum {
    SUM,     /* of x, by a repeat */
    COLLATZ, /* the sum of 0, 1, 2... over the steps from x[0] to 1: a branch and a repeat in a loop
              */
    CHASE,   /* follows x as a list of indices, until it comes to 0 */
    COUNT,   /* to x[0], with a counter that ends at 4 */
    EITHER,  /* x[1] if there is one, and else x[0]: a branch on the shape */
    GROW,    /* a loop in which a size follows the counter */
};

static const char source[] =
    "pb graph 1\n"
    "dim n = 1:4:20000\n"
    "counter t = 0:3:19999 <= n - 1\n"
    "counter u = 0:3:2147483647\n"
    "counter v = 0:1:2\n"
    "counter w = 0:3:2147483647\n"
    "counter few = 0:3:4\n"
    "counter g = 0:3:99\n"
    "entry sum\n"
    "x = input i64[n]\n"
    "zero = literal i64[] {0}\n"
    "one = literal i64[] {1}\n"
    "yes = literal bool[] {true}\n"
    "endless = literal i64[] {9223372036854775807}\n"
    "trips = index n as []\n"
    "_, y = loop trips counting t with go = yes, total = zero {\n"
    "    item = view x[t] as []\n"
    "    more = add total, item\n"
    "    yield go, more\n"
    "}\n"
    "output y\n"

    "entry collatz\n"
    "x = input i64[n]\n"
    "first = view x[0] as []\n"
    "begins = ne first, one\n"
    "three = literal i64[] {3}\n"
    "_, _, y = loop endless counting u with go = begins, at = first, total = zero {\n"
    "    bit = and at, one\n"
    "    is_odd = eq bit, one\n"
    "    next = if is_odd {\n"
    "        _, tripled = loop three counting v with on = yes, part = one {\n"
    "            grown = add part, at\n"
    "            yield on, grown\n"
    "        }\n"
    "        yield tripled\n"
    "    } else {\n"
    "        half = shr at, one\n"
    "        yield half\n"
    "    }\n"
    "    number = index u as []\n"
    "    more = add total, number\n"
    "    again = ne next, one\n"
    "    yield again, next, more\n"
    "}\n"
    "output y\n"

    "entry chase\n"
    "x = input i64[n]\n"
    "_, y = loop endless counting w with go = yes, at = one {\n"
    "    next = gather x, at\n"
    "    again = ne next, zero\n"
    "    yield again, next\n"
    "}\n"
    "output y\n"

    "entry count\n"
    "x = input i64[n]\n"
    "first = view x[0] as []\n"
    "_, y = loop first counting few with go = yes, total = zero {\n"
    "    more = add total, one\n"
    "    yield go, more\n"
    "}\n"
    "output y\n"

    "entry either\n"
    "x = input i64[n]\n"
    "count = index n as []\n"
    "has_two = lt one, count\n"
    "y = if has_two {\n"
    "    check n >= 2 else \"too short\"\n"
    "    second = view x[min(1, n - 1)] as []\n"
    "    yield second\n"
    "} else {\n"
    "    first = view x[0] as []\n"
    "    yield first\n"
    "}\n"
    "output y\n"

    "entry grow\n"
    "x = input i64[n]\n"
    "first = view x[0] as []\n"
    "_, y = loop first counting g with go = yes, total = zero {\n"
    "    copies = view first[] as [g + 1]\n"
    "    part = reduce add copies along 0\n"
    "    more = add total, part\n"
    "    yield go, more\n"
    "}\n"
    "output y\n";

enum {
    LONGEST = 20000
};

static struct {
    const char *name;
    bool is_emulated;
    bool decides; /* it has conditional nodes */
    const pb_gpu_calls *calls;
    gpu_captures captures;
    pb_program *program;
} gpu;

static pb_context *context;
static void *stream;
static void *input, *output;
static emulated_counts before;

#define COUNTED(field) (gpu.is_emulated ? emulator_counts_now()->field - before.field : 0)
#define GIVE(...) give((int64_t[]){__VA_ARGS__}, PB_COUNT(((int64_t[]){__VA_ARGS__})))

static int64_t length;

static void give(const int64_t *items, int64_t count) {
    length = count;
    assert_ok(pb_device_copy(context, input, items, (size_t)count * sizeof *items));
    before = gpu.is_emulated ? *emulator_counts_now() : before;
}

static pb_error *enqueue(int32_t entry) {
    PB_RETURN_IF_ERROR(pb_set_shape(context, entry, 0, &length, 1));
    return pb_enqueue(context, entry, &(pb_bytes){input, (size_t)length * sizeof(int64_t)}, 1,
                      &(pb_buffer){output, sizeof(int64_t)}, 1, stream);
}

static pb_error *run(int32_t entry) {
    pb_error *error = enqueue(entry);
    pb_error *late = pb_wait(context);
    pb_error_free(error ? late : NULL);
    return error ? error : late;
}

static int64_t result(void) {
    int64_t found = 0;
    assert_ok(pb_device_copy(context, &found, output, sizeof found));
    return found;
}

/* Gives the executable graph. */
static void *capture(int32_t entry, void **graph) {
    void *executable = NULL;
    assert_false(gpu.captures.begin(stream, 0));
    assert_ok(enqueue(entry));
    assert_false(gpu.captures.end(stream, graph) || gpu.calls->instantiate(&executable, *graph, 0));
    return executable;
}

static int64_t replay(void *executable) {
    assert_false(gpu.calls->launch_graph(executable, stream) || gpu.calls->wait_for_stream(stream));
    return result();
}

static void destroy(void *executable, void *graph) {
    assert_false(gpu.calls->destroy_executable(executable) || gpu.calls->destroy_graph(graph));
}

static void assert_capture_fails(int32_t entry, const char *words) {
    void *graph = NULL;
    assert_false(gpu.captures.begin(stream, 0));
    assert_fails(enqueue(entry), PB_UNSUPPORTED, words);
    assert_false(gpu.captures.end(stream, &graph) || gpu.calls->destroy_graph(graph));
}

/* ---- Repeats ---- */

static void a_repeat_is_one_graph_from_its_second_run(void **state) {
    (void)state;
    GIVE(1, 20, 300, 4000, 50000);
    for (int32_t i = 0; i < 3; i++) {
        assert_ok(enqueue(SUM));
    }
    assert_int_equal(COUNTED(stream_waits), 0);
    assert_int_equal(COUNTED(graphs_built), gpu.is_emulated);
    assert_int_equal(COUNTED(graphs_run), 2 * gpu.is_emulated);
    assert_int_equal(result(), 54321);
}

/* There are more lengths than a queue keeps graphs for, so it takes over those of other lengths. */
static void a_repeat_follows_its_length(void **state) {
    (void)state;
    static int64_t items[LONGEST];
    for (int32_t i = 0; i < LONGEST; i++) {
        items[i] = i + 1;
    }
    const int64_t lengths[] = {1, 2, 3, 4, 5, 6, 7, 8, 12, 1, 11, 2, LONGEST};
    for (int32_t i = 0; i < PB_COUNT(lengths); i++) {
        give(items, lengths[i]);
        for (int32_t again = 0; again < (length < LONGEST ? 12 : 1); again++) {
            assert_ok(enqueue(SUM));
            assert_int_equal(result(), length * (length + 1) / 2);
        }
    }
}

static void a_repeat_is_captured(void **state) {
    (void)state;
    void *graph = NULL;
    GIVE(1, 2, 3);
    void *executable = capture(SUM, &graph);
    assert_int_equal(replay(executable), 6);
    GIVE(10, 20, 30);
    assert_int_equal(replay(executable), 60);
    destroy(executable, graph);
}

static void a_branch_on_a_shape_is_captured(void **state) {
    (void)state;
    for (int64_t count = 1; count <= 2; count++) {
        void *graph = NULL;
        give((int64_t[]){10, 20}, count);
        assert_ok(enqueue(EITHER));
        assert_int_equal(COUNTED(stream_waits), 0);
        assert_int_equal(result(), 10 * count);
        void *executable = capture(EITHER, &graph);
        give((int64_t[]){100, 200}, count);
        assert_int_equal(replay(executable), 100 * count);
        destroy(executable, graph);
    }
}

/* ---- Loops and branches ---- */

static void the_host_waits_for_no_iteration(void **state) {
    (void)state;
    const int64_t steps[][2] = {{6, 8}, {1, 0}, {7, 16}};
    for (int32_t i = 0; i < PB_COUNT(steps); i++) {
        GIVE(steps[i][0]);
        assert_ok(enqueue(COLLATZ));
        assert_true(!gpu.decides || COUNTED(stream_waits) == 0);
        assert_int_equal(result(), steps[i][1] * (steps[i][1] - 1) / 2);
    }
}

static void a_loop_follows_its_tensors(void **state) {
    (void)state;
    GIVE(1, 2, 0, 0, 9, 3, 9, 0);
    assert_ok(run(CHASE));
    input = (int64_t *)input + 4;
    length = 4;
    pb_error *error = run(CHASE);
    input = (int64_t *)input - 4;
    assert_ok(error);
    assert_true(!gpu.decides || COUNTED(graphs_built) <= 1);
}

static void a_replay_decides_anew(void **state) {
    (void)state;
    void *graph = NULL;
    GIVE(6);
    if (!gpu.decides) {
        assert_capture_fails(COLLATZ, "needs CUDA 12.8");
        return;
    }
    assert_ok(run(COLLATZ));
    void *executable = capture(COLLATZ, &graph);
    assert_int_equal(replay(executable), 28);
    GIVE(7);
    assert_int_equal(replay(executable), 120);
    destroy(executable, graph);
    GIVE(2);
    assert_ok(run(COLLATZ));
    assert_int_equal(result(), 0);
}

static void a_size_that_follows_the_counter_needs_the_host(void **state) {
    (void)state;
    GIVE(4);
    assert_ok(run(GROW));
    assert_int_equal(result(), 40);
    assert_capture_fails(GROW, "cannot be captured");
}

/* An index that is out of range reads element 0, which leads back into the list for ever. */
static void a_fault_ends_a_loop(void **state) {
    (void)state;
    GIVE(1, 7);
    assert_fails(run(CHASE), PB_INVALID, "out of range");
    GIVE(1, 0);
    assert_ok(run(CHASE));
}

static void a_loop_stays_within_its_counter(void **state) {
    (void)state;
    GIVE(6);
    assert_fails(run(COUNT), PB_LIMIT, "past the 5 iterations");
    GIVE(5);
    assert_ok(run(COUNT));
    assert_int_equal(result(), 5);
}

static int32_t cancel_at_once(void *user, const char *label, int64_t done, int64_t limit) {
    *(bool *)user |= label && done > 0 && limit == INT64_MAX;
    return *(bool *)user;
}

static void progress_cancels_an_endless_loop(void **state) {
    (void)state;
    bool was_called = false;
    pb_set_progress(context, cancel_at_once, &was_called);
    GIVE(1, 1);
    assert_fails(run(CHASE), PB_CANCELLED, "cancelled");
    assert_true(was_called);
    was_called = false;
    GIVE(1, 0);
    assert_ok(run(CHASE));
}

static void a_queued_loop_is_cancelled_and_later_runs_are_not(void **state) {
    (void)state;
    if (gpu.decides) {
        GIVE(1, 1);
        assert_ok(enqueue(CHASE));
        pb_cancel(context);
        assert_fails(pb_wait(context), PB_CANCELLED, "cancelled");
    }
    GIVE(6);
    assert_ok(enqueue(COLLATZ));
    assert_false(gpu.calls->wait_for_stream(stream));
    pb_cancel(context);
    assert_ok(run(COLLATZ));
    assert_int_equal(result(), 28);
}

/* ---- Each driver ---- */

static int set_up(void **state) {
    (void)state;
    assert_ok(pb_context_create(gpu.program, NULL, &context));
    return gpu.calls->allocate(&input, LONGEST * sizeof(int64_t)) ||
           gpu.calls->allocate(&output, sizeof(int64_t)) ||
           gpu.calls->create_stream(&stream, PB_GPU_STREAM_NON_BLOCKING);
}

static int tear_down(void **state) {
    (void)state;
    pb_context_free(context);
    return gpu.calls->destroy_stream(stream) || gpu.calls->release(input) ||
           gpu.calls->release(output) || (gpu.is_emulated && emulator_counts_now()->misuses > 0);
}

/* By way of an artifact, which must keep all that the runtime needs. */
static pb_program *compile(void) {
    pb_graph *graph = pb_graph_create();
    pb_options *options = pb_options_create();
    pb_options_set(options, "model_format", "text");
    pb_import_memory(graph, source, strlen(source), options);
    pb_options_free(options);
    options = pb_options_create();
    pb_options_set(options, "target", gpu.name);
    pb_program *program = NULL;
    pb_buffer artifact = {0};
    assert_ok(pb_compile(graph, options, &program));
    assert_ok(pb_save_memory(program, &artifact));
    pb_program_free(program);
    assert_ok(pb_load_memory(artifact.data, artifact.size, NULL, &program));
    pb_buffer_free(artifact);
    pb_options_free(options);
    pb_graph_free(graph);
    return program;
}

static int open_gpu(void **current) {
    gpu.program = compile();
    gpu.calls = vendor_calls(gpu.name);
    gpu.captures = find_captures(gpu.name, gpu.is_emulated);
    gpu.decides = gpu.calls == &pb_cuda_shared && pb_cuda_conditionals.are_available();
    return gpu.calls->retain_context(current, 0) || gpu.calls->push_context(*current);
}

static int close_gpu(void **current) {
    pb_program_free(gpu.program);
    return gpu.calls->pop_context(current) || gpu.calls->release_context(0);
}

static int test_vendor(const char *name) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_repeat_is_one_graph_from_its_second_run),
        TEST(a_repeat_follows_its_length),
        TEST(a_repeat_is_captured),
        TEST(a_branch_on_a_shape_is_captured),
        TEST(the_host_waits_for_no_iteration),
        TEST(a_loop_follows_its_tensors),
        TEST(a_replay_decides_anew),
        TEST(a_size_that_follows_the_counter_needs_the_host),
        TEST(a_fault_ends_a_loop),
        TEST(a_loop_stays_within_its_counter),
        TEST(progress_cancels_an_endless_loop),
        TEST(a_queued_loop_is_cancelled_and_later_runs_are_not),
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
    setenv("PB_EMULATOR_NVRTC", "12090", 1); /* whose code the old driver takes too */
    int failures = test_vendor(use_emulator("sm_90")) + test_vendor(use_emulator("gfx942"));
    setenv("PB_EMULATOR_DRIVER", "12040", 1);
    return failures + test_vendor(use_emulator("sm_80"));
}
