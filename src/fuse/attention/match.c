/* Finds attention in decomposed graphs: contract(weight(score(contract(q, k))), v).
 *
 * The search starts at the second contraction and walks towards the inputs, carrying coordinates
 * through views, so it does not care how heads were reshaped. The score is any elementwise function
 * of the first contraction: scales, caps, masks and biases need no rules of their own. The weight
 * is whatever softmax.h's algebra allows. */
#include "fuse/attention/softmax.h"

enum {
    /* Steps between the product and the softmax: enough for a scale, a cap, a bias and a mask,
     * each between casts. */
    DEEPEST_SCORE = 24,
    /* After those of the batch, rows, columns and keys. */
    FIRST_DEPTH_VARIABLE = PB_FIRST_PLAN_VARIABLE + 4 * PB_MAX_RANK,
};

typedef struct matcher {
    const pb_fusion_input *input;
    const pb_graph *graph;
    pb_attention_matches earlier;
    const pb_node *root;
    pb_attention match; /* so far */
    bool is_at_two_points;
    pb_value_vector barren; /* values that do not lead to the product */
} matcher;

static const pb_node *node_of(const matcher *state, pb_element at) {
    return pb_node_at(state->graph, at.value);
}

static bool uses_any(const matcher *state, const pb_tuple *point, const pb_axes *axes) {
    return pb_point_uses(state->input->indices, point, axes);
}

static bool has(pb_value_vector values, pb_value value) {
    PB_EACH (known, values) {
        if (*known == value) {
            return true;
        }
    }
    return false;
}

/* ---- The score ---- */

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
           left->type ==
               pb_node_at(state->graph, state->root->inputs[!state->match.values_come_first])->type;
}

/* Takes in every path from `at` to the product, and says whether there is one. */
static bool match_score(matcher *state, pb_element at, int32_t depth) {
    const pb_node *node = node_of(state, at);
    const pb_element *known = pb_find_inside(&state->match, at.value);
    if (known) {
        state->is_at_two_points |= !pb_tuple_equal(&known->point, &at.point);
        return true;
    }
    if (depth > DEEPEST_SCORE || state->input->layout.compute_times[at.value] != PB_RUN_TIME ||
        state->earlier[at.value] || node->block != state->root->block ||
        has(state->barren, at.value)) {
        return false;
    }
    bool found = false;
    if (node->kind == PB_NODE_CONTRACT) {
        found = state->match.product == PB_NONE && match_product(state, at);
        state->match.product = found ? at.value : state->match.product;
    } else if (node->kind == PB_NODE_VIEW && node->guard.count == 0) {
        found = match_score(state, pb_past_view(state->graph, at), depth + 1);
    } else if (node->kind == PB_NODE_MAP) {
        for (int32_t i = 0; i < node->input_count; i++) {
            found |= match_score(state, (pb_element){node->inputs[i], at.point}, depth + 1);
        }
    }
    if (found) {
        PB_PUSH(state->input->arena, state->match.inside, at);
    } else {
        PB_PUSH(state->input->arena, state->barren, at.value);
    }
    return found;
}

/* Whether nothing but the score needs what it is made from, and it needs each at one point. */
static bool is_self_contained(const matcher *state) {
    PB_EACH (used, state->match.inside) {
        if (used->value != state->match.score.value &&
            !pb_is_private(state->input, &state->match, used->value)) {
            return false;
        }
    }
    return !state->is_at_two_points;
}

/* ---- The rest of the graph ---- */

static bool waits_for_kernel(const matcher *state, pb_value value) {
    return pb_find_inside(&state->match, value) || has(state->match.followers, value);
}

/* False if anything but elementwise work comes between a reduction and the root. A block's results
 * are not its node's inputs, so no control flow may. */
static bool find_followers(matcher *state) {
    pb_attention *match = &state->match;
    for (pb_value value = match->score.value + 1; value < match->root; value++) {
        const pb_node *node = pb_node_at(state->graph, value);
        if (!state->input->live[value] || pb_find_inside(match, value)) {
            continue;
        }
        bool follows = node->kind == PB_NODE_IF || node->kind == PB_NODE_LOOP;
        for (int32_t i = 0; i < node->input_count; i++) {
            follows |= waits_for_kernel(state, node->inputs[i]);
        }
        if (!follows) {
            continue;
        }
        if (!pb_can_be_recomputed(node) || node->block != state->root->block ||
            state->earlier[value]) {
            return false;
        }
        PB_PUSH(state->input->arena, match->followers, value);
    }
    return true;
}

/* Whether the kernel can have an input when it starts. */
static bool is_ready(const matcher *state, pb_value value) {
    pb_value source = pb_under_views(state->graph, value);
    return !pb_is_computed_in_run(state->input, source) ||
           (source < state->match.root && !waits_for_kernel(state, source));
}

/* Whether the kernel computes each element of a row's value just once, so that it can store it. */
static bool is_covered(const matcher *state, pb_element at) {
    pb_index_pool *indices = state->input->indices;
    pb_axes rows = pb_axes_join(indices, &state->match.space.batch, &state->match.space.rows);
    bool covers =
        pb_shape_size(indices, &node_of(state, at)->shape) == pb_axes_size(indices, &rows);
    for (int32_t i = 0; i < rows.variables.rank; i++) {
        pb_axes one = pb_axes_slice(&rows, i, 1);
        covers &=
            pb_index_equals(indices, rows.extents.at[i], 1) || uses_any(state, &at.point, &one);
    }
    return covers;
}

/* Whether only what the kernel computes reads the value, itself or through a view. */
static bool stays_inside(const matcher *state, pb_value value) {
    int32_t use_count = 0;
    pb_value_vector views = {0};
    PB_EACH (user, state->match.inside) {
        const pb_node *node = node_of(state, *user);
        for (int32_t i = 0; i < node->input_count; i++) {
            pb_value input = node->inputs[i];
            use_count += input == value;
            if (input != value && pb_under_views(state->graph, input) == value &&
                !has(views, input) && pb_is_private(state->input, &state->match, input)) {
                PB_PUSH(state->input->arena, views, input);
            }
        }
    }
    return use_count + views.count == state->input->use_counts[value];
}

static bool fits_in_graph(matcher *state, pb_value_vector leaves) {
    const pb_attention *match = &state->match;
    bool fits = find_followers(state);
    PB_EACH (leaf, leaves) {
        fits = fits && is_ready(state, *leaf);
    }
    PB_EACH (at, match->inside) {
        fits = fits && node_of(state, *at)->block == state->root->block &&
               !state->earlier[at->value] &&
               (!has(match->row_values, at->value) || is_covered(state, *at) ||
                stays_inside(state, at->value));
    }
    return fits;
}

/* ---- Matching ---- */

static bool target_accepts(const matcher *state, pb_type type) {
    const pb_target *target = state->input->target;
    pb_index_pool *indices = state->input->indices;
    const pb_iteration_space *space = &state->match.space;
    int64_t depth = pb_axes_most(indices, &space->depth);
    int64_t value_depth = pb_axes_most(indices, &space->columns);
    return pb_shape_is_static(indices, &space->columns.extents) && depth > 0 && value_depth > 0 &&
           target->fuses_attention(target, type, depth, value_depth);
}

/* Tries the last step of `path` as the score. A rate above 1 could overflow a mask of the lowest
 * float, which the graph multiplies only after its subtraction. */
static bool match_with_score(matcher *state, pb_weight_path path, pb_type type) {
    pb_attention *match = &state->match;
    match->score = path.items[path.count - 1].element;
    match->rate = path.items[path.count - 1].rate;
    if (match->rate == 0 || match->rate > 1 ||
        pb_type_widened(node_of(state, match->score)->type) != PB_F32 ||
        !match_score(state, match->score, 0) || !is_self_contained(state) ||
        !target_accepts(state, type)) {
        return false;
    }
    pb_value_vector leaves = {0};
    PB_PUSH(state->input->arena, leaves, state->root->inputs[!match->values_come_first]);
    return pb_match_softmax(state->input, path, match, &leaves) && fits_in_graph(state, leaves);
}

static void span(matcher *state) {
    pb_index_pool *indices = state->input->indices;
    pb_attention *match = &state->match;
    pb_iteration_space own = pb_span_contraction(state->graph, state->root);
    pb_tuple points[] = {pb_join_point(indices, &own.batch, &own.rows, &own.inner),
                         pb_join_point(indices, &own.batch, &own.inner, &own.columns)};
    bool side = match->values_come_first;
    match->weight = (pb_element){state->root->inputs[side], points[side]};
    match->value_point = points[!side];
    match->root_point = pb_join_point(indices, &own.batch, &own.rows, &own.columns);
    match->space = own;
    match->space.rows = side ? own.columns : own.rows;
    match->space.columns = side ? own.rows : own.columns;
}

/* The score is the highest step that no reduction comes before. */
static const pb_attention *match_side(matcher start) {
    const pb_fusion_input *input = start.input;
    pb_type type = pb_operand_type(input->graph, input->target, start.root, 0);
    span(&start);
    if (pb_type_widened(type) != PB_F32 ||
        pb_index_at(input->indices, start.match.space.inner.extents.at[0])->high < 2) {
        return NULL;
    }
    pb_weight_path whole = pb_descend_from_weight(input, &start.match);
    pb_weight_path path = whole;
    for (path.count = 1; path.count <= whole.count; path.count++) {
        matcher state = start;
        if (match_with_score(&state, path, type)) {
            return pb_duplicate(input->arena, &state.match, 1, sizeof state.match);
        }
    }
    return NULL;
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
        const pb_attention *match = NULL;
        for (int32_t side = 0; side < 2 && !match; side++) {
            match = match_side(
                (matcher){input, input->graph, matches, node, {value, .values_come_first = side}});
        }
        if (!match) {
            continue;
        }
        matches[value] = match;
        PB_EACH (member, match->inside) {
            matches[member->value] = match;
        }
        PB_EACH (follower, match->followers) {
            matches[*follower] = match;
        }
    }
    return matches;
}
