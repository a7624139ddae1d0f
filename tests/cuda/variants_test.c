/* A product with symbolic rows, on an emulated H100: its kernels for the parts of the range come
 * from two skeletons, and must share one copy of the weights. */
#include <string.h>

#include "base/type.h"
#include "runtime/program.h"
#include "support/emulator.h"
#include "support/postfix.h"
#include "support/test.h"

#define GRAPH "f16[m,192] weight:f16[192,96] matmul/2"

enum {
    DEPTH = 192,
    COLUMNS = 96
};

/* The last row of the result, when every row of the input is `row`. */
static const uint16_t *last_row(pb_arena *arena, pb_context *context, const void *row,
                                int64_t rows) {
    uint16_t *input = PB_NEW(arena, uint16_t, rows * DEPTH);
    uint16_t *output = PB_NEW(arena, uint16_t, rows * COLUMNS);
    for (int64_t i = 0; i < rows; i++) {
        memcpy(input + i * DEPTH, row, DEPTH * sizeof *input);
    }
    assert_ok(pb_set_shape(context, 0, 0, (int64_t[]){rows, DEPTH}, 2));
    assert_ok(pb_run(context, 0, &(pb_bytes){input, (size_t)rows * DEPTH * sizeof *input}, 1,
                     &(pb_buffer){output, (size_t)rows * COLUMNS * sizeof *output}, 1));
    return output + (rows - 1) * COLUMNS;
}

ARENA_TEST(every_size_reads_the_same_weights) {
    assert_ok(check_postfix(GRAPH, "cuda"));
    postfix_graph built = build_postfix(arena, GRAPH);
    pb_options *options = pb_options_create();
    pb_options_set(options, "target", "cuda");
    pb_program *program;
    pb_context *context;
    assert_ok(pb_compile(built.graph, options, &program));
    pb_options_free(options);
    assert_ok(pb_context_create(program, NULL, &context));
    const pb_routine *routine = &program->targets.items[0].routines.items[0];
    int32_t on_hopper = 0;
    PB_EACH (step, routine->steps) {
        on_hopper += step->launch.arguments.items[0].kind == PB_ARGUMENT_TENSOR_MAP;
    }
    assert_in_range(on_hopper, 1, routine->steps.count - 1);
    assert_int_equal(program->constants.count, 1);

    const void *row = built.inputs.items[0].data;
    const uint16_t *expected = last_row(arena, context, row, 77);
    const int64_t sizes[] = {1, 300, 3001};
    for (int32_t i = 0; i < PB_COUNT(sizes); i++) {
        const uint16_t *actual = last_row(arena, context, row, sizes[i]);
        for (int32_t column = 0; column < COLUMNS; column++) {
            assert_float_equal(pb_bits_to_real(PB_F16, actual[column]),
                               pb_bits_to_real(PB_F16, expected[column]), 0.02);
        }
    }
    pb_context_free(context);
    pb_program_free(program);
}

int main(void) {
    use_emulator("sm_90");
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_size_reads_the_same_weights)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
