/* Fails each allocation, system call and driver call in turn, from building a graph to running it.
 * Every attempt must end in a clean error or a right result. The sanitized build finds the leaks.
 */
#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "runtime/injection.h"
#include "runtime/process_state.h"
#include "runtime/sample.h"
#include "support/emulator.h"
#include "support/onnx_writer.h"

static void fail_each_host_call(attempt body, const void *data, long most_attempts) {
    fail_each(ALLOCATIONS, body, data, most_attempts);
    fail_each(SYSTEM_CALLS, body, data, most_attempts);
}

static pb_error *describe(const pb_program *program) {
    char *json;
    PB_RETURN_IF_ERROR(pb_program_describe(program, &json));
    pb_string_free(json);
    return NULL;
}

static pb_error *use_context(pb_context *context) {
    char misaligned[4 * sizeof(float) + 1] = {0};
    float results[2][4];
    char *json;
    PB_RETURN_IF_ERROR(pb_profile(context, SAMPLE_ADD,
                                  (pb_bytes[]){{misaligned, 16}, {misaligned + 1, 16}}, 2,
                                  (pb_buffer[]){{results[0], 16}, {results[1], 16}}, 2, &json));
    pb_string_free(json);
    pb_error_free(sample_add(context, 100)); /* a failed run must not spoil the next */
    return sample_add(context, 101);
}

static pb_error *load_run_and_save(const void *path) {
    pb_options *options = options_with("threads", "2");
    pb_program *program;
    pb_context *context = NULL;
    pb_error *error = pb_load(path, options, &program);
    error = error ? error : pb_context_create(program, options, &context);
    error = error ? error : use_context(context);
    error = error ? error : describe(program);
    error = error ? error : pb_save(program, path);
    pb_context_free(context);
    pb_program_free(program);
    pb_options_free(options);
    return error;
}

ARENA_TEST(loading_running_and_saving) {
    const char *folder = make_test_folder(arena);
    const char *path = pb_format(arena, "%s/sample.pbart", folder);
    pb_program *program = sample_program();
    assert_ok(pb_save(program, path));
    pb_program_free(program);
    fail_each_host_call(load_run_and_save, path, 1000);
    assert_int_equal(count_files(folder), 1);
}

static void a_steady_run_allocates_nothing(void **state) {
    (void)state;
    pb_context *context = sample_context("2");
    float memory[3][64] = {0};
    long before = 0;
    for (int64_t n = 64; n > 0; n--) {
        size_t size = (size_t)n * sizeof(float);
        int64_t total;
        assert_ok(pb_set_shape(context, SAMPLE_ADD, 0, &n, 1));
        assert_ok(pb_run(context, SAMPLE_ADD, (pb_bytes[]){{memory[0], size}, {memory[1], size}}, 2,
                         (pb_buffer[]){{memory[0], size}, {memory[2], size}}, 2));
        assert_ok(sample_control(context, true, n, &total));
        before = before ? before : calls_so_far(ALLOCATIONS);
    }
    assert_int_equal(calls_so_far(ALLOCATIONS), before);
    pb_context_free(context);
}

enum {
    CHANNELS = 4,
    SIDE = 4,
    FEATURES = CHANNELS * SIDE * SIDE,
};

static pb_value apply(pb_graph *graph, const char *op, pb_value a, pb_value b,
                      const char *attributes) {
    return pb_op(graph, op, (pb_value[]){a, b}, b == PB_NONE ? 1 : 2, attributes, NULL, 0);
}

static void double_it(void *user, pb_graph *graph, const pb_value *arguments, pb_value *results) {
    (void)user;
    results[0] = arguments[0];
    results[1] = apply(graph, "add", arguments[1], arguments[1], NULL);
}

static pb_value weight(pb_graph *graph, const char *name, const pb_dim *shape, size_t rank) {
    static float values[FEATURES * FEATURES];
    size_t count = 1;
    for (size_t axis = 0; axis < rank; axis++) {
        count *= (size_t)shape[axis];
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = (float)(i % 7) / 16 - 0.2F;
    }
    return pb_weight(graph, name, PB_F32, shape, rank, values, count * sizeof(float));
}

/* A little of everything: a symbolic size, weights to pack, an imported model, a loop, state. */
static pb_graph *build_graph(const char *model) {
    pb_graph *graph = pb_graph_create();
    pb_dim batch = pb_graph_dim(graph, "batch", 1, 1, 8);
    pb_value x = pb_input(graph, "x", PB_F32, (pb_dim[]){batch, CHANNELS, SIDE, SIDE}, 4);
    pb_graph_label(graph, "layer");
    pb_value filter = weight(graph, "filter", (pb_dim[]){CHANNELS, CHANNELS, 3, 3}, 4);
    x = apply(graph, "conv", x, filter, "pads=1,1,1,1");
    x = apply(graph, "reshape", x, pb_dims(graph, (pb_dim[]){batch, FEATURES}, 2), NULL);
    pb_value imported = PB_NONE;
    pb_import_call(graph, model, NULL, &x, 1, &imported, 1);
    x = apply(graph, "matmul", imported, weight(graph, "matrix", (pb_dim[]){FEATURES, FEATURES}, 2),
              NULL);

    pb_value carried[] = {pb_scalar(graph, PB_BOOL, 1), apply(graph, "softmax", x, PB_NONE, NULL)};
    pb_value results[2] = {PB_NONE, PB_NONE};
    pb_value trips = pb_variable(graph, "trips", PB_I64, NULL, 0, &(int64_t){2}, sizeof(int64_t));
    pb_loop(graph, trips, carried, double_it, NULL, results, 2);
    pb_assign(graph, trips, apply(graph, "add", trips, trips, NULL));
    pb_output(graph, "y", results[1]);
    return graph;
}

static const char *write_model(void) {
    pb_bytes graph =
        JOIN(onnx_input("x", ONNX_FLOAT, "n 64"), NODE("Relu", "x", "y"), onnx_output("y"));
    write_file("model.onnx", onnx_model(13, graph));
    return "model.onnx";
}

static pb_error *build_and_describe(const void *model) {
    pb_graph *graph = build_graph(model);
    char *text = NULL;
    pb_error *error = pb_graph_describe(graph, "text", &text);
    pb_string_free(text);
    pb_graph_free(graph);
    return error;
}

ONNX_TEST(building_a_graph) {
    fail_each_host_call(build_and_describe, write_model(), 500);
}

/* The output is a softmax that has been doubled twice. */
static pb_error *run_graph(const void *program) {
    float x[FEATURES] = {1, 2, 3};
    float y[FEATURES] = {0};
    pb_context *context;
    PB_RETURN_IF_ERROR(pb_context_create(program, NULL, &context));
    pb_error *error = pb_run(context, 0, &(pb_bytes){x, sizeof x}, 1, &(pb_buffer){y, sizeof y}, 1);
    pb_context_free(context);
    float sum = 0;
    for (int32_t i = 0; i < FEATURES; i++) {
        sum += y[i];
    }
    return error || fabsf(sum - 4) < 1e-4F ? error : pb_error_new(PB_INTERNAL, "a wrong result");
}

static pb_error *compile_for(const pb_graph *graph, const char *target, pb_program **program) {
    pb_options *options = options_with("cache", "kernels");
    pb_options_set(options, "target", target);
    pb_error *error = pb_compile(graph, options, program);
    pb_options_free(options);
    return error;
}

static pb_error *compile_and_run(const void *graph) {
    pb_program *program;
    PB_RETURN_IF_ERROR(compile_for(graph, "cpu", &program));
    pb_error *error = run_graph(program);
    pb_program_free(program);
    return error;
}

ONNX_TEST(compiling) {
    pb_graph *graph = build_graph(write_model());
    fail_each_host_call(compile_and_run, graph, 15); /* each attempt starts the linker */
    pb_graph_free(graph);
}

static pb_error *load_and_run(const void *path) {
    pb_program *program;
    PB_RETURN_IF_ERROR(pb_load(path, NULL, &program));
    pb_error *error = run_graph(program);
    pb_program_free(program);
    return error;
}

static pb_error *compile_for_a_gpu(const void *graph) {
    pb_program *program;
    PB_RETURN_IF_ERROR(compile_for(graph, "cuda", &program));
    pb_error *error = pb_save(program, "model.pbart");
    pb_program_free(program);
    return error;
}

ONNX_TEST(compiling_for_a_gpu_and_running_there) {
    use_emulator("sm_80");
    pb_graph *graph = build_graph(write_model());
    fail_each_host_call(compile_for_a_gpu, graph, 10);
    pb_graph_free(graph);
    fail_each_host_call(load_and_run, "model.pbart", 500);
    fail_each(DRIVER_CALLS, load_and_run, "model.pbart", 500);
    assert_int_equal(emulator_counts_now()->live_objects, 0);
    assert_int_equal(emulator_counts_now()->entered_contexts, 0);
}

static pb_error *bind_and_run(const void *path) {
    pb_options *options = options_with("weights", "model.safetensors");
    pb_program *program;
    pb_program *again = NULL;
    pb_error *error = pb_load(path, options, &program);
    error = error ? error : pb_program_bind(program, options, &again);
    pb_program_free(program);
    error = error ? error : run_graph(again);
    pb_program_free(again);
    pb_options_free(options);
    return error;
}

ONNX_TEST(binding_weights) {
    pb_graph *graph = build_graph(write_model());
    pb_options *options = options_with("weights", "external");
    pb_options_set(options, "save_weights", "model.safetensors");
    pb_program *program;
    assert_ok(pb_compile(graph, options, &program));
    assert_ok(pb_save(program, "model.pbart"));
    pb_program_free(program);
    pb_options_free(options);
    pb_graph_free(graph);
    fail_each_host_call(bind_and_run, "model.pbart", 300);
}

static pb_error *build_a_training_step(const void *unused) {
    (void)unused;
    pb_graph *graph = pb_graph_create();
    pb_define_ops(graph, "op square(x[n]) -> y[]\n y[] = sum(i < n: x[i] * x[i])\n");
    pb_value carried[] = {pb_scalar(graph, PB_BOOL, 1),
                          pb_variable(graph, "w", PB_F32, &(pb_dim){4}, 1, NULL, 0)};
    pb_loop(graph, pb_scalar(graph, PB_I64, 3), carried, double_it, NULL, carried, 2);
    pb_minimize(graph, apply(graph, "square", carried[1], PB_NONE, NULL),
                pb_scalar(graph, PB_F32, 1), NULL, 0, NULL);
    pb_error *error = pb_error_copy(pb_graph_error(graph));
    pb_graph_free(graph);
    return error;
}

static pb_error *save_and_load_variables(const void *context) {
    PB_RETURN_IF_ERROR(pb_variables_save((pb_context *)context, "variables.safetensors"));
    return pb_variables_load((pb_context *)context, "variables.safetensors");
}

ONNX_TEST(training) {
    fail_each(ALLOCATIONS, build_a_training_step, NULL, 500);
    pb_context *context = sample_context("1");
    fail_each_host_call(save_and_load_variables, context, 500);
    pb_context_free(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loading_running_and_saving),
        cmocka_unit_test(a_steady_run_allocates_nothing),
        cmocka_unit_test(building_a_graph),
        cmocka_unit_test(compiling),
        cmocka_unit_test(binding_weights),
        cmocka_unit_test(training),
        cmocka_unit_test(compiling_for_a_gpu_and_running_there),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
