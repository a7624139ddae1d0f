#include "fuse/sort.h"

#include "graph/suppression.h"

bool pb_is_same_sort(const pb_node *other, const pb_node *sort) {
    return other->kind == PB_NODE_SORT && other->block == sort->block &&
           other->inputs[0] == sort->inputs[0] && other->axis == sort->axis &&
           other->descending == sort->descending && other->expression == sort->expression &&
           pb_tuple_equal(&other->shape, &sort->shape);
}

pb_tuple pb_span_sort(const pb_fusion_input *input, pb_group *group) {
    const pb_node *sort = pb_node_at(input->graph, group->root);
    const pb_tuple *shape = &pb_node_at(input->graph, sort->inputs[0])->shape;
    const pb_layout *layout = &input->layout.layouts[sort->inputs[0]];
    uint32_t axis = 1U << sort->axis;
    group->space.rows = pb_span(input->graph, shape, ~axis, layout, &group->input_point);
    group->space.inner = pb_span(input->graph, shape, axis, layout, &group->input_point);

    pb_tuple window = pb_tuple_slice(&sort->shape, sort->axis, 1);
    group->space.columns =
        pb_axes_make(input->indices, PB_FIRST_PLAN_VARIABLE + PB_MAX_RANK, &window);
    pb_tuple point = group->input_point;
    point.at[sort->axis] = group->space.columns.variables.at[0];
    return point;
}

void pb_plan_sort(pb_lowering *lowering, pb_plan *plan) {
    const pb_group *group = lowering->group;
    const pb_node *sort = pb_node_at(lowering->input->graph, group->root);
    pb_term_pool *terms = &lowering->schedule->terms;
    plan->kind = PB_PLAN_SORT;
    plan->descending = sort->descending;
    plan->first_rank = sort->expression;
    plan->rank_count = sort->shape.at[sort->axis];

    /* Passing through its own type shows a back end that a key has only 16 bits. */
    pb_type type = pb_node_at(lowering->input->graph, sort->inputs[0])->type;
    pb_term key =
        pb_term_cast(terms, pb_lower(lowering, sort->inputs[0], &group->input_point), type);
    plan->operands[0].term = pb_term_cast(terms, key, pb_type_widened(type));
    for (int32_t i = 0; i < PB_COUNT(group->sorted); i++) {
        if (group->sorted[i] != PB_NONE) {
            pb_lower_as_given(lowering, group->sorted[i], i);
        }
    }
}

void pb_plan_suppression(pb_lowering *lowering, pb_plan *plan) {
    pb_index_pool *indices = lowering->input->indices;
    pb_value root = lowering->group->root;
    const pb_value *inputs = pb_node_at(lowering->input->graph, root)->inputs;
    const pb_tuple *point = &lowering->stored->members[root].point;
    plan->kind = PB_PLAN_SUPPRESS;
    plan->depth = pb_axes_make(indices, PB_FIRST_PLAN_VARIABLE + PB_MAX_RANK,
                               &(pb_tuple){1, {pb_index_constant(indices, PB_BOX_EDGES)}});
    pb_tuple edge = pb_tuple_join(indices, point, &plan->depth.variables);
    for (int32_t i = 0; i < PB_COUNT(plan->operands); i++) {
        plan->operands[i].term = pb_lower(lowering, inputs[i], i == 0 ? &edge : point);
    }
    pb_lower_as_given(lowering, root, 0);
}
