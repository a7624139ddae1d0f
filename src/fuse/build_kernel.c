/* Writes a group as a kernel plan: one function for each skeleton. */
#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "fuse/line_buffers.h"

enum {
    MOST_NAMED_LAYERS = 4
};

typedef struct planner {
    pb_fusion *fusion;
    pb_term_pool *terms;
    pb_group *group;
    const pb_node *root;
    pb_plan *plan;
    pb_lowering lowering;
    pb_tuple point; /* of a map's root */
} planner;

static bool is_empty(const pb_fusion *fusion, pb_value value) {
    const pb_tuple *shape = &pb_node_at(fusion->graph, value)->shape;
    return pb_index_equals(fusion->indices, pb_shape_size(fusion->indices, shape), 0);
}

static pb_store store_of(planner *state, pb_placement placement, const pb_tuple *point,
                         pb_term value) {
    pb_type type = state->fusion->schedule->storages.items[placement.storage].type;
    return (pb_store){placement.storage, pb_placement_at(state->fusion, placement, point),
                      pb_term_cast(state->terms, value, type)};
}

/* Adds a store for each of the group's writes. `point` is NULL for the members' own points. */
static void add_writes(planner *state, pb_lowering *lowering, const pb_tuple *point) {
    PB_EACH (write, state->group->writes) {
        const pb_value_facts *facts = &state->fusion->facts[write->value];
        const pb_tuple *at = point ? point : &facts->point;
        bool per_row = state->group->kind == PB_GROUP_REDUCE && !facts->per_element;
        pb_store_vector *stores = per_row ? &state->plan->row_stores : &state->plan->stores;
        if (!is_empty(state->fusion, write->value)) {
            PB_PUSH(state->fusion->arena, *stores,
                    store_of(state, *write, at, pb_lower(lowering, write->value, at)));
        }
    }
}

/* The order in which the first write lies in memory. */
static pb_layout layout_of_write(const planner *state) {
    pb_index_pool *indices = state->fusion->indices;
    pb_index offset = state->group->writes.items[0].offset;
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
    pb_layout_order(state->fusion->graph, shape, layout, order);
    for (int32_t place = shape->rank - 1; place >= 0; place--) {
        if (pb_index_at(state->fusion->indices, point->at[order[place]])->kind ==
            PB_INDEX_VARIABLE) {
            return point->at[order[place]];
        }
    }
    return PB_NO_INDEX;
}

static void plan_map(planner *state) {
    pb_layout layout = layout_of_write(state);
    pb_tuple *point = &state->point;
    state->plan->skeleton = PB_SKELETON_MAP;
    state->plan->rows =
        pb_span(state->fusion, PB_FIRST_PLAN_VARIABLE, &state->root->shape, ~0U, &layout, point);
    state->lowering.fast_variable = fast_variable(state, &state->root->shape, &layout, point);
    add_writes(state, &state->lowering, point);
}

/* Replaces a map's plan by one with line buffers, if that is cheaper. `raw` is as it was first
 * lowered.
 */
static void try_line_buffers(planner *state, pb_plan raw) {
    pb_lowering *lowering = pb_add_line_buffers(&state->lowering, &raw);
    if (!lowering) {
        return;
    }
    pb_plan recomputing = *state->plan;
    *state->plan = raw;
    state->plan->stores = (pb_store_vector){0};
    add_writes(state, lowering, &state->point);
    if (!pb_stencil_is_cheaper(state->fusion->schedule, state->plan, &recomputing)) {
        *state->plan = recomputing;
    }
}

static void plan_reduce(planner *state) {
    const pb_group *group = state->group;
    pb_value input = state->root->inputs[0];
    state->plan->skeleton = PB_SKELETON_REDUCE;
    state->lowering.fast_variable =
        fast_variable(state, &pb_node_at(state->fusion->graph, input)->shape,
                      &state->fusion->layouts[input], &group->input_point);
    for (int32_t i = 0; i < group->reductions.count; i++) {
        const pb_node *node = pb_node_at(state->fusion->graph, group->reductions.items[i]);
        PB_PUSH(state->fusion->arena, state->plan->reductions,
                {node->op, pb_lower(&state->lowering, node->inputs[0], &group->input_point)});
        pb_lower_as_given(&state->lowering, group->reductions.items[i], i);
    }
    add_writes(state, &state->lowering, NULL);
}

static pb_tuple point_in(const planner *state, const pb_axes *middle, const pb_axes *last) {
    pb_index_pool *indices = state->fusion->indices;
    pb_tuple point = pb_tuple_join(indices, &state->plan->batch.variables, &middle->variables);
    return pb_tuple_join(indices, &point, &last->variables);
}

static pb_type operand_type(const planner *state, int32_t side) {
    return pb_operand_type(state->fusion->graph, state->fusion->schedule->target, state->root,
                           side);
}

static void plan_contract(planner *state) {
    pb_plan *plan = state->plan;
    pb_tuple left = point_in(state, &plan->rows, &plan->inner);
    pb_tuple right = point_in(state, &plan->inner, &plan->columns);
    plan->skeleton = PB_SKELETON_CONTRACT;
    plan->accumulator = pb_type_widened(state->root->type);
    pb_lower_as_given(&state->lowering, state->group->root, 0);
    for (int32_t side = 0; side < 2; side++) {
        plan->operands[side] =
            pb_lower_operand(&state->lowering, state->group->root, side, operand_type(state, side),
                             side == 0 ? &left : &right);
    }
    state->lowering.fast_variable = fast_variable(state, &state->root->shape, &(pb_layout){0},
                                                  &state->fusion->facts[state->group->root].point);
    add_writes(state, &state->lowering, NULL);
}

static void plan_attention(planner *state) {
    pb_plan *plan = state->plan;
    const pb_attention *attention = state->group->attention;
    pb_type type = operand_type(state, 0);
    plan->skeleton = PB_SKELETON_ATTENTION;
    plan->accumulator = PB_F32;
    plan->zeroed_rows = attention->zeroed_rows;
    pb_lower_as_given(&state->lowering, attention->product, 0);
    pb_lower_as_given(&state->lowering, state->group->root, 1);
    for (int32_t i = 0; i < 2; i++) {
        plan->operands[i ^ attention->keys_come_first].term =
            pb_lower_operand(&state->lowering, attention->product, i, type,
                             &attention->operand_points[i])
                .term;
    }
    pb_tuple values = point_in(state, &plan->inner, &plan->columns);
    plan->operands[2].term =
        pb_lower_operand(&state->lowering, state->group->root, 1, type, &values).term;
    plan->score = pb_lower(&state->lowering, attention->score, &attention->score_point);
    pb_find_masks(state->terms, plan);
    add_writes(state, &state->lowering, NULL);
}

/* Spans the root with its own axis as the inner one, and gives its point. */
static pb_tuple span_along_axis(planner *state) {
    const pb_layout *layout = &state->fusion->layouts[state->group->root];
    uint32_t axis = 1U << state->root->axis;
    pb_tuple point = {0};
    state->plan->rows =
        pb_span(state->fusion, PB_FIRST_PLAN_VARIABLE, &state->root->shape, ~axis, layout, &point);
    state->plan->inner =
        pb_span(state->fusion, PB_FIRST_PLAN_VARIABLE, &state->root->shape, axis, layout, &point);
    return point;
}

static pb_term minus(pb_term_pool *terms, pb_term a, pb_term b) {
    return pb_term_op(terms, PB_SUB, a, b, PB_NO_TERM);
}

/* One step of a compensated sum: what rounding takes from the total is stored for the row, and
 * joins its next element. So the error does not grow with the length. */
static pb_term add_compensated(planner *state, pb_guard has_begun, pb_term so_far,
                               pb_term element) {
    pb_term_pool *terms = state->terms;
    pb_index_pool *indices = state->fusion->indices;
    const pb_axes *rows = &state->plan->rows;
    pb_type type = pb_term_at(terms, so_far)->type;
    pb_term zero = pb_term_constant(terms, type, 0);
    pb_storage excesses =
        pb_storage_temporary(state->fusion->schedule, type, pb_axes_size(indices, rows));
    pb_index row = pb_flatten(indices, &rows->variables, &rows->extents);
    pb_term carried =
        pb_term_guard(terms, has_begun, pb_term_load(terms, type, excesses, row), zero);
    pb_term addend = minus(terms, element, carried);
    pb_term total = pb_term_op(terms, PB_ADD, so_far, addend, PB_NO_TERM);

    /* Knuth's two-sum. It gives NaN once the total is infinite, which must not be carried. */
    pb_term added = minus(terms, total, so_far);
    pb_term excess =
        minus(terms, minus(terms, added, addend), minus(terms, so_far, minus(terms, total, added)));
    pb_term is_number = pb_term_op(terms, PB_EQ, excess, excess, PB_NO_TERM);
    PB_PUSH(state->fusion->arena, state->plan->stores,
            {excesses, row, pb_term_op(terms, PB_SELECT, is_number, excess, zero)});
    return total;
}

static void plan_scan(planner *state) {
    pb_index_pool *indices = state->fusion->indices;
    pb_placement home = state->fusion->facts[state->group->root].home;
    pb_type type = pb_type_widened(state->root->type);
    pb_tuple point = span_along_axis(state);
    pb_tuple before = point;
    before.at[state->root->axis] = pb_index_plus(indices, point.at[state->root->axis], -1);
    pb_guard has_begun = pb_guard_require(indices, (pb_guard){0}, before.at[state->root->axis]);
    pb_term so_far = pb_term_guard(
        state->terms, has_begun,
        pb_term_load(state->terms, type, home.storage,
                     pb_placement_at(state->fusion, home, &before)),
        pb_term_constant(state->terms, type, pb_scalar_identity(state->root->op, type)));
    pb_term element = pb_lower(&state->lowering, state->root->inputs[0], &point);
    pb_term total = state->root->op == PB_ADD && pb_type_is(type, PB_FLOAT)
                        ? add_compensated(state, has_begun, so_far, element)
                        : pb_term_op(state->terms, state->root->op, so_far, element, PB_NO_TERM);
    state->plan->skeleton = PB_SKELETON_MAP;
    PB_PUSH(state->fusion->arena, state->plan->stores, store_of(state, home, &point, total));
}

static void plan_sort(planner *state) {
    pb_placement home = state->fusion->facts[state->group->root].home;
    pb_tuple point = span_along_axis(state);
    state->plan->skeleton = PB_SKELETON_SORT;
    state->plan->descending = state->root->descending;
    state->plan->operands[0].term = pb_lower(&state->lowering, state->root->inputs[0], &point);
    PB_PUSH(state->fusion->arena, state->plan->stores,
            store_of(state, home, &point, pb_term_given(state->terms, PB_I64, 0)));
}

/* A long scatter with few columns would leave a GPU idle, each thread waiting for one update after
 * another. So several threads go through the same updates, and each takes those of its own places.
 * Gives the guard under which an update is the thread's own. */
static pb_guard share_places(planner *state, const pb_tuple *target, pb_guard guard) {
    const int64_t fewest_updates_each = 8;
    pb_index_pool *indices = state->fusion->indices;
    pb_plan *plan = state->plan;
    int64_t columns = pb_larger(pb_index_typical(indices, pb_axes_size(indices, &plan->rows)), 1);
    int64_t updates = pb_index_typical(indices, pb_axes_size(indices, &plan->inner));
    int64_t most = pb_smaller(state->fusion->schedule->target->filling_threads / columns,
                              updates / fewest_updates_each);
    pb_index place = pb_index_constant(indices, 0);
    for (int32_t axis = 0; axis < state->root->input_count - 2; axis++) {
        place = pb_index_add(indices, place, target->at[axis]);
    }
    most = pb_smaller(most, pb_index_at(indices, place)->high);
    if (most < 2 || plan->rows.extents.rank + plan->inner.extents.rank == PB_MAX_RANK) {
        return guard;
    }
    pb_tuple shares = {
        1, {pb_index_constant(indices, INT64_C(1) << (63 - __builtin_clzll((uint64_t)most)))}};
    pb_axes own = pb_axes_make(indices, PB_FIRST_PLAN_VARIABLE + PB_MAX_RANK - 1, &shares);
    plan->rows = (pb_axes){pb_tuple_join(indices, &own.variables, &plan->rows.variables),
                           pb_tuple_join(indices, &shares, &plan->rows.extents)};
    pb_index excess =
        pb_index_sub(indices, pb_index_mod(indices, place, shares.at[0]), own.variables.at[0]);
    return pb_guard_require_within(indices, guard, excess, pb_index_constant(indices, 1));
}

/* Updates can collide, and so keep their order, except along an axis that is itself a subscript. */
static void plan_scatter(planner *state) {
    pb_fusion *fusion = state->fusion;
    pb_placement home = fusion->facts[state->group->root].home;
    pb_value updates = state->root->inputs[1];
    pb_axes all = pb_axes_make(fusion->indices, PB_FIRST_PLAN_VARIABLE,
                               &pb_node_at(fusion->graph, updates)->shape);
    pb_guard not_empty;
    pb_tuple target = pb_lower_indices(&state->lowering, state->root, &all.variables, &not_empty);
    for (int32_t axis = 0; axis < all.extents.rank; axis++) {
        bool is_subscript = false;
        for (int32_t i = 0; i < target.rank; i++) {
            is_subscript |= target.at[i] == all.variables.at[axis];
        }
        pb_axes *axes = is_subscript ? &state->plan->rows : &state->plan->inner;
        pb_tuple_append(fusion->indices, &axes->variables, all.variables.at[axis]);
        pb_tuple_append(fusion->indices, &axes->extents, all.extents.at[axis]);
    }
    pb_term update = pb_lower(&state->lowering, updates, &all.variables);
    if (state->root->op != PB_COPY) {
        pb_type type = state->root->type;
        pb_term old =
            pb_term_load(state->terms, type, home.storage, pb_placement_at(fusion, home, &target));
        old = pb_term_guard(state->terms, not_empty, old, pb_term_constant(state->terms, type, 0));
        old = pb_term_cast(state->terms, old, pb_type_widened(type));
        update = pb_term_op(state->terms, state->root->op, old, update, PB_NO_TERM);
    }
    pb_guard is_own = share_places(state, &target, not_empty);
    if (is_own.count > not_empty.count) {
        pb_type type = pb_term_at(state->terms, update)->type;
        update =
            pb_term_guard(state->terms, is_own, update, pb_term_constant(state->terms, type, 0));
    }
    pb_store store = store_of(state, home, &target, update);
    store.guard = is_own;
    state->plan->skeleton = PB_SKELETON_MAP;
    PB_PUSH(fusion->arena, state->plan->stores, store);
}

/* A kernel records a fault through a subscript that is out of range, which then gives 0. So this
 * one takes element 1 of two where the condition holds, and element 2 where it does not. Only a
 * store keeps a term alive, and that one happens only after the fault. */
static void plan_check(planner *state) {
    pb_fusion *fusion = state->fusion;
    pb_schedule *schedule = fusion->schedule;
    pb_value condition = state->root->inputs[0];
    state->plan->skeleton = PB_SKELETON_MAP;
    state->plan->rows =
        pb_span(fusion, PB_FIRST_PLAN_VARIABLE, &pb_node_at(fusion->graph, condition)->shape, ~0U,
                &fusion->layouts[condition], &state->point);
    pb_term position = pb_term_op(
        state->terms, PB_SELECT, pb_lower(&state->lowering, condition, &state->point),
        pb_term_constant(state->terms, PB_I64, 1), pb_term_constant(state->terms, PB_I64, 2));
    PB_PUSH(fusion->arena, schedule->faults,
            pb_format(fusion->arena, "%s: %s", state->root->origin, state->root->name));
    pb_index zero = pb_index_constant(fusion->indices, 0);
    pb_index holds = pb_term_subscript(
        state->terms, position, pb_index_constant(fusion->indices, 2), schedule->faults.count - 1);
    pb_store store = {
        pb_storage_temporary(schedule, PB_I32, pb_index_constant(fusion->indices, 1)),
        zero,
        pb_term_constant(state->terms, PB_I32, 0),
        pb_guard_require(fusion->indices, (pb_guard){0},
                         pb_index_sub(fusion->indices, zero, holds)),
    };
    PB_PUSH(fusion->arena, state->plan->stores, store);
}

/* The root's layer, and then the others that the kernel works for. */
static const char *label_of(const planner *state) {
    const char *named[MOST_NAMED_LAYERS] = {state->root->origin};
    int32_t count = 1;
    pb_text label = {.arena = state->fusion->arena};
    pb_print(&label, "%s", named[0]);
    PB_EACH (element, state->lowering.elements) {
        const pb_node *node = pb_node_at(state->fusion->graph, element->value);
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

static void plan_alone(planner *state) {
    if (state->root->kind == PB_NODE_SCATTER) {
        if (!is_empty(state->fusion, state->root->inputs[1])) {
            plan_scatter(state);
        }
    } else if (state->root->kind == PB_NODE_CHECK) {
        if (!is_empty(state->fusion, state->root->inputs[0])) {
            plan_check(state);
        }
    } else if (!is_empty(state->fusion, state->group->root)) {
        (state->root->kind == PB_NODE_SCAN ? plan_scan : plan_sort)(state);
    }
}

const pb_plan *pb_plan_group(pb_fusion *fusion, pb_group *group) {
    static void (*const planners[])(planner *) = {
        [PB_GROUP_MAP] = plan_map,           [PB_GROUP_COPY] = plan_map,
        [PB_GROUP_CONTRACT] = plan_contract, [PB_GROUP_ATTENTION] = plan_attention,
        [PB_GROUP_REDUCE] = plan_reduce,     [PB_GROUP_ALONE] = plan_alone,
    };
    planner state = {fusion,       &fusion->schedule->terms,
                     group,        pb_node_at(fusion->graph, group->root),
                     &group->plan, {fusion, group}};
    if (group->kind != PB_GROUP_ALONE && group->writes.count == 0) {
        return NULL;
    }
    planners[group->kind](&state);
    if (state.plan->stores.count + state.plan->row_stores.count == 0) {
        return NULL;
    }
    state.plan->label = label_of(&state);
    pb_plan raw = *state.plan;
    pb_plan_normalize(state.terms, state.plan);
    if (group->kind != PB_GROUP_ALONE) { /* a scatter must not repeat an update */
        pb_tile_stencil(fusion->schedule, state.plan);
    }
    if (planners[group->kind] == plan_map) {
        try_line_buffers(&state, raw);
    }
    return state.plan;
}
