/* Short names for the index algebra and the constructors, for code that builds or inspects many
 * nodes. Tuples are passed by value, so that expressions can nest. */
#ifndef PB_GRAPH_SHORTHAND_H
#define PB_GRAPH_SHORTHAND_H

#include "graph/graph.h"

/* ---- Sizes and tuples ---- */

static inline pb_index fixed(const pb_graph *graph, int64_t value) {
    return pb_index_constant(graph->indices, value);
}

static inline bool is_fixed_at(const pb_graph *graph, pb_index index, int64_t value) {
    return pb_index_equals(graph->indices, index, value);
}

static inline pb_index at_least_zero(const pb_graph *graph, pb_index index) {
    return pb_index_max(graph->indices, index, fixed(graph, 0));
}

static inline const char *index_text(const pb_graph *graph, pb_index index) {
    return pb_index_format(graph->indices, index);
}

#define TUPLE(...)                                                                                 \
    ((pb_tuple){(int32_t)(sizeof((pb_index[]){__VA_ARGS__}) / sizeof(pb_index)), {__VA_ARGS__}})

static inline void append(const pb_graph *graph, pb_tuple *tuple, pb_index index) {
    pb_tuple_append(graph->indices, tuple, index);
}

static inline pb_tuple joined(const pb_graph *graph, pb_tuple a, pb_tuple b) {
    return pb_tuple_join(graph->indices, &a, &b);
}

/* The entries from `first` up to, but without, `end`. */
static inline pb_tuple part(pb_tuple tuple, int32_t first, int32_t end) {
    return pb_tuple_slice(&tuple, first, end - first);
}

static inline pb_tuple rest(pb_tuple tuple, int32_t first) {
    return part(tuple, first, tuple.rank);
}

static inline pb_tuple replaced(pb_tuple tuple, int32_t axis, pb_index index) {
    tuple.at[axis] = index;
    return tuple;
}

/* With `middle` in place of the entries from `first` up to `end`. */
static inline pb_tuple spliced(const pb_graph *graph, pb_tuple tuple, int32_t first, int32_t end,
                               pb_tuple middle) {
    return joined(graph, joined(graph, part(tuple, 0, first), middle), rest(tuple, end));
}

static inline pb_tuple coordinates(const pb_graph *graph, pb_tuple shape) {
    return pb_shape_coordinates(graph->indices, &shape);
}

static inline pb_index volume(const pb_graph *graph, pb_tuple shape) {
    return pb_shape_size(graph->indices, &shape);
}

/* Sets of axes have a bit for each. */
static inline uint32_t axis_bit(int32_t axis) {
    return UINT32_C(1) << axis;
}

static inline uint32_t axes_between(int32_t first, int32_t end) {
    return axis_bit(end) - axis_bit(first);
}

static inline bool has_axis(uint32_t axes, int32_t axis) {
    return (axes & axis_bit(axis)) != 0;
}

/* The entries of a tuple at a set of axes. */
static inline pb_tuple pb_entries_at(const pb_graph *graph, pb_tuple tuple, uint32_t axes) {
    pb_tuple entries = {0};
    for (int32_t axis = 0; axis < tuple.rank; axis++) {
        if (has_axis(axes, axis)) {
            append(graph, &entries, tuple.at[axis]);
        }
    }
    return entries;
}

/* ---- Questions about values ---- */

static inline pb_type type_of(const pb_graph *graph, pb_value value) {
    return pb_node_at(graph, value)->type;
}

static inline pb_tuple shape_of(const pb_graph *graph, pb_value value) {
    return pb_node_at(graph, value)->shape;
}

static inline int32_t rank_of(const pb_graph *graph, pb_value value) {
    return pb_node_at(graph, value)->shape.rank;
}

static inline pb_index extent_of(const pb_graph *graph, pb_value value, int32_t axis) {
    return pb_node_at(graph, value)->shape.at[axis];
}

static inline pb_index size_of(const pb_graph *graph, pb_value value) {
    return volume(graph, shape_of(graph, value));
}

static inline bool is_empty(const pb_graph *graph, pb_value value) {
    return is_fixed_at(graph, size_of(graph, value), 0);
}

/* ---- New values ---- */

static inline pb_value view(pb_graph *graph, pb_value source, pb_tuple shape, pb_tuple subscripts) {
    return pb_node_view(graph, source, &shape, &subscripts);
}

static inline pb_value reshape(pb_graph *graph, pb_value source, pb_tuple shape) {
    return pb_node_reshape(graph, source, &shape);
}

/* Broadcasts with the source's axes placed, in order, at `axes` of the shape. */
pb_value pb_place(pb_graph *graph, pb_value source, pb_tuple shape, uint32_t axes);

static inline pb_value filled(pb_graph *graph, pb_type type, pb_tuple shape, double value) {
    return pb_node_splat(graph, type, &shape, pb_bits_from_real(type, value));
}

/* An expression in a shape's coordinates, as i64. */
static inline pb_value indexed(pb_graph *graph, pb_tuple shape, pb_index expression) {
    return pb_node_index(graph, &shape, expression);
}

/* Each element's coordinate along an axis. */
static inline pb_value positions(pb_graph *graph, pb_tuple shape, int32_t axis) {
    return indexed(graph, shape, coordinates(graph, shape).at[axis]);
}

static inline pb_value unary(pb_graph *graph, pb_scalar_op op, pb_value x) {
    return pb_node_map(graph, op, x, PB_NONE, PB_NONE);
}

static inline pb_value cast(pb_graph *graph, pb_value x, pb_type type) {
    return pb_node_cast(graph, x, type);
}

#endif
