/* Follows an element back through the views, concatenations and maps that made its tensor. */
#include "graph/elements.h"

#include "graph/known_values.h"
#include "graph/shorthand.h"

enum {
    DEEPEST_STEP = 64 /* far more than arithmetic on shapes takes. It bounds the stack */
};

typedef struct tracer {
    pb_graph *graph;
    pb_map found; /* by tensor and point */
} tracer;

static pb_value trace(tracer *state, pb_value tensor, pb_tuple point, int32_t depth);

/* PB_NONE if the piece that holds the point depends on a symbol. */
static pb_value trace_piece(tracer *state, const pb_node *concat, pb_tuple point, int32_t depth) {
    pb_index_pool *pool = state->graph->indices;
    pb_index *along = &point.at[concat->axis];
    for (int32_t i = 0; i < concat->input_count && pb_index_proves_nonnegative(pool, *along); i++) {
        pb_index extent = extent_of(state->graph, concat->inputs[i], concat->axis);
        if (pb_index_proves_less(pool, *along, extent)) {
            return trace(state, concat->inputs[i], point, depth);
        }
        *along = pb_index_sub(pool, *along, extent);
    }
    return PB_NONE;
}

static pb_value trace_operands(tracer *state, const pb_node *map, pb_tuple point, int32_t depth) {
    pb_value operands[PB_MAX_OPERANDS];
    for (int32_t i = 0; i < map->input_count; i++) {
        operands[i] = trace(state, map->inputs[i], point, depth);
    }
    pb_node scalar = *map;
    scalar.inputs = operands;
    return pb_node_add(state->graph, &scalar);
}

/* PB_NONE where the element has to be taken from the whole tensor. */
static pb_value trace_node(tracer *state, const pb_node *node, pb_tuple point, int32_t depth) {
    pb_graph *graph = state->graph;
    if (node->kind == PB_NODE_VIEW && node->guard.count == 0) {
        pb_tuple own = coordinates(graph, node->shape);
        return trace(state, node->inputs[0],
                     pb_tuple_substitute(graph->indices, &node->subscripts, &own, &point), depth);
    }
    if (!pb_shape_is_static(graph->indices, &node->shape) ||
        pb_typical_size(graph, &node->shape) > PB_SMALL_TENSOR) {
        return PB_NONE;
    }
    return node->kind == PB_NODE_CONCAT ? trace_piece(state, node, point, depth)
           : node->kind == PB_NODE_MAP  ? trace_operands(state, node, point, depth)
                                        : PB_NONE;
}

static pb_value trace(tracer *state, pb_value tensor, pb_tuple point, int32_t depth) {
    pb_graph *graph = state->graph;
    const struct {
        pb_value tensor;
        pb_tuple point;
    } key = {tensor, point};
    pb_value element = (pb_value)pb_map_get(&state->found, &key, sizeof key, PB_NONE);
    if (element) {
        return element;
    }
    if (depth < DEEPEST_STEP) {
        element = trace_node(state, pb_node_at(graph, tensor), point, depth + 1);
    }
    element = element ? element : view(graph, tensor, (pb_tuple){0}, point);
    bool is_expression = pb_node_at(graph, element)->kind == PB_NODE_INDEX;
    pb_index size = is_expression ? PB_NO_INDEX : pb_size_read_from(graph, element, PB_NO_INDEX);
    element = size ? indexed(graph, (pb_tuple){0}, size) : element;
    pb_map_set(graph->arena, &state->found, &key, sizeof key, element);
    return element;
}

pb_value pb_element_of(pb_graph *graph, pb_value tensor, int64_t position) {
    pb_tuple shape = shape_of(graph, tensor);
    return trace(&(tracer){graph}, tensor,
                 pb_unflatten(graph->indices, fixed(graph, position), &shape), 0);
}
