/* The public ops, as front ends see them: find one, give it values and attributes, get results.
 *
 * An op's inputs, attributes, defaults and meaning are those of its namesake in the newest ONNX
 * opset. Every failure unwinds through the graph's arena, under the graph's current origin.
 */
#ifndef PB_OPS_OPS_H
#define PB_OPS_OPS_H

#include "graph/graph.h"

/* A list of integers, of reals or of words; a single value is a list of one. A pointer is NULL
 * where the list cannot be read that way. Integers may stand for reals, and a type is its name,
 * such as "f16". A tensor is no attribute: constant_of_shape takes its `value` as an input. */
typedef struct pb_attribute {
    const char *name;
    int32_t count;
    const int64_t *integers;
    const double *reals;
    const char *const *words;
} pb_attribute;

typedef PB_VECTOR(pb_attribute) pb_attribute_vector;

struct pb_call;

/* A row of pb_ops.h, which explains the strings. */
typedef struct pb_op_info {
    const char *name;
    const char *onnx_name; /* "" if ONNX has no such op */
    const char *inputs;    /* such as "(x, w, bias_or_none)", or "(inputs)" for any number */
    const char *results;
    const char *attributes;
    const char *form, *summary;
    pb_value (*build)(pb_graph *graph, const struct pb_call *call);
} pb_op_info;

extern const pb_op_info pb_op_infos[];
extern const int32_t pb_op_count;

/* NULL if there is none. */
const pb_op_info *pb_op_find(const char *name);
const pb_op_info *pb_op_find_onnx(const char *onnx_name);

/* Like pb_op_find, but an unknown name is a failure that suggests the nearest. */
const pb_op_info *pb_op_named(pb_graph *graph, const char *name);

typedef struct pb_op_input {
    const char *name; /* not terminated */
    int32_t name_size;
    bool optional;
    bool known;
} pb_op_input;

/* False past the op's last input. */
bool pb_op_input_at(const pb_op_info *op, int32_t position, pb_op_input *input);

bool pb_op_takes_list(const pb_op_info *op);

/* INT32_MAX where there may be any number. */
int32_t pb_op_result_limit(const pb_op_info *op);

/* What follows the name in a list of attributes such as a row has, or NULL if it is not there. */
const char *pb_find_declaration(const char *list, const char *name);
bool pb_op_has_attribute(const pb_op_info *op, const char *name);

/* Reads text such as "strides=2,2 auto_pad=SAME_UPPER". NULL gives no attributes. */
pb_attribute_vector pb_attributes_parse(pb_graph *graph, const char *text);

/* Checks the given attributes against the op's, and adds the defaults. */
pb_attribute_vector pb_attributes_complete(pb_graph *graph, const pb_op_info *op,
                                           pb_attribute_vector given);

/* Builds an op and writes its first `result_count` results. An optional input is left out by
 * PB_NONE or by a shorter list. An attribute that the op does not have is an error. */
void pb_op_apply(pb_graph *graph, const pb_op_info *op, const pb_value *inputs, int32_t input_count,
                 pb_attribute_vector attributes, pb_value *results, int32_t result_count);

/* The same by name, with attributes as text, for the first result alone:
 * PB_APPLY(graph, "softmax", "axis=1", x). */
pb_value pb_op_apply_named(pb_graph *graph, const char *name, const char *attributes,
                           const pb_value *inputs, int32_t input_count);
#define PB_APPLY(graph, name, attributes, ...)                                                     \
    pb_op_apply_named((graph), (name), (attributes), (const pb_value[]){__VA_ARGS__},              \
                      (int32_t)(sizeof((const pb_value[]){__VA_ARGS__}) / sizeof(pb_value)))

/* Small literals, in the graph's arena: an i64 vector, and a scalar of any type. */
pb_value pb_integers_literal(pb_graph *graph, const int64_t *values, int32_t count);
pb_value pb_real_literal(pb_graph *graph, pb_type type, double value);

/* A new dimension, or the one of that name, which must have the same range. */
pb_index pb_dimension_declare(pb_graph *graph, pb_symbol wanted);

/* ---- The public building calls ---- */

/* Opens each of them, as PB_CATCH would. The block, which must return, runs if the graph is NULL or
 * has an error, or when the rest of the function fails, which becomes the graph's error. Until the
 * function returns, the origin is the graph's label, or else the function's name. */
#define PB_CATCH_IN_GRAPH(graph)                                                                   \
    pb_attempt pb_catcher __attribute__((cleanup(pb_attempt_end)));                                \
    pb_attempt_begin(&pb_catcher, (graph), __func__);                                              \
    (void)setjmp(pb_catcher.handler.jump);                                                         \
    if (pb_attempt_failed(&pb_catcher))

typedef struct pb_attempt {
    pb_handler handler;
    pb_graph *graph;    /* NULL if the call is not to run */
    const char *origin; /* as it was before */
} pb_attempt;

void pb_attempt_begin(pb_attempt *attempt, pb_graph *graph, const char *call_name);
bool pb_attempt_failed(pb_attempt *attempt);
void pb_attempt_end(pb_attempt *attempt);

/* Copies values to the caller's list. With `made` NULL, after a failure, each is PB_NONE. */
void pb_hand_over(pb_value *results, size_t count, const pb_value *made);

void pb_require_top_level(const pb_graph *graph);

/* Fails unless `value` is a tensor of this graph that the current block may use. `what` names the
 * argument in the message. */
void pb_require_value(pb_graph *graph, pb_value value, const char *what);

#endif
