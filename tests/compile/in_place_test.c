/* The option "in_place": an output that updates an input, wherever the caller puts the two. */
#include "support/test.h"

#include <stdio.h>

#include "runtime/program.h"
#include "support/emulator.h"
#include "support/model.h"

enum {
    ROWS = 4,
    COLUMNS = 4,
    COUNT = ROWS * COLUMNS,
    CHANGED_ROW = 2,
};

/* Row `at` of "cache" gains its first row. "total" is the sum of the new contents. */
static pb_graph *row_update(void) {
    pb_graph *graph = pb_graph_create();
    pb_value cache = pb_input(graph, "cache", PB_F32, MODEL_LIST(pb_dim, ROWS, COLUMNS));
    pb_value at = pb_input(graph, "at", PB_I64, MODEL_LIST(pb_dim, 1, 1));
    pb_value first = OP("slice", NULL, cache, DIMS(0), DIMS(1));
    pb_value next = OP("scatter_nd", "reduction=add", cache, at, first);
    pb_output(graph, "total", OP("reduce_sum", NULL, next));
    pb_output(graph, "next", next);
    return graph;
}

static pb_error *compile(const char *target, const char *pair, pb_program **program) {
    pb_graph *graph = row_update();
    pb_options *options = pb_options_create();
    pb_options_set(options, "target", target);
    pb_options_set(options, "in_place", pair);
    pb_error *error = pb_compile(graph, options, program);
    pb_options_free(options);
    pb_graph_free(graph);
    return error;
}

/* The output starts `distance` elements after the input. */
static void assert_updates(pb_context *context, int distance) {
    _Alignas(16) float memory[2 * COUNT];
    float expected[2 * COUNT];
    for (int i = 0; i < 2 * COUNT; i++) {
        memory[i] = expected[i] = (float)i;
    }
    float sum = 0;
    for (int i = 0; i < COUNT; i++) {
        expected[distance + i] = (float)(i + (i / COLUMNS == CHANGED_ROW ? i % COLUMNS : 0));
        sum += expected[distance + i];
    }
    int64_t at = CHANGED_ROW;
    float total;
    pb_bytes inputs[] = {{memory, COUNT * sizeof(float)}, {&at, sizeof at}};
    pb_buffer outputs[] = {{&total, sizeof total}, {memory + distance, COUNT * sizeof(float)}};
    assert_ok(pb_run(context, 0, inputs, 2, outputs, 2));
    assert_memory_equal(memory, expected, sizeof memory);
    assert_true(total == sum);
}

static void assert_updates_everywhere(pb_program *program) {
    pb_context *context;
    assert_ok(pb_context_create(program, NULL, &context));
    const int distances[] = {0, COUNT, 3, 0};
    for (int i = 0; i < PB_COUNT(distances); i++) {
        assert_updates(context, distances[i]);
    }
    pb_context_free(context);
    pb_program_free(program);
}

static void the_two_may_be_anywhere(void **state) {
    (void)state;
    pb_program *program;
    assert_ok(compile("cpu", "cache=next", &program));
    PB_EACH (step, program->targets.items[0].routines.items[0].steps) {
        assert_int_equal(step->kind, PB_STEP_LAUNCH);
    }
    assert_updates_everywhere(program);
    assert_ok(compile("cuda:sm_80", "cache=next", &program));
    assert_updates_everywhere(program);
}

static void an_artifact_keeps_the_pair(void **state) {
    (void)state;
    pb_program *program;
    assert_ok(compile("cpu", "cache=next", &program));
    assert_ok(pb_save(program, "in_place.pbart"));
    pb_program_free(program);
    assert_ok(pb_load("in_place.pbart", NULL, &program));
    assert_int_equal(remove("in_place.pbart"), 0);
    assert_updates_everywhere(program);
}

static void wrong_pairs_are_named(void **state) {
    (void)state;
    pb_program *program;
    assert_fails(compile("cpu", "cache", &program), PB_INVALID, "must be INPUT=OUTPUT");
    assert_fails(compile("cpu", "next=cache", &program), PB_INVALID, "must be INPUT=OUTPUT");
    assert_fails(compile("cpu", "cache=total", &program), PB_INVALID, "'total' is f32[1, 1]");
}

int main(void) {
    use_emulator("sm_80");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_two_may_be_anywhere),
        cmocka_unit_test(an_artifact_keeps_the_pair),
        cmocka_unit_test(wrong_pairs_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
