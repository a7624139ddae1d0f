/* The public graph-building calls, through the typed helpers as a user has them. */
#undef PB_NO_OP_HELPERS
#define pb_flatten pb_flatten_op /* the interpreter's headers have a function of that name */
#include "pb.h"
#undef pb_flatten

#include "base/text.h"
#include "ops/cases.h"

static void free_graph(void *graph) {
    pb_graph_free(graph);
}

static pb_graph *new_graph(pb_arena *arena) {
    pb_graph *graph = pb_graph_create();
    pb_defer(arena, free_graph, graph);
    return graph;
}

static pb_value vector_input(pb_graph *graph, const char *name, pb_dim size) {
    return pb_input(graph, name, PB_F32, &size, 1);
}

static void assert_floats(const pb_array *array, const float *expected, int64_t count) {
    assert_int_equal(array->type, PB_F32);
    assert_int_equal(array->count, count);
    assert_memory_equal(array->data, expected, (size_t)count * sizeof(float));
}

/* Runs the statements on a new graph `g` with an input `x` of f32[2]. */
#define assert_refused(code, words, ...)                                                           \
    do {                                                                                           \
        pb_graph *g = new_graph(arena);                                                            \
        __attribute__((unused)) pb_value x = vector_input(g, "x", 2);                              \
        __VA_ARGS__;                                                                               \
        assert_fails(pb_error_copy(pb_graph_error(g)), code, words);                               \
    } while (0)

ARENA_TEST(helpers_of_every_form_build_ops) {
    pb_graph *graph = new_graph(arena);
    float weights[] = {1, -2, 3, -4};
    pb_value x = vector_input(graph, "x", 2);
    pb_value w = pb_weight(graph, "w", PB_F32, (pb_dim[]){2, 2}, 2, weights, sizeof weights);
    weights[0] = 0; /* the graph has its own copy */
    pb_value y = pb_leaky_relu(graph, pb_matmul(graph, x, w), "alpha=0.5");
    pb_value parts[2];
    assert_int_not_equal(pb_split(graph, y, PB_NONE, NULL, parts, 2), PB_NONE);
    pb_output(graph, "y",
              pb_concat(graph, (pb_value[]){parts[1], pb_sum(graph, parts, 2)}, 2, "axis=0"));
    pb_interpretation run = interpret_graph(arena, graph, (const void *[]){(float[]){1, 2}});
    assert_floats(&run.outputs[0], (float[]){-5, 2}, 2);
}

ARENA_TEST(symbolic_sizes_pass_through_shapes) {
    pb_graph *graph = new_graph(arena);
    pb_dim n = pb_graph_dim(graph, "n", 1, 2, 8);
    assert_true(n < PB_SYMBOLIC);
    assert_int_equal(pb_graph_dim(graph, "n", 1, 2, 8), n);
    assert_int_equal(pb_graph_dim(graph, "fixed", 3, 3, 3), 3);

    pb_value x = pb_input(graph, "x", PB_F32, (pb_dim[]){n, 2}, 2);
    pb_value flat = pb_reshape(graph, x, pb_dims(graph, (pb_dim[]){-1}, 1), NULL);
    pb_value y = pb_reshape(graph, flat, pb_dims(graph, (pb_dim[]){-1, n}, 2), NULL);
    assert_int_equal(pb_value_type(graph, y), PB_F32);
    assert_int_equal(pb_value_rank(graph, y), 2);
    assert_int_equal(pb_value_dim(graph, y, 0), 2);
    assert_int_equal(pb_value_dim(graph, y, 1), n);

    pb_value length = pb_dims(graph, (pb_dim[]){pb_value_dim(graph, flat, 0)}, 1);
    pb_value limit = pb_cast(graph, pb_squeeze(graph, length, PB_NONE), "to=f32");
    pb_value ramp =
        pb_range(graph, pb_scalar(graph, PB_F32, 0), limit, pb_scalar(graph, PB_F32, 1), NULL);
    pb_output(graph, "y", pb_add(graph, flat, ramp));
    pb_interpretation run = interpret_graph(arena, graph, (const void *[]){(float[]){5, 5, 5, 5}});
    assert_floats(&run.outputs[0], (float[]){5, 6, 7, 8}, 4);
}

ARENA_TEST(entry_points_assign_variables) {
    pb_graph *graph = new_graph(arena);
    const float start[] = {10, 20};
    pb_value total = pb_variable(graph, "total", PB_F32, (pb_dim[]){2}, 1, start, sizeof start);
    pb_value zeros = pb_variable(graph, "zeros", PB_F32, (pb_dim[]){2}, 1, NULL, 0);
    pb_graph_entry(graph, "read");
    pb_output(graph, "total", total);
    pb_graph_entry(graph, "add");
    pb_assign(graph, total, pb_add(graph, total, vector_input(graph, "x", 2)));
    pb_output(graph, "zeros", zeros);
    pb_interpretation run = interpret_graph(arena, graph, (const void *[]){(float[]){1, 2}});
    assert_int_equal(graph->entries.count, 2);
    assert_floats(&run.assigned[0], (float[]){11, 22}, 2);
    assert_floats(&run.outputs[0], (float[]){0, 0}, 2);
}

/* ---- Control flow. `user` points to a value from outside. ---- */

static void negate(void *user, pb_graph *graph, const pb_value *arguments, pb_value *results) {
    (void)arguments;
    results[0] = pb_neg(graph, *(pb_value *)user);
}

static void square_and_leak(void *user, pb_graph *graph, const pb_value *arguments,
                            pb_value *results) {
    (void)arguments;
    pb_value *x = user;
    results[0] = pb_mul(graph, *x, *x);
    *x = results[0];
}

static void make_no_result(void *user, pb_graph *graph, const pb_value *arguments,
                           pb_value *results) {
    (void)arguments;
    results[0] = PB_NONE;
    *(pb_value *)user = pb_scalar(graph, PB_F32, 0);
}

static void make_mistake(void *user, pb_graph *graph, const pb_value *arguments,
                         pb_value *results) {
    (void)arguments;
    results[0] = pb_not(graph, *(pb_value *)user);
}

/* Adds elements to a total, until that reaches 10. */
static void accumulate(void *user, pb_graph *graph, const pb_value *arguments, pb_value *results) {
    results[1] =
        pb_add(graph, arguments[1], pb_gather(graph, *(pb_value *)user, arguments[2], NULL));
    results[0] = pb_less(graph, results[1], pb_scalar(graph, PB_F32, 10));
}

ARENA_TEST(an_if_takes_one_branch) {
    pb_graph *graph = new_graph(arena);
    pb_value x = vector_input(graph, "x", 1);
    pb_value y = PB_NONE;
    pb_if(graph, pb_less(graph, x, pb_scalar(graph, PB_F32, 0)), negate, square_and_leak, &x, &y,
          1);
    pb_output(graph, "y", y);
    assert_floats(interpret_graph(arena, graph, (const void *[]){(float[]){-3}}).outputs,
                  (float[]){3}, 1);
    assert_floats(interpret_graph(arena, graph, (const void *[]){(float[]){4}}).outputs,
                  (float[]){16}, 1);
}

ARENA_TEST(a_loop_stops_at_its_count_or_its_condition) {
    pb_graph *graph = new_graph(arena);
    pb_value x = vector_input(graph, "x", 3);
    pb_value carried[] = {pb_scalar(graph, PB_BOOL, 1), pb_scalar(graph, PB_F32, 0)};
    pb_loop(graph, pb_size(graph, x), carried, accumulate, &x, carried, 2);
    pb_output(graph, "total", carried[1]);
    assert_floats(interpret_graph(arena, graph, (const void *[]){(float[]){1, 2, 3}}).outputs,
                  (float[]){6}, 1);
    assert_floats(interpret_graph(arena, graph, (const void *[]){(float[]){6, 6, 6}}).outputs,
                  (float[]){12}, 1);
}

/* ---- Errors ---- */

ARENA_TEST(the_first_error_sticks_and_names_its_layer) {
    assert_refused(PB_INVALID, "not_1: ", {
        pb_value results[] = {x, x};
        assert_int_equal(pb_not(g, x), PB_NONE);
        assert_int_equal(pb_split(g, x, PB_NONE, NULL, results, 2), PB_NONE);
        assert_int_equal(results[1], PB_NONE);
        pb_op(g, "unheard_of", &x, 1, NULL, NULL, 0);
    });
    assert_refused(PB_INVALID, "softmax_2: ", pb_softmax(g, pb_softmax(g, x, NULL), "axis=5"));
    assert_refused(PB_INVALID, "block.0: ", pb_graph_label(g, "block.0"), pb_not(g, x));
    assert_refused(PB_INVALID, "not_1: ", pb_graph_label(g, "block.0"), pb_graph_label(g, NULL),
                   pb_not(g, x));
}

TEST(a_null_graph_is_out_of_memory) {
    pb_value results[] = {1, 1};
    pb_graph_label(NULL, "label");
    pb_graph_entry(NULL, "entry");
    pb_output(NULL, "y", pb_relu(NULL, vector_input(NULL, "x", pb_graph_dim(NULL, "n", 1, 1, 2))));
    pb_assign(NULL, pb_scalar(NULL, PB_F32, 1), pb_dims(NULL, NULL, 0));
    pb_if(NULL, 1, negate, negate, NULL, &results[0], 1);
    pb_loop(NULL, 1, results, negate, NULL, &results[1], 1);
    assert_int_equal(results[0] | results[1], PB_NONE);
    assert_int_equal(pb_value_type(NULL, 1), 0);
    assert_int_equal(pb_value_rank(NULL, 1), 0);
    assert_int_equal(pb_value_dim(NULL, 1, 0), 0);
    assert_int_equal(pb_error_code(pb_graph_error(NULL)), PB_OUT_OF_MEMORY);
    pb_graph_free(NULL);
}

ARENA_TEST(wrong_leaves_are_refused) {
    const pb_dim two[] = {2};
    const uint8_t bytes[] = {1, 2};
    assert_refused(PB_INVALID, "must not be NULL or empty", vector_input(g, NULL, 1));
    assert_refused(PB_INVALID, "'x'", vector_input(g, "x", 3));
    assert_refused(PB_INVALID, "99 is no type", pb_input(g, "y", 99, NULL, 0));
    assert_refused(PB_INVALID, "0 is no type", pb_scalar(g, 0, 1));
    assert_refused(PB_INVALID, "the shape is NULL", pb_input(g, "y", PB_F32, NULL, 1));
    assert_refused(PB_LIMIT, "rank 17", pb_input(g, "y", PB_F32, two, 17));
    assert_refused(PB_INVALID, "use pb_graph_dim", vector_input(g, "y", -1));
    assert_refused(PB_INVALID, "no dimension of this graph",
                   vector_input(g, "y", PB_SYMBOLIC - 999));
    assert_refused(PB_INVALID, "weight 'w': f32[2] takes 8 bytes, but 2 are given",
                   pb_weight(g, "w", PB_F32, two, 1, bytes, 2));
    assert_refused(PB_INVALID, "is NULL", pb_literal(g, PB_U8, two, 1, NULL, 2));
    assert_refused(PB_INVALID, "element 1 is 2", pb_literal(g, PB_BOOL, two, 1, bytes, 2));
    assert_refused(PB_INVALID, "needs a fixed shape",
                   pb_literal(g, PB_U8, (pb_dim[]){pb_graph_dim(g, "n", 1, 2, 3)}, 1, bytes, 2));
    assert_refused(PB_INVALID, "minimum <= typical", pb_graph_dim(g, "n", 2, 1, 3));
    assert_refused(PB_INVALID, "with another range", pb_graph_dim(g, "n", 1, 2, 3),
                   pb_graph_dim(g, "n", 1, 2, 4));
}

ARENA_TEST(wrong_values_are_refused) {
    pb_value results[2];
    assert_refused(PB_INVALID, "input 0 is 999, which is no value", pb_relu(g, 999));
    assert_refused(PB_INVALID, "output 'y' is PB_NONE", pb_output(g, "y", PB_NONE));
    assert_refused(PB_INVALID, "variable", pb_assign(g, x, x));
    assert_refused(PB_INVALID, "name is NULL", pb_op(g, NULL, &x, 1, NULL, NULL, 0));
    assert_refused(PB_INVALID, "`inputs` is NULL", pb_sum(g, NULL, 2));
    assert_refused(PB_INVALID, "2 results are too many", pb_op(g, "relu", &x, 1, NULL, results, 2));
    assert_refused(PB_UNSUPPORTED,
                   "input 'shape' of reshape must be known at compile time, but depends on the "
                   "input 's'; fix that with --constant",
                   pb_reshape(g, x, pb_input(g, "s", PB_I64, (pb_dim[]){1}, 1), NULL));
}

ARENA_TEST(wrong_control_flow_is_refused) {
    pb_value y[2];
    assert_refused(PB_INVALID, "the condition must be one bool, but is f32[2]",
                   pb_if(g, x, negate, negate, &x, y, 1));
    assert_refused(PB_INVALID, "a body is NULL",
                   pb_if(g, pb_scalar(g, PB_BOOL, 1), negate, NULL, &x, y, 1));
    assert_refused(PB_INVALID, "if_1: the second body's result 0 is PB_NONE",
                   pb_if(g, pb_scalar(g, PB_BOOL, 1), negate, make_no_result, &x, y, 1));
    assert_refused(PB_INVALID,
                   "not_1: ", pb_if(g, pb_scalar(g, PB_BOOL, 1), make_mistake, negate, &x, y, 1));
    assert_refused(PB_INVALID, "pass it out as a result",
                   pb_if(g, pb_scalar(g, PB_BOOL, 1), negate, square_and_leak, &x, y, 1),
                   pb_relu(g, x));
    assert_refused(PB_INVALID, "`initial` is NULL",
                   pb_loop(g, pb_size(g, x), NULL, accumulate, &x, y, 2));
    assert_refused(PB_INVALID, "bool", pb_loop(g, pb_size(g, x), &x, negate, &x, y, 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(helpers_of_every_form_build_ops),
        cmocka_unit_test(symbolic_sizes_pass_through_shapes),
        cmocka_unit_test(entry_points_assign_variables),
        cmocka_unit_test(an_if_takes_one_branch),
        cmocka_unit_test(a_loop_stops_at_its_count_or_its_condition),
        cmocka_unit_test(the_first_error_sticks_and_names_its_layer),
        cmocka_unit_test(a_null_graph_is_out_of_memory),
        cmocka_unit_test(wrong_leaves_are_refused),
        cmocka_unit_test(wrong_values_are_refused),
        cmocka_unit_test(wrong_control_flow_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
