/* Each case builds a model, takes it through the passes and layout, and looks at its outputs. */
#include "support/test.h"

#include "compile/compilation.h"
#include "layout/layout.h"
#include "support/model.h"

typedef struct laid_out {
    const pb_graph *graph;
    pb_layout_plan plan;
} laid_out;

static void free_graph(void *graph) {
    pb_graph_free(graph);
}

static pb_graph *new_graph(pb_arena *arena) {
    pb_graph *graph = pb_graph_create();
    pb_defer(arena, free_graph, graph);
    return graph;
}

static laid_out lay_out(pb_arena *arena, const pb_graph *graph, pb_type precision) {
    assert_ok(pb_error_copy(pb_graph_error(graph)));
    pb_compilation compilation = {arena, .indices = PB_NEW(arena, pb_index_pool, 1)};
    *compilation.indices = pb_index_pool_clone(arena, graph->indices);
    pb_target target = {.precision = precision};
    graph = pb_split_upsampled_windows(pb_run_passes(&compilation, graph), &target);
    const pb_graph *copied = pb_copy_operands(pb_cut_interleaved_rows(graph), &target);
    return (laid_out){copied, pb_plan_layout(copied, &target)};
}

static pb_value output(laid_out result, int32_t number) {
    return pb_current_entry(result.graph)->outputs.items[number].value;
}

/* The axes of an output, from the outermost to the innermost, as digits. */
static const char *axis_order(laid_out result, int32_t number) {
    pb_value value = output(result, number);
    const pb_tuple *shape = &pb_node_at(result.graph, value)->shape;
    int32_t order[PB_MAX_RANK];
    pb_layout_order(result.graph, shape, &result.plan.layouts[value], order);
    pb_text digits = {.arena = result.graph->arena};
    for (int32_t i = 0; i < shape->rank; i++) {
        pb_print(&digits, "%d", order[i]);
    }
    return pb_text_string(&digits);
}

static int32_t count_copies(laid_out result) {
    const bool *live = pb_graph_live(result.graph, pb_current_entry(result.graph));
    int32_t count = 0;
    for (pb_value value = 1; value < result.graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(result.graph, value);
        count += live[value] && node->kind == PB_NODE_MAP && node->op == PB_COPY;
    }
    return count;
}

static pb_value convolution(pb_graph *graph, pb_value x) {
    return OP("conv", "pads=1,1,1,1", x, WEIGHT(16, pb_value_dim(graph, x, 1), 3, 3));
}

/* ---- The order of axes ---- */

ARENA_TEST(what_follows_a_convolution_is_channels_last) {
    pb_graph *graph = new_graph(arena);
    pb_value x = OP("relu", NULL, convolution(graph, INPUT(2, 16, 6, 5)));
    OUTPUT(x);
    OUTPUT(OP("max_pool", "kernel_shape=2,2", x));
    laid_out result = lay_out(arena, graph, PB_F32);
    assert_string_equal(axis_order(result, 0), "0231");
    assert_string_equal(axis_order(result, 1), "0231");
}

ARENA_TEST(a_map_follows_its_largest_operand) {
    pb_graph *graph = new_graph(arena);
    OUTPUT(OP("add", NULL, INPUT(5), OP("transpose", NULL, INPUT(5, 9))));
    assert_string_equal(axis_order(lay_out(arena, graph, PB_F32), 0), "10");
}

/* ---- Operand copies ---- */

ARENA_TEST(a_network_needs_one_copy) {
    pb_graph *graph = new_graph(arena);
    pb_value x = OP("relu", NULL, convolution(graph, INPUT(1, 3, 12, 12)));
    x = OP("max_pool", "kernel_shape=3,3 strides=2,2 pads=1,1,1,1", x);
    OUTPUT(convolution(graph, OP("relu", NULL, convolution(graph, x))));
    assert_int_equal(count_copies(lay_out(arena, graph, PB_F32)), 1);
}

ARENA_TEST(a_channels_last_input_needs_none) {
    pb_graph *graph = new_graph(arena);
    OUTPUT(convolution(graph, OP("transpose", "perm=0,3,1,2", INPUT(2, 6, 5, 16))));
    assert_int_equal(count_copies(lay_out(arena, graph, PB_F32)), 0);
}

ARENA_TEST(an_input_is_narrowed_first_only_if_it_is_read_often) {
    pb_graph *graph = new_graph(arena);
    OUTPUT(OP("matmul", NULL, INPUT(8, 16), WEIGHT(16, 4)));
    assert_int_equal(count_copies(lay_out(arena, graph, PB_F16)), 0);
    OUTPUT(OP("matmul", NULL, INPUT(8, 16), WEIGHT(16, 64)));
    assert_int_equal(count_copies(lay_out(arena, graph, PB_F16)), 1);
    assert_int_equal(count_copies(lay_out(arena, graph, PB_F32)), 0);
}

/* ---- Rewrites for the sake of memory ---- */

/* The most elements that a live contraction reads of its left operand. */
static double largest_read(laid_out result) {
    const bool *live = pb_graph_live(result.graph, pb_current_entry(result.graph));
    double most = 0;
    for (pb_value value = 1; value < result.graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(result.graph, value);
        if (live[value] && node->kind == PB_NODE_CONTRACT) {
            double size = pb_value_size(result.graph, node->inputs[0]);
            most = size > most ? size : most;
        }
    }
    return most;
}

ARENA_TEST(a_doubled_image_is_convolved_with_fewer_taps) {
    static const struct { int64_t repeats, taps; } cases[] = {{2, 4}, {3, 9}};
    for (int32_t i = 0; i < PB_COUNT(cases); i++) {
        pb_graph *graph = new_graph(arena);
        int64_t side = 6 * cases[i].repeats;
        pb_value x = OP("resize", "coordinate_transformation_mode=asymmetric nearest_mode=floor",
                        INPUT(1, 16, 6, 6), PB_NONE, PB_NONE,
                        pb_dims(graph, (pb_dim[]){1, 16, side, side}, 4));
        OUTPUT(convolution(graph, x));
        assert_int_equal((int64_t)largest_read(lay_out(arena, graph, PB_F32)),
                         side * side * cases[i].taps * 16);
    }
}

/* Each of the two sums of pieces gets a copy. */
ARENA_TEST(only_interleaved_rows_are_summed_in_pieces) {
    for (int32_t is_interleaved = 0; is_interleaved < 2; is_interleaved++) {
        pb_graph *graph = new_graph(arena);
        pb_value x = is_interleaved ? OP("transpose", "perm=0,3,1,2", INPUT(1, 64, 64, 32))
                                    : INPUT(1, 32, 64, 64);
        OUTPUT(OP("group_normalization", "num_groups=4", x, WEIGHT(32), WEIGHT(32)));
        assert_int_equal(count_copies(lay_out(arena, graph, PB_F32)), 2 * is_interleaved);
    }
}

/* ---- Compute times ---- */

ARENA_TEST(weights_are_prepared_unless_that_blows_them_up) {
    pb_graph *graph = new_graph(arena);
    OUTPUT(OP("mul", NULL, WEIGHT(512), WEIGHT(512)));
    OUTPUT(OP("mul", NULL, WEIGHT(512, 1), WEIGHT(512)));
    OUTPUT(OP("mul", NULL, WEIGHT(512), INPUT(512)));
    OUTPUT(OP("range", NULL, SCALAR(0), SCALAR(100000), SCALAR(1)));
    laid_out result = lay_out(arena, graph, PB_F32);
    assert_int_equal(result.plan.compute_times[output(result, 0)], PB_PREPARED);
    assert_int_equal(result.plan.compute_times[output(result, 1)], PB_RUN_TIME);
    assert_int_equal(result.plan.compute_times[output(result, 2)], PB_RUN_TIME);
    assert_int_equal(result.plan.compute_times[output(result, 3)], PB_GENERATED);
}

/* ---- Storage types ---- */

ARENA_TEST(activations_are_narrowed_but_not_squares_or_scores) {
    pb_graph *graph = new_graph(arena);
    pb_value activation = OP("relu", NULL, OP("matmul", NULL, INPUT(8, 16), WEIGHT(16, 24)));
    pb_value scores = OP("matmul", NULL, INPUT(8, 16), WEIGHT(16, 24));
    OUTPUT(activation);
    OUTPUT(OP("mul", NULL, activation, activation));
    OUTPUT(scores);
    OUTPUT(OP("softmax", NULL, scores));
    laid_out result = lay_out(arena, graph, PB_F16);
    assert_int_equal(result.plan.storage_types[output(result, 0)], PB_F16);
    assert_int_equal(result.plan.storage_types[output(result, 1)], PB_F32);
    assert_int_equal(result.plan.storage_types[output(result, 2)], PB_F32);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_follows_a_convolution_is_channels_last),
        cmocka_unit_test(a_map_follows_its_largest_operand),
        cmocka_unit_test(a_network_needs_one_copy),
        cmocka_unit_test(a_channels_last_input_needs_none),
        cmocka_unit_test(an_input_is_narrowed_first_only_if_it_is_read_often),
        cmocka_unit_test(a_doubled_image_is_convolved_with_fewer_taps),
        cmocka_unit_test(only_interleaved_rows_are_summed_in_pieces),
        cmocka_unit_test(weights_are_prepared_unless_that_blows_them_up),
        cmocka_unit_test(activations_are_narrowed_but_not_squares_or_scores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
