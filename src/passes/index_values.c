#include "passes/index_values.h"

#include "base/integer.h"
#include "graph/shorthand.h"
#include "graph/symbolic.h"

/* first + step_0*i0 + step_1*i1 + ..., if that gives every element. */
static pb_index affine_expression(pb_graph *graph, const pb_node *literal) {
    pb_index_pool *pool = graph->indices;
    pb_tuple own = coordinates(graph, literal->shape);
    int64_t count = pb_index_typical(pool, volume(graph, literal->shape));
    int64_t first = 0;
    int64_t steps[PB_MAX_RANK] = {0};
    for (int64_t position = 0; position < count; position++) {
        int64_t element =
            pb_bits_to_integer(literal->type, pb_bits_load(literal->type, literal->data, position));
        if (element < INT32_MIN || element > INT32_MAX) {
            return PB_NO_INDEX;
        }
        first = position == 0 ? element : first;
        int64_t expected = first;
        for (int64_t axis = own.rank - 1, stride = 1, rest = position; axis >= 0; axis--) {
            int64_t extent = pb_larger(1, pb_index_typical(pool, literal->shape.at[axis]));
            steps[axis] = position == stride ? element - first : steps[axis];
            expected += steps[axis] * (rest % extent);
            rest /= extent;
            stride *= extent;
        }
        if (element != expected) {
            return PB_NO_INDEX;
        }
    }
    pb_index expression = fixed(graph, first);
    for (int32_t axis = 0; axis < own.rank; axis++) {
        expression =
            pb_index_add(pool, expression, pb_index_times(pool, own.at[axis], steps[axis]));
    }
    return expression;
}

pb_index pb_as_expression(pb_graph *graph, pb_value value) {
    const pb_node *view = pb_node_at(graph, value);
    bool is_view = view->kind == PB_NODE_VIEW && view->guard.count == 0;
    value = is_view ? view->inputs[0] : value;
    const pb_node *node = pb_node_at(graph, value);
    node = pb_node_is_map(node, PB_CAST) ? pb_node_at(graph, node->inputs[0]) : node;
    if (!pb_type_is(view->type, PB_INTEGER) || !pb_type_is(node->type, PB_INTEGER)) {
        return PB_NO_INDEX;
    }
    pb_index expression = node->kind == PB_NODE_INDEX     ? node->expression
                          : node->kind == PB_NODE_LITERAL ? affine_expression(graph, node)
                                                          : PB_NO_INDEX;
    if (expression && is_view) {
        pb_tuple own = coordinates(graph, node->shape);
        expression =
            pb_index_substitute(graph->indices, expression, own.at, view->subscripts.at, own.rank);
    }
    bool fits = expression &&
                pb_scalar_symbolic(graph->indices, PB_CAST, node->type, &expression) &&
                pb_scalar_symbolic(graph->indices, PB_CAST, view->type, &expression);
    return fits ? expression : PB_NO_INDEX;
}

uint32_t pb_repeated_axes(pb_graph *graph, pb_value value) {
    pb_index_pool *pool = graph->indices;
    const pb_node *node = pb_node_at(graph, value);
    uint32_t repeated = ~pb_varying_axes(graph, value);
    uint32_t may_be_empty = 0;
    for (int32_t axis = 0; axis < node->shape.rank; axis++) {
        may_be_empty |= (uint32_t)(pb_index_at(pool, node->shape.at[axis])->low < 1) << axis;
    }
    for (int32_t axis = 0; (repeated & may_be_empty) && axis < node->subscripts.rank; axis++) {
        pb_index extent = pb_node_at(graph, node->inputs[0])->shape.at[axis];
        if (pb_index_at(pool, extent)->has_symbols &&
            !pb_proves_within(pool, node->subscripts.at[axis], extent)) {
            return repeated & ~may_be_empty;
        }
    }
    return repeated;
}

pb_index pb_as_subscript(pb_graph *graph, pb_value indices, pb_index extent) {
    pb_index_pool *pool = graph->indices;
    pb_index at = pb_as_expression(graph, indices);
    if (at && pb_index_at(pool, at)->high < 0) {
        at = pb_index_add(pool, at, extent);
    }
    return at && pb_proves_within(pool, at, extent) ? at : PB_NO_INDEX;
}
