/* The vocabulary that ops and gradients are written in: graph/shorthand.h, and primitives with
 * broadcasting. Comments in the ops write shapes as [N, C, S...]. */
#ifndef PB_OPS_TENSOR_H
#define PB_OPS_TENSOR_H

#include "graph/shorthand.h"
#include "ops/ops.h"

/* ---- Sizes and tuples ---- */

/* The one size that two must be. They are compared at run time if need be. `what` names them. */
pb_index pb_same_size(pb_graph *graph, pb_index a, pb_index b, const char *what);

/* Fails, now or at run time, with `message` unless `size >= 0`. Gives the size, clamped so that
 * its range shows as much. */
pb_index pb_nonnegative_size(pb_graph *graph, pb_index size, const char *message);

/* Negative just where a size is 1. */
static inline pb_index pb_differs_from_one(pb_graph *graph, pb_index size) {
    pb_index_pool *pool = graph->indices;
    return pb_index_max(pool, pb_index_plus(pool, size, -2), pb_index_times(pool, size, -1));
}

/* A position along an axis, where a negative one counts from the end. */
pb_index pb_from_end(pb_graph *graph, pb_index position, pb_index size);

/* The nearest position that an axis of this size has. */
static inline pb_index nearest_position(pb_graph *graph, pb_index position, pb_index size) {
    pb_index_pool *pool = graph->indices;
    return at_least_zero(graph, pb_index_min(pool, position, pb_index_plus(pool, size, -1)));
}

/* size / divisor, which must leave no remainder. `what` names the size. */
pb_index pb_exact_quotient(pb_graph *graph, pb_index size, pb_index divisor, const char *what);

/* Whether a value has one element, and that is known now. */
bool pb_known_scalar(pb_graph *graph, pb_value value, double *real);

/* ---- Views ---- */

/* A view that gives `fill` wherever a subscript falls outside the source. */
pb_value pb_padded_view(pb_graph *graph, pb_value source, pb_tuple shape, pb_tuple subscripts,
                        pb_bits fill);

/* The shape that two broadcast to. */
pb_tuple pb_common_shape(pb_graph *graph, pb_tuple a, pb_tuple b);

static inline pb_value pb_stretch(pb_graph *graph, pb_value source, pb_tuple shape) {
    return pb_node_broadcast(graph, source, &shape);
}

/* One position of an axis, without the axis. */
pb_value pb_pick(pb_graph *graph, pb_value source, int32_t axis, pb_index position);

/* At each position of an axis, the element that lies `offset` further on, or else `fill`. */
pb_value pb_neighbours(pb_graph *graph, pb_value source, int32_t axis, int64_t offset,
                       pb_bits fill);

/* Makes an axis two, of which the first has `count` positions. `what` names the axis's size. */
pb_value pb_split_axis(pb_graph *graph, pb_value x, int32_t axis, pb_index count, const char *what);

pb_value pb_flip(pb_graph *graph, pb_value source, int32_t axis);
pb_value pb_move_axis(pb_graph *graph, pb_value source, int32_t from, int32_t to);

/* The op dilate. `fill` is a scalar, or PB_NONE for zero. */
pb_value pb_dilate(pb_graph *graph, pb_value x, const int64_t *factors, pb_value fill);

/* Reorders axes that have a character each, as from "nchw" to "nhwc". A label that `from` repeats
 * takes a diagonal. */
pb_value pb_relabel(pb_graph *graph, pb_value x, const char *from, const char *to);

/* Labels for axes that broadcast, and so are aligned at their end. None is a letter. */
const char *pb_trailing_labels(int32_t count);

/* Values of one shape, along a new axis. */
pb_value pb_stack(pb_graph *graph, const pb_value *values, int32_t count, int32_t axis);

/* With new axes of size 1, which are `axes` of the result. */
pb_value pb_unsqueeze(pb_graph *graph, pb_value x, uint32_t axes);

static inline pb_value unsqueezed(pb_graph *graph, pb_value x, int32_t axis) {
    return pb_unsqueeze(graph, x, axis_bit(axis));
}

/* ---- New values ---- */

/* A scalar of the type of `like`. */
static inline pb_value number(pb_graph *graph, pb_value like, double value) {
    return pb_real_literal(graph, type_of(graph, like), value);
}

/* A size as a scalar, and sizes as an i64 vector. */
pb_value pb_size_value(pb_graph *graph, pb_index size, pb_type type);
pb_value pb_sizes_value(pb_graph *graph, const pb_index *sizes, int32_t count);

/* The last position of an axis of this size, as a scalar. */
static inline pb_value last_position(pb_graph *graph, pb_index size, pb_type type) {
    return pb_size_value(graph, pb_index_plus(graph->indices, size, -1), type);
}

/* ---- Elementwise arithmetic ---- */

/* Whether a value is a batch of products of two activations, give or take some arithmetic. */
bool pb_is_like_scores(const pb_graph *graph, pb_value value);

/* A map whose operands broadcast, except that one like scores keeps its symbolic sizes. */
pb_value pb_elementwise(pb_graph *graph, pb_scalar_op op, pb_value a, pb_value b, pb_value c);

#define BINARY(name, op)                                                                           \
    static inline pb_value name(pb_graph *graph, pb_value a, pb_value b) {                         \
        return pb_elementwise(graph, op, a, b, PB_NONE);                                           \
    }
BINARY(add, PB_ADD)
BINARY(subtract, PB_SUB)
BINARY(multiply, PB_MUL)
BINARY(divide, PB_DIV)
BINARY(power, PB_POW)
BINARY(minimum, PB_MIN)
BINARY(maximum, PB_MAX)
BINARY(equal, PB_EQ)
BINARY(unequal, PB_NE)
BINARY(less, PB_LT)
BINARY(at_most, PB_LE)
BINARY(both, PB_AND)
BINARY(either, PB_OR)
#undef BINARY

static inline pb_value choose(pb_graph *graph, pb_value condition, pb_value a, pb_value b) {
    return pb_elementwise(graph, PB_SELECT, condition, a, b);
}

static inline pb_value plus(pb_graph *graph, pb_value x, double term) {
    return term == 0 ? x : add(graph, x, number(graph, x, term));
}

/* `direction` is PB_SHL or PB_SHR. */
static inline pb_value shifted(pb_graph *graph, pb_scalar_op direction, pb_value x, int32_t count) {
    return pb_elementwise(graph, direction, x, number(graph, x, count), PB_NONE);
}

static inline pb_value times(pb_graph *graph, pb_value x, double factor) {
    return factor == 1 ? x : multiply(graph, x, number(graph, x, factor));
}

static inline pb_value square(pb_graph *graph, pb_value x) {
    return multiply(graph, x, x);
}

static inline pb_value reciprocal(pb_graph *graph, pb_value x) {
    return divide(graph, number(graph, x, 1), x);
}

static inline pb_value one_minus(pb_graph *graph, pb_value x) {
    return subtract(graph, number(graph, x, 1), x);
}

static inline pb_value clamp(pb_graph *graph, pb_value x, double low, double high) {
    return minimum(graph, maximum(graph, x, number(graph, x, low)), number(graph, x, high));
}

static inline pb_value is_negative(pb_graph *graph, pb_value x) {
    return less(graph, x, number(graph, x, 0));
}

/* `size`, negated where x is negative. */
static inline pb_value with_sign_of(pb_graph *graph, pb_value size, pb_value x) {
    return choose(graph, is_negative(graph, x), unary(graph, PB_NEG, size), size);
}

static inline pb_value is_zero(pb_graph *graph, pb_value x) {
    return equal(graph, x, number(graph, x, 0));
}

static inline pb_value is_nan(pb_graph *graph, pb_value x) {
    return unequal(graph, x, x);
}

/* Whether 0 <= position < size, for an integer position whose type can hold the size. */
pb_value pb_is_within(pb_graph *graph, pb_value position, pb_index size);

/* x where the condition holds, else 0. */
static inline pb_value masked(pb_graph *graph, pb_value condition, pb_value x) {
    return choose(graph, condition, x, number(graph, x, 0));
}

static inline pb_value cast_like(pb_graph *graph, pb_value x, pb_value like) {
    return cast(graph, x, type_of(graph, like));
}

/* A formula of several steps starts with this and ends with cast_like, so that 16-bit floats are
 * rounded once. PB_NONE stays PB_NONE. */
static inline pb_value widen(pb_graph *graph, pb_value x) {
    return x ? cast(graph, x, pb_type_widened(type_of(graph, x))) : PB_NONE;
}

/* The same for a formula that needs fractions. Integers become f64. */
static inline pb_value to_float(pb_graph *graph, pb_value x) {
    return pb_type_is(type_of(graph, x), PB_FLOAT) ? widen(graph, x) : cast(graph, x, PB_F64);
}

/* The same value by way of its bits, which no gradient passes. Simplification removes the detour.
 */
pb_value pb_without_gradient(pb_graph *graph, pb_value x);

/* By multiplication or a square root, where the exponent allows. */
pb_value pb_fixed_power(pb_graph *graph, pb_value x, double exponent);

/* log(exp(terms[0]) + exp(terms[1]) + ...), element by element. */
pb_value pb_log_add_exp(pb_graph *graph, const pb_value *terms, int32_t count);

/* The remainder with the sign of b. */
pb_value pb_floored_remainder(pb_graph *graph, pb_value a, pb_value b);

/* ---- Reductions and lookups ---- */

static inline pb_value reduce(pb_graph *graph, pb_scalar_op combiner, pb_value x, uint32_t axes) {
    return pb_node_reduce(graph, combiner, x, axes);
}

pb_value pb_mean_over(pb_graph *graph, pb_value x, uint32_t axes);

/* A reduction, broadcast back to the shape of x. */
static inline pb_value reduce_across(pb_graph *graph, pb_scalar_op combiner, pb_value x,
                                     uint32_t axes) {
    return pb_place(graph, reduce(graph, combiner, x, axes), shape_of(graph, x), ~axes);
}

/* The first or last position along an axis of the greatest or least element, or of a NaN. */
pb_value pb_extreme_position(pb_graph *graph, pb_scalar_op extreme, pb_value x, int32_t axis,
                             bool last);

/* Of a widened x. Fusion knows this form, and so can find attention. */
pb_value pb_softmax_along(pb_graph *graph, pb_value x, int32_t axis);
pb_value pb_log_softmax_along(pb_graph *graph, pb_value x, int32_t axis);

/* The operation that combines bools as `combiner` does numbers. Other types keep `combiner`. */
pb_scalar_op pb_combiner_for(pb_scalar_op combiner, pb_type type);

/* data[indices[0], indices[1], ...], where the indices broadcast. */
pb_value pb_look_up(pb_graph *graph, pb_value data, const pb_value *indices, int32_t count);

/* The ops gather and gather_elements. */
pb_value pb_take(pb_graph *graph, pb_value data, pb_value indices, int32_t axis);
pb_value pb_take_along(pb_graph *graph, pb_value data, pb_value indices, int32_t axis);

#endif
