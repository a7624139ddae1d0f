#include "support/graph_text.h"
#include "support/test.h"

static pb_error *check_text(pb_arena *arena, const char *text, const float *input, size_t size,
                            const char **report) {
    pb_options *options = pb_options_create();
    pb_options_set(options, "device", "cpu");
    pb_options_set(options, "target", "cpu");
    char *written;
    pb_error *error =
        pb_check(graph_from_text(arena, text), options, &(pb_bytes){input, size}, 1, &written);
    pb_options_free(options);
    *report = written ? pb_adopt(arena, written) : NULL;
    return error;
}

ARENA_TEST(a_match_is_reported_for_outputs_and_variables) {
    const char *report;
    assert_ok(check_text(arena,
                         "dim n = 1:2:9; v = variable f32[]; x = input f32[n]; y = neg x; output y;"
                         "sum = reduce add x along 0; assign v = sum",
                         (float[]){1, 2}, 2 * sizeof(float), &report));
    assert_string_equal(report, "y f32[n]: exact\nv f32[]: exact\n"
                                "The results on cpu match the reference interpreter.\n");
}

ARENA_TEST(a_nan_is_traced_to_the_node_that_reaches_the_output) {
    const char *report;
    assert_fails(
        check_text(
            arena,
            "x = input f32[2]; origin \"masked\"; l = log x; ok = eq l, l; s = select ok, l, x;"
            "origin \"root\"; r = sqrt s; origin \"later\"; y = add r, x; output y",
            (float[]){-1, 2}, 2 * sizeof(float), &report),
        PB_INVALID, "first appears in 'root' (sqrt f32[2])");
    assert_null(report);
}

/* The interpreter sums in double. A running sum in f32 loses the 1 in 1e8 + 1 - 1e8, which shows
 * once the last element is taken alone. */
ARENA_TEST(a_difference_is_traced_to_its_first_node) {
    pb_text text = {.arena = arena};
    pb_print(&text, "x = input f32[3];");
    for (int32_t i = 0; i < 40; i++) {
        pb_print(&text, "origin before; x = floor x;");
    }
    pb_print(&text,
             "sums = scan add x along 0; last = view sums[2] as []; origin lossy; y = abs last;");
    for (int32_t i = 0; i < 40; i++) {
        pb_print(&text, "origin after; y = ceil y;");
    }
    pb_print(&text, "output y");
    const char *report;
    assert_fails(
        check_text(arena, text.data, (float[]){1e8F, 1, -1e8F}, 3 * sizeof(float), &report),
        PB_INTERNAL, "the first node that differs is 'lossy' (abs f32[])");
}

ARENA_TEST(a_wrong_input_is_refused) {
    const char *report;
    assert_fails(check_text(arena, "x = input f32[2]; y = neg x; output y", (float[]){1},
                            sizeof(float), &report),
                 PB_INVALID, "'x'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_match_is_reported_for_outputs_and_variables),
        cmocka_unit_test(a_nan_is_traced_to_the_node_that_reaches_the_output),
        cmocka_unit_test(a_difference_is_traced_to_its_first_node),
        cmocka_unit_test(a_wrong_input_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
