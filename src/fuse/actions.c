/* Lists the plans' launches, between the steps of control flow and the late copies. */
#include "fuse/steps.h"

typedef struct lister {
    const pb_graph *graph;
    const pb_bindings *bindings;
    pb_group_vector order;
    const pb_plan *const *plans;
    int32_t next; /* in `order` */
    pb_action_vector actions;
} lister;

static int32_t add_block(lister *state, int32_t block);

static void add_action(lister *state, pb_action action) {
    PB_PUSH(state->graph->arena, state->actions, action);
}

/* Adds a branch or a loop, and then its blocks. */
static void add_control(lister *state, pb_action action, const pb_node *node, int32_t block_count) {
    int32_t place = state->actions.count;
    add_action(state, action);
    for (int32_t i = 0; i < block_count; i++) {
        int32_t length = add_block(state, node->blocks[i]);
        state->actions.items[place].lengths[i] = length;
    }
}

/* The most that a data symbol may be. */
static pb_index limit_of(pb_index_pool *indices, pb_index index) {
    const pb_symbol *symbol = &indices->symbols.items[pb_index_at(indices, index)->number];
    return symbol->bound != PB_NO_INDEX ? symbol->bound
                                        : pb_index_constant(indices, symbol->maximum);
}

static void add_group(lister *state, const pb_group *group) {
    const pb_node *node = pb_node_at(state->graph, group->root);
    const pb_plan *plan = state->plans[group->number];
    pb_storage scalar = state->bindings->homes[group->root].storage;
    if (plan) {
        add_action(state, (pb_action){PB_STEP_LAUNCH, plan->label, plan});
    } else if (node->kind == PB_NODE_CHECK && node->input_count == 0) {
        const char *message = pb_format(state->graph->arena, "%s: %s", node->origin, node->name);
        add_action(state, (pb_action){PB_STEP_CHECK, message, .value = node->expression});
    } else if (node->kind == PB_NODE_SIZE) {
        pb_index limit = limit_of(state->graph->indices, node->expression);
        add_action(state, (pb_action){PB_STEP_READ, node->origin, .from = scalar, .value = limit,
                                      .symbol = node->expression});
    } else if (node->kind == PB_NODE_IF) {
        add_control(state, (pb_action){PB_STEP_BRANCH, node->origin, .from = scalar}, node, 2);
    } else if (node->kind == PB_NODE_LOOP) {
        pb_value goes_on = node->inputs[1 + pb_control_result_count(node)];
        pb_action loop = {PB_STEP_LOOP, node->origin,
                          .from = state->bindings->homes[goes_on].storage, .to = scalar,
                          .symbol = node->expression};
        add_control(state, loop, node, 1);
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
            add_action(state,
                       (pb_action){PB_STEP_COPY, "update", .from = copy->from, .to = copy->to});
        }
    }
    return state->actions.count - first;
}

pb_action_vector pb_list_actions(const pb_graph *graph, const pb_bindings *bindings,
                                 pb_group_vector order, const pb_plan *const *plans) {
    lister state = {graph, bindings, order, plans};
    add_block(&state, 0);
    return state.actions;
}
