/* Hopper's contraction skeleton against the reference interpreter, in the emulator; with
 * PB_TEST_GPU=cuda, on this machine's H100. The linker sends the offers of tilings
 * here, so that small problems can be given the tilings of large ones. */
#include <stdlib.h>
#include <string.h>

#include "cuda/compile/hopper/tiling.h"
#include "support/emulator.h"
#include "support/model.h"
#include "support/test.h"

/* Fields that are 0 may have any value. */
static pb_hopper_tiling wanted;
static int32_t offers;
static pb_hopper_contraction last_problem;
static bool has_matched;

static bool matches(int64_t want, int64_t value) {
    return want == 0 || want == value;
}

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl*): the linker's names */
__typeof__(pb_offer) __real_pb_offer, __wrap_pb_offer;
__typeof__(pb_hopper_offer_tilings) __real_pb_hopper_offer_tilings, __wrap_pb_hopper_offer_tilings;

bool __wrap_pb_offer(pb_candidates *list, const pb_method *method, const pb_plan *plan,
                     const void *settings, double cost) {
    if (strcmp(method->name, "hopper-tiles") == 0) {
        const pb_hopper_tiling *t = settings;
        if (!(matches(wanted.rows, t->rows) && matches(wanted.columns, t->columns) &&
              matches(wanted.consumers, t->consumers) &&
              matches(wanted.tiles_in_flight, t->tiles_in_flight) &&
              matches(wanted.down, t->down) && matches(wanted.across, t->across) &&
              matches(wanted.splits, t->splits) && matches(wanted.taps, t->taps))) {
            return true;
        }
        has_matched = true;
        cost -= 1e9; /* in the same order, and below any rival */
    }
    return __real_pb_offer(list, method, plan, settings, cost);
}

void __wrap_pb_hopper_offer_tilings(pb_candidates *list, const pb_method *method,
                                    const pb_hopper_contraction *contraction,
                                    const pb_candidates *rivals) {
    has_matched = false;
    __real_pb_hopper_offer_tilings(list, method, contraction, rivals);
    offers += has_matched;
    last_problem = *contraction;
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl*) */

/* Checks and frees a graph, of which the skeleton must take `taken` contractions. */
static void check(pb_graph *graph, const char *precision, pb_hopper_tiling tiling, int32_t taken) {
    pb_options *options = pb_options_create();
    pb_options_set(options, "target", "cuda:sm_90");
    pb_options_set(options, "precision", precision);
    wanted = tiling;
    offers = 0;
    pb_error *error = model_check(graph, options);
    pb_options_free(options);
    pb_graph_free(graph);
    assert_ok(error);
    assert_int_equal(offers, taken);
}

#define TRANSPOSED(value) OP("transpose", NULL, value)
#define HALF(...) TYPED_INPUT(PB_F16, __VA_ARGS__)
#define HALF_WEIGHT(...) OP("cast", "to=f16", WEIGHT(__VA_ARGS__))

static const pb_hopper_tiling any = {0};

static pb_graph *layer(pb_dim rows, pb_dim columns, pb_dim depth) {
    pb_graph *graph = pb_graph_create();
    pb_value product = OP("matmul", NULL, HALF(rows, depth), HALF_WEIGHT(depth, columns));
    OUTPUT(OP("add", NULL, OP("add", NULL, product, HALF_WEIGHT(columns)), HALF(rows, columns)));
    return graph;
}

static void every_shape_of_block_works(void **state) {
    (void)state;
    static const pb_hopper_tiling tilings[] = {
        {64, 32, 1, 1, 1, 1, 1},   {128, 96, 1, 1, 2, 1, 1},  {128, 256, 1, 2, 2, 1, 1},
        {256, 128, 1, 2, 1, 2, 1}, {192, 160, 1, 3, 1, 2, 1}, {64, 64, 1, 1, 1, 1, 3},
        {128, 96, 1, 2, 1, 1, 2},
    };
    for (int32_t i = 0; i < PB_COUNT(tilings); i++) {
        check(layer(270, 264, 136), "f32", tilings[i], 1);
    }
}

static void blocks_take_tile_after_tile(void **state) {
    (void)state;
    check(layer(28000, 24, 72), "f32", (pb_hopper_tiling){64, 32, 3, 3, 1}, 1);
    check(layer(18000, 24, 72), "f32", (pb_hopper_tiling){64, 32, 2, 2, 2}, 1);
    check(layer(28000, 24, 16), "f32", (pb_hopper_tiling){64, 32, 1, 1, 1}, 1);
}

static void long_sums_go_round_the_ring(void **state) {
    (void)state;
    check(layer(70, 40, 1000), "f32", (pb_hopper_tiling){.down = 2}, 1);
    check(layer(30, 30, 2000), "f32", (pb_hopper_tiling){.splits = 8}, 1);
}

static void operands_may_run_along_either_axis(void **state) {
    (void)state;
    for (int32_t way = 0; way < 4; way++) {
        pb_graph *graph = pb_graph_create();
        pb_value left = way & 1 ? TRANSPOSED(HALF(88, 136)) : HALF(136, 88);
        pb_value right = way & 2 ? TRANSPOSED(HALF(200, 88)) : HALF(88, 200);
        OUTPUT(OP("matmul", NULL, left, right));
        check(graph, "f32", (pb_hopper_tiling){128, 128, .down = way & 1 ? 1 : 2, way & 1 ? 2 : 1},
              1);
        assert_int_equal(last_problem.left.layout,
                         way & 1 ? PB_HOPPER_ALONG_FREE : PB_HOPPER_ALONG_SUM);
        assert_int_equal(last_problem.right.layout,
                         way & 2 ? PB_HOPPER_ALONG_SUM : PB_HOPPER_ALONG_FREE);
    }
}

static void batches_and_weights_may_be_on_either_side(void **state) {
    (void)state;
    pb_graph *graph = pb_graph_create();
    OUTPUT(OP("matmul", NULL, HALF(2, 3, 40, 48), HALF(2, 3, 48, 56)));
    OUTPUT(OP("matmul", NULL, HALF(3, 40, 48), HALF_WEIGHT(3, 48, 37)));
    OUTPUT(OP("matmul", NULL, HALF_WEIGHT(37, 48), HALF(48, 72)));
    check(graph, "f32", any, 3);
}

static void sizes_may_be_symbolic(void **state) {
    (void)state;
    pb_graph *graph = pb_graph_create();
    pb_dim rows = pb_graph_dim(graph, "rows", 1, 150, 100000);
    OUTPUT(OP("matmul", NULL, HALF(rows, 128), HALF_WEIGHT(128, 72)));
    OUTPUT(OP("matmul", NULL, TRANSPOSED(HALF(rows, 64)), HALF(rows, 72)));
    check(graph, "f32", any, 2 * 4); /* each is tiled for four sizes */
}

static void bf16_and_gelu_work(void **state) {
    (void)state;
    pb_graph *graph = pb_graph_create();
    pb_value product =
        OP("matmul", NULL, TYPED_INPUT(PB_BF16, 90, 64), OP("cast", "to=bf16", WEIGHT(64, 64)));
    OUTPUT(OP("gelu", NULL, product));
    check(graph, "f32", any, 1);
}

static void convolutions_need_no_buffer(void **state) {
    (void)state;
    static const struct {
        const char *attributes;
        int32_t rank;
        pb_dim input[5], weights[5];
    } cases[] = {
        {"pads=1,1,1,1", 4, {3, 72, 9, 11}, {40, 72, 3, 3}},
        {"pads=1,1,1,1 strides=2,2", 4, {1, 64, 24, 15}, {72, 64, 3, 3}},
        {"pads=0,3,2,1 dilations=2,3 strides=1,2", 4, {2, 16, 12, 17}, {24, 16, 2, 3}},
        {"strides=2,3", 4, {2, 16, 17, 20}, {24, 16, 3, 2}},
        {"strides=16,16", 4, {2, 3, 64, 80}, {40, 3, 16, 16}},
        {"pads=2,2", 3, {2, 24, 70}, {24, 24, 5}},
        {"pads=1,1,1,1,1,1", 5, {2, 16, 4, 5, 6}, {24, 16, 3, 3, 3}},
    };
    for (int32_t i = 0; i < PB_COUNT(cases); i++) {
        pb_graph *graph = pb_graph_create();
        size_t rank = (size_t)cases[i].rank;
        pb_value input = OP("relu", NULL, model_input(graph, PB_F32, cases[i].input, rank));
        OUTPUT(OP("conv", cases[i].attributes, input, model_weight(graph, cases[i].weights, rank)));
        check(graph, "f16", (pb_hopper_tiling){.down = i == 1 ? 2 : 0}, 1);
        assert_true(last_problem.left.layout == PB_HOPPER_PIXELS ||
                    last_problem.right.layout == PB_HOPPER_PIXELS);
    }
}

static void taps_share_one_tile_of_pixels(void **state) {
    (void)state;
    static const struct {
        const char *attributes;
        int32_t rank;
        pb_dim input[5], weights[5];
        pb_hopper_tiling tiling;
    } cases[] = {
        {"pads=1,1,1,1", 4, {3, 72, 9, 16}, {40, 72, 3, 3}, {.taps = 3}},
        {"pads=1,1,1,1", 4, {1, 64, 24, 15}, {72, 64, 3, 3}, {64, 32, .down = 2, .taps = 3}},
        {"pads=1,1,1,1", 4, {2, 56, 10, 12}, {72, 56, 3, 3}, {64, 32, .across = 2, .taps = 3}},
        {"pads=0,3,2,1 dilations=2,3", 4, {2, 16, 12, 17}, {24, 16, 2, 2}, {.taps = 2}},
        {"pads=0,2,0,2 strides=2,1", 4, {2, 16, 9, 20}, {24, 16, 3, 5}, {.splits = 3, .taps = 5}},
        {"pads=3,3", 3, {1, 24, 200}, {24, 24, 7}, {.taps = 7}},
        {"pads=1,1,1,1,1,1", 5, {2, 16, 3, 4, 8}, {24, 16, 3, 3, 3}, {.taps = 3}},
    };
    for (int32_t i = 0; i < 2 * PB_COUNT(cases); i++) {
        static const char *const to_channels_last[] = {"perm=0,2,1", "perm=0,2,3,1",
                                                       "perm=0,2,3,4,1"};
        pb_graph *graph = pb_graph_create();
        size_t rank = (size_t)cases[i / 2].rank;
        pb_value input = OP("relu", NULL, model_input(graph, PB_F32, cases[i / 2].input, rank));
        pb_value y = OP("conv", cases[i / 2].attributes, input,
                        model_weight(graph, cases[i / 2].weights, rank));
        y = i % 2 ? OP("transpose", to_channels_last[rank - 3], y) : y;
        OUTPUT(y);
        check(graph, "f16", cases[i / 2].tiling, 1);
    }
}

static void a_residual_is_not_read_past_its_rows(void **state) {
    (void)state;
    pb_graph *graph = pb_graph_create();
    pb_value y = OP("conv", "pads=1,1,1,1", HALF(2, 16, 7, 8), HALF_WEIGHT(24, 16, 3, 3));
    OUTPUT(OP("add", NULL, y, HALF(2, 24, 7, 8)));
    check(graph, "f32", (pb_hopper_tiling){.taps = 3}, 1);
}

static void phases_move_the_window(void **state) {
    (void)state;
    pb_graph *graph = pb_graph_create();
    OUTPUT(OP("conv_transpose", "strides=2,2 pads=1,1,1,1", HALF(2, 16, 7, 8),
              HALF_WEIGHT(16, 32, 4, 4), HALF_WEIGHT(32)));
    check(graph, "f32", any, 1);
}

static void rows_may_have_any_alignment(void **state) {
    (void)state;
    for (pb_dim columns = 73; columns <= 76; columns++) {
        check(layer(75, columns, 64), "f32", any, 1);
    }
    check(layer(70, 37, 512), "f32", (pb_hopper_tiling){.splits = 2}, 1);
}

/* Each is offered twice: to see what the copy would gain, and after it. */
static void what_the_copy_engine_cannot_read_is_copied_first(void **state) {
    (void)state;
    check(layer(40, 40, 36), "f32", any, 2);

    pb_graph *graph = pb_graph_create();
    OUTPUT(OP("matmul", NULL, TRANSPOSED(HALF(35, 70)), HALF(35, 67)));
    check(graph, "f32", any, 2);
    assert_int_equal(last_problem.left.layout, PB_HOPPER_ALONG_FREE);

    static const char *const windows[] = {"pads=1,1,1,1", "pads=1,0,2,1 strides=2,3",
                                          "dilations=2,3"};
    for (int32_t i = 0; i < PB_COUNT(windows); i++) {
        graph = pb_graph_create();
        OUTPUT(OP("conv", windows[i], HALF(2, 19, 9, 11), HALF_WEIGHT(24, 19, 3, 3)));
        check(graph, "f32", any, 2);
    }
}

static pb_value gated(pb_graph *graph, pb_value gate, pb_value up) {
    return OP("mul", NULL, OP("swish", NULL, gate), up);
}

static void two_gates_are_one_product(void **state) {
    (void)state;
    for (int32_t splits = 1; splits <= 2; splits++) {
        pb_graph *graph = pb_graph_create();
        pb_value x = HALF(70, 136);
        OUTPUT(gated(graph, OP("matmul", NULL, x, HALF_WEIGHT(136, 88)),
                     OP("matmul", NULL, x, HALF_WEIGHT(136, 88))));
        check(graph, "f32", (pb_hopper_tiling){.splits = splits}, 1);
    }
}

static pb_value times_codes(pb_graph *graph, const char *name, pb_value x) {
    uint8_t bytes[264 * 4 * 16];
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (uint8_t)(i * i / 7 + (size_t)name[0]);
    }
    pb_value codes = pb_weight(graph, name, PB_U8, (pb_dim[]){264, 4, 16}, 3, bytes, sizeof bytes);
    return OP("matmul_nbits", "k=128 n=264 block_size=32", x, codes, HALF_WEIGHT(1056));
}

static void codes_are_dequantized_first(void **state) {
    (void)state;
    pb_graph *graph = pb_graph_create();
    pb_value x = HALF(70, 128);
    OUTPUT(gated(graph, times_codes(graph, "gate", x), times_codes(graph, "up", x)));
    check(graph, "f32", any, 2);
    assert_int_equal(last_problem.right.layout, PB_HOPPER_ALONG_SUM);
}

int main(void) {
    if (!getenv("PB_TEST_GPU")) {
        use_emulator("sm_90");
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_shape_of_block_works),
        cmocka_unit_test(blocks_take_tile_after_tile),
        cmocka_unit_test(long_sums_go_round_the_ring),
        cmocka_unit_test(operands_may_run_along_either_axis),
        cmocka_unit_test(batches_and_weights_may_be_on_either_side),
        cmocka_unit_test(sizes_may_be_symbolic),
        cmocka_unit_test(two_gates_are_one_product),
        cmocka_unit_test(codes_are_dequantized_first),
        cmocka_unit_test(bf16_and_gelu_work),
        cmocka_unit_test(convolutions_need_no_buffer),
        cmocka_unit_test(taps_share_one_tile_of_pixels),
        cmocka_unit_test(a_residual_is_not_read_past_its_rows),
        cmocka_unit_test(phases_move_the_window),
        cmocka_unit_test(rows_may_have_any_alignment),
        cmocka_unit_test(what_the_copy_engine_cannot_read_is_copied_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
