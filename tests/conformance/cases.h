/* The cases of the conformance suite. Each adds its nodes to a trial's empty graph. */
#ifndef PB_TESTS_CONFORMANCE_CASES_H
#define PB_TESTS_CONFORMANCE_CASES_H

#include "conformance/trial.h"

/* `source` is a recipe, or else the text form without its first line. Cases named fault/... must
 * fail their runs. */
typedef struct written_case {
    const char *name;
    const char *source;
} written_case;

/* Each list ends with an empty case. Only the first three are also run at a lower precision. */
extern const written_case arithmetic_recipes[], quantized_recipes[], training_recipes[],
    exact_recipes[], text_cases[];

/* Statements with a semicolon between them, each `name = expression` or an expression to output:
 *
 *     f32[2, n]           an input; n, m and z are symbolic. m and z have no maximum, and z may be
 * 0 i64[5]<7            an input of whole numbers, as random_input has them $f32[3, 4]          a
 * weight [4, n, -1]          sizes or axes 0.5  3:i64  _       a scalar, f32 unless it says
 * otherwise; an input that is left out op(a, b | key=1)    an op of pb_ops.h; op(...).1 is its
 * second result gradient(y, x)      of the sum of y
 */
void build_recipe(pb_graph *graph, const char *source);

/* Every scalar operation, or every cast, on each pair of edge values of one type. */
void build_operations(trial *test, pb_type type);
void build_casts(trial *test, pb_type type);

/* Of a number format: its codes dequantised one by one, as weights in groups that multiply so many
 * rows, and as both operands of a product. */
void build_format_elements(pb_graph *graph, const pb_format_info *format);
void build_format_weights(pb_graph *graph, const pb_format_info *format, int64_t rows);
void build_format_product(pb_graph *graph, const pb_format_info *format);

#endif
