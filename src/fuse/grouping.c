/* Forms the groups around contractions and reductions, in one pass from inputs to outputs.
 *
 * Each member of a group has a point: its coordinates, in terms of the group's axes. A consumer may
 * join when there is a point at which it reads each member exactly where the kernel has just
 * computed it. That point is found by inverting the view between them, so a reshape or a transpose
 * stops nothing. */
#include "fuse/fusion.h"

#include "base/text.h"

pb_group *pb_group_new(pb_fusion *fusion, pb_group_kind kind, pb_value root) {
    pb_group *group = PB_NEW(fusion->arena, pb_group, 1);
    *group = (pb_group){kind, root, pb_node_at(fusion->graph, root)->block, fusion->groups.count,
                        .member_count = 1};
    PB_PUSH(fusion->arena, fusion->groups, group);
    return group;
}

/* Within a position, the graph's order holds. */
int pb_group_compare(const pb_group *a, const pb_group *b) {
    const int32_t keys[][2] = {
        {a->block, b->block}, {a->position, b->position}, {a->shares_position, b->shares_position},
        {a->root, b->root},   {a->kind, b->kind},         {a->number, b->number},
    };
    for (int32_t i = 0; i < PB_COUNT(keys); i++) {
        if (keys[i][0] != keys[i][1]) {
            return keys[i][0] < keys[i][1] ? -1 : 1;
        }
    }
    return 0;
}

pb_axes pb_span(pb_fusion *fusion, int32_t first_number, const pb_tuple *shape, uint32_t mask,
                const pb_layout *layout, pb_tuple *point) {
    int32_t order[PB_MAX_RANK];
    pb_layout_order(fusion->graph, shape, layout, order);
    pb_axes axes = {0};
    point->rank = shape->rank;
    for (int32_t i = 0; i < shape->rank; i++) {
        int32_t axis = order[i];
        if (mask >> axis & 1) {
            point->at[axis] = pb_index_variable(fusion->indices, first_number + i, shape->at[axis]);
            pb_tuple_append(fusion->indices, &axes.variables, point->at[axis]);
            pb_tuple_append(fusion->indices, &axes.extents, shape->at[axis]);
        }
    }
    return axes;
}

pb_tuple pb_source_point(const pb_fusion *fusion, const pb_node *view, const pb_tuple *point) {
    pb_tuple own = pb_shape_coordinates(fusion->indices, &view->shape);
    return pb_tuple_substitute(fusion->indices, &view->subscripts, &own, point);
}

pb_tuple pb_reduced_point(const pb_node *reduction, const pb_tuple *result, const pb_tuple *inner) {
    pb_tuple point = {result->rank + inner->rank};
    for (int32_t axis = 0, kept = 0, reduced = 0; axis < point.rank; axis++) {
        point.at[axis] = reduction->axes >> axis & 1 ? inner->at[reduced++] : result->at[kept++];
    }
    return point;
}

void pb_group_span_contraction(pb_fusion *fusion, pb_group *group) {
    const pb_node *node = pb_node_at(fusion->graph, group->root);
    pb_contraction counts = node->contraction;
    const pb_tuple *left = &pb_node_at(fusion->graph, node->inputs[0])->shape;
    pb_tuple extents[] = {
        pb_tuple_slice(&node->shape, 0, counts.batch),
        pb_tuple_slice(&node->shape, counts.batch, counts.rows),
        pb_tuple_slice(&node->shape, counts.batch + counts.rows, counts.columns),
        pb_tuple_slice(left, counts.batch + counts.rows, counts.sums),
    };
    pb_plan *plan = &group->plan;
    pb_axes *axes[] = {&plan->batch, &plan->rows, &plan->columns, &plan->inner};
    for (int32_t i = 0; i < PB_COUNT(axes); i++) {
        *axes[i] =
            pb_axes_make(fusion->indices, PB_FIRST_PLAN_VARIABLE + i * PB_MAX_RANK, &extents[i]);
    }
    pb_tuple outer = pb_tuple_join(fusion->indices, &plan->batch.variables, &plan->rows.variables);
    fusion->facts[group->root].point =
        pb_tuple_join(fusion->indices, &outer, &plan->columns.variables);
}

/* ---- Joining ---- */

/* The member of `group` that `input` is, or is an unguarded view of; else PB_NONE. */
static pb_value member_behind(const pb_fusion *fusion, const pb_group *group, pb_value input) {
    const pb_node *node = pb_node_at(fusion->graph, input);
    pb_value source =
        node->kind == PB_NODE_VIEW && node->guard.count == 0 ? node->inputs[0] : input;
    return fusion->facts[source].group == group ? source : PB_NONE;
}

/* The one point at which `input` has the element that the kernel computes of `member`. */
static bool follow(pb_fusion *fusion, pb_value member, pb_value input, pb_tuple *point) {
    const pb_node *view = pb_node_at(fusion->graph, input);
    const pb_tuple *shape = &pb_node_at(fusion->graph, member)->shape;
    *point = fusion->facts[member].point;
    if (input == member) {
        return true;
    }
    pb_tuple inverse;
    if (!pb_invert(fusion->indices, &view->subscripts, &view->shape, shape, &inverse)) {
        return false;
    }
    pb_tuple own = pb_shape_coordinates(fusion->indices, shape);
    *point = pb_tuple_substitute(fusion->indices, &inverse, &own, &fusion->facts[member].point);
    return pb_tuple_complexity(fusion->indices, point) <= PB_MOST_COMPOSED_COMPLEXITY;
}

/* Whether each input comes from earlier groups, or is a member read at the member's own point. */
static bool reads_in_step(pb_fusion *fusion, const pb_group *group, const pb_node *node,
                          const pb_tuple *point) {
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_value input = node->inputs[i];
        if (fusion->facts[input].position < group->position) {
            continue;
        }
        pb_value member = member_behind(fusion, group, input);
        if (member == PB_NONE) {
            return false;
        }
        pb_tuple read = member == input
                            ? *point
                            : pb_source_point(fusion, pb_node_at(fusion->graph, input), point);
        if (!pb_tuple_equal(&read, &fusion->facts[member].point)) {
            return false;
        }
    }
    return true;
}

static void admit(pb_fusion *fusion, pb_group *group, pb_value value, const pb_tuple *point,
                  bool per_element) {
    pb_value_facts *facts = &fusion->facts[value];
    facts->group = group;
    facts->position = group->position;
    facts->point = *point;
    facts->per_element = per_element;
    group->member_count++;
}

static bool has_room(const pb_group *group, const pb_node *node) {
    return group && group->kind != PB_GROUP_ALONE && group->block == node->block &&
           group->member_count < PB_MOST_EPILOGUE_NODES;
}

/* The value that a reduction group's first reduction combines. */
static pb_value reduced_input(const pb_fusion *fusion, const pb_group *group) {
    return pb_node_at(fusion->graph, group->root)->inputs[0];
}

static void join_map(pb_fusion *fusion, pb_group *group, pb_value value) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_value member = member_behind(fusion, group, node->inputs[i]);
        pb_tuple point;
        if (member != PB_NONE && follow(fusion, member, node->inputs[i], &point) &&
            reads_in_step(fusion, group, node, &point)) {
            admit(fusion, group, value, &point, fusion->facts[member].per_element);
            return;
        }
    }
    /* A reduction's result, broadcast back over what was reduced. */
    if (group->kind == PB_GROUP_REDUCE &&
        pb_tuple_equal(&node->shape,
                       &pb_node_at(fusion->graph, reduced_input(fusion, group))->shape) &&
        reads_in_step(fusion, group, node, &group->input_point)) {
        admit(fusion, group, value, &group->input_point, true);
    }
}

static pb_tuple without_axes(const pb_tuple *point, uint32_t axes) {
    pb_tuple kept = {0};
    for (int32_t axis = 0; axis < point->rank; axis++) {
        if (!(axes >> axis & 1)) {
            kept.at[kept.rank++] = point->at[axis];
        }
    }
    return kept;
}

static void admit_reduction(pb_fusion *fusion, pb_group *group, pb_value value) {
    pb_tuple point = without_axes(&group->input_point, pb_node_at(fusion->graph, value)->axes);
    admit(fusion, group, value, &point, false);
    PB_PUSH(fusion->arena, group->reductions, value);
}

/* A reduction joins one over the same axes of the same shape, whether it depends on that one (a
 * variance) or only runs beside it (a mean of squares). */
static bool join_reduction(pb_fusion *fusion, pb_group *group, pb_value value) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    if (!has_room(group, node) || group->kind != PB_GROUP_REDUCE) {
        return false;
    }
    pb_value first_input = reduced_input(fusion, group);
    bool is_alike = node->axes == pb_node_at(fusion->graph, group->root)->axes &&
                    pb_tuple_equal(&pb_node_at(fusion->graph, node->inputs[0])->shape,
                                   &pb_node_at(fusion->graph, first_input)->shape);
    if (!is_alike || !reads_in_step(fusion, group, node, &group->input_point)) {
        return false;
    }
    admit_reduction(fusion, group, value);
    return true;
}

/* ---- The pass ---- */

typedef struct grouper {
    pb_fusion *fusion;
    PB_VECTOR(pb_group *) by_position; /* position 0 is the start, and has none */
    int32_t floor;
    pb_map custom_positions; /* by the call, its block and its inputs */
} grouper;

static pb_group *start(grouper *state, pb_group_kind kind, pb_value root) {
    pb_value_facts *facts = &state->fusion->facts[root];
    pb_group *group = facts->group ? facts->group : pb_group_new(state->fusion, kind, root);
    group->position = state->by_position.count;
    PB_PUSH(state->fusion->arena, state->by_position, group);
    facts->group = group;
    facts->position = group->position;
    return group;
}

static void start_reduction(grouper *state, pb_value value) {
    pb_fusion *fusion = state->fusion;
    const pb_node *node = pb_node_at(fusion->graph, value);
    const pb_tuple *shape = &pb_node_at(fusion->graph, node->inputs[0])->shape;
    const pb_layout *layout = &fusion->layouts[node->inputs[0]];
    pb_group *group = start(state, PB_GROUP_REDUCE, value);
    pb_tuple *point = &group->input_point;
    group->plan.rows = pb_span(fusion, PB_FIRST_PLAN_VARIABLE, shape, ~node->axes, layout, point);
    group->plan.inner = pb_span(fusion, PB_FIRST_PLAN_VARIABLE, shape, node->axes, layout, point);
    admit_reduction(fusion, group, value);
}

static bool uses_data_symbol(const pb_fusion *fusion, pb_index index) {
    pb_index_vector symbols = {0};
    pb_index_collect(fusion->indices, index, PB_INDEX_SYMBOL, &symbols);
    bool found = false;
    PB_EACH (symbol, symbols) {
        int32_t number = pb_index_at(fusion->indices, *symbol)->number;
        found |= fusion->indices->symbols.items[number].kind == PB_SYMBOL_DATA;
    }
    return found;
}

/* The results of one call share a launch. */
static void join_custom(grouper *state, pb_value value) {
    pb_fusion *fusion = state->fusion;
    const pb_node *node = pb_node_at(fusion->graph, value);
    pb_text key = {.arena = fusion->arena};
    pb_print(&key, "%p %d", node->data, node->block);
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_print(&key, " %d", node->inputs[i]);
    }
    int32_t position = (int32_t)pb_map_get(&state->custom_positions, key.data, key.size, 0);
    if (position == 0) {
        position = start(state, PB_GROUP_ALONE, value)->position;
        pb_map_set(fusion->arena, &state->custom_positions, key.data, key.size, position);
    }
    fusion->facts[value].group = state->by_position.items[position];
    fusion->facts[value].position = position;
}

static void visit(grouper *state, pb_value value) {
    pb_fusion *fusion = state->fusion;
    const pb_node *node = pb_node_at(fusion->graph, value);
    pb_value_facts *facts = &fusion->facts[value];
    pb_group *latest = state->by_position.items[facts->position];
    switch (node->kind) {
    case PB_NODE_MAP:
        if (has_room(latest, node)) {
            join_map(fusion, latest, value);
        }
        break;
    case PB_NODE_REDUCE:
        if (!join_reduction(fusion, state->by_position.items[state->by_position.count - 1],
                            value)) {
            start_reduction(state, value);
        }
        break;
    case PB_NODE_CONTRACT:
        pb_group_span_contraction(fusion, start(state, PB_GROUP_CONTRACT, value));
        break;
    case PB_NODE_CHECK:
    case PB_NODE_SIZE:
        if (node->expression == PB_NO_INDEX) { /* a check of data is a kernel */
            start(state, PB_GROUP_ALONE, value);
        } else if (uses_data_symbol(fusion, node->expression)) {
            state->floor = start(state, PB_GROUP_ALONE, value)->position;
        } else { /* a check that is decided when its block starts */
            pb_group_new(fusion, PB_GROUP_ALONE, value)->position = -1;
        }
        break;
    case PB_NODE_CUSTOM:
        join_custom(state, value);
        break;
    case PB_NODE_SCAN:
    case PB_NODE_SORT:
    case PB_NODE_SCATTER:
    case PB_NODE_IF:
    case PB_NODE_LOOP:
        start(state, PB_GROUP_ALONE, value);
        break;
    default:
        break;
    }
}

void pb_form_groups(pb_fusion *fusion) {
    grouper state = {fusion};
    PB_PUSH(fusion->arena, state.by_position, NULL);
    for (pb_value value = 1; value < fusion->graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(fusion->graph, value);
        pb_value_facts *facts = &fusion->facts[value];
        bool is_inside_attention = facts->group && facts->group->root != value;
        facts->floor = state.floor;
        facts->position = state.floor;
        if (!fusion->live[value] || fusion->compute_times[value] != PB_RUN_TIME ||
            is_inside_attention) {
            continue;
        }
        for (int32_t i = 0; i < node->input_count; i++) {
            int32_t position = fusion->facts[node->inputs[i]].position;
            facts->position = position > facts->position ? position : facts->position;
        }
        visit(&state, value);
    }
}
