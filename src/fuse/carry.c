#include "fuse/carry.h"

bool pb_is_only_scattered_into(const pb_fusion_input *input, pb_value parameter) {
    const pb_graph *graph = input->graph;
    const pb_node *loop = input->loops[pb_node_at(graph, parameter)->block];
    pb_value next =
        pb_under_views(graph, pb_carries_of(loop).next[pb_carry_place(loop, parameter)]);
    while (pb_node_at(graph, next)->kind == PB_NODE_SCATTER) {
        next = pb_under_views(graph, pb_node_at(graph, next)->inputs[0]);
    }
    return next == parameter;
}

pb_placement pb_place_parameter(pb_schedule *schedule, const pb_fusion_input *input,
                                pb_value parameter) {
    const pb_graph *graph = input->graph;
    pb_index_pool *indices = input->indices;
    const pb_node *node = pb_node_at(graph, parameter);
    const pb_node *loop = input->loops[node->block];
    pb_index size = pb_shape_size(indices, &node->shape);
    if (pb_counted_trips(graph, loop) == PB_NO_INDEX) {
        return pb_place_row_major(graph, parameter,
                                  pb_storage_temporary(schedule, node->type, size));
    }
    /* The second half is as well aligned as the first, whatever the type. */
    pb_index half = pb_index_times(
        indices, pb_index_ceiling_div(indices, size, PB_DEVICE_ALIGNMENT), PB_DEVICE_ALIGNMENT);
    pb_storage halves =
        pb_storage_temporary(schedule, node->type, pb_index_times(indices, half, 2));
    pb_placement home = pb_place_row_major(graph, parameter, halves);
    pb_index parity = pb_index_mod(indices, loop->expression, pb_index_constant(indices, 2));
    home.offset = pb_index_add(indices, home.offset, pb_index_mul(indices, parity, half));
    return home;
}

pb_placement pb_place_in_iteration(const pb_fusion_input *input, const pb_node *loop,
                                   pb_placement parameter, pb_value value, pb_index counter) {
    /* The counter's range may have left its parity as the counter itself. */
    pb_index parity = pb_index_mod(input->indices, counter, pb_index_constant(input->indices, 2));
    pb_index offset =
        pb_index_substitute(input->indices, parameter.offset, &loop->expression, &parity, 1);
    return (pb_placement){value, parameter.storage, offset};
}

bool pb_condition_is_unread(const pb_fusion_input *input, pb_value loop) {
    const pb_node *node = pb_node_at(input->graph, loop);
    pb_carries carries = pb_carries_of(node);
    bool is_read =
        pb_counted_trips(input->graph, node) == PB_NO_INDEX ||
        input->use_counts[carries.parameters[0]] > (carries.next[0] == carries.parameters[0]);
    for (pb_value value = loop + 1; !is_read && value < input->value_count; value++) {
        const pb_node *result = pb_node_at(input->graph, value);
        is_read = input->live[value] && result->kind == PB_NODE_RESULT &&
                  result->inputs[0] == loop && result->position == 0;
    }
    return !is_read;
}

bool pb_stacks_row(const pb_fusion_input *input, pb_value scatter) {
    const pb_graph *graph = input->graph;
    const pb_node *node = pb_node_at(graph, scatter);
    pb_value stack = node->inputs[0];
    const pb_node *parameter = pb_node_at(graph, stack);
    if (node->op != PB_COPY || node->input_count != 3 || parameter->kind != PB_NODE_PARAMETER ||
        parameter->block != node->block || pb_node_at(graph, node->inputs[2])->shape.rank > 0 ||
        input->use_counts[stack] > 1 || input->use_counts[scatter] > 1) {
        return false;
    }
    const pb_node *loop = input->loops[node->block];
    pb_index row = pb_scalar_as_index(graph, node->inputs[2]);
    return pb_carries_of(loop).next[pb_carry_place(loop, stack)] == scatter && row != PB_NO_INDEX &&
           pb_index_proves_nonnegative(input->indices, row) &&
           pb_index_proves_less(input->indices, row, node->shape.at[0]);
}

bool pb_fills_stack(const pb_fusion_input *input, pb_value parameter) {
    const pb_graph *graph = input->graph;
    const pb_node *loop = input->loops[pb_node_at(graph, parameter)->block];
    pb_value next = pb_carries_of(loop).next[pb_carry_place(loop, parameter)];
    const pb_node *scatter = pb_node_at(graph, next);
    if (scatter->kind != PB_NODE_SCATTER || !pb_stacks_row(input, next)) {
        return false;
    }
    pb_index rows = scatter->shape.at[0];
    pb_index row = pb_scalar_as_index(graph, scatter->inputs[2]);
    pb_index from_end = pb_index_sub(input->indices, pb_index_plus(input->indices, rows, -1), row);
    return pb_counted_trips(graph, loop) == rows &&
           (row == loop->expression || from_end == loop->expression);
}

pb_placement pb_place_row(const pb_fusion_input *input, pb_value scatter, pb_placement stack) {
    const pb_node *node = pb_node_at(input->graph, scatter);
    pb_tuple row = {1, {pb_scalar_as_index(input->graph, node->inputs[2])}};
    pb_tuple own =
        pb_shape_coordinates(input->indices, &pb_node_at(input->graph, node->inputs[1])->shape);
    pb_tuple point = pb_tuple_join(input->indices, &row, &own);
    return (pb_placement){node->inputs[1], stack.storage,
                          pb_placement_at(input->graph, stack, &point)};
}
