#include "support/graph_text.h"
#include "support/test.h"

#define XY "x = input f32[2, 3]; y = input f32[4, 3]; i = input i64[2]; c = input bool[];"
#define assert_refused(text, words) assert_fails(text_failure(XY text), PB_INVALID, words)

static void mistakes_name_the_operands(void **state) {
    (void)state;
    assert_refused("origin \"fc1\"; z = add x, y",
                   "fc1: add needs operands of one shape, but got f32[2, 3] and f32[4, 3]");
    assert_refused("h = cast x to f16; z = mul x, h",
                   "one type (add a cast), but got f32[2, 3] and f16");
    assert_refused("z = exp i", "exp takes floats, not i64[2]");
    assert_refused("z = select x, x, x", "select needs a bool condition");
    assert_refused("z = bitcast x to i64", "one width, but got f32 and i64");
    assert_refused("z = reshape x as [7]",
                   "f32[2, 3] has 6 elements, so it cannot be reshaped to [7]");
    assert_refused("z = broadcast x as [3, 3]", "f32[2, 3] cannot be broadcast to [3, 3]");
    assert_refused("z = transpose x to 1, 1", "each of its axes once");
    assert_refused("z = view x[i0] as [2]", "needs 2 subscripts, not 1");
    assert_refused("z = concat x, y along 1",
                   "differ only along axis 1, but got f32[2, 3] and f32[4, 3]");
    assert_refused("z = gather x, y", "integer indices, not f32[4, 3]");
    assert_refused("z = gather i, i, i", "indices for 2 axes");
    assert_refused("z = scatter add x, y, i", "updates of shape [2, 3], not f32[4, 3]");
    assert_refused("z = reduce add x along 2", "along axis 2, which f32[2, 3] does not have");
    assert_refused("z = scan sub x along 0", "not with sub");
    assert_refused("z = contract x, y",
                   "on the axes that it sums, but got f32[2, 3] and f32[4, 3]");
    assert_refused("t = transpose x to 1, 0; z = contract x, t to f16", "of f32 cannot give f16");
    assert_refused("z = if x {; yield x; } else {; yield x; }", "must be a scalar bool");
    assert_refused("z = if c {; yield x; } else {; yield y; }", "the same types and shapes");
    assert_refused("z = if c {; e = exp x; yield e; } else {; yield e; }", "inside a branch");
    assert_refused("z = if c {; e = exp x; yield e; } else {; yield x; }; output e",
                   "inside a branch");
}

static void the_interface_is_checked(void **state) {
    (void)state;
    assert_refused("z = input \"x\" f32[1]", "two inputs are named 'x'");
    assert_refused("output x; output x = y", "already an output named 'x'");
    assert_refused("entry a; entry a", "already an entry point named 'a'");
    assert_refused("entry a; output x", "entry point 'a' uses input 'x' of another");
    assert_refused("assign x = x", "only a variable can be assigned");
    assert_refused("v = variable f32[2, 3]; assign v = y",
                   "is f32[2, 3], and cannot be assigned f32[4, 3]");
    assert_refused("v = variable f32[2, 3]; assign v = x; assign v = x", "twice");
    assert_refused("dim n = 1:2:3; v = variable f32[n]", "needs a fixed shape");
    assert_refused("size k = 0:1:2; z = index i0 as [k]; output z", "before it is set");
    static const char *const too_large[] = {
        "x = input f32[2000000000, 2000000000]",
        "x = input f32[0, 9223372036854775807]",
        "dim n = 0:128:4096\n x = input f32[n, 4611686018427387904]",
        "a = input f32[33554432, 1]\n b = input f32[1, 33554432]\n c = contract a, b",
    };
    for (int32_t i = 0; i < PB_COUNT(too_large); i++) {
        assert_fails(text_failure(too_large[i]), PB_LIMIT, "the limit is 2^48 elements");
    }
    assert_fails(text_failure("dim n = 0:16:16\n x = index 0 as [1152921504606846976 * n]"),
                 PB_LIMIT, "does not fit in 64 bits");
}

ARENA_TEST(equal_nodes_are_one_value) {
    pb_graph *graph =
        graph_from_text(arena, XY "a = exp x; origin \"other\"; b = exp x;"
                                  "p = literal i8[2] {1, 2}; q = literal i8[2] {1, 2};"
                                  "output a; output b; output p; output q");
    assert_int_equal(output_of(graph, 0), output_of(graph, 1));
    assert_int_equal(output_of(graph, 2), output_of(graph, 3));
}

ARENA_TEST(views_that_undo_each_other_vanish) {
    pb_graph *graph =
        graph_from_text(arena, "dim b = 1:2:8; dim s = 1:5:99; x = input f32[b, s, 768];"
                               "v = reshape x as [b, s, 12, 64]; v = transpose v to 0, 2, 1, 3;"
                               "v = reshape v as [12*b, s, 64]; v = reshape v as [b, 12, s, 64];"
                               "v = transpose v to 0, 2, 1, 3; v = reshape v as [b*s, 768];"
                               "v = reshape v as [b, s, 768]; output v; output x;"
                               "p = view x[i0, i1 - 2, i2] as [b, s + 2, 768] where i1 >= 2 else 1;"
                               "p = view p[i0, i1 + 2, i2] as [b, s, 768]; output p");
    assert_int_equal(output_of(graph, 0), output_of(graph, 1));
    assert_int_equal(output_of(graph, 2), output_of(graph, 1));
    assert_int_equal(graph->entries.items[0].effects.count, 0);
}

ARENA_TEST(long_chains_of_shuffles_stay_small) {
    pb_graph *graph = graph_from_text(arena, "x = input f32[6, 35]; output x");
    pb_value value = output_of(graph, 0);
    pb_tuple shapes[] = {pb_tuple_of_constants(graph->indices, (int64_t[]){10, 21}, 2),
                         pb_tuple_of_constants(graph->indices, (int64_t[]){14, 15}, 2)};
    for (int32_t step = 0; step < 2000; step++) {
        value = pb_node_reshape(graph, value, &shapes[step % 2]);
        value = pb_node_transpose(graph, value, (int32_t[]){1, 0});
        assert_in_range(
            pb_index_at(graph->indices, pb_node_at(graph, value)->subscripts.at[0])->complexity, 0,
            100);
    }
}

static void run_with_unequal_sizes(pb_arena *arena) {
    interpret_typically(graph_from_text(arena, "dim n = 1:4:9; dim m = 1:5:9; x = input f32[n];"
                                               "y = input f32[m]; z = add x, y; output z"),
                        0);
}

static void sizes_that_may_be_equal_are_checked_in_the_run(void **state) {
    (void)state;
    assert_fails(run_in_arena(run_with_unequal_sizes), PB_INVALID,
                 "the sizes n and m must be equal");
    assert_refused("dim n = 5:6:9; w = input f32[n, 3]; z = add x, w", "f32[2, 3] and f32[n, 3]");
}

ARENA_TEST(effects_live_with_their_block) {
    pb_graph *graph = graph_from_text(
        arena,
        XY "dim n = 1:4:9; z = if c {; check n > 2 else \"short\"; yield x; } else {; yield x; }");
    const pb_graph_entry_point *entry = pb_current_entry(graph);
    assert_false(pb_graph_live(graph, entry)[entry->effects.items[0]]);
    pb_add_output(graph, "z", graph->nodes.count - 1);
    assert_true(pb_graph_live(graph, entry)[entry->effects.items[0]]);
}

static void verify_a_foreign_coordinate(pb_arena *arena) {
    pb_graph *graph = empty_graph(arena);
    pb_tuple shape = pb_tuple_of_constants(graph->indices, (int64_t[]){4}, 1);
    pb_node_index(graph, &shape,
                  pb_index_variable(graph->indices, 0, pb_index_constant(graph->indices, 5)));
    pb_graph_verify(graph);
}

static void the_verifier_finds_defects(void **state) {
    (void)state;
    assert_fails(run_in_arena(verify_a_foreign_coordinate), PB_INTERNAL, "not its own coordinate");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mistakes_name_the_operands),
        cmocka_unit_test(the_interface_is_checked),
        cmocka_unit_test(equal_nodes_are_one_value),
        cmocka_unit_test(views_that_undo_each_other_vanish),
        cmocka_unit_test(long_chains_of_shuffles_stay_small),
        cmocka_unit_test(sizes_that_may_be_equal_are_checked_in_the_run),
        cmocka_unit_test(effects_live_with_their_block),
        cmocka_unit_test(the_verifier_finds_defects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
