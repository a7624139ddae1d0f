#include "fuse/factor.h"

pb_iteration_space pb_span_factor(const pb_fusion_input *input, pb_value factor, pb_tuple *point) {
    const pb_graph *graph = input->graph;
    const pb_tuple *shape = &pb_node_at(graph, factor)->shape;
    const pb_layout *layout = &input->layout.layouts[factor];
    uint32_t rows = 1U << (shape->rank - 2);
    return (pb_iteration_space){.rows = pb_span(graph, shape, rows - 1, layout, point),
                                .inner = pb_span(graph, shape, rows, layout, point),
                                .columns = pb_span(graph, shape, 2 * rows, layout, point)};
}

void pb_plan_matrices(pb_lowering *lowering, pb_plan *plan) {
    const pb_graph *graph = lowering->input->graph;
    pb_value root = lowering->group->root;
    const pb_node *node = pb_node_at(graph, root);
    const pb_tuple *point = &lowering->stored->members[root].point;
    int32_t last = point->rank - 1;
    plan->kind = node->kind == PB_NODE_FACTOR ? PB_PLAN_FACTOR : PB_PLAN_SOLVE;
    plan->factorization = node->factorization;
    plan->accumulator = node->type;
    pb_tuple width = pb_tuple_slice(&pb_node_at(graph, node->inputs[0])->shape, last, 1);
    plan->depth = pb_axes_make(graph->indices, PB_FIRST_PLAN_VARIABLE + PB_MAX_RANK, &width);
    pb_tuple element = *point;
    element.at[last] = plan->depth.variables.at[0];
    for (int32_t i = 0; i < node->input_count; i++) {
        plan->operands[i].term = pb_lower(lowering, node->inputs[i], i == 0 ? &element : point);
    }
    pb_lower_as_given(lowering, root, 0);
}
