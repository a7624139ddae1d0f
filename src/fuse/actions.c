/* Lists the plans' launches, between the steps of control flow and the late copies. */
#include "fuse/fuse.h"

#include "graph/loop.h"

typedef struct lister {
    pb_schedule *schedule;
    const pb_graph *graph;
    const pb_bindings *bindings;
    pb_group_vector order;
    const pb_plan *const *plans;
    int32_t next; /* in `order` */
    pb_action_vector actions;
} lister;

static int32_t add_block(lister *state, int32_t block);

/* The last two actions are a repeat and its body. */
static void try_recurrence(lister *state) {
    pb_action *repeat = &state->actions.items[state->actions.count - 2];
    pb_fused_repeat fused = pb_fuse_recurrence(state->schedule, repeat, repeat[1].plan);
    if (!fused.recurrence) {
        return;
    }
    repeat->value = fused.trips;
    if (pb_index_equals(state->graph->indices, fused.trips, 0)) {
        state->actions.count -= 2;
    }
    PB_PUSH(state->graph->arena, state->actions,
            {PB_STEP_LAUNCH, fused.recurrence->label, fused.recurrence});
}

/* Each side of a branch that sizes decide is repeated once or never. */
static void add_known_branch(lister *state, const pb_node *branch) {
    pb_index_pool *indices = state->graph->indices;
    pb_index holds = pb_known_condition(state->graph, branch);
    pb_index trips[] = {holds, pb_index_sub(indices, pb_index_constant(indices, 1), holds)};
    for (int32_t i = 0; i < PB_COUNT(trips); i++) {
        int32_t place = state->actions.count;
        PB_PUSH(state->graph->arena, state->actions,
                {PB_STEP_REPEAT, branch->origin, .value = trips[i]});
        int32_t length = add_block(state, branch->blocks[i]);
        state->actions.items[place].lengths[0] = length;
    }
}

static void add_group(lister *state, const pb_group *group) {
    const pb_graph *graph = state->graph;
    const pb_node *node = pb_node_at(graph, group->root);
    const pb_plan *plan = state->plans[group->number];
    const pb_placement *homes = state->bindings->homes;
    pb_storage scalar = homes[group->root].storage;
    pb_action action;
    if (plan) {
        action = (pb_action){PB_STEP_LAUNCH, plan->label, plan};
    } else if (node->kind == PB_NODE_CHECK && node->input_count == 0) {
        const char *message = pb_format(graph->arena, "%s: %s", node->origin, node->name);
        action = (pb_action){PB_STEP_CHECK, message, .value = node->expression};
    } else if (node->kind == PB_NODE_SIZE) {
        action = (pb_action){PB_STEP_READ, node->origin, .from = scalar, .symbol = node->expression,
                             .value = pb_index_upper_bound(graph->indices, node->expression)};
    } else if (node->kind == PB_NODE_IF && scalar == PB_NO_STORAGE) {
        add_known_branch(state, node);
        return;
    } else if (node->kind == PB_NODE_IF) {
        action = (pb_action){PB_STEP_BRANCH, node->origin, .from = scalar};
    } else if (node->kind == PB_NODE_LOOP && scalar == PB_NO_STORAGE) {
        action = (pb_action){PB_STEP_REPEAT, node->origin, .value = pb_counted_trips(graph, node),
                             .symbol = node->expression};
        pb_carries carries = pb_carries_of(node);
        for (int32_t i = 1; i < carries.count; i++) {
            PB_PUSH(graph->arena, action.carried, homes[carries.parameters[i]].storage);
        }
    } else if (node->kind == PB_NODE_LOOP) {
        pb_value goes_on = node->inputs[1 + pb_control_result_count(node)];
        action = (pb_action){PB_STEP_LOOP, node->origin, .from = homes[goes_on].storage,
                             .to = scalar, .symbol = node->expression};
    } else {
        return;
    }
    int32_t place = state->actions.count;
    PB_PUSH(graph->arena, state->actions, action);
    for (int32_t i = 0; i < PB_COUNT(node->blocks) && node->blocks[i] != 0; i++) {
        int32_t length = add_block(state, node->blocks[i]);
        state->actions.items[place].lengths[i] = length;
    }
    if (action.kind == PB_STEP_REPEAT && state->actions.count == place + 2 &&
        state->actions.items[place + 1].kind == PB_STEP_LAUNCH) {
        try_recurrence(state);
    }
}

/* Returns the number of actions, those of nested blocks included. The graph limits the nesting. */
static int32_t add_block(lister *state, int32_t block) {
    int32_t first = state->actions.count;
    while (state->next < state->order.count && state->order.items[state->next]->block == block) {
        add_group(state, state->order.items[state->next++]);
    }
    PB_EACH (copy, state->bindings->late_copies) {
        if (copy->block == block) {
            PB_PUSH(state->graph->arena, state->actions,
                    {PB_STEP_COPY, "update", .from = copy->from, .to = copy->to});
        }
    }
    return state->actions.count - first;
}

pb_action_vector pb_list_actions(pb_schedule *schedule, const pb_bindings *bindings,
                                 pb_group_vector order, const pb_plan *const *plans) {
    lister state = {schedule, schedule->graph, bindings, order, plans};
    add_block(&state, 0);
    return state.actions;
}
