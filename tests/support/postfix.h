/* Small graphs written on one line, in postfix, as in
 *
 *     f16[m,72] weight:f16[72,40] matmul/2 softmax/1:axis=0
 *
 * A type and shape is an input; after `weight:` it is a random weight; a letter in a shape is a
 * symbolic size, up to 5,000 and typically 77. `(2,-1)` is a vector of sizes, `0.5:f16` a scalar
 * and `none` an input that is left out. `op/n:attributes` takes n values and leaves one, with `;`
 * for a space in the attributes. `@k` repeats the value k places from the bottom. The last is the
 * output. */
#ifndef PB_TESTS_SUPPORT_POSTFIX_H
#define PB_TESTS_SUPPORT_POSTFIX_H

#include "base/vector.h"

/* Attention over three operands of rank 3. `score` is text that changes the products. */
#define ATTEND(queries, keys, values, score)                                                       \
    queries " " keys " transpose/1:perm=0,2,1 matmul/2 " score "softmax/1 " values " matmul/2"

typedef struct postfix_graph {
    pb_graph *graph;
    PB_VECTOR(pb_bytes) inputs; /* random, at the typical sizes */
} postfix_graph;

/* The arena owns the result. */
postfix_graph build_postfix(pb_arena *arena, const char *text);

/* pb_check on the graph and its inputs, on the first device of the target's kind. */
pb_error *check_postfix(const char *text, const char *target);

#endif
