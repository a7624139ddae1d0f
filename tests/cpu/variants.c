#include "cpu/variants.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "platform/file.h"
#include "platform/process.h"
#include "platform/processor.h"

const variant variants[VARIANT_COUNT] = {
    {"this machine"},
    {"this machine, with clang", NULL, "clang"},
    {"x86-64-v2", "x86-64-v2"},
    {"x86-64-v3", "x86-64-v3"},
    {"x86-64-v4", "x86-64-v4"},
    {"x86-64-v4 in AVX2 instructions", "x86-64-v4", "gcc", "x86-64-v3"},
    {"aarch64", "aarch64"},
    {"aarch64, with clang", "aarch64", "clang"},
    {"x86-64-v3-vnni", "x86-64-v3-vnni", .only_adds_dots = true},
    {"x86-64-v4-bf16 in AVX2 instructions", "x86-64-v4-bf16", "gcc", "x86-64-v3", true},
    {"x86-64-v4-amx in AVX2 instructions", "x86-64-v4-amx", "gcc", "x86-64-v3", true},
    {"aarch64-dot", "aarch64-dot", .only_adds_dots = true},
};

bool runs_natively(const char *architecture) {
    return !architecture || pb_host_rate(pb_host_levels(), architecture) > 0;
}

static bool is_installed(const char *name) {
    pb_arena arena = {0};
    bool found = pb_process_find(&arena, name) != NULL;
    pb_arena_release(&arena);
    return found;
}

static const char *obstacle_to(const variant *kind) {
    if (kind->compiler && !is_installed(kind->compiler)) {
        return "its compiler is not installed";
    }
    if (runs_natively(kind->narrowed_to ? kind->narrowed_to : kind->architecture)) {
        return NULL;
    }
    if (!strstr(kind->architecture, "aarch64")) {
        return "this processor cannot run it";
    }
    return is_installed("qemu-aarch64") && is_installed("aarch64-linux-gnu-gcc")
               ? NULL
               : "it needs qemu-user and gcc-aarch64-linux-gnu";
}

/* A script that runs the compiler with a last word on the architecture. */
static const char *narrowing_compiler(pb_arena *arena, const variant *kind) {
    const char *path =
        pb_format(arena, "%s/%s-narrowed-to-%s", PB_BINARY_DIR, kind->compiler, kind->narrowed_to);
    const char *script =
        pb_format(arena, "#!/bin/sh\nexec %s \"$@\" -march=%s -mno-avx512f -mno-amx-tile\n",
                  kind->compiler, kind->narrowed_to);
    if (!pb_process_find(arena, path)) {
        pb_raise_if(arena, pb_file_replace(path, &(pb_bytes){script, strlen(script)}, 1, false));
        assert_int_equal(chmod(path, S_IRWXU), 0);
    }
    return path;
}

static void free_program(void *program) {
    pb_program_free(program);
}

pb_program *compile_variant(pb_arena *arena, const variant *kind, const pb_graph *graph) {
    pb_options *options = pb_options_create();
    if (kind->architecture) {
        pb_options_set(options, "target", pb_format(arena, "cpu:%s", kind->architecture));
    }
    if (kind->compiler) {
        pb_options_set(options, "cc",
                       kind->narrowed_to ? narrowing_compiler(arena, kind) : kind->compiler);
    }
    pb_program *program;
    pb_error *error = pb_compile(graph, options, &program);
    pb_options_free(options);
    pb_raise_if(arena, error);
    pb_defer(arena, free_program, program);
    if (kind->narrowed_to) {
        program->targets.items[0].architecture = kind->narrowed_to;
    }
    return program;
}

static void free_context(void *context) {
    pb_context_free(context);
}

void run_variant(pb_arena *arena, const pb_program *program, const tensors *run, int32_t threads) {
    if (!runs_natively(program->targets.items[0].architecture)) {
        emulate(arena, program, run);
        return;
    }
    pb_options *options = pb_options_create();
    pb_options_set(options, "device", "cpu");
    pb_options_set(options, "threads", pb_format(arena, "%d", threads));
    pb_context *context;
    pb_error *error = pb_context_create(program, options, &context);
    pb_options_free(options);
    pb_raise_if(arena, error);
    pb_defer(arena, free_context, context);

    int64_t *slots = PB_NEW(arena, int64_t, program->formulas.count);
    assert_true(pb_formulas_evaluate(program->formulas.items, program->formulas.count, run->symbols,
                                     slots));
    for (int32_t input = 0; input < run->inputs.count; input++) {
        const pb_port *port = &program->entries.items[0].inputs.items[input];
        int64_t shape[PB_MAX_RANK];
        for (int32_t axis = 0; axis < port->rank; axis++) {
            shape[axis] = slots[port->shape[axis]];
        }
        pb_raise_if(arena, pb_set_shape(context, 0, input, shape, (size_t)port->rank));
    }
    pb_raise_if(arena, pb_run(context, 0, run->inputs.items, (size_t)run->inputs.count,
                              run->outputs.items, (size_t)run->outputs.count));
}

typedef struct variant_test {
    pb_arena arena;
    const variant *kind;
    void (*check)(pb_arena *arena, const variant *kind);
} variant_test;

static void call_check(void *data) {
    variant_test *test = data;
    test->check(&test->arena, test->kind);
}

static void test_variant(void **state) {
    variant_test *test = *state;
    const char *obstacle = obstacle_to(test->kind);
    if (obstacle) {
        print_message("skipping %s: %s\n", test->kind->name, obstacle);
        skip();
    }
    pb_error *error = pb_try(&test->arena, call_check, test);
    pb_arena_release(&test->arena);
    assert_ok(error);
}

int test_each_variant(void (*check)(pb_arena *arena, const variant *kind)) {
    variant_test states[VARIANT_COUNT];
    struct CMUnitTest tests[VARIANT_COUNT];
    for (int32_t i = 0; i < VARIANT_COUNT; i++) {
        states[i] = (variant_test){.kind = &variants[i], .check = check};
        tests[i] = (struct CMUnitTest){variants[i].name, test_variant, .initial_state = &states[i]};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
