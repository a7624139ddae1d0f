/* Finds attention in decomposed graphs: contract(softmax(score(contract(q, k))), v).
 *
 * The search starts at the second contraction and walks towards the inputs, carrying coordinates
 * through views, so it does not care how heads were reshaped. The score is any elementwise function
 * of the first contraction: scales, masks and biases need no rules of their own. */
#include "fuse/fuse.h"

#include <math.h>

enum {
    /* Steps between the product and the softmax: enough for a scale, a cap, a bias and a mask. */
    DEEPEST_SCORE = 12,
    /* After those of the batch, rows, columns and keys. */
    FIRST_DEPTH_VARIABLE = PB_FIRST_PLAN_VARIABLE + 4 * PB_MAX_RANK,
};

typedef struct matcher {
    const pb_fusion_input *input;
    const pb_graph *graph;
    pb_attention_matches earlier;
    const pb_node *root;
    pb_attention match; /* so far */
} matcher;

static const pb_node *node_of(const matcher *state, pb_element at) {
    return pb_node_at(state->graph, at.value);
}

static bool is_map(const matcher *state, pb_element at, pb_scalar_op op) {
    return pb_node_is_map(node_of(state, at), op);
}

static bool is_plain_view(const pb_node *node) {
    return node->kind == PB_NODE_VIEW && node->guard.count == 0;
}

static bool same_element(pb_element a, pb_element b) {
    return a.value == b.value && pb_tuple_equal(&a.point, &b.point);
}

/* Takes a node in, and moves to one of its inputs. */
static pb_element step(matcher *state, pb_element at, int32_t input) {
    const pb_node *node = node_of(state, at);
    PB_PUSH(state->input->arena, state->match.inside, at);
    return (pb_element){node->inputs[input], is_plain_view(node)
                                                 ? pb_source_point(state->graph, node, &at.point)
                                                 : at.point};
}

static pb_element past_views(matcher *state, pb_element at) {
    return is_plain_view(node_of(state, at)) ? step(state, at, 0) : at;
}

static pb_element operand(matcher *state, pb_element at, int32_t input) {
    return past_views(state, step(state, at, input));
}

/* The kernel rounds probabilities as its operands' type demands, so their casts can go. */
static pb_element past_casts(matcher *state, pb_element at, pb_type operand_type) {
    while (is_map(state, at, PB_COPY) || is_map(state, at, PB_NARROW) ||
           (is_map(state, at, PB_CAST) &&
            (node_of(state, at)->type == operand_type || node_of(state, at)->type == PB_F32))) {
        at = operand(state, at, 0);
    }
    return at;
}

static bool uses_any(const matcher *state, const pb_tuple *point, const pb_axes *axes) {
    bool found = false;
    for (int32_t i = 0; i < point->rank; i++) {
        found |= pb_uses_axes(state->input->indices, point->at[i], axes);
    }
    return found;
}

/* Whether `at` combines `element` over all keys. */
static bool reduces_keys(matcher *state, pb_element at, pb_scalar_op combiner, pb_element element) {
    const pb_node *node = node_of(state, at);
    const pb_axes *keys = &state->match.space.inner;
    if (node->kind != PB_NODE_REDUCE || node->op != combiner ||
        __builtin_popcount(node->axes) != 1 || uses_any(state, &at.point, keys)) {
        return false;
    }
    int32_t axis = __builtin_ctz(node->axes);
    pb_element input = step(state, at, 0);
    input.point.rank++;
    for (int32_t i = axis; i < input.point.rank; i++) {
        input.point.at[i] = i == axis ? keys->variables.at[0] : at.point.at[i - 1];
    }
    return node_of(state, input)->shape.at[axis] == keys->extents.at[0] &&
           same_element(past_views(state, input), element);
}

/* Whether `at` is select(condition, 0, p). */
static bool chooses_zero(const matcher *state, pb_element at) {
    pb_bits bits;
    return is_map(state, at, PB_SELECT) &&
           pb_node_is_splat(state->graph, node_of(state, at)->inputs[1], &bits) && bits == 0;
}

/* Steps through select(p != p, 0, p), as exporters write a row that may be wholly masked. */
static pb_element past_nan_filter(matcher *state, pb_element at) {
    if (!chooses_zero(state, at)) {
        return at;
    }
    const pb_value *inputs = node_of(state, at)->inputs;
    const pb_node *test = pb_node_at(state->graph, inputs[0]);
    if (!pb_node_is_map(test, PB_NE) || test->inputs[0] != inputs[2] ||
        test->inputs[1] != inputs[2]) {
        return at;
    }
    state->match.zeroed_rows = PB_ZEROES_NAN_ROWS;
    step(state, step(state, at, 0), 0);
    return operand(state, at, 2);
}

/* Steps through select(peak == -inf, 0, p), and gives the peak too. */
static pb_element past_empty_filter(matcher *state, pb_element at, pb_element *peak) {
    const pb_graph *graph = state->graph;
    if (!chooses_zero(state, at)) {
        return at;
    }
    const pb_node *test = pb_node_at(graph, pb_under_views(graph, node_of(state, at)->inputs[0]));
    pb_bits limit;
    if (!pb_node_is_map(test, PB_EQ) || !pb_node_is_splat(graph, test->inputs[1], &limit) ||
        pb_bits_to_real(pb_node_at(graph, test->inputs[1])->type, limit) != -INFINITY) {
        return at;
    }
    pb_element condition = operand(state, at, 0);
    *peak = is_map(state, condition, PB_EQ) ? operand(state, condition, 0) : condition;
    return operand(state, at, 2);
}

/* Matches exp(x - max(x)) / sum(exp(x - max(x))), and gives x. */
static bool match_softmax(matcher *state, pb_element at, pb_element *score) {
    if (!is_map(state, at, PB_DIV)) {
        return false;
    }
    pb_element power = operand(state, at, 0);
    if (!is_map(state, power, PB_EXP) ||
        !reduces_keys(state, operand(state, at, 1), PB_ADD, power)) {
        return false;
    }
    pb_element shifted = operand(state, power, 0);
    if (!is_map(state, shifted, PB_SUB)) {
        return false;
    }
    *score = operand(state, shifted, 0);
    return reduces_keys(state, operand(state, shifted, 1), PB_MAX, *score);
}

/* Matches a contraction with one operand that is the same for all keys, and one for all queries. */
static bool match_product(matcher *state, pb_element at) {
    pb_index_pool *indices = state->input->indices;
    const pb_node *node = node_of(state, at);
    const pb_node *left = pb_node_at(state->graph, node->inputs[0]);
    pb_iteration_space *space = &state->match.space;
    pb_contraction counts = node->contraction;
    pb_tuple sums = pb_tuple_slice(&left->shape, counts.batch + counts.rows, counts.sums);
    space->depth = pb_axes_make(indices, FIRST_DEPTH_VARIABLE, &sums);

    pb_tuple *points = state->match.operand_points;
    pb_tuple batch = pb_tuple_slice(&at.point, 0, counts.batch);
    pb_tuple outer = pb_tuple_slice(&at.point, 0, counts.batch + counts.rows);
    pb_tuple columns = pb_tuple_slice(&at.point, outer.rank, counts.columns);
    points[0] = pb_tuple_join(indices, &outer, &space->depth.variables);
    points[1] = pb_tuple_join(indices, &batch, &space->depth.variables);
    points[1] = pb_tuple_join(indices, &points[1], &columns);

    bool swapped = uses_any(state, &points[0], &space->inner);
    state->match.keys_come_first = swapped;
    return !uses_any(state, &points[swapped], &space->inner) &&
           !uses_any(state, &points[!swapped], &space->rows) &&
           pb_shape_is_static(indices, &sums) &&
           left->type == pb_node_at(state->graph, state->root->inputs[1])->type;
}

static const pb_element *find_inside(const matcher *state, pb_value value) {
    PB_EACH (known, state->match.inside) {
        if (known->value == value) {
            return known;
        }
    }
    return NULL;
}

/* Takes in every path from `at` to the product, and says whether there is one. */
static bool match_score(matcher *state, pb_element at, int32_t depth) {
    const pb_node *node = node_of(state, at);
    const pb_element *known = find_inside(state, at.value);
    if (known) {
        return same_element(*known, at);
    }
    if (depth > DEEPEST_SCORE || state->input->layout.compute_times[at.value] != PB_RUN_TIME ||
        state->earlier[at.value] || node->block != state->root->block) {
        return false;
    }
    bool found = false;
    if (node->kind == PB_NODE_CONTRACT) {
        found = state->match.product == PB_NONE && match_product(state, at);
        state->match.product = found ? at.value : state->match.product;
    } else if (is_plain_view(node)) {
        pb_element source = {node->inputs[0], pb_source_point(state->graph, node, &at.point)};
        found = match_score(state, source, depth + 1);
    } else if (node->kind == PB_NODE_MAP) {
        for (int32_t i = 0; i < node->input_count; i++) {
            found |= match_score(state, (pb_element){node->inputs[i], at.point}, depth + 1);
        }
    }
    if (found) {
        PB_PUSH(state->input->arena, state->match.inside, at);
    }
    return found;
}

/* Whether nothing else needs what the kernel would replace, and it needs each at one point. */
static bool is_self_contained(const matcher *state) {
    PB_EACH (used, state->match.inside) {
        int32_t use_count = state->root->inputs[0] == used->value;
        PB_EACH (user, state->match.inside) {
            const pb_node *node = node_of(state, *user);
            for (int32_t i = 0; user == find_inside(state, user->value) && i < node->input_count;
                 i++) {
                use_count += node->inputs[i] == used->value;
            }
        }
        if (use_count != state->input->use_counts[used->value] ||
            node_of(state, *used)->block != state->root->block ||
            !same_element(*used, *find_inside(state, used->value))) {
            return false;
        }
    }
    return true;
}

static bool target_accepts(const matcher *state, pb_type type) {
    const pb_target *target = state->input->target;
    pb_index_pool *indices = state->input->indices;
    const pb_iteration_space *space = &state->match.space;
    int64_t depth = pb_axes_most(indices, &space->depth);
    int64_t value_depth = pb_axes_most(indices, &space->columns);
    return pb_shape_is_static(indices, &space->columns.extents) && depth > 0 && value_depth > 0 &&
           target->fuses_attention(target, type, depth, value_depth);
}

static bool match(matcher *state) {
    pb_index_pool *indices = state->input->indices;
    pb_type type = pb_operand_type(state->graph, state->input->target, state->root, 0);
    state->match.space = pb_span_contraction(state->graph, state->root);
    const pb_iteration_space *space = &state->match.space;
    if (pb_type_widened(type) != PB_F32 ||
        pb_index_at(indices, space->inner.extents.at[0])->high < 2) {
        return false;
    }
    pb_element at = {state->root->inputs[0],
                     pb_join_point(indices, &space->batch, &space->rows, &space->inner)};
    at = past_casts(state, past_views(state, at), type);
    at = past_casts(state, past_nan_filter(state, at), type);
    pb_element peak = {PB_NONE};
    at = past_casts(state, past_empty_filter(state, at, &peak), type);
    if (peak.value && state->match.zeroed_rows == PB_ZEROES_NO_ROWS) {
        state->match.zeroed_rows = PB_ZEROES_EMPTY_ROWS;
    }
    pb_element score;
    if (!match_softmax(state, at, &score) ||
        (peak.value && !reduces_keys(state, peak, PB_MAX, score)) ||
        pb_type_widened(node_of(state, score)->type) != PB_F32) {
        return false;
    }
    state->match.score = score;
    return match_score(state, score, 0) && is_self_contained(state) && target_accepts(state, type);
}

pb_attention_matches pb_match_attention(const pb_fusion_input *input) {
    const pb_attention **matches = PB_NEW(input->arena, const pb_attention *, input->value_count);
    for (pb_value value = 1; input->target->fuses_attention && value < input->value_count;
         value++) {
        const pb_node *node = pb_node_at(input->graph, value);
        if (!pb_is_computed_in_run(input, value) || node->kind != PB_NODE_CONTRACT ||
            node->contraction.sums != 1) {
            continue;
        }
        matcher state = {input, input->graph, matches, node, {value}};
        if (match(&state)) {
            matches[value] = pb_duplicate(input->arena, &state.match, 1, sizeof state.match);
            PB_EACH (member, state.match.inside) {
                matches[member->value] = matches[value];
            }
        }
    }
    return matches;
}
