/* Each case builds a model and states its kernels, one letter for each in order: Map, Reduce,
 * Contract, Attention, Sort, P for a scan's prefixes, U for a scatter's updates; and `=` for a
 * copy. It is then compiled for this CPU and compared with the interpreter, so that no fusion is
 * won by a wrong answer. */
#include <ctype.h>

#include "support/test.h"

#include "compile/compilation.h"
#include "fuse/fuse.h"
#include "support/model.h"

static bool fuses_all_attention(const pb_target *target, pb_type type, int64_t depth,
                                int64_t value_depth) {
    return target && type && depth && value_depth;
}

typedef struct fusion_case {
    void (*build)(pb_graph *graph);
    const char *kernels;
    pb_graph *graph;
    pb_arena arena;
} fusion_case;

static int letter_of(pb_plan_kind kind) {
    return kind == PB_PLAN_SCAN      ? 'P'
           : kind == PB_PLAN_SCATTER ? 'U'
                                     : toupper(*pb_plan_kind_name(kind));
}

static void compare_kernels(void *data) {
    fusion_case *test = data;
    pb_index_pool indices = pb_index_pool_clone(&test->arena, test->graph->indices);
    pb_compilation compilation = {&test->arena, .indices = &indices};
    /* Free launches, so that small models are scheduled as large ones would be. */
    pb_target target = {.precision = PB_F32,
                        .byte_cost = 8,
                        .cached_bytes = 8 << 20,
                        .fuses_attention = fuses_all_attention};
    pb_graph *copied = pb_copy_operands(pb_run_passes(&compilation, test->graph), &target);
    pb_layout_plan layout = pb_plan_layout(copied, &target);
    const pb_schedule *schedule =
        pb_fuse(copied, &copied->entries.items[0], &layout, &target).schedule;
    pb_text kernels = {.arena = &test->arena};
    PB_EACH (action, schedule->actions) {
        if (action->kind == PB_STEP_LAUNCH || action->kind == PB_STEP_COPY) {
            pb_print(&kernels, "%c", action->plan ? letter_of(action->plan->kind) : '=');
        }
    }
    assert_string_equal(pb_text_string(&kernels), test->kernels);
}

static void run_case(void **state) {
    fusion_case *test = *state;
    test->graph = pb_graph_create();
    test->build(test->graph);
    assert_ok(pb_error_copy(pb_graph_error(test->graph)));
    assert_ok(pb_try(&test->arena, compare_kernels, test));
    assert_ok(model_check(test->graph, NULL));
    pb_arena_release(&test->arena);
    pb_graph_free(test->graph);
}

/* ---- Layers ---- */

static pb_value convolution(pb_graph *graph, pb_value x, pb_dim channels) {
    return OP("conv", "pads=1,1,1,1", x, WEIGHT(channels, pb_value_dim(graph, x, 1), 3, 3));
}

static pb_value batch_norm(pb_graph *graph, pb_value x) {
    pb_dim channels = pb_value_dim(graph, x, 1);
    return OP("batch_normalization", NULL, x, WEIGHT(channels), WEIGHT(channels), WEIGHT(channels),
              WEIGHT(channels));
}

/* An image that arrives channels-last, as one inside a network is. */
static pb_value image(pb_graph *graph, pb_dim channels) {
    return OP("transpose", "perm=0,3,1,2", INPUT(2, 6, 5, channels));
}

static pb_value linear(pb_graph *graph, pb_value x, pb_dim from, pb_dim to) {
    return OP("add", NULL, OP("matmul", NULL, x, WEIGHT(from, to)), WEIGHT(to));
}

static pb_value rows(pb_graph *graph, pb_value x, pb_dim axis, pb_dim start, pb_dim end) {
    return OP("slice", NULL, x, DIMS(start), DIMS(end), DIMS(axis));
}

/* ---- Epilogues and prologues ---- */

static void convolution_batch_norm_residual_relu(pb_graph *graph) {
    pb_value x = image(graph, 16);
    OUTPUT(OP("relu", NULL, OP("add", NULL, batch_norm(graph, convolution(graph, x, 16)), x)));
}

static void matmul_bias_gelu(pb_graph *graph) {
    OUTPUT(OP("gelu", NULL, linear(graph, INPUT(2, 7, 24), 24, 40)));
}

static void transpose_into_elementwise(pb_graph *graph) {
    OUTPUT(OP("add", NULL, OP("transpose", NULL, INPUT(5, 9)), INPUT(9, 5)));
}

static void reshape_into_elementwise(pb_graph *graph) {
    OUTPUT(OP("exp", NULL, OP("reshape", NULL, INPUT(6, 10), DIMS(4, 15))));
}

static void epilogue_through_reshape_and_transpose(pb_graph *graph) {
    pb_value heads = OP("reshape", NULL, linear(graph, INPUT(7, 8), 8, 12), DIMS(7, 3, 4));
    OUTPUT(OP("tanh", NULL, OP("transpose", "perm=1,0,2", heads)));
}

static void product_with_two_consumers(pb_graph *graph) {
    pb_value y = linear(graph, INPUT(7, 8), 8, 12);
    OUTPUT(OP("relu", NULL, y));
    OUTPUT(OP("exp", NULL, OP("neg", NULL, y)));
}

static void product_added_to_its_transpose(pb_graph *graph) {
    pb_value y = linear(graph, INPUT(8, 8), 8, 8);
    OUTPUT(OP("add", NULL, y, OP("transpose", NULL, y)));
}

static void residual_joins_the_later_product(pb_graph *graph) {
    pb_value first = linear(graph, INPUT(4, 8), 8, 8);
    OUTPUT(OP("add", NULL, first, linear(graph, OP("relu", NULL, first), 8, 8)));
}

static void map_with_several_outputs(pb_graph *graph) {
    pb_value x = INPUT(30);
    pb_value y = OP("exp", NULL, x);
    OUTPUT(y);
    OUTPUT(OP("sin", NULL, x));
    OUTPUT(OP("add", NULL, y, x));
}

static void dear_value_is_not_recomputed_under_a_broadcast(pb_graph *graph) {
    OUTPUT(OP("mul", NULL, OP("erf", NULL, INPUT(40)), INPUT(50, 40)));
}

/* ---- Reductions ---- */

static void softmax(pb_graph *graph) {
    OUTPUT(OP("softmax", NULL, INPUT(3, 5, 37)));
}

static void softmax_over_channels(pb_graph *graph) {
    OUTPUT(OP("softmax", "axis=1", INPUT(2, 7, 20)));
}

static void layer_norm(pb_graph *graph) {
    OUTPUT(OP("layer_normalization", NULL, INPUT(3, 5, 48), WEIGHT(48), WEIGHT(48)));
}

static void embedding_into_layer_norm(pb_graph *graph) {
    pb_value words = OP("gather", NULL, WEIGHT(9, 16), TYPED_INPUT(PB_I64, 2, 5));
    OUTPUT(OP("layer_normalization", NULL, OP("add", NULL, words, WEIGHT(5, 16)), WEIGHT(16)));
}

static void rms_norm_after_a_product(pb_graph *graph) {
    OUTPUT(OP("rms_normalization", NULL, linear(graph, INPUT(5, 8), 8, 16), WEIGHT(16)));
}

static void argmax(pb_graph *graph) {
    OUTPUT(OP("arg_max", "axis=1", INPUT(4, 33)));
}

/* ---- Layouts ---- */

static void network_needs_one_layout_change(pb_graph *graph) {
    pb_value x = OP("relu", NULL, convolution(graph, INPUT(1, 3, 12, 12), 16));
    x = OP("max_pool", "kernel_shape=3,3 strides=2,2 pads=1,1,1,1", x);
    x = OP("relu", NULL, convolution(graph, x, 16));
    x = OP("flatten", NULL, OP("global_average_pool", NULL, convolution(graph, x, 16)));
    OUTPUT(linear(graph, x, 16, 10));
}

static void producers_write_into_a_concatenation(pb_graph *graph) {
    pb_value x = image(graph, 16);
    pb_value left = OP("relu", NULL, convolution(graph, x, 16));
    pb_value right = OP("tanh", NULL, convolution(graph, left, 24));
    OUTPUT(convolution(graph, OP("concat", "axis=1", left, right), 8));
}

/* ---- Attention ---- */

static pb_value heads(pb_graph *graph, pb_value x, const char *order) {
    return OP("transpose", order, OP("reshape", NULL, x, DIMS(2, 9, 3, 8)));
}

static pb_value scores(pb_graph *graph) {
    pb_value product = OP("matmul", NULL, heads(graph, INPUT(2, 9, 24), "perm=0,2,1,3"),
                          heads(graph, INPUT(2, 9, 24), "perm=0,2,3,1"));
    return OP("add", NULL, OP("div", NULL, product, SCALAR(3)), INPUT(2, 1, 1, 9));
}

static void masked_attention_and_its_projection(pb_graph *graph) {
    pb_value seen = OP("matmul", NULL, OP("softmax", NULL, scores(graph)),
                       heads(graph, INPUT(2, 9, 24), "perm=0,2,1,3"));
    seen = OP("reshape", NULL, OP("transpose", "perm=0,2,1,3", seen), DIMS(2, 9, 24));
    OUTPUT(linear(graph, seen, 24, 24));
}

static void attention_whose_weights_are_an_output(pb_graph *graph) {
    pb_value weights = OP("softmax", NULL, scores(graph));
    OUTPUT(weights);
    OUTPUT(OP("matmul", NULL, weights, INPUT(2, 3, 9, 8)));
}

static void softmax_over_queries_is_not_attention(pb_graph *graph) {
    OUTPUT(OP("matmul", NULL, OP("softmax", "axis=2", scores(graph)), INPUT(2, 3, 9, 8)));
}

static void causal_attention_with_grouped_queries(pb_graph *graph) {
    OUTPUT(OP("attention", "is_causal=1", INPUT(1, 4, 9, 8), INPUT(1, 2, 9, 8), INPUT(1, 2, 9, 8)));
}

/* ---- Stencils ---- */

static pb_value three_taps(pb_graph *graph, pb_value x, pb_dim axis) {
    pb_value sum = OP("add", NULL, rows(graph, x, axis, 0, -2), rows(graph, x, axis, 1, -1));
    return OP("add", NULL, sum, rows(graph, x, axis, 2, INT64_MAX));
}

static void chain_of_sliced_windows(pb_graph *graph) {
    pb_value blurred = three_taps(graph, three_taps(graph, INPUT(27, 41), 0), 1);
    OUTPUT(three_taps(graph, three_taps(graph, OP("mul", NULL, blurred, blurred), 0), 1));
}

static void separable_blur_of_convolutions(pb_graph *graph) {
    pb_value x = INPUT(3, 1, 23, 40);
    pb_value blurred =
        OP("conv", NULL, OP("conv", NULL, x, WEIGHT(1, 1, 1, 5)), WEIGHT(1, 1, 5, 1));
    OUTPUT(OP("sub", NULL, rows(graph, rows(graph, x, 2, 2, -2), 3, 2, -2), blurred));
}

static void scan_takes_its_neighbours(pb_graph *graph) {
    pb_value x = OP("exp", NULL, INPUT(5, 40));
    pb_value sums = OP("cum_sum", NULL, x, pb_scalar(graph, PB_I64, 1));
    OUTPUT(OP("transpose", NULL, OP("div", NULL, x, sums)));
}

static void sort_gives_keys_and_positions_to_its_consumers(pb_graph *graph) {
    pb_value best[2];
    pb_value x = OP("exp", NULL, INPUT(5, 40));
    pb_op(graph, "top_k", MODEL_LIST(pb_value, x, pb_scalar(graph, PB_I64, 4)), NULL, best, 2);
    OUTPUT(OP("mul", NULL, best[0], OP("cast", "to=f32", best[1])));
}

/* ---- State ---- */

static void cache_is_updated_in_place(pb_graph *graph) {
    pb_value cache = pb_variable(graph, "cache", PB_F32, MODEL_LIST(pb_dim, 6, 8), NULL, 0);
    pb_value next = OP("scatter_nd", NULL, cache, TYPED_INPUT(PB_I64, 1, 1), INPUT(1, 8));
    pb_assign(graph, cache, next);
    OUTPUT(OP("reduce_sum", NULL, next));
}

static void cache_is_updated_in_place_along_any_axis(pb_graph *graph) {
    pb_value cache = pb_variable(graph, "cache", PB_F32, MODEL_LIST(pb_dim, 1, 3, 6, 8), NULL, 0);
    pb_value next = OP("tensor_scatter", NULL, cache, INPUT(1, 3, 2, 8), TYPED_INPUT(PB_I64, 1));
    pb_assign(graph, cache, next);
    OUTPUT(OP("reduce_sum", NULL, next, DIMS(1)));
}

static void cache_that_is_still_read_is_not(pb_graph *graph) {
    pb_value cache = pb_variable(graph, "cache", PB_F32, MODEL_LIST(pb_dim, 6, 8), NULL, 0);
    pb_value next = OP("scatter_nd", NULL, cache, TYPED_INPUT(PB_I64, 1, 1), INPUT(1, 8));
    pb_assign(graph, cache, next);
    OUTPUT(OP("sub", NULL, next, cache));
}

static pb_value with_row(pb_graph *graph, pb_value x, pb_value row) {
    return OP("scatter_nd", NULL, x, TYPED_INPUT(PB_I64, 1, 1), row);
}

static pb_value full_cache(pb_graph *graph) {
    float initial[6 * 8];
    for (int i = 0; i < PB_COUNT(initial); i++) {
        initial[i] = (float)i;
    }
    return pb_variable(graph, "cache", PB_F32, MODEL_LIST(pb_dim, 6, 8), initial, sizeof initial);
}

static void cache_that_was_read_before_is_updated_in_place(pb_graph *graph) {
    pb_value cache = full_cache(graph);
    pb_assign(graph, cache, with_row(graph, cache, OP("reduce_sum", NULL, cache, DIMS(0))));
}

static void part_that_is_read_later_is_saved(pb_graph *graph) {
    pb_value cache = full_cache(graph);
    pb_value next = with_row(graph, cache, INPUT(1, 8));
    pb_assign(graph, cache, next);
    OUTPUT(OP("sub", NULL, rows(graph, next, 0, 0, 2), rows(graph, cache, 0, 0, 2)));
}

static void early_reader_shares_no_later_kernel(pb_graph *graph) {
    pb_value cache = full_cache(graph);
    pb_value before = OP("neg", NULL, cache);
    pb_value next = with_row(graph, cache, INPUT(1, 8));
    pb_assign(graph, cache, next);
    OUTPUT(before);
    OUTPUT(OP("add", NULL, next, before));
}

static void scatters_work_in_their_output(pb_graph *graph) {
    pb_value once = with_row(graph, OP("neg", NULL, INPUT(6, 8)), INPUT(1, 8));
    OUTPUT(OP("transpose", NULL, with_row(graph, once, INPUT(1, 8))));
}

static void data_of_an_output_is_kept_for_its_other_readers(pb_graph *graph) {
    pb_value product = OP("matmul", NULL, INPUT(6, 5), WEIGHT(5, 8));
    pb_value changed = with_row(graph, product, INPUT(1, 8));
    OUTPUT(changed);
    OUTPUT(OP("sub", NULL, changed, product));
}

static void output_is_not_overwritten(pb_graph *graph) {
    pb_value once = with_row(graph, INPUT(6, 8), INPUT(1, 8));
    OUTPUT(once);
    OUTPUT(with_row(graph, once, INPUT(1, 8)));
}

/* The carried values are a condition and a matrix, and the counter follows. */
static void add_first_row(void *user, pb_graph *graph, const pb_value *carried, pb_value *next) {
    const pb_value *position = user;
    next[0] = carried[0];
    next[1] =
        OP("scatter_nd", "reduction=add", carried[1], *position, rows(graph, carried[1], 0, 0, 1));
}

static pb_value after_three_additions(pb_graph *graph, pb_value matrix) {
    pb_value position = TYPED_INPUT(PB_I64, 1, 1);
    pb_value initial[] = {pb_scalar(graph, PB_BOOL, 1), matrix};
    pb_value results[2];
    pb_loop(graph, pb_scalar(graph, PB_I64, 3), initial, add_first_row, &position, results, 2);
    return results[1];
}

static void loop_changes_a_variable_where_it_lies(pb_graph *graph) {
    pb_value cache = full_cache(graph);
    pb_assign(graph, cache, after_three_additions(graph, cache));
    OUTPUT(OP("neg", NULL, rows(graph, cache, 0, 1, 2)));
}

static void loop_works_in_its_output(pb_graph *graph) {
    OUTPUT(after_three_additions(graph, INPUT(6, 8)));
}

/* ---- Limits ---- */

static void long_chain_is_cut(pb_graph *graph) {
    pb_value x = INPUT(5);
    for (int i = 0; i < 300; i++) {
        x = OP("sub", NULL, INPUT(5), x);
    }
    OUTPUT(x);
}

#define CASE(build, kernels)                                                                       \
    {                                                                                              \
#build, run_case, .initial_state = &(fusion_case) {                                        \
            build, kernels                                                                         \
        }                                                                                          \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(convolution_batch_norm_residual_relu, "C"),
        CASE(matmul_bias_gelu, "C"),
        CASE(transpose_into_elementwise, "M"),
        CASE(reshape_into_elementwise, "M"),
        CASE(epilogue_through_reshape_and_transpose, "C"),
        CASE(product_with_two_consumers, "C"),
        CASE(product_added_to_its_transpose, "CM"),
        CASE(residual_joins_the_later_product, "CC"),
        CASE(map_with_several_outputs, "M"),
        CASE(dear_value_is_not_recomputed_under_a_broadcast, "MM"),
        CASE(softmax, "R"),
        CASE(softmax_over_channels, "R"),
        CASE(layer_norm, "R"),
        CASE(embedding_into_layer_norm, "R"),
        CASE(rms_norm_after_a_product, "CR"),
        CASE(argmax, "R"),
        CASE(network_needs_one_layout_change, "MCRCCRC"),
        CASE(producers_write_into_a_concatenation, "CCC"),
        CASE(masked_attention_and_its_projection, "AC"),
        CASE(attention_whose_weights_are_an_output, "CRC"),
        CASE(softmax_over_queries_is_not_attention, "CRC"),
        CASE(causal_attention_with_grouped_queries, "A"),
        CASE(chain_of_sliced_windows, "M"),
        CASE(separable_blur_of_convolutions, "M"),
        CASE(scan_takes_its_neighbours, "P"),
        CASE(sort_gives_keys_and_positions_to_its_consumers, "S"),
        CASE(cache_is_updated_in_place, "UR"),
        CASE(cache_is_updated_in_place_along_any_axis, "UR"),
        CASE(cache_that_is_still_read_is_not, "MUMM="),
        CASE(cache_that_was_read_before_is_updated_in_place, "RU"),
        CASE(part_that_is_read_later_is_saved, "MUM"),
        CASE(early_reader_shares_no_later_kernel, "MUM"),
        CASE(scatters_work_in_their_output, "MUU"),
        CASE(data_of_an_output_is_kept_for_its_other_readers, "CUM"),
        CASE(output_is_not_overwritten, "MUMU"),
        CASE(loop_changes_a_variable_where_it_lies, "MMU"),
        CASE(loop_works_in_its_output, "MMU"),
        CASE(long_chain_is_cut, "MMM"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
