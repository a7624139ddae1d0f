/* Leaving weights out of a program, and replacing them. The oracle is the same graph, compiled with
 * the new weights in it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/process_state.h"
#include "runtime/sample.h"
#include "support/emulator.h"
#include "support/model.h"

enum {
    ROWS = 4,
    WIDTH = 16,
};

typedef enum weight {
    FILTER,
    SCALE,
    SHIFT,
    MEAN,
    VARIANCE,
    FIRST,
    SECOND,
    GAIN,
    WEIGHT_COUNT
} weight;

static const struct {
    const char *name;
    size_t rank;
    int64_t shape[4];
} weights[WEIGHT_COUNT] = {
    {"conv.weight", 4, {WIDTH, WIDTH, 3, 3}},
    {"norm.scale", 1, {WIDTH}},
    {"norm.shift", 1, {WIDTH}},
    {"norm.mean", 1, {WIDTH}},
    {"norm.variance", 1, {WIDTH}},
    {"first", 2, {WIDTH, WIDTH}},
    {"second", 2, {WIDTH, WIDTH}},
    {"\"gain\"", 2, {WIDTH, WIDTH}},
};

/* A mask of the weights that have their new values. */
enum {
    NONE_NEW = 0,
    ALL_NEW = (1 << WEIGHT_COUNT) - 1
};

static pb_bytes elements_of(pb_arena *arena, weight which, bool is_new) {
    size_t count = 1;
    for (size_t axis = 0; axis < weights[which].rank; axis++) {
        count *= (size_t)weights[which].shape[axis];
    }
    float *values = PB_NEW(arena, float, count);
    for (size_t i = 0; i < count; i++) {
        values[i] = (float)((i * (is_new ? 5 : 3) + which) % 17 + 1) / 64;
    }
    return (pb_bytes){values, count * sizeof(float)};
}

static pb_graph *build_graph(pb_arena *arena, unsigned renewed) {
    pb_graph *graph = pb_graph_create();
    pb_value w[WEIGHT_COUNT];
    for (weight i = 0; i < WEIGHT_COUNT; i++) {
        pb_bytes elements = elements_of(arena, i, renewed >> i & 1);
        w[i] = pb_weight(graph, weights[i].name, PB_F32, weights[i].shape, weights[i].rank,
                         elements.data, elements.size);
    }
    pb_bytes table = elements_of(arena, FIRST, false);
    pb_value fixed = pb_literal(graph, PB_F32, weights[FIRST].shape, 2, table.data, table.size);
    pb_value x = OP("conv", "pads=1,1,1,1", INPUT(1, WIDTH, ROWS, ROWS), w[FILTER]);
    x = OP("relu", NULL,
           OP("batch_normalization", NULL, x, w[SCALE], w[SHIFT], w[MEAN], w[VARIANCE]));
    x = OP("matmul", NULL, OP("reshape", NULL, x, DIMS(WIDTH, WIDTH)), w[FIRST]);
    x = OP("matmul", NULL, OP("relu", NULL, x), OP("add", NULL, w[SECOND], fixed));
    x = OP("matmul", NULL, OP("relu", NULL, x), fixed);
    OUTPUT(OP("mul", NULL, x, w[GAIN]));
    return graph;
}

static void free_program(void *program) {
    pb_program_free(program);
}

static void free_options(void *options) {
    pb_options_free(options);
}

static pb_options *new_options(pb_arena *arena, const char *key, const char *value) {
    pb_options *options = options_with(key, value);
    pb_defer(arena, free_options, options);
    return options;
}

static pb_program *compile(pb_arena *arena, unsigned renewed, const pb_options *options) {
    pb_graph *graph = build_graph(arena, renewed);
    pb_program *program;
    assert_ok(pb_compile(graph, options, &program));
    pb_graph_free(graph);
    pb_defer(arena, free_program, program);
    return program;
}

static pb_program *compile_as(pb_arena *arena, const char *keeping) {
    return compile(arena, NONE_NEW, new_options(arena, "weights", keeping));
}

static pb_options *giving(pb_arena *arena, unsigned renewed) {
    pb_options *options = new_options(arena, "threads", "2");
    for (weight i = 0; i < WEIGHT_COUNT; i++) {
        if (renewed >> i & 1) {
            pb_bytes elements = elements_of(arena, i, true);
            pb_options_set_weight(options, weights[i].name, PB_F32, weights[i].shape,
                                  weights[i].rank, elements.data, elements.size);
        }
    }
    return options;
}

static const float *run(pb_arena *arena, const pb_program *program, const char *device) {
    pb_bytes x = elements_of(arena, FIRST, true);
    float *y = PB_NEW(arena, float, WIDTH *WIDTH);
    pb_context *context;
    assert_ok(pb_context_create(program, new_options(arena, "device", device), &context));
    assert_ok(pb_run(context, 0, &x, 1, &(pb_buffer){y, x.size}, 1));
    pb_context_free(context);
    return y;
}

static void assert_has_weights_on(pb_arena *arena, const pb_program *program, unsigned renewed,
                                  const char *device, float tolerance) {
    const float *expected = run(arena, compile(arena, renewed, NULL), "cpu");
    const float *found = run(arena, program, device);
    for (int32_t i = 0; i < WIDTH * WIDTH; i++) {
        assert_true(expected[i] > 0 && fabsf(found[i] - expected[i]) <= tolerance * expected[i]);
    }
}

static void assert_has_weights(pb_arena *arena, const pb_program *program, unsigned renewed) {
    assert_has_weights_on(arena, program, renewed, "cpu", 1e-5F);
}

static pb_error *try_binding(const pb_program *program, const pb_options *options) {
    pb_program *bound;
    pb_error *error = pb_program_bind(program, options, &bound);
    assert_true(!error != !bound);
    pb_program_free(bound);
    return error;
}

static pb_program *bind(pb_arena *arena, const pb_program *program, const pb_options *options) {
    pb_program *bound;
    assert_ok(pb_program_bind(program, options, &bound));
    pb_defer(arena, free_program, bound);
    return bound;
}

static const char *save(pb_arena *arena, const pb_program *program) {
    const char *path = pb_format(arena, "%s/model.pbart", make_test_folder(arena));
    assert_ok(pb_save(program, path));
    return path;
}

static pb_program *load(pb_arena *arena, const char *path, const pb_options *options) {
    pb_program *program;
    assert_ok(pb_load(path, options, &program));
    pb_defer(arena, free_program, program);
    return program;
}

static const char *save_new_weights(pb_arena *arena) {
    const char *path = pb_format(arena, "%s/new.safetensors", make_test_folder(arena));
    compile(arena, ALL_NEW, new_options(arena, "save_weights", path));
    return path;
}

ARENA_TEST(the_kernels_are_the_same_however_weights_are_kept) {
    const pb_program *stored = compile_as(arena, "stored");
    const char *others[] = {"replaceable", "external"};
    for (int32_t i = 0; i < PB_COUNT(others); i++) {
        const pb_program_target *target = compile_as(arena, others[i])->targets.items;
        pb_bytes code = stored->targets.items[0].modules.items[0];
        assert_int_equal(target->routines.items[0].steps.count,
                         stored->targets.items[0].routines.items[0].steps.count);
        assert_int_equal(target->modules.items[0].size, code.size);
        assert_memory_equal(target->modules.items[0].data, code.data, code.size);
    }
    assert_fails(try_binding(stored, giving(arena, ALL_NEW)), PB_INVALID, "weights=replaceable");
}

ARENA_TEST(binding_gives_a_new_program_and_leaves_the_old) {
    pb_program *program = load(arena, save(arena, compile_as(arena, "replaceable")), NULL);
    pb_program *bound = bind(arena, program, giving(arena, ALL_NEW));
    assert_has_weights(arena, program, NONE_NEW);
    assert_has_weights(arena, bound, ALL_NEW);
    assert_has_weights(arena, load(arena, save(arena, bound), NULL), ALL_NEW);
}

ARENA_TEST(bindings_add_up_and_outlive_each_other) {
    pb_program *program;
    assert_ok(pb_load(save(arena, compile_as(arena, "replaceable")), NULL, &program));
    const weight order[] = {FIRST, GAIN, SECOND};
    for (int32_t i = 0; i < PB_COUNT(order); i++) {
        pb_program *bound;
        assert_ok(pb_program_bind(program, giving(arena, 1U << order[i]), &bound));
        pb_program_free(program);
        program = bound;
    }
    assert_has_weights(arena, program, 1 << FIRST | 1 << GAIN | 1 << SECOND);
    pb_program_free(program);
}

ARENA_TEST(external_weights_come_from_a_file_with_no_compiler) {
    const char *path = save(arena, compile_as(arena, "external"));
    const char *weights_path = save_new_weights(arena);
    pb_program *empty = load(arena, path, NULL);
    pb_context *context;
    char *json;
    assert_fails(pb_context_create(empty, NULL, &context), PB_INVALID, "without its weights");
    assert_fails(try_binding(empty, giving(arena, ALL_NEW - (1 << SECOND))), PB_INVALID,
                 "not given: 'second'");
    assert_ok(pb_program_describe(empty, &json));
    assert_non_null(strstr(pb_adopt(arena, json), "\"needs_weights\":true"));
    assert_non_null(
        strstr(json, "{\"name\":\"conv.weight\",\"type\":\"f32\",\"shape\":[16,16,3,3]}"));
    const char *weight_bytes = strstr(json, "\"weight_bytes\":") + strlen("\"weight_bytes\":");
    assert_in_range(strtoll(weight_bytes, NULL, 10), 1, elements_of(arena, FILTER, false).size - 1);

    const char *programs = pb_duplicate_string(arena, getenv("PATH"));
    setenv("PATH", "/no/such/folder", 1);
    pb_program *bound = load(arena, path, new_options(arena, "weights", weights_path));
    setenv("PATH", programs, 1);
    assert_int_equal(truncate(weights_path, 0), 0);
    assert_has_weights(arena, bound, ALL_NEW);
}

ARENA_TEST(one_binding_serves_every_target) {
    use_emulator("sm_80");
    pb_options *options = new_options(arena, "weights", "external");
    pb_options_set(options, "target", "cpu");
    pb_options_set(options, "target", "cuda");
    pb_program *bound =
        load(arena, save(arena, compile(arena, NONE_NEW, options)), giving(arena, ALL_NEW));
    assert_has_weights(arena, bound, ALL_NEW);
    assert_has_weights_on(arena, bound, ALL_NEW, "cuda", 1e-4F);
}

ARENA_TEST(wrong_weights_are_named) {
    pb_program *program = compile_as(arena, "replaceable");
    static const float zeros[WIDTH * WIDTH];
    const int64_t *square = weights[FIRST].shape;
    assert_fails(try_binding(program, NULL), PB_INVALID, "no weights are given");
    assert_fails(try_binding(program, giving(arena, 1 << VARIANCE)), PB_INVALID, "'norm.scale'");

    pb_options *options = giving(arena, NONE_NEW);
    pb_options_set_weight(options, "first", PB_I32, square, 2, zeros, sizeof zeros);
    assert_fails(try_binding(program, options), PB_INVALID,
                 "'first' is given as i32[16, 16], but the program needs f32[16, 16]");
    options = giving(arena, NONE_NEW);
    pb_options_set_weight(options, "first", PB_F32, (int64_t[]){8, 32}, 2, zeros, sizeof zeros);
    assert_fails(try_binding(program, options), PB_INVALID, "given as f32[8, 32]");

    options = giving(arena, 1 << FIRST);
    pb_options_set_weight(options, "third", PB_F32, square, 2, zeros, sizeof zeros);
    assert_fails(try_binding(program, options), PB_INVALID, "no weight named 'third'");
    pb_options_set(options, "ignore_extra_weights", "on");
    assert_has_weights(arena, bind(arena, program, options), 1 << FIRST);
}

static pb_error *compile_twins(const char *name, const char *keeping, pb_program **program) {
    static const float ones[] = {1, 1};
    pb_graph *graph = pb_graph_create();
    pb_value a = pb_weight(graph, "a", PB_F32, (pb_dim[]){2}, 1, ones, sizeof ones);
    pb_value b = pb_weight(graph, name, PB_F32, (pb_dim[]){2}, 1, ones, sizeof ones);
    OUTPUT(OP("add", NULL, OP("mul", NULL, INPUT(2), a), b));
    pb_options *options = options_with("weights", keeping);
    pb_error *error = pb_compile(graph, options, program);
    pb_options_free(options);
    pb_graph_free(graph);
    return error;
}

ARENA_TEST(equal_weights_are_replaced_apart) {
    pb_program *program;
    assert_fails(compile_twins("a", "external", &program), PB_INVALID, "'a'");
    assert_fails(compile_twins("b", "inside", &program), PB_INVALID,
                 "stored, replaceable, external or unpacked");
    assert_ok(compile_twins("b", "replaceable", &program));
    pb_defer(arena, free_program, program);
    pb_options *options = giving(arena, NONE_NEW);
    const float b[] = {10, 20};
    pb_options_set_weight(options, "b", PB_F32, (int64_t[]){2}, 1, b, sizeof b);

    float y[2];
    pb_context *context;
    assert_ok(pb_context_create(load(arena, save(arena, program), options), NULL, &context));
    assert_ok(pb_run(context, 0, &(pb_bytes){(float[]){2, 3}, 8}, 1, &(pb_buffer){y, 8}, 1));
    assert_true(y[0] == 12 && y[1] == 23);
    pb_context_free(context);
}

ARENA_TEST(like_layers_share_the_preparers_code) {
    pb_graph *graph = pb_graph_create();
    pb_value x = INPUT(ROWS, WIDTH);
    for (int32_t layer = 0; layer < 6; layer++) {
        x = OP("relu", NULL, OP("matmul", NULL, x, OP("neg", NULL, WEIGHT(WIDTH, WIDTH))));
    }
    OUTPUT(x);
    pb_program *program;
    assert_ok(pb_compile(graph, new_options(arena, "weights", "external"), &program));
    assert_int_equal(program->recipes.count, 6);
    assert_int_equal(pb_entry_count(program->preparer), 1);
    pb_program_free(program);
    pb_graph_free(graph);
}

/* Binds a file with this header, followed by the new elements of FIRST. */
static pb_error *try_file(pb_arena *arena, const pb_program *program, const char *header) {
    const char *path = pb_format(arena, "%s/weights", make_test_folder(arena));
    pb_text file = {.arena = arena};
    pb_bytes elements = elements_of(arena, FIRST, true);
    pb_append(&file, (const char *)&(uint64_t){strlen(header)}, sizeof(uint64_t));
    pb_append(&file, header, strlen(header));
    pb_append(&file, elements.data, elements.size);
    write_test_file(path, file.data, file.size);
    pb_options *options = new_options(arena, "weights", path);
    pb_options_set(options, "ignore_extra_weights", "on");
    PB_RETURN_IF_ERROR(try_binding(program, options));
    assert_has_weights(arena, bind(arena, program, options), 1 << FIRST);
    return NULL;
}

#define TENSOR(name, type, shape, range)                                                           \
    "\"" name "\": {\"dtype\": \"" type "\", \"shape\": [" shape "], \"data_offsets\": [" range "]}"

ARENA_TEST(safetensors_headers_are_checked) {
    pb_program *program = compile_as(arena, "replaceable");
    assert_ok(try_file(arena, program,
                       "{\"__metadata__\": {\"format\": \"pt\"}, " TENSOR(
                           "other", "F8_E4M3", "0", "0, 0") ", " TENSOR("first", "F32", "16, 16",
                                                                        "0, 1024") "}   "));
    const char *damaged[][2] = {
        {"{" TENSOR("first", "F32", "16, 16", "4, 1028") "}", "cut short"},
        {"{" TENSOR("first", "F32", "16, 16", "0, 1020") "}", "do not fit"},
        {"{" TENSOR("first", "F32", "16, 16", "-4, 1020") "}", "do not fit"},
        {"{" TENSOR("first", "F32", "-16, -16", "0, 1024") "}", "do not fit"},
        {"{" TENSOR("first", "F32", "4294967296, 4294967296", "0, 0") "}", "do not fit"},
        {"{" TENSOR("first", "F32", "16, 16", "0") "}", "not an integer"},
        {"{\"first\": 1}", "not an object"},
        {"{\"first\"", "not JSON"},
        {"[]", "not a safetensors file"},
    };
    for (int32_t i = 0; i < PB_COUNT(damaged); i++) {
        assert_fails(try_file(arena, program, damaged[i][0]), PB_CORRUPT, damaged[i][1]);
    }
    assert_fails(try_file(arena, program, "{" TENSOR("first", "F8_E4M3", "16, 16", "0, 256") "}"),
                 PB_INVALID, "given as F8_E4M3[16, 16]");
}

ARENA_TEST(other_files_of_weights_are_refused) {
    pb_program *program = compile_as(arena, "replaceable");
    const char *path = save_new_weights(arena);
    pb_options *options = new_options(arena, "weights", path);
    for (off_t size = (off_t)read_test_file(arena, path).size; size-- > 0;) {
        assert_int_equal(truncate(path, size), 0);
        assert_fails(try_binding(program, options), PB_CORRUPT, size > 8 ? "cut short" : path);
        size -= size > 1000 ? 500 : 0;
    }
    write_test_file(path, "version https://git-lfs.github.com/spec/v1", 42);
    assert_fails(try_binding(program, options), PB_CORRUPT, "git lfs pull");
    write_test_file(path, "PK\3\4", 4);
    assert_fails(try_binding(program, options), PB_CORRUPT, "torch.save");
    unlink(path);
    assert_fails(try_binding(program, options), PB_IO, "No such file");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_kernels_are_the_same_however_weights_are_kept),
        cmocka_unit_test(binding_gives_a_new_program_and_leaves_the_old),
        cmocka_unit_test(bindings_add_up_and_outlive_each_other),
        cmocka_unit_test(external_weights_come_from_a_file_with_no_compiler),
        cmocka_unit_test(one_binding_serves_every_target),
        cmocka_unit_test(wrong_weights_are_named),
        cmocka_unit_test(equal_weights_are_replaced_apart),
        cmocka_unit_test(like_layers_share_the_preparers_code),
        cmocka_unit_test(safetensors_headers_are_checked),
        cmocka_unit_test(other_files_of_weights_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
