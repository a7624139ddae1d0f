/* Decides where each value comes from, in one pass from outputs to inputs.
 *
 * By the time a value is visited, every kernel that reads it is known, and how often. A member of a
 * group is stored if another kernel reads it. Any other value is recomputed by its readers, unless
 * the cost model finds it cheaper to give it a kernel of its own. Demands for a value (an output, a
 * slice of a concatenation) travel through invertible views to the kernel that computes it. */
#include "base/integer.h"
#include "fuse/reads.h"

enum {
    /* Nested concatenations multiply demands. These bound the stores that they add to one kernel,
     * and those that one concatenation hands to each of its pieces. */
    MOST_WRITES = 48,
    MOST_PASSED_DEMANDS = 16,
    /* A map kernel takes on another value only while it has room for what that value reads. */
    MOST_INPUTS_TO_SHARE = PB_MOST_FUSED_INPUTS / 2,
    MOST_TERMS_TO_SHARE = PB_MOST_FUSED_TERMS / 2,
};

typedef struct materializer {
    pb_schedule *schedule;
    const pb_fusion_input *input;
    const pb_graph *graph;
    const pb_overwrites *overwrites;
    pb_demand_vector *demands; /* by value */
    pb_read_tally tally;
    pb_materialization result;
} materializer;

static pb_placement_vector *writes_of(const materializer *state, const pb_group *group) {
    return &state->result.writes.items[group->number];
}

/* ---- Map kernels and copies ---- */

static void enlist(materializer *state, const pb_group *group) {
    PB_PUSH(state->input->arena, state->result.groups, group);
    PB_PUSH(state->input->arena, state->result.writes, {0});
    PB_PUSH(state->input->arena, state->tally.sizes, {0});
}

static const pb_group *add_group(materializer *state, pb_group group) {
    group.number = state->result.groups.count;
    enlist(state, pb_duplicate(state->input->arena, &group, 1, sizeof group));
    return state->result.groups.items[group.number];
}

/* Whether elements at `offset` are in the order of the value's layout, wherever they start. */
static bool lies_as_laid_out(const materializer *state, pb_index offset, pb_value value) {
    pb_index_pool *indices = state->input->indices;
    pb_index start = pb_index_sub(indices, offset, pb_offset_in_layout(state->input, value));
    return !pb_index_at(indices, start)->has_variables;
}

/* Whether a map kernel that already exists can compute and store `value` too, in time for all. */
static bool can_share(const materializer *state, const pb_group *group, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    int32_t position = state->result.members[value].position;
    pb_source_size size = state->tally.sizes.items[group->number];
    bool fits = group->kind == PB_GROUP_MAP && group->block == node->block &&
                group->position >= position &&
                !pb_is_too_late(state->graph, state->overwrites, value, group) &&
                writes_of(state, group)->count + state->demands[value].count < MOST_WRITES &&
                size.input_count < MOST_INPUTS_TO_SHARE && size.term_count < MOST_TERMS_TO_SHARE &&
                pb_tuple_equal(&node->shape, &pb_node_at(state->graph, group->root)->shape) &&
                lies_as_laid_out(state, writes_of(state, group)->items[0].offset, value);
    PB_EACH (read, state->tally.of[value].reads) {
        fits = fits && read->group->block == group->block &&
               (read->group == group
                    ? pb_tuple_equal(&read->point, &state->result.members[group->root].point)
                    : pb_runs_before(group, read->group));
    }
    PB_EACH (demand, state->demands[value]) {
        fits = fits && demand->earliest_position <= position && demand->is_next_value;
    }
    return fits;
}

/* A map kernel for the value: one that reads it, one that reads its inputs, or a new one. */
static const pb_group *find_map_kernel(materializer *state, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    for (int32_t i = -1; i < node->input_count; i++) {
        const pb_value_reads *near = &state->tally.of[i < 0 ? value : node->inputs[i]];
        for (int32_t k = near->reads.count - 1;
             k >= 0 && k >= near->reads.count - PB_MOST_COMPARED_READS; k--) {
            if (can_share(state, near->reads.items[k].group, value)) {
                return near->reads.items[k].group;
            }
        }
    }
    return add_group(state, (pb_group){PB_GROUP_MAP, value, node->block,
                                       .position = state->result.members[value].position});
}

static void give_map_kernel(materializer *state, pb_value value) {
    pb_membership *member = &state->result.members[value];
    member->point =
        pb_shape_coordinates(state->input->indices, &pb_node_at(state->graph, value)->shape);
    member->group = find_map_kernel(state, value);
}

/* Meets a demand with a kernel that reads the value like any other consumer. */
static void copy_out(materializer *state, pb_demand demand) {
    pb_value value = demand.placement.value;
    int32_t position =
        (int32_t)pb_larger(state->result.members[value].position, demand.earliest_position);
    const pb_group *group =
        add_group(state, (pb_group){PB_GROUP_COPY, value, demand.block, .position = position});
    PB_PUSH(state->input->arena, *writes_of(state, group), demand.placement);
    pb_tally_copied(&state->tally, value, group);
}

/* ---- Demands ---- */

/* The demand, for the input that has the demanded value's elements at `point`. */
static pb_demand demand_on(const materializer *state, pb_value input, pb_demand demand,
                           const pb_tuple *point) {
    demand.placement.offset = pb_placement_at(state->graph, demand.placement, point);
    demand.placement.value = input;
    return demand;
}

/* Passes a demand to the source of a view that only rearranges it. */
static bool pass_through_view(materializer *state, const pb_node *view, pb_demand demand) {
    pb_tuple inverse;
    if (!pb_invert_view(state->graph, view, &inverse)) {
        return false;
    }
    demand = demand_on(state, view->inputs[0], demand, &inverse);
    if (pb_index_at(state->input->indices, demand.placement.offset)->complexity >
        PB_MOST_COMPOSED_COMPLEXITY) {
        return false;
    }
    PB_PUSH(state->input->arena, state->demands[view->inputs[0]], demand);
    return true;
}

/* Has each piece of a concatenation written straight into its slice. */
static void pass_to_pieces(materializer *state, const pb_node *concat, pb_demand whole) {
    pb_index_pool *indices = state->input->indices;
    pb_index start = pb_index_constant(indices, 0);
    for (int32_t i = 0; i < concat->input_count; i++) {
        pb_value piece = concat->inputs[i];
        const pb_tuple *shape = &pb_node_at(state->graph, piece)->shape;
        pb_tuple point = pb_shape_coordinates(indices, shape);
        point.at[concat->axis] = pb_index_add(indices, point.at[concat->axis], start);
        start = pb_index_add(indices, start, shape->at[concat->axis]);
        PB_PUSH(state->input->arena, state->demands[piece], demand_on(state, piece, whole, &point));
    }
}

/* Whether it is a concatenation that is assembled once, and then copied for each demand. */
static bool is_assembled_first(const materializer *state, pb_value value) {
    return pb_node_at(state->graph, value)->kind == PB_NODE_CONCAT &&
           state->demands[value].count > MOST_PASSED_DEMANDS;
}

static void meet_demand(materializer *state, pb_demand demand) {
    pb_value value = demand.placement.value;
    const pb_node *node = pb_node_at(state->graph, value);
    const pb_membership *member = &state->result.members[value];
    bool is_computed = pb_is_computed_in_run(state->input, value);
    if (is_computed && node->kind == PB_NODE_CONCAT && !is_assembled_first(state, value)) {
        pass_to_pieces(state, node, demand);
        return;
    }
    if (is_computed && pass_through_view(state, node, demand)) {
        return;
    }
    bool is_timely = node->block == demand.block && member->position >= demand.earliest_position;
    if (is_computed && is_timely && !member->group &&
        (node->kind == PB_NODE_MAP || node->kind == PB_NODE_GATHER)) {
        give_map_kernel(state, value);
    }
    if (is_timely && member->group && member->group->kind != PB_GROUP_ALONE &&
        writes_of(state, member->group)->count < MOST_WRITES) {
        PB_PUSH(state->input->arena, *writes_of(state, member->group), demand.placement);
    } else {
        copy_out(state, demand);
    }
}

/* ---- Deciding ---- */

/* Whether a kernel other than the value's own reads it. */
static bool is_read_elsewhere(const materializer *state, pb_value value) {
    bool found = false;
    PB_EACH (read, state->tally.of[value].reads) {
        found |= read->group != state->result.members[value].group;
    }
    return found;
}

/* Whether a kernel that reads the value runs too late to compute it. */
static bool is_read_too_late(const materializer *state, pb_value value) {
    bool found = false;
    PB_EACH (read, state->tally.of[value].reads) {
        found |= pb_is_too_late(state->graph, state->overwrites, value, read->group);
    }
    return found;
}

/* Whether the storage is an output that the value is asked to stay in. */
static bool stays_in_output(const materializer *state, pb_value value, pb_storage storage) {
    bool found = false;
    PB_EACH (demand, state->demands[value]) {
        found |= demand->placement.storage == storage && demand->is_next_value;
    }
    return found && state->schedule->storages.items[storage].region == PB_REGION_OUTPUT;
}

/* Gives a value a home: an output that it is written to anyway, or else a temporary. */
static void store(materializer *state, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    const pb_membership *member = &state->result.members[value];
    pb_placement *home = &state->result.homes[value];
    pb_type type = state->input->layout.storage_types[value];
    pb_index offset = pb_offset_in_layout(state->input, value);
    for (int32_t i = 0; member->group && i < writes_of(state, member->group)->count; i++) {
        pb_placement write = writes_of(state, member->group)->items[i];
        const pb_storage_info *storage = &state->schedule->storages.items[write.storage];
        if (write.value == value && write.offset == offset && storage->type == type &&
            stays_in_output(state, value, write.storage)) {
            *home = write;
            return;
        }
    }
    pb_storage_info temporary = {PB_REGION_WORKSPACE, 0, type,
                                 pb_shape_size(state->input->indices, &node->shape),
                                 .is_assembled = node->kind == PB_NODE_CONCAT};
    *home = (pb_placement){value, pb_storage_add(state->schedule, temporary), offset};
    if (temporary.is_assembled) {
        pass_to_pieces(state, node, (pb_demand){*home, node->block, member->size_position});
        return;
    }
    if (!member->group) {
        give_map_kernel(state, value);
    }
    if (is_read_elsewhere(state, value)) {
        PB_PUSH(state->input->arena, *writes_of(state, member->group), *home);
    }
}

static void decide(materializer *state, pb_value value) {
    pb_membership *member = &state->result.members[value];
    const pb_placement *home = &state->result.homes[value];
    if (member->group && state->demands[value].count == 0 &&
        pb_is_better_deferred(&state->tally, value)) {
        member->group = NULL;
    }
    PB_EACH (demand, state->demands[value]) {
        meet_demand(state, *demand);
    }
    if (!pb_is_computed_in_run(state->input, value)) {
        return;
    }
    if (is_read_elsewhere(state, value) && home->storage == PB_NO_STORAGE &&
        (member->group || is_assembled_first(state, value) || is_read_too_late(state, value) ||
         pb_should_be_stored(&state->tally, value))) {
        store(state, value);
    }
    if (member->group) {
        pb_tally_computed(&state->tally, value, member->group, &member->point);
    } else if (home->storage == PB_NO_STORAGE) {
        pb_tally_recomputed(&state->tally, value);
    }
}

pb_materialization pb_materialize(pb_schedule *schedule, const pb_fusion_input *input,
                                  const pb_grouping *grouping, const pb_bindings *bindings) {
    size_t count = (size_t)input->value_count;
    materializer state = {schedule,
                          input,
                          input->graph,
                          &bindings->overwrites,
                          PB_NEW(input->arena, pb_demand_vector, count),
                          pb_start_tally(input, grouping)};
    state.result.members = pb_duplicate(input->arena, grouping->of, count, sizeof(pb_membership));
    state.result.homes = pb_duplicate(input->arena, bindings->homes, count, sizeof(pb_placement));
    PB_EACH (group, grouping->groups) {
        enlist(&state, *group);
    }
    PB_EACH (demand, bindings->demands) {
        PB_PUSH(input->arena, state.demands[demand->placement.value], *demand);
    }
    for (pb_value value = input->value_count - 1; value > PB_NONE; value--) {
        if (input->live[value]) {
            decide(&state, value);
        }
    }
    return state.result;
}
