/* Chooses the order of each value's axes in memory, in one pass from inputs to outputs.
 *
 * A contraction writes its columns innermost, and everything else keeps the order of its leading
 * operand, as seen through views. A convolution's columns are its channels, so a convolutional
 * network comes out channels-last from end to end, with no rule that knows of channels. */
#include "layout/layout.h"

#include <math.h>

#include "base/integer.h"

static int64_t typical(const pb_graph *graph, pb_index index) {
    return pb_index_typical(graph->indices, index);
}

/* A symbolic axis that is typically 1 still has its place in the order. */
static int64_t room_for(const pb_graph *graph, pb_index extent) {
    bool may_be_longer = pb_index_at(graph->indices, extent)->high > 1;
    return pb_larger(typical(graph, extent), may_be_longer ? 2 : 1);
}

void pb_layout_order(const pb_graph *graph, const pb_tuple *shape, const pb_layout *layout,
                     int32_t order[PB_MAX_RANK]) {
    /* An axis whose stride says nothing stays where it is; the others are sorted around it. */
    int32_t movable[PB_MAX_RANK];
    int32_t count = 0;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        order[axis] = axis;
        if (layout->strides[axis] > 0 && room_for(graph, shape->at[axis]) > 1) {
            movable[count++] = axis;
        }
    }
    for (int32_t i = 1; i < count; i++) {
        for (int32_t k = i; k > 0; k--) {
            int32_t outer = order[movable[k - 1]];
            if (layout->strides[outer] < layout->strides[order[movable[k]]]) {
                order[movable[k - 1]] = order[movable[k]];
                order[movable[k]] = outer;
            }
        }
    }
}

pb_index pb_layout_offset(const pb_graph *graph, const pb_tuple *shape, const pb_layout *layout) {
    int32_t order[PB_MAX_RANK];
    pb_layout_order(graph, shape, layout, order);
    pb_tuple own = pb_shape_coordinates(graph->indices, shape);
    pb_tuple point = {shape->rank};
    pb_tuple extents = {shape->rank};
    for (int32_t i = 0; i < shape->rank; i++) {
        point.at[i] = own.at[order[i]];
        extents.at[i] = shape->at[order[i]];
    }
    return pb_flatten(graph->indices, &point, &extents);
}

/* The dense layout with the order that `wish` suggests. An empty wish gives row-major order. */
static pb_layout dense(const pb_graph *graph, const pb_tuple *shape, pb_layout wish) {
    int32_t order[PB_MAX_RANK] = {0};
    pb_layout_order(graph, shape, &wish, order);
    pb_layout layout = {0};
    double stride = 1;
    for (int32_t i = shape->rank - 1; i >= 0; i--) {
        layout.strides[order[i]] = stride;
        stride *= (double)room_for(graph, shape->at[order[i]]);
    }
    return layout;
}

bool pb_invert_view(const pb_graph *graph, const pb_node *view, pb_tuple *inverse) {
    return view->kind == PB_NODE_VIEW && view->guard.count == 0 &&
           pb_invert(graph->indices, &view->subscripts, &view->shape,
                     &pb_node_at(graph, view->inputs[0])->shape, inverse);
}

double pb_view_distance(const pb_graph *graph, const pb_layout *layouts, const pb_node *view,
                        int32_t axis, int64_t steps) {
    pb_index variable = pb_index_variable(graph->indices, axis, view->shape.at[axis]);
    pb_index end = pb_index_constant(graph->indices, steps);
    double distance = 0;
    for (int32_t i = 0; i < view->subscripts.rank; i++) {
        pb_index start = view->subscripts.at[i];
        pb_index moved = pb_index_substitute(graph->indices, start, &variable, &end, 1);
        distance += ((double)typical(graph, moved) - (double)typical(graph, start)) *
                    layouts[view->inputs[0]].strides[i];
    }
    return fabs(distance);
}

static pb_layout through_view(const pb_graph *graph, const pb_layout *layouts,
                              const pb_node *view) {
    pb_layout layout = {0};
    for (int32_t axis = 0; axis < view->shape.rank; axis++) {
        int64_t steps = room_for(graph, view->shape.at[axis]) - 1;
        if (steps > 0) {
            layout.strides[axis] =
                pb_view_distance(graph, layouts, view, axis, steps) / (double)steps;
        }
    }
    return layout;
}

/* The operand that moves the most memory; among equals, the one that was computed last. */
static pb_value leading_operand(const pb_graph *graph, const pb_layout *layouts,
                                const pb_node *node) {
    pb_value leader = PB_NONE;
    double most = -1;
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_value input = node->inputs[i];
        const pb_tuple *shape = &pb_node_at(graph, input)->shape;
        double elements = 1;
        for (int32_t axis = 0; axis < shape->rank; axis++) {
            elements *=
                layouts[input].strides[axis] > 0 ? (double)room_for(graph, shape->at[axis]) : 1;
        }
        if (elements > most ||
            (elements == most && pb_under_views(graph, input) > pb_under_views(graph, leader))) {
            leader = input;
            most = elements;
        }
    }
    return leader;
}

/* A contraction over a window has groups for its batch axes, and those belong with its columns. */
static pb_layout of_contraction(const pb_node *node) {
    pb_contraction axes = node->contraction;
    pb_layout wish = {0};
    for (int32_t axis = 0; axes.sums > 1 && axis < node->shape.rank; axis++) {
        int32_t place = axis < axes.batch               ? axis + axes.rows
                        : axis < axes.batch + axes.rows ? axis - axes.batch
                                                        : axis;
        wish.strides[axis] = PB_MAX_RANK - place;
    }
    return wish;
}

/* An axis that a view has merged from several is long on average. If it starts as a run, as heads
 * put side by side do, a map still reads it best innermost. */
static pb_layout of_map(const pb_graph *graph, const pb_layout *layouts, const pb_node *node) {
    pb_value leader = leading_operand(graph, layouts, node);
    const pb_node *view = pb_node_at(graph, leader);
    pb_layout wish = layouts[leader];
    for (int32_t axis = 0; view->kind == PB_NODE_VIEW && axis < view->shape.rank; axis++) {
        if (wish.strides[axis] > 1 && pb_view_distance(graph, layouts, view, axis, 1) == 1) {
            wish.strides[axis] = 1;
        }
    }
    return wish;
}

/* The index axes stand where the last indexed axis of the data stood. But one that only counts
 * along the data's innermost axis, as a channels-last image's channel does, stays innermost. */
static pb_layout of_gather(const pb_graph *graph, const pb_layout *layouts, const pb_node *node) {
    int32_t indexed = node->input_count - 1;
    int32_t index_rank = pb_node_at(graph, node->inputs[1])->shape.rank;
    const double *strides = layouts[node->inputs[0]].strides;
    pb_tuple own = pb_shape_coordinates(graph->indices, &node->shape);
    pb_layout wish = {0};
    for (int32_t axis = 0; axis < node->shape.rank; axis++) {
        wish.strides[axis] = strides[axis < index_rank ? indexed - 1 : axis - index_rank + indexed];
        for (int32_t k = 0; axis < index_rank && k < indexed; k++) {
            const pb_node *index = pb_node_at(graph, node->inputs[1 + k]);
            if (strides[k] == 1 && index->kind == PB_NODE_INDEX &&
                index->expression == own.at[axis]) {
                wish.strides[axis] = 1;
            }
        }
    }
    return wish;
}

static pb_layout wish_of(const pb_graph *graph, const pb_layout *layouts, const pb_node *node) {
    pb_layout wish = {0};
    switch (node->kind) {
    case PB_NODE_MAP:
        return node->op == PB_COPY ? wish : of_map(graph, layouts, node);
    case PB_NODE_CONCAT:
    case PB_NODE_SCAN:
    case PB_NODE_FOURIER:
        return layouts[leading_operand(graph, layouts, node)];
    case PB_NODE_SOLVE:
        return layouts[node->inputs[1]];
    case PB_NODE_SCATTER:
        return layouts[node->inputs[0]];
    case PB_NODE_CONTRACT:
        return of_contraction(node);
    case PB_NODE_REDUCE:
        for (int32_t axis = 0, kept = 0; kept < node->shape.rank; axis++) {
            if (!(node->axes >> axis & 1)) {
                wish.strides[kept++] = layouts[node->inputs[0]].strides[axis];
            }
        }
        return wish;
    case PB_NODE_GATHER:
        return of_gather(graph, layouts, node);
    default:
        return wish;
    }
}

pb_layout *pb_choose_layouts(const pb_graph *graph) {
    pb_layout *layouts = PB_NEW(graph->arena, pb_layout, graph->nodes.count);
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        if (node->kind == PB_NODE_VIEW) {
            layouts[value] = through_view(graph, layouts, node);
        } else if (node->kind != PB_NODE_INDEX) {
            layouts[value] = dense(graph, &node->shape, wish_of(graph, layouts, node));
        }
    }
    return layouts;
}
