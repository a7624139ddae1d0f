/* Writes small ONNX models for tests. Each function gives one or more encoded fields, which nest by
 * ONNX's field numbers:
 *
 *     onnx_model(13, JOIN(onnx_input("x", ONNX_FLOAT, "2 n"), NODE("Relu", "x", "y"),
 *                         onnx_output("y")))
 *
 * Lists of names and of numbers are separated by spaces. An ONNX_TEST owns all the memory, and runs
 * in a folder of its own. */
#ifndef PB_TESTS_SUPPORT_ONNX_WRITER_H
#define PB_TESTS_SUPPORT_ONNX_WRITER_H

#include "graph/interpret.h"
#include "support/test.h"

#define ONNX_TEST(name)                                                                            \
    static void name##_steps(pb_arena *arena);                                                     \
    ARENA_TEST(name) {                                                                             \
        onnx_test_begin(arena);                                                                    \
        name##_steps(arena);                                                                       \
    }                                                                                              \
    static void name##_steps(__attribute__((unused)) pb_arena *arena)

void onnx_test_begin(pb_arena *arena);

/* ---- Protocol buffers ---- */

pb_bytes proto_varint(uint64_t value); /* with no key, for packed lists */
pb_bytes proto_integer(int32_t field, int64_t value);
pb_bytes proto_integers(int32_t field, const char *values); /* not packed */
pb_bytes proto_float(int32_t field, float value);
pb_bytes proto_bytes(int32_t field, pb_bytes bytes);
pb_bytes proto_string(int32_t field, const char *string);

pb_bytes proto_join(const pb_bytes *parts, size_t count);
#define JOIN(...)                                                                                  \
    proto_join((pb_bytes[]){__VA_ARGS__}, sizeof((pb_bytes[]){__VA_ARGS__}) / sizeof(pb_bytes))
#define RAW(type, ...) ((pb_bytes){(type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})})
#define NOTHING ((pb_bytes){"", 0})

/* ---- ONNX ---- */

enum {
    ONNX_FLOAT = 1,
    ONNX_INT8 = 3,
    ONNX_INT64 = 7,
    ONNX_STRING = 8,
    ONNX_BOOL = 9,
    ONNX_FLOAT16 = 10,
    ONNX_DOUBLE = 11,
    ONNX_UINT32 = 12,
    ONNX_FLOAT8 = 17
};

/* The contents of a TensorProto, and fields that give its elements. */
pb_bytes onnx_tensor(const char *name, int32_t type, const char *dims, pb_bytes elements);
pb_bytes onnx_raw(pb_bytes elements);
pb_bytes onnx_external(const char *location, const char *offset, const char *length); /* or NULL */

/* Fields of a graph. A dimension that is no number is symbolic; NULL leaves the shape out. */
pb_bytes onnx_input(const char *name, int32_t type, const char *dims);
pb_bytes onnx_output(const char *name);
pb_bytes onnx_initializer(pb_bytes tensor);
pb_bytes onnx_node(const char *op_type, const char *inputs, const char *outputs, pb_bytes more);
#define NODE(op_type, inputs, outputs) onnx_node(op_type, inputs, outputs, NOTHING)

/* Fields of a node. */
pb_bytes onnx_integer_attribute(const char *name, int64_t value);
pb_bytes onnx_graph_attribute(const char *name, pb_bytes graph);
pb_bytes onnx_domain(const char *domain);

pb_bytes onnx_model(int64_t opset, pb_bytes graph);

/* ---- Importing ---- */

void write_file(const char *path, pb_bytes contents);

/* From text such as "dim n=3; layout x=1,0". The test owns the result. */
pb_options *options_from(const char *settings);

/* A new graph, which the test owns, with the model imported from "model.onnx". */
pb_graph *import_model(pb_bytes model, const char *settings);
pb_graph *import_as(const char *path, pb_bytes model, const char *settings);
pb_graph *new_graph(void);

/* A copy of the graph's error, for assert_ok and assert_fails. */
pb_error *error_of(const pb_graph *graph);

pb_array array_of(pb_type type, const char *dims, pb_bytes elements);

/* Compares with text such as "f32[2, 1] 0.5 3". */
#define assert_array(array, text) assert_string_equal(array_text(array), text)
const char *array_text(const pb_array *array);

#endif
