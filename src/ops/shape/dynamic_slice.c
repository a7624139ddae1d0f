/* Ops that ONNX lacks and the frameworks have, which take or spread parts of a tensor. */
#include "graph/known_values.h"
#include "ops/call.h"

/* ---- Regions whose start is data ---- */

/* Input `position`, with one start for each axis of x. */
static pb_value read_starts(const pb_call *call, int32_t position) {
    pb_graph *graph = call->graph;
    pb_call_input(call, position, PB_INTEGER);
    pb_tuple shape = TUPLE(fixed(graph, rank_of(graph, call->inputs[0])));
    return cast(graph, pb_call_shaped(call, position, shape), PB_I64);
}

/* The last start at which `size` positions fit along an axis of x. */
static pb_index last_start(pb_graph *graph, pb_value x, int32_t axis, pb_index size) {
    pb_index spare = pb_index_sub(graph->indices, extent_of(graph, x, axis), size);
    return pb_nonnegative_size(graph, spare, "the region is larger than the tensor");
}

/* How many leading axes must be indexed: past them, the region is whole. */
static int32_t count_cut_axes(const pb_graph *graph, pb_value x, pb_tuple sizes) {
    int32_t count = sizes.rank;
    while (count > 0 && sizes.at[count - 1] == extent_of(graph, x, count - 1)) {
        count--;
    }
    return count;
}

/* For each of the first `count` axes, the region's positions, over those axes of the region. */
static pb_value *region_indices(pb_graph *graph, pb_value x, pb_value starts, pb_tuple sizes,
                                int32_t count) {
    pb_value *indices = PB_NEW(graph->arena, pb_value, count);
    for (int32_t axis = 0; axis < count; axis++) {
        pb_index last = last_start(graph, x, axis, sizes.at[axis]);
        pb_value start = pb_pick(graph, starts, 0, fixed(graph, axis));
        start = minimum(graph, maximum(graph, start, number(graph, start, 0)),
                        pb_size_value(graph, last, PB_I64));
        indices[axis] = positions(graph, part(sizes, 0, count), axis);
        indices[axis] =
            is_fixed_at(graph, last, 0) ? indices[axis] : add(graph, indices[axis], start);
    }
    return indices;
}

pb_value pb_op_dynamic_slice(const pb_call *call) {
    pb_graph *graph = call->graph;
    pb_value x = call->inputs[0];
    pb_value starts = read_starts(call, 1);
    pb_tuple sizes = pb_call_known_shape(call, 2);
    PB_REQUIRE(graph, sizes.rank == rank_of(graph, x), "%s needs a size for each axis",
               pb_value_format(graph, x));
    const pb_index *known = pb_known_indices(graph, starts);
    for (int32_t axis = 0; known && axis < sizes.rank; axis++) {
        pb_index start = at_least_zero(graph, known[axis]);
        start = pb_index_min(graph->indices, start, last_start(graph, x, axis, sizes.at[axis]));
        x = pb_node_slice(graph, x, axis, start, sizes.at[axis]);
    }
    int32_t count = count_cut_axes(graph, x, sizes);
    return count == 0
               ? x
               : pb_node_gather(graph, x, region_indices(graph, x, starts, sizes, count), count);
}

pb_value pb_op_dynamic_update_slice(const pb_call *call) {
    pb_graph *graph = call->graph;
    pb_value x = call->inputs[0];
    pb_call_input_like(call, 1, 0);
    pb_value update = pb_call_ranked(call, 1, rank_of(graph, x), rank_of(graph, x));
    pb_value starts = read_starts(call, 2);
    pb_tuple sizes = shape_of(graph, update);
    int32_t count = count_cut_axes(graph, x, sizes);
    return count == 0 ? update
                      : pb_node_scatter(graph, PB_COPY, x, update,
                                        region_indices(graph, x, starts, sizes, count), count);
}

/* ---- Spacing and windows ---- */

pb_value pb_op_dilate(const pb_call *call) {
    pb_graph *graph = call->graph;
    pb_index_pool *pool = graph->indices;
    pb_value x = call->inputs[0];
    pb_tuple shape = shape_of(graph, x);
    const int64_t *factors = pb_call_sizes(call, "factors", shape.rank, 1, 1);
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        pb_index spaced = pb_index_times(pool, shape.at[axis], factors[axis]);
        shape.at[axis] = at_least_zero(graph, pb_index_plus(pool, spaced, 1 - factors[axis]));
    }
    pb_tuple at = coordinates(graph, shape);
    pb_index gap = fixed(graph, 0); /* positive between the elements */
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        pb_index factor = fixed(graph, factors[axis]);
        gap = pb_index_add(pool, gap, pb_index_mod(pool, at.at[axis], factor));
        at.at[axis] = pb_index_div(pool, at.at[axis], factor);
    }
    pb_guard is_element = pb_guard_require(pool, (pb_guard){0}, pb_index_times(pool, gap, -1));
    if (!pb_call_input_like(call, 1, 0)) {
        return pb_node_guarded_view(graph, x, &shape, &at, is_element, 0);
    }
    return choose(graph, is_zero(graph, indexed(graph, shape, gap)), view(graph, x, shape, at),
                  pb_call_scalar(call, 1, PB_ANY_CLASS));
}

pb_value pb_op_windows(const pb_call *call) {
    pb_graph *graph = call->graph;
    pb_index_pool *pool = graph->indices;
    pb_value x = call->inputs[0];
    pb_tuple counts = shape_of(graph, x);
    pb_tuple sizes = pb_call_known_shape(call, 1);
    PB_REQUIRE(graph, sizes.rank == counts.rank, "%s needs a window size for each axis",
               pb_value_format(graph, x));
    const int64_t *strides = pb_call_sizes(call, "strides", counts.rank, 1, 1);
    const int64_t *dilations = pb_call_sizes(call, "dilations", counts.rank, 1, 1);
    for (int32_t axis = 0; axis < counts.rank; axis++) {
        pb_index last = pb_nonnegative_size(graph, pb_index_plus(pool, sizes.at[axis], -1),
                                            "a window must not be empty");
        pb_index starts =
            pb_index_sub(pool, counts.at[axis], pb_index_times(pool, last, dilations[axis]));
        counts.at[axis] = pb_index_ceiling_div(pool, at_least_zero(graph, starts), strides[axis]);
    }
    pb_tuple shape = joined(graph, counts, sizes);
    pb_tuple own = coordinates(graph, shape);
    pb_tuple at = {counts.rank};
    for (int32_t axis = 0; axis < counts.rank; axis++) {
        at.at[axis] =
            pb_index_add(pool, pb_index_times(pool, own.at[axis], strides[axis]),
                         pb_index_times(pool, own.at[counts.rank + axis], dilations[axis]));
    }
    return view(graph, x, shape, at);
}
