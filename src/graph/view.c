/* Views. Every movement of data is a subscript for each axis of the source, so a view of a view is
 * a substitution, and the index simplifier cancels whatever the two undo of each other. */
#include "graph/shorthand.h"
#include "graph/type_check.h"

static int64_t complexity_of(const pb_index_pool *pool, const pb_node *node) {
    int64_t total = pb_tuple_complexity(pool, &node->subscripts);
    for (int32_t i = 0; i < node->guard.count; i++) {
        total += pb_index_at(pool, node->guard.conditions[i])->complexity;
    }
    return total;
}

/* `outer` is a view of the view `inner`. Gives the same elements as a view of inner's source. */
static pb_node compose(pb_index_pool *pool, const pb_node *outer, const pb_node *inner) {
    pb_tuple own = pb_shape_coordinates(pool, &inner->shape);
    pb_node composed = *outer;
    composed.inputs = inner->inputs;
    composed.subscripts = pb_tuple_substitute(pool, &inner->subscripts, &own, &outer->subscripts);
    composed.fill = outer->guard.count > 0 ? outer->fill : inner->fill;
    for (int32_t i = 0; i < inner->guard.count; i++) {
        composed.guard =
            pb_guard_require(pool, composed.guard,
                             pb_index_substitute(pool, inner->guard.conditions[i], own.at,
                                                 outer->subscripts.at, own.rank));
    }
    return composed;
}

static bool changes_nothing(const pb_graph *graph, const pb_node *node) {
    pb_tuple own = pb_shape_coordinates(graph->indices, &node->shape);
    return node->guard.count == 0 && pb_tuple_equal(&node->subscripts, &own) &&
           pb_tuple_equal(&node->shape, &pb_node_at(graph, node->inputs[0])->shape);
}

pb_value pb_node_guarded_view(pb_graph *graph, pb_value source, const pb_tuple *shape,
                              const pb_tuple *subscripts, pb_guard guard, pb_bits fill) {
    pb_index_pool *pool = graph->indices;
    pb_node node = {.kind = PB_NODE_VIEW,
                    .shape = *shape,
                    .input_count = 1,
                    .inputs = &source,
                    .block = graph->block,
                    .subscripts = *subscripts,
                    .fill = fill};
    for (int32_t i = 0; i < guard.count; i++) {
        node.guard = pb_guard_require(pool, node.guard, guard.conditions[i]);
    }
    pb_node_complete(graph, &node);
    if (changes_nothing(graph, &node)) {
        return source;
    }
    const pb_node *inner = pb_node_at(graph, source);
    if (pb_index_equals(pool, pb_shape_size(pool, &inner->shape), 0)) {
        return pb_node_splat(graph, node.type, shape, node.fill);
    }
    if (inner->kind == PB_NODE_VIEW &&
        (node.guard.count == 0 || inner->guard.count == 0 || node.fill == inner->fill)) {
        pb_node composed = compose(pool, &node, inner);
        if (complexity_of(pool, &composed) <= PB_MOST_COMPOSED_COMPLEXITY) {
            node = composed;
        } else {
            source = pb_node_map(graph, PB_COPY, source, PB_NONE, PB_NONE);
        }
    } else if (inner->kind == PB_NODE_VIEW &&
               pb_node_at(graph, inner->inputs[0])->kind == PB_NODE_VIEW) {
        /* Kernels compose what is left apart here, so such a chain must stay short. */
        source = pb_node_map(graph, PB_COPY, source, PB_NONE, PB_NONE);
    }
    if (pb_guard_never_holds(pool, node.guard)) {
        return pb_node_splat(graph, node.type, shape, node.fill);
    }
    return changes_nothing(graph, &node) ? node.inputs[0] : pb_node_add(graph, &node);
}

pb_value pb_node_rebuild(pb_graph *graph, const pb_node *node) {
    if (node->kind != PB_NODE_VIEW) {
        return pb_node_add(graph, node);
    }
    return pb_node_guarded_view(graph, node->inputs[0], &node->shape, &node->subscripts,
                                node->guard, node->fill);
}

pb_value pb_node_view(pb_graph *graph, pb_value source, const pb_tuple *shape,
                      const pb_tuple *subscripts) {
    return pb_node_guarded_view(graph, source, shape, subscripts, (pb_guard){0}, 0);
}

pb_value pb_node_splat(pb_graph *graph, pb_type type, const pb_tuple *shape, pb_bits bits) {
    const pb_tuple scalar = {0};
    pb_value element =
        pb_node_literal(graph, type, &scalar, pb_duplicate(graph->arena, &bits, 1, sizeof bits));
    return pb_node_view(graph, element, shape, &scalar);
}

bool pb_node_is_splat(const pb_graph *graph, pb_value value, pb_bits *bits) {
    const pb_node *node = pb_node_at(graph, value);
    if (node->kind == PB_NODE_VIEW && node->guard.count == 0) {
        node = pb_node_at(graph, node->inputs[0]);
    }
    bool is_splat = node->kind == PB_NODE_LITERAL;
    for (int32_t axis = 0; axis < node->shape.rank; axis++) {
        is_splat = is_splat && pb_index_equals(graph->indices, node->shape.at[axis], 1);
    }
    if (is_splat && bits) {
        *bits = pb_bits_load(node->type, node->data, 0);
    }
    return is_splat;
}

pb_value pb_under_views(const pb_graph *graph, pb_value value) {
    while (pb_node_at(graph, value)->kind == PB_NODE_VIEW) {
        value = pb_node_at(graph, value)->inputs[0];
    }
    return value;
}

uint32_t pb_varying_axes(const pb_graph *graph, pb_value value) {
    pb_index_pool *pool = graph->indices;
    const pb_node *node = pb_node_at(graph, value);
    if (node->kind == PB_NODE_INDEX) {
        return pb_axes_used(pool, &node->shape, &node->expression, 1);
    }
    pb_tuple subscripts =
        node->kind == PB_NODE_VIEW ? node->subscripts : pb_shape_coordinates(pool, &node->shape);
    return pb_axes_used(pool, &node->shape, subscripts.at, subscripts.rank) |
           pb_axes_used(pool, &node->shape, node->guard.conditions, node->guard.count);
}

pb_value pb_node_reshape(pb_graph *graph, pb_value source, const pb_tuple *shape) {
    pb_index_pool *pool = graph->indices;
    const pb_tuple *from = &pb_tensor_node(graph, source)->shape;
    pb_index size = pb_shape_size(pool, from);
    PB_REQUIRE(graph, pb_assume_equal(graph, size, pb_shape_size(pool, shape)),
               "%s has %s elements, so it cannot be reshaped to %s", pb_value_format(graph, source),
               pb_index_format(pool, size), pb_tuple_format(pool, shape));
    pb_tuple own = pb_shape_coordinates(pool, shape);
    pb_tuple subscripts =
        pb_tuple_equal(from, shape) ? own : pb_unflatten(pool, pb_flatten(pool, &own, shape), from);
    return pb_node_view(graph, source, shape, &subscripts);
}

pb_value pb_node_transpose(pb_graph *graph, pb_value source, const int32_t *order) {
    const pb_tuple *from = &pb_tensor_node(graph, source)->shape;
    pb_tuple shape = {.rank = from->rank};
    pb_tuple subscripts = {.rank = from->rank};
    for (int32_t axis = 0; axis < from->rank; axis++) {
        PB_REQUIRE(graph,
                   order[axis] >= 0 && order[axis] < from->rank && !subscripts.at[order[axis]],
                   "a transpose of %s must name each of its axes once, which %d does not do",
                   pb_value_format(graph, source), order[axis]);
        shape.at[axis] = from->at[order[axis]];
        subscripts.at[order[axis]] = pb_index_variable(graph->indices, axis, shape.at[axis]);
    }
    return pb_node_view(graph, source, &shape, &subscripts);
}

pb_value pb_place(pb_graph *graph, pb_value source, pb_tuple shape, uint32_t axes) {
    const pb_tuple *from = &pb_tensor_node(graph, source)->shape;
    pb_tuple sizes = pb_entries_at(graph, shape, axes);
    pb_tuple subscripts = pb_entries_at(graph, coordinates(graph, shape), axes);
    bool fits = sizes.rank == from->rank;
    for (int32_t axis = 0; fits && axis < sizes.rank; axis++) {
        if (is_fixed_at(graph, from->at[axis], 1)) {
            subscripts.at[axis] = fixed(graph, 0);
        } else {
            fits = pb_assume_equal(graph, from->at[axis], sizes.at[axis]);
        }
    }
    PB_REQUIRE(graph, fits, "%s cannot be broadcast to %s", pb_value_format(graph, source),
               pb_tuple_format(graph->indices, &shape));
    return view(graph, source, shape, subscripts);
}

pb_value pb_node_conform(pb_graph *graph, pb_value source, const pb_tuple *shape) {
    const pb_tuple *from = &pb_tensor_node(graph, source)->shape;
    bool fits = from->rank == shape->rank && !pb_tuple_equal(from, shape);
    for (int32_t axis = 0; fits && axis < shape->rank; axis++) {
        fits = pb_assume_equal(graph, from->at[axis], shape->at[axis]);
    }
    if (!fits) {
        return source;
    }
    pb_tuple own = pb_shape_coordinates(graph->indices, shape);
    return pb_node_view(graph, source, shape, &own);
}

pb_value pb_node_slice(pb_graph *graph, pb_value source, int32_t axis, pb_index start,
                       pb_index count) {
    pb_tuple shape = pb_tensor_node(graph, source)->shape;
    shape.at[axis] = count;
    pb_tuple subscripts = pb_shape_coordinates(graph->indices, &shape);
    subscripts.at[axis] = pb_index_add(graph->indices, subscripts.at[axis], start);
    return pb_node_view(graph, source, &shape, &subscripts);
}
