#include "fuse/points.h"

pb_tuple pb_source_point(const pb_graph *graph, const pb_node *view, const pb_tuple *point) {
    pb_tuple own = pb_shape_coordinates(graph->indices, &view->shape);
    return pb_tuple_substitute(graph->indices, &view->subscripts, &own, point);
}

pb_iteration_space pb_span_contraction(const pb_graph *graph, const pb_node *contraction) {
    pb_contraction counts = contraction->contraction;
    const pb_tuple *left = &pb_node_at(graph, contraction->inputs[0])->shape;
    pb_tuple extents[] = {
        pb_tuple_slice(&contraction->shape, 0, counts.batch),
        pb_tuple_slice(&contraction->shape, counts.batch, counts.rows),
        pb_tuple_slice(&contraction->shape, counts.batch + counts.rows, counts.columns),
        pb_tuple_slice(left, counts.batch + counts.rows, counts.sums),
    };
    pb_iteration_space space = {0};
    pb_axes *axes[] = {&space.batch, &space.rows, &space.columns, &space.inner};
    for (int32_t i = 0; i < PB_COUNT(axes); i++) {
        *axes[i] =
            pb_axes_make(graph->indices, PB_FIRST_PLAN_VARIABLE + i * PB_MAX_RANK, &extents[i]);
    }
    return space;
}

pb_iteration_space pb_span_fourier(const pb_graph *graph, pb_value fourier, const pb_layout *layout,
                                   pb_tuple *point) {
    const pb_node *node = pb_node_at(graph, fourier);
    uint32_t last = 1U << (node->shape.rank - 1);
    pb_tuple inputs =
        pb_tuple_slice(&pb_node_at(graph, node->inputs[0])->shape, node->shape.rank - 1, 1);
    return (pb_iteration_space){
        .rows = pb_span(graph, &node->shape, ~last, layout, point),
        .columns = pb_span(graph, &node->shape, last, layout, point),
        .inner = pb_axes_make(graph->indices, PB_FIRST_PLAN_VARIABLE + PB_MAX_RANK, &inputs)};
}

pb_tuple pb_join_point(pb_index_pool *indices, const pb_axes *batch, const pb_axes *middle,
                       const pb_axes *last) {
    pb_tuple point = pb_tuple_join(indices, &batch->variables, &middle->variables);
    return pb_tuple_join(indices, &point, &last->variables);
}

pb_axes pb_span(const pb_graph *graph, const pb_tuple *shape, uint32_t mask,
                const pb_layout *layout, pb_tuple *point) {
    int32_t order[PB_MAX_RANK];
    pb_layout_order(graph, shape, layout, order);
    pb_axes axes = {0};
    point->rank = shape->rank;
    for (int32_t i = 0; i < shape->rank; i++) {
        int32_t axis = order[i];
        if (mask >> axis & 1) {
            point->at[axis] =
                pb_index_variable(graph->indices, PB_FIRST_PLAN_VARIABLE + i, shape->at[axis]);
            pb_tuple_append(graph->indices, &axes.variables, point->at[axis]);
            pb_tuple_append(graph->indices, &axes.extents, shape->at[axis]);
        }
    }
    return axes;
}

pb_placement pb_place_row_major(const pb_graph *graph, pb_value value, pb_storage storage) {
    const pb_tuple *shape = &pb_node_at(graph, value)->shape;
    const pb_layout row_major = {0};
    return (pb_placement){value, storage, pb_layout_offset(graph, shape, &row_major)};
}

pb_index pb_placement_at(const pb_graph *graph, pb_placement placement, const pb_tuple *point) {
    pb_tuple own = pb_shape_coordinates(graph->indices, &pb_node_at(graph, placement.value)->shape);
    return pb_index_substitute(graph->indices, placement.offset, own.at, point->at, own.rank);
}
