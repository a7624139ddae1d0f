/* pb_compile as a whole: targets, options, failures, and the launches that a program ends up with.
 */
#include "support/test.h"

#include <pthread.h>

#include "runtime/program.h"
#include "support/emulator.h"
#include "support/model.h"

/* The pairs end with a NULL key. */
static pb_error *compile_with(const pb_graph *graph, const char *const *pairs,
                              pb_program **program) {
    pb_options *options = pb_options_create();
    for (; *pairs; pairs += 2) {
        pb_options_set(options, pairs[0], pairs[1]);
    }
    pb_error *error = pb_compile(graph, options, program);
    pb_options_free(options);
    return error;
}
#define COMPILE(graph, program, ...)                                                               \
    compile_with(graph, (const char *const[]){__VA_ARGS__, NULL}, program)

static pb_graph *two_equal_layers(void) {
    pb_graph *graph = pb_graph_create();
    pb_value x = INPUT(9, 32);
    for (int i = 0; i < 2; i++) {
        x = OP("relu", NULL, OP("add", NULL, OP("matmul", NULL, x, WEIGHT(32, 32)), WEIGHT(32)));
    }
    OUTPUT(x);
    return graph;
}

static void assert_one_launch_everywhere(pb_graph *graph) {
    pb_program *program;
    assert_ok(COMPILE(graph, &program, "target", "cpu", "target", "cuda:sm_80,precision=f16",
                      "target", "cuda:sm_90"));
    assert_int_equal(program->targets.count, 3);
    PB_EACH (target, program->targets) {
        assert_int_equal(target->routines.items[0].steps.count, 1);
    }
    pb_program_free(program);
    pb_graph_free(graph);
}

static void convolution_with_its_epilogue_is_one_launch(void **state) {
    (void)state;
    pb_graph *graph = pb_graph_create();
    pb_value x = OP("transpose", "perm=0,3,1,2", INPUT(1, 8, 8, 16));
    pb_value y = OP("conv", "pads=1,1,1,1", x, WEIGHT(16, 16, 3, 3));
    y = OP("batch_normalization", NULL, y, WEIGHT(16), WEIGHT(16), WEIGHT(16), WEIGHT(16));
    OUTPUT(OP("relu", NULL, OP("add", NULL, y, x)));
    assert_one_launch_everywhere(graph);
}

static void matmul_bias_gelu_is_one_launch(void **state) {
    (void)state;
    pb_graph *graph = pb_graph_create();
    OUTPUT(OP("gelu", NULL,
              OP("add", NULL, OP("matmul", NULL, INPUT(64, 48), WEIGHT(48, 24)), WEIGHT(24))));
    assert_one_launch_everywhere(graph);
}

static void softmax_of_a_transpose_is_one_launch(void **state) {
    (void)state;
    pb_graph *graph = pb_graph_create();
    OUTPUT(OP("softmax", NULL, OP("transpose", "perm=1,0,2", INPUT(4, 12, 100))));
    assert_one_launch_everywhere(graph);
}

static void layer_norm_is_one_launch(void **state) {
    (void)state;
    pb_graph *graph = pb_graph_create();
    OUTPUT(OP("layer_normalization", NULL, INPUT(128, 384), WEIGHT(384), WEIGHT(384)));
    assert_one_launch_everywhere(graph);
}

static void equal_kernels_compile_once(void **state) {
    (void)state;
    pb_graph *graph = two_equal_layers();
    pb_program *program;
    assert_ok(pb_compile(graph, NULL, &program));
    assert_int_equal(program->targets.items[0].routines.items[0].steps.count, 2);
    assert_int_equal(program->targets.items[0].kernels.count, 1);
    pb_program_free(program);
    pb_graph_free(graph);
}

static void targets_share_equal_constants(void **state) {
    (void)state;
    pb_graph *graph = pb_graph_create();
    OUTPUT(OP("mul", NULL, INPUT(100), OP("exp", NULL, WEIGHT(100))));
    pb_program *program;
    assert_ok(COMPILE(graph, &program, "target", "cpu", "target", "cuda:sm_80", "target", "cpu"));
    assert_int_equal(program->targets.count, 2);
    assert_int_equal(program->constants.count, 1);
    pb_program_free(program);
    pb_graph_free(graph);
}

static void entry_points_share_packed_weights(void **state) {
    (void)state;
    static const char *const targets[] = {"cpu", "cuda:sm_80", "cuda:sm_80,precision=f16",
                                          "cuda:sm_90,precision=f16"};
    pb_graph *graph = pb_graph_create();
    pb_value weight = WEIGHT(256, 384);
    pb_graph_entry(graph, "few");
    OUTPUT(OP("matmul", NULL, OP("softmax", NULL, INPUT(1, 256)), weight));
    pb_graph_entry(graph, "many");
    OUTPUT(OP("matmul", NULL, OP("softmax", NULL, INPUT(4000, 256)), weight));
    for (int32_t i = 0; i < PB_COUNT(targets); i++) {
        pb_program *program;
        assert_ok(COMPILE(graph, &program, "target", targets[i]));
        assert_int_equal(program->constants.count, 1);
        pb_program_free(program);
    }
    pb_graph_free(graph);
}

static void wrong_options_are_named(void **state) {
    (void)state;
    pb_graph *graph = two_equal_layers();
    pb_program *program = (pb_program *)graph;
    assert_fails(COMPILE(graph, &program, "target", "tpu"), PB_INVALID,
                 "\"tpu\": use cpu, cuda, hip, or portable");
    assert_null(program);
    assert_fails(COMPILE(graph, &program, "target", "cpu:z80"), PB_INVALID, "cpu:x86-64-v3");
    assert_fails(COMPILE(graph, &program, "target", "cpu,fast"), PB_INVALID,
                 "unknown option \"fast\"");
    assert_fails(COMPILE(graph, &program, "precision", "i8"), PB_INVALID,
                 "use f32, tf32, f16 or bf16");
    assert_fails(COMPILE(graph, &program, "precison", "f16"), PB_INVALID, "precision");
    assert_fails(COMPILE(graph, &program, "target", "cpu", "target", "cpu,precision=bf16"),
                 PB_INVALID, "two precisions");
    assert_fails(COMPILE(graph, &program, "cc", "/no/such/compiler"), PB_UNAVAILABLE,
                 "/no/such/compiler");
    assert_fails(COMPILE(graph, &program, "cc", "/no/such/compiler", "target", "cuda:sm_80",
                         "precision", "f16"),
                 PB_UNAVAILABLE, "preparing the weights");
    pb_graph_free(graph);
}

static void wrong_graphs_are_named(void **state) {
    (void)state;
    pb_program *program;
    pb_graph *graph = pb_graph_create();
    pb_value x = INPUT(2, 3);
    assert_fails(pb_compile(graph, NULL, &program), PB_INVALID, "has no outputs");
    pb_graph_label(graph, "projection");
    OUTPUT(OP("matmul", NULL, x, x));
    assert_fails(pb_compile(graph, NULL, &program), PB_INVALID, "projection");
    assert_fails(pb_compile(graph, NULL, NULL), PB_INVALID, "NULL");
    assert_fails(pb_compile(NULL, NULL, &program), PB_OUT_OF_MEMORY, "out of memory");
    pb_graph_free(graph);
}

static int32_t stop_after(void *user, const char *stage, int64_t done, int64_t total) {
    assert_true(*stage && done <= total);
    return (*(int *)user)-- <= 0;
}

static void it_can_be_cancelled_at_each_report(void **state) {
    (void)state;
    pb_graph *graph = two_equal_layers();
    pb_program *program = NULL;
    int reports = 0;
    for (; !program; reports++) {
        int left = reports;
        pb_options *options = pb_options_create();
        pb_options_set_progress(options, stop_after, &left);
        pb_error *error = pb_compile(graph, options, &program);
        assert_int_equal(pb_error_code(error), program ? PB_OK : PB_CANCELLED);
        pb_error_free(error);
        pb_options_free(options);
    }
    assert_true(reports > 2);
    pb_program_free(program);
    pb_graph_free(graph);
}

static void *describe_compiled(void *graph) {
    pb_program *program;
    char *json = NULL;
    pb_error *error = pb_compile(graph, NULL, &program);
    pb_error_free(error ? error : pb_program_describe(program, &json));
    pb_program_free(program);
    return json;
}

static void threads_compile_one_graph_alike(void **state) {
    (void)state;
    pb_graph *graph = two_equal_layers();
    pthread_t threads[4];
    for (int32_t i = 0; i < PB_COUNT(threads); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, describe_compiled, graph), 0);
    }
    char *expected = describe_compiled(graph);
    assert_non_null(expected);
    for (int32_t i = 0; i < PB_COUNT(threads); i++) {
        void *json;
        pthread_join(threads[i], &json);
        assert_non_null(json);
        assert_string_equal(json, expected);
        pb_string_free(json);
    }
    pb_string_free(expected);
    pb_graph_free(graph);
}

int main(void) {
    use_emulator("sm_80");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolution_with_its_epilogue_is_one_launch),
        cmocka_unit_test(matmul_bias_gelu_is_one_launch),
        cmocka_unit_test(softmax_of_a_transpose_is_one_launch),
        cmocka_unit_test(layer_norm_is_one_launch),
        cmocka_unit_test(equal_kernels_compile_once),
        cmocka_unit_test(targets_share_equal_constants),
        cmocka_unit_test(entry_points_share_packed_weights),
        cmocka_unit_test(wrong_options_are_named),
        cmocka_unit_test(wrong_graphs_are_named),
        cmocka_unit_test(it_can_be_cancelled_at_each_report),
        cmocka_unit_test(threads_compile_one_graph_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
