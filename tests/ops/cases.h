/* Tests of one op that cost one statement each, on the reference interpreter.
 *
 * Tensors are text, such as "f32[2,2] 1 2 3 4; _; i64[] -1", where `_` is an input that is left
 * out. With no elements given, a tensor counts 1, 2, 3, ... Inputs that the op table marks as
 * known, or that start with `const`, become literals; the others are inputs of the graph.
 *
 * Every case runs twice: as written, and with each size above 1 of those inputs symbolic. A size
 * written as `2!` stays fixed. Both runs are then repeated in f64 and a little off the given
 * numbers, to compare the op's gradients with finite differences.
 */
#ifndef PB_TESTS_OPS_CASES_H
#define PB_TESTS_OPS_CASES_H

#include "graph/interpret.h"
#include "support/test.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

/* Floats must be within rounding of what is expected, and NaN exactly where it is. */
#define assert_op(op, attributes, inputs, expected)                                                \
    assert_op_at((op), (attributes), (inputs), (expected), __FILE__, __LINE__)

/* Building or running the op, with fixed sizes, must fail. */
#define assert_op_fails(op, attributes, inputs, code, words)                                       \
    assert_fails(op_failure((op), (attributes), (inputs)), (code), (words))

void assert_op_at(const char *op, const char *attributes, const char *inputs, const char *expected,
                  const char *file, int line);
pb_error *op_failure(const char *op, const char *attributes, const char *inputs);

/* Verifies a graph and runs its last entry point, with dimensions at their typical sizes. */
pb_interpretation interpret_graph(pb_arena *arena, const pb_graph *graph,
                                  const void *const *inputs);

#endif
