/* Finds attention in decomposed graphs: contract(softmax(score(contract(q, k))), v).
 *
 * The search starts at the second contraction and walks towards the inputs, carrying coordinates
 * through views, so it does not care how heads were reshaped. The score is any elementwise function
 * of the first contraction: scales, masks and biases need no rules of their own. */
#include <math.h>

#include "fuse/fusion.h"

enum {
    DEEPEST_SCORE = 12 /* elementwise steps between the product and the softmax */
};

/* An element of a value. */
typedef struct cursor {
    pb_value value;
    pb_tuple point;
} cursor;

typedef struct matcher {
    pb_fusion *fusion;
    pb_group group; /* a draft */
    pb_attention attention;
    PB_VECTOR(cursor) inside; /* everything that the kernel would replace */
} matcher;

static const pb_node *node_of(const matcher *state, cursor at) {
    return pb_node_at(state->fusion->graph, at.value);
}

static bool is_map(const matcher *state, cursor at, pb_scalar_op op) {
    return node_of(state, at)->kind == PB_NODE_MAP && node_of(state, at)->op == op;
}

static bool is_plain_view(const pb_node *node) {
    return node->kind == PB_NODE_VIEW && node->guard.count == 0;
}

static bool same_element(cursor a, cursor b) {
    return a.value == b.value && pb_tuple_equal(&a.point, &b.point);
}

/* Takes a node in, and moves to one of its inputs. */
static cursor step(matcher *state, cursor at, int32_t input) {
    const pb_node *node = node_of(state, at);
    PB_PUSH(state->fusion->arena, state->inside, at);
    return (cursor){node->inputs[input], is_plain_view(node)
                                             ? pb_source_point(state->fusion, node, &at.point)
                                             : at.point};
}

static cursor past_views(matcher *state, cursor at) {
    return is_plain_view(node_of(state, at)) ? step(state, at, 0) : at;
}

static cursor operand(matcher *state, cursor at, int32_t input) {
    return past_views(state, step(state, at, input));
}

/* The kernel rounds probabilities as its operands' type demands, so their casts can go. */
static cursor past_casts(matcher *state, cursor at, pb_type operand_type) {
    while (is_map(state, at, PB_COPY) || is_map(state, at, PB_NARROW) ||
           (is_map(state, at, PB_CAST) &&
            (node_of(state, at)->type == operand_type || node_of(state, at)->type == PB_F32))) {
        at = operand(state, at, 0);
    }
    return at;
}

static bool uses_any(const matcher *state, const pb_tuple *point, const pb_tuple *variables) {
    bool found = false;
    for (int32_t i = 0; i < point->rank; i++) {
        for (int32_t k = 0; k < variables->rank; k++) {
            found |= pb_index_uses(state->fusion->indices, point->at[i], variables->at[k]);
        }
    }
    return found;
}

/* Whether `at` combines `element` over all keys. */
static bool reduces_keys(matcher *state, cursor at, pb_scalar_op combiner, cursor element) {
    const pb_node *node = node_of(state, at);
    const pb_axes *keys = &state->group.plan.inner;
    if (node->kind != PB_NODE_REDUCE || node->op != combiner ||
        __builtin_popcount(node->axes) != 1 || uses_any(state, &at.point, &keys->variables)) {
        return false;
    }
    cursor input = step(state, at, 0);
    input.point = pb_reduced_point(node, &at.point, &keys->variables);
    return node_of(state, input)->shape.at[__builtin_ctz(node->axes)] == keys->extents.at[0] &&
           same_element(past_views(state, input), element);
}

/* Steps through select(p != p, 0, p), as exporters write a row that may be wholly masked. */
static cursor past_nan_filter(matcher *state, cursor at) {
    if (!is_map(state, at, PB_SELECT)) {
        return at;
    }
    const pb_value *inputs = node_of(state, at)->inputs;
    const pb_node *test = pb_node_at(state->fusion->graph, inputs[0]);
    pb_bits replacement;
    if (test->kind != PB_NODE_MAP || test->op != PB_NE || test->inputs[0] != inputs[2] ||
        test->inputs[1] != inputs[2] ||
        !pb_node_is_splat(state->fusion->graph, inputs[1], &replacement) || replacement != 0) {
        return at;
    }
    state->attention.zeroed_rows = PB_ZEROES_NAN_ROWS;
    step(state, step(state, at, 0), 0);
    return operand(state, at, 2);
}

/* Steps through select(peak == -inf, 0, p), and gives the peak too. */
static cursor past_empty_filter(matcher *state, cursor at, cursor *peak) {
    const pb_graph *graph = state->fusion->graph;
    if (!is_map(state, at, PB_SELECT)) {
        return at;
    }
    const pb_value *inputs = node_of(state, at)->inputs;
    const pb_node *test = pb_node_at(graph, pb_under_views(graph, inputs[0]));
    pb_bits replacement;
    pb_bits limit;
    if (test->kind != PB_NODE_MAP || test->op != PB_EQ ||
        !pb_node_is_splat(graph, test->inputs[1], &limit) ||
        pb_bits_to_real(pb_node_at(graph, test->inputs[1])->type, limit) != -INFINITY ||
        !pb_node_is_splat(graph, inputs[1], &replacement) || replacement != 0) {
        return at;
    }
    cursor condition = operand(state, at, 0);
    *peak = is_map(state, condition, PB_EQ) ? operand(state, condition, 0) : condition;
    return operand(state, at, 2);
}

/* Matches exp(x - max(x)) / sum(exp(x - max(x))), and gives x. */
static bool match_softmax(matcher *state, cursor at, cursor *score) {
    if (!is_map(state, at, PB_DIV)) {
        return false;
    }
    cursor power = operand(state, at, 0);
    if (!is_map(state, power, PB_EXP) ||
        !reduces_keys(state, operand(state, at, 1), PB_ADD, power)) {
        return false;
    }
    cursor shifted = operand(state, power, 0);
    if (!is_map(state, shifted, PB_SUB)) {
        return false;
    }
    *score = operand(state, shifted, 0);
    return reduces_keys(state, operand(state, shifted, 1), PB_MAX, *score);
}

/* Matches a contraction with one operand that is the same for all keys, and one for all queries. */
static bool match_product(matcher *state, cursor at) {
    pb_index_pool *indices = state->fusion->indices;
    const pb_node *node = node_of(state, at);
    const pb_node *left = pb_node_at(state->fusion->graph, node->inputs[0]);
    pb_plan *plan = &state->group.plan;
    pb_contraction counts = node->contraction;
    pb_tuple sums = pb_tuple_slice(&left->shape, counts.batch + counts.rows, counts.sums);
    plan->depth = pb_axes_make(indices, PB_FIRST_PLAN_VARIABLE + 4 * PB_MAX_RANK, &sums);

    pb_tuple *points = state->attention.operand_points;
    pb_tuple batch = pb_tuple_slice(&at.point, 0, counts.batch);
    pb_tuple outer = pb_tuple_slice(&at.point, 0, counts.batch + counts.rows);
    pb_tuple columns = pb_tuple_slice(&at.point, outer.rank, counts.columns);
    points[0] = pb_tuple_join(indices, &outer, &plan->depth.variables);
    points[1] = pb_tuple_join(indices, &batch, &plan->depth.variables);
    points[1] = pb_tuple_join(indices, &points[1], &columns);

    bool swapped = uses_any(state, &points[0], &plan->inner.variables);
    state->attention.keys_come_first = swapped;
    return !uses_any(state, &points[swapped], &plan->inner.variables) &&
           !uses_any(state, &points[!swapped], &plan->rows.variables) &&
           pb_shape_is_static(indices, &sums) &&
           left->type == pb_node_at(state->fusion->graph,
                                    pb_node_at(state->fusion->graph, state->group.root)->inputs[1])
                             ->type;
}

static const cursor *find_inside(const matcher *state, pb_value value) {
    PB_EACH (known, state->inside) {
        if (known->value == value) {
            return known;
        }
    }
    return NULL;
}

/* Takes in every path from `at` to the product, and says whether there is one. */
static bool match_score(matcher *state, cursor at, int32_t depth) {
    const pb_node *node = node_of(state, at);
    const cursor *known = find_inside(state, at.value);
    if (known) {
        return same_element(*known, at);
    }
    if (depth > DEEPEST_SCORE || state->fusion->compute_times[at.value] != PB_RUN_TIME ||
        state->fusion->facts[at.value].group || node->block != state->group.block) {
        return false;
    }
    bool found = false;
    if (node->kind == PB_NODE_CONTRACT) {
        found = state->attention.product == PB_NONE && match_product(state, at);
        state->attention.product = found ? at.value : state->attention.product;
    } else if (is_plain_view(node)) {
        cursor source = {node->inputs[0], pb_source_point(state->fusion, node, &at.point)};
        found = match_score(state, source, depth + 1);
    } else if (node->kind == PB_NODE_MAP) {
        for (int32_t i = 0; i < node->input_count; i++) {
            found |= match_score(state, (cursor){node->inputs[i], at.point}, depth + 1);
        }
    }
    if (found) {
        PB_PUSH(state->fusion->arena, state->inside, at);
    }
    return found;
}

/* Whether nothing else needs what the kernel would replace, and it needs each at one point. */
static bool is_self_contained(const matcher *state) {
    const pb_fusion *fusion = state->fusion;
    const pb_node *root = pb_node_at(fusion->graph, state->group.root);
    PB_EACH (used, state->inside) {
        int32_t use_count = root->inputs[0] == used->value;
        PB_EACH (user, state->inside) {
            const pb_node *node = node_of(state, *user);
            for (int32_t i = 0; user == find_inside(state, user->value) && i < node->input_count;
                 i++) {
                use_count += node->inputs[i] == used->value;
            }
        }
        if (use_count != fusion->facts[used->value].use_count ||
            node_of(state, *used)->block != state->group.block ||
            !same_element(*used, *find_inside(state, used->value))) {
            return false;
        }
    }
    return true;
}

static bool target_accepts(const matcher *state, pb_type type) {
    const pb_target *target = state->fusion->schedule->target;
    pb_index_pool *indices = state->fusion->indices;
    int64_t depth;
    int64_t value_depth;
    return pb_index_is_constant(indices, pb_axes_size(indices, &state->group.plan.depth), &depth) &&
           pb_index_is_constant(indices, pb_axes_size(indices, &state->group.plan.columns),
                                &value_depth) &&
           depth > 0 && value_depth > 0 &&
           target->fuses_attention(target, type, depth, value_depth);
}

static bool match(matcher *state) {
    pb_fusion *fusion = state->fusion;
    const pb_node *root = pb_node_at(fusion->graph, state->group.root);
    pb_type type = pb_operand_type(fusion->graph, fusion->schedule->target, root, 0);
    pb_group_span_contraction(fusion, &state->group);
    const pb_plan *plan = &state->group.plan;
    if (pb_type_widened(type) != PB_F32 ||
        pb_index_at(fusion->indices, plan->inner.extents.at[0])->high < 2) {
        return false;
    }
    pb_tuple queries =
        pb_tuple_join(fusion->indices, &plan->batch.variables, &plan->rows.variables);
    cursor at = {root->inputs[0], pb_tuple_join(fusion->indices, &queries, &plan->inner.variables)};
    at = past_casts(state, past_views(state, at), type);
    at = past_casts(state, past_nan_filter(state, at), type);
    cursor peak = {PB_NONE};
    at = past_casts(state, past_empty_filter(state, at, &peak), type);
    if (peak.value && state->attention.zeroed_rows == PB_ZEROES_NO_ROWS) {
        state->attention.zeroed_rows = PB_ZEROES_EMPTY_ROWS;
    }
    cursor score;
    if (!match_softmax(state, at, &score) ||
        (peak.value && !reduces_keys(state, peak, PB_MAX, score)) ||
        pb_type_widened(node_of(state, score)->type) != PB_F32) {
        return false;
    }
    state->attention.score = score.value;
    state->attention.score_point = score.point;
    return match_score(state, score, 0) && is_self_contained(state) && target_accepts(state, type);
}

static void commit(matcher *state) {
    pb_fusion *fusion = state->fusion;
    pb_group *group = pb_group_new(fusion, PB_GROUP_ATTENTION, state->group.root);
    group->plan = state->group.plan;
    group->attention = pb_duplicate(fusion->arena, &state->attention, 1, sizeof state->attention);
    fusion->facts[group->root].group = group;
    PB_EACH (member, state->inside) {
        fusion->facts[member->value].group = group;
        fusion->facts[member->value].point = member->point;
    }
}

void pb_find_attention(pb_fusion *fusion) {
    if (!fusion->schedule->target->fuses_attention) {
        return;
    }
    for (pb_value value = 1; value < fusion->graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(fusion->graph, value);
        if (fusion->live[value] && fusion->compute_times[value] == PB_RUN_TIME &&
            node->kind == PB_NODE_CONTRACT && node->contraction.sums == 1) {
            matcher state = {fusion, {PB_GROUP_ATTENTION, value, node->block}};
            if (match(&state)) {
                commit(&state);
            }
        }
    }
}
