/* The CUDA driver's run side, on programs made by hand. It runs in the emulator; with
 * PB_TEST_GPU=cuda, on this machine's GPU, leaving out what only the emulator can count. */
#include <dlfcn.h>
#include <stdlib.h>

#include "cuda/run/driver.h"
#include "support/emulator.h"
#include "support/rig.h"

static bool is_emulated;
static emulated_counts before;

#define assert_counted(field, count)                                                               \
    assert_true(!is_emulated || emulator_counts_now()->field - before.field == (count))

static int note_counts(void **state) {
    (void)state;
    before = is_emulated ? *emulator_counts_now() : before;
    return 0;
}

static int nothing_is_left(void **state) {
    (void)state;
    assert_counted(live_objects, 0);
    assert_counted(entered_contexts, 0);
    return 0;
}

enum {
    WORDS = 32,
    SHARED_BYTES = 50 * 1024, /* more than a kernel gets unasked */
};
static const uint32_t zeros[WORDS];

/* Block b sets word b of `to` to ten times that of `from`, plus `number`. */
static int32_t digit_kernel(cuda_rig *rig, bool starts_early, int32_t cluster) {
    return rig_kernel(rig,
                      "launch_dependents(); wait_for_predecessors(); int b = block_id(0);"
                      "if (thread == 0) to[b] = 10 * from[b] + number;",
                      (pb_kernel_traits){32, cluster, SHARED_BYTES, starts_early});
}

/* Appends a digit, from one buffer to another, after the steps that `after` has a bit for. */
static void append(cuda_rig *rig, pb_slot blocks, int32_t to, int32_t from, int32_t digit,
                   uint32_t after) {
    pb_step *step = rig_launch(rig, 0, blocks, rig_buffer(rig, to), rig_buffer(rig, from),
                               rig_slot(rig, digit));
    for (int32_t earlier = 0; after >> earlier != 0; earlier++) {
        if (after >> earlier & 1) {
            PB_PUSH(rig->arena, step->after, earlier);
        }
    }
}

static void open_with_zeros(cuda_rig *rig) {
    assert_ok(rig_open(rig));
    for (int32_t i = 0; i < RIG_BUFFERS; i++) {
        rig->buffers[i] = rig_allocate(rig, zeros, WORDS);
    }
}

/* Three steps that leave 123 in buffer 3, after what buffer 0 holds. */
static cuda_rig *chain(pb_arena *arena, pb_slot *blocks) {
    cuda_rig *rig = rig_new(arena);
    digit_kernel(rig, true, 2);
    for (int32_t i = 0; i < 3; i++) {
        blocks[i] = rig_slot(rig, 2);
        append(rig, blocks[i], i + 1, i, i + 1, (1u << i) - 1);
    }
    open_with_zeros(rig);
    return rig;
}

ARENA_TEST(a_single_launch_needs_no_graph) {
    cuda_rig *rig = rig_new(arena);
    digit_kernel(rig, true, 0);
    append(rig, rig_slot(rig, 1), 0, 0, 7, 0);
    open_with_zeros(rig);
    assert_ok(rig_enqueue(rig));
    assert_ok(rig_run(rig));
    assert_int_equal(rig_read(rig, rig->buffers[0], 0), 77);
    assert_counted(graphs_built, 0);
}

ARENA_TEST(implied_edges_are_left_out) {
    pb_slot blocks[3];
    cuda_rig *rig = chain(arena, blocks);
    assert_ok(rig_run(rig));
    assert_int_equal(rig_read(rig, rig->buffers[3], 1), 123);
    assert_counted(edges, 2);
    assert_counted(early_edges, 2);
}

ARENA_TEST(branches_join_and_copies_are_nodes) {
    cuda_rig *rig = rig_new(arena);
    digit_kernel(rig, true, 0);
    pb_slot one = rig_slot(rig, 1);
    append(rig, one, 1, 0, 1, 0);
    append(rig, one, 2, 0, 2, 0);
    append(rig, one, 0, 1, 3, 1 | 2);
    pb_step copy = {PB_STEP_COPY, "copy", .from = rig_buffer(rig, 0), .to = rig_buffer(rig, 3),
                    .value = rig_slot(rig, sizeof(uint32_t))};
    PB_PUSH(arena, copy.after, 2);
    PB_PUSH(arena, rig->routine.steps, copy);
    append(rig, one, 3, 3, 4, 8);
    open_with_zeros(rig);
    assert_ok(rig_run(rig));
    assert_int_equal(rig_read(rig, rig->buffers[2], 0), 2);
    assert_int_equal(rig_read(rig, rig->buffers[3], 0), 134);
    assert_counted(edges, 4);
    assert_counted(early_edges, 2);

    rig->buffers[3] = rig_allocate(rig, zeros, WORDS);
    assert_ok(rig_run(rig));
    assert_int_equal(rig_read(rig, rig->buffers[3], 0), 13134);
    assert_counted(graphs_built, 1);
}

ARENA_TEST(only_what_changed_is_patched) {
    pb_slot blocks[3];
    cuda_rig *rig = chain(arena, blocks);
    assert_ok(rig_enqueue(rig));
    assert_ok(rig_enqueue(rig));
    assert_counted(nodes_patched, 0);
    void *first = rig->buffers[3];
    rig->buffers[3] = rig_allocate(rig, zeros, WORDS);
    assert_ok(rig_run(rig));
    assert_int_equal(rig_read(rig, first, 0), 123);
    assert_int_equal(rig_read(rig, rig->buffers[3], 0), 123);
    assert_counted(nodes_patched, 1);
    assert_counted(graphs_built, 1);
}

ARENA_TEST(a_few_shapes_are_kept_and_then_reused) {
    pb_slot blocks[3];
    cuda_rig *rig = chain(arena, blocks);
    for (int32_t run = 0; run < 16; run++) {
        int32_t count = 2 * (run < 4 ? 1 + run % 2 : run - 1);
        for (int32_t i = 0; i < 3; i++) {
            rig->values[blocks[i]] = count;
        }
        assert_ok(rig_run(rig));
        assert_int_equal(rig_read(rig, rig->buffers[3], (size_t)count - 1), 123);
        if (run == 3) {
            assert_counted(graphs_built, 2);
            assert_counted(nodes_patched, 0);
        }
    }
    assert_counted(graphs_built, 8);
}

ARENA_TEST(an_empty_step_passes_its_edges_on) {
    cuda_rig *rig = rig_new(arena);
    digit_kernel(rig, false, 0);
    pb_slot middle = rig_slot(rig, 0);
    append(rig, rig_slot(rig, 1), 0, 0, 1, 0);
    append(rig, middle, 0, 0, 2, 1);
    append(rig, rig_slot(rig, 1), 0, 0, 3, 2);
    open_with_zeros(rig);
    assert_ok(rig_run(rig));
    assert_counted(edges, 1);
    rig->values[middle] = 1;
    assert_ok(rig_run(rig));
    assert_int_equal(rig_read(rig, rig->buffers[0], 0), 13123);
    rig->values[middle] = INT64_C(1) << 31;
    assert_fails(rig_run(rig), PB_LIMIT, "layer: it needs 2147483648 blocks");
}

ARENA_TEST(only_constants_in_use_are_uploaded) {
    static const uint32_t words[] = {4, 5};
    cuda_rig *rig = rig_new(arena);
    PB_PUSH(arena, rig->program.constants, {words, sizeof *words});
    PB_PUSH(arena, rig->program.constants, {words + 1, sizeof *words});
    rig_launch(rig, digit_kernel(rig, false, 0), rig_slot(rig, 1), rig_buffer(rig, 0),
               (pb_place){PB_REGION_CONSTANT, 1}, 0);
    open_with_zeros(rig);
    assert_ok(rig_run(rig));
    assert_int_equal(rig_read(rig, rig->buffers[0], 0), 50);
    assert_null(rig->constants[0]);
    assert_true(pb_cuda_driver.holds(rig->queue, rig->constants[1]));
    assert_false(pb_cuda_driver.holds(rig->queue, words));
}

static void *driver_symbol(const char *name) {
    return is_emulated ? emulator_symbol(name) : dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
}

ARENA_TEST(the_callers_stream_is_used_even_while_captured) {
    int (*begin_capture)(void *, int) =
        (int (*)(void *, int))driver_symbol("cuStreamBeginCapture_v2");
    int (*end_capture)(void *, void **) =
        (int (*)(void *, void **))driver_symbol("cuStreamEndCapture");
    cuda_rig *rig = rig_new(arena);
    digit_kernel(rig, true, 0);
    append(rig, rig_slot(rig, 1), 0, 0, 1, 0);
    append(rig, rig_slot(rig, 1), 0, 0, 2, 1);
    open_with_zeros(rig);
    const pb_gpu_calls *calls = &pb_cuda_shared;
    void *context = NULL, *stream = NULL, *graph = NULL, *executable = NULL;
    assert_false(calls->retain_context(&context, 0) || calls->push_context(context) ||
                 calls->create_stream(&stream, PB_GPU_STREAM_NON_BLOCKING));

    assert_ok(rig_enqueue(rig));
    assert_ok(pb_cuda_driver.use_stream(rig->queue, true, stream));
    assert_ok(rig_enqueue(rig));
    assert_int_equal(rig_read(rig, rig->buffers[0], 0), 1212);

    assert_false(begin_capture(stream, 0));
    assert_ok(pb_cuda_driver.use_stream(rig->queue, true, stream));
    assert_ok(rig_enqueue(rig));
    assert_false(end_capture(stream, &graph) || calls->instantiate(&executable, graph, 0) ||
                 calls->launch_graph(executable, stream) ||
                 calls->launch_graph(executable, stream) || calls->wait_for_stream(stream) ||
                 calls->destroy_stream(stream));
    assert_ok(pb_cuda_driver.use_stream(rig->queue, false, NULL));
    assert_int_equal(rig_read(rig, rig->buffers[0], 0), 12121212);

    void *current = NULL;
    assert_false(calls->destroy_executable(executable) || calls->destroy_graph(graph) ||
                 calls->pop_context(&current) || calls->release_context(0));
    assert_ptr_equal(current, context);
}

ARENA_TEST(a_profile_times_each_step_once) {
    pb_slot blocks[3];
    cuda_rig *rig = chain(arena, blocks);
    double seconds[3] = {0};
    rig->frame.seconds = seconds;
    rig->values[blocks[0]] = 0;
    assert_ok(rig_run(rig));
    assert_int_equal(rig_read(rig, rig->buffers[3], 0), 23);
    assert_true(seconds[0] == 0 && seconds[1] > 0 && seconds[2] > 0);
    assert_counted(kernels_run, 2);
}

ARENA_TEST(running_out_of_memory_loses_nothing) {
    pb_slot blocks[3];
    cuda_rig *rig = chain(arena, blocks);
    void *memory = NULL;
    assert_fails(pb_cuda_driver.allocate(rig->queue, (size_t)1 << 40, &memory), PB_OUT_OF_MEMORY,
                 "cannot give 1099511627776 more bytes (out of memory)");
    assert_ok(rig_run(rig));
    assert_int_equal(rig_read(rig, rig->buffers[3], 0), 123);
}

static void targets_are_rated_by_what_the_device_can_run(void **state) {
    (void)state;
    pb_device_info ada = {.architecture = "sm_89", .driver_version = 12040};
    const char *best_first[] = {"sm_89", "sm_86", "sm_80", "compute_80", "compute_75"};
    const char *unfit[] = {"sm_75", "sm_87", "sm_90", "compute_90", "gfx942", "sm_", "sm_89x"};
    int32_t better = INT32_MAX;
    for (int32_t i = 0; i < PB_COUNT(best_first); i++) {
        int32_t rating =
            pb_cuda_driver.rate(&ada, &(pb_program_target){.architecture = best_first[i]});
        assert_in_range(rating, 1, better - 1);
        better = rating;
    }
    for (int32_t i = 0; i < PB_COUNT(unfit); i++) {
        assert_int_equal(pb_cuda_driver.rate(&ada, &(pb_program_target){.architecture = unfit[i]}),
                         0);
    }
}

static void a_device_tells_what_a_cost_model_needs(void **state) {
    (void)state;
    pb_device_info info;
    assert_ok(pb_cuda_driver.describe(0, &info));
    assert_in_range(info.processors, 1, 1024);
    assert_in_range(info.l2_bytes, 1 << 18, 1 << 30);
    assert_in_range(info.memory_bytes_per_second, 2e10, 5e13);
    if (is_emulated) {
        assert_int_equal(info.processors, 132);
        assert_int_equal(info.memory_bytes_per_second, 3352320000000); /* an H100's 3.35 TB/s */
    }
}

#define COUNTED_TEST(name) cmocka_unit_test_setup_teardown(name, note_counts, nothing_is_left)

int main(void) {
    is_emulated = !getenv("PB_TEST_GPU");
    if (is_emulated) {
        use_emulator("sm_90");
    }
    const struct CMUnitTest tests[] = {
        COUNTED_TEST(a_single_launch_needs_no_graph),
        COUNTED_TEST(implied_edges_are_left_out),
        COUNTED_TEST(branches_join_and_copies_are_nodes),
        COUNTED_TEST(only_what_changed_is_patched),
        COUNTED_TEST(a_few_shapes_are_kept_and_then_reused),
        COUNTED_TEST(an_empty_step_passes_its_edges_on),
        COUNTED_TEST(only_constants_in_use_are_uploaded),
        COUNTED_TEST(the_callers_stream_is_used_even_while_captured),
        COUNTED_TEST(a_profile_times_each_step_once),
        COUNTED_TEST(running_out_of_memory_loses_nothing),
        cmocka_unit_test(a_device_tells_what_a_cost_model_needs),
        cmocka_unit_test(targets_are_rated_by_what_the_device_can_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
