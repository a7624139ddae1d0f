/* What an op's builder is given, and how it reads its inputs and attributes.
 *
 * Row `name` of the op table is built by pb_op_<name>, which returns the first result. By then the
 * required inputs and attributes are present, defaults are filled in, and choices are valid.
 */
#ifndef PB_OPS_CALL_H
#define PB_OPS_CALL_H

#include "ops/ops.h"
#include "ops/tensor.h"

typedef struct pb_call {
    pb_graph *graph;
    const pb_op_info *op;
    const pb_value *inputs;
    int32_t input_count;
    pb_attribute_vector attributes;
    pb_value *results;
    int32_t result_count;
} pb_call;

/* Defines an op by the function that follows, of `graph` and `call`. */
#define OP(name) pb_value pb_op_##name(__attribute__((unused)) pb_graph *graph, const pb_call *call)

#define X(form, name, onnx_name, inputs, results, attributes, summary) OP(name);
PB_OPS(X)
#undef X

/* The same with `x` too, which is input 0, a float, widened. The result is cast back. */
#define FLOAT_OP(name)                                                                             \
    static pb_value name##_of(pb_graph *graph, const pb_call *call, pb_value x);                   \
    OP(name) {                                                                                     \
        pb_value x = pb_call_input(call, 0, PB_FLOAT);                                             \
        return cast_like(graph, name##_of(graph, call, widen(graph, x)), x);                       \
    }                                                                                              \
    static pb_value name##_of(pb_graph *graph, __attribute__((unused)) const pb_call *call,        \
                              pb_value x)

/* Defines one of a family of ops, by the builder that they share and its further arguments. */
#define FAMILY_OP(name, builder, ...)                                                              \
    OP(name) {                                                                                     \
        return builder(graph, call, __VA_ARGS__);                                                  \
    }

/* ---- Inputs ---- */

/* The table's name for an input, without its marks. */
const char *pb_call_input_name(const pb_call *call, int32_t position);

/* The types that an input may have: a pb_type_class, or LIKE(the position of another input). */
typedef int32_t pb_allowed_types;
#define LIKE(position) (-1 - (position))

/* Each gives PB_NONE if the input is left out, and fails unless it has one of the types. */
pb_value pb_call_input(const pb_call *call, int32_t position, pb_allowed_types types);

/* It must have one element, and is given as a scalar. */
pb_value pb_call_scalar(const pb_call *call, int32_t position, pb_allowed_types types);

pb_value pb_call_ranked(const pb_call *call, int32_t position, pb_allowed_types types,
                        int32_t least, int32_t most);

/* The shape may hold ANY_SIZE. A size that can only be checked at run time takes the expected form.
 */
pb_value pb_call_shaped(const pb_call *call, int32_t position, pb_allowed_types types,
                        pb_tuple shape);
#define ANY_SIZE PB_NO_INDEX

/* Integers in such a shape, given as i64. */
pb_value pb_call_indices(const pb_call *call, int32_t position, pb_tuple shape);

/* The elements of an input that must be known now. An absent one has none. */
pb_index_vector pb_call_known(const pb_call *call, int32_t position);
pb_tuple pb_call_known_tuple(const pb_call *call, int32_t position);
pb_tuple pb_call_known_shape(const pb_call *call, int32_t position); /* none is negative */
pb_index pb_call_known_scalar(const pb_call *call, int32_t position);
pb_index pb_call_known_size(const pb_call *call, int32_t position, const char *if_negative);
int64_t pb_call_known_integer(const pb_call *call, int32_t position);
const double *pb_call_known_reals(const pb_call *call, int32_t position); /* it is not absent */

/* ---- Attributes ---- */

/* NULL if it is neither given nor has a default. */
const pb_attribute *pb_call_attribute(const pb_call *call, const char *name);

int64_t pb_call_integer(const pb_call *call, const char *name);
bool pb_call_flag(const pb_call *call, const char *name);
double pb_call_real(const pb_call *call, const char *name);
bool pb_call_chose(const pb_call *call, const char *name, const char *word);
pb_type pb_call_type(const pb_call *call, const char *name, pb_type fallback);

/* A count or size from `least` up to INT32_MAX, so that products of two cannot overflow. */
int64_t pb_call_size(const pb_call *call, const char *name, int64_t least);

/* Exactly `count` such sizes, each `fallback` if the attribute is absent. */
const int64_t *pb_call_sizes(const pb_call *call, const char *name, int32_t count, int64_t least,
                             int64_t fallback);

/* Reals, or none if the attribute is absent. */
const double *pb_call_reals(const pb_call *call, const char *name, int32_t *count);

/* ---- Axes ---- */

/* Distinct axes in the order given, none negative. */
typedef struct pb_axis_list {
    int32_t count;
    int32_t at[PB_MAX_RANK];
    uint32_t mask;
} pb_axis_list;

/* A negative axis counts from the end. */
int32_t pb_resolve_axis(const pb_graph *graph, int64_t axis, int32_t rank);
int32_t pb_call_axis(const pb_call *call, int32_t rank); /* the attribute "axis" */

/* From an input or an attribute. Where that is absent, the list is empty. */
pb_axis_list pb_call_known_axes(const pb_call *call, int32_t position, int32_t rank);
pb_axis_list pb_call_axes(const pb_call *call, const char *name, int32_t rank);
pb_axis_list pb_leading_axes(int32_t count);

/* ---- Further results ---- */

static inline bool pb_call_wants(const pb_call *call, int32_t position) {
    return position < call->result_count;
}

static inline void pb_call_give(const pb_call *call, int32_t position, pb_value result) {
    if (pb_call_wants(call, position)) {
        call->results[position] = result;
    }
}

#endif
