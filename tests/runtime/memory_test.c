/* Memory that is the caller's, and weights that are prepared when they are first used. Each test
 * runs on the CPU and on the second of two emulated GPUs. */
#include <stdlib.h>
#include <string.h>

#include "support/emulator.h"
#include "support/model.h"
#include "support/test.h"

enum {
    WIDTH = 64,
    ROWS = 3
};

static pb_program *compile(const char *weights) {
    pb_graph *graph = pb_graph_create();
    pb_value w = pb_weight(graph, "w", PB_F32, MODEL_LIST(pb_dim, WIDTH, WIDTH),
                           (float[WIDTH * WIDTH]){2, 3}, sizeof(float[WIDTH * WIDTH]));
    OUTPUT(OP("matmul", NULL, OP("relu", NULL, OP("matmul", NULL, INPUT(ROWS, WIDTH), w)), w));
    pb_options *options = pb_options_create();
    pb_options_set(options, "target", "cpu");
    pb_options_set(options, "target", "cuda:sm_80");
    pb_options_set(options, "weights", weights);
    pb_program *program;
    assert_ok(pb_compile(graph, options, &program));
    pb_options_free(options);
    pb_graph_free(graph);
    return program;
}

static pb_error *open_on(const char *device, pb_program *program, pb_options *options,
                         pb_context **context) {
    pb_options_set(options, "device", device);
    pb_error *error = pb_context_create(program, options, context);
    pb_options_free(options);
    return error;
}

static pb_error *run(pb_context *context) {
    float x[ROWS * WIDTH] = {1}, y[ROWS * WIDTH] = {0};
    pb_error *error = pb_run(context, 0, &(pb_bytes){x, sizeof x}, 1, &(pb_buffer){y, sizeof y}, 1);
    assert_true(error || (y[0] == 4 && y[1] == 6));
    return error;
}

/* Hands out one block of the device's, which another context has allocated. */
typedef struct pool {
    pb_context *owner;
    void *block;
    size_t used, size;
    int live;
} pool;

static void *take(void *user, const char *device, size_t size) {
    pool *from = user;
    assert_string_equal(device, pb_context_device(from->owner));
    char *start = (char *)from->block + from->used;
    start += -(uintptr_t)start % 256;
    if (start + size > (char *)from->block + from->size) {
        return NULL;
    }
    from->used = (size_t)(start + size - (char *)from->block);
    from->live++;
    return start;
}

static void give(void *user, const char *device, void *memory) {
    (void)device, (void)memory;
    ((pool *)user)->live--;
}

static pool open_pool(const char *device, pb_program *program) {
    pool memory = {.size = 1 << 16};
    assert_ok(open_on(device, program, pb_options_create(), &memory.owner));
    assert_ok(pb_device_allocate(memory.owner, memory.size, &memory.block));
    return memory;
}

static void close_pool(pool memory, pb_program *program) {
    pb_device_free(memory.owner, memory.block);
    pb_context_free(memory.owner);
    pb_program_free(program);
}

static void an_allocator_serves_a_context(void **device) {
    pb_program *program = compile("stored");
    pool memory = open_pool(*device, program);
    pb_options *options = pb_options_create();
    pb_options_set_allocator(options, take, give, &memory);
    pb_context *context;
    assert_ok(open_on(*device, program, options, &context));
    memory.size = 0;
    assert_fails(run(context), PB_OUT_OF_MEMORY, "the allocator has no");
    memory.size = 1 << 16;
    assert_ok(run(context));
    assert_true(memory.live > 1);
    pb_context_free(context);
    assert_int_equal(memory.live, 0);
    close_pool(memory, program);
}

static void contexts_share_a_workspace(void **device) {
    pb_program *program = compile("stored");
    pool memory = open_pool(*device, program);
    pb_context *other;
    assert_ok(open_on(*device, program, pb_options_create(), &other));
    size_t size;
    assert_ok(pb_workspace_size(other, 0, &size));
    assert_true(size >= sizeof(float[ROWS * WIDTH]));
    char *shared = take(&memory, *device, size);

    assert_fails(pb_set_workspace(other, shared + 4, size), PB_INVALID, "aligned");
    assert_ok(pb_set_workspace(other, shared, size - 1));
    assert_fails(run(other), PB_INVALID, "this run needs");
    assert_ok(pb_set_workspace(other, shared, size));
    assert_ok(pb_set_workspace(memory.owner, shared, size));
    assert_ok(run(other));
    assert_ok(run(memory.owner));
    float hidden[2];
    assert_ok(pb_device_copy(other, hidden, shared, sizeof hidden));
    assert_true(hidden[0] == 2 && hidden[1] == 3);
    assert_ok(pb_set_workspace(other, NULL, 0));
    assert_ok(run(other));
    pb_context_free(other);
    close_pool(memory, program);
}

static void unpacked_weights_are_stored_once(void **device) {
    pb_buffer artifact;
    pb_program *program = compile("unpacked");
    assert_ok(pb_save_memory(program, &artifact));
    pb_program_free(program);
    pb_context *context;
    assert_ok(pb_load_memory(artifact.data, artifact.size, NULL, &program));
    char *json;
    assert_ok(pb_program_describe(program, &json));
    assert_non_null(strstr(json, "\"weight_bytes\":16384,"));
    pb_string_free(json);
    assert_ok(open_on(*device, program, pb_options_create(), &context));
    pb_program_free(program);
    assert_ok(run(context));
    pb_context_free(context);
    pb_buffer_free(artifact);
}

#define ON_BOTH(test)                                                                              \
    cmocka_unit_test_prestate(test, "cpu"), cmocka_unit_test_prestate(test, "cuda:1")

int main(void) {
    use_emulator("sm_80");
    setenv("PB_EMULATOR_DEVICES", "2", 1);
    const struct CMUnitTest tests[] = {
        ON_BOTH(an_allocator_serves_a_context),
        ON_BOTH(contexts_share_a_workspace),
        ON_BOTH(unpacked_weights_are_stored_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
