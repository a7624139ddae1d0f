/* Programs on emulated AMD GPUs, through the public API. The NVIDIA GPU beside them is emulated
 * too, or with PB_TEST_GPU=cuda is this machine's. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "hip/run/driver.h"
#include "support/emulator.h"
#include "support/postfix.h"
#include "support/test.h"

enum {
    TYPICAL_ROWS = 77,
    COLUMNS = 64,
};

/* Two launches, and so a graph. */
static const char layers[] = "f32[m,64] weight:f32[64,64] matmul/2 weight:f32[64,64] matmul/2";

static void free_options(void *options) {
    pb_options_free(options);
}

static void free_program(void *program) {
    pb_program_free(program);
}

static void free_context(void *context) {
    pb_context_free(context);
}

static pb_options *options_of(pb_arena *arena, const char *key, const char *values) {
    pb_options *options = pb_options_create();
    pb_defer(arena, free_options, options);
    for (char *rest = pb_duplicate_string(arena, values); rest;) {
        pb_options_set(options, key, strsep(&rest, " "));
    }
    return options;
}

static pb_program *compile_for(pb_arena *arena, pb_graph *graph, const char *targets) {
    pb_program *program;
    assert_ok(pb_compile(graph, options_of(arena, "target", targets), &program));
    pb_defer(arena, free_program, program);
    return program;
}

static pb_context *open_on(pb_arena *arena, const pb_program *program, const char *device) {
    pb_context *context;
    assert_ok(pb_context_create(program, options_of(arena, "device", device), &context));
    pb_defer(arena, free_context, context);
    return context;
}

static float *run_rows(pb_arena *arena, pb_context *context, const void *input, int64_t rows) {
    size_t size = (size_t)rows * COLUMNS * sizeof(float);
    float *output = PB_NEW(arena, float, rows *COLUMNS);
    assert_ok(pb_set_shape(context, 0, 0, (int64_t[]){rows, COLUMNS}, 2));
    assert_ok(pb_run(context, 0, &(pb_bytes){input, size}, 1, &(pb_buffer){output, size}, 1));
    return output;
}

static void assert_agrees(pb_arena *arena, pb_context *gpu, pb_context *cpu, const void *input,
                          int64_t rows) {
    const float *found = run_rows(arena, gpu, input, rows);
    const float *expected = run_rows(arena, cpu, input, rows);
    for (int64_t i = 0; i < rows * COLUMNS; i++) {
        assert_true(fabsf(found[i] - expected[i]) <= 1e-4f * (1 + fabsf(expected[i])));
    }
}

ARENA_TEST(both_vendors_take_turns_in_one_process) {
    use_emulator("gfx942");
    postfix_graph built = build_postfix(arena, layers);
    pb_program *program = compile_for(arena, built.graph, "cpu cuda hip");
    pb_context *cpu = open_on(arena, program, "cpu");
    pb_context *gpus[] = {open_on(arena, program, "cuda"), open_on(arena, program, "hip")};
    for (int32_t iteration = 0; iteration < 12; iteration++) {
        assert_agrees(arena, gpus[iteration % 2], cpu, built.inputs.items[0].data,
                      TYPICAL_ROWS - 6 * iteration);
    }
    print_message("alternated between %s and %s\n", pb_context_device(gpus[0]),
                  pb_context_device(gpus[1]));
}

ARENA_TEST(targets_share_the_weights_that_they_lay_out_alike) {
    use_emulator("gfx942");
    pb_graph *graph = build_postfix(arena, layers).graph;
    pb_program *program = compile_for(arena, graph, "cuda:sm_80 hip:gfx942 hip:gfx1100");
    assert_int_equal(program->constants.count, 2);
}

ARENA_TEST(every_member_of_a_family_works) {
    static const char *const members[] = {"gfx1031", "gfx1102"};
    use_emulator("gfx942");
    postfix_graph built = build_postfix(arena, "f32[m,64] relu/1");
    pb_program *portable = compile_for(arena, built.graph, "portable");
    pb_context *cpu = open_on(arena, portable, "cpu");
    for (int32_t i = 0; i < PB_COUNT(members); i++) {
        use_emulator(members[i]);
        assert_agrees(arena, open_on(arena, portable, "hip"), cpu, built.inputs.items[0].data, 9);
        assert_ok(check_postfix("f16[40,72] weight:f16[72,48] matmul/2", "hip"));
    }
}

ARENA_TEST(what_cannot_run_is_an_error) {
    use_emulator("gfx1030");
    pb_graph *graph = build_postfix(arena, layers).graph;
    pb_program *program;
    assert_fails(pb_compile(graph, options_of(arena, "target", "hip:gfx950"), &program),
                 PB_UNSUPPORTED, "cannot compile for gfx950");
    assert_fails(pb_compile(graph, options_of(arena, "target", "hip:gfx803"), &program),
                 PB_UNSUPPORTED, "unknown AMD architecture 'gfx803'");

    program = compile_for(arena, graph, "hip");
    pb_context *context;
    setenv("PB_EMULATOR_LDS", "1024", 1);
    assert_fails(pb_context_create(program, NULL, &context), PB_UNSUPPORTED,
                 "bytes of LDS, and this GPU has 1024");
    unsetenv("PB_EMULATOR_LDS");
    setenv("PB_EMULATOR_MEMORY", "1000", 1);
    assert_fails(pb_context_create(program, NULL, &context), PB_OUT_OF_MEMORY, "out of memory");
    assert_int_equal(pb_hip.hipGetLastError(), 0);
    unsetenv("PB_EMULATOR_MEMORY");
    use_emulator("gfx1100");
    assert_fails(pb_context_create(program, NULL, &context), PB_UNAVAILABLE,
                 "needs the target hip:gfx1100");
}

ARENA_TEST(the_last_error_stays_the_callers) {
    use_emulator("gfx942");
    postfix_graph built = build_postfix(arena, layers);
    pb_context *context;
    assert_ok(pb_context_create(compile_for(arena, built.graph, "hip"), NULL, &context));
    pb_bytes input = built.inputs.items[0];
    int device;
    assert_int_not_equal(pb_hip_shared.get_device(&device, 99), 0);
    assert_int_equal(pb_hip.hipGetLastError(), 0);
    int failure = pb_hip.hipDeviceGet(&device, 99);
    assert_int_not_equal(failure, 0);
    run_rows(arena, context, input.data, TYPICAL_ROWS);
    assert_int_equal(pb_hip.hipGetLastError(), failure);

    /* Freeing waits for the queued run, and has nobody to tell that this failed. */
    void *there;
    assert_ok(pb_device_allocate(context, 2 * input.size, &there));
    pb_buffer output = {(char *)there + input.size, input.size};
    assert_ok(pb_device_copy(context, there, input.data, input.size));
    assert_ok(pb_enqueue(context, 0, &(pb_bytes){there, input.size}, 1, &output, 1, NULL));
    setenv("PB_EMULATOR_POISONED", "1", 1);
    pb_device_free(context, there);
    pb_context_free(context);
    unsetenv("PB_EMULATOR_POISONED");
    assert_int_equal(pb_hip.hipGetLastError(), 0);
}

static void use_a_stream_of_the_second_gpu(pb_arena *arena) {
    postfix_graph built = build_postfix(arena, layers);
    pb_context *context = open_on(arena, compile_for(arena, built.graph, "hip"), "hip:1");
    pb_bytes input = built.inputs.items[0];
    void *there;
    assert_ok(pb_device_allocate(context, 2 * input.size, &there));
    assert_ok(pb_device_copy(context, there, input.data, input.size));
    const float *expected = run_rows(arena, context, input.data, TYPICAL_ROWS);

    void *stream;
    assert_int_equal(pb_hip_shared.create_stream(&stream, PB_GPU_STREAM_NON_BLOCKING), 0);
    pb_buffer output = {(char *)there + input.size, input.size};
    emulated_counts before = *emulator_counts_now();
    assert_ok(pb_enqueue(context, 0, &(pb_bytes){there, input.size}, 1, &output, 1, stream));
    assert_int_equal(emulator_counts_now()->kernels_run, before.kernels_run);
    assert_int_equal(pb_hip_shared.wait_for_stream(stream), 0);
    assert_int_equal(emulator_counts_now()->kernels_run, before.kernels_run + 2);
    assert_int_equal(emulator_counts_now()->graphs_built, before.graphs_built);
    assert_int_equal(emulator_counts_now()->nodes_patched, before.nodes_patched);
    assert_ok(pb_wait(context));
    assert_int_equal(pb_hip_shared.destroy_stream(stream), 0);

    void *found = PB_NEW(arena, char, (int64_t)input.size);
    assert_ok(pb_device_copy(context, found, output.data, input.size));
    assert_memory_equal(found, expected, input.size);
    char *report;
    assert_ok(pb_profile(context, 0, &input, 1, &output, 1, &report));
    assert_non_null(strstr(pb_adopt(arena, report), "milliseconds"));
    pb_device_free(context, there);
}

static void the_callers_stream_and_device_are_respected(void **state) {
    (void)state;
    use_emulator("gfx1201");
    setenv("PB_EMULATOR_DEVICES", "2", 1);
    int live = emulator_counts_now()->live_objects;
    assert_ok(run_in_arena(use_a_stream_of_the_second_gpu));
    assert_int_equal(emulator_counts_now()->live_objects, live);
    int device = -1;
    assert_int_equal(pb_hip.hipGetDevice(&device), 0);
    assert_int_equal(device, 0);
}

static void the_runtime_says_what_is_wrong(void **state) {
    (void)state;
    int32_t count;
    setenv("PB_HIP_LIBRARY", PB_BINARY_DIR "/no such library", 1);
    assert_fails(pb_hip_driver.count_devices(&count), PB_UNAVAILABLE, "set PB_HIP_LIBRARY");
    setenv("PB_HIP_LIBRARY", "libm.so.6", 1);
    assert_fails(pb_hip_driver.count_devices(&count), PB_UNAVAILABLE,
                 "has no hipRuntimeGetVersion");
    use_emulator("gfx90a");
    setenv("PB_EMULATOR_HIP_VERSION", "50731921", 1);
    assert_fails(pb_hip_driver.count_devices(&count), PB_UNAVAILABLE, "is version 5.7");
    setenv("PB_EMULATOR_HIP_VERSION", "70125424", 1);
    pb_device_info info;
    assert_ok(pb_hip_driver.describe(0, &info));
    assert_string_equal(info.architecture, "gfx90a");
    assert_int_equal(info.driver_version, 7010);
}

int main(void) {
    if (!getenv("PB_TEST_GPU")) {
        use_emulator("sm_80");
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_runtime_says_what_is_wrong), /* first, since it is opened once */
        cmocka_unit_test(both_vendors_take_turns_in_one_process),
        cmocka_unit_test(targets_share_the_weights_that_they_lay_out_alike),
        cmocka_unit_test(every_member_of_a_family_works),
        cmocka_unit_test(what_cannot_run_is_an_error),
        cmocka_unit_test(the_last_error_stays_the_callers),
        cmocka_unit_test(the_callers_stream_and_device_are_respected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
