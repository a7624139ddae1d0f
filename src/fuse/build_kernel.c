/* One function for each kind of plan, which says where its terms come from. */
#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "fuse/factor.h"
#include "fuse/lowering.h"
#include "fuse/sort.h"
#include "graph/fourier.h"

enum {
    MOST_NAMED_LAYERS = 4, /* in a label, which must fit a line of a profile */
};

typedef struct planner {
    pb_lowering lowering;
    pb_schedule *schedule;
    const pb_graph *graph;
    pb_index_pool *indices;
    pb_term_pool *terms;
    const pb_layout *layouts; /* by value */
    const pb_group *group;
    const pb_node *root;
    pb_placement home; /* the root's */
    pb_placement_vector writes;
    pb_plan *plan;  /* a map's, unless its function says otherwise */
    pb_tuple point; /* of a map's root */
} planner;

static bool is_empty(const planner *state, pb_value value) {
    const pb_tuple *shape = &pb_node_at(state->graph, value)->shape;
    return pb_index_equals(state->indices, pb_shape_size(state->indices, shape), 0);
}

static pb_store store_of(planner *state, pb_placement placement, const pb_tuple *point,
                         pb_term value) {
    pb_type type = state->schedule->storages.items[placement.storage].type;
    return (pb_store){placement.storage, pb_placement_at(state->graph, placement, point),
                      pb_term_cast(state->terms, value, type)};
}

/* Adds a store for each of the group's writes. `point` is NULL for the members' own points. */
static void add_writes(planner *state, pb_lowering *lowering, const pb_tuple *point,
                       pb_plan *plan) {
    PB_EACH (write, state->writes) {
        const pb_membership *member = &lowering->stored->members[write->value];
        const pb_tuple *at = point ? point : &member->point;
        bool per_row = state->group->kind == PB_GROUP_REDUCE && !member->per_element;
        pb_store_vector *stores = per_row ? &plan->row_stores : &plan->stores;
        if (!is_empty(state, write->value)) {
            PB_PUSH(state->schedule->arena, *stores,
                    store_of(state, *write, at, pb_lower(lowering, write->value, at)));
        }
    }
}

/* The order in which the first write lies in memory. */
static pb_layout layout_of_write(const planner *state) {
    pb_index_pool *indices = state->indices;
    pb_index offset = state->writes.items[0].offset;
    pb_tuple own = pb_shape_coordinates(indices, &state->root->shape);
    pb_index one = pb_index_constant(indices, 1);
    pb_layout layout = {0};
    for (int32_t axis = 0; axis < own.rank; axis++) {
        pb_index next = pb_index_substitute(indices, offset, &own.at[axis], &one, 1);
        layout.strides[axis] =
            fabs((double)(pb_index_typical(indices, next) - pb_index_typical(indices, offset)));
    }
    return layout;
}

/* The variable of the axis that is innermost in memory. */
static pb_index fast_variable(const planner *state, const pb_tuple *shape, const pb_layout *layout,
                              const pb_tuple *point) {
    int32_t order[PB_MAX_RANK];
    pb_layout_order(state->graph, shape, layout, order);
    for (int32_t place = shape->rank - 1; place >= 0; place--) {
        if (pb_index_at(state->indices, point->at[order[place]])->kind == PB_INDEX_VARIABLE) {
            return point->at[order[place]];
        }
    }
    return PB_NO_INDEX;
}

static void plan_map(planner *state) {
    pb_layout layout = layout_of_write(state);
    pb_tuple *point = &state->point;
    state->plan->rows = pb_span(state->graph, &state->root->shape, ~0U, &layout, point);
    state->lowering.fast_variable = fast_variable(state, &state->root->shape, &layout, point);
    add_writes(state, &state->lowering, point, state->plan);
}

/* Replaces a map's plan by one with line buffers, if that is cheaper. */
static void try_line_buffers(planner *state, pb_plan unnormalized) {
    pb_buffered_vector buffered = pb_add_line_buffers(&state->lowering, &unnormalized);
    if (buffered.count == 0) {
        return;
    }
    pb_lowering lowering = pb_lowering_with_buffers(&state->lowering, buffered);
    unnormalized.stores = (pb_store_vector){0};
    add_writes(state, &lowering, &state->point, &unnormalized);
    if (pb_stencil_is_cheaper(state->schedule, &unnormalized, state->plan)) {
        *state->plan = unnormalized;
    }
}

static void plan_reduce(planner *state) {
    const pb_group *group = state->group;
    pb_value input = state->root->inputs[0];
    state->plan->kind = PB_PLAN_REDUCE;
    state->lowering.fast_variable = fast_variable(state, &pb_node_at(state->graph, input)->shape,
                                                  &state->layouts[input], &group->input_point);
    for (int32_t i = 0; i < group->reductions.count; i++) {
        const pb_node *node = pb_node_at(state->graph, group->reductions.items[i]);
        PB_PUSH(state->schedule->arena, state->plan->reductions,
                {node->op, pb_lower(&state->lowering, node->inputs[0], &group->input_point)});
        pb_lower_as_given(&state->lowering, group->reductions.items[i], i);
    }
    add_writes(state, &state->lowering, NULL, state->plan);
}

static pb_type operand_type(const planner *state, int32_t side) {
    return pb_operand_type(state->graph, state->schedule->target, state->root, side);
}

static void plan_contract(planner *state) {
    pb_plan *plan = state->plan;
    pb_tuple left = pb_join_point(state->indices, &plan->batch, &plan->rows, &plan->inner);
    pb_tuple right = pb_join_point(state->indices, &plan->batch, &plan->inner, &plan->columns);
    plan->kind = PB_PLAN_CONTRACT;
    plan->accumulator = pb_type_widened(state->root->type);
    pb_lower_as_given(&state->lowering, state->group->root, 0);
    for (int32_t side = 0; side < 2; side++) {
        plan->operands[side] =
            pb_lower_operand(&state->lowering, state->group->root, side, operand_type(state, side),
                             side == 0 ? &left : &right);
    }
    state->lowering.fast_variable =
        fast_variable(state, &state->root->shape, &(pb_layout){0},
                      &state->lowering.stored->members[state->group->root].point);
    add_writes(state, &state->lowering, NULL, state->plan);
}

static void plan_fourier(planner *state) {
    pb_plan *plan = state->plan;
    const pb_membership *members = state->lowering.stored->members;
    pb_tuple point = members[state->group->root].point;
    point.at[point.rank - 1] = plan->inner.variables.at[0];
    plan->kind = PB_PLAN_FOURIER;
    plan->form = state->root->form;
    plan->length = pb_index_typical(state->indices, pb_fourier_length(state->graph, state->root));
    plan->accumulator = state->root->type;
    for (int32_t part = 0; part < state->root->input_count; part++) {
        plan->operands[part].term = pb_lower(&state->lowering, state->root->inputs[part], &point);
    }
    for (pb_value part = state->group->root; part < state->lowering.input->value_count; part++) {
        const pb_node *node = pb_node_at(state->graph, part);
        if (node->kind == PB_NODE_FOURIER && members[part].group == state->group) {
            pb_lower_as_given(&state->lowering, part, node->position);
        }
    }
    add_writes(state, &state->lowering, NULL, plan);
}

static void plan_attention(planner *state) {
    pb_plan *plan = state->plan;
    pb_lower_attention(&state->lowering, plan);
    add_writes(state, &state->lowering, NULL, plan);

    /* What a whole row shares is stored with its first column. */
    pb_index column = pb_axes_position(state->indices, &plan->columns);
    PB_EACH (store, plan->stores) {
        if (!pb_uses_axes(state->indices, store->offset, &plan->columns)) {
            store->guard = pb_guard_require(state->indices, store->guard,
                                            pb_index_times(state->indices, column, -1));
        }
    }
}

static void plan_scan(planner *state) {
    pb_value root = state->group->root;
    const pb_tuple *point = &state->lowering.stored->members[root].point;
    state->plan->kind = PB_PLAN_SCAN;
    PB_PUSH(state->schedule->arena, state->plan->reductions,
            {state->root->op, pb_lower(&state->lowering, state->root->inputs[0], point)});
    pb_lower_as_given(&state->lowering, root, 0);
    add_writes(state, &state->lowering, NULL, state->plan);
}

static void plan_suppression(planner *state) {
    pb_plan_suppression(&state->lowering, state->plan);
    add_writes(state, &state->lowering, NULL, state->plan);
}

static void plan_matrices(planner *state) {
    pb_plan_matrices(&state->lowering, state->plan);
    add_writes(state, &state->lowering, NULL, state->plan);
}

static void plan_descent(planner *state) {
    pb_plan *plan = state->plan;
    const pb_value *inputs = state->root->inputs;
    pb_tuple features = pb_tuple_slice(&pb_node_at(state->graph, inputs[0])->shape, 1, 1);
    plan->kind = PB_PLAN_DESCEND;
    plan->depth = pb_axes_make(state->indices, PB_FIRST_PLAN_VARIABLE + PB_MAX_RANK, &features);
    plan->columns = pb_axes_make(state->indices, PB_FIRST_PLAN_VARIABLE + 2 * PB_MAX_RANK,
                                 &pb_node_at(state->graph, inputs[1])->shape);
    pb_tuple feature = state->lowering.stored->members[state->group->root].point;
    feature.at[1] = plan->depth.variables.at[0];
    for (int32_t i = 0; i < PB_COUNT(plan->operands); i++) {
        plan->operands[i].term =
            pb_lower(&state->lowering, inputs[i], i == 0 ? &feature : &plan->columns.variables);
    }
    pb_lower_as_given(&state->lowering, state->group->root, 0);
    add_writes(state, &state->lowering, NULL, plan);
}

static void plan_sort(planner *state) {
    pb_plan_sort(&state->lowering, state->plan);
    add_writes(state, &state->lowering, NULL, state->plan);
}

/* Gives each subscript that rows do not decide an axis of `columns`, which takes its place. The
 * axis ends in a spare place for indices that are out of range, so that a run that fails spoils no
 * element. It returns the guard that leaves those out. */
static pb_guard span_places(planner *state, pb_tuple *target) {
    pb_index_pool *indices = state->indices;
    pb_plan *plan = state->plan;
    pb_tuple place = {0};
    pb_guard is_valid = {0};
    for (int32_t axis = 0; axis < target->rank; axis++) {
        if (!pb_follows_rows(state->terms, plan, target->at[axis])) {
            pb_index size = state->root->shape.at[axis];
            pb_tuple extent = {1, {pb_index_plus(indices, size, 1)}};
            pb_axes single =
                pb_axes_make(indices, PB_FIRST_PLAN_VARIABLE + PB_MAX_RANK + axis, &extent);
            plan->columns = pb_axes_join(indices, &plan->columns, &single);
            pb_tuple_append(indices, &place, target->at[axis]);
            target->at[axis] = single.variables.at[0];
            is_valid = pb_guard_require_within(indices, is_valid, target->at[axis], size);
        }
    }
    plan->operands[0].term =
        pb_term_index(state->terms, pb_flatten(indices, &place, &plan->columns.extents));
    return is_valid;
}

static void plan_scatter(planner *state) {
    pb_term_pool *terms = state->terms;
    pb_value updates = state->root->inputs[1];
    pb_axes all = pb_axes_make(state->indices, PB_FIRST_PLAN_VARIABLE,
                               &pb_node_at(state->graph, updates)->shape);
    pb_tuple target = pb_lower_indices(&state->lowering, state->root, &all.variables);
    state->plan->kind = PB_PLAN_SCATTER;
    pb_span_updates(terms, &all, state->root->axes, &target, state->plan);
    pb_guard is_valid = span_places(state, &target);

    pb_term update = pb_lower(&state->lowering, updates, &all.variables);
    PB_PUSH(state->schedule->arena, state->plan->reductions, {state->root->op, update});
    pb_term value = pb_term_given(terms, pb_term_type(terms, update), 0);
    if (state->root->op != PB_COPY) {
        pb_term old = pb_lower_load(&state->lowering, state->home, &target);
        value = pb_term_op(terms, state->root->op, pb_term_or_zero(terms, is_valid, old), value,
                           PB_NO_TERM);
    }
    pb_store store = store_of(state, state->home, &target, value);
    store.guard = is_valid;
    PB_PUSH(state->schedule->arena, state->plan->stores, store);
}

/* A kernel records a fault through a subscript that is out of range, which then gives 0. So this
 * one takes element 1 of two where the condition holds, and element 2 where it does not. Only a
 * store keeps a term alive, and that one happens only after the fault. */
static void plan_check(planner *state) {
    pb_schedule *schedule = state->schedule;
    pb_value condition = state->root->inputs[0];
    state->plan->rows = pb_span(state->graph, &pb_node_at(state->graph, condition)->shape, ~0U,
                                &state->layouts[condition], &state->point);
    pb_term position = pb_term_op(
        state->terms, PB_SELECT, pb_lower(&state->lowering, condition, &state->point),
        pb_term_constant(state->terms, PB_I64, 1), pb_term_constant(state->terms, PB_I64, 2));
    PB_PUSH(state->schedule->arena, schedule->faults,
            pb_format(state->schedule->arena, "%s: %s", state->root->origin, state->root->name));
    pb_index zero = pb_index_constant(state->indices, 0);
    pb_index holds = pb_term_subscript(state->terms, position, pb_index_constant(state->indices, 2),
                                       schedule->faults.count - 1);
    pb_store store = {
        pb_storage_temporary(schedule, PB_I32, pb_index_constant(state->indices, 1)),
        zero,
        pb_term_constant(state->terms, PB_I32, 0),
        pb_guard_require(state->indices, (pb_guard){0}, pb_index_sub(state->indices, zero, holds)),
    };
    PB_PUSH(state->schedule->arena, state->plan->stores, store);
}

/* The root's layer, and then the others that the kernel works for. */
static const char *label_of(const planner *state) {
    const char *named[MOST_NAMED_LAYERS] = {state->root->origin};
    int32_t count = 1;
    pb_text label = {.arena = state->schedule->arena};
    pb_print(&label, "%s", named[0]);
    PB_EACH (element, state->lowering.elements) {
        const pb_node *node = pb_node_at(state->graph, element->value);
        const char *origin = node->origin;
        bool is_new = node->kind != PB_NODE_VIEW;
        for (int32_t i = 0; i < count; i++) {
            is_new &= strcmp(named[i], origin) != 0;
        }
        if (is_new && count == MOST_NAMED_LAYERS) {
            pb_print(&label, ", ...");
            break;
        }
        if (is_new) {
            named[count++] = origin;
            pb_print(&label, ", %s", origin);
        }
    }
    return pb_text_string(&label);
}

/* Whether the group computes anything in a kernel. */
static bool has_work(const planner *state) {
    const pb_node *root = state->root;
    if (state->group->kind != PB_GROUP_ALONE) {
        return state->writes.count > 0;
    }
    bool is_control =
        root->kind == PB_NODE_IF || root->kind == PB_NODE_LOOP || root->kind == PB_NODE_SIZE;
    return !is_control && root->input_count > 0 &&
           !is_empty(state, root->inputs[root->kind == PB_NODE_SCATTER]);
}

static const pb_plan *build_plan(planner *state) {
    static void (*const planners[])(planner *) = {
        [PB_NODE_REDUCE] = plan_reduce,   [PB_NODE_CONTRACT] = plan_contract,
        [PB_NODE_SCAN] = plan_scan,       [PB_NODE_SORT] = plan_sort,
        [PB_NODE_SCATTER] = plan_scatter, [PB_NODE_CHECK] = plan_check,
        [PB_NODE_FOURIER] = plan_fourier, [PB_NODE_SUPPRESS] = plan_suppression,
        [PB_NODE_FACTOR] = plan_matrices, [PB_NODE_SOLVE] = plan_matrices,
        [PB_NODE_DESCEND] = plan_descent,
    };
    const pb_group *group = state->group;
    const pb_iteration_space *space = &group->space;
    pb_plan *plan = state->plan = PB_NEW(state->schedule->arena, pb_plan, 1);
    *plan = (pb_plan){PB_PLAN_MAP,    NULL,         space->batch, space->rows,
                      space->columns, space->inner, space->depth};
    if (pb_is_map_or_copy(group)) {
        plan_map(state);
    } else if (group->attention) {
        plan_attention(state);
    } else {
        planners[state->root->kind](state);
    }
    if (plan->stores.count + plan->row_stores.count == 0) {
        return NULL;
    }
    plan->label = label_of(state);
    if (!plan->label[0]) { /* a text form need not name origins */
        plan->label = pb_plan_kind_name(plan->kind);
    }
    pb_plan unnormalized = *plan;
    pb_plan_normalize(state->terms, plan);
    if (pb_is_map_or_copy(group)) {
        pb_plan_follow_store(state->terms, plan);
        pb_tile_stencil(state->schedule, plan);
        try_line_buffers(state, unnormalized);
    }
    return plan;
}

const pb_plan *const *pb_build_plans(pb_schedule *schedule, const pb_fusion_input *input,
                                     const pb_rounding *roundings, const pb_bindings *bindings,
                                     const pb_materialization *stored, pb_group_vector order) {
    const pb_plan **plans = PB_NEW(input->arena, const pb_plan *, stored->groups.count);
    for (int32_t i = 0; i < order.count; i++) {
        const pb_group *group = order.items[i];
        const pb_node *root = pb_node_at(input->graph, group->root);
        planner state = {
            .lowering = {schedule, input, roundings, stored, group},
            .schedule = schedule,
            .graph = input->graph,
            .indices = input->indices,
            .terms = &schedule->terms,
            .layouts = input->layout.layouts,
            .group = group,
            .root = root,
            .home = stored->homes[group->root],
            .writes = stored->writes.items[group->number],
        };
        if (group->kind == PB_GROUP_ALONE && root->kind == PB_NODE_CUSTOM) {
            pb_plan custom = {PB_PLAN_CUSTOM, root->origin, .custom = root->data,
                              .storages = bindings->custom_arguments[group->number]};
            plans[group->number] = pb_plan_copy(input->arena, &custom);
        } else if (has_work(&state)) {
            plans[group->number] = build_plan(&state);
        }
    }
    return plans;
}
