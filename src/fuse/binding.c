/* Gives their storages to the values that have no choice: inputs, variables, what control flow
 * carries, and the results of kernels that work in place. It also asks for outputs, assignments and
 * the results of blocks to be written where they belong. */
#include "fuse/fusion.h"

#include "graph/custom.h"

pb_index pb_dense_offset(const pb_fusion *fusion, pb_value value) {
    return pb_layout_offset(fusion->graph, &pb_node_at(fusion->graph, value)->shape,
                            &(pb_layout){0});
}

pb_index pb_placement_at(const pb_fusion *fusion, pb_placement placement, const pb_tuple *point) {
    pb_tuple own =
        pb_shape_coordinates(fusion->indices, &pb_node_at(fusion->graph, placement.value)->shape);
    return pb_index_substitute(fusion->indices, placement.offset, own.at, point->at, own.rank);
}

static void demand(pb_fusion *fusion, pb_value value, pb_storage storage, int32_t block) {
    pb_value_facts *facts = &fusion->facts[value];
    PB_PUSH(fusion->arena, facts->demands,
            {storage, pb_dense_offset(fusion, value), block, facts->floor});
}

/* A storage with room for the value. */
static pb_storage storage_for(pb_fusion *fusion, pb_value value, pb_region region, int32_t number) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    pb_index size = pb_shape_size(fusion->indices, &node->shape);
    return pb_storage_add(fusion->schedule, (pb_storage_info){region, number, node->type, size});
}

static pb_storage temporary_for(pb_fusion *fusion, pb_value value) {
    return storage_for(fusion, value, PB_REGION_WORKSPACE, 0);
}

static pb_storage settle(pb_fusion *fusion, pb_value value, pb_storage storage) {
    fusion->facts[value].home = (pb_placement){value, storage, pb_dense_offset(fusion, value)};
    return storage;
}

/* Where a value already lies, if it is stored or only rearranges what is. */
static pb_placement find_in_place(const pb_fusion *fusion, pb_value value) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    if (node->kind != PB_NODE_VIEW) {
        return fusion->facts[value].home;
    }
    pb_placement source = fusion->facts[node->inputs[0]].home;
    pb_tuple inverse;
    if (source.storage == PB_NO_STORAGE || node->guard.count > 0 ||
        !pb_invert(fusion->indices, &node->subscripts, &node->shape,
                   &pb_node_at(fusion->graph, node->inputs[0])->shape, &inverse)) {
        return (pb_placement){0};
    }
    return (pb_placement){value, source.storage,
                          pb_placement_at(fusion, source, &node->subscripts)};
}

/* Has `value` replace the contents of `storage` once all else in the block has read them. */
static void update(pb_fusion *fusion, pb_storage storage, pb_value value, int32_t block) {
    pb_placement present = find_in_place(fusion, value);
    if (present.storage != storage || present.offset != pb_dense_offset(fusion, value)) {
        pb_storage next = temporary_for(fusion, value);
        demand(fusion, value, next, block);
        pb_value_facts *facts = &fusion->facts[value];
        facts->demands.items[facts->demands.count - 1].is_next_value = block == 0;
        PB_PUSH(fusion->arena, fusion->late_copies, {block, next, storage});
    }
}

/* Whether a scatter is the last that needs its data's storage as it is. */
static bool may_overwrite(const pb_fusion *fusion, const pb_node *scatter) {
    pb_value data = scatter->inputs[0];
    pb_value source = pb_under_views(fusion->graph, data);
    const pb_node *node = pb_node_at(fusion->graph, source);
    bool is_replaced = node->kind == PB_NODE_SCATTER || node->kind == PB_NODE_PARAMETER;
    PB_EACH (assignment, fusion->entry->assignments) {
        is_replaced |= assignment->variable == source;
    }
    return is_replaced && node->block == scatter->block && fusion->facts[data].use_count == 1 &&
           fusion->facts[source].use_count == 1;
}

static void bind_scatter(pb_fusion *fusion, pb_value value) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    pb_value_facts *data = &fusion->facts[node->inputs[0]];
    pb_placement home = find_in_place(fusion, node->inputs[0]);
    if (home.storage == PB_NO_STORAGE || !may_overwrite(fusion, node)) {
        home.storage = temporary_for(fusion, value);
        home.offset = pb_layout_offset(fusion->graph, &node->shape, &fusion->layouts[value]);
        PB_PUSH(fusion->arena, data->demands,
                {home.storage, home.offset, node->block, data->floor});
    }
    fusion->facts[value].home = (pb_placement){value, home.storage, home.offset};
}

/* The scalar that the runtime reads for an if, a loop or a size. */
static void bind_control_scalar(pb_fusion *fusion, pb_value value) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    pb_storage storage = temporary_for(fusion, node->inputs[0]);
    demand(fusion, node->inputs[0], storage, node->block);
    fusion->facts[value].home.storage = storage;
}

static void bind_loop(pb_fusion *fusion, const pb_node *loop) {
    int32_t count = (loop->input_count - 1) / 3;
    const pb_value *initial = loop->inputs + 1;
    const pb_value *parameters = initial + count;
    const pb_value *next = parameters + count;
    for (int32_t i = 0; i < count; i++) {
        pb_storage carried = fusion->facts[parameters[i]].home.storage;
        demand(fusion, initial[i], carried, loop->block);
        update(fusion, carried, next[i], loop->blocks[0]);
    }
}

static void bind_result(pb_fusion *fusion, pb_value value) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    const pb_node *control = pb_node_at(fusion->graph, node->inputs[0]);
    const pb_value *lists = control->inputs + 1;
    if (control->kind == PB_NODE_LOOP) {
        pb_value parameter = lists[(control->input_count - 1) / 3 + node->position];
        settle(fusion, value, fusion->facts[parameter].home.storage);
        return;
    }
    pb_storage storage = settle(fusion, value, temporary_for(fusion, value));
    int32_t count = (control->input_count - 1) / 2;
    demand(fusion, lists[node->position], storage, control->blocks[0]);
    demand(fusion, lists[count + node->position], storage, control->blocks[1]);
}

/* A storage that holds the value row-major, in its own type, when a kernel of `block` runs. */
static pb_storage dense_storage(pb_fusion *fusion, pb_value value, int32_t block) {
    pb_type type = pb_node_at(fusion->graph, value)->type;
    if (fusion->compute_times[value] == PB_PREPARED) {
        return pb_storage_constant(fusion->schedule, value, type);
    }
    pb_placement present = find_in_place(fusion, value);
    if (present.storage != PB_NO_STORAGE && present.offset == pb_dense_offset(fusion, value) &&
        fusion->schedule->storages.items[present.storage].type == type) {
        return present.storage;
    }
    pb_storage storage = temporary_for(fusion, value);
    demand(fusion, value, storage, block);
    return storage;
}

/* The first result binds the whole call, for which even unused results need room. */
static void bind_custom(pb_fusion *fusion, pb_value value) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    pb_plan *plan = &fusion->facts[value].group->plan;
    if (!plan->custom) {
        *plan = (pb_plan){PB_SKELETON_CUSTOM, node->origin, .custom = node->data};
        for (int32_t i = 0; i < node->input_count; i++) {
            PB_PUSH(fusion->arena, plan->storages,
                    dense_storage(fusion, node->inputs[i], node->block));
        }
        PB_EACH (result, plan->custom->results) {
            pb_index size = pb_shape_size(fusion->indices, &result->shape);
            PB_PUSH(fusion->arena, plan->storages,
                    pb_storage_temporary(fusion->schedule, result->type, size));
        }
    }
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the call has this result at least */
    settle(fusion, value, plan->storages.items[node->input_count + node->position]);
}

static void bind_node(pb_fusion *fusion, pb_value value) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    switch (node->kind) {
    case PB_NODE_PARAMETER:
    case PB_NODE_SORT:
        settle(fusion, value, temporary_for(fusion, value));
        break;
    case PB_NODE_SCAN: { /* each element is the accumulator of the next */
        pb_index size = pb_shape_size(fusion->indices, &node->shape);
        fusion->facts[value].home = (pb_placement){
            value, pb_storage_temporary(fusion->schedule, pb_type_widened(node->type), size),
            pb_layout_offset(fusion->graph, &node->shape, &fusion->layouts[value])};
        break;
    }
    case PB_NODE_SCATTER:
        bind_scatter(fusion, value);
        break;
    case PB_NODE_CUSTOM:
        bind_custom(fusion, value);
        break;
    case PB_NODE_LOOP:
        bind_loop(fusion, node);
        bind_control_scalar(fusion, value);
        break;
    case PB_NODE_IF:
    case PB_NODE_SIZE:
        bind_control_scalar(fusion, value);
        break;
    case PB_NODE_RESULT:
        bind_result(fusion, value);
        break;
    default:
        break;
    }
}

void pb_bind_storages(pb_fusion *fusion) {
    const pb_graph *graph = fusion->graph;
    const pb_graph_entry_point *entry = fusion->entry;
    for (int32_t i = 0; i < entry->inputs.count; i++) {
        pb_value input = entry->inputs.items[i];
        settle(fusion, input, storage_for(fusion, input, PB_REGION_INPUT, i));
    }
    for (int32_t i = 0; i < graph->variables.count; i++) {
        pb_value variable = graph->variables.items[i];
        settle(fusion, variable, storage_for(fusion, variable, PB_REGION_VARIABLE, i));
    }
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        if (fusion->live[value] && fusion->compute_times[value] == PB_RUN_TIME) {
            bind_node(fusion, value);
        }
    }
    for (int32_t i = 0; i < entry->outputs.count; i++) {
        pb_value output = entry->outputs.items[i].value;
        demand(fusion, output, storage_for(fusion, output, PB_REGION_OUTPUT, i), 0);
    }
    PB_EACH (assignment, entry->assignments) {
        update(fusion, fusion->facts[assignment->variable].home.storage, assignment->value, 0);
    }
}
