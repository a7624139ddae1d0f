/* Short ways to build small models through the public API, with seeded random weights. The macros
 * use a `pb_graph *graph` that is in scope. */
#ifndef PB_TESTS_SUPPORT_MODEL_H
#define PB_TESTS_SUPPORT_MODEL_H

#include "pb.h"

#define MODEL_LIST(type, ...)                                                                      \
    (const type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)

#define INPUT(...) model_input(graph, PB_F32, MODEL_LIST(pb_dim, __VA_ARGS__))
#define TYPED_INPUT(type, ...) model_input(graph, type, MODEL_LIST(pb_dim, __VA_ARGS__))
#define WEIGHT(...) model_weight(graph, MODEL_LIST(pb_dim, __VA_ARGS__))
#define DIMS(...) pb_dims(graph, MODEL_LIST(pb_dim, __VA_ARGS__))
#define SCALAR(value) pb_scalar(graph, PB_F32, value)
#define OP(name, attributes, ...)                                                                  \
    pb_op(graph, name, MODEL_LIST(pb_value, __VA_ARGS__), attributes, NULL, 0)
#define OUTPUT(value) model_output(graph, value)

pb_value model_input(pb_graph *graph, pb_type type, const pb_dim *shape, size_t rank);

/* f32, between 0.1 and 0.6, so that it can stand for a variance too. */
pb_value model_weight(pb_graph *graph, const pb_dim *shape, size_t rank);

void model_output(pb_graph *graph, pb_value value);

/* pb_check, on random inputs: floats in [-1, 1), and integers 0 or 1. */
pb_error *model_check(const pb_graph *graph, const pb_options *options);

#endif
