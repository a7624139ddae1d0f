/* Gives their storages to the values that have no choice: inputs, variables, what control flow
 * carries, and the results of kernels that work in place. It also asks for outputs, assignments and
 * the results of blocks to be written where they belong. */
#include "fuse/fuse.h"

#include "fuse/carry.h"
#include "graph/custom.h"

typedef struct binder {
    pb_schedule *schedule;
    const pb_fusion_input *input;
    const pb_graph *graph;
    const pb_grouping *grouping;
    pb_storage *outputs;
    pb_placement *goals; /* by scatter, parameter or result: where it belongs in an output, if so */
    pb_bindings result;
} binder;

static void demand_at(binder *state, pb_placement placement, int32_t block, bool is_next_value) {
    int32_t earliest = state->grouping->of[placement.value].size_position;
    PB_PUSH(state->input->arena, state->result.demands,
            {placement, block, earliest, is_next_value});
}

static pb_storage demand(binder *state, pb_value value, pb_storage storage, int32_t block) {
    demand_at(state, pb_place_row_major(state->graph, value, storage), block, false);
    return storage;
}

/* A storage with room for the value. */
static pb_storage storage_for(binder *state, pb_value value, pb_region region, int32_t number) {
    const pb_node *node = pb_node_at(state->graph, value);
    pb_index size = pb_shape_size(state->input->indices, &node->shape);
    return pb_storage_add(state->schedule, (pb_storage_info){region, number, node->type, size});
}

static pb_storage temporary_for(binder *state, pb_value value) {
    return storage_for(state, value, PB_REGION_WORKSPACE, 0);
}

static pb_storage settle(binder *state, pb_value value, pb_storage storage) {
    state->result.homes[value] = pb_place_row_major(state->graph, value, storage);
    return storage;
}

/* Where a value already lies, if it is stored or only rearranges what is. */
static pb_placement find_in_place(const binder *state, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    if (node->kind != PB_NODE_VIEW) {
        return state->result.homes[value];
    }
    pb_placement source = find_in_place(state, node->inputs[0]);
    pb_tuple inverse;
    if (source.storage == PB_NO_STORAGE || !pb_invert_view(state->graph, node, &inverse)) {
        return (pb_placement){0};
    }
    return (pb_placement){value, source.storage,
                          pb_placement_at(state->graph, source, &node->subscripts)};
}

/* The storage in which a value already lies row-major, if any. */
static pb_storage find_row_major(const binder *state, pb_value value) {
    pb_placement present = find_in_place(state, value);
    bool is_row_major =
        present.storage != PB_NO_STORAGE &&
        present.offset == pb_place_row_major(state->graph, value, present.storage).offset;
    return is_row_major ? present.storage : PB_NO_STORAGE;
}

/* Has `value` replace the contents of `storage` once all else in the block has read them. */
static void update(binder *state, pb_storage storage, pb_value value, int32_t block) {
    if (find_row_major(state, value) != storage) {
        pb_storage next = temporary_for(state, value);
        demand_at(state, pb_place_row_major(state->graph, value, next), block, true);
        PB_PUSH(state->input->arena, state->result.late_copies, {block, next, storage});
    }
}

/* Whether the run may change the storage that a value lies in. */
static bool is_changeable(const binder *state, pb_value value) {
    const pb_graph_entry_point *entry = state->input->entry;
    pb_node_kind kind = pb_node_at(state->graph, value)->kind;
    bool found = kind != PB_NODE_INPUT && kind != PB_NODE_VARIABLE;
    PB_EACH (assignment, entry->assignments) {
        found |= assignment->variable == value;
    }
    PB_EACH (output, entry->outputs) {
        found |= output->updated == value;
    }
    return found;
}

/* Lets `user` change its operand where that lies, and gives the place; or else no storage. */
static pb_placement take_over(binder *state, pb_value user, pb_value operand) {
    pb_overwrites *overwrites = &state->result.overwrites;
    pb_value source = pb_under_views(state->graph, operand);
    pb_placement home = find_in_place(state, operand);
    if (home.storage == PB_NO_STORAGE || overwrites->overwriters[source] != user ||
        !is_changeable(state, source)) {
        return (pb_placement){0};
    }
    overwrites->deadlines[source] = state->grouping->of[user].position;
    return home;
}

/* If the goal is for the result of a branch, gives it to that, and if of a loop to its parameter.
 * They can lie only row-major. */
static void aim_control_at(binder *state, pb_placement goal) {
    const pb_node *node = pb_node_at(state->graph, goal.value);
    if (node->kind != PB_NODE_RESULT ||
        goal.offset != pb_place_row_major(state->graph, goal.value, goal.storage).offset) {
        return;
    }
    const pb_node *control = pb_node_at(state->graph, node->inputs[0]);
    bool is_loop = control->kind == PB_NODE_LOOP;
    state->goals[is_loop ? pb_carries_of(control).parameters[node->position] : goal.value] = goal;
}

/* Has the scatters that lead to an output work in its storage, unless they take over another. */
static void aim_at_output(binder *state, pb_placement goal) {
    const pb_membership *members = state->grouping->of;
    int32_t size_position = members[goal.value].size_position; /* the offset may use that size */
    while (members[goal.value].size_position == size_position) {
        const pb_node *node = pb_node_at(state->graph, goal.value);
        pb_tuple inverse;
        if (pb_invert_view(state->graph, node, &inverse)) {
            goal.offset = pb_placement_at(state->graph, goal, &inverse);
        } else if (node->kind == PB_NODE_SCATTER) {
            state->goals[goal.value] = goal;
            pb_value source = pb_under_views(state->graph, node->inputs[0]);
            if (state->result.overwrites.overwriters[source] != goal.value) {
                return;
            }
        } else {
            aim_control_at(state, goal);
            return;
        }
        goal.value = node->inputs[0];
    }
}

static void bind_scatter(binder *state, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    pb_placement home = take_over(state, value, node->inputs[0]);
    if (pb_stacks_row(state->input, value)) {
        home = find_in_place(state, node->inputs[0]);
        demand_at(state, pb_place_row(state->input, value, home), node->block, true);
    } else if (home.storage == PB_NO_STORAGE) {
        home = state->goals[value].storage != PB_NO_STORAGE
                   ? state->goals[value]
                   : (pb_placement){value, temporary_for(state, value),
                                    pb_offset_in_layout(state->input, value)};
        home.value = node->inputs[0];
        demand_at(state, home, node->block, false);
    }
    state->result.homes[value] = (pb_placement){value, home.storage, home.offset};
}

/* The scalar that the runtime reads for an if, a loop or a size. */
static void bind_control_scalar(binder *state, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    state->result.homes[value].storage =
        demand(state, node->inputs[0], temporary_for(state, node->inputs[0]), node->block);
}

/* What a loop only scatters into stays where its initial value lies, or else in its output. */
static void bind_parameter(binder *state, pb_value value) {
    const pb_node *loop = state->input->loops[pb_node_at(state->graph, value)->block];
    pb_value initial = pb_carries_of(loop).initial[pb_carry_place(loop, value)];
    pb_value last = state->result.overwrites.overwriters[pb_under_views(state->graph, initial)];
    if (!pb_is_only_scattered_into(state->input, value)) {
        state->result.homes[value] = pb_place_parameter(state->schedule, state->input, value);
        return;
    }
    pb_storage storage = PB_NO_STORAGE;
    if (last && pb_node_at(state->graph, last) == loop && find_row_major(state, initial)) {
        storage = take_over(state, last, initial).storage;
    }
    storage = storage ? storage : state->goals[value].storage;
    settle(state, value, storage ? storage : temporary_for(state, value));
}

static void bind_loop(binder *state, pb_value value) {
    const pb_fusion_input *input = state->input;
    const pb_node *loop = pb_node_at(state->graph, value);
    pb_carries carries = pb_carries_of(loop);
    pb_index first = pb_index_constant(input->indices, 0);
    pb_index following = pb_index_plus(input->indices, loop->expression, 1);
    for (int32_t i = pb_condition_is_unread(input, value); i < carries.count; i++) {
        pb_placement home = state->result.homes[carries.parameters[i]];
        pb_placement next = pb_place_in_iteration(input, loop, home, carries.next[i], following);
        if (find_row_major(state, carries.initial[i]) != home.storage &&
            !pb_fills_stack(input, carries.parameters[i])) {
            demand_at(state, pb_place_in_iteration(input, loop, home, carries.initial[i], first),
                      loop->block, false);
        }
        if (next.offset == home.offset) {
            update(state, home.storage, carries.next[i], loop->blocks[0]);
        } else {
            demand_at(state, next, loop->blocks[0], true);
        }
    }
    if (pb_counted_trips(state->graph, loop) == PB_NO_INDEX) {
        bind_control_scalar(state, value);
    }
}

static void bind_result(binder *state, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    const pb_node *control = pb_node_at(state->graph, node->inputs[0]);
    const pb_value *lists = control->inputs + 1;
    int32_t count = pb_control_result_count(control);
    if (control->kind == PB_NODE_LOOP) {
        pb_placement home = state->result.homes[lists[count + node->position]];
        pb_index trips = pb_counted_trips(state->graph, control);
        state->result.homes[value] = pb_place_in_iteration(
            state->input, control, home, value, trips != PB_NO_INDEX ? trips : control->expression);
        return;
    }
    pb_storage goal = state->goals[value].storage;
    pb_storage storage = settle(state, value, goal ? goal : temporary_for(state, value));
    demand(state, lists[node->position], storage, control->blocks[0]);
    demand(state, lists[count + node->position], storage, control->blocks[1]);
}

/* A storage that holds the value row-major, in its own type, when a kernel of `block` runs. */
static pb_storage dense_storage(binder *state, pb_value value, int32_t block) {
    pb_type type = pb_node_at(state->graph, value)->type;
    if (state->input->layout.compute_times[value] == PB_PREPARED) {
        return pb_storage_constant(state->schedule, value, type);
    }
    pb_storage present = find_row_major(state, value);
    if (present != PB_NO_STORAGE && state->schedule->storages.items[present].type == type) {
        return present;
    }
    return demand(state, value, temporary_for(state, value), block);
}

/* The first result binds the whole call, for which even unused results need room. */
static void bind_custom(binder *state, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    const pb_custom_call *call = node->data;
    pb_storage_vector *arguments =
        &state->result.custom_arguments[state->grouping->of[value].group->number];
    if (arguments->count == 0) {
        for (int32_t i = 0; i < node->input_count; i++) {
            PB_PUSH(state->input->arena, *arguments,
                    dense_storage(state, node->inputs[i], node->block));
        }
        PB_EACH (result, call->results) {
            pb_index size = pb_shape_size(state->input->indices, &result->shape);
            PB_PUSH(state->input->arena, *arguments,
                    pb_storage_temporary(state->schedule, result->type, size));
        }
    }
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the call has this result at least */
    settle(state, value, arguments->items[node->input_count + node->position]);
}

static void bind_node(binder *state, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    switch (node->kind) {
    case PB_NODE_PARAMETER:
        bind_parameter(state, value);
        break;
    case PB_NODE_SCATTER:
        bind_scatter(state, value);
        break;
    case PB_NODE_CUSTOM:
        bind_custom(state, value);
        break;
    case PB_NODE_LOOP:
        bind_loop(state, value);
        break;
    case PB_NODE_IF:
        if (pb_known_condition(state->graph, node) == PB_NO_INDEX) {
            bind_control_scalar(state, value);
        }
        break;
    case PB_NODE_SIZE:
        bind_control_scalar(state, value);
        break;
    case PB_NODE_RESULT:
        bind_result(state, value);
        break;
    default:
        break;
    }
}

/* An input that an output updates lies in that output. */
static void start_outputs(binder *state) {
    const pb_graph_entry_point *entry = state->input->entry;
    for (int32_t i = 0; i < entry->outputs.count; i++) {
        pb_named_value output = entry->outputs.items[i];
        state->outputs[i] = storage_for(state, output.value, PB_REGION_OUTPUT, i);
        if (output.updated) {
            settle(state, output.updated, state->outputs[i]);
        } else {
            aim_at_output(state, pb_place_row_major(state->graph, output.value, state->outputs[i]));
        }
    }
}

static void finish_outputs(binder *state) {
    const pb_graph_entry_point *entry = state->input->entry;
    for (int32_t i = 0; i < entry->outputs.count; i++) {
        pb_named_value output = entry->outputs.items[i];
        if (output.updated) {
            update(state, state->outputs[i], output.value, 0);
        } else if (find_row_major(state, output.value) != state->outputs[i]) {
            demand_at(state, pb_place_row_major(state->graph, output.value, state->outputs[i]), 0,
                      true);
        }
    }
}

pb_bindings pb_bind_storages(pb_schedule *schedule, const pb_fusion_input *input,
                             const pb_grouping *grouping) {
    const pb_graph *graph = input->graph;
    const pb_graph_entry_point *entry = input->entry;
    binder state = {schedule, input, graph, grouping};
    state.outputs = PB_NEW(input->arena, pb_storage, entry->outputs.count);
    state.goals = PB_NEW(input->arena, pb_placement, input->value_count);
    state.result.overwrites = pb_find_overwrites(input, grouping);
    state.result.homes = PB_NEW(input->arena, pb_placement, input->value_count);
    state.result.custom_arguments = PB_NEW(input->arena, pb_storage_vector, grouping->groups.count);
    for (int32_t i = 0; i < entry->inputs.count; i++) {
        pb_value value = entry->inputs.items[i];
        settle(&state, value, storage_for(&state, value, PB_REGION_INPUT, i));
    }
    for (int32_t i = 0; i < graph->variables.count; i++) {
        pb_value variable = graph->variables.items[i];
        settle(&state, variable, storage_for(&state, variable, PB_REGION_VARIABLE, i));
    }
    start_outputs(&state);
    for (pb_value value = 1; value < input->value_count; value++) {
        if (pb_is_computed_in_run(input, value)) {
            bind_node(&state, value);
        }
    }
    finish_outputs(&state);
    PB_EACH (assignment, entry->assignments) {
        update(&state, state.result.homes[assignment->variable].storage, assignment->value, 0);
    }
    pb_spread_deadlines(input, grouping, &state.result.overwrites);
    return state.result;
}
