/* Gathers and scatters. The primitives index leading axes, so each axis in front of an indexed one
 * gets its own coordinate as an index. Indices that are known and evenly spaced make a view. */
#include "graph/known_values.h"
#include "ops/call.h"

enum {
    MOST_INSPECTED_INDICES = 64 /* longer known lists are rarely regular, and stay gathers */
};

/* A position along an axis, from the start, which the run checks if it cannot be proved valid. */
static pb_index checked_position(pb_graph *graph, pb_index given, pb_index size) {
    pb_index_pool *pool = graph->indices;
    const char *message = pb_format(graph->arena, "index %s is out of range for a size of %s",
                                    index_text(graph, given), index_text(graph, size));
    pb_index position = pb_from_end(graph, given, size);
    pb_nonnegative_size(graph, position, message);
    pb_nonnegative_size(graph, pb_index_sub(pool, pb_index_plus(pool, size, -1), position),
                        message);
    return position;
}

/* PB_NONE unless the indices are known and evenly spaced. */
static pb_value take_as_view(pb_graph *graph, pb_value data, pb_value indices, int32_t axis) {
    pb_index_pool *pool = graph->indices;
    int64_t count = 0;
    bool is_short = pb_index_is_constant(pool, size_of(graph, indices), &count) && count > 0 &&
                    count <= MOST_INSPECTED_INDICES;
    const pb_index *known = is_short ? pb_known_indices(graph, indices) : NULL;
    if (!known) {
        return PB_NONE;
    }
    pb_index size = extent_of(graph, data, axis);
    pb_index first = checked_position(graph, known[0], size);
    pb_index step = fixed(graph, 0);
    for (int64_t i = 1; i < count; i++) {
        pb_index distance = pb_index_sub(pool, checked_position(graph, known[i], size), first);
        step = i == 1 ? distance : step;
        if (distance != pb_index_times(pool, step, i)) {
            return PB_NONE;
        }
    }
    pb_tuple list = shape_of(graph, indices);
    pb_tuple shape = spliced(graph, shape_of(graph, data), axis, axis + 1, list);
    pb_tuple at = coordinates(graph, shape);
    pb_tuple point = part(at, axis, axis + list.rank);
    pb_index position =
        pb_index_add(pool, first, pb_index_mul(pool, step, pb_flatten(pool, &point, &list)));
    return view(graph, data, shape, spliced(graph, at, axis, axis + list.rank, TUPLE(position)));
}

/* An index for each of the first `count` axes: `indices` at `axis`, and elsewhere the coordinate.
 */
static pb_value *indices_along(pb_graph *graph, pb_value indices, int32_t axis, int32_t count) {
    pb_value *all = PB_NEW(graph->arena, pb_value, count);
    for (int32_t k = 0; k < count; k++) {
        all[k] = k == axis ? indices : positions(graph, shape_of(graph, indices), k);
    }
    return all;
}

pb_value pb_take(pb_graph *graph, pb_value data, pb_value indices, int32_t axis) {
    pb_value viewed = take_as_view(graph, data, indices, axis);
    if (viewed) {
        return viewed;
    }
    pb_tuple shape = joined(graph, part(shape_of(graph, data), 0, axis), shape_of(graph, indices));
    pb_value *all = indices_along(graph, pb_stretch(graph, indices, shape), axis, axis + 1);
    return pb_node_gather(graph, data, all, axis + 1);
}

pb_value pb_take_along(pb_graph *graph, pb_value data, pb_value indices, int32_t axis) {
    int32_t rank = rank_of(graph, data);
    return pb_node_gather(graph, data, indices_along(graph, indices, axis, rank), rank);
}

OP(gather) {
    pb_value x = call->inputs[0];
    int32_t axis = pb_call_axis(call, rank_of(graph, x));
    return pb_take(graph, x, pb_call_input(call, 1, PB_INTEGER), axis);
}

/* Input 1, with an index for each element. */
static pb_value element_indices(const pb_call *call) {
    int32_t rank = rank_of(call->graph, call->inputs[0]);
    return pb_call_ranked(call, 1, PB_INTEGER, rank, rank);
}

OP(gather_elements) {
    pb_value x = call->inputs[0];
    int32_t axis = pb_call_axis(call, rank_of(graph, x));
    return pb_take_along(graph, x, element_indices(call), axis);
}

/* The indices that input 1, [B..., I..., k], holds for input 0: each [B..., I...]. */
static pb_value_vector tuple_indices(const pb_call *call, int32_t batch_rank) {
    pb_graph *graph = call->graph;
    pb_value x = pb_call_ranked(call, 0, PB_ANY_CLASS, batch_rank + 1, PB_MAX_RANK);
    pb_value tuples = pb_call_ranked(call, 1, PB_INTEGER, batch_rank + 1, PB_MAX_RANK);
    int32_t last = rank_of(graph, tuples) - 1;
    int64_t length = 0;
    PB_REQUIRE(graph,
               pb_index_is_constant(graph->indices, extent_of(graph, tuples, last), &length) &&
                   length <= rank_of(graph, x) - batch_rank,
               "the last axis of the indices %s must have a fixed size of at most %d, to index %s",
               pb_value_format(graph, tuples), rank_of(graph, x) - batch_rank,
               pb_value_format(graph, x));
    pb_value_vector indices = {0};
    for (int32_t axis = 0; axis < batch_rank; axis++) {
        pb_same_size(graph, extent_of(graph, x, axis), extent_of(graph, tuples, axis),
                     "the batch sizes of x and the indices");
        PB_PUSH(graph->arena, indices,
                positions(graph, part(shape_of(graph, tuples), 0, last), axis));
    }
    for (int64_t k = 0; k < length; k++) {
        PB_PUSH(graph->arena, indices, pb_pick(graph, tuples, last, fixed(graph, k)));
    }
    return indices;
}

OP(gather_nd) {
    int64_t batch_rank = pb_call_size(call, "batch_dims", 0);
    PB_REQUIRE(graph, batch_rank < PB_MAX_RANK, "attribute 'batch_dims' must be below the rank");
    pb_value_vector indices = tuple_indices(call, (int32_t)batch_rank);
    PB_REQUIRE(graph, indices.count > batch_rank, "the last axis of the indices is empty");
    return pb_node_gather(graph, call->inputs[0], indices.items, indices.count);
}

/* The mean of each element and its updates. Integers round down. */
static pb_value scatter_mean(pb_graph *graph, pb_value x, pb_value updates, const pb_value *indices,
                             int32_t count) {
    bool is_float = pb_type_is(type_of(graph, x), PB_FLOAT);
    pb_type integer = pb_type_is(type_of(graph, x), PB_UNSIGNED) ? PB_U64 : PB_I64;
    pb_type type = is_float ? pb_type_widened(type_of(graph, x)) : integer;
    pb_value sums = pb_node_scatter(graph, PB_ADD, cast(graph, x, type), cast(graph, updates, type),
                                    indices, count);
    pb_value counts =
        pb_node_scatter(graph, PB_ADD, filled(graph, type, shape_of(graph, x), 1),
                        filled(graph, type, shape_of(graph, updates), 1), indices, count);
    if (!is_float) {
        sums = subtract(graph, sums, pb_floored_remainder(graph, sums, counts));
    }
    return cast_like(graph, divide(graph, sums, counts), x);
}

/* Scatters input 2 into x as the attribute "reduction" says. */
static pb_value scatter(const pb_call *call, pb_value x, const pb_value *indices, int32_t count) {
    static const struct {
        const char *name;
        pb_scalar_op combiner;
    } reductions[] = {
        {"none", PB_COPY}, {"add", PB_ADD}, {"mul", PB_MUL}, {"max", PB_MAX}, {"min", PB_MIN}};

    pb_graph *graph = call->graph;
    pb_tuple shape = joined(graph, shape_of(graph, indices[0]), rest(shape_of(graph, x), count));
    pb_value updates = pb_call_shaped(call, 2, LIKE(0), shape);
    for (int32_t i = 0; i < PB_COUNT(reductions); i++) {
        if (pb_call_chose(call, "reduction", reductions[i].name)) {
            pb_scalar_op combiner = pb_combiner_for(reductions[i].combiner, type_of(graph, x));
            return pb_node_scatter(graph, combiner, x, updates, indices, count);
        }
    }
    pb_call_input(call, 0, PB_NUMBER);
    return scatter_mean(graph, x, updates, indices, count);
}

OP(scatter_elements) {
    pb_value x = call->inputs[0];
    int32_t rank = rank_of(graph, x);
    int32_t axis = pb_call_axis(call, rank);
    return scatter(call, x, indices_along(graph, element_indices(call), axis, rank), rank);
}

OP(scatter_nd) {
    pb_value x = call->inputs[0];
    pb_value_vector indices = tuple_indices(call, 0);
    if (indices.count > 0) {
        return scatter(call, x, indices.items, indices.count);
    }
    /* An empty tuple addresses all of x, which is the only slice of a new axis. */
    pb_tuple tuples = shape_of(graph, call->inputs[1]);
    pb_value zeros = filled(graph, PB_I64, part(tuples, 0, tuples.rank - 1), 0);
    return pb_pick(graph, scatter(call, unsqueezed(graph, x, 0), &zeros, 1), 0, fixed(graph, 0));
}

OP(tensor_scatter) {
    pb_value cache = pb_call_ranked(call, 0, PB_ANY_CLASS, 2, PB_MAX_RANK);
    pb_tuple shape = shape_of(graph, cache);
    int32_t axis = pb_call_axis(call, shape.rank);
    PB_REQUIRE(graph, axis > 0, "the positions cannot lie along axis 0, which is the batch");
    pb_value update = pb_call_shaped(call, 1, LIKE(0), replaced(shape, axis, ANY_SIZE));

    pb_tuple written = part(shape_of(graph, update), 0, axis + 1);
    pb_value slots = positions(graph, written, axis);
    pb_value starts = pb_call_indices(call, 2, TUPLE(shape.at[0]));
    if (starts) {
        slots = add(graph, slots, pb_place(graph, starts, written, axis_bit(0)));
    }
    if (pb_call_chose(call, "mode", "circular")) {
        slots = pb_floored_remainder(graph, slots, pb_size_value(graph, shape.at[axis], PB_I64));
    }
    return pb_node_scatter(graph, PB_COPY, cache, update,
                           indices_along(graph, slots, axis, axis + 1), axis + 1);
}

OP(reverse_sequence) {
    pb_value x = pb_call_ranked(call, 0, PB_ANY_CLASS, 2, PB_MAX_RANK);
    int64_t batch_axis = pb_call_integer(call, "batch_axis");
    int64_t time_axis = pb_call_integer(call, "time_axis");
    PB_REQUIRE(graph, (batch_axis == 0 && time_axis == 1) || (batch_axis == 1 && time_axis == 0),
               "batch_axis and time_axis must be 0 and 1, in either order");
    pb_tuple grid = part(shape_of(graph, x), 0, 2);
    pb_value lengths = pb_call_indices(call, 1, TUPLE(grid.at[batch_axis]));
    pb_value last = pb_place(graph, plus(graph, lengths, -1), grid, axis_bit((int32_t)batch_axis));
    pb_value time = positions(graph, grid, (int32_t)time_axis);
    pb_value source = choose(graph, at_most(graph, time, last), subtract(graph, last, time), time);
    return pb_node_gather(graph, x, indices_along(graph, source, (int32_t)time_axis, 2), 2);
}
