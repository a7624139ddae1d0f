/* Shapes, steps, bounce buffers and variables. Each test runs on the CPU and on a pretend GPU. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/pretend_gpu.h"
#include "runtime/sample.h"

#define SIZED(array)                                                                               \
    { (array), sizeof(array) }

static const char *device;

static int set_up(void **state) {
    pb_program *program = sample_program();
    sample_add_target(program, "pretend", "old");
    assert_ok(pretend_context_create(program, device, (pb_context **)state));
    pb_program_free(program);
    return 0;
}

static int tear_down(void **state) {
    pb_context_free(*state);
    return pretend.live_allocations;
}

static pb_error *set_size(pb_context *context, int32_t entry, int32_t input, int64_t size) {
    return pb_set_shape(context, entry, input, &size, 1);
}

static int64_t output_size(pb_context *context, int32_t entry) {
    int64_t size;
    assert_ok(pb_get_shape(context, entry, PB_OUTPUT, 0, &size, 1));
    return size;
}

static void every_size_in_range_runs(void **state) {
    assert_int_equal(output_size(*state, SAMPLE_ADD), 4);
    const int64_t sizes[] = {4, 0, 1, 1000, 7, 1001, SAMPLE_MAXIMUM, 3};
    for (int32_t i = 0; i < PB_COUNT(sizes); i++) {
        assert_ok(sample_add(*state, sizes[i]));
        assert_int_equal(output_size(*state, SAMPLE_ADD), sizes[i]);
    }
}

static void wrong_shapes_are_named(void **state) {
    assert_fails(
        set_size(*state, SAMPLE_ADD, 0, SAMPLE_MAXIMUM + 1), PB_INVALID,
        "the dimension 'n' is 1048577 in the input 'x', but the program was compiled for 0 to");
    assert_fails(set_size(*state, SAMPLE_ADD, 0, -1), PB_INVALID, "the dimension 'n' is -1");
    assert_fails(set_size(*state, SAMPLE_PAD, 2, 5), PB_INVALID,
                 "axis 0 of the input 'fixed' is 5");
    assert_fails(set_size(*state, SAMPLE_ADD, 2, 5), PB_INVALID, "no input 2");
    assert_fails(set_size(*state, 17, 0, 5), PB_INVALID, "no entry point 17");
    assert_fails(pb_set_shape(*state, SAMPLE_ADD, 0, (int64_t[]){1, 2}, 2), PB_INVALID,
                 "rank 1, not 2");
    assert_fails(pb_set_shape(*state, SAMPLE_ADD, 0, NULL, 1), PB_INVALID, "NULL");
    assert_fails(pb_get_shape(*state, SAMPLE_ADD, 9, 0, NULL, 0), PB_INVALID, "no role 9");
    assert_int_equal(output_size(*state, SAMPLE_ADD), 4);
}

static void inputs_must_agree_by_the_time_of_a_run(void **state) {
    assert_ok(set_size(*state, SAMPLE_ADD, 1, 6));
    assert_fails(sample_add(*state, 5), PB_INVALID, "'n' is 5 in the input 'x' but 6 in 'y'");
    assert_ok(set_size(*state, SAMPLE_ADD, 1, 5));
    assert_ok(sample_add(*state, 5));
}

static pb_error *pad(pb_context *context, int64_t n, int64_t wider) {
    float zeros[8] = {0};
    PB_RETURN_IF_ERROR(set_size(context, SAMPLE_PAD, 1, wider));
    PB_RETURN_IF_ERROR(set_size(context, SAMPLE_PAD, 0, n));
    pb_bytes inputs[] = {{zeros, (size_t)n * 4}, {zeros, (size_t)wider * 4}, {zeros, 12}};
    return pb_run(context, SAMPLE_PAD, inputs, 3, NULL, 0);
}

static void expressions_and_checks_are_verified(void **state) {
    assert_ok(pad(*state, 2, 3));
    assert_fails(pad(*state, 2, 4), PB_INVALID, "'wider' is 4, but the other dimensions require 3");
    assert_fails(pad(*state, 1, 2), PB_INVALID, "pad: n is under 2");
}

static void an_entry_point_keeps_the_shapes_it_was_given(void **state) {
    assert_int_equal(output_size(*state, SAMPLE_MASK), 4);
    assert_ok(set_size(*state, SAMPLE_ADD, 0, 9));
    assert_int_equal(output_size(*state, SAMPLE_MASK), 9);
    assert_ok(set_size(*state, SAMPLE_MASK, 0, 2));
    assert_int_equal(output_size(*state, SAMPLE_ADD), 9);
}

static void wrong_tensors_are_named(void **state) {
    float x[4] = {0};
    float out[2][5];
    pb_bytes inputs[] = {SIZED(x), SIZED(x)};
    pb_buffer outputs[] = {SIZED(out[0]), SIZED(out[1])};
    assert_ok(pb_run(*state, SAMPLE_ADD, inputs, 2, outputs, 2));
    assert_fails(pb_run(*state, SAMPLE_ADD, inputs, 1, outputs, 2), PB_INVALID, "takes 2 input");
    assert_fails(pb_run(*state, SAMPLE_ADD, NULL, 2, outputs, 2), PB_INVALID, "NULL");
    assert_fails(pb_run(NULL, SAMPLE_ADD, inputs, 2, outputs, 2), PB_INVALID, "NULL");
    outputs[1].size = 15;
    assert_fails(pb_run(*state, SAMPLE_ADD, inputs, 2, outputs, 2), PB_INVALID,
                 "the output 'difference' has 15 bytes, but f32 [4] needs 16");
    inputs[1].size = 32;
    assert_fails(pb_run(*state, SAMPLE_ADD, inputs, 2, outputs, 2), PB_INVALID, "input 'y' has 32");
    inputs[0].data = NULL;
    assert_fails(pb_run(*state, SAMPLE_ADD, inputs, 2, outputs, 2), PB_INVALID, "'x' is NULL");
}

/* Runs SAMPLE_ADD with x, y, sum and difference at these offsets in one block of device memory, and
 * compares the block with what separate tensors, copied back in order, would have given. */
static void check_layout(pb_context *context, size_t x, size_t y, size_t sum, size_t difference) {
    const float values[4][4] = {
        {1, 2, 3, 4}, {10, 20, 30, 40}, {11.5F, 22.5F, 33.5F, 44.5F}, {-9, -18, -27, -36}};
    const size_t size = sizeof values[0];
    char expected[128] = {0};
    char found[128];
    char *block;
    assert_ok(pb_device_allocate(context, sizeof expected, (void **)&block));
    memcpy(expected + x, values[0], size);
    memcpy(expected + y, values[1], size);
    assert_ok(pb_device_copy(context, block, expected, sizeof expected));
    assert_ok(pb_run(context, SAMPLE_ADD, (pb_bytes[]){{block + x, size}, {block + y, size}}, 2,
                     (pb_buffer[]){{block + sum, size}, {block + difference, size}}, 2));
    assert_ok(pb_device_copy(context, found, block, sizeof found));
    memcpy(expected + sum, values[2], size);
    memcpy(expected + difference, values[3], size);
    assert_memory_equal(found, expected, sizeof expected);
    pb_device_free(context, block);
}

static void tensors_may_be_misaligned_or_overlap(void **state) {
    check_layout(*state, 0, 16, 32, 48);
    check_layout(*state, 1, 22, 43, 68);
    check_layout(*state, 0, 16, 0, 16);
    check_layout(*state, 0, 16, 8, 48);
    check_layout(*state, 0, 16, 32, 4);
    check_layout(*state, 0, 16, 32, 40);
    check_layout(*state, 0, 16, 32, 32);
    check_layout(*state, 0, 16, 32, 48);
}

static void any_byte_but_zero_is_true(void **state) {
    enum {
        COUNT = 5000
    };
    uint8_t mask[COUNT];
    uint8_t result[COUNT];
    for (int32_t i = 0; i < COUNT; i++) {
        mask[i] = (uint8_t)i;
    }
    assert_ok(set_size(*state, SAMPLE_MASK, 0, COUNT));
    assert_ok(pb_run(*state, SAMPLE_MASK, &(pb_bytes)SIZED(mask), 1, &(pb_buffer)SIZED(result), 1));
    for (int32_t i = 0; i < COUNT; i++) {
        assert_int_equal(result[i], i % 256 != 0);
        assert_int_equal(mask[i], i % 256);
    }
    assert_ok(pb_variable_write(*state, 1, (uint8_t[]){255, 0}, 2));
    assert_ok(pb_variable_read(*state, 1, result, 2));
    assert_memory_equal(result, "\1\0", 2);
}

static void a_fault_fails_one_run(void **state) {
    float x[] = {5, 6, 7, 8};
    int64_t index[] = {4};
    float element[1] = {0};
    pb_bytes inputs[] = {SIZED(x), SIZED(index)};
    pb_buffer output = SIZED(element);
    assert_fails(pb_run(*state, SAMPLE_GATHER, inputs, 2, &output, 1), PB_INVALID,
                 "gather: an index");
    assert_ok(pb_enqueue(*state, SAMPLE_GATHER, inputs, 2, &output, 1, NULL));
    assert_fails(pb_wait(*state), PB_INVALID, "gather: an index");
    assert_ok(pb_wait(*state));
    index[0] = 2;
    assert_ok(pb_run(*state, SAMPLE_GATHER, inputs, 2, &output, 1));
    assert_true(element[0] == 7);
}

static void a_size_read_from_data_is_bounded_then_exact(void **state) {
    float x[] = {5, 6, 7, 8};
    int64_t count[] = {2};
    float prefix[] = {0, 0, -1, -1};
    pb_bytes inputs[] = {SIZED(x), SIZED(count)};
    pb_buffer output = SIZED(prefix);
    assert_int_equal(output_size(*state, SAMPLE_PREFIX), 4);
    assert_ok(pb_run(*state, SAMPLE_PREFIX, inputs, 2, &output, 1));
    assert_int_equal(output_size(*state, SAMPLE_PREFIX), 2);
    assert_memory_equal(prefix, ((float[]){5, 6, -1, -1}), sizeof prefix);
    assert_ok(set_size(*state, SAMPLE_PREFIX, 0, 4));
    assert_ok(pb_run(*state, SAMPLE_PREFIX, inputs, 2, &output, 1));
    assert_ok(set_size(*state, SAMPLE_PREFIX, 0, 4));
    assert_int_equal(output_size(*state, SAMPLE_PREFIX), 4);
    count[0] = 5;
    assert_fails(pb_run(*state, SAMPLE_PREFIX, inputs, 2, &output, 1), PB_INVALID, "is 5, outside");
    assert_int_equal(output_size(*state, SAMPLE_PREFIX), 4);
}

static void branches_and_loops_update_variables(void **state) {
    int64_t total;
    assert_ok(sample_control(*state, true, 5, &total));
    assert_int_equal(total, 110);
    assert_ok(sample_control(*state, false, 5, &total));
    assert_int_equal(total, 1110);
    assert_ok(sample_control(*state, true, -3, &total));
    assert_int_equal(total, 1110);

    assert_ok(pb_variable_write(*state, 0, &(int64_t){7}, sizeof total));
    assert_ok(sample_control(*state, true, 3, &total));
    assert_int_equal(total, 10);
    assert_ok(pb_variables_reset(*state));
    assert_ok(pb_variable_read(*state, 0, &total, sizeof total));
    assert_int_equal(total, 100);
    assert_fails(pb_variable_read(*state, 0, &total, 4), PB_INVALID, "'total' has 8 bytes, not 4");
    assert_fails(pb_variable_read(*state, 2, &total, 8), PB_INVALID, "no variable 2");
    assert_fails(pb_variable_write(*state, 0, NULL, 8), PB_INVALID, "NULL");
}

static atomic_bool has_stopped;

static void *keep_cancelling(void *context) {
    while (!atomic_load(&has_stopped)) {
        usleep(1000);
        pb_cancel(context);
    }
    return NULL;
}

static void an_endless_loop_can_be_cancelled(void **state) {
    pthread_t thread;
    int64_t total;
    atomic_store(&has_stopped, false);
    assert_int_equal(pthread_create(&thread, NULL, keep_cancelling, *state), 0);
    pb_error *error = sample_control(*state, true, INT64_MAX, &total);
    atomic_store(&has_stopped, true);
    pthread_join(thread, NULL);
    assert_fails(error, PB_CANCELLED, "cancelled");
    assert_ok(sample_add(*state, 3));
}

static int32_t stop_at_the_second_report(void *reports, const char *layer, int64_t done,
                                         int64_t total) {
    assert_non_null(layer);
    assert_true(done > 0 && total == INT64_MAX);
    return ++*(int32_t *)reports == 2;
}

static void a_long_loop_reports_and_can_be_told_to_stop(void **state) {
    int32_t reports = 0;
    int64_t total;
    pb_set_progress(*state, stop_at_the_second_report, &reports);
    assert_fails(sample_control(*state, true, INT64_MAX, &total), PB_CANCELLED, "cancelled");
    assert_ok(sample_control(*state, true, 1, &total));
    assert_int_equal(reports, 2);
}

static void a_profile_lists_the_steps_that_ran(void **state) {
    bool flag = true;
    int64_t trips = 3;
    int64_t total;
    char *json;
    assert_ok(pb_profile(*state, SAMPLE_CONTROL, (pb_bytes[]){{&flag, 1}, {&trips, 8}}, 2,
                         &(pb_buffer){&total, 8}, 1, &json));
    assert_int_equal(total, 103);
    assert_non_null(
        strstr(json, "[{\"kernel\":\"accumulate\",\"layers\":\"accumulate\",\"runs\":3,"));
    assert_non_null(strstr(json, "\"bytes\":24,\"operations\":3},{\"kernel\":\"copy\""));
    pb_string_free(json);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(every_size_in_range_runs),
        TEST(wrong_shapes_are_named),
        TEST(inputs_must_agree_by_the_time_of_a_run),
        TEST(expressions_and_checks_are_verified),
        TEST(an_entry_point_keeps_the_shapes_it_was_given),
        TEST(wrong_tensors_are_named),
        TEST(tensors_may_be_misaligned_or_overlap),
        TEST(any_byte_but_zero_is_true),
        TEST(a_fault_fails_one_run),
        TEST(a_size_read_from_data_is_bounded_then_exact),
        TEST(branches_and_loops_update_variables),
        TEST(an_endless_loop_can_be_cancelled),
        TEST(a_long_loop_reports_and_can_be_told_to_stop),
        TEST(a_profile_lists_the_steps_that_ran),
    };
    device = "cpu";
    int failures = cmocka_run_group_tests_name(device, tests, NULL, NULL);
    device = "pretend";
    return failures + cmocka_run_group_tests_name(device, tests, NULL, NULL);
}
