/* The interpreter is every other test's oracle, so its own results are worked out by hand. */
#include "support/graph_text.h"
#include "support/test.h"

#define M "m = literal f32[2, 3] {1, 2, 3, 4, 5, 6};"

/* Asserts that `text` makes y the given literal. */
static void assert_gives(pb_arena *arena, const char *text, const char *literal) {
    assert_same_results(
        graph_from_text(arena, pb_format(arena, "%s; output y", text)),
        graph_from_text(arena, pb_format(arena, "y = literal %s; output y", literal)), 0);
}

ARENA_TEST(moving_data) {
    assert_gives(arena, M "y = transpose m to 1, 0", "f32[3, 2] {1, 4, 2, 5, 3, 6}");
    assert_gives(arena, M "y = view m[1, 3 - i0] as [4] where i0 > 0 else -1",
                 "f32[4] {-1, 6, 5, 4}");
    assert_gives(arena, "dim n = 1:2:9; y = index 10*i0 + n as [n]", "i64[2] {2, 12}");
    assert_gives(arena, M "z = literal f32[2, 1] {0}; y = concat z, m along 1",
                 "f32[2, 4] {0, 1, 2, 3, 0, 4, 5, 6}");
    assert_gives(arena, M "i = literal i32[2] {-1, 0}; y = gather m, i",
                 "f32[2, 3] {4, 5, 6, 1, 2, 3}");
    assert_gives(arena, M "i = literal i64[2] {1, 0}; y = gather m, i, i", "f32[2] {5, 1}");
    assert_gives(arena, M "i = literal i8[2] {1, -1}; y = scatter copy m, m, i",
                 "f32[2, 3] {1, 2, 3, 4, 5, 6}");
    assert_gives(arena, M "i = literal u8[2] {0}; y = scatter add m, m, i",
                 "f32[2, 3] {6, 9, 12, 4, 5, 6}");
}

ARENA_TEST(combining_data) {
    assert_gives(arena, M "y = reduce add m along 0", "f32[3] {5, 7, 9}");
    assert_gives(arena, M "y = reduce mul m along 0, 1", "f32[] {720}");
    assert_gives(arena, "e = literal i8[0] {}; y = reduce max e along 0", "i8[] {-128}");
    assert_gives(arena, "h = literal f16[4096] {1}; y = reduce add h along 0", "f16[] {4096}");
    assert_gives(arena, M "y = scan add m along 1", "f32[2, 3] {1, 3, 6, 4, 9, 15}");
    assert_gives(arena, "k = literal f32[5] {2, nan, 1, 2, inf}; y = sort k along 0",
                 "i64[5] {2, 0, 3, 4, 1}");
    assert_gives(arena, "k = literal f32[5] {2, nan, 1, 2, inf}; y = sort k along 0 descending",
                 "i64[5] {1, 4, 0, 3, 2}");
    assert_gives(arena, M "t = transpose m to 1, 0; y = contract m, t",
                 "f32[2, 2] {14, 32, 32, 77}");
    assert_gives(arena, M "y = contract m, m batch 1", "f32[2] {14, 77}");
    assert_gives(arena, "b = literal i8[2] {-128}; y = contract b, b to i32", "i32[] {32768}");
}

ARENA_TEST(control_flow_and_sizes) {
    assert_gives(
        arena, M "c = literal bool[] {false}; y = if c {; yield m; } else {; r = neg m; yield r; }",
        "f32[2, 3] {-1, -2, -3, -4, -5, -6}");
    assert_gives(
        arena,
        "counter t = 0:1:99; trips = literal i64[] {50}; one = literal i64[] {1};"
        "yes = literal bool[] {true};"
        "_, _, y = loop trips counting t with go = yes, a = one, b = one {;"
        "sum = add a, b; now = index t - 3 as []; more = lt now, one; yield more, b, sum; }",
        "i64[] {13}");
    assert_gives(
        arena,
        M "size k = 0:1:3; two = literal i64[] {2}; read k from two; y = view m[1, i0] as [k]",
        "f32[2] {4, 5}");
    assert_gives(arena, "y = variable i16[2]", "i16[2] {0, 0}");
}

static void gather_too_far(pb_arena *arena) {
    assert_gives(arena, M "i = literal i64[] {2}; origin \"lookup\"; y = gather m, i",
                 "f32[3] {0}");
}

static void read_too_large_a_size(pb_arena *arena) {
    assert_gives(arena, "size k = 0:1:3; y = literal i64[] {4}; read k from y", "i64[] {4}");
}

static void faults_name_their_layer(void **state) {
    (void)state;
    assert_fails(run_in_arena(gather_too_far), PB_INVALID,
                 "lookup: index 2 is out of range for an axis of size 2");
    assert_fails(run_in_arena(read_too_large_a_size), PB_INVALID, "4 is not between 0 and 3");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(moving_data),
        cmocka_unit_test(combining_data),
        cmocka_unit_test(control_flow_and_sizes),
        cmocka_unit_test(faults_name_their_layer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
