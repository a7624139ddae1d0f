/* Reading and writing a region whose start is data. A start is moved so that the region fits. */
#include "graph/known_values.h"
#include "ops/call.h"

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

OP(dynamic_slice) {
    pb_value x = call->inputs[0];
    pb_value starts = pb_call_indices(call, 1, TUPLE(fixed(graph, rank_of(graph, x))));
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

OP(dynamic_update_slice) {
    pb_value x = call->inputs[0];
    pb_value update = pb_call_ranked(call, 1, LIKE(0), rank_of(graph, x), rank_of(graph, x));
    pb_value starts = pb_call_indices(call, 2, TUPLE(fixed(graph, rank_of(graph, x))));
    pb_tuple sizes = shape_of(graph, update);
    int32_t count = count_cut_axes(graph, x, sizes);
    return count == 0 ? update
                      : pb_node_scatter(graph, PB_COPY, x, update,
                                        region_indices(graph, x, starts, sizes, count), count);
}
