/* Forms the groups around contractions, reductions and scans, in one pass from inputs to outputs.
 *
 * Each member of a group has a point: its coordinates, in terms of the group's axes. A consumer may
 * join when there is a point at which it reads each member exactly where the kernel has just
 * computed it. That point is found by inverting the view between them, so a reshape or a transpose
 * stops nothing. */
#include "fuse/fuse.h"

#include "base/integer.h"
#include "fuse/carry.h"
#include "fuse/factor.h"
#include "fuse/sort.h"
#include "graph/fourier.h"

enum {
    /* Bounds the depth of an epilogue's terms, which a skeleton repeats for each accumulator. */
    MOST_MEMBERS = 64,
    /* Exporters interleave parallel branches, so a reduction's sibling may be a few groups back. */
    MOST_GROUPS_BACK = 8,
    MOST_UNRELATED_REDUCTIONS = 8, /* each has loops of its own in the source */
    MOST_TRACED_NODES = 16,        /* behind an operand, in finding what it reads */
};

typedef struct grouper {
    const pb_fusion_input *input;
    const pb_graph *graph;
    pb_index_pool *indices;
    pb_group_vector groups;
    pb_membership *members;            /* by value */
    PB_VECTOR(pb_group *) by_position; /* position 0 is the start, and has none */
    int32_t size_position;
    pb_map custom_positions; /* by the call, its block and its inputs */
} grouper;

/* ---- Joining ---- */

/* The member of `group` that `input` is, or is an unguarded view of; else PB_NONE. */
static pb_value member_behind(const grouper *state, const pb_group *group, pb_value input) {
    const pb_node *node = pb_node_at(state->graph, input);
    pb_value source =
        node->kind == PB_NODE_VIEW && node->guard.count == 0 ? node->inputs[0] : input;
    return state->members[source].group == group ? source : PB_NONE;
}

/* The one point at which `input` has the element that the kernel computes of `member`. */
static bool follow(const grouper *state, pb_value member, pb_value input, pb_tuple *point) {
    *point = state->members[member].point;
    if (input == member) {
        return true;
    }
    pb_tuple inverse;
    if (!pb_invert_view(state->graph, pb_node_at(state->graph, input), &inverse)) {
        return false;
    }
    pb_tuple own = pb_shape_coordinates(state->indices, &pb_node_at(state->graph, member)->shape);
    *point = pb_tuple_substitute(state->indices, &inverse, &own, point);
    return pb_tuple_complexity(state->indices, point) <= PB_MOST_COMPOSED_COMPLEXITY;
}

/* Whether each input comes from earlier groups, or is a member read at the member's own point. */
static bool reads_in_step(const grouper *state, const pb_group *group, const pb_node *node,
                          const pb_tuple *point) {
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_value input = node->inputs[i];
        if (state->members[input].position < group->position) {
            continue;
        }
        pb_value member = member_behind(state, group, input);
        if (member == PB_NONE) {
            return false;
        }
        pb_tuple read = member == input
                            ? *point
                            : pb_source_point(state->graph, pb_node_at(state->graph, input), point);
        if (!pb_tuple_equal(&read, &state->members[member].point)) {
            return false;
        }
    }
    return true;
}

static void admit(grouper *state, pb_group *group, pb_value value, const pb_tuple *point,
                  bool per_element) {
    pb_membership *member = &state->members[value];
    member->group = group;
    member->position = group->position;
    member->point = *point;
    member->per_element = per_element;
    group->member_count++;
}

static bool has_room(const pb_group *group, const pb_node *node) {
    return group && group->kind != PB_GROUP_ALONE && group->block == node->block &&
           group->member_count < MOST_MEMBERS;
}

/* Of what a reduction combines. */
static const pb_tuple *reduced_shape(const grouper *state, pb_value reduction) {
    return &pb_node_at(state->graph, pb_node_at(state->graph, reduction)->inputs[0])->shape;
}

static void join_map(grouper *state, pb_group *group, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_value member = member_behind(state, group, node->inputs[i]);
        pb_tuple point;
        if (member != PB_NONE && follow(state, member, node->inputs[i], &point) &&
            reads_in_step(state, group, node, &point)) {
            admit(state, group, value, &point, state->members[member].per_element);
            return;
        }
    }
    /* A reduction's result, broadcast back over what was reduced. */
    if (group->kind == PB_GROUP_REDUCE &&
        pb_tuple_equal(&node->shape, reduced_shape(state, group->root)) &&
        reads_in_step(state, group, node, &group->input_point)) {
        admit(state, group, value, &group->input_point, true);
    }
}

static void admit_reduction(grouper *state, pb_group *group, pb_value value) {
    pb_tuple point = {0};
    for (int32_t axis = 0; axis < group->input_point.rank; axis++) {
        if (!(pb_node_at(state->graph, value)->axes >> axis & 1)) {
            pb_tuple_append(state->indices, &point, group->input_point.at[axis]);
        }
    }
    admit(state, group, value, &point, false);
    PB_PUSH(state->input->arena, group->reductions, value);
}

static bool can_join_reduction(const grouper *state, const pb_group *group, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    return has_room(group, node) && group->kind == PB_GROUP_REDUCE &&
           node->axes == pb_node_at(state->graph, group->root)->axes &&
           pb_tuple_equal(reduced_shape(state, value), reduced_shape(state, group->root)) &&
           reads_in_step(state, group, node, &group->input_point);
}

/* The values of as many elements that a reduction's operand is computed from. */
static pb_value_vector sources_of(const grouper *state, pb_value reduction) {
    pb_arena *arena = state->input->arena;
    pb_value_vector pending = {0};
    pb_value_vector sources = {0};
    PB_PUSH(arena, pending, pb_node_at(state->graph, reduction)->inputs[0]);
    double size = pb_value_size(state->graph, pending.items[0]);
    for (int32_t next = 0; next < pending.count; next++) {
        pb_value value = pb_under_views(state->graph, pending.items[next]);
        const pb_node *node = pb_node_at(state->graph, value);
        const pb_group *group = state->members[value].group;
        if (next > 0 && pb_value_size(state->graph, value) < size) {
            continue;
        }
        bool is_traced = node->kind == PB_NODE_MAP && pending.count < MOST_TRACED_NODES &&
                         !(group && group->kind == PB_GROUP_REDUCE);
        for (int32_t i = 0; is_traced && i < node->input_count; i++) {
            PB_PUSH(arena, pending, node->inputs[i]);
        }
        if (!is_traced) {
            PB_PUSH(arena, sources, value);
        }
    }
    return sources;
}

static bool includes(pb_value_vector all, pb_value_vector some) {
    int32_t found = 0;
    PB_EACH (one, some) {
        bool is_there = false;
        PB_EACH (other, all) {
            is_there |= *one == *other;
        }
        found += is_there;
    }
    return found == some.count;
}

/* One reads nothing large that the other does not. */
static bool read_alike(const grouper *state, pb_value a, pb_value b) {
    pb_value_vector ours = sources_of(state, a);
    pb_value_vector theirs = sources_of(state, b);
    return includes(ours, theirs) || includes(theirs, ours);
}

/* A reduction joins one over the same axes of the same shape, if it depends on that one (a
 * variance) or reads the same values (a mean of squares). Otherwise joining saves only a launch,
 * and makes a long kernel that no other layer shares, so only a small one does. NULL for none. */
static pb_group *find_reduction_to_join(const grouper *state, pb_value value) {
    int32_t newest = state->by_position.count - 1;
    int32_t own = state->members[value].position;
    for (int32_t i = newest; i > 0 && i >= own && i > newest - MOST_GROUPS_BACK; i--) {
        pb_group *group = state->by_position.items[i];
        if (can_join_reduction(state, group, value) &&
            (i == own || read_alike(state, group->root, value))) {
            return group;
        }
    }
    pb_value operand = pb_node_at(state->graph, value)->inputs[0];
    bool is_small = pb_value_size(state->graph, operand) <= state->input->target->launch_cost;
    pb_group *group = state->by_position.items[newest];
    bool joins = is_small && can_join_reduction(state, group, value) &&
                 group->reductions.count < MOST_UNRELATED_REDUCTIONS;
    return joins ? group : NULL;
}

/* ---- Starting ---- */

static pb_group *add_group(grouper *state, pb_group_kind kind, pb_value root, int32_t position) {
    pb_group *group = PB_NEW(state->input->arena, pb_group, 1);
    int32_t block = pb_node_at(state->graph, root)->block;
    *group = (pb_group){kind, root, block, state->groups.count, position, .member_count = 1};
    PB_PUSH(state->input->arena, state->groups, group);
    return group;
}

static pb_group *start(grouper *state, pb_group_kind kind, pb_value root) {
    pb_group *group = add_group(state, kind, root, state->by_position.count);
    PB_PUSH(state->input->arena, state->by_position, group);
    state->members[root].group = group;
    state->members[root].position = group->position;
    return group;
}

static pb_group *start_reduction(grouper *state, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    const pb_tuple *shape = reduced_shape(state, value);
    const pb_layout *layout = &state->input->layout.layouts[node->inputs[0]];
    pb_group *group = start(state, PB_GROUP_REDUCE, value);
    group->space.rows = pb_span(state->graph, shape, ~node->axes, layout, &group->input_point);
    group->space.inner = pb_span(state->graph, shape, node->axes, layout, &group->input_point);
    return group;
}

static void start_scan(grouper *state, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    const pb_layout *layout = &state->input->layout.layouts[value];
    pb_tuple *point = &state->members[value].point;
    pb_group *group = start(state, PB_GROUP_SCAN, value);
    group->space.rows = pb_span(state->graph, &node->shape, ~(1U << node->axis), layout, point);
    group->space.inner = pb_span(state->graph, &node->shape, 1U << node->axis, layout, point);
}

/* `attention` is the match that it is the root of, or NULL. */
static void start_contraction(grouper *state, pb_value value, const pb_attention *attention) {
    pb_group *group = start(state, attention ? PB_GROUP_ATTENTION : PB_GROUP_CONTRACT, value);
    group->attention = attention;
    group->space = attention ? attention->space
                             : pb_span_contraction(state->graph, pb_node_at(state->graph, value));
    state->members[value].point = attention
                                      ? attention->root_point
                                      : pb_join_point(state->indices, &group->space.batch,
                                                      &group->space.rows, &group->space.columns);
    if (attention) {
        PB_EACH (element, attention->inside) {
            state->members[element->value].group = group;
            state->members[element->value].position = group->position;
            state->members[element->value].point = element->point;
        }
    }
}

/* The two parts of a transform are members of one group, at the same point. */
static void join_fourier(grouper *state, pb_value value) {
    const pb_membership *earlier = &state->members[pb_fourier_earlier_part(state->graph, value)];
    if (earlier->group) {
        admit(state, state->by_position.items[earlier->position], value, &earlier->point, false);
        return;
    }
    pb_group *group = start(state, PB_GROUP_FOURIER, value);
    group->space = pb_span_fourier(state->graph, value, &state->input->layout.layouts[value],
                                   &state->members[value].point);
}

/* The positions and the keys of one sort share a kernel. */
static void join_sort(grouper *state, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    pb_group *group = NULL;
    for (int32_t i = 1; i < state->by_position.count; i++) {
        pb_group *other = state->by_position.items[i];
        group = pb_is_same_sort(pb_node_at(state->graph, other->root), node) ? other : group;
    }
    group = group ? group : start(state, PB_GROUP_SORT, value);
    group->sorted[node->gives_keys] = value;
    pb_tuple point = pb_span_sort(state->input, group);
    admit(state, group, value, &point, false);
}

static bool uses_data_symbol(pb_index_pool *indices, pb_index index) {
    pb_index_vector symbols = {0};
    pb_index_collect(indices, index, PB_INDEX_SYMBOL, &symbols);
    bool found = false;
    PB_EACH (symbol, symbols) {
        found |=
            indices->symbols.items[pb_index_at(indices, *symbol)->number].kind == PB_SYMBOL_DATA;
    }
    return found;
}

/* The results of one call share a launch. */
static void join_custom(grouper *state, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    pb_text key = {.arena = state->input->arena};
    pb_print(&key, "%p %d", node->data, node->block);
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_print(&key, " %d", node->inputs[i]);
    }
    int32_t position = (int32_t)pb_map_get(&state->custom_positions, key.data, key.size, 0);
    if (position == 0) {
        position = start(state, PB_GROUP_ALONE, value)->position;
        pb_map_set(key.arena, &state->custom_positions, key.data, key.size, position);
    }
    state->members[value].group = state->by_position.items[position];
    state->members[value].position = position;
}

static void visit(grouper *state, pb_value value, const pb_attention *attention) {
    const pb_node *node = pb_node_at(state->graph, value);
    pb_group *latest = state->by_position.items[state->members[value].position];
    switch (node->kind) {
    case PB_NODE_MAP:
        if (has_room(latest, node)) {
            join_map(state, latest, value);
        }
        break;
    case PB_NODE_REDUCE: {
        pb_group *group = find_reduction_to_join(state, value);
        admit_reduction(state, group ? group : start_reduction(state, value), value);
        break;
    }
    case PB_NODE_CONTRACT:
        start_contraction(state, value, attention);
        break;
    case PB_NODE_FOURIER:
        join_fourier(state, value);
        break;
    case PB_NODE_FACTOR:
        start(state, PB_GROUP_FACTOR, value)->space =
            pb_span_factor(state->input, value, &state->members[value].point);
        break;
    case PB_NODE_SORT:
        join_sort(state, value);
        break;
    case PB_NODE_CHECK:
    case PB_NODE_SIZE:
        if (node->expression == PB_NO_INDEX) { /* a check of data is a kernel */
            start(state, PB_GROUP_ALONE, value);
        } else if (uses_data_symbol(state->indices, node->expression)) {
            state->size_position = start(state, PB_GROUP_ALONE, value)->position;
        } else {
            add_group(state, PB_GROUP_ALONE, value, PB_BLOCK_START);
        }
        break;
    case PB_NODE_CUSTOM:
        join_custom(state, value);
        break;
    case PB_NODE_SCATTER:
        if (!pb_stacks_row(state->input, value)) {
            start(state, PB_GROUP_ALONE, value);
        }
        break;
    case PB_NODE_SCAN:
    case PB_NODE_SUPPRESS:
    case PB_NODE_SOLVE:
    case PB_NODE_DESCEND:
        start_scan(state, value);
        break;
    case PB_NODE_IF:
    case PB_NODE_LOOP:
        start(state, PB_GROUP_ALONE, value);
        break;
    default:
        break;
    }
}

static void place(grouper *state, pb_value value, const pb_attention *attention) {
    const pb_node *node = pb_node_at(state->graph, value);
    pb_membership *member = &state->members[value];
    for (int32_t i = 0; i < node->input_count; i++) {
        member->position =
            (int32_t)pb_larger(member->position, state->members[node->inputs[i]].position);
    }
    visit(state, value, attention);
    for (int32_t i = 0; attention && i < attention->followers.count; i++) {
        place(state, attention->followers.items[i], NULL);
    }
}

pb_grouping pb_form_groups(const pb_fusion_input *input, pb_attention_matches attention) {
    grouper state = {input, input->graph, input->indices,
                     .members = PB_NEW(input->arena, pb_membership, input->value_count)};
    PB_PUSH(input->arena, state.by_position, NULL);
    for (pb_value value = 1; value < input->value_count; value++) {
        pb_membership *member = &state.members[value];
        member->size_position = state.size_position;
        member->position = member->group ? member->position : state.size_position;
        if (pb_is_computed_in_run(input, value) && !pb_is_inside_attention(attention, value)) {
            place(&state, value, attention[value]);
        }
    }
    return (pb_grouping){state.groups, state.members};
}
