/* A mask here is a select of minus infinity, under sums and roundings. It is a bound if its
 * condition compares the key's position with something that is the same for all keys. */
#include "select/key_bounds.h"

#include <math.h>

enum {
    DEEPEST_MASK = 10 /* steps above one */
};

/* Beyond any position, and far from overflowing. */
static const int64_t farthest = INT64_MAX / 4;

typedef struct finder {
    pb_term_pool *terms;
    pb_index key, keys;
    pb_key_bounds bounds;
} finder;

static pb_term clamped(pb_term_pool *terms, pb_term term, pb_index least, pb_index most) {
    term = pb_term_op(terms, PB_MAX, term, pb_term_index(terms, least), PB_NO_TERM);
    return pb_term_op(terms, PB_MIN, term, pb_term_index(terms, most), PB_NO_TERM);
}

/* The key at which `position` is `level + more`; none unless only the first moves, with the key. */
static pb_term key_where(const finder *state, pb_term position, pb_term level, int64_t more) {
    pb_term_pool *terms = state->terms;
    pb_index_pool *indices = terms->indices;
    pb_index index = pb_term_as_index(terms, position);
    if (index == PB_NO_INDEX || pb_term_dependencies(terms, position).count > 0) {
        return PB_NO_TERM;
    }
    pb_index rest = pb_index_sub(indices, index, state->key);
    bool moves = pb_index_uses(indices, rest, state->key) || pb_term_uses(terms, level, state->key);
    if (moves || pb_index_at(indices, rest)->low < -farthest / 2 ||
        pb_index_at(indices, rest)->high > farthest / 2) {
        return PB_NO_TERM;
    }
    level = clamped(terms, level, pb_index_constant(indices, -farthest),
                    pb_index_constant(indices, farthest));
    pb_term key = pb_term_op(terms, PB_SUB, level,
                             pb_term_index(terms, pb_index_plus(indices, rest, -more)), PB_NO_TERM);
    return clamped(terms, key, pb_index_constant(indices, 0), state->keys);
}

static void require(finder *state, pb_term condition, bool outcome) {
    pb_term_pool *terms = state->terms;
    const pb_term_node *node = pb_term_at(terms, condition);
    if (node->kind != PB_TERM_OP || (node->op != PB_LT && node->op != PB_LE)) {
        return;
    }
    pb_term lesser = node->operands[!outcome];
    pb_term greater = node->operands[outcome];
    bool is_strict = (node->op == PB_LT) == outcome;
    pb_term first = key_where(state, greater, lesser, is_strict);
    pb_term end = key_where(state, lesser, greater, !is_strict);
    pb_key_bounds *bounds = &state->bounds;
    bounds->first =
        first ? pb_term_op(terms, PB_MAX, bounds->first, first, PB_NO_TERM) : bounds->first;
    bounds->end = end ? pb_term_op(terms, PB_MIN, bounds->end, end, PB_NO_TERM) : bounds->end;
}

static bool is_minus_infinity(const pb_term_pool *terms, pb_term term) {
    const pb_term_node *node = pb_term_at(terms, term);
    return node->kind == PB_TERM_CONSTANT && pb_bits_to_real(node->type, node->bits) == -INFINITY;
}

static void find_masks(pb_term_pool *terms, pb_term score, int32_t depth,
                       pb_key_mask_vector *masks) {
    const pb_term_node *node = pb_term_at(terms, score);
    if (node->kind != PB_TERM_OP || !pb_type_is(node->type, PB_FLOAT) || depth > DEEPEST_MASK) {
        return;
    }
    for (int32_t i = 0; i < (node->op == PB_ADD ? 2 : node->op == PB_CAST); i++) {
        find_masks(terms, node->operands[i], depth + 1, masks);
    }
    for (int32_t seen = 1; node->op == PB_SELECT && seen <= 2; seen++) {
        if (is_minus_infinity(terms, node->operands[3 - seen])) {
            if (!pb_term_uses_given(terms, node->operands[0])) {
                PB_PUSH(terms->indices->arena, *masks, {node->operands[0], seen == 1});
            }
            find_masks(terms, node->operands[seen], depth + 1, masks);
        }
    }
}

pb_key_mask_vector pb_list_key_masks(pb_term_pool *terms, const pb_plan *plan) {
    pb_key_mask_vector masks = {0};
    find_masks(terms, plan->visible_score, 0, &masks);
    return masks;
}

bool pb_bound_keys_by_data(pb_term_pool *terms, const pb_plan *plan, pb_key_bounds *bounds) {
    if (plan->inner.extents.rank != 1) {
        return false;
    }
    finder state = {terms, plan->inner.variables.at[0], plan->inner.extents.at[0], *bounds};
    pb_key_mask_vector masks = pb_list_key_masks(terms, plan);
    PB_EACH (mask, masks) {
        require(&state, mask->condition, mask->outcome);
    }
    bool is_narrowed = state.bounds.first != bounds->first || state.bounds.end != bounds->end;
    *bounds = state.bounds;
    return is_narrowed;
}
