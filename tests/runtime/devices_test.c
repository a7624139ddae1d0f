/* Choosing devices and targets, what a run asks of a GPU's driver, and what a program says of
 * itself. */
#include <cjson/cJSON.h>
#include <string.h>

#include "platform/processor.h"
#include "runtime/context.h"
#include "runtime/pretend_gpu.h"
#include "runtime/process_state.h"
#include "runtime/sample.h"

static int set_up(void **state) {
    pretend = (pretend_record){0};
    *state = sample_program();
    return 0;
}

static int tear_down(void **state) {
    pb_program_free(*state);
    return pretend.live_allocations;
}

static void assert_chooses(pb_program *program, const char *wanted, const char *device,
                           const char *passed_over) {
    pb_context *context;
    assert_ok(pretend_context_create(program, wanted, &context));
    assert_string_equal(pb_context_device(context), device);
    assert_string_equal(pb_context_passed_over(context), passed_over);
    assert_ok(sample_add(context, 5));
    pb_context_free(context);
}

static void assert_refuses(pb_program *program, const char *wanted, pb_code code,
                           const char *words) {
    pb_context *context = (pb_context *)program;
    assert_fails(pretend_context_create(program, wanted, &context), code, words);
    assert_null(context);
}

static void auto_takes_the_first_device_that_works(void **state) {
    assert_chooses(*state, "auto", "cpu", "");
    assert_int_equal(pretend.starts, 0);

    sample_add_target(*state, "pretend", "new");
    assert_chooses(*state, "auto", "pretend:1",
                   "pretend:0: this Model 1 needs the target pretend:old");
    assert_chooses(*state, "cpu", "cpu", "");
    assert_chooses(*state, "pretend:1", "pretend:1", "");
    assert_int_equal(pretend.loads, 1);

    pretend.is_full = true;
    assert_chooses(
        *state, "auto", "cpu",
        "pretend:0: this Model 1 needs the target pretend:old; pretend:1: the device is full");
    pretend.is_missing = true;
    assert_chooses(*state, "auto", "cpu", "pretend: install the driver");
}

static void a_named_device_is_never_replaced(void **state) {
    sample_add_target(*state, "pretend", "old");
    sample_add_target(*state, "pretend", "new")->minimum_driver = 13;
    assert_refuses(*state, "pretend:1", PB_UNAVAILABLE, "version 12, while pretend:new needs 13");
    assert_refuses(*state, "pretend:2", PB_UNAVAILABLE, "only 2");
    const char *malformed[] = {"gpu", "", "pretend:", "pretend:-1", "pretend:1x", "cpux"};
    for (int32_t i = 0; i < PB_COUNT(malformed); i++) {
        assert_refuses(*state, malformed[i], PB_INVALID, "the devices are auto, pretend:N, cpu");
    }
    pretend.is_full = true;
    assert_refuses(*state, "pretend:0", PB_OUT_OF_MEMORY, "the device is full");
    pretend.is_missing = true;
    assert_refuses(*state, "pretend", PB_UNAVAILABLE, "install the driver");
}

static void a_program_for_other_machines_says_what_it_holds(void **state) {
    pb_program *program = *state;
    sample_add_target(program, "cpu", "riscv64");
    sample_add_target(program, "hip", "gfx942");
    program->targets.items++;
    program->targets.count--;
    assert_refuses(program, "auto", PB_UNAVAILABLE, "compiled for cpu:riscv64, hip:gfx942 here");
    assert_refuses(program, "auto", PB_UNAVAILABLE, pb_host_architecture());
}

static int32_t rate_on(const char *best, const char *architecture) {
    return pb_host_rate(pb_levels_within(best), architecture);
}

/* The kernel's list of features is the independent witness. */
ARENA_TEST(avx_vnni_code_runs_wherever_the_processor_has_it) {
    bool has_it = strstr(read_test_file(arena, "/proc/cpuinfo").data, " avx_vnni");
    pb_program_target target = {.architecture = "x86-64-v3-vnni"};
    pb_device_info info;
    assert_ok(pb_cpu_driver.describe(0, &info));
    assert_int_equal(pb_cpu_driver.rate(&info, &target) > 0, has_it);
    assert_int_equal(rate_on("x86-64-v4-bf16", "x86-64-v3-vnni"), 0);
}

static void the_cpu_tells_its_cores_and_cache(void **state) {
    (void)state;
    pb_device_info info;
    assert_ok(pb_cpu_driver.describe(0, &info));
    assert_int_equal(info.processors, pb_processor_count());
    assert_true(info.l2_bytes == 0 || (info.l2_bytes >= 128 << 10 && info.l2_bytes <= 64 << 20));
}

static void the_next_target_is_tried_after_a_failed_load(void **state) {
    pb_program *program = *state;
    pb_program_target *broken = sample_add_target(program, "pretend", "old");
    broken->modules.items = &(pb_bytes){"not a library", 13};
    sample_add_target(program, "pretend", "old");
    pb_context *context;
    assert_ok(pretend_context_create(program, "auto", &context));
    assert_string_equal(pb_context_device(context), "pretend:0");
    assert_non_null(strstr(pb_context_passed_over(context), "pretend:0: loading pretend:old: "));
    assert_ok(sample_add(context, 5));
    pb_context_free(context);
}

static void the_best_target_that_runs_is_chosen(void **state) {
    assert_int_equal(rate_on("x86-64-v3", "x86-64-v4"), 0);
    assert_int_equal(rate_on("x86-64", "x86-64-v2"), 0);
    assert_int_equal(rate_on("x86-64-v4", "aarch64"), 0);
    assert_int_equal(rate_on("aarch64", "x86-64-v2"), 0);
    assert_true(rate_on("aarch64", "aarch64") > 0);
    assert_true(rate_on("x86-64-v4", "x86-64-v3") > rate_on("x86-64-v4", "x86-64-v2"));

    pb_program *program = *state;
    program->targets.items[0].architecture = "x86-64-v2";
    sample_add_target(program, "cpu", "x86-64-v3");
    sample_add_target(program, "cpu", "x86-64-v4");
    sample_add_target(program, "cpu", "aarch64");
    pb_context *context;
    assert_ok(pb_context_create(program, NULL, &context));
    const char *chosen =
        context->target->architecture; /* the host's, less any "-vnni" or the like */
    assert_int_equal(strncmp(chosen, pb_host_architecture(), strlen(chosen)), 0);
    pb_context_free(context);
}

static void a_steady_run_only_launches(void **state) {
    sample_add_target(*state, "pretend", "old");
    pb_context *context;
    char *block;
    assert_ok(pretend_context_create(*state, "auto", &context));
    assert_ok(pb_device_allocate(context, 80, (void **)&block));
    pb_bytes inputs[] = {{block, 16}, {block + 16, 16}};
    pb_buffer outputs[] = {{block + 32, 16}, {block + 48, 16}};
    assert_ok(pb_run(context, SAMPLE_ADD, inputs, 2, outputs, 2));

    pretend_record before = pretend;
    for (int32_t i = 0; i < 10; i++) {
        assert_ok(pb_enqueue(context, SAMPLE_ADD, inputs, 2, outputs, 2, &before));
    }
    assert_ptr_equal(pretend.stream, &before);
    assert_int_equal(pretend.sequences, before.sequences + 10);
    assert_int_equal(pretend.waits, before.waits);
    assert_ok(pb_wait(context));
    assert_int_equal(pretend.waits, before.waits + 1);
    assert_int_equal(pretend.copies, before.copies);
    assert_int_equal(pretend.allocations, before.allocations);
    assert_int_equal(pretend.version, before.version);

    outputs[1].data = block + 64;
    assert_ok(pb_run(context, SAMPLE_ADD, inputs, 2, outputs, 2));
    assert_int_not_equal(pretend.version, before.version);
    pb_device_free(context, block);
    pb_context_free(context);
}

static void memory_grows_rarely_and_survives_running_out(void **state) {
    sample_add_target(*state, "pretend", "old");
    pb_context *context;
    assert_ok(pretend_context_create(*state, "auto", &context));
    for (int64_t n = 100; n < 200; n++) {
        assert_ok(sample_add(context, n));
    }
    assert_in_range(pretend.allocations, 1, 40);
    pretend.is_full = true;
    assert_ok(sample_add(context, 50));
    assert_fails(sample_add(context, 5000), PB_OUT_OF_MEMORY, "the device is full");
    pretend.is_full = false;
    assert_ok(sample_add(context, 50));
    pb_context_free(context);
}

static void a_program_can_be_questioned(void **state) {
    pb_program *program = *state;
    assert_int_equal(pb_entry_count(program), 6);
    assert_int_equal(pb_entry_find(program, "gather"), SAMPLE_GATHER);
    assert_string_equal(pb_entry_name(program, SAMPLE_PAD), "pad");
    assert_int_equal(pb_tensor_count(program, SAMPLE_PAD, PB_INPUT), 3);
    assert_int_equal(pb_tensor_find(program, SAMPLE_ADD, PB_OUTPUT, "difference"), 1);
    assert_string_equal(pb_tensor_name(program, SAMPLE_MASK, PB_VARIABLE, 1), "flags");
    assert_int_equal(pb_tensor_type(program, SAMPLE_GATHER, PB_INPUT, 1), PB_I64);
    assert_int_equal(pb_tensor_rank(program, SAMPLE_GATHER, PB_INPUT, 0), 1);

    assert_int_equal(pb_entry_count(NULL), 0);
    assert_int_equal(pb_entry_find(program, NULL), -1);
    assert_null(pb_entry_name(program, -1));
    assert_int_equal(pb_tensor_count(program, 0, 3), 0);
    assert_int_equal(pb_tensor_find(program, 6, PB_INPUT, "x"), -1);
    assert_null(pb_tensor_name(program, 0, PB_INPUT, 2));
    assert_int_equal(pb_tensor_type(NULL, 0, PB_INPUT, 0), 0);
}

static void assert_json_has(char *json, const char *const *parts) {
    cJSON *tree = cJSON_Parse(json);
    assert_non_null(tree);
    for (; *parts; parts++) {
        if (!strstr(json, *parts)) {
            fail_msg("%s is not in %s", *parts, json);
        }
    }
    cJSON_Delete(tree);
    pb_string_free(json);
}

static void descriptions_are_json(void **state) {
    char *json;
    assert_ok(pb_program_describe(*state, &json));
    assert_json_has(
        json,
        (const char *[]){
            "\"dimensions\":[{\"name\":\"n\",\"minimum\":0,\"typical\":4,\"maximum\":1048576}]",
            "\"shape\":[\"n + 1\"]", "\"shape\":[3]", "\"launches\":5", "\"workspace_bytes\":16",
            "\"label\":\"layer/add\",\"kernel\":\"add\"", NULL});
    assert_ok(pb_devices_describe(&json));
    assert_json_has(json, (const char *[]){"\"name\":\"cpu\"", pb_host_architecture(), NULL});
    assert_fails(pb_program_describe(NULL, &json), PB_INVALID, "NULL");
    assert_null(json);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(auto_takes_the_first_device_that_works),
        TEST(a_named_device_is_never_replaced),
        TEST(a_program_for_other_machines_says_what_it_holds),
        TEST(the_best_target_that_runs_is_chosen),
        cmocka_unit_test(the_cpu_tells_its_cores_and_cache),
        cmocka_unit_test(avx_vnni_code_runs_wherever_the_processor_has_it),
        TEST(the_next_target_is_tried_after_a_failed_load),
        TEST(a_steady_run_only_launches),
        TEST(memory_grows_rarely_and_survives_running_out),
        TEST(a_program_can_be_questioned),
        TEST(descriptions_are_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
