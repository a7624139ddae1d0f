#include "graph/known_values.h"

#include "support/graph_text.h"
#include "support/test.h"

#define SHAPE                                                                                      \
    "dim b = 1:2:8; dim s = 1:5:99; x = input i64[3]; first = index b as [1];"                     \
    "second = index s as [1]; last = weight i64[1] {64}; shape = concat first, second, last "      \
    "along 0;"

/* What is known of y, as a tuple. */
static const char *known(pb_arena *arena, const char *text) {
    pb_graph *graph = graph_from_text(arena, pb_format(arena, SHAPE "%s; output y", text));
    pb_value y = output_of(graph, 0);
    const pb_index *indices = pb_known_indices(graph, y);
    pb_index size = pb_shape_size(graph->indices, &pb_node_at(graph, y)->shape);
    pb_tuple tuple = {0};
    while (indices && tuple.rank < pb_index_typical(graph->indices, size)) {
        pb_tuple_append(graph->indices, &tuple, indices[tuple.rank]);
    }
    return indices ? pb_tuple_format(graph->indices, &tuple) : "unknown";
}

#define assert_known(text, expected) assert_string_equal(known(arena, text), expected)

ARENA_TEST(shape_arithmetic_is_followed) {
    assert_known("y = view shape[2 - i0] as [4] where i0 < 3 else 7", "[64, s, b, 7]");
    assert_known("i = literal i32[2] {-2, 0}; y = gather shape, i", "[s, b]");
    assert_known("y = reduce mul shape along 0", "[64*b*s]");
    assert_known("y = scan add shape along 0", "[b, b + s, b + s + 64]");
    assert_known("two = literal i64[3] {2}; y = div shape, two", "[b/2, s/2, 32]");
    assert_known("two = literal i64[3] {2}; y = rem shape, two", "[b%2, s%2, 0]");
    assert_known("two = literal i64[3] {2}; n = neg shape; y = div n, two",
                 "[-(b/2), -(s/2), -32]");
    assert_known("most = literal i64[3] {9223372036854775807}; y = min shape, most", "[b, s, 64]");
    assert_known("flag = literal i64[3] {-1}; e = eq shape, flag; y = select e, x, shape",
                 "unknown");
    assert_known("flag = literal i64[3] {-1}; e = eq shape, flag; y = select e, flag, shape",
                 "[b, s, 64]");
    assert_known("ten = literal i64[3] {10}; y = lt shape, ten", "[1, min(max(-s + 10, 0), 1), 0]");
    assert_known("f = cast shape to f32; d = add f, f; d = floor d; y = cast d to i32",
                 "[2*b, 2*s, 128]");
}

ARENA_TEST(rounded_fractions_are_followed) {
    assert_known(
        "f = cast shape to f32; c = literal f32[3] {0.75}; f = mul c, f; y = cast f to i64",
        "[(3*b)/4, (3*s)/4, 48]");
    assert_known("f = cast shape to f32; c = literal f32[3] {3}; f = div f, c; f = ceil f; y = "
                 "cast f to i64",
                 "[(b + 2)/3, (s + 2)/3, 22]");
    assert_known("f = cast shape to f32; c = literal f32[3] {0.1}; f = mul f, c; y = cast f to i64",
                 "unknown");
}

ARENA_TEST(what_expressions_cannot_say_is_unknown) {
    assert_known("y = add shape, x", "unknown");
    assert_known("v = variable i64[3]; y = add shape, v", "unknown");
    assert_known("most = literal i64[3] {9223372036854775807}; y = mul shape, most", "unknown");
    assert_known("q = mul shape, shape; y = cast q to i8", "unknown");
    assert_known("f = cast shape to f32; f = sqrt f; y = cast f to i64", "unknown");
    assert_known("i = literal i64[] {3}; y = gather shape, i", "unknown");
    assert_known("i = literal i64[] {3}; y = gather last, i", "unknown");
}

ARENA_TEST(fixed_entries_of_a_symbolic_shape_are_data) {
    pb_graph *graph = graph_from_text(arena, SHAPE "d = view shape[2] as []; f = cast d to f32;"
                                                   "y = sqrt f; output y; output shape");
    assert_true(*(const float *)pb_known_data(graph, output_of(graph, 0)) == 8);
    assert_null(pb_known_data(graph, output_of(graph, 1)));
}

ARENA_TEST(depth_needs_no_stack) {
    pb_graph *graph = graph_from_text(arena, "one = literal i32[] {1}; output one");
    pb_value sum = output_of(graph, 0);
    for (int32_t i = 0; i < 100000; i++) {
        sum = pb_node_map(graph, PB_ADD, sum, output_of(graph, 0), PB_NONE);
    }
    assert_int_equal(*(const int32_t *)pb_known_data(graph, sum), 100001);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shape_arithmetic_is_followed),
        cmocka_unit_test(rounded_fractions_are_followed),
        cmocka_unit_test(what_expressions_cannot_say_is_unknown),
        cmocka_unit_test(fixed_entries_of_a_symbolic_shape_are_data),
        cmocka_unit_test(depth_needs_no_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
